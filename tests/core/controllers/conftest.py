import itertools

import pytest

from tests.support import prepare, write_pod


@pytest.fixture
def start(tmp_path):
    """Returns a function that prepares the Launch of a pod from pods.py."""
    numbers = itertools.count()
    return lambda case, command=None, **flags: prepare(write_pod(tmp_path / str(next(numbers)), case), command, **flags)
