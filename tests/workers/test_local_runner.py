import re

import pytest

from tests import making
from tests.installation import Installation
from tests.workers.disturbing import QUICK_LEASES, experiment, jobs, numbers, prepare, wait_for_mid_run


@pytest.mark.slow
def test_a_killed_runner_resumes_to_the_same_numbers(tmp_path):
    with Installation(tmp_path / "home", **QUICK_LEASES) as installation:
        calm = prepare(installation, tmp_path / "in", 16)
        runner = installation.start(*experiment("killed"))
        wait_for_mid_run(installation, "killed")
        installation.kill(runner)
        lost = jobs(installation, "killed", "j.state = 'running'")
        assert "is running" in installation.run("export", "pilot", "metrics", "--run", "killed", ok=False)
        assert "another bin_width" in installation.run(*experiment("killed"), "--set", "bin_width=8", ok=False)
        installation.run(*experiment("killed"))
        assert numbers(installation, "killed") == calm
        assert set(lost) <= set(jobs(installation, "killed", "j.attempt > 1"))


@pytest.mark.slow
def test_a_job_that_always_crashes_fails_its_run_with_the_reason(installation, tmp_path):
    installation.run("ingest", "pilot", making.write_files(tmp_path / "in", making.study_files(6)))
    installation.run("freeze", "pilot", "c", "--positive", "mel", "--negative", "nv")
    for fault, reason in (
        ("raise", r"ZeroDivisionError: division by zero \(faulty.py, line \d+\)."),
        ("die", r"died \(exit code -9\)."),
    ):
        errors = installation.run("experiment", "pilot", "c", "faulty", "--set", f"fault={fault}", ok=False)
        assert re.search(f"{reason} Gave up after 3 tries.", errors)
