apiVersion: v2
name: lwsboot-monitor
description: Keeps the cause of each failure of a multi-host job, after its pods are gone
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.28.0-0"
