"""Who is in a cohort, and who is not."""

from collections import Counter
from collections.abc import Iterator
from textwrap import shorten
from typing import Any, NamedTuple

from django.db.models import Count
from django.template.defaultfilters import pluralize
from django.utils.text import get_text_list

from studies.cohorts import inclusion
from studies.formats import charts
from studies.formats.sections import Figure, Table
from studies.images import rules
from studies.models import Cohort, Run


def class_names(cohort: Cohort) -> dict[int | None, str]:
    """By a member's `class_number`."""
    return dict(enumerate(cohort.classes)) or {None: "Images"}


class FlowStep(NamedTuple):
    title: str
    images: int
    losses: list[tuple[str, int]]  # before the next step


class Testing(NamedTuple):
    """Of the images that a run analyzed."""

    never_tested: int
    unscored: int
    tested: Counter[int | None]  # by class


def lost_to_rules(cohort: Cohort) -> Iterator[tuple[str, int]]:
    """Every rule has a line, and another if it met missing values."""
    counts = Counter(dict(cohort.exclusions.values_list("step").annotate(Count("pk"))))
    for number, rule in enumerate(cohort.recipe.get("where", ())):
        yield inclusion.reason(rule, had_value=True), counts[2 * number + 1]
        if counts[2 * number]:
            yield inclusion.reason(rule, had_value=False), counts[2 * number]


def flow(cohort: Cohort, run: Run | None, testing: Testing | None) -> list[FlowStep]:
    others = cohort.exclusions.filter(step=None).values_list("reason").annotate(count=Count("pk"))
    by_reason = [*lost_to_rules(cohort), *others.order_by("-count", "reason")]
    losses = [(f"Excluded: {reason}", count) for reason, count in by_reason]
    if cohort.withdrawn:
        losses.append(("Erased since, on withdrawn consent", cohort.withdrawn))
    members = cohort.members.count()
    by_run = run.results.exclude(excluded="").values_list("excluded").annotate(Count("pk")) if run else ()
    dropped = [(f"Excluded by the run: {reason}", count) for reason, count in by_run]
    steps = [
        FlowStep("In the study at the freeze", members + sum(count for _, count in losses), losses),
        FlowStep("In the cohort", members, dropped),
    ]
    analyzed = members - sum(count for _, count in dropped)
    if dropped:
        steps.append(FlowStep("Analyzed", analyzed, []))
    if testing and testing.tested.total() < analyzed:
        reasons = {"Never on a test side": testing.never_tested, "Given no score": testing.unscored}
        steps[-1].losses.extend((reason, count) for reason, count in reasons.items() if count)
        steps.append(FlowStep("Tested", testing.tested.total(), []))
    return steps


def flow_table(cohort: Cohort, run: Run | None = None, testing: Testing | None = None) -> Table:
    rows = [row for step in flow(cohort, run, testing) for row in [(step.title, step.images), *step.losses]]
    return Table("Flow of images", ["Step", "Images"], [(title, f"{count:,}") for title, count in rows])


def flow_diagram(run: Run, testing: Testing | None) -> Figure:
    def draw(figure: Any) -> None:
        boxes = [
            (f"{step.title}\n{step.images:,} images", [f"{why} ({count:,})" for why, count in step.losses])
            for step in flow(run.cohort, run, testing)
        ]
        analyzed = Counter(run.results.filter(excluded="").values_list("member__class_number", flat=True))
        analyzed = testing.tested if testing else analyzed
        if run.cohort.classes:
            names = class_names(run.cohort).items()
            lines = [f"{shorten(name, 30)}: {analyzed[label]:,}" for label, name in names]
            boxes.append(("\n".join(lines if len(lines) <= 2 else [f"In {len(lines)} classes"]), []))
        charts.flow(figure, boxes)

    return Figure("Flow diagram", draw)


def site_table(cohort: Cohort) -> Table:
    members = list(cohort.members.values_list("metadata__site", "class_number", "group_number"))
    names = class_names(cohort)
    counts = Counter((str(site), label) for site, label, _ in members)
    groups = Counter(str(site) for site, _ in {(site, group) for site, _, group in members})
    rows = [[site, *(counts[site, label] for label in names), groups[site]] for site in sorted(groups)]
    total = ["All", *(sum(own == label for _, own, _ in members) for label in names), len({g for _, _, g in members})]
    note = "A group is the images of one patient, lesion or duplicate picture. It never straddles a split."
    return Table("The cohort by site", ["Site", *names.values(), "Groups"], rows, note, [total], half=True)


def describe(cohort: Cohort) -> str:
    return f"{describe_members(cohort)} {how_split(cohort)}"


def describe_members(cohort: Cohort) -> str:
    recipe = cohort.recipe
    members = Counter(cohort.members.values_list("class_number", flat=True))
    counts = get_text_list([f"{members[number]:,} of {name}" for number, name in class_names(cohort).items()], "and")
    size = f"{members.total():,} images" + (f" ({counts})" if cohort.classes else "")
    if cohort.withdrawn:
        size += f", not counting {cohort.withdrawn:,} erased on withdrawn consent,"
    sentences = [f"The cohort held {size} with {cohort.borders_in_words}, at a long side of at most 1024 pixels."]
    if cohort.classes and cohort.class_by != "diagnosis":
        sentences.append(f"Its classes went by the variable {cohort.class_by}.")
    if where := recipe.get("where"):
        sentences.append(f"Images had to meet these rules: {'; '.join(map(rules.as_text, where))}.")
    if unit := recipe.get("one_per"):
        sentences.append(f"One image per {unit} was drawn at random.")
    return " ".join(sentences)


def how_split(cohort: Cohort) -> str:
    recipe = cohort.recipe
    if cohort.test_only:
        return "All of them were one test set."
    if recipe["from_file"]:
        how = "given in a file"
    elif recipe["by_site"]:
        how = "that each left one site out"
    else:
        stratified = "stratified by class, " if cohort.classes else ""
        how = f"drawn at random ({stratified}{recipe['test_percent']}% test, seed {cohort.seed})"
    return f"It had {recipe['splits']} split{pluralize(recipe['splits'])} {how}. {protection(cohort)}"


def protection(cohort: Cohort) -> str:
    """What kept related images on one side, and for how many."""
    members = list(cohort.members.values_list("metadata", "pixel_hash"))
    known = Counter("patient" if own["patient"] else "lesion" if own["lesion"] else "" for own, _ in members)
    means = {"patient": "patient id", "lesion": "lesion id", "": "a search for duplicate pictures alone"}
    counted = [f"by {text} ({images(known[kind])})" for kind, text in means.items() if known[kind]]
    sentences = [f"Related images were kept on one side {get_text_list(counted, 'and')}."] if counted else []
    if known["lesion"] or known[""]:
        sentences.append("Without a patient id, one person's images may lie on both sides.")
    if copies := len(members) - len({pixel_hash for _, pixel_hash in members}):
        sentences.append(f"Further copies of a picture were counted too: {images(copies)}.")
    return " ".join(sentences)


def images(count: int) -> str:
    return f"{count:,} image{pluralize(count)}"
