"""The table of frameworks. It is apart from `frameworks/`, so that options can be parsed without loading that."""

# Each framework's module, and the programs or Python modules by which `--framework auto` knows it.
TABLE: dict[str, tuple[str, ...]] = {
    "torchrun": ("torchrun", "torch.distributed.run", "torch.distributed.launch", "tune run"),
    "torch": ("accelerate launch", "accelerate-launch", "accelerate.commands.launch", "deepspeed"),
    "lightning": (),
    "tensorflow": (),
    "jax": (),
    "vllm": ("vllm serve", "vllm.entrypoints.cli.main serve", "vllm.entrypoints.openai.api_server", "dynamo.vllm"),
    "sglang": ("sglang serve", "sglang.launch_server", "dynamo.sglang"),
    "ray": (
        *("ray start", "ray.scripts.scripts start", "ray symmetric-run"),
        *("multi-node-serving.sh", "ray_init.sh", "run_cluster.sh"),
    ),
    "mpi": ("mpirun", "mpiexec", "mpiexec.hydra", "mpirun.openmpi", "mpirun.mpich", "mpiexec.openmpi", "mpiexec.mpich"),
}
PROGRAMS = {name: tuple(line.split()[0] for line in lines) for name, lines in TABLE.items()}
