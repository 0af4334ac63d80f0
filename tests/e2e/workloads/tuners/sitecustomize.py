"""On PYTHONPATH, this lets a fine-tuner or Dynamo run without what CPUs lack.

MOCKED_MODULES names modules that are imported but not used, such as torchvision, whose wheels are for CUDA.
With STAND_IN_TRAINER, the real launcher runs, and all_reduce.py takes the place of each process that it starts.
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


if "STAND_IN_TRAINER" in os.environ and "LOCAL_RANK" in os.environ:
    runpy.run_path(str(Path(__file__).parents[1] / "all_reduce.py"))
    os._exit(0)
if "MOCKED_MODULES" in os.environ:
    sys.meta_path.insert(0, MockFinder())
