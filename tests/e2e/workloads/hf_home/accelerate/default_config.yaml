compute_environment: LOCAL_MACHINE
distributed_type: FSDP
fsdp_config: {fsdp_version: 2}
machine_rank: 0
num_machines: 1
num_processes: 2
