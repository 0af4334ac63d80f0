"""`local -f` runs a command that was written for a container, and must not harm the caller's files."""

import os
import pty
import subprocess

import pytest

from tests.support import LWSBOOT, PATH, lwsboot
from tests.support.manifests import container, lws
from tests.tools.support import text_of

pytestmark = pytest.mark.xdist_group("local")


@pytest.fixture
def home(tmp_path):
    (tmp_path / "checkpoints").mkdir()
    return tmp_path


def write(home, script, **fields):
    (home / "job.yaml").write_text(text_of(lws("a", 1, container("sh", "-c", script, **fields))))


def test_without_a_terminal_nothing_runs_unless_it_is_told_to(home):
    write(home, "rm -r ./checkpoints")
    done = lwsboot("local", "-f", "job.yaml", cwd=home, stdin="y\n")
    assert (done.returncode, (home / "checkpoints").exists()) == (2, True)
    assert "rm -r ./checkpoints" in done.stderr and "in the current folder" in done.stderr and "--yes" in done.stderr
    assert lwsboot("local", "-f", "job.yaml", "--yes", cwd=home).returncode == 0
    assert not (home / "checkpoints").exists()


@pytest.mark.parametrize(("answer", "code"), [(b"y\n", 0), (b"\n", 1)])
def test_at_a_terminal_it_asks(home, answer, code):
    write(home, "touch ran")
    keyboard, terminal = pty.openpty()
    with open(keyboard, "wb", 0) as keys, open(terminal) as stdin:
        keys.write(answer)
        command = [LWSBOOT, "local", "-f", "job.yaml"]
        done = subprocess.run(command, stdin=stdin, cwd=home, env={"PATH": PATH}, capture_output=True, timeout=120)
    assert (done.returncode, (home / "ran").exists()) == (code, not code)


@pytest.mark.parametrize("directory", ["/scratch", "/", "relative", "/../../..", "HOME"])
def test_a_working_directory_becomes_a_temporary_folder(home, directory):
    directory = directory.replace("HOME", str(home))  # As /scratch exists on many machines.
    by_name = f"{home}/checkpoints $OUT ${{UNSET:-{home}/checkpoints}}" if directory == str(home) else ""
    script = f"mkdir checkpoints; rm -r ./checkpoints && rm -rf {by_name}; printenv PWD"
    write(home, script, workingDir=directory, env=[{"name": "OUT", "value": f"{home}/checkpoints"}])
    done = lwsboot("local", "-f", "job.yaml", "--yes", cwd=home, env={"PWD": str(home)}, check=True)
    folder = done.stdout.partition(" | ")[2].strip()
    assert (home / "checkpoints").exists() and folder.startswith("/") and not os.path.exists(folder)


def test_it_finds_itself_from_that_folder(home):
    write(home, "true", workingDir="/scratch")
    command = [os.path.relpath(LWSBOOT, home), "local", "-f", "job.yaml", "--yes"]
    subprocess.run(command, cwd=home, env={"PATH": PATH}, check=True, timeout=120)


def test_a_command_of_ones_own_runs_in_ones_own_folder(home):
    write(home, "true", workingDir="/scratch")
    assert lwsboot("local", "-f", "job.yaml", "--", "ls", cwd=home).stdout.startswith("a-0 | checkpoints\n")
