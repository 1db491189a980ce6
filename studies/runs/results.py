"""A run's main result in a sentence, and how its intervals were made."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from analysis.evaluation import accuracy, intervals
from analysis.evaluation.cases import Cases, Design
from analysis.evaluation.intervals import Estimate
from studies.cohorts.contents import census, what_is_positive
from studies.formats.sections import Note, decimal
from studies.runs import summaries
from studies.runs.classification import BASELINES, CHANCE, baseline
from studies.runs.context import RunContext
from studies.runs.series import Series

NOTABLE_SHIFT = 0.4  # in log odds: half as high again
POOLING = {
    Design.RANDOM: "Figures are means over the test sides",
    Design.ONE_TEST_SET: "Figures are of one test set, with an image's scores averaged over the splits that tested it",
    Design.BY_SITE: "Sites were left out in turn, and the pooled AUC ranks images only against those of their own site",
}


def class_names(context: RunContext) -> tuple[str, str]:
    positive, negative = context.run.cohort.classes
    return positive, negative


def still_counted(context: RunContext) -> str:
    """For the note of a section that can only show what the run stored."""
    return " This still counts the images that have been erased." if context.run.withdrawn else ""


def how_estimated(context: RunContext, cases: Cases) -> str:
    one_split = context.design is Design.ONE_TEST_SET and len(context.splits) == 1
    pooling = "Figures are of the one test side" if one_split else POOLING[context.design]
    if context.method.image_score and context.design is Design.BY_SITE:
        pooling = "Sites were left out in turn, and figures are over all their images"
    if context.many_classes and context.design is Design.ONE_TEST_SET and not one_split:
        pooling += ". Calls are each split's own, and their rightness is averaged"
    others = "shares near 0 or 1" if context.design is Design.RANDOM else "counted shares, and figures near 0 or 1,"
    return (
        f"{pooling}. The 95% intervals and tests use {summaries.interval_name(context, cases)};"
        f" {others} have Wilson's interval on the effective number of cases."
    )


def lead(context: RunContext, series: Series) -> list[Note]:
    scores = summaries.scores_of(context, series)
    if (found := summaries.main_estimate(context, scores)) is None:
        return []
    cases = summaries.cases_of(context, scores)
    figure = f"{decimal(found.value)} (95% interval {decimal(found.low)} to {decimal(found.high)})"
    if metric := context.method.image_score:
        about = f" for {series.setting_label}" if series.setting else ""
        name = context.method.image_score_title or f"mean {metric.replace('_', ' ')}"
        result = f"On {cases.count():,} test images, the {name}{about} was {figure}."
        return [Note(result, lead=True), Note(f"The test cases are {census(tested(context, cases))}.")]
    if context.many_classes:
        count = len(context.run.cohort.classes)
        result = f"On {cases.count():,} test images of {count} classes, the balanced accuracy was {figure}."
        sentences = [result, f"Chance would give {decimal(1 / count)}.", *unscored(context, scores)]
        return [Note(" ".join(sentences), lead=True), what_was_counted(context, series, cases)]
    positive, negative = class_names(context)
    result = (
        f"On {cases.count():,} test images, the {series.label} told {positive} from {negative} with an AUC of {figure}."
    )
    sentences = [result]
    if verdicts := [own for name in BASELINES if (own := verdict(context, series, name, found))]:
        sentences.append(f"It {', and '.join(verdicts)}.")
    sentences += cautions(context, scores, cases, found)
    return [Note(" ".join(sentences), lead=True), what_was_counted(context, series, cases)]


def tested(context: RunContext, cases: Cases) -> list[dict[str, Any]]:
    return [context.members[row].metadata for row in np.unique(cases.images)]


def what_was_counted(context: RunContext, series: Series, cases: Cases) -> Note:
    """State the cases, the positive class and the cut, which every figure of the report rests on."""
    sentences = [
        f"The test cases are {census(tested(context, cases))}.",
        what_is_positive(context.run.cohort, context.classes[np.unique(cases.images)].tolist()),
    ]
    if context.many_classes:
        sentences.append("An image is called the class with its highest score.")
    else:
        sentences.append(f"An image is called {class_names(context)[0]} {at_the_threshold(series)}.")
    return Note(" ".join([*sentences, "Figures count each image, and their intervals allow for related images."]))


def at_the_threshold(series: Series) -> str:
    thresholds = summaries.thresholds_of(series)
    lowest, highest = (f"{cut:.3g}" for cut in (thresholds.min(), thresholds.max()))
    if lowest == highest:
        return f"when its score is {lowest} or more"
    return f"when its score reaches the threshold of its split, which ran from {lowest} to {highest}"


def miscalibration(context: RunContext, cases: Cases) -> Iterator[str]:
    """Say so when the scores, read as chances, are clearly too high or too low on average."""
    shift = accuracy.calibration_intercept(cases) if context.method.gives_probabilities(context) else None
    if shift and abs(shift.value) > NOTABLE_SHIFT and (shift.low or 0) * (shift.high or 0) > 0:
        yield (
            f"As chances its scores are too {'high' if shift.value < 0 else 'low'}: they average"
            f" {cases.scores.mean():.0%},"
            f" where {cases.positive.mean():.0%} of the images are {class_names(context)[0]}."
        )


def unscored(context: RunContext, scores: summaries.Scores) -> Iterator[str]:
    if count := int((context.test & np.isnan(scores.values)).any(axis=0).sum()):
        yield f"Test images that lack a score are left out: {count:,} of {int(context.test.any(axis=0).sum()):,}."


def cautions(context: RunContext, scores: summaries.Scores, cases: Cases, found: Estimate) -> Iterator[str]:
    """What a reader has to know before quoting the result."""
    scored = ~np.isnan(scores.values)
    yield from unscored(context, scores)
    if context.design is Design.ONE_TEST_SET and scored.sum(axis=0).max() > 1:
        alone = summaries.without_erased(context, scores.series).mean("test_auc")
        yield f"That is for scores averaged over {len(scored)} splits. One split alone had a mean of {decimal(alone)}."
    if found.high is not None and found.high < CHANCE:
        yield f"That is worse than chance: check that a higher score means {class_names(context)[0]}."
    yield from miscalibration(context, cases)
    if not context.run.cohort.has_borders:
        yield "It cannot be set against lesion size, since the cohort has no borders."
    if len(np.unique(cases.called)) == 1:
        yield f"At its threshold, every image is called {class_names(context)[not cases.called[0]]}."


def verdict(context: RunContext, series: Series, name: str, estimate: Estimate) -> str:
    """Say how the run compares with a baseline. Returns nothing where there is none, as for a single site."""
    rival = baseline(context, name, series)
    own = summaries.scores_of(context, series)
    own.values[np.isnan(rival.values)] = np.nan
    cases = summaries.cases_of(context, own)
    theirs = intervals.measure_auc(summaries.cases_of(context, rival))
    found = intervals.difference(cases, theirs, intervals.measure_auc(cases))
    if theirs is None or found is None or (name == "site" and not context.site_numbers.any()):
        return ""
    words = "does not clearly beat"
    if theirs.value < CHANCE:
        words = "beats" if (estimate.low or 0) > CHANCE else words
        return f"{words} {BASELINES[name]} (no better than chance)"
    if found.p is None and found.mean > 0:
        words = "scores higher, with no test possible, than"
    elif found.p is not None and found.p < 0.05:
        words = "beats" if found.mean > 0 else "is worse than"
    elif found.mean < 0:
        words = "scores lower, though not clearly, than"
    return f"{words} {BASELINES[name]} ({decimal(theirs.value)})"
