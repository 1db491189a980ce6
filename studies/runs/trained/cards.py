"""A model's card: what it is, what it learned from, how well it did, and what it must not be used for."""

from collections.abc import Iterator, Sequence

import numpy as np
from django.utils.text import capfirst

from analysis.arrays import Floats, Integers
from analysis.evaluation import accuracy, intervals
from analysis.evaluation.calibration import FOLDS
from analysis.evaluation.cases import Cases, Design
from analysis.evaluation.intervals import Estimate
from analysis.evaluation.many_classes import balanced_accuracy
from studies.cohorts import description
from studies.formats.sections import Note, Section, Table, decimal, with_interval
from studies.images import rules
from studies.models import Cohort, CohortMember
from studies.models.schemas import ModelCard, Result, TrainingData
from studies.runs.classifier_report import FIGURES
from studies.runs.trained.model import RESEARCH_ONLY

FEW = 100


def cross_validated(chances: Floats, threshold: float | None, classes: Integers, groups: Integers) -> list[Result]:
    def cases(scores: Floats, positive: Integers) -> Cases:
        return Cases.of(
            Design.ONE_TEST_SET, 1 / (FOLDS - 1), scores[None], np.array([threshold or 0.5]), positive, groups
        )

    found: dict[str, Estimate | None] = {}
    if threshold is not None:
        figures = accuracy.accuracy(cases(chances, classes == 0))
        found = {name: figures.get(name) for name in ("auc", "sensitivity", "specificity", "balanced_accuracy")}
    else:
        right = (chances.argmax(axis=1) == classes).astype(float)
        found["balanced_accuracy"] = balanced_accuracy(cases(right, classes == 0), classes)
        for number, own in enumerate(chances.T):
            ranked = cases(own, classes == number)
            found[f"auc {number}"] = intervals.interval(ranked, intervals.measure_auc(ranked))
    return [
        {"metric": name, "value": own.value, "low": own.low, "high": own.high} for name, own in found.items() if own
    ]


def training_data(cohort: Cohort, members: Sequence[CohortMember]) -> TrainingData:
    types = {member.metadata.get("values", {}).get("image_type") for member in members}
    return {
        "cohort": cohort.name,
        "description": description.describe_members(cohort),
        "rules": [rules.as_text(rule) for rule in cohort.recipe.get("where", ())],
        "images": np.bincount([member.class_number or 0 for member in members]).tolist(),
        "groups": len({member.group_number for member in members}),
        "sites": len({member.metadata["site"] for member in members}),
        "borders": cohort.borders,
        "image_types": sorted(filter(None, types)),
    }


def limits(cohort: Cohort, members: Sequence[CohortMember], data: TrainingData, main: Result | None) -> Iterator[str]:
    """`main` is the AUC of two classes, or the balanced accuracy of more."""
    yield RESEARCH_ONLY
    if main is None or (main["low"] or 0) <= 1 / len(cohort.classes):
        yield "In cross-validation it was not clearly better than chance."
    yield f"It knows only {', '.join(cohort.classes)}, and calls any other lesion one of those."
    if cohort.has_two_classes:
        share = data["images"][0] / sum(data["images"])
        yield f"Its scores are chances where {share:.0%} of the images are {cohort.classes[0]}, as in its cohort."
    else:
        yield "Its scores are chances where the classes are equally common."
    yield "Cross-validation tells how it does on images like its cohort's. Validate it on another clinic's."
    if data["sites"] == 1:
        yield "It learned from one site."
    if min(data["images"]) < FEW:
        yield f"Its smallest class has {min(data['images']):,} images."
    types = [member.metadata["skin_type"] for member in members]
    if not any(types):
        yield "Its images' skin types are not recorded."
    elif (dark := sum(own in ("V", "VI") for own in types)) < len(types) / 10:
        yield f"{'Few' if dark else 'None'} of its images are recorded as skin type V or VI."
    yield f"It learned within {cohort.borders_in_words}. Borders made in another way change its scores somewhat."


def results_table(card: ModelCard) -> Table:
    rows = []
    for result in card["results"]:
        kind, _, number = result["metric"].partition(" ")
        title, show = FIGURES.get(kind, (capfirst(kind), decimal))
        of_class = (
            f" of {card['classes'][int(number)]}" if number.isdecimal() and int(number) < len(card["classes"]) else ""
        )
        rows.append([title + of_class, with_interval(Estimate(result["value"], result["low"], result["high"]), show)])
    note = f"From {FOLDS} folds that keep a patient's images together."
    if card["threshold"] is not None:
        note += (
            f" Those held-out scores also set the calibration and the threshold, {card['threshold']:.3g}, so the rates"
            " flatter it slightly."
        )
    return Table("Cross-validated results", ["Figure", "Value (95% interval)"], rows, note, half=True)


def headline(card: ModelCard) -> str:
    return " ".join(map(str, next(iter(results_table(card).rows), ())))


def sections(card: ModelCard) -> list[Section]:
    data = card["trained_on"]
    counts = [[name, f"{count:,}"] for name, count in zip(card["classes"], data["images"], strict=False)]
    note = f"{data['description']} Unrelated groups of images: {data['groups']:,}. Sites: {data['sites']:,}."
    inputs = [
        *(own["name"] for own in card["variables"]),
        *([f"{len(card['features'])} features of a lab's own"] if card["features"] else []),
    ]
    lead = f"{card['title']}, trained on the cohort {data['cohort']}. {card['summary']}"
    return [
        Note(lead + (f" Besides the photo it reads {', '.join(inputs)}." if inputs else ""), lead=True),
        Table("What it learned from", ["Class", "Images"], counts, note, half=True),
        results_table(card),
    ]
