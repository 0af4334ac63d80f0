groups:
  - name: lwsboot
    rules:
      - alert: LwsbootGroupDown
        expr: max by (namespace, kind, name, group) (lwsboot_group_state{state=~"stuck|failing"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.name }} in {{ $labels.namespace }} is stuck or keeps failing"
          description: "See `lwsboot status {{ $labels.name }} -n {{ $labels.namespace }}`."

      # A series begins with its first incident, which increase() would miss. A restart of the monitor sets it back.
      - alert: LwsbootNodeKeepsFailing
        expr: |
          sum by (node) (
            (lwsboot_incidents_total{node!~"|other"} - lwsboot_incidents_total offset 6h >= 0)
            or lwsboot_incidents_total{node!~"|other"}
          ) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} incidents began on the node {{ $labels.node }} in six hours"
          description: "See `kubectl get incidents -A`."

      - alert: LwsbootAcceleratorsIdle
        expr: sum by (namespace) (rate(lwsboot_idle_accelerator_seconds_total[5m])) >= 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Jobs in {{ $labels.namespace }} have held accelerators for half an hour without working"
          description: "See `lwsboot status -n {{ $labels.namespace }}`."

      - alert: LwsbootMonitorNotWatching
        expr: max(lwsboot_monitor_watches_down) > 0 or absent(lwsboot_monitor_watches_down)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The lwsboot monitor is down, or can't watch the cluster"
          description: "Incidents are being missed. See the monitor's log."
