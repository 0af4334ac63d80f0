# A job that knows nothing of lwsboot, in an image that lacks it. As it stands, each pod would train alone:
#   lwsboot inject examples/before-inject.yaml --image my-lwsboot:1 | kubectl apply -f -
apiVersion: batch/v1
kind: Job
metadata:
  name: finetune
  annotations:
    lint.lwsboot/ignore: runs-alone,no-subdomain # `inject` fixes both.
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: trainer
          image: pytorch/pytorch:latest
          command: [torchrun, --nproc-per-node, "8", train.py]
