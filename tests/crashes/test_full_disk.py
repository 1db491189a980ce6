"""The same as when a command is killed. A file of its own, so that the two run side by side."""

import pytest

from tests.crashes.test_killed import SCENARIOS, try_each_step


@pytest.mark.slow
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_disk_fills_at_each_step(installation, tmp_path, scenario):
    assert try_each_step(installation, scenario, "full", tmp_path) >= 6
