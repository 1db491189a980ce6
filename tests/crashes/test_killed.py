"""Whenever a command is killed, no image is lost and a withdrawal leaves nothing."""

import subprocess
import sys

import pytest

SCENARIOS = ["ingest", "backup", "restore", "withdraw"]


def try_each_step(installation, scenario, fault, folder):
    command = [sys.executable, "-m", "tests.crashes.scenarios", scenario, fault, folder]
    done = subprocess.run(command, env=installation.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-6000:]
    return int(done.stdout)


@pytest.mark.slow
@pytest.mark.both_databases
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_killed_at_each_step(installation, tmp_path, scenario):
    assert try_each_step(installation, scenario, "kill", tmp_path) >= 6
