"""Paper 4: starry milia-like cysts."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from analysis.arrays import Floats, Integers, Rgb, pack, unpack
from analysis.evaluation.classification import auc, roc_curve
from analysis.evaluation.regression import fit_selected
from analysis.milia.detection import Detection, detect
from analysis.milia.features import FEATURES
from analysis.milia.scores import cysts_in_mask, image_score, nearest_mark, untrained_image_score, untrained_scores
from analysis.milia.settings import Settings
from studies.core import diagnoses
from studies.core.errors import Refusal
from studies.core.rights import Actor
from studies.formats.overlays import draw_circles, draw_outline
from studies.grading.consensus import cyst_marks
from studies.images import borders
from studies.jobs.pipeline import Save, Stage, outputs
from studies.methods.milia import report
from studies.models import Artifact, Border, Cohort, FeatureResult
from studies.models.grading import Value
from studies.runs.classification import score_split
from studies.runs.context import ALL_IMAGES, Column, RunContext, save_results, side_name
from studies.runs.method import Method
from studies.runs.parameters import parameter

CYST, MIMIC, UNMARKED = 1, 0, -1


@dataclass(frozen=True)
class Parameters:
    marks: str = parameter(
        "automatic",
        "Whether to train on consensus marks and imported cyst masks. Automatic: if the cohort has any.",
        choices=("automatic", "trained", "untrained"),
    )
    cysts_suggest: str = parameter(
        "automatic",
        "The class that cysts speak for. Automatic: the negative one if it alone has keratoses, else the positive.",
        choices=("automatic", "positive", "negative"),
    )
    block: int = parameter(Settings.block, "Side of the blocks whose brightest pixel is a candidate.", 5, 51)
    brightness: float = parameter(Settings.brightness, "Least 3×3 mean, as a share of the lesion's mean.", 0, 3)
    local_brightness: float = parameter(Settings.local_brightness, "Or, as a multiple of the 23×23 mean.", 1, 1000)
    correlation: float = parameter(Settings.correlation, "Least correlation with a star template.", 0, 1)
    leveled_correlation: float = parameter(Settings.leveled_correlation, "Or, with the patch's slope removed.", 0, 1)
    range_11: float = parameter(Settings.central_ranges[0], "Least central range of an 11 pixel star.", 0, 1)
    range_17: float = parameter(Settings.central_ranges[1], "Least central range of a 17 pixel star.", 0, 1)
    range_23: float = parameter(Settings.central_ranges[2], "Least central range of a 23 pixel star.", 0, 1)
    recenter: int = parameter(Settings.recenter, "How far a template may shift from the brightest pixel.", 0, 4)
    bubble_brightness: float = parameter(Settings.bubble_brightness, "A bubble is brighter than this.", 0, 1)
    bubble_sharpness: float = parameter(Settings.bubble_sharpness, "A bubble's edge is steeper than this.", 0, 1)
    hair_depth: float = parameter(Settings.hair_depth, "Hair is darker than its sides by this.", 0, 1)
    most_candidates: int = parameter(Settings.most_candidates, "Candidates kept per image, by correlation.", 1, 1000)
    stay_p: float = parameter(0.05, "Features stay in the regression while their Wald p is below this.", 0, 1)


def settings_of(p: Parameters) -> Settings:
    shared = {field.name: getattr(p, field.name) for field in fields(Settings) if hasattr(p, field.name)}
    return Settings(central_ranges=(p.range_11, p.range_17, p.range_23), **shared)


def pin(cohort: Cohort, p: Parameters) -> dict[int, dict[str, Any]]:
    images = cohort.members.values("image")
    masks = {
        kind: dict(borders.latest(Border.objects.filter(image__in=images, kind=kind)).values_list("image", "pk"))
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


def prepare(user: Actor, cohort: Cohort, p: Parameters) -> Parameters:
    marked = any(inputs["cyst_mask"] or inputs["marks"] for inputs in pin(cohort, p).values())
    if p.marks == "trained" and not marked:
        raise Refusal("No image in this cohort has cyst marks. Run a marking round, or import ISIC's cyst masks.")
    if p.cysts_suggest == "automatic":
        only_negative = diagnoses.has_keratoses(cohort.negative) and not diagnoses.has_keratoses(cohort.positive)
        p = replace(p, cysts_suggest="negative" if only_negative else "positive")
    return replace(p, marks="trained" if marked else "untrained")


def class_feature(p: Parameters) -> str:
    """The score that is high for the positive class, as thresholds and ROC curves need."""
    return "no_milia_score" if p.cysts_suggest == "negative" else "milia_score"


def scored_splits(p: Parameters, splits: list[int]) -> list[int | None]:
    return [*splits] if p.marks == "trained" else [None]


def columns(p: Parameters, splits: list[int]) -> list[Column]:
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


def find_candidates(context: RunContext, result_ids: list[int]) -> Save:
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
    return lambda: save_results(results, "details", "candidates")


def candidate_table(context: RunContext) -> tuple[Floats, Integers, Integers]:
    """Every candidate's features, label, and the row of its image."""
    blobs = context.run.results.order_by("pk").values_list("candidates", flat=True)
    features = np.frombuffer(b"".join(blob or b"" for blob in blobs), "<f8").reshape(-1, len(FEATURES))
    labels = [result.details["labels"] for result in context.results]
    return (
        features,
        np.array([x for own in labels for x in own], int),
        np.repeat(np.arange(len(labels)), [len(own) for own in labels]),
    )


def plan_fits(context: RunContext) -> list[int]:
    return [ALL_IMAGES, *context.plan_splits()] if context.parameters.marks == "trained" else []


def fit(context: RunContext, number: int) -> bytes:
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


def score_images(context: RunContext, features: Floats, image: Integers, fits: list[dict[str, Floats]]) -> None:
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


def score(context: RunContext, _: None) -> Save:
    (features, labels, image), setting = candidate_table(context), {"scores": context.parameters.marks}
    fits = [unpack(output) for output in outputs(context.run.batch)] if plan_fits(context) else []
    score_images(context, features, image, fits)
    series, curves, feature = [], [], class_feature(context.parameters)
    if context.run.cohort.labelled:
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
        save_results(context.results, "details")
        if fits:
            learned = {
                "wald": np.array([fitted["wald"] for fitted in fits]),
                "curves": np.array(curves),
                "clustered": True,
            }
            Artifact.objects.create(run=context.run, name="regression", data=pack(learned))

    return save


def overlay(context: RunContext, result: FeatureResult, choices: Mapping[str, str]) -> Rgb:
    rgb, lesion = context.pixels(result)
    found = list(zip(result.details["places"], result.details["scores"], strict=True))
    rgb = draw_circles(draw_outline(rgb, lesion), [place for place, score in found if 0.1 <= score < 0.5], dashed=True)
    return draw_circles(rgb, [place for place, score in found if score >= 0.5])


METHOD = Method(
    title="Starry milia-like cysts",
    summary="Finds tiny bright cysts by template matching, and with marks, learns to tell them from mimics.",
    parameters=Parameters,
    needs_labels=False,
    prepare=prepare,
    pin=pin,
    columns=columns,
    stages=[
        Stage("Finding candidates", find_candidates, lambda context: context.plan_images(15)),
        Stage("Fitting regressions", fit, plan_fits),
        Stage("Scoring", score),
    ],
    report=report.sections,
    describe=report.describe,
    overlay=overlay,
    overlay_legend=lambda context: "Solid circles: candidates that score 0.5 or more. Dashed circles: 0.1 to 0.5.",
)
