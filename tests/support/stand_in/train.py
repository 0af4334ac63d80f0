"""A job of one rank in each pod, without PyTorch. In each step a rank does what the file FOLDER/RANK says, if any."""

import os
import signal
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).with_name("site-packages")))
from torch.distributed import distributed_c10d

FOLDER = Path(sys.argv[1])
ORDER = FOLDER / os.environ["RANK"]


def load_batch(order):
    if order == "block":  # It goes on when the test opens the pipe.
        (FOLDER / "pipe").read_text()
        ORDER.unlink()
    while order == "retry":
        print("trying again", flush=True)
        time.sleep(0.01)
    if order == "stop":
        os.kill(os.getpid(), signal.SIGSTOP)


distributed_c10d.init_process_group()
(FOLDER / f"pid-{os.environ['RANK']}").write_text(str(os.getpid()))
while not (FOLDER / "end").exists():
    load_batch(ORDER.read_text() if ORDER.exists() else "")
    distributed_c10d.all_reduce()
    time.sleep(0.02)
