"""What a method provides."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from analysis.arrays import Rgb
from studies.core.rights import Actor
from studies.formats.sections import Section
from studies.jobs.pipeline import Stage
from studies.models import Cohort, FeatureResult
from studies.runs.context import Column, RunContext, Series


def as_given(user: Actor, cohort: Cohort, parameters: Any) -> Any:
    return parameters


def nothing_to_pin(cohort: Cohort, parameters: Any) -> Mapping[int, Any]:
    return {}


def first_series(context: RunContext) -> Series | None:
    return next(iter(context.series), None)


@dataclass(frozen=True)
class Method:
    title: str
    summary: str
    parameters: type[Any]
    """A frozen dataclass whose fields are made by `parameter`. Forms, the API and `--set` come from it."""
    columns: Callable[[Any, list[int]], list[Column]]
    """From the parameters and the split numbers: what each of an image's values is."""
    stages: Sequence[Stage]
    """Their subject is a RunContext."""
    report: Callable[[RunContext, Mapping[str, str]], list[Section]]
    """Its second argument holds the reader's choices, such as which setting to show."""
    describe: Callable[[RunContext], str]
    """For a manuscript's methods paragraph."""
    main_series: Callable[[RunContext], Series | None] = first_series
    """The run's main result."""
    needs_labels: bool = True
    image_score: str = ""
    """The feature whose test-side mean is compared between runs, as the metric `test_<feature>`. Empty: by AUC."""
    other_image_scores: tuple[str, ...] = ()
    """Further features whose means the summary gives."""
    gives_probabilities: Callable[[RunContext], bool] = lambda context: False
    """Whether a classifier's scores are chances of the positive class, so that their calibration can be shown."""
    prepare: Callable[[Actor, Cohort, Any], Any] = as_given
    """Refuses what cannot work, and settles parameters that depend on the study."""
    pin: Callable[[Cohort, Any], Mapping[int, Any]] = nothing_to_pin
    """By member id, the JSON that fixes what the run will read besides the cohort."""
    versions: Callable[[RunContext], dict[str, str]] = lambda context: {}
    """Of what the finished run read, to be recorded beside the software's."""
    overlay: Callable[[RunContext, FeatureResult, Mapping[str, str]], Rgb] | None = None
    overlay_legend: Callable[[RunContext], str] = lambda context: "Solid line: the border."
