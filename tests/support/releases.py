"""Earlier releases, taken from the git history."""

import subprocess
import sys

from tests.support import REPOSITORY

FIRST_FORMATS = "e796604"  # It defined version 1 of group.json, env.sh and injected manifests.
RELEASE_0_1_0 = "5a433e7"


def command_of_release(commit, folder):
    """Unpacks the release into the folder, and returns the command that runs it."""
    archive = subprocess.run(["git", "archive", commit, "lwsboot"], cwd=REPOSITORY, stdout=subprocess.PIPE, check=True)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    start = f"import runpy, sys; sys.path.insert(0, {str(folder)!r}); runpy.run_module('lwsboot', run_name='__main__')"
    command = [sys.executable, "-c", start]
    assert "0.1.0" in subprocess.run([*command, "--version"], capture_output=True, text=True, check=True).stdout
    return command
