from typing import Literal, TypeAlias

from pydantic import Field

from analysis.milia.settings import Settings
from studies.runs.context import RunContext
from studies.runs.parameters import Parameters


class MiliaParameters(Parameters):
    marks: Literal["automatic", "trained", "untrained"] = Field(
        "automatic",
        description="Whether to train on consensus marks and imported cyst masks. Automatic: if the cohort has any.",
    )
    cysts_suggest: Literal["automatic", "positive", "negative"] = Field(
        "automatic",
        description="The class that cysts speak for. Automatic: the positive, unless only the negative has keratoses.",
    )
    block: int = Field(
        Settings.block, ge=5, le=51, description="Side of the blocks whose brightest pixel is a candidate."
    )
    brightness: float = Field(
        Settings.brightness, ge=0, le=3, description="Least 3×3 mean, as a share of the lesion's mean."
    )
    local_brightness: float = Field(
        Settings.local_brightness, ge=1, le=1000, description="Or, as a multiple of the 23×23 mean."
    )
    correlation: float = Field(Settings.correlation, ge=0, le=1, description="Least correlation with a star template.")
    leveled_correlation: float = Field(
        Settings.leveled_correlation, ge=0, le=1, description="Or, with the patch's slope removed."
    )
    range_11: float = Field(
        Settings.central_ranges[0], ge=0, le=1, description="Least central range of an 11 pixel star."
    )
    range_17: float = Field(
        Settings.central_ranges[1], ge=0, le=1, description="Least central range of a 17 pixel star."
    )
    range_23: float = Field(
        Settings.central_ranges[2], ge=0, le=1, description="Least central range of a 23 pixel star."
    )
    recenter: int = Field(
        Settings.recenter, ge=0, le=4, description="How far a template may shift from the brightest pixel."
    )
    bubble_brightness: float = Field(
        Settings.bubble_brightness, ge=0, le=1, description="A bubble is brighter than this."
    )
    bubble_sharpness: float = Field(
        Settings.bubble_sharpness, ge=0, le=1, description="A bubble's edge is steeper than this."
    )
    hair_depth: float = Field(Settings.hair_depth, ge=0, le=1, description="Hair is darker than its sides by this.")
    most_candidates: int = Field(
        Settings.most_candidates, ge=1, le=1000, description="Candidates kept per image, by correlation."
    )
    stay_p: float = Field(
        0.05, ge=0, le=1, description="Features stay in the regression while their Wald p is below this."
    )


Context: TypeAlias = RunContext[MiliaParameters]
