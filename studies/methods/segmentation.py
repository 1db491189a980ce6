"""Paper 3's evaluation: how well each algorithm's borders overlap the cohort's."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from analysis.arrays import Rgb
from analysis.borders.names import ALGORITHMS
from analysis.evaluation.overlap import SCORES, overlap_scores
from studies.jobs.pipeline import Save, Stage
from studies.methods.candidate_pins import MISSING_BORDERS, check_algorithms, pin_borders, pinned
from studies.methods.context import Column, RunContext, Sides, save_results, set_vector
from studies.methods.method import Method
from studies.methods.parameters import parameter
from studies.models import Border, Cohort, FeatureResult, Metric
from studies.reports import segmentation as report
from studies.reports.overlays import draw_outline
from studies.rights import Actor
from studies.services.borders import border_names


@dataclass(frozen=True)
class Parameters:
    algorithms: tuple[str, ...] = parameter((), "Built-in or imported borders to score. Empty: all of them.")
    poor_dice: float = parameter(0.7, "Images with a Dice score below this are counted.", 0, 1)


def prepare(user: Actor, cohort: Cohort, parameters: Parameters) -> Parameters:
    known = dict.fromkeys([Border.AUTO, *ALGORITHMS, *border_names(cohort.study)])
    algorithms = parameters.algorithms or tuple(name for name in known if name != cohort.borders)
    check_algorithms(cohort, algorithms, set(known))
    return replace(parameters, algorithms=algorithms)


def columns(p: Parameters, splits: list[int]) -> list[Column]:
    return [Column(None, {"algorithm": name}, feature) for name in p.algorithms for feature in (*SCORES, "no_border")]


def measure(context: RunContext, result_ids: list[int]) -> Save:
    results = context.load(result_ids)
    for result in results:
        truth = result.member.border.pixels()
        masks = {name: border.pixels() for name, border in pinned(result).items() if border.area}
        rows = [
            [*overlap_scores(masks.get(name), truth).values(), name not in masks]
            for name in context.parameters.algorithms
        ]
        set_vector(result, rows)
    return lambda: save_results(results, "vector")


def score(context: RunContext, _: None) -> Save:
    def scores(setting: dict[str, str], sides: Sides) -> dict[str, float | None]:
        if not sides.test.any():
            return {}
        values = {name: context.column(None, setting, name)[sides.test] for name in (*SCORES, "no_border")}
        values["poor_dice"] = values["dice"] < context.parameters.poor_dice
        return {f"test_{name}": float(column.mean()) for name, column in values.items()}

    settings = [{"algorithm": name} for name in context.parameters.algorithms]
    metrics = context.metric_rows(
        (s, "jaccard", {sides.number: scores(s, sides) for sides in context.splits}) for s in settings
    )
    return lambda: Metric.objects.bulk_create(metrics)


def overlay(context: RunContext, result: FeatureResult, choices: Mapping[str, str]) -> Rgb:
    rgb, truth = context.pixels(result)
    border = pinned(result).get(context.chosen_series(choices).setting["algorithm"])
    rgb = draw_outline(rgb, truth)
    return draw_outline(rgb, border.pixels(), dashed=True) if border and border.area else rgb


METHOD = Method(
    title="Segmentation accuracy",
    summary="Paper 3: Dice, Jaccard and more for any algorithms, imported ones included, against the cohort's borders.",
    parameters=Parameters,
    needs_labels=False,
    prepare=prepare,
    pin=lambda cohort, parameters: pin_borders(cohort, parameters.algorithms),
    columns=columns,
    stages=[
        MISSING_BORDERS,
        Stage("Measuring overlap", measure, lambda context: context.plan_images(20)),
        Stage("Scoring", score),
    ],
    image_score="jaccard",
    report=report.sections,
    describe=report.describe,
    overlay=overlay,
    overlay_legend="Solid line: the cohort's border. Dashed line: the algorithm's.",
)
