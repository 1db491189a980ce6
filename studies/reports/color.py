"""The report of a `color` run: the paper's Tables 1 and 2 and Figures 3 and 6 to 9."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from analysis.color.features import FEATURES
from analysis.color.histogram import bins_per_side
from studies.methods.context import RunContext, Series, Setting
from studies.reports import charts, classification
from studies.reports.sections import Figure, Note, Section, Table, percent, summary

SHORT_NAMES = dict(zip(FEATURES, ("PMC", "CCR"), strict=True))
BARS_NOTE = "Mean ± SD over the test sides. PMC: percent melanoma color. CCR: color clustering ratio."


def pair(context: RunContext, setting: Setting) -> list[Series]:
    return [series for series in context.series if series.setting == setting]


def setting_name(setting: Setting) -> str:
    return "Offset {offset_percent}%, area {area_percent}%, K {min_bin_share:g}, training {training_percent}%".format(
        **setting
    )


def bar_figure(context: RunContext, title: str, key: str, x_label: str, show: Callable[[Any], str]) -> list[Section]:
    """The settings that differ from the whole lesion's, or from the offset regions', in `key` alone."""
    p = context.parameters
    offset = p.offset_percent if key == "offset_percent" else 0
    varied = "area_percent" if key == "offset_percent" else key
    fixed = {"offset_percent": offset, "area_percent": 100, "min_bin_share": p.min_bin_share, "training_percent": 100}
    settings = [s.setting for s in context.series[::2] if s.setting | {varied: None} == fixed | {varied: None}]
    settings.sort(key=lambda setting: setting[varied])
    if len(settings) < 2 or (key == "offset_percent" and not offset):
        return []
    bars = {
        f"{SHORT_NAMES[feature]}, {name}": [pair(context, setting)[index].values(metric) for setting in settings]
        for name, metric in zip(
            classification.class_names(context), ("test_sensitivity", "test_specificity"), strict=True
        )
        for index, feature in enumerate(FEATURES)
    }
    groups = [show(setting[varied]) for setting in settings]
    return [Figure(title, lambda figure: charts.percent_bars(figure, groups, bars, x_label, "Correct (%)"), BARS_NOTE)]


def draw_histogram(context: RunContext, split: int, figure: Any) -> None:
    tables, side = context.artifact(f"bins-{split}") or {}, bins_per_side(context.parameters.bin_width)
    axes = figure.add_subplot(projection="3d", xlabel="Relative red", ylabel="Relative green", zlabel="Relative blue")
    classes = zip(classification.class_names(context), (tables["melanoma"][0], tables["benign"]), strict=True)
    points, colors = [], []
    for (name, bits), color in zip(classes, ("#c8321e", "#5fb878"), strict=True):
        bins = np.argwhere(np.unpackbits(bits, count=side**3).reshape(side, side, side))
        axes.scatter([], [], [], color=color, marker="s", label=f"{name}: {len(bins):,} bins")
        points.append(bins[(bins % max(side // 64, 1) == 0).all(axis=1)] - (side // 2 - 1))
        colors += [color] * len(points[-1])
    axes.scatter(*np.concatenate(points).T, c=colors, s=7, marker="s", linewidths=0, rasterized=True)
    axes.set_box_aspect(None, zoom=0.9)
    figure.legend(loc="upper left", frameon=False)


def overview(context: RunContext) -> Table:
    rows = [
        [
            setting_name(setting),
            *(
                cell
                for series in pair(context, setting)
                for cell in (
                    summary(series.values("test_sensitivity"), percent),
                    summary(series.values("test_specificity"), percent),
                    summary(series.values("test_auc")),
                )
            ),
        ]
        for setting in (series.setting for series in context.series[::2])
    ]
    header = [
        "Setting",
        *(f"{name} {metric}" for name in SHORT_NAMES.values() for metric in ("sens. %", "spec. %", "AUC")),
    ]
    return Table("All settings", header, rows, BARS_NOTE)


def sections(context: RunContext, choices: Mapping[str, str]) -> list[Section]:
    series, split = context.chosen_series(choices), context.chosen_split(choices)
    both = sorted(pair(context, series.setting), key=lambda other: other is not series)
    report: list[Section] = [classification.baseline_table(context, both)]
    report += [
        classification.per_split_table(context, own, f"{own.feature.replace('_', ' ').capitalize()} by split")
        for own in pair(context, series.setting)
    ]
    report += [
        classification.roc_figure(context, both),
        *bar_figure(context, "Boundary area", "area_percent", "Area from the border (%)", str),
        *bar_figure(context, "Offset boundary area", "offset_percent", "Area after the offset (%)", str),
        *bar_figure(context, "With and without the bin minimum", "min_bin_share", "Whole lesion", "K = {:g}".format),
        *bar_figure(context, "Training set size", "training_percent", "Training images used (%)", str),
    ]
    if context.run.artifacts.exists():
        note = f"The bins of split {split} after extrapolation. Axes count bins from the skin's color."
        report.append(Figure("Labelled color histogram", partial(draw_histogram, context, split), note))
    if lit := sum(bool(result.details.get("skin_from_lit_pixels")) for result in context.results):
        report.append(
            Note(f"In {lit} images too few pixels passed the skin rule, so all lit pixels stood in for skin.")
        )
    return [*report, overview(context), *classification.checks(context, series)]


def describe(context: RunContext) -> str:
    p = context.parameters

    def listed(percents: tuple[int, ...]) -> str:
        return ", ".join(map(str, percents)) + "%"

    regions = [f"the outer {listed(p.area_percents)} of the lesion"] if p.area_percents else []
    if p.offset_area_percents:
        regions.append(f"the {listed(p.offset_area_percents)} after a {p.offset_percent}% offset")
    further = " The whole lesion was also scored with no bin minimum." if p.also_without_minimum else ""
    if p.training_percents:
        further += f" Training was repeated on {listed(p.training_percents)} of the images (seed {p.seed})."
    return (
        f"Colors were relative to the mean of the nearest skin ({p.skin_area_multiple} lesion areas of pixels with"
        f" R > G, R > B and R > {p.skin_min_red}) and binned {p.bin_width} levels to a side. An image populated a bin"
        f" that held at least {p.min_bin_share:g} of its lesion. On each training side, a bin was labelled by the class"
        f" with the larger share of such images; labels were extrapolated for {p.extrapolation_rounds} rounds"
        f" (margins {p.melanoma_margin} and {p.benign_margin}). Percent melanoma color and the color clustering ratio"
        f" were measured in {' and in '.join(regions) or 'the whole lesion'}.{further} Thresholds were chosen on the"
        " training side, where sensitivity was closest to specificity and not below it."
    )
