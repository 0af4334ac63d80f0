- id: lwsboot-plan
  name: lwsboot plan
  description: Finds the faults that would hang a multi-host job on Kubernetes.
  entry: lwsboot plan --allow-empty
  language: python
  types: [yaml]
  exclude: (^|/)templates/
  # In one call, so that a workload is seen with its Services and ConfigMaps.
  require_serial: true
