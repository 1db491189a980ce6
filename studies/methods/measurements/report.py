"""Which inputs matter, how steadily, and which of them mostly tell the site."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from analysis.arrays import Floats
from analysis.evaluation.tabular import FARTHEST, Scaling, explained_share, without_means
from studies.formats import charts, table
from studies.formats.sections import MISSING, Figure, Note, Section, Table, decimal, percent
from studies.methods.measurements import learner
from studies.methods.measurements.parameters import Context
from studies.runs.classifier_report import single_score_sections
from studies.runs.learner import OWN_FEATURES, under
from studies.runs.measuring import how_tuned

SHOWN = 15
TELLS_THE_SITE = 0.14  # Cohen's large effect
CODEBOOK = {
    "c": "The inverse penalty, chosen within the training side.",
    "input": "A measurement, a variable or a lab's own feature; for a variable with choices, one of them.",
    "kind": "measurements, variables or features. Each kind has a regression of its own.",
    "for_class": "The class that a positive weight speaks for.",
    "weight": "The change in log odds for one SD of the input, averaged over the splits.",
    "weight_sd": "Its SD over the splits.",
    "same_sign": "The share of the splits in which the weight has the sign of its mean.",
    "among_top": f"The share of the splits in which it is among the {SHOWN} largest of its kind.",
    "site_share": "Of a measurement's variance within the classes, the share that lies between the sites.",
    "class_share": "Of a measurement's variance within the sites, the share that lies between the classes.",
}


@dataclass(frozen=True)
class Weight:
    input: str
    kind: str
    for_class: str
    weight: float
    weight_sd: float
    same_sign: float
    among_top: float
    site_share: float | None
    class_share: float | None

    @property
    def tells_the_site(self) -> bool:
        return (self.site_share or 0) > max(TELLS_THE_SITE, self.class_share or 0)


def shares(context: Context) -> dict[str, tuple[float | None, float]]:
    """For each measurement: what the site explains of it, and what the class does."""
    names = [feature for split, _, feature in context.run.columns if split is None]
    raw = context.matrix[:, : len(names)]
    values = Scaling.of(raw).apply(raw)
    sites = context.site_numbers
    by_site = explained_share(without_means(values, context.classes), sites).tolist()
    by_class = explained_share(without_means(values, sites), context.classes).tolist()
    return {
        name: (site if sites.any() else None, own) for name, site, own in zip(names, by_site, by_class, strict=True)
    }


def weights(context: Context) -> list[Weight]:
    """The largest first. Empty once a withdrawal has erased them."""
    splits = context.plan_splits()
    classes = context.run.cohort.classes
    found: dict[tuple[str, str], Floats] = defaultdict(lambda: np.zeros((len(splits), len(classes))))
    top: dict[tuple[str, str], float] = defaultdict(float)
    for row, arrays in enumerate(context.artifact(f"weights-{number}") or {} for number in splits):
        for kind, own in ((kind, under(kind, arrays)) for kind in learner.TABLES):
            if own:
                values = own["weights"].reshape(len(own["columns"]), -1)
                ranks = np.argsort(np.argsort(-np.abs(values).max(axis=1), kind="stable"))
                for (name, level), value, rank in zip(own["columns"].tolist(), values, ranks, strict=True):
                    key = f"{name} = {level}" if level else name, kind
                    found[key][row, : len(value)] = value
                    top[key] += (rank < SHOWN) / len(splits)
    explained = shares(context) if found else {}
    listed = []
    for (name, kind), by_split in found.items():
        column = int(np.abs(by_split.mean(axis=0)).argmax())
        own_weights = by_split[:, column]
        mean = float(own_weights.mean())
        same = float((own_weights * own_weights.mean() > 0).mean())
        about = explained[name] if kind == learner.MEASURED else (None, None)
        listed.append(
            Weight(name, kind, classes[column], mean, float(own_weights.std()), same, float(top[name, kind]), *about)
        )
    return sorted(listed, key=lambda own: -abs(own.weight))


def weights_export(context: Context) -> table.Table:
    types: dict[str, type] = dict.fromkeys(Weight.__dataclass_fields__, float) | dict.fromkeys(
        ("input", "kind", "for_class"), str
    )
    return table.from_rows(types, (list(vars(own).values()) for own in weights(context)))


def weight_table(title: str, listed: list[Weight], note: str) -> Table:
    header = ["Input", "Positive for", "Weight ± SD", "Same sign %", f"Among the top {SHOWN} %", "Site %", "Class %"]
    rows = [
        [
            own.input + (" (mostly tells the site)" if own.tells_the_site else ""),
            own.for_class,
            f"{decimal(own.weight)} ± {decimal(own.weight_sd)}",
            *(f"{100 * share:.0f}" for share in (own.same_sign, own.among_top)),
            *(MISSING if share is None else percent(share) for share in (own.site_share, own.class_share)),
        ]
        for own in listed[:SHOWN]
    ]
    return Table(title, header, rows, note)


def draw_weights(listed: list[Weight], figure: Any) -> None:
    axes = charts.plain_axes(figure, "Log odds for one SD, with its SD over the splits", "")
    names = [own.input for own in listed]
    hatches = [("///" if own.tells_the_site else "") for own in listed]
    spread = [own.weight_sd for own in listed]
    axes.barh(
        names, [own.weight for own in listed], xerr=spread, color=charts.COLORS[0], hatch=hatches, edgecolor="white"
    )
    axes.axvline(0, color="black", linewidth=0.8)
    axes.invert_yaxis()


def input_sections(context: Context) -> list[Section]:
    if not (listed := weights(context)):
        return [Note("What the run learned was erased on withdrawn consent, so its weights cannot be shown.")]
    measured = [own for own in listed if own.kind == learner.MEASURED]
    others = [own for own in listed if own.kind != learner.MEASURED]
    note = (
        "Weights are log odds for one SD. Measurements that go together share their weight, and splits share most of"
        " their training images, so steadiness is no test. Site and Class are the shares of a measurement's variance"
        " that each explains, given the other. The table `weights` has them all."
    )
    found: list[Section] = []
    if measured:
        found.append(weight_table("Measurements that matter most", measured, note))
        hatched = "Hatched ones mostly tell the site." if any(own.tells_the_site for own in measured[:SHOWN]) else ""
        found.append(Figure("Largest weights", partial(draw_weights, measured[:SHOWN]), hatched))
    if others:
        found.append(weight_table("Other inputs", others, "Each kind of input has a regression of its own."))
    if of_site := sorted((own for own in measured if own.tells_the_site), key=lambda own: -(own.site_share or 0)):
        why = f"{len(of_site)} differ more between the sites than between the classes. They may not hold elsewhere."
        found.append(weight_table("Measurements that mostly tell the site", of_site, why))
    elif measured:
        alone = "The cohort has one site, so it cannot show which measurements tell the site."
        found.append(Note("No measurement mostly tells the site." if context.site_numbers.any() else alone))
    return found


def sections(context: Context, choices: Mapping[str, str]) -> list[Section]:
    *first, by_split = single_score_sections(context, choices)
    return [*first, *input_sections(context), by_split]


def describe(context: Context) -> str:
    p = context.parameters
    count = sum(split is None for split, _, _ in context.run.columns)
    own = {name for result in context.results for name in result.inputs.get(OWN_FEATURES, ())}
    kinds = ", ".join([*p.groups, *p.plug_ins])
    sentences = []
    if count:
        sentences.append(f"Each lesion gave {count} measurements ({kinds}), with hair and bubbles left out.")
    sentences.append(
        f"On each training side, inputs were standardized and limited to {FARTHEST} SDs, missing ones took the mean,"
        f" and a logistic regression with an L2 penalty was fitted. {how_tuned(context)}"
    )
    if p.embedding:
        sentences.append(f"A second regression on features of the pretrained model {p.model} was averaged with it.")
    if own:
        sentences.append(f"So was one on {len(own)} features of our own.")
    if p.variables:
        sentences.append(f"The log odds of one on {', '.join(p.variables)} were added.")
    return " ".join(sentences)
