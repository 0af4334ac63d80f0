{{- if .Values.prometheusOperator.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- toYaml (merge (include "monitor.labels" . | fromYaml) .Values.prometheusOperator.labels) | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "monitor.labels" . | nindent 6 }}
  podMetricsEndpoints:
    # The label `namespace` is the job's, and not the monitor's.
    - {port: metrics, honorLabels: true}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- toYaml (merge (include "monitor.labels" . | fromYaml) .Values.prometheusOperator.labels) | nindent 4 }}
spec: {{- .Files.Get "alerts.yaml" | nindent 2 }}
{{- end }}
