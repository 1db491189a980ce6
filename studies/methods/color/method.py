"""Relative color histogram analysis over the whole protocol."""

from collections.abc import Mapping
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple

import cv2
import numpy as np
from typing_extensions import TypedDict

from analysis.arrays import Array, Integers, Mask, Rgb, pack, unpack
from analysis.color import histogram
from analysis.color.features import FEATURES, color_features
from analysis.color.regions import Layers, bounding_box
from analysis.color.skin import SkinRule, surrounding_skin
from analysis.evaluation.classification import balanced_threshold, split_metrics
from analysis.evaluation.splits import training_share
from studies.core.actors import Actor
from studies.core.errors import Refusal
from studies.formats.overlays import draw_outline
from studies.jobs.pipeline import Save, Stage, outputs
from studies.methods.color import report
from studies.methods.color.parameters import ColorParameters, Context
from studies.models import Artifact, Cohort, FeatureResult, Metric, Run
from studies.runs.context import RunContext, Sides, set_vector
from studies.runs.method import Method
from studies.runs.series import Column, Series, Setting

BEST_AREA = 75
GRIDS = dict(zip(FEATURES, (np.arange(1001) / 10, np.arange(1001) / 1000), strict=True))


class Details(TypedDict):
    skin: tuple[int, int, int]
    skin_from_lit_pixels: bool


class Labelling(NamedTuple):
    min_bin_share: float
    training_percent: int


def protocol(p: ColorParameters) -> list[tuple[Labelling, int, int]]:
    """Each setting, as its labelling of the bins, its offset and its area."""
    full = Labelling(p.min_bin_share, 100)
    settings = [(full, 0, area) for area in p.area_percents]
    settings += [(full, p.offset_percent, area) for area in p.offset_area_percents]
    settings += [(Labelling(0.0, 100), 0, 100)] if p.also_without_minimum else []
    settings += [(Labelling(p.min_bin_share, percent), 0, 100) for percent in p.training_percents]
    return list(dict.fromkeys(settings))


def labellings(p: ColorParameters) -> list[Labelling]:
    return list(dict.fromkeys(labelling for labelling, _, _ in protocol(p)))


def setting_of(labelling: Labelling, offset: int, area: int) -> Setting:
    return {"offset_percent": offset, "area_percent": area, **labelling._asdict()}


def prepare(user: Actor, cohort: Cohort, parameters: ColorParameters) -> ColorParameters:
    if not protocol(parameters):
        raise Refusal("These parameters leave no setting to run. Give at least one area.")
    return parameters


def columns(p: ColorParameters, splits: list[int]) -> list[Column]:
    return [
        Column(split, setting_of(*setting), feature)
        for split in splits
        for setting in protocol(p)
        for feature in FEATURES
    ]


def lesion_bins(rgb: Rgb, mask: Mask, skin: Any, p: ColorParameters) -> tuple[Integers, Mask]:
    box = bounding_box(mask)
    return histogram.bin_image(rgb[box], skin, p.bin_width), mask[box]


def find_colors(context: Context, result_ids: list[int]) -> Save:
    """Each image's skin color, and the bins that it populates, with and without the minimum."""
    p, results, populated = context.parameters, context.load(result_ids), {}
    rule = SkinRule(p.skin_min_red, p.lit_min, p.skin_min_percent, p.skin_area_multiple)
    for result in results:
        rgb, mask = context.pixels(result)
        if (skin := surrounding_skin(rgb, mask, rule)) is None:
            result.excluded = "no skin shows around the lesion"
            continue
        result.details = {"skin": skin.color, "skin_from_lit_pixels": skin.from_lit_pixels}
        bins, inside = lesion_bins(rgb, mask, skin.color, p)
        found, counts = np.unique(bins[inside], return_counts=True)
        populated[str(result.pk)] = np.where(counts >= p.min_bin_share * counts.sum(), found, ~found)
    output = pack(populated, compress=False)

    def save() -> bytes:
        context.save_results(results, "details", "excluded")
        return output

    return save


def trained_on(context: Context, sides: Sides, percent: int) -> Mask:
    return training_share(context.positive, sides.train, percent, (context.parameters.seed, sides.number))


def label_split(context: Context, number: int) -> Save:
    p, sides, side = context.parameters, context.split(number), histogram.bins_per_side(context.parameters.bin_width)
    context.require_both_classes(sides)
    rows = {str(result.pk): row for row, result in enumerate(context.results)}
    trained = {labelling: trained_on(context, sides, labelling.training_percent) for labelling in labellings(p)}
    counts = {labelling: np.zeros((2, side**3), np.int32) for labelling in trained}
    for output in outputs(context.run.batch, "colors"):
        for key, bins in unpack(output).items():  # a bin that holds less than the minimum is stored as its complement
            for labelling, train in trained.items():
                if train[rows[key]]:
                    own = bins[bins >= 0] if labelling.min_bin_share else np.maximum(bins, ~bins)
                    counts[labelling][int(context.positive[rows[key]]), own] += 1
    rule = histogram.Extrapolation(p.extrapolation_rounds, p.melanoma_margin, p.benign_margin)
    melanoma, benign = [], []
    for labelling, train in trained.items():
        negatives, positives = np.bincount(context.positive[train]).tolist()
        labels = histogram.label_bins(counts[labelling][1], counts[labelling][0], positives, negatives)
        labels = histogram.extrapolate(labels.reshape(side, side, side), rule)
        melanoma.append(np.packbits(labels == histogram.MELANOMA))
        benign.append(np.packbits(labels == histogram.BENIGN))
    data = pack({"melanoma": np.array(melanoma), "benign": benign[0]})
    return Artifact(run=context.run, name=f"bins-{number}", data=data).save


