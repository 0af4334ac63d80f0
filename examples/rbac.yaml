# Optional read access. With it, a pod needs no --size, and a long wait says exactly why a peer is late.
# Give your pods `serviceAccountName: lwsboot`.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: lwsboot
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: lwsboot
rules:
  # For sizes. Keep only your controller's line.
  - {apiGroups: [apps], resources: [statefulsets], verbs: [get]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get]}
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [get]}
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [get]}
  - {apiGroups: [batch.volcano.sh], resources: [jobs], verbs: [get]}
  - {apiGroups: [kubeflow.org], resources: [pytorchjobs, tfjobs, mpijobs], verbs: [get]}
  # For the diagnosis and the check for a replaced leader. Only a Job's and an MPIJob's pods need `list`.
  - {apiGroups: [""], resources: [pods], verbs: [get, list]}
  - {apiGroups: [""], resources: [services], verbs: [get]}
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: lwsboot
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: lwsboot}
subjects:
  - {kind: ServiceAccount, name: lwsboot}
