"""A round's results, for its page and for a manuscript."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from django.utils.text import get_text_list

from analysis.evaluation.classification import roc_curve
from analysis.evaluation.intervals import Estimate
from analysis.evaluation.readers import Contrast
from studies.formats import charts
from studies.formats.sections import MISSING, Figure, Note, Section, Table, decimal, p_value, percent, with_interval
from studies.grading import agreement, progress
from studies.grading.readings import Readings
from studies.models import Round
from studies.readers.performance import Comparison, Performance

MOST_PAIRS = 30
RESAMPLED = "Intervals are 95%, from resampling whole images."
FIGURES = {
    "auc": ("AUC", decimal),
    "sensitivity": ("Sensitivity %", percent),
    "specificity": ("Specificity %", percent),
    "balanced_accuracy": ("Balanced accuracy %", percent),
}
two_places = partial(decimal, digits=2)


def labeled(readings: Readings, name: str, arm: str) -> str:
    return f"{name} ({arm})" if len(readings.arms) > 1 else name


def agreement_table(readings: Readings) -> Table:
    found = list(agreement.overall(readings))
    names = {"fleiss_kappa": "Fleiss' kappa", "alpha": "Krippendorff's alpha"}
    if any(own.dice for own in found):
        names |= {"dice": "Dice"}
    rows = [
        [
            labeled(readings, own.question, own.arm),
            *(with_interval(getattr(own, name), two_places) for name in names),
            *(f"{count:,}" for count in (own.complete_items, own.items, own.missing)),
        ]
        for own in found
    ]
    note = (
        "Kappa is over the complete items, which have the most answers. Alpha is over all with two or more, and weighs"
        f" ordered answers by their squared distance. Abstentions count as missing. {RESAMPLED}"
    )
    return Table("Agreement", ["Question", *names.values(), "Complete", "Items", "Missing answers"], rows, note)


def cross_tables(rating: agreement.Rated) -> Iterator[Table]:
    """For the one question of a round of borders or cysts."""
    choices = [own for own in rating.question.choices if not own.abstains]
    names = [own.label for own in choices]
    kappa = "Quadratic weighted kappa" if rating.question.ordered else "Kappa"
    for pair in agreement.pairs(rating):
        counts = Counter(pair.answers)
        rows = [[a.label, *(counts[a.value, b.value] for b in choices)] for a in choices]
        note = f"{kappa} {with_interval(pair.kappa, two_places)} over {len(pair.answers):,} items. {RESAMPLED}"
        yield Table(f"{pair.first} (rows) and {pair.second} (columns)", ["Answer", *names], rows, note, half=True)


def pair_tables(readings: Readings) -> Iterator[Table]:
    ratings = list(agreement.rated(readings))
    count = len(readings.readers)
    note = f"Cohen's kappa, with quadratic weights where answers have an order. {RESAMPLED}"
    if 0 < len(ratings) * count * (count - 1) / 2 <= MOST_PAIRS:
        rows = [
            [labeled(readings, own.question, own.arm), f"{own.first} and {own.second}", *kappa_cells(own)]
            for rating in ratings
            for own in agreement.pairs(rating)
        ]
        yield Table("Each two readers", ["Question", "Readers", "Items", "Kappa"], rows, note)
    if rows := [[own.question, own.first, *kappa_cells(own), same(own)] for own in agreement.with_themselves(readings)]:
        yield Table("Each reader's own consistency", ["Question", "Reader", "Repeats", "Kappa", "Same %"], rows, note)


def kappa_cells(pair: agreement.Pair) -> list[str]:
    return [f"{len(pair.answers):,}", with_interval(pair.kappa, two_places)]


def same(pair: agreement.Pair) -> str:
    return percent(float(np.mean([a == b for a, b in pair.answers])))


def shown(found: Contrast | None) -> str:
    return with_interval(Estimate(found.value, found.low, found.high) if found else None)


def sentence(compared: Comparison) -> str:
    if compared.found is None or compared.found.p is None:
        return f"“{compared.first}” cannot be tested against “{compared.second}”: answers are too few, or do not vary."
    p = p_value(compared.found.p)
    return f"“{compared.first}” minus “{compared.second}” is {shown(compared.found)}, p {p if '<' in p else f'= {p}'}."


def comparison_sections(judged: Performance) -> Iterator[Section]:
    compared = list(judged.comparisons())
    means = {arm: judged.mean_auc(arm) for arm in judged.ratings}
    if compared:
        listed = get_text_list(
            [f"{decimal(own.value if own else None)} in “{arm}”" for arm, own in means.items()], "and"
        )
        yield Note(" ".join([f"The readers' mean AUC was {listed}.", *map(sentence, compared[:3])]), lead=True)
    rows = [
        [labeled(judged.readings, "Mean AUC", arm), shown(own), *[MISSING] * 3, own.readers if own else 0, MISSING]
        for arm, own in means.items()
    ]
    for own in compared:
        found = own.found or Contrast(np.nan, 0)
        test = [two_places(found.f), decimal(found.df, 1), p_value(found.p)]
        rows.append([f"{own.first} minus {own.second}", shown(own.found), *test, found.readers, f"{own.missing:,}"])
    note = (
        "Obuchowski and Rockette's method, with jackknife covariances by patient and Hillis's degrees of freedom."
        " Readers and cases are both random. Each reader's difference is over the cases that have both sides."
    )
    yield Table(
        "Readers together", ["AUC", "Value (95% interval)", "F", "df", "p", "Readers", "Missing readings"], rows, note
    )


def accuracy_table(judged: Performance) -> Table:
    names = [name for name in FIGURES if any(name in own.figures for own in judged.accuracies)]
    rows = [
        [
            labeled(judged.readings, own.reader, own.arm),
            *(with_interval(own.figures.get(name), FIGURES[name][1]) for name in names),
            *(f"{count:,}" for count in (own.answered, own.missing)),
        ]
        for own in judged.accuracies
    ]
    note = f"“{judged.question.label}” against the classes of {judged.cohort}, with 95% intervals."
    if not judged.names_classes:
        note += f" A yes, or a higher answer, is taken to speak for {judged.cohort.classes[0]}."
        if judged.cut is not None and judged.question.type != "yes-no":
            note += " Sensitivity and specificity take answers from the middle of the range up as positive."
    if judged.outside:
        note += f" Cases that are not in the cohort are left out: {judged.outside:,}."
    return Table("Each reader", ["Reader", *(FIGURES[name][0] for name in names), "Answered", "Missing"], rows, note)


def draw_readers(judged: Performance, figure: Any) -> None:
    scored = np.isfinite(judged.run_scores)
    if len(set(judged.positive[scored])) == 2:
        charts.roc_curves(figure, {str(judged.run): [roc_curve(judged.run_scores[scored], judged.positive[scored])]})
    axes = figure.axes[0] if figure.axes else charts.plain_axes(figure, "1 − specificity", "Sensitivity")
    for number, arm in enumerate(judged.ratings):
        rates = [
            own.figures
            for own in judged.accuracies
            if own.arm == arm and {"sensitivity", "specificity"} <= own.figures.keys()
        ]
        points = [1 - own["specificity"].value for own in rates], [own["sensitivity"].value for own in rates]
        style = {"marker": "os^D"[number % 4], "color": charts.COLORS[(1, 4, 5, 2)[number % 4]], "alpha": 0.75}
        axes.scatter(*points, label=labeled(judged.readings, "Readers", arm), clip_on=False, zorder=3, **style)
    axes.set(xlim=(0, 1), ylim=(0, 1))
    axes.legend(loc="lower right", frameon=False)


def performance_sections(judged: Performance) -> Iterator[Section]:
    if not judged.accuracies:
        yield Note(f"No case of {judged.cohort} has an answer to “{judged.question.label}” yet.")
        return
    if judged.cohort.has_two_classes:
        yield from comparison_sections(judged)
    yield accuracy_table(judged)
    if judged.cohort.has_two_classes and judged.cut is not None:
        note = f"The curve is over the {np.isfinite(judged.run_scores).sum():,} of these cases that the run tested."
        yield Figure("Readers in ROC space", partial(draw_readers, judged), note if judged.run else "")


def sections(round_: Round, judged: Performance | None = None) -> list[Section]:
    found: list[Section] = [*(performance_sections(judged) if judged else ()), progress.progress_table(round_)]
    if round_.kind == Round.Kind.DRAWING:
        return [*found, progress.drawer_table(round_.study)]
    readings = judged.readings if judged else Readings(round_)
    found += [progress.outcome_table(round_), agreement_table(readings)]
    if round_.form:
        return [*found, *pair_tables(readings)]
    found += [table for rating in agreement.rated(readings) for table in cross_tables(rating)]
    has_drawers = round_.kind == Round.Kind.BORDERS and (drawers := progress.drawer_table(round_.study)).rows
    return [*found, drawers] if has_drawers else found


def methods_paragraph(readings: Readings) -> str:
    round_ = readings.round
    arms = readings.round.plan.get("arms", ())
    images = len({own.image for own in readings.cases})
    sentences = [f"{len(readings.readers)} readers answered the form “{readings.form.title}” for {images:,} images."]
    if round_.plan.get("imported"):
        return f"{sentences[0]} Their answers were collected elsewhere. Missing answers were not filled in."
    sentences.append("They were not shown the diagnosis or each other's answers, and each had their own random order.")
    for arm in arms:
        aids = [*(["the clinical photo"] if arm.get("clinical", False) else []), *arm.get("variables", ())]
        if arm.get("run"):
            aids.append(f"the held-out score of the run {arm['run']}")
        sentences.append(f"The arm “{arm['name']}” showed {', '.join(['the photo', *aids])}.")
    if len(arms) > 1:
        days = round_.plan["wait_days"]
        sentences.append(f"The order of the arms was balanced across readers, with at least {days:g} days between.")
    return " ".join([*sentences, "Missing answers were not filled in."])
