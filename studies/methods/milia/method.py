"""Starry milia-like cysts."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any, NotRequired

import numpy as np
from typing_extensions import TypedDict

from analysis.arrays import Floats, Integers, Rgb, pack, unpack
from analysis.evaluation.classification import auc, roc_curve
from analysis.evaluation.regression import fit_selected
from analysis.milia.detection import Detection, detect
from analysis.milia.features import FEATURES
from analysis.milia.scores import cysts_in_mask, image_score, nearest_mark, untrained_image_score, untrained_scores
from analysis.milia.settings import Settings
from studies.core import diagnoses
from studies.core.actors import Actor
from studies.core.errors import Refusal
from studies.formats.overlays import draw_circles, draw_outline
from studies.grading.consensus import cyst_marks
from studies.images import borders
from studies.jobs.pipeline import Save, Stage, outputs
from studies.methods.milia import report, tables
from studies.methods.milia.parameters import Context, MiliaParameters
from studies.models import Artifact, Border, Cohort, FeatureResult, Round
from studies.models.grading import Value
from studies.runs.classification import score_split
from studies.runs.context import ALL_IMAGES, side_name
from studies.runs.method import Method
from studies.runs.series import Column

CYST, MIMIC, UNMARKED = 1, 0, -1


class Inputs(TypedDict):
    hair: int | None  # a border's id
    cyst_mask: int | None
    marks: list[tuple[int, int, str]]


class Details(TypedDict):
    """The first three have an entry for each candidate."""

    places: list[tuple[int, int]]
    labels: list[int]
    scores: NotRequired[list[float]]
    candidates_left: list[int]
    cysts_left: list[int]


def settings_of(p: MiliaParameters) -> Settings:
    shared = {field.name: getattr(p, field.name) for field in fields(Settings) if hasattr(p, field.name)}
    return Settings(central_ranges=(p.range_11, p.range_17, p.range_23), **shared)


def pin(cohort: Cohort, p: MiliaParameters) -> dict[int, dict[str, Any]]:
    images = cohort.members.values("image")
    masks = {
        kind: dict(borders.latest(borders.standing().filter(image__in=images, kind=kind)).values_list("image", "pk"))
        for kind in (Border.Kind.HAIR, Border.Kind.CYSTS)
    }
    marks, cysts = ({}, {}) if p.marks == "untrained" else (cyst_marks(cohort.study), masks[Border.Kind.CYSTS])
    return {
        member: {
            "hair": masks[Border.Kind.HAIR].get(image),
            "cyst_mask": cysts.get(image),
            "marks": marks.get(image, []),
        }
        for member, image in cohort.members.values_list("pk", "image")
    }


def prepare(user: Actor, cohort: Cohort, p: MiliaParameters) -> MiliaParameters:
    marked = any(inputs["cyst_mask"] or inputs["marks"] for inputs in pin(cohort, p).values())
    if p.marks == "trained" and not marked:
        raise Refusal("No image in this cohort has cyst marks. Run a marking round, or import ISIC's cyst masks.")
    if p.cysts_suggest == "automatic":
        only_negative = diagnoses.has_keratoses(cohort.negative) and not diagnoses.has_keratoses(cohort.positive)
        p = p.model_copy(update={"cysts_suggest": "negative" if only_negative else "positive"})
    return p.model_copy(update={"marks": "trained" if marked else "untrained"})


def class_feature(p: MiliaParameters) -> str:
    """The score that is high for the positive class, as thresholds and ROC curves need."""
    return "no_milia_score" if p.cysts_suggest == "negative" else "milia_score"


def scored_splits(p: MiliaParameters, splits: list[int]) -> list[int | None]:
    return [*splits] if p.marks == "trained" else [None]


def columns(p: MiliaParameters, splits: list[int]) -> list[Column]:
    features, setting = dict.fromkeys(("milia_score", class_feature(p))), {"scores": p.marks}
    scores = [Column(split, setting, feature) for split in scored_splits(p, splits) for feature in features]
    return [Column(None, setting, "candidate_count"), *scores]


def label(found: Detection, inputs: dict[str, Any], shape: tuple[int, ...]) -> tuple[Integers, list[int]]:
    """Each candidate's label; and the number of known cysts, followed by how many are left after each stage."""
    labels, stages = np.full(len(found.places), UNMARKED), list(found.stages.values())
    if inputs["marks"]:  # people's marks in this study outrank an imported mask
        places = np.array([[x, y] for x, y, _ in inputs["marks"]])
        values = np.array([value for *_, value in inputs["marks"]])
        nearest, starry = nearest_mark(found.places, places, shape), places[values == Value.TWO]
        labels[(nearest >= 0) & (values[nearest] == Value.TWO)] = CYST
        labels[(nearest >= 0) & (values[nearest] == Value.ZERO)] = MIMIC
        return labels, [len(starry), *(int((nearest_mark(starry, left, shape) >= 0).sum()) for left in stages)]
    if inputs["cyst_mask"]:
        count, cyst_at = cysts_in_mask(Border.objects.get(pk=inputs["cyst_mask"]).pixels())
        hit = [cyst_at[left[:, 1], left[:, 0]] for left in stages]
        return np.where(hit[-1] >= 0, CYST, MIMIC), [count, *(len(set(cysts.tolist()) - {-1}) for cysts in hit)]
    return labels, [0] * (len(stages) + 1)


def find_candidates(context: Context, result_ids: list[int]) -> Save:
    results = context.load(result_ids)
    for result in results:
        rgb, lesion = context.pixels(result)
        hair = Border.objects.get(pk=result.inputs["hair"]).pixels() if result.inputs["hair"] else None
        found = detect(rgb, lesion, settings_of(context.parameters), hair)
        labels, cysts_left = label(found, result.inputs, lesion.shape)
        result.details = {
            "places": found.places.tolist(),
            "labels": labels.tolist(),
            "candidates_left": [len(places) for places in found.stages.values()],
            "cysts_left": cysts_left,
        }
        result.candidates = found.features.astype("<f8").tobytes()
    return lambda: context.save_results(results, "details", "candidates")


