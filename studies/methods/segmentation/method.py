"""Paper 3's evaluation: how well each algorithm's borders overlap the cohort's."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from analysis.arrays import Flags, Rgb
from analysis.borders.names import ALGORITHMS
from analysis.evaluation.overlap import SCORES, overlap_scores
from studies.core.rights import Actor
from studies.formats.overlays import draw_candidate
from studies.images import candidates
from studies.images.borders import border_names
from studies.jobs.pipeline import Save, Stage
from studies.methods.candidate_pins import MISSING_BORDERS, check_algorithms, pin_borders, pinned, versions_read
from studies.methods.segmentation import report
from studies.methods.segmentation.report import TRAINING, UNSEEN
from studies.models import Border, Cohort, CohortMember, FeatureResult, Metric
from studies.runs.context import Column, RunContext, Setting, Sides, save_results, set_vector
from studies.runs.method import Method
from studies.runs.parameters import parameter

MEASURES = (*SCORES, "no_border")


@dataclass(frozen=True)
class Parameters:
    algorithms: tuple[str, ...] = parameter((), "Built-in or imported borders to score. Empty: all of them.")
    poor_dice: float = parameter(0.7, "Images with a Dice score below this are counted.", 0, 1)


def prepare(user: Actor, cohort: Cohort, parameters: Parameters) -> Parameters:
    known = dict.fromkeys([Border.AUTO, *ALGORITHMS, *border_names(cohort.study)])
    algorithms = parameters.algorithms or tuple(name for name in known if name != cohort.borders)
    check_algorithms(cohort, algorithms, set(known))
    return replace(parameters, algorithms=algorithms)


def settings(p: Parameters) -> list[Setting]:
    return [{"algorithm": name, "images": group} for group in (UNSEEN, TRAINING) for name in p.algorithms]


def columns(p: Parameters, splits: list[int]) -> list[Column]:
    return [Column(None, setting, feature) for setting in settings(p) for feature in MEASURES]


def trained_a_model(member: CohortMember, found: dict[str, Border]) -> bool:
    """Whether the shipped models, or the study's selector behind this `auto`, learned from the image."""
    if member.metadata["trained_shipped_model"] and found.keys() & {"learned", Border.AUTO}:
        return True
    return Border.AUTO in found and candidates.selector_saw(found[Border.AUTO])


def measure(context: RunContext, result_ids: list[int]) -> Save:
    results, algorithms = context.load(result_ids), context.parameters.algorithms
    for result in results:
        truth, found = result.member.border.pixels(), pinned(result)
        masks = {name: border.pixels() for name, border in found.items() if border.area}
        values = np.full((2, len(algorithms), len(MEASURES)), np.nan)
        values[int(trained_a_model(result.member, found))] = [
            [*overlap_scores(masks.get(name), truth).values(), name not in masks] for name in algorithms
        ]
        set_vector(result, values)
    return lambda: save_results(results, "vector")


def score(context: RunContext, _: None) -> Save:
    def among(setting: Setting) -> Flags:
        return ~np.isnan(context.column(None, setting, "dice"))

    def scores(setting: Setting, sides: Sides) -> dict[str, float | None]:
        if not (test := sides.test & among(setting)).any():
            return {}
        values = {name: context.column(None, setting, name)[test] for name in MEASURES}
        values["poor_dice"] = values["dice"] < context.parameters.poor_dice
        return {f"test_{name}": float(column.mean()) for name, column in values.items()}

    metrics = context.metric_rows(
        (setting, "jaccard", {sides.number: scores(setting, sides) for sides in context.splits})
        for setting in settings(context.parameters)
        if among(setting).any()
    )
    return lambda: Metric.objects.bulk_create(metrics)


def overlay(context: RunContext, result: FeatureResult, choices: Mapping[str, str]) -> Rgb:
    border = pinned(result).get(context.chosen_series(choices).setting["algorithm"])
    return draw_candidate(*context.pixels(result), border)


METHOD = Method(
    title="Segmentation accuracy",
    summary="Dice, Jaccard and more for any algorithms, imported ones included, against the cohort's borders.",
    parameters=Parameters,
    needs_labels=False,
    prepare=prepare,
    pin=lambda cohort, parameters: pin_borders(cohort, parameters.algorithms),
    versions=versions_read,
    columns=columns,
    stages=[
        MISSING_BORDERS,
        Stage("Measuring overlap", measure, lambda context: context.plan_images(20)),
        Stage("Scoring", score),
    ],
    image_score="jaccard",
    other_image_scores=("dice",),
    report=report.sections,
    describe=report.describe,
    overlay=overlay,
    overlay_legend=lambda context: "Solid line: the cohort's border. Dashed line: the algorithm's.",
)
