"""Fails at its first try, once the test has seen its peer finish."""

import sys
import time
from pathlib import Path

tried = Path("/state/tried")
if not tried.exists():
    tried.touch()
    while not Path("/state/peer-has-finished").exists():
        time.sleep(0.2)
    sys.exit("the upload failed")
