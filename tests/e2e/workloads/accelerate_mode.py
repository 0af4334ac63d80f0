"""Prints the mode that accelerate would choose on a GPU. Only its search for the device is replaced."""

import os
from unittest import mock

from accelerate import state

with mock.patch.object(state, "get_torch_accelerator_backend", return_value=("cuda", None)):
    _, mode = state.PartialState._prepare_backend(None)
print(f"MODE {mode.value} fsdp={os.environ.get('ACCELERATE_USE_FSDP')}", flush=True)
