from typing import TypeAlias

from pydantic import Field

from studies.runs.context import RunContext
from studies.runs.parameters import Parameters


class SegmentationParameters(Parameters):
    algorithms: tuple[str, ...] = Field((), description="Built-in or imported borders to score. Empty: all of them.")
    poor_dice: float = Field(0.7, ge=0, le=1, description="Images with a Dice score below this are counted.")


Context: TypeAlias = RunContext[SegmentationParameters]