@lru_cache(maxsize=1)
def melanoma_tables(run_id: int, created_at: datetime) -> Array:
    """A row for each labelling and split. A worker keeps them between a run's jobs; the time tells databases apart."""
    context: Context = RunContext(Run.objects.get(pk=run_id))
    by_split = [(context.artifact(f"bins-{number}") or {})["melanoma"] for number in context.plan_splits()]
    return np.stack(by_split, axis=1).reshape(-1, by_split[0].shape[1])


def measure(context: Context, result_ids: list[int]) -> Save:
    p, numbers, results = context.parameters, context.plan_splits(), context.load(result_ids)
    tables = melanoma_tables(context.run.pk, context.run.created_at)
    rows = {labelling: slice(i * len(numbers), (i + 1) * len(numbers)) for i, labelling in enumerate(labellings(p))}
    wanted = [(rows[labelling], offset, area) for labelling, offset, area in protocol(p)]
    for result in results:
        bins, inside = lesion_bins(*context.pixels(result), result.details["skin"], p)
        set_vector(result, np.stack(color_features(bins, inside, tables, wanted), axis=1).ravel())
    return lambda: context.save_results(results, "vector")


def score(context: Context, _: None) -> Save:
    percents = {labelling.training_percent for labelling in labellings(context.parameters)}
    trained = {(sides.number, n): trained_on(context, sides, n) for sides in context.splits for n in percents}

    def scores(setting: Setting, feature: str, sides: Sides) -> dict[str, float | None]:
        values, train = (
            context.column(sides.number, setting, feature),
            trained[sides.number, setting["training_percent"]],
        )
        threshold = balanced_threshold(values[train], context.positive[train], GRIDS[feature])
        return split_metrics(values, context.positive, train, sides.test, threshold)

    settings = [setting_of(*setting) for setting in protocol(context.parameters)]
    metrics = context.metric_rows(
        (setting, feature, {sides.number: scores(setting, feature, sides) for sides in context.splits})
        for setting in settings
        for feature in FEATURES
    )
    return lambda: Metric.objects.bulk_create(metrics)


def main_series(context: Context) -> Series:
    """The paper's best setting at this run's offset, fixed beforehand: the best of thirty results would flatter."""
    p = context.parameters
    offset = p.offset_percent if p.offset_area_percents else 0
    nearest = min(p.offset_area_percents or p.area_percents or [100], key=lambda area: abs(area - BEST_AREA))
    return context.find(FEATURES[1], offset_percent=offset, area_percent=nearest) or context.series[1]


def overlay_legend(context: Context, result: FeatureResult) -> str:
    if result.excluded:
        return "Solid line: the border."
    skin = f"Skin color: RGB {', '.join(map(str, result.details['skin']))}"
    skin += ", from all lit pixels." if result.details["skin_from_lit_pixels"] else "."
    if not context.run.artifacts.exists():
        return (
            f"Solid line: the border. There is no tint, since the color bins were erased on withdrawn consent. {skin}"
        )
    return f"Magenta: melanoma-colored pixels. Dashed line: the region. Solid line: the border. {skin}"


def overlay(context: Context, result: FeatureResult, choices: Mapping[str, str]) -> Rgb:
    rgb, mask = context.pixels(result)
    setting = context.chosen_series(choices).setting
    if (tables := context.artifact(f"bins-{context.chosen_split(choices)}")) is None or result.excluded:
        return draw_outline(rgb, mask)
    row = labellings(context.parameters).index(Labelling(setting["min_bin_share"], setting["training_percent"]))
    bins = histogram.bin_image(rgb, result.details["skin"], context.parameters.bin_width)
    region = Layers(mask).region(setting["offset_percent"], setting["area_percent"])
    marked = region & (np.unpackbits(tables["melanoma"][row])[bins] > 0)
    tinted = np.where(marked[..., None], cv2.addWeighted(rgb, 0.45, np.full_like(rgb, (255, 0, 200)), 0.55, 0), rgb)
    return draw_outline(draw_outline(tinted, region, dashed=True), mask)


METHOD = Method(
    title="Relative color histogram",
    summary="Percent melanoma color and the color clustering ratio, in 15 settings.",
    parameters=ColorParameters,
    prepare=prepare,
    columns=columns,
    stages=[
        Stage("colors", "Finding skin and lesion colors", find_colors, lambda context: context.plan_images(15)),
        Stage("label", "Labelling the histogram", label_split, RunContext.plan_splits),
        Stage("measure", "Measuring regions", measure, lambda context: context.plan_images(12)),
        Stage("score", "Scoring", score),
    ],
    main_series=main_series,
    report=report.sections,
    describe=report.describe,
    overlay=overlay,
    overlay_legend=overlay_legend,
    one_setting_at_a_time=True,
    details=Details,
    codebook={
        "offset_percent": "The outer share of the lesion that the region skips.",
        "area_percent": "The region's share of the lesion.",
        "min_bin_share": "K: the share of a lesion's pixels that populates a bin.",
        "training_percent": "The share of the training side that was used.",
    },
)
