# A controller that lwsboot doesn't know: three options say who each pod is. `plan` and `inject` skip this kind.
apiVersion: workloads.x-k8s.io/v1alpha2
kind: RoleBasedGroup
metadata:
  name: g
spec:
  roles:
    - name: train
      replicas: 1
      leaderWorkerPattern:
        size: 3
        template:
          spec:
            containers:
              - name: trainer
                image: my-pytorch:1 # Replace this with an image that has lwsboot and your train.py.
                command: [lwsboot, run, --, torchrun, train.py]
                env:
                  - {name: LWSBOOT_RANK_FROM, value: $(RBG_LWP_WORKER_INDEX)}
                  - {name: LWSBOOT_SIZE_FROM, value: $(RBG_LWP_GROUP_SIZE)}
                  - {name: LWSBOOT_LEADER_FROM, value: $(RBG_LWP_LEADER_ADDRESS)}
                  - {name: LWSBOOT_ROLL_CALL, value: "on"}
                  # TensorFlow and MPI need every pod's name. For those, set `sharedServiceSelection: All`, and add:
                  # - name: LWSBOOT_PEER_PATTERN
                  #   value: $(RBG_ROLE_INSTANCE_NAME)-{rank}.s-$(RBG_GROUP_NAME)-$(RBG_ROLE_NAME)
