"""Whenever a command is killed or the disk fills up, no image is lost and a withdrawal leaves nothing."""

import subprocess
import sys

import pytest


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["kill", "full"])
@pytest.mark.parametrize("scenario", ["ingest", "backup", "restore", "withdraw"])
def test_a_fault_at_each_step(installation, tmp_path, scenario, fault):
    command = [sys.executable, "-m", "tests.crashes.scenarios", scenario, fault, tmp_path]
    done = subprocess.run(command, env=installation.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-6000:]
    assert int(done.stdout) >= 10
