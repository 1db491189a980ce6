"""A run's cohort, splits and results as arrays, for its jobs and its report. Rows follow the cohort's members."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Generic, NamedTuple

import numpy as np

from analysis.arrays import Array, Flags, Floats, Integers, Mask, Rgb, unpack
from analysis.evaluation.cases import Design
from studies.cohorts import designs
from studies.core import bulk
from studies.core.errors import Refusal
from studies.core.paging import chunks
from studies.jobs.pipeline import Save
from studies.models import Artifact, CohortMember, FeatureResult, Metric, Run
from studies.models.schemas import adapter
from studies.runs import registry
from studies.runs.learner import Arrays, Lesion, Training
from studies.runs.lesions import lesion_of, pixels_of
from studies.runs.method import Method
from studies.runs.parameters import P, restore
from studies.runs.series import Series, Setting

ALL_IMAGES = 0  # in place of a split's number, for a model of the whole cohort
CORRECT = "correct"  # the main feature of a run with many classes


class Sides(NamedTuple):
    number: int
    train: Flags
    test: Flags


def side_name(number: int) -> str:
    return "The cohort" if number == ALL_IMAGES else f"The training side of split {number}"


def column_key(split: int | None, setting: Setting, feature: str) -> tuple[Any, ...]:
    return split, frozenset(setting.items()), feature


class RunContext(Generic[P]):
    def __init__(self, run: Run) -> None:
        self.run = run
        self.method: Method[P] = registry.method_of(run)
        self.parameters = restore(self.method.parameters, run.parameters)

    def plan_images(self, per_job: int) -> list[list[int]]:
        return chunks(self.run.results.filter(excluded="").order_by("pk").values_list("pk", flat=True), per_job)

    def plan_splits(self) -> list[int]:
        return list(self.run.cohort.splits.values_list("number", flat=True))

    def load(self, result_ids: list[int]) -> list[FeatureResult]:
        return list(self.run.results.filter(pk__in=result_ids).select_related("member__border").order_by("pk"))

    def pixels(self, result: FeatureResult) -> tuple[Rgb, Mask]:
        """The mask is empty in a cohort with no borders."""
        return pixels_of(self.run.study_id, result.member)

    def lesion(self, result: FeatureResult, description: Arrays | None = None) -> Lesion:
        return lesion_of(self.run.study_id, result.member, result.inputs, description)

    def training(self, number: int, lesions: Iterable[Lesion]) -> Training:
        """From the lesions of that split's training side, or of the whole cohort, in the order of the members."""
        rows = slice(None) if number == ALL_IMAGES else self.split(number).train
        return Training(lesions, self.classes[rows], self.groups[rows], number)

    @cached_property
    def results(self) -> list[FeatureResult]:
        return list(self.run.results.select_related("member").defer("vector", "candidates").order_by("pk"))

    @cached_property
    def members(self) -> list[CohortMember]:
        return [result.member for result in self.results]

    @cached_property
    def positive(self) -> Flags:
        return np.array([bool(member.label) for member in self.members], bool)

    @cached_property
    def classes(self) -> Integers:
        return np.array([member.class_number or 0 for member in self.members], int)

    @property
    def many_classes(self) -> bool:
        """Whether the run tells three classes or more apart."""
        return len(self.run.cohort.classes) > 2 and any(feature == CORRECT for _, _, feature in self.run.columns)

    @cached_property
    def viewable(self) -> Flags:
        """Not rejected since the freeze."""
        rejected = set(self.run.cohort.members.exclude(image__rejected="").values_list("pk", flat=True))
        return np.array([member.pk not in rejected for member in self.members], bool)

    def metadata(self, key: str) -> list[Any]:
        return [member.metadata[key] for member in self.members]

    @cached_property
    def splits(self) -> list[Sides]:
        """Images that the run had to exclude are on neither side."""
        codes = ["" if result.excluded else result.member.code for result in self.results]
        sides = zip(*designs.sides_of(self.run.cohort, codes), strict=True)
        return [Sides(number, train, test) for number, (train, test) in enumerate(sides, 1)]

    @cached_property
    def test(self) -> Flags:
        """(splits, members)."""
        return np.array([sides.test for sides in self.splits])

    @cached_property
    def validation(self) -> Flags:
        """(splits, members)."""
        return designs.part_of(self.run.cohort, "validation", [member.code for member in self.members])

    @cached_property
    def groups(self) -> Integers:
        return np.array([member.group_number for member in self.members], int)

    @cached_property
    def site_numbers(self) -> Integers:
        return np.unique(self.metadata("site"), return_inverse=True)[1]

    @cached_property
    def lesion_shares(self) -> Floats:
        """Of the frame. NaN without a border."""
        return np.array(self.metadata("border_area"), float) / self.metadata("width") / self.metadata("height")

    @cached_property
    def design(self) -> Design:
        train = np.array([sides.train for sides in self.splits])
        return designs.design(self.run.cohort, train, self.test, self.metadata("site"))

    @cached_property
    def test_to_train(self) -> float:
        return float(np.mean([sides.test.sum() / max(sides.train.sum(), 1) for sides in self.splits]))

    def split(self, number: int) -> Sides:
        return self.splits[number - 1]

    def require_both_classes(self, sides: Sides) -> None:
        for name, side in (("training", sides.train), ("test", sides.test)):
            if len(np.unique(self.classes[side])) < max(len(self.run.cohort.classes), 2):
                reasons = "; ".join(sorted({result.excluded for result in self.results} - {""})) or "withdrawn consent"
                left = "without one of the classes" if self.many_classes else "with one class"
                raise Refusal(
                    f"The {name} side of split {sides.number} is left {left}, after exclusions for: {reasons}."
                )

    @cached_property
    def matrix(self) -> Floats:
        """(members, columns), NaN where a value is absent."""
        matrix = np.full((len(self.results), len(self.run.columns)), np.nan)
        rows = {result.pk: row for row, result in enumerate(self.results)}
        for ids in chunks(rows, 500):
            for pk, vector in FeatureResult.objects.filter(pk__in=ids).values_list("pk", "vector"):
                if vector is not None:
                    matrix[rows[pk]] = np.frombuffer(vector, "<f8")
        return matrix

    @cached_property
    def positions(self) -> dict[tuple[Any, ...], int]:
        return {column_key(*column): index for index, column in enumerate(self.run.columns)}

    def position(self, split: int | None, setting: Setting, feature: str) -> int | None:
        return self.positions.get(
            column_key(split, setting, feature), self.positions.get(column_key(None, setting, feature))
        )

    def column(self, split: int | None, setting: Setting, feature: str) -> Floats:
        position = self.position(split, setting, feature)
        return np.full(len(self.results), np.nan) if position is None else self.matrix[:, position]

    @cached_property
    def series(self) -> list[Series]:
        metrics = defaultdict(list)
        for metric in self.run.metrics.all():
            metrics[metric.series].append(metric)
        return [
            Series(number, rows[0].setting, rows[0].feature, {row.split: row.scores for row in rows})
            for number, rows in sorted(metrics.items())
        ]

    def has_values(self, series: Series) -> bool:
        """Whether the run stored a value for each image, and not only metrics."""
        return self.position(1, series.setting, series.feature) is not None

    def find(self, feature: str, **setting: Any) -> Series | None:
        return next((s for s in self.series if s.feature == feature and setting.items() <= s.setting.items()), None)

    def chosen_series(self, choices: Mapping[str, str]) -> Series:
        chosen = next((series for series in self.series if str(series.number) == choices.get("series")), None)
        return chosen or self.method.main_series(self) or self.series[0]

    def chosen_split(self, choices: Mapping[str, str]) -> int:
        return next((number for number in self.plan_splits() if str(number) == choices.get("split")), 1)

    def artifact(self, name: str) -> dict[str, Array] | None:
        data = Artifact.objects.filter(run=self.run, name=name).values_list("data", flat=True).first()
        return None if data is None else unpack(data)

    def metric_rows(self, series: Iterable[tuple[Setting, str, dict[int, Any]]]) -> list[Metric]:
        """From each series' setting, feature and scores by split."""
        return [
            Metric(run=self.run, split=split, series=number, setting=setting, feature=feature, scores=scores)
            for number, (setting, feature, by_split) in enumerate(series)
            for split, scores in by_split.items()
        ]

    def save_results(self, results: list[FeatureResult], *fields: str) -> None:
        for field in {"inputs", "details"}.intersection(fields):
            for result in results:
                if not result.excluded:
                    adapter(getattr(self.method, field)).validate_python(getattr(result, field))
        bulk.update(FeatureResult, results, fields)

    def save_matrix(self, metrics: list[Metric]) -> Save:
        """For a method that fills `matrix` in its last job."""
        for result, values in zip(self.results, self.matrix, strict=True):
            set_vector(result, values)

        def save() -> None:
            self.save_results(self.results, "vector")
            Metric.objects.bulk_create(metrics)

        return save


def set_vector(result: FeatureResult, values: Any) -> None:
    result.vector = np.asarray(values, "<f8").tobytes()
