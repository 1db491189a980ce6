"""A run's results with their intervals, overall and by subgroup. They are computed from its stored test-side values."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from analysis.arrays import Flags, Floats
from analysis.evaluation import accuracy, intervals
from analysis.evaluation.cases import Cases, Design
from analysis.evaluation.classification import auc, side_metrics
from analysis.evaluation.intervals import Estimate, Measured
from analysis.evaluation.many_classes import balanced_accuracy, measure_balanced_accuracy, measure_sensitivities
from studies.formats.sections import NOT_RECORDED
from studies.images import variables
from studies.models import Variable
from studies.runs.context import RunContext
from studies.runs.many_classes import SCORE, series_of
from studies.runs.series import Series

SUBGROUPS = {"site": "site", "sex": "sex", "age": "age", "skin_type": "skin type", "body_site": "body site"}


@dataclass(frozen=True)
class Scores:
    series: Series
    values: Floats  # (splits, members), NaN where a member was not tested


def values_of(context: RunContext, series: Series) -> Floats:
    """(splits, members), on both sides."""
    return np.array([context.column(sides.number, series.setting, series.feature) for sides in context.splits])


def scores_of(context: RunContext, series: Series) -> Scores:
    return Scores(series, np.where(context.test, values_of(context, series), np.nan))


def thresholds_of(series: Series) -> Floats:
    return np.array(series.values("threshold"), float)


def cases_of(context: RunContext, scores: Scores) -> Cases:
    thresholds = thresholds_of(scores.series)
    return Cases.of(context.design, context.test_to_train, scores.values, thresholds, context.positive, context.groups)


def main_metric(context: RunContext) -> str:
    return context.method.image_score or ("balanced_accuracy" if context.many_classes else "auc")


def measure_mean_score(cases: Cases) -> Measured | None:
    yes_or_no = np.isin(cases.scores, (0, 1)).all()
    return intervals.measure_mean(
        cases, cases.scores.astype(bool if yes_or_no else float), np.ones_like(cases.positive)
    )


def measure_main(context: RunContext, cases: Cases) -> Measured | None:
    if context.many_classes:
        return measure_balanced_accuracy(cases, context.classes)
    return measure_mean_score(cases) if context.method.image_score else intervals.measure_auc(cases)


def main_estimate(context: RunContext, scores: Scores) -> Estimate | None:
    cases = cases_of(context, scores)
    if context.many_classes:
        return balanced_accuracy(cases, context.classes)
    return intervals.interval(cases, measure_main(context, cases))


def interval_name(context: RunContext, cases: Cases) -> str:
    return intervals.test_name(cases, of_auc=main_metric(context) == "auc")


def subgroup_name(key: str, value: Any) -> str:
    if value in (None, ""):
        return NOT_RECORDED
    return ("0–39" if value < 40 else "40–59" if value < 60 else "60 and over") if key == "age" else str(value)


def levels(variable: Variable, values: list[Any]) -> list[str]:
    """A number is cut at the cohort's median."""
    known = [value for value in values if value is not None]
    if variable.type != Variable.Type.NUMBER or not known:
        return [value or NOT_RECORDED for value in values]
    median = np.median(known)
    return [NOT_RECORDED if own is None else f"{'up to' if own <= median else 'over'} {median:g}" for own in values]


def subgroups(context: RunContext) -> Iterator[tuple[str, Flags]]:
    """Each one's name and members. A detail that no member has gives none, nor does a variable that does not vary."""
    cohort = context.run.cohort
    details = [(title, [subgroup_name(key, own) for own in context.metadata(key)]) for key, title in SUBGROUPS.items()]
    for variable in (Variable(**definition) for definition in cohort.variables):
        found = levels(variable, [values.get(variable.name) for values in context.metadata("values")])
        if len(set(found)) > 1 and variable.name != cohort.class_by:
            details.append((variable.name, found))
    definitions = {definition["name"]: Variable(**definition) for definition in cohort.variables}
    for title, listed in details:
        names = np.array(listed)
        if (names != NOT_RECORDED).any():
            in_order = variables.in_order(definitions.get(title, Variable()), set(listed))
            for name in sorted(in_order, key=lambda name: name == NOT_RECORDED):
                yield f"{title}: {name}", names == name


@dataclass(frozen=True)
class Summary:
    group: str
    cases: Cases
    figures: dict[str, Estimate]


def summaries(context: RunContext, series: Series) -> Iterator[Summary]:
    """First the group `all`, then each subgroup that was tested."""
    features = (series.feature, *context.method.other_image_scores)
    cases = {feature: cases_of(context, scores_of(context, replace(series, feature=feature))) for feature in features}
    probabilities = context.method.gives_probabilities(context)
    for group, members in (("all", np.ones_like(context.positive)), *subgroups(context)):
        own = {feature: every.among(members) for feature, every in cases.items()}
        if not (main := own[series.feature]).count():
            continue
        if context.many_classes:
            yield Summary(group, main, class_figures(context, main, each_class=group == "all"))
        elif context.method.image_score:
            means = {feature: intervals.interval(part, measure_mean_score(part)) for feature, part in own.items()}
            yield Summary(group, main, {feature: mean for feature, mean in means.items() if mean})
        else:
            yield Summary(group, main, accuracy.accuracy(main) | (accuracy.calibration(main) if probabilities else {}))


def class_figures(context: RunContext, cases: Cases, *, each_class: bool) -> dict[str, Estimate]:
    figures = {
        "balanced_accuracy": balanced_accuracy(cases, context.classes),
        "accuracy": intervals.interval(cases, measure_mean_score(cases)),
    }
    for number, sensitivity in measure_sensitivities(cases, context.classes).items() if each_class else ():
        name = context.run.cohort.classes[number]
        scores = scores_of(context, series_of(SCORE, len(context.splits), **{"class": name}))
        ranked = cases_of(context, scores)
        ranked = replace(ranked, positive=context.classes[ranked.images] == number)
        figures[f"auc: {name}"] = intervals.interval(ranked, intervals.measure_auc(ranked))
        figures[f"sensitivity: {name}"] = intervals.interval(cases, sensitivity)
    return {name: estimate for name, estimate in figures.items() if estimate}


def without_erased(context: RunContext, series: Series) -> Series:
    """A classifier's series, with its test-side metrics computed again if images have been erased since."""
    if not context.run.withdrawn:
        return series
    scores = {}
    for (number, stored), values in zip(series.scores.items(), scores_of(context, series).values, strict=True):
        tested = ~np.isnan(values)
        own = values[tested]
        positive = context.positive[tested]
        scores[number] = stored | side_metrics("test", own, positive, stored["threshold"] or 0)
        scores[number]["test_auc"] = auc(own, positive)
    return replace(series, scores=scores)


def spread(context: RunContext, series: Series) -> dict[str, list[float | None]]:
    """A classifier's AUC and rates: in each split if they are random, else once, since their SD would mean nothing."""
    measures = {
        "auc": intervals.measure_auc,
        "sensitivity": accuracy.measure_sensitivity,
        "specificity": accuracy.measure_specificity,
    }
    if context.design is Design.RANDOM:
        current = without_erased(context, series)
        return {name: current.values(f"test_{name}") for name in measures}
    cases = cases_of(context, scores_of(context, series))
    return {name: [measured.value if (measured := measure(cases)) else None] for name, measure in measures.items()}
