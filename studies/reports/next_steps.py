"""Where a study stands for one person, as things to do or to wait for. The most pressing come first."""

from collections.abc import Iterator
from dataclasses import dataclass

from django.contrib.auth.models import User
from django.db.models import Count, Exists, OuterRef, Q
from django.template.defaultfilters import pluralize
from django.urls import reverse

from studies import rights
from studies.models import Assignment, Batch, Role, Round, State, Study, Upload, Waiting
from studies.models.job import ACTIVE
from studies.services import candidates, drawing, duplicates, grading

Draft = tuple[str, str, str, *tuple[object, ...]]  # text, action, a page's name, and its arguments after the study
ANSWERS = {Round.Kind.BORDERS: "grade", Round.Kind.CYSTS: "mark", Round.Kind.DRAWING: "drawing"}


@dataclass(frozen=True)
class Step:
    text: str
    action: str
    url: str


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{pluralize(count)}"


def next_steps(user: User, study: Study, roles: set[str]) -> list[Step]:
    uploads, researches = (not roles.isdisjoint(group) for group in (rights.UPLOADERS, rights.RESEARCHERS))
    has_images = rights.images(user).filter(study=study, rejected="").exists()
    drafts = [*(open_uploads(user, study) if uploads else ()), *own_work(user, study)]
    if Role.OWNER in roles and not study.sites.exists():
        drafts.append(("Add the clinics that take part, and invite their people.", "People and sites", "people"))
    if uploads and not has_images and not rights.uploads(user).filter(study=study, step__in=Upload.OPEN).exists():
        drafts.append(("There are no images yet.", "Upload images", "uploads"))
    if uploads:
        drafts += gaps(user, study)
    if researches and has_images:
        drafts += [*borders(study), *open_rounds(study), *experiments(study)]
    if uploads and not drafts:
        drafts.append(("Nothing is waiting for you.", "Upload more", "uploads"))
    return [Step(text, action, reverse(page, args=[study.slug, *rest])) for text, action, page, *rest in drafts]


def open_uploads(user: User, study: Study) -> Iterator[Draft]:
    for upload in rights.uploads(user).filter(study=study, step__in=Upload.OPEN).select_related("batch").order_by("pk"):
        if upload.step == Upload.Step.PREVIEWED:
            yield f"{upload} waits for confirmation.", "Review it", "upload", upload.pk
        elif upload.batch and upload.batch.active:
            yield f"{upload} is being read.", "Watch it", "upload", upload.pk
        else:
            yield f"{upload} has not been finished.", "Open it", "upload", upload.pk


def own_work(user: User, study: Study) -> Iterator[Draft]:
    if grading.still_wanted(rights.assignments(user).filter(round__study=study, done=False)).exists():
        yield "You have work assigned.", "Open your work", "work"
    if count := drawing.to_sign_off(user, study).count():
        yield f"Borders for you to sign off: {count:,}.", "Check them", "review"


def gaps(user: User, study: Study) -> Iterator[Draft]:
    if count := rights.own_images(user).filter(study=study, rejected="", diagnosis="").count():
        yield f"Images with no diagnosis: {count:,}.", "Upload a table", "uploads"
    waiting = Waiting.objects.filter(site__in=rights.own_sites(user).filter(study=study))
    if count := waiting.values("site", "name_key").distinct().count():
        yield f"Names of rows or masks that have no image: {count:,}.", "See the names", "uploads"
    if count := duplicates.undecided(rights.duplicate_pairs(user).filter(first__study=study)).count():
        yield f"Possible duplicates to judge: {count:,}.", "Judge them", "duplicates"


def borders(study: Study) -> Iterator[Draft]:
    if study.batches.filter(kind=Batch.Kind.BORDERS, state__in=ACTIVE).exists():
        yield "Automatic borders are being computed.", "Watch it", "borders"
    elif count := candidates.remaining(study).filter(border=None).count():
        yield f"Images with no border: {count:,}.", "Get borders", "borders"


def open_rounds(study: Study) -> Iterator[Draft]:
    for round_ in study.rounds.filter(batch__isnull=False).exclude(batch__state=State.DONE).order_by("pk"):
        yield f"Round {round_} has no candidates yet.", "Open it", "round", round_.name
    work = Assignment.objects.filter(round__study=study, done=False, item__image__rejected="")
    by_round = grading.still_wanted(work).values_list("round__name", "round__kind").order_by("round__name")
    for name, kind, every, rulings in by_round.annotate(Count("pk"), rulings=Count("pk", Q(adjudication=True))):
        parts = ((every - rulings, ANSWERS[Round.Kind(kind)]), (rulings, "adjudication"))
        yield (
            f"Round {name} awaits {' and '.join(counted(*part) for part in parts if part[0])}.",
            "Open it",
            "round",
            name,
        )


def experiments(study: Study) -> Iterator[Draft]:
    runs = study.runs.select_related("batch", "cohort").defer("columns").order_by("pk")
    if (latest := runs.last()) is None:
        if study.cohorts.exists():
            yield "A cohort is ready for an experiment.", "New run", "run-new"
        else:
            yield "Freeze a cohort to run experiments on.", "New cohort", "cohort-new"
        return
    tried_again = runs.filter(method=OuterRef("method"), pk__gt=OuterRef("pk"))
    for run in runs.filter(~Exists(tried_again), batch__state=State.FAILED):
        yield f"Run {run} failed.", "See why", "run", run.name
    if count := runs.filter(batch__state__in=ACTIVE).count():
        yield f"Runs under way: {count:,}.", "Watch them", "jobs"
    if latest.withdrawn:
        yield "A patient withdrew consent after the latest run. Run it anew before you publish.", "New run", "run-new"
    elif latest.batch.state == State.DONE:
        yield f"The latest run, {latest}, is done.", "Read the results", "run", latest.name
    elif latest.batch.state == State.CANCELLED:
        yield f"The latest run, {latest}, was cancelled.", "Open it", "run", latest.name
