# mpirun starts only once each worker in the operator's hostfile has a DNS name. The workers need no lwsboot.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: allreduce
spec:
  slotsPerWorker: 2
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        spec:
          containers:
            - name: launcher
              image: my-mpi:1 # Replace this, here and below, with an image that has lwsboot and your ./train.
              command: [lwsboot, run, --, mpirun, --allow-run-as-root, -np, "4", ./train]
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: worker # Without a command, the operator has it run sshd.
              image: my-mpi:1
