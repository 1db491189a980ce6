"""Readers against a cohort's classes: each one's accuracy, and the comparisons of arms and of readers with a run."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from analysis.arrays import Floats
from analysis.evaluation import accuracy, intervals
from analysis.evaluation.cases import Cases, Design
from analysis.evaluation.intervals import Estimate
from analysis.evaluation.many_classes import balanced_accuracy
from analysis.evaluation.readers import Contrast, contrast
from studies.core import diagnoses
from studies.core.errors import Refusal
from studies.grading.forms.questions import Question
from studies.grading.readings import Readings
from studies.models import Cohort, Run
from studies.readers.run_scores import held_out_scores

RUN = "run "  # in front of its name, where it stands for an arm


def named_class(cohort: Cohort, answer: str) -> int | None:
    """The place of the class that an answer names or falls under, or of the only one that falls under it."""
    path = diagnoses.find(answer)
    found = []
    taken_in = []
    for number, name in enumerate(cohort.classes):
        own = [diagnoses.find(part) for part in name.split(" or ")]
        if cohort.has_two_classes:
            own += (cohort.positive, cohort.negative)[number].split("|")
        if answer.casefold() == name.casefold():
            return number
        found += [(len(wider), number) for wider in own if path and wider and diagnoses.within(path, wider)]
        if any(path and narrower and diagnoses.within(narrower, path) for narrower in own):
            taken_in.append(number)
    return max(found)[1] if found else taken_in[0] if len(taken_in) == 1 else None


def names_classes(question: Question, cohort: Cohort) -> bool:
    named = {named_class(cohort, own.value) for own in question.choices if question.type != "multiple"}
    return bool(named - {None}) if question.type == "diagnosis" else 0 in named


def can_be_judged(question: Question, cohort: Cohort) -> bool:
    is_rating = question.is_numeric or question.type == "yes-no" or (question.type == "choice" and question.ordered)
    return names_classes(question, cohort) or (is_rating and cohort.has_two_classes)


@dataclass(frozen=True)
class Accuracy:
    reader: str
    arm: str
    answered: int
    missing: int
    figures: dict[str, Estimate]


@dataclass(frozen=True)
class Comparison:
    first: str
    second: str
    found: Contrast | None
    missing: int  # readings that lack one side or both


class Performance:
    """A higher rating, a yes, or a later one of ordered choices speaks for the cohort's positive class."""

    def __init__(self, readings: Readings, cohort: Cohort, question: str, run: Run | None = None) -> None:
        usable = {name: own for name, own in readings.form.columns.items() if can_be_judged(own, cohort)}
        if question not in usable:
            raise Refusal(
                f"Name a question that can be set against the classes of {cohort}: {', '.join(usable) or 'none can'}."
            )
        if run and run.cohort.classes[:1] != cohort.classes[:1]:
            raise Refusal(f"{run} does not score {cohort.classes[0]}, the positive class of {cohort}.")
        self.scores = held_out_scores(run) if run else {}
        self.readings = readings
        self.cohort = cohort
        self.question = usable[question]
        self.run = run
        in_round = {own.image for own in readings.cases}
        listed = cohort.members.order_by("pk").values_list("image", "class_number", "group_number")
        members = np.array([row for row in listed if row[0] in in_round], int).reshape(-1, 3)
        self.images, self.classes, self.groups = members.T
        self.positive = self.classes == 0
        self.outside = len(in_round) - len(members)
        self.names_classes = names_classes(self.question, cohort)

    @cached_property
    def numbers(self) -> dict[str, float]:
        """For each choice. With more than two classes, the place of the one that it names."""
        values = [own.value for own in self.question.options if not own.abstains]
        if self.names_classes:
            named = {value: named_class(self.cohort, value) for value in values}
            two = self.cohort.has_two_classes
            return {value: float(own == 0) if two else -1 if own is None else own for value, own in named.items()}
        return {value: float(n) for n, value in enumerate(values[:: -1 if self.question.type == "yes-no" else 1])}

    @property
    def cut(self) -> float | None:
        """From here up, a rating is taken as a call of the positive class."""
        low, high = self.question.low, self.question.high
        if not self.question.is_numeric:
            return max(*self.numbers.values(), 1) / 2
        return None if low is None or high is None else (low + high) / 2

    @cached_property
    def ratings(self) -> dict[str, Floats]:
        """By arm: (readers, cases), NaN where there is no answer."""
        rows = {name: row for row, name in enumerate(self.readings.readers)}
        columns = {image: column for column, image in enumerate(self.images.tolist())}
        found = {arm: np.full((len(rows), len(columns)), np.nan) for arm in self.readings.arms}
        for arm, matrix in found.items():
            for own in (own for own in self.readings.answering(self.question, arm) if own.image in columns):
                value = own.answers[self.question.name]
                matrix[rows[own.reader], columns[own.image]] = (
                    float(value) if self.question.is_numeric else self.numbers[value]
                )
        return found

    @cached_property
    def run_scores(self) -> Floats:
        return np.array(
            [self.scores[image].value if image in self.scores else np.nan for image in self.images.tolist()]
        )

    def figures(self, ratings: Floats) -> dict[str, Estimate]:
        if not self.cohort.has_two_classes:
            ratings = np.where(np.isnan(ratings), np.nan, ratings == self.classes)
        cut = (self.cut or 0) if self.cohort.has_two_classes else 0.5
        cases = Cases.of(Design.ONE_TEST_SET, 0, ratings[None], np.array([cut]), self.positive, self.groups)
        if not self.cohort.has_two_classes:
            found = {"balanced_accuracy": balanced_accuracy(cases, self.classes)}
        else:
            measures = {"sensitivity": accuracy.measure_sensitivity, "specificity": accuracy.measure_specificity}
            measures = {"auc": intervals.measure_auc} | (measures if self.cut is not None else {})
            found = {name: intervals.interval(cases, measure(cases)) for name, measure in measures.items()}
        return {name: own for name, own in found.items() if own}

    @cached_property
    def accuracies(self) -> list[Accuracy]:
        return [
            Accuracy(reader, arm, answered, len(own) - answered, self.figures(own))
            for arm, matrix in self.ratings.items()
            for reader, own in zip(self.readings.readers, matrix, strict=True)
            if (answered := int(np.isfinite(own).sum()))
        ]

    def mean_auc(self, arm: str) -> Contrast | None:
        return contrast(self.ratings[arm], None, self.positive, self.groups)

    def comparisons(self) -> Iterator[Comparison]:
        """Each two arms, and then each arm with the run."""
        if not self.cohort.has_two_classes:
            raise Refusal(f"AUCs are compared for two classes, and {self.cohort} has {len(self.cohort.classes)}.")
        sides = dict(self.ratings)
        listed = list(combinations(self.ratings, 2))
        if self.run:
            sides[name := RUN + self.run.name] = np.tile(self.run_scores, (len(self.readings.readers), 1))
            listed += [(arm, name) for arm in self.ratings]
        for a, b in listed:
            missing = int(np.isnan(sides[a] + sides[b]).sum())
            yield Comparison(a, b, contrast(sides[a], sides[b], self.positive, self.groups), missing)
