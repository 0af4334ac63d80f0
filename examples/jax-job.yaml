# A sum over four JAX processes. It runs on CPUs as it stands, and needs no controller.
apiVersion: v1
kind: Service
metadata:
  name: jax-sum
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {job-name: jax-sum}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: jax-sum
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  backoffLimit: 0
  template:
    spec:
      subdomain: jax-sum
      restartPolicy: Never
      containers:
        - name: jax
          image: lwsboot-jax:0.2.0 # Built from images/jax.Dockerfile.
          command: [lwsboot, run, --roll-call=on, --size, "4", --framework, jax, --, python, -c]
          args:
            - |
              import jax
              from jax.experimental.multihost_utils import process_allgather
              jax.distributed.initialize(
                  num_processes=$(LWSBOOT_NUM_PODS), process_id=$(LWSBOOT_RANK), cluster_detection_method="deactivate"
              )
              print("sum", process_allgather(jax.numpy.array(jax.process_index() + 1)).sum())
