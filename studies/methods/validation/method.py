from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NotRequired, cast

import numpy as np
from typing_extensions import TypedDict

from analysis.evaluation.classification import split_metrics
from studies.core.errors import Refusal
from studies.formats.sections import Note, Section, Table
from studies.images import measurements
from studies.jobs.pipeline import Save, Stage
from studies.methods.validation.parameters import Context, ValidationParameters
from studies.models import FeatureResult, TrainedModel
from studies.models.schemas import ModelCard
from studies.runs.classifier_report import single_score_sections
from studies.runs.learner import Unusable
from studies.runs.lesions import save_new_rows
from studies.runs.many_classes import save_class_scores
from studies.runs.measuring import SCORE, set_first_values
from studies.runs.method import Method
from studies.runs.series import Column
from studies.runs.trained import usual
from studies.runs.trained.model import from_record
from studies.runs.trained.seen import COPY, REASONS

OUTSIDE = "outside_measurements"
COPIES_UNKNOWN = "This model cannot recognize resized or re-saved copies of its training photos; one trained anew can."


class Inputs(TypedDict):
    seen: NotRequired[str]
    features: NotRequired[dict[str, float]]


class Details(TypedDict):
    chances: list[float]  # in the order of the model's classes
    outside: list[str]


def record_of(context: Context) -> TrainedModel:
    return context.run.study.trained_models.filter(digest=context.parameters.digest).earliest("pk")


def card_of(context: Context) -> ModelCard:
    return cast(ModelCard, record_of(context).card)


def columns(_: ValidationParameters, splits: list[int]) -> list[Column]:
    return [*(Column(None, {}, name) for name in (*usual.WATCHED, OUTSIDE)), *(Column(n, {}, SCORE) for n in splits)]


def predict(context: Context, result_ids: list[int]) -> Save:
    model = from_record(record_of(context))
    results = context.load(result_ids)
    lesions = []
    seen = model.seen
    model.check_installation()
    for result in results:
        try:
            if kind := result.inputs.get("seen"):
                raise Unusable(REASONS[kind])
            lesions.append(lesion := context.lesion(result))
            if seen.has_copy(lesion):
                result.details = {"seen": COPY}
                raise Unusable(REASONS[COPY])
            scored = model.score(lesion)
        except Unusable as reason:
            result.excluded = str(reason)
        else:
            result.details = {"chances": scored.chances.tolist(), "outside": scored.outside}
            set_first_values(context, result, np.append(scored.watched, len(scored.outside)))

    def save() -> None:
        save_new_rows(lesions)
        context.save_results(results, "details", "vector", "excluded")

    return save


def leave_out_related(context: Context, _: None) -> Save:
    """Leave out the other images of the lesions and patients whose photos turned out to be copies."""
    groups = {result.member.group_number for result in context.results if result.details.get("seen")}
    related = [result for result in context.results if result.member.group_number in groups and not result.excluded]
    for result in related:
        result.excluded = REASONS["related"]
        result.details = {"seen": "related"}
        result.vector = None
    return lambda: context.save_results(related, "details", "vector", "excluded")


def how_seen(result: FeatureResult) -> str:
    """Return the key of REASONS for which the image is left out, or nothing."""
    return result.inputs.get("seen") or result.details.get("seen", "")


def score(context: Context, _: None) -> Save:
    card = card_of(context)
    classes = context.run.cohort.classes
    for sides in context.splits:
        if len(np.unique(context.classes[sides.test])) < len(classes):
            raise Refusal(
                f"Without what the model saw or cannot score, the test side of split {sides.number} lacks a class."
                f" {left_out(context)}"
            )
    absent = [np.nan] * (len(classes) if context.many_classes else 1)
    chances = np.array([result.details.get("chances", absent) for result in context.results])
    if context.many_classes:
        in_our_order = chances[:, [card["classes"].index(name) for name in classes]]
        return save_class_scores(context, np.array([in_our_order] * len(context.splits)))
    by_split = {}
    for sides in context.splits:
        context.column(sides.number, {}, SCORE)[:] = chances[:, 0]
        by_split[sides.number] = split_metrics(
            chances[:, 0], context.positive, sides.train, sides.test, card["threshold"] or 0
        )
    return context.save_matrix(context.metric_rows([({}, SCORE, by_split)]))


def checks_made(context: Context) -> dict[str, str]:
    return {} if from_record(record_of(context)).seen.photo_hashes is None else {"copies": "1"}


