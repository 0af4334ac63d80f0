"""Rank 1 fails at its first try, before it joins the process group."""

import os
import runpy
import sys
from pathlib import Path

tried = Path("/dev/shm/tried")
if os.environ["RANK"] == "1" and not tried.exists():
    tried.touch()
    sys.exit("the download failed")
runpy.run_path("/workloads/all_reduce.py")
