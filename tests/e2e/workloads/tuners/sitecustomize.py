"""On PYTHONPATH, this lets a fine-tuner or Dynamo run without what CPUs lack.

MOCKED_MODULES names modules that are imported but not used, such as torchvision, whose wheels are for CUDA.
With STAND_IN_TRAINER, the real launcher runs, and all_reduce.py takes the place of each process that it starts.
With STAND_IN_TASK_RUNNER, verl's trainer connects to Ray, and a task on each node takes the place of its training.
With STAND_IN_ENGINE, Dynamo's parser reads the command line, and all_reduce.py takes the place of vLLM.
"""

import os
import runpy
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from unittest.mock import MagicMock


class MockFinder:
    def find_spec(self, name, path=None, target=None):
        if any(f"{name}.".startswith(f"{mocked}.") for mocked in os.environ["MOCKED_MODULES"].split(",")):
            return ModuleSpec(name, self, is_package=True)
        return None

    def create_module(self, spec):
        return MagicMock(__path__=[], __spec__=spec, __version__="0", VisionDataset=object, Bottleneck=object)

    def exec_module(self, module):
        pass


def all_reduce_and_exit():
    runpy.run_path(str(Path(__file__).parents[1] / "all_reduce.py"))
    os._exit(0)


def run_in_place_of_verls_training(arguments):
    import ray
    from verl.trainer import main_ppo

    @ray.remote(num_cpus=0)
    class TaskRunner:
        def run(self, config):
            pass

    def run_ppo(config, task_runner_class, connect=main_ppo.run_ppo):
        connect(config, TaskRunner)
        report = ray.remote(num_cpus=0)(lambda: int(os.environ["LWS_WORKER_INDEX"]))
        on_each_node = [{f"node:{node['NodeManagerAddress']}": 0.01} for node in ray.nodes()]
        ranks = ray.get([report.options(resources=each).remote() for each in on_each_node])
        for rank in ranks:
            print(f"RESULT rank={rank} world={len(ranks)} sum={sum(ranks) + len(ranks)}", flush=True)

    sys.argv = ["main_ppo", f"--config-path={Path(main_ppo.__file__).parent}/config", *arguments]
    main_ppo.run_ppo = run_ppo
    main_ppo.main()
    ray.shutdown()
    os._exit(0)


def run_in_place_of_dynamos_engine(arguments):
    from dynamo.vllm.args import parse_args

    config = parse_args(arguments)
    engine = config.engine_args
    assert config.headless == (engine.node_rank > 0)
    os.environ.update(RANK=str(engine.node_rank), WORLD_SIZE=str(engine.nnodes))
    os.environ.update(MASTER_ADDR=engine.master_addr, MASTER_PORT=str(engine.master_port))
    all_reduce_and_exit()


if "MOCKED_MODULES" in os.environ:
    sys.meta_path.insert(0, MockFinder())
if "STAND_IN_TRAINER" in os.environ and "LOCAL_RANK" in os.environ:
    all_reduce_and_exit()
if "STAND_IN_TASK_RUNNER" in os.environ and sys.orig_argv[1:3] == ["-m", "verl.trainer.main_ppo"]:
    run_in_place_of_verls_training(sys.orig_argv[3:])
if "STAND_IN_ENGINE" in os.environ and sys.orig_argv[1:3] == ["-m", "dynamo.vllm"]:
    run_in_place_of_dynamos_engine(sys.orig_argv[3:])
