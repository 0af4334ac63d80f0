apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "monitor.labels" . | nindent 4 }}
spec:
  replicas: 1
  # Two monitors at once could each write their own view of one failure.
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "monitor.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "monitor.labels" . | nindent 8 }}
      annotations: {{- toYaml .Values.podAnnotations | nindent 8 }}
    spec:
      serviceAccountName: {{ .Release.Name | quote }}
      enableServiceLinks: false
      imagePullSecrets: {{- toYaml .Values.imagePullSecrets | nindent 8 }}
      nodeSelector: {{- toYaml .Values.nodeSelector | nindent 8 }}
      tolerations: {{- toYaml .Values.tolerations | nindent 8 }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: monitor
          image: {{ required "No image is published. Build one with EXTRAS=[monitor], and give --set image=REF." .Values.image | quote }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          command: [lwsboot, monitor]
          args:
            {{- if .Values.clusterWide }}
            - --all-namespaces
            {{- end }}
            - {{ printf "--patience=%v" .Values.patience | quote }}
            - --log-format={{ .Values.logFormat }}
            - --metrics-port={{ .Values.metricsPort }}
          ports:
            - {name: metrics, containerPort: {{ .Values.metricsPort }}}
          readinessProbe:
            tcpSocket: {port: metrics}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {sizeLimit: 1Mi}
