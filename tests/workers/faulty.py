"""A method whose jobs go wrong in the way that they are told to."""

import os
import re
import signal
import time
from dataclasses import dataclass

from studies.jobs.pipeline import Stage
from studies.runs.method import Method
from studies.runs.parameters import parameter

FAULTS = {
    "none": lambda: time.sleep(0.02),
    "raise": lambda: 1 / 0,
    "die": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "hang": lambda: time.sleep(3600),
    "spin": lambda: re.match(r"(a+)+$", "a" * 64 + "b"),  # never lets go of the interpreter
}


@dataclass(frozen=True)
class Parameters:
    fault: str = parameter("raise", "")
    jobs: int = parameter(1, "")


def go_wrong(context, _):
    FAULTS[context.parameters.fault]()


METHOD = Method(
    title="Faulty",
    summary="",
    parameters=Parameters,
    columns=lambda parameters, splits: [],
    stages=[Stage("Going wrong", go_wrong, lambda context: range(context.parameters.jobs))],
    report=lambda context, choices: [],
    describe=lambda context: "",
)
