"""How well the people in a round agree."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from django.db.models import Count, F, Q

from analysis.evaluation.agreement import NOMINAL, QUADRATIC, kappa, kappa_interval, tables_by_image
from analysis.evaluation.overlap import overlap_scores
from studies.formats.sections import MISSING, Section, Table, decimal
from studies.grading.answers import pace
from studies.images import borders
from studies.models import Border, Consensus, Grade, Round, Study
from studies.models.grading import MARK_NAMES, NUMERIC


@dataclass(frozen=True)
class Agreement:
    first: str
    second: str
    table: list[list[int]]
    n: int
    kappa: float | None
    interval: tuple[float, float] | None


def agreements(round_: Round) -> list[Agreement]:
    """For each two graders, over the items that both gave 0, 1 or 2. Kinds of cyst have no order, so no weights."""
    grades = Grade.objects.filter(item__round=round_, current=True, adjudication=False, value__in=NUMERIC)
    given: dict[str, dict[tuple[int, int], int]] = defaultdict(dict)
    for name, image, item, value in grades.values_list("grader__username", "item__image", "item", "value"):
        given[name][image, item] = int(value)
    found, weights = [], QUADRATIC if round_.kind == Round.Kind.BORDERS else NOMINAL
    for a, b in combinations(sorted(given), 2):
        if shared := sorted(given[a].keys() & given[b].keys()):
            tables = tables_by_image(*np.array([(given[a][key], given[b][key], key[0]) for key in shared]).T)
            score = float(kappa(tables.sum(axis=0), weights))
            table = tables.sum(axis=0).tolist()
            found.append(
                Agreement(a, b, table, len(shared), None if np.isnan(score) else score, kappa_interval(tables, weights))
            )
    return found


def progress_table(round_: Round) -> Table:
    counts = round_.assignments.values("grader", "grader__username", "adjudication").order_by(
        "adjudication", "grader__username"
    )
    rows = [
        [
            row["grader__username"] + (" (adjudicator)" if row["adjudication"] else ""),
            f"{row['finished']:,}",
            f"{row['total']:,}",
            decimal(
                pace(Grade.objects.filter(item__round=round_, grader=row["grader"], adjudication=row["adjudication"])),
                1,
            ),
        ]
        for row in counts.annotate(total=Count("pk"), finished=Count("pk", Q(done=True)))
    ]
    return Table("Progress and pace", ["Person", "Done", "Assigned", "Median seconds"], rows)


def outcome_table(round_: Round) -> Table:
    outcomes = Consensus.objects.filter(item__round=round_, current=True)
    counts = outcomes.aggregate(
        all=Count("pk"), ruled=Count("adjudicator"), wrong=Count("pk", Q(value="wrong-reference"))
    )
    graded = round_.items.exclude(assignments__in=round_.assignments.filter(done=False, adjudication=False)).count()
    rows = [
        ["Agreed", counts["all"] - counts["ruled"]],
        ["Adjudicated", counts["ruled"]],
        ["Awaiting adjudication", graded - counts["all"]],
        ["Awaiting grades", round_.items.count() - graded],
    ]
    if round_.kind == Round.Kind.BORDERS:
        rows.append(["Outcome: the manual border is wrong", counts["wrong"]])
        rows.append(
            ["Stale: the manual border was redrawn", round_.items.exclude(reference=F("image__border")).count()]
        )
    return Table("Consensus", ["Items", "Count"], rows)


def drawer_table(study: Study) -> Table:
    drawn = borders.lesion_borders().filter(image__study=study, source=Border.Source.DRAWN)
    shared = drawn.values("image").annotate(people=Count("author", distinct=True)).filter(people__gt=1).values("image")
    by_image: dict[int, dict[str, Border]] = defaultdict(dict)
    for border in drawn.filter(image__in=shared).select_related("author").order_by("pk"):
        by_image[border.image_id][str(border.author)] = border
    dice = defaultdict(list)
    for own in by_image.values():
        for a, b in combinations(sorted(own), 2):
            dice[f"{a} and {b}"].append(overlap_scores(own[a].pixels(), own[b].pixels())["dice"])
    rows = [
        [pair, len(values), decimal(sum(values) / len(values)), decimal(min(values))]
        for pair, values in sorted(dice.items())
    ]
    note = "Each person's latest drawing in the study." if rows else "No image has been drawn by two people yet."
    return Table("Dice between people who drew the same image", ["People", "Images", "Mean Dice", "Lowest"], rows, note)


def sections(round_: Round) -> list[Section]:
    if round_.kind == Round.Kind.DRAWING:
        return [progress_table(round_), drawer_table(round_.study)]
    of_borders = round_.kind == Round.Kind.BORDERS
    names = ["0 failing", "1 approximate", "2 exact"] if of_borders else [MARK_NAMES[value] for value in NUMERIC]
    report: list[Section] = [progress_table(round_), outcome_table(round_)]
    for pair in agreements(round_):
        interval = " to ".join(decimal(bound, 2) for bound in pair.interval) if pair.interval else MISSING
        note = (
            f"{'Quadratic weighted kappa' if of_borders else 'Kappa'} {decimal(pair.kappa, 2)} over {pair.n:,} items"
            f" (95% interval, resampled by image: {interval})."
        )
        rows = [[name, *counts] for name, counts in zip(names, pair.table, strict=True)]
        report.append(Table(f"{pair.first} (rows) and {pair.second} (columns)", ["Answer", *names], rows, note))
    return [*report, drawers] if of_borders and (drawers := drawer_table(round_.study)).rows else report
