"""The contract of a method, built-in or a plug-in's. Forms, commands, the API, exports and reports follow from it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeAlias

from analysis.arrays import Rgb
from studies.core.actors import Actor
from studies.formats.sections import Section
from studies.formats.table import Table
from studies.jobs.pipeline import Stage
from studies.models import Cohort, FeatureResult
from studies.runs.learner import Learner
from studies.runs.parameters import P
from studies.runs.series import Column, Series

if TYPE_CHECKING:
    from studies.runs.context import RunContext

Choices: TypeAlias = Mapping[str, str]  # the reader's, such as which `series` and `split` to show


@dataclass(frozen=True, kw_only=True)
class Method(Generic[P]):
    is_extension: ClassVar[bool] = True

    # What it is
    title: str
    summary: str
    """One sentence, for the new-run form."""
    parameters: type[P]
    needs_labels: bool = True
    """Whether it needs a cohort with classes: two, unless it `takes_many_classes`."""
    takes_many_classes: bool = False
    """With three or more, its columns for each split give way to those that `save_class_scores` fills."""
    needs_borders: bool = True
    needs_training: bool = True
    """False if it can run on a test-only cohort."""
    startable: bool = True
    """False where runs come from an upload, not from the new-run form."""
    learns_from: str = ""
    """The kind of round whose outcomes it can be trained on. That round's page then offers `training_action`."""
    training_action: str = ""
    training_parameters: Mapping[str, Any] = field(default_factory=dict)
    """What that action sets, so that a run with nothing to learn from is refused."""

    # How it runs
    prepare: Callable[[Actor, Cohort, P], P] = lambda user, cohort, parameters: parameters
    """Refuses what cannot work, and settles parameters that depend on the study."""
    permit: Callable[[Actor, P], object] = lambda user, parameters: None
    """Refuses parameters that this user may not have a worker act on. A model file's have to pass it too."""
    pin: Callable[[Cohort, P], Mapping[int, Any]] = lambda cohort, parameters: {}
    """By member id, the `inputs` that fix what the run will read besides the cohort."""
    inputs: Any = dict[str, object]
    """The type of a result's `inputs`. They are checked against it when they are stored."""
    details: Any = dict[str, object]
    """Likewise for its `details`, which the stages fill."""
    columns: Callable[[P, list[int]], list[Column]]
    """From the parameters and the split numbers: what each of an image's values is."""
    stages: Sequence[Stage["RunContext[P]"]]
    """They fill each image's values, and each split's metrics. Nothing that they learn may see a test side."""
    learner: Learner[P] | None = None
    """A classifier's `fit` and `predict`, which its stages call for each split. With it, a model can be trained."""
    versions: Callable[["RunContext[P]"], dict[str, str]] = lambda context: {}
    """Of what the finished run read, to be recorded beside the software's."""

    # How it is judged
    main_series: Callable[["RunContext[P]"], Series | None] = lambda context: next(iter(context.series), None)
    """The run's main result."""
    image_score: str = ""
    """The feature whose test-side mean is the result, stored as the metric `test_<feature>`. Empty: it is the AUC."""
    image_score_title: str = ""
    """What a sentence calls that mean."""
    other_image_scores: tuple[str, ...] = ()
    """Further features whose means the summary gives."""
    standard: Callable[[Series], object] = lambda series: None
    """What counts as right, besides the cohort's borders. Results with an `image_score` pair only if it is equal."""
    gives_probabilities: Callable[["RunContext[P]"], bool] = lambda context: False
    """Whether a classifier's scores are chances of the positive class, so that their calibration can be shown."""

    # What it shows
    report: Callable[["RunContext[P]", Choices], list[Section]]
    """The sections that follow the result's sentence."""
    describe: Callable[["RunContext[P]"], str]
    """For a manuscript's methods paragraph."""
    one_setting_at_a_time: bool = False
    """Whether the reader chooses a setting and a split for its pictures and an image's values."""
    overlay: Callable[["RunContext[P]", FeatureResult, Choices], Rgb] | None = None
    """The photo with the run's findings. Without one, it has the cohort's border."""
    overlay_legend: Callable[["RunContext[P]", FeatureResult], str] = lambda context, result: "Solid line: the border."
    places: Callable[[FeatureResult], list[list[int]]] | None = None
    """The [x, y] of the cysts that it found, for the image's own page."""
    tables: Mapping[str, Callable[["RunContext[P]"], Table]] = field(default_factory=dict)
    """Its own exports, by name."""
    codebook: Mapping[str, str] = field(default_factory=dict)
    """The meaning of each column that it adds to any table. Its settings' columns come in this order."""