def candidate_table(context: Context) -> tuple[Floats, Integers, Integers]:
    """Every candidate's features, label, and the row of its image."""
    blobs = context.run.results.order_by("pk").values_list("candidates", flat=True)
    features = np.frombuffer(b"".join(blob or b"" for blob in blobs), "<f8").reshape(-1, len(FEATURES))
    labels = [result.details["labels"] for result in context.results]
    return (
        features,
        np.array([x for own in labels for x in own], int),
        np.repeat(np.arange(len(labels)), [len(own) for own in labels]),
    )


def plan_fits(context: Context) -> list[int]:
    return [ALL_IMAGES, *context.plan_splits()] if context.parameters.marks == "trained" else []


def fit(context: Context, number: int) -> bytes:
    features, labels, image = candidate_table(context)
    used = (labels != UNMARKED) & (number == ALL_IMAGES or context.split(number).train[image])
    if len(np.unique(labels[used])) < 2:
        raise Refusal(
            f"{side_name(number)} lacks marked cysts or marked mimics. Clone this run after marking more images,"
            " or with marks=untrained."
        )
    model, table = fit_selected(
        features[used], labels[used] == CYST, context.groups[image[used]], context.parameters.stay_p
    )
    wald = np.array([table.get(column, (np.nan, np.nan)) for column in range(len(FEATURES))])
    return pack({"scores": model.predict(features), "wald": np.column_stack([model.weights, wald])})


def score_images(context: Context, features: Floats, image: Integers, fits: list[dict[str, Floats]]) -> None:
    """Fill in each image's scores, and for its page, its candidates' scores by the model of the whole cohort."""
    p, setting = context.parameters, {"scores": context.parameters.marks}
    counts = np.bincount(image, minlength=len(context.results))

    def by_image(values: Floats) -> list[Floats]:
        return np.split(values, counts.cumsum()[:-1])

    context.column(None, setting, "candidate_count")[:] = counts
    for split in scored_splits(p, context.plan_splits()):
        scores = context.column(split, setting, "milia_score")
        if split is None:
            scores[:] = [untrained_image_score(own) for own in by_image(features)]
        else:
            scores[:] = [image_score(own) for own in by_image(fits[split]["scores"])]
        if p.cysts_suggest == "negative":
            context.column(split, setting, class_feature(p))[:] = 1 - scores
    shown = fits[ALL_IMAGES]["scores"] if fits else untrained_scores(features)
    for result, own in zip(context.results, by_image(shown), strict=True):
        result.details["scores"] = own.tolist()


def score(context: Context, _: None) -> Save:
    (features, labels, image), setting = candidate_table(context), {"scores": context.parameters.marks}
    fits = [unpack(output) for output in outputs(context.run.batch, "fit")] if plan_fits(context) else []
    score_images(context, features, image, fits)
    series, curves, feature = [], [], class_feature(context.parameters)
    if context.run.cohort.has_two_classes:
        scores = {s.number: score_split(context, context.column(s.number, setting, feature), s) for s in context.splits}
        series.append((setting, feature, scores))
    if fits:
        aucs = {}
        for sides in context.splits:
            tested = (labels != UNMARKED) & sides.test[image]
            values, is_cyst = fits[sides.number]["scores"][tested], labels[tested] == CYST
            aucs[sides.number] = {"test_auc": (area := auc(values, is_cyst))}
            if area is not None:
                curves.append(roc_curve(values, is_cyst))
        series.append((setting, "cyst_against_mimic", aucs))
    save_matrix = context.save_matrix(context.metric_rows(series))

    def save() -> None:
        save_matrix()
        context.save_results(context.results, "details")
        if fits:
            learned = {
                "wald": np.array([fitted["wald"] for fitted in fits]),
                "curves": np.array(curves),
                "clustered": True,
            }
            Artifact.objects.create(run=context.run, name="regression", data=pack(learned))

    return save


def sure_places(result: FeatureResult) -> list[list[int]]:
    return [
        place for place, score in zip(result.details["places"], result.details["scores"], strict=True) if score >= 0.5
    ]


def overlay(context: Context, result: FeatureResult, choices: Mapping[str, str]) -> Rgb:
    rgb, lesion = context.pixels(result)
    found = list(zip(result.details["places"], result.details["scores"], strict=True))
    rgb = draw_circles(draw_outline(rgb, lesion), [place for place, score in found if 0.1 <= score < 0.5], dashed=True)
    return draw_circles(rgb, sure_places(result))


METHOD = Method(
    title="Starry milia-like cysts",
    summary="Finds tiny bright cysts by template matching, and with marks, learns to tell them from mimics.",
    parameters=MiliaParameters,
    needs_labels=False,
    prepare=prepare,
    pin=pin,
    columns=columns,
    stages=[
        Stage("candidates", "Finding candidates", find_candidates, lambda context: context.plan_images(15)),
        Stage("fit", "Fitting regressions", fit, plan_fits),
        Stage("score", "Scoring", score),
    ],
    report=report.sections,
    describe=report.describe,
    overlay=overlay,
    places=sure_places,
    tables={"cysts": tables.cysts},
    codebook=tables.CODEBOOK,
    learns_from=Round.Kind.CYSTS,
    training_action="Train on the marks",
    inputs=Inputs,
    details=Details,
    overlay_legend=lambda context, result: (
        "Solid circles: candidates that score 0.5 or more. Dashed circles: 0.1 to 0.5."
    ),
)
