from typing import TypeAlias

from pydantic import Field

from studies.runs.context import RunContext
from studies.runs.parameters import Parameters


class ValidationParameters(Parameters):
    model: str = Field("", description="Its name and version.")
    digest: str = Field("", description="Of its card and its arrays.")


Context: TypeAlias = RunContext[ValidationParameters]
