# Four pods of 8 devices each. On a cluster that has 24, one stays Pending while the others idle.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: llm
spec:
  leaderWorkerTemplate:
    size: 4
    workerTemplate:
      spec:
        terminationGracePeriodSeconds: 1
        containers:
          - name: server
            image: lwsboot:0.2.0
            command: [sleep, infinity]
            resources:
              limits: {example.com/gpu: 8}
