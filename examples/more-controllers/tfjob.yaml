# Two TensorFlow workers. The operator's TF_CONFIG stays as it is; lwsboot holds each until both are there.
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: mirrored
spec:
  tfReplicaSpecs:
    Worker:
      replicas: 2
      restartPolicy: Never
      template:
        spec:
          containers:
            - name: tensorflow # The operator insists on this name.
              image: my-tensorflow:1 # Replace this with an image that has lwsboot and your train.py.
              command: [lwsboot, run, --roll-call=on, --, python, train.py]
