# Your build of the image: docker build --build-arg 'EXTRAS=[monitor]' -t REF .
image: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# By default the monitor watches only the namespace that it is installed in.
clusterWide: false

# Lets the built-in roles view, edit and admin read incidents. All three may read logs already.
addToViewRole: true

# A start in which nothing moves for so long counts as stuck. 0 means never.
patience: 10m
logFormat: text
metricsPort: 9903

# A PodMonitor and the rules of alerts.yaml. They need the Prometheus Operator.
prometheusOperator:
  enabled: false
  labels: {}

# These suit a few thousand pods.
resources:
  requests: {cpu: 50m, memory: 256Mi}
  limits: {memory: 512Mi}

podAnnotations: {}
nodeSelector: {}
tolerations: []
