"""lwsboot as the tests of the wait run it, so that none depends on the machine's speed.

Its short time limits are long here, and a test moves its deadline's clock on by writing seconds to a file.
"""

import json
import sys
import time
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

from lwsboot.__main__ import main
from lwsboot.core.system import background

LONG = 60
SETTINGS = {
    "agent.probe._TIMEOUT": LONG,
    "agent.kube.client.TIMEOUT": LONG,
    "agent.wait.diagnosis._LOOKUP_TIMEOUT": LONG,
    "agent.wait.leader._API_GRACE": LONG,
    "agent.wait.names._FINAL_LOOKUP_TIMEOUT": LONG,
    "agent.wait.progress._DIAGNOSIS_TIMEOUT": LONG,
}

skipped, changes = Path(sys.argv.pop(1)), json.loads(sys.argv.pop(1))
background.time = SimpleNamespace(monotonic=lambda: time.monotonic() + float(skipped.read_text()))
for path, value in (SETTINGS | changes).items():
    module, _, name = path.rpartition(".")
    assert hasattr(import_module(f"lwsboot.{module}"), name), path
    setattr(import_module(f"lwsboot.{module}"), name, value)
main()
