"""The table of frameworks. It is apart from `frameworks/`, so that options can be parsed without loading that."""

from itertools import product


def _each(programs: tuple[str, ...], subcommands: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(f"{program} {subcommand}" for program, subcommand in product(programs, subcommands))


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
    "llamafactory": _each(("llamafactory-cli", "lmf", "llamafactory.cli"), ("train", "sft", "dpo", "rm")),
    "swift": _each(("swift", "megatron", "swift.cli.main"), ("sft", "pt", "rlhf")),
    "axolotl": ("axolotl train", "axolotl.cli.main train"),
    "composer": ("composer", "composer.cli", "composer.cli.launcher"),
    # verl's other trainers run under torchrun.
    "verl": (
        *("verl.trainer.main_ppo", "verl.trainer.sft_trainer_ray", "verl.trainer.main_eval"),
        *("verl.trainer.main_generation", "verl.trainer.main_generation_server"),
    ),
}
# For these, the program's name isn't enough. Their modules decide, by `is_its_call`.
WITH_AMBIGUOUS_CALLS = ("axolotl", "composer", "verl")
PROGRAMS = {name: tuple(line.split()[0] for line in lines) for name, lines in TABLE.items()}
