{{- $kind := ternary "ClusterRole" "Role" .Values.clusterWide }}
{{- $name := ternary (include "monitor.clusterName" .) .Release.Name .Values.clusterWide }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "monitor.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name | quote }}
  {{- if not .Values.clusterWide }}
  namespace: {{ .Release.Namespace | quote }}
  {{- end }}
  labels: {{- include "monitor.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [events], verbs: [list, watch, create]}
  - {apiGroups: [apps], resources: [statefulsets], verbs: [list, watch]}
  - {apiGroups: [batch, batch.volcano.sh], resources: [jobs], verbs: [list, watch]}
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [list, watch]}
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [list, watch]}
  - {apiGroups: [kubeflow.org], resources: [pytorchjobs, tfjobs, mpijobs], verbs: [list, watch]}
  - {apiGroups: [monitor.lwsboot], resources: [incidents], verbs: [list, create, patch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name | quote }}
  {{- if not .Values.clusterWide }}
  namespace: {{ .Release.Namespace | quote }}
  {{- end }}
  labels: {{- include "monitor.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ .Release.Name | quote }}, namespace: {{ .Release.Namespace | quote }}}
{{- if .Values.addToViewRole }}
---
# An Incident holds lines of a log, so give this only to roles that may read pods/log.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ printf "%s:view" (include "monitor.clusterName" .) | quote }}
  labels:
    {{- include "monitor.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [monitor.lwsboot], resources: [incidents], verbs: [get, list, watch]}
{{- end }}
