# Incidents in version 1 of the format. Every later release must read them, so this file never changes.
apiVersion: monitor.lwsboot/v1
kind: Incident
metadata:
  name: t-5d41402abc
  namespace: team
  labels: {monitor.lwsboot/job: t}
  annotations: {monitor.lwsboot/watched-until: "2026-12-31T09:00:00Z"}
spec:
  job: {kind: StatefulSet, name: t, uid: uid-t}
  group: t
  type: failure
  time: "2026-12-31T07:30:00Z"
  code: crash
  pod: t-1
  node: node-7
  message: "t-1 failed with exit code 1 in its container main: KeyError: 'label'; t-0 only followed"
  fix: Fix the error in the log above.
  lines: ["Traceback (most recent call last):", "KeyError: 'label'"]
  exits: ["0123456789", abcdef0123]
  secondsLost: 75
  repeats: 2
  lastRepeat: "2026-12-31T07:31:00Z"
---
apiVersion: monitor.lwsboot/v1
kind: Incident
metadata:
  name: t-7d793037a0
  namespace: team
  labels: {monitor.lwsboot/job: t}
spec:
  job: {kind: StatefulSet, name: t, uid: uid-t}
  group: t
  type: stall
  time: "2026-12-31T08:00:00Z"
  code: stalled
  message: "no progress for 5m: no pod stands out; 2 ranks wait in backward (train.py:88)"
  fix: ""
  lines: []
  exits: []
