# The job of tutorial.md: three pods fit a line to random points with JAX, on CPUs.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: train
spec:
  replicatedJobs:
    - name: node
      template:
        spec:
          completions: 3
          parallelism: 3
          backoffLimit: 0
          template:
            spec:
              restartPolicy: Never
              terminationGracePeriodSeconds: 5
              containers:
                - name: trainer
                  image: lwsboot-jax:0.2.0
                  command: [lwsboot, run, --framework=jax, --size=3, --roll-call=on, --watchdog=on, --stall-after=20s, --]
                  args: [python, /scripts/train.py, --fault=none]
                  volumeMounts:
                    - {name: scripts, mountPath: /scripts}
                    - {name: podinfo, mountPath: /etc/podinfo}
              volumes:
                - {name: scripts, configMap: {name: train}}
                - name: podinfo # lwsboot reads the pod's place in the JobSet from here.
                  downwardAPI:
                    items:
                      - {path: labels, fieldRef: {fieldPath: metadata.labels}}
                      - {path: annotations, fieldRef: {fieldPath: metadata.annotations}}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: train
data:
  train.py: |
    import os
    import sys
    import time
    import traceback

    import jax
    import numpy as np
    from jax.experimental.multihost_utils import process_allgather

    # After an exception, JAX would wait five minutes for the other pods before it exits.
    def exit_at_once(*error):
        traceback.print_exception(*error)
        os._exit(1)

    sys.excepthook = exit_at_once

    # lwsboot has set these variables, and JAX_COORDINATOR_ADDRESS, which JAX reads by itself.
    rank = int(os.environ["JAX_PROCESS_ID"])
    size = int(os.environ["JAX_NUM_PROCESSES"])
    jax.distributed.initialize(num_processes=size, process_id=rank, cluster_detection_method="deactivate")
    random = np.random.default_rng(rank)

    def load_batch(step):
        if rank == 2 and step == 10 and "--fault=crash" in sys.argv:
            raise OSError("can't read shard 7")
        if rank == 2 and step == 10 and "--fault=hang" in sys.argv:
            time.sleep(86400)
        x = random.normal(size=64)
        return x, 3 * x

    def loss(slope, x, y):
        return ((slope * x - y) ** 2).mean()

    slope = 0.0
    for step in range(50):
        gradient = jax.grad(loss)(slope, *load_batch(step))
        slope -= 0.1 * process_allgather(gradient).mean()
    print(f"rank {rank} of {size} has found the slope {slope:.2f}", flush=True)
