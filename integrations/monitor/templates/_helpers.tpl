{{- define "monitor.labels" -}}
app.kubernetes.io/name: lwsboot-monitor
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Objects without a namespace need a name that differs for each installation. */}}
{{- define "monitor.clusterName" -}}
{{ printf "lwsboot-monitor:%s:%s" .Release.Namespace .Release.Name }}
{{- end }}
