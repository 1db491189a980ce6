from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from analysis.evaluation.overlap import EXACT, GOOD_ENOUGH
from studies.runs.context import RunContext
from studies.runs.parameters import Parameters, Seed


class BorderSelectionParameters(Parameters):
    algorithms: tuple[str, ...] = Field(
        (), description="The candidates. Empty: those that were graded, or the usual thirteen."
    )
    grades: Literal["automatic", "people", "overlap-derived"] = Field(
        "automatic",
        description="People's consensus grades, or ones derived from overlap. Automatic: people's, if there are any.",
    )
    cases: tuple[Annotated[int, Field(ge=1, le=3)], ...] = Field(
        (1, 2, 3), description="Three ways of counting an approximate border. The highest gives the run's selector."
    )
    trees: int = Field(500, ge=1, le=2000, description="Trees in the forest.")
    exact_jaccard: float = Field(EXACT, ge=0, le=1, description="The overlap that derives grade 2.")
    approximate_jaccard: float = Field(GOOD_ENOUGH, ge=0, le=1, description="The overlap that derives grade 1.")
    seed: Seed = 0


Context: TypeAlias = RunContext[BorderSelectionParameters]
