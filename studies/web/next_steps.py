"""Where a study stands for one person, as things to do or to wait for. The most pressing come first."""

from collections.abc import Iterator
from dataclasses import dataclass

from django.contrib.auth.models import User
from django.db.models import Exists, OuterRef, Q
from django.urls import reverse

from studies.core import rights
from studies.grading import drawing, queues
from studies.images import candidates, duplicates, renewal
from studies.images.looks import HIGH_DOUBT
from studies.models import Assignment, Batch, Role, Round, Site, State, Study, Upload, Waiting
from studies.models.image import IN_USE
from studies.models.job import ACTIVE

Draft = tuple[str, str, str, *tuple[object, ...]]  # text, action, a page's name, and its arguments after the study
ANSWERS = {Round.Kind.BORDERS: "grades", Round.Kind.CYSTS: "marks", Round.Kind.DRAWING: "drawings"}


@dataclass(frozen=True)
class Step:
    text: str
    action: str
    url: str


def next_steps(user: User, study: Study, roles: set[str]) -> list[Step]:
    sends, researches = (not roles.isdisjoint(group) for group in (rights.UPLOADERS, rights.RESEARCHERS))
    own_sites = list(rights.own_sites(user).filter(study=study))
    has_images = study.images.filter(IN_USE, Q() if researches else Q(site__in=own_sites)).exists()
    uploads = list(open_uploads(user, study))
    drafts = [*uploads, *own_work(user, study)]
    if Role.OWNER in roles and not own_sites:
        drafts.append(("Add the clinics that take part, and invite their people.", "People and sites", "people"))
    if sends and not has_images and not uploads:
        drafts.append(("There are no images yet.", "Upload images", "uploads"))
    drafts += gaps(user, study, own_sites)
    if researches and has_images:
        drafts += [*borders(study, is_owner=Role.OWNER in roles), *open_rounds(study), *experiments(study)]
    if sends and not drafts:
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
    if queues.still_wanted(
        rights.assignments(user).filter(round__study=study, round__closed=False, done=False)
    ).exists():
        yield "You have work assigned.", "Open your work", "work"
    if count := drawing.sent_back_to(user, study).count():
        yield f"Borders for you to draw again: {count:,}.", "Draw them", "draw-next"
    if count := drawing.to_sign_off(user, study).count():
        yield f"Borders for you to sign off: {count:,}.", "Check them", "review"


def gaps(user: User, study: Study, own_sites: list[Site]) -> Iterator[Draft]:
    if count := rights.damage(user).filter(image__study=study).count():
        yield f"Stored files that are missing or damaged: {count:,}.", "Mend them", "files"
    if count := renewal.misread(study.images.filter(site__in=own_sites)).count():
        yield f"Images that an earlier release misread: {count:,}.", "See them", "files"
    if count := study.images.filter(IN_USE, site__in=own_sites, diagnosis="").count():
        yield f"Images with no diagnosis: {count:,}.", "Upload a table", "uploads"
    if count := Waiting.objects.filter(site__in=own_sites).values("site", "name_key").distinct().count():
        yield f"Names of rows or masks that have no image: {count:,}.", "See the names", "waiting"
    if count := duplicates.undecided(rights.duplicate_pairs(user).filter(first__study=study)).count():
        yield f"Possible duplicates to judge: {count:,}.", "Judge them", "duplicates"


def borders(study: Study, *, is_owner: bool) -> Iterator[Draft]:
    if study.batches.filter(kind=Batch.Kind.BORDERS, state__in=ACTIVE).exists():
        yield "Automatic borders are being computed.", "Watch it", "borders"
    elif count := candidates.without_auto(study).filter(border=None).count():
        yield f"Images with no border: {count:,}.", "Get borders", "borders"
    elif is_owner and (count := study.images.filter(IN_USE, border=None, doubt__gt=HIGH_DOUBT).count()):
        yield f"Automatic borders that may be wrong: {count:,}.", "Check the least sure", "check-next"


def open_rounds(study: Study) -> Iterator[Draft]:
    """Without counts, which take long in a large round; its page has them."""
    work = queues.still_wanted(Assignment.objects.filter(round=OuterRef("pk"), done=False))
    awaited = (Exists(work.filter(adjudication=flag)) for flag in (False, True))
    for name, kind, state, graded, rulings in (
        study.rounds.filter(closed=False).order_by("pk").values_list("name", "kind", "batch__state", *awaited)
    ):
        if state not in (None, State.DONE):
            yield f"Round “{name}” has no candidates yet.", "Open it", "round", name
        elif wanted := [ANSWERS.get(Round.Kind(kind), "answers")] * graded + ["adjudication"] * rulings:
            yield f"Round “{name}” awaits {' and '.join(wanted)}.", "See its progress", "round", name


def experiments(study: Study) -> Iterator[Draft]:
    runs = study.runs.filter(archived=False).select_related("batch").defer("columns").order_by("pk")
    if (latest := runs.last()) is None:
        if study.cohorts.filter(archived=False).exists():
            yield "A cohort is ready for an experiment.", "New run", "run-new"
        else:
            yield "Freeze a cohort to run experiments on.", "New cohort", "cohort-new"
        return
    tried_again = runs.filter(method=OuterRef("method"), pk__gt=OuterRef("pk"))
    for run in runs.filter(~Exists(tried_again), batch__state=State.FAILED):
        yield f"Run “{run}” failed.", "See why", "run", run.name
    if count := runs.filter(batch__state__in=ACTIVE).count():
        yield f"Runs under way: {count:,}.", "Watch them", "jobs"
    if latest.withdrawn:
        yield "A patient withdrew consent after the latest run. Run it anew before you publish.", "New run", "run-new"
    elif latest.batch.state == State.DONE:
        yield f"The latest run, “{latest}”, is done.", "Read the results", "run", latest.name
    elif latest.batch.state == State.CANCELLED:
        yield f"The latest run, “{latest}”, was cancelled.", "Open it", "run", latest.name
