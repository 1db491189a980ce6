"""A method whose one job goes wrong in the way that it is told to."""

import os
import re
import signal
import time
from dataclasses import dataclass

from studies.jobs.pipeline import Stage
from studies.methods.method import Method
from studies.methods.parameters import parameter

FAULTS = {
    "raise": lambda: 1 / 0,
    "die": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "hang": lambda: time.sleep(3600),
    "spin": lambda: re.match(r"(a+)+$", "a" * 64 + "b"),  # never lets go of the interpreter
}


@dataclass(frozen=True)
class Parameters:
    fault: str = parameter("raise", "")


METHOD = Method(
    title="Faulty",
    summary="",
    parameters=Parameters,
    columns=lambda parameters, splits: [],
    stages=[Stage("Going wrong", lambda context, _: FAULTS[context.parameters.fault]())],
    report=lambda context, choices: [],
    describe=lambda context: "",
)
