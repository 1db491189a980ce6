"""Where a study stands: its images by site and diagnosis, what they lack, and what to do next."""

from collections import Counter
from dataclasses import dataclass

from django.contrib.auth.models import User
from django.db.models import Count, Q
from django.urls import reverse

from studies import diagnoses, rights
from studies.models import DuplicatePair, State, Study, Upload
from studies.reports.sections import Table
from studies.services import candidates

MOST_DIAGNOSES = 6


@dataclass(frozen=True)
class Step:
    text: str
    action: str
    url: str


def broad_name(path: str) -> str:
    return diagnoses.name(
        diagnoses.MELANOMA if diagnoses.within(path, diagnoses.MELANOMA) else ":".join(path.split(":")[:3])
    )


def accrual_tables(user: User, study: Study) -> list[Table]:
    images = rights.images(user).filter(study=study, rejected="")
    sites = list(rights.visible_sites(user).filter(study=study))
    counts, totals = Counter[tuple[int, str]](), Counter[str]()
    for site, path, count in images.exclude(diagnosis="").values_list("site", "diagnosis").annotate(Count("pk")):
        counts[site, broad_name(path)] += count
        totals[broad_name(path)] += count
    names = [name for name, _ in totals.most_common()]
    groups = {name: [name] for name in names[:MOST_DIAGNOSES]} | (
        {"Other": names[MOST_DIAGNOSES:]} if names[MOST_DIAGNOSES:] else {}
    )
    gaps = {"No diagnosis": Q(diagnosis=""), "No manual border": Q(border=None), "No size in mm": Q(size_mm=None)}
    tallies = {f"count_{index}": Count("pk", gap) for index, gap in enumerate((None, *gaps.values()))}
    lacking = {row[0]: row[1:] for row in images.values_list("site").annotate(**tallies)}
    waiting = dict(study.sites.values_list("pk").annotate(Count("waiting__name_key", distinct=True)))

    def table(title: str, header: list[str], rows: list[list[int]]) -> Table:
        total = [["All", *(f"{sum(column):,}" for column in zip(*rows, strict=True))]] if len(rows) > 1 else []
        named = [[site.name, *(f"{count:,}" for count in row)] for site, row in zip(sites, rows, strict=True)]
        return Table(title, ["Site", *header], named, footer=total)

    own = {site.pk: lacking.get(site.pk, (0, 0, 0, 0)) for site in sites}
    accrued = [[own[s.pk][0], *(sum(counts[s.pk, name] for name in group) for group in groups.values())] for s in sites]
    return [
        table("Accrual", ["Images", *groups], accrued),
        table(
            "What is missing", [*gaps, "Rows or masks with no image"], [[*own[s.pk][1:], waiting[s.pk]] for s in sites]
        ),
    ]


def next_steps(user: User, study: Study) -> list[Step]:
    """The most pressing first."""

    def step(text: str, action: str, page: str, *arguments: object) -> Step:
        return Step(text, action, reverse(page, args=[study.slug, *arguments]))

    is_owner, researches, uploads = (
        rights.has_role(user, study, r) for r in (rights.OWNERS, rights.RESEARCHERS, rights.UPLOADERS)
    )
    images, steps = rights.images(user).filter(study=study, rejected=""), []
    if upload := rights.uploads(user).filter(study=study, step=Upload.Step.PREVIEWED).first():
        steps.append(step("An upload waits for confirmation.", "Review it", "upload", upload.pk))
    if rights.assignments(user).filter(round__study=study, done=False).exists():
        steps.append(step("You have work assigned.", "Open your work", "work"))
    if is_owner and not study.sites.exists():
        steps.append(step("Add the clinics that take part, and invite their people.", "People and sites", "people"))
    if uploads and not images.exists():
        steps.append(step("There are no images yet.", "Upload images", "uploads"))
    if count := rights.duplicate_pairs(user).filter(first__study=study, verdict=DuplicatePair.Verdict.FLAGGED).count():
        steps.append(step(f"Possible duplicates to judge: {count:,}.", "Judge them", "duplicates"))
    if uploads and (count := images.filter(diagnosis="").count()):
        steps.append(step(f"Images with no diagnosis: {count:,}.", "Upload a table", "uploads"))
    if researches and images.exists():
        if count := candidates.remaining(study).filter(border=None).count():
            steps.append(step(f"Images with no border: {count:,}.", "Get borders", "borders"))
        if not study.cohorts.exists():
            steps.append(step("Freeze a cohort to run experiments on.", "New cohort", "cohort-new"))
        elif (run := study.runs.select_related("batch").order_by("pk").last()) is None:
            steps.append(step("The cohort is ready for an experiment.", "New run", "run-new"))
        else:
            action = "Read the results" if run.batch.state == State.DONE else "Open it"
            steps.append(step(f"The latest run, {run}, is {run.batch.state}.", action, "run", run.name))
    if uploads and not steps:
        steps.append(step("Nothing is waiting for you.", "Upload more", "uploads"))
    return steps