def left_out(context: Context) -> str:
    seen = list(filter(how_seen, context.results))
    is_checked = "copies" in (context.run.versions if context.run.digest else checks_made(context))
    caveat = "" if is_checked else f" {COPIES_UNKNOWN}"
    if not seen:
        copies = " or a resized or re-saved copy" if is_checked else ""
        return (
            f"None of these images was recognized as a training image{copies},"
            " or as one of a training lesion or patient."
            f"{caveat} Cropped copies, and other photos of the same patients from another study, cannot be recognized."
        )
    counts = Counter(map(how_seen, seen))
    lesions, patients = (len({own.member.metadata[kind] for own in seen} - {""}) for kind in ("lesion", "patient"))
    return (
        f"Left out, because the model saw them: {len(seen):,} images, of {lesions:,} lesions and {patients:,} patients"
        f" with ids. It was trained on {counts['image']:,} of these images, on copies of {counts[COPY]:,},"
        f" on the lesions of {counts['lesion']:,} more, on the patients of {counts['patient']:,},"
        f" and on images related to {counts['related']:,}.{caveat}"
    )


def likeness(context: Context) -> Iterator[Section]:
    card = card_of(context)
    scored = [row for row, result in enumerate(context.results) if not result.excluded]
    unlike = [own for row in scored if (own := context.results[row].details["outside"])]
    shifts = usual.shifted(card["usual"], context.matrix[scored, : len(usual.WATCHED)])
    types = {own.get("image_type") for own in context.metadata("values")} - {None, *card["trained_on"]["image_types"]}
    common = ", ".join(name for name, _ in Counter(name for own in unlike for name in own).most_common(3))
    sentences = []
    if unlike:
        sentences.append(
            f"{len(unlike):,} of the {len(scored):,} images lie outside what the model was trained on,"
            f" most often in {common}."
        )
    if shifts:
        sentences.append(f"As a whole, the images differ from its training images in {', '.join(shifts)}.")
    if types and card["trained_on"]["image_types"]:
        sentences.append(f"It was not trained on images of the type {', '.join(sorted(types))}.")
    yield Note(" ".join(sentences) or "These images lie within what the model was trained on.")
    if shifts:
        rows = [
            [name, f"{median:.3g}", "{1:g} to {2:g}".format(*card["usual"][name])] for name, median in shifts.items()
        ]
        note = "Its threshold and its calibration may not suit these images."
        yield Table("Unlike the training images", ["Measurement", "Median here", "Middle 80% in training"], rows, note)


def cautions(context: Context) -> Iterator[str]:
    record = record_of(context)
    cohort = context.run.cohort
    if record.withdrawn:
        yield f"{record} has since been erased, because a patient it learned from withdrew consent."
    if cohort.has_two_classes and card_of(context)["classes"] != cohort.classes:
        yield f"The model was trained to tell {' from '.join(card_of(context)['classes'])}."
    scored = [context.lesion(result).values for result in context.results if not result.excluded]
    for name in (own["name"] for own in card_of(context)["variables"]):
        if count := sum(values.get(name) in (None, "") for values in scored):
            yield f"{count:,} of the {len(scored):,} images lack {name}, for which the training images' mean stands in."
    if not cohort.test_only:
        yield f"Only the test sides of {cohort} count. A test-only cohort would count each image once."


def sections(context: Context, choices: Mapping[str, str]) -> list[Section]:
    notes = Note(" ".join([left_out(context), *cautions(context)]))
    return [notes, *likeness(context), *single_score_sections(context, choices)]


def describe(context: Context) -> str:
    card = card_of(context)
    data, threshold = card["trained_on"], card["threshold"]
    call = "the class with the highest score" if threshold is None else f"its threshold of {threshold:.3g}"
    return (
        f"Images were scored by the model {context.parameters.model} ({card['title']}), which had been trained on"
        f" {sum(data['images']):,} other images, and were called by {call}."
        " Nothing was fitted or chosen on this cohort."
        " Images, lesions and patients that the model had seen were left out."
    )


METHOD = Method(
    title="Validation",
    summary="A trained model's scores, at its frozen threshold.",
    parameters=ValidationParameters,
    startable=False,
    takes_many_classes=True,
    needs_borders=False,
    needs_training=False,
    inputs=Inputs,
    details=Details,
    columns=columns,
    stages=[
        Stage("predict", "Scoring images", predict, lambda context: context.plan_images(15)),
        Stage("relate", "Checking for copies", leave_out_related),
        Stage("score", "Summing up", score),
    ],
    versions=checks_made,
    gives_probabilities=lambda context: True,
    report=sections,
    describe=describe,
    codebook={
        OUTSIDE: "In how many measurements the image is unlike the model's training images. 0 if in one at most.",
        **{name: own.text for name, own in measurements.meanings().items() if name in usual.WATCHED},
    },
)
