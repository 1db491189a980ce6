"""Undoing an upload: what it added goes, and what it overwrote returns."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from django.db import transaction
from django.db.models import Exists, Min, OuterRef, QuerySet
from django.template.defaultfilters import pluralize

from studies.core import audit, rights
from studies.core.actors import Actor
from studies.core.errors import Conflict, Refusal
from studies.core.immutability import erasing
from studies.core.paging import chunks
from studies.core.studies import is_unused, lock
from studies.grading import answers
from studies.grading.consensus import settle
from studies.images import cells, definitions, details, removal, variables, visits
from studies.images.removal import WHAT_RETIRING_DOES, InUse, Uses
from studies.images.variables import VALUE_PREFIX
from studies.intake import journal
from studies.models import (
    Assignment,
    Border,
    Change,
    Grade,
    Image,
    Lesion,
    Patient,
    Questionnaire,
    Site,
    Upload,
    UploadItem,
    Waiting,
)
from studies.models.job import ACTIVE

Kind = Change.Kind
Step = Upload.Step
REFERENCES: dict[str, Any] = {"site_id": Site, "patient_id": Patient, "lesion_id": Lesion}
UNDOABLE = (Step.APPLIED, Step.ABANDONED)


def added_images(upload: Upload) -> QuerySet[Image]:
    return Image.objects.filter(pk__in=upload.changes.filter(kind=Kind.IMAGE, created=True).values("image"))


def added_borders(upload: Upload) -> QuerySet[Border]:
    return Border.objects.filter(pk__in=upload.changes.filter(kind=Kind.BORDER).values("border"))


def later_changes(upload: Upload) -> QuerySet[Change]:
    """What other uploads gave its images."""
    return Change.objects.filter(image__in=added_images(upload)).exclude(upload=upload)


def sent_again(upload: Upload) -> list[str]:
    """A line on its photos that later uploads had too."""
    later = UploadItem.objects.filter(image__in=added_images(upload), upload__step=Step.APPLIED).exclude(upload=upload)
    photos = later.filter(kind=UploadItem.Kind.IMAGE, outcome=UploadItem.Outcome.UNCHANGED)
    numbers = ", ".join(map(str, photos.order_by("upload").values_list("upload", flat=True).distinct()))
    count = photos.values("image").distinct().count()
    return [f"Upload {numbers} had {count:,} of these photos too. To keep them, send them again."] if count else []


def check_nothing_was_taken_in(upload: Upload) -> None:
    """Once a later upload has used a row or a mask that waited, only undoing that one can part them again."""
    place = {name: OuterRef(name) for name in ("site", "name", "slot")}
    left = upload.changes.filter(kind=Kind.WAITING, pk__lt=OuterRef("pk"), **place)
    left = left.exclude(after__digest=journal.digest(None))
    takers = Change.objects.filter(Exists(left), kind=Kind.WAITING, created=False, upload__study=upload.study)
    if taker := takers.exclude(upload=upload).order_by("pk").last():
        raise Conflict(
            f"{taker.upload} has used rows or masks that {str(upload).lower()} left waiting. Undo that one first."
            " To correct their values instead, send them again with --overwrite."
        )


def can_be_undone(upload: Upload) -> bool:
    return upload.step in UNDOABLE and upload.changes.exists()


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{pluralize(count)}"


@dataclass(frozen=True)
class Plan:
    effects: list[str]
    used_by: list[str]


def plan(*, user: Actor, upload: Upload) -> Plan:
    """What undoing would touch. It changes nothing."""
    rights.require(rights.uploads(user), upload.pk)
    changes = upload.changes
    edited = changes.filter(kind=Kind.IMAGE, created=False).values("image").distinct()
    shared = changes.filter(kind__in=(Kind.PATIENT, Kind.LESION), created=False)
    effects = {
        "Images that go, with their details and borders": added_images(upload).count(),
        "Masks that go from other images": added_borders(upload).count(),
        "Images whose earlier details return": edited.count(),
        "Patients and lesions whose earlier values return": shared.count(),
        "Grades and answers that are taken back": changes.filter(kind=Kind.GRADE).count(),
        "Waiting rows and masks that go": changes.filter(kind=Kind.WAITING, created=True).count(),
        "Earlier rows and masks that wait again": changes.filter(kind=Kind.WAITING, created=False).count(),
        "Variables that go, if they are left with no values": changes.filter(kind=Kind.VARIABLE).count(),
        "Sites that go, if they are left empty": changes.filter(kind=Kind.SITE, created=True).count(),
        "Sites that forget its recodes": changes.filter(kind=Kind.SITE, created=False).count(),
    }
    lines = [f"{what}: {count:,}." for what, count in effects.items() if count]
    lines += sent_again(upload)
    lines += [] if upload.journaled else ["What it changed of other images was not recorded, and stays."]
    with transaction.atomic():  # the round that it imported does not count as a use
        undo_grades(upload)
        used_by = users(upload, Uses(user, added_images(upload), added_borders(upload)))
        transaction.set_rollback(True)
    return Plan(lines, used_by)


def users(upload: Upload, uses: Uses) -> list[str]:
    later = later_changes(upload).order_by("upload").values_list("upload", flat=True).distinct()
    return [*uses.names(), *(f"upload {number} (which you could undo first)" for number in later)]


@transaction.atomic
def undo_upload(*, user: Actor, upload: Upload, retire: bool = False) -> list[str]:
    """Returns what was done. What other work uses is refused, or with `retire`, retired."""
    rights.require(rights.uploads(user), upload.pk)
    study = upload.study
    lock(study)
    upload.refresh_from_db()
    check_undoable(upload)
    undoing = Undoing(user, upload)
    undoing.kept += undo_grades(upload)
    uses = Uses(user, added_images(upload), added_borders(upload))
    if (used_by := users(upload, uses)) and not retire:
        raise InUse(
            f"Nothing was undone, because its images or masks are used by {' and '.join(used_by)}."
            f" Those can be retired instead (--retire). {WHAT_RETIRING_DOES}"
        )
    remarks = sent_again(upload)
    undoing.undo(uses.image_ids() | set(later_changes(upload).values_list("image", flat=True)))
    upload.items.all().delete()
    upload.changes.all().delete()
    upload.step = Step.UNDONE
    upload.read_columns = {}
    upload.save(update_fields=["step", "read_columns"])
    audit.record(study, user, "upload undone", upload, after=dict(undoing.done))
    lines = [f"{what}: {count:,}." for what, count in undoing.done.items() if count]
    kept = f"Left as they are, since they have changed again: {counted(undoing.kept, 'value')}."
    return lines + remarks + ([kept] if undoing.kept else [])


def check_undoable(upload: Upload) -> None:
    if upload.step == Step.UNDONE:
        raise Conflict(f"{upload} has been undone already.")
    if upload.open:
        raise Conflict(f"{upload} is not finished. Abandon it first.")
    if not can_be_undone(upload):
        raise Refusal(f"{upload} added and changed nothing that is still there, so there is nothing to undo.")
    check_nothing_was_taken_in(upload)
    applying = upload.study.uploads.filter(step=Step.APPLYING, batch__state__in=ACTIVE)
    if other := applying.first():
        raise Conflict(f"{other} is being applied. Try again when it is done.")


def undo_grades(upload: Upload) -> int:
    """Returns how many have been changed since."""
    kept = 0
    for change in list(upload.changes.filter(kind=Kind.GRADE).order_by("-pk")):
        place = {name: change.before[name] for name in ("item", "grader", "adjudication")}
        assignment = Assignment.objects.filter(**place).select_related("item__round").first()
        now = Grade.objects.filter(current=True, **place).values_list("question", "value")
        if assignment is None or dict(now) != change.after:
            kept += 1
            continue
        item = assignment.item
        round_ = assignment.item.round
        answers.store(assignment, item, answers.as_given(item.grades.filter(pk__in=change.before["grades"])) or None)
        if change.created:
            Assignment.objects.filter(pk=assignment.pk).delete()
            settle(item)
            if not round_.assignments.filter(grader=assignment.grader_id).exists():
                round_.graders.remove(assignment.grader_id)
            if not item.assignments.exists():
                with erasing():
                    (item if round_.items.exclude(pk=item.pk).exists() else round_).delete()
                Questionnaire.objects.filter(pk=round_.form_id or 0, rounds=None).delete()
    return kept


class Undoing:
    def __init__(self, user: Actor, upload: Upload) -> None:
        self.user = user
        self.upload = upload
        self.study = upload.study
        self.catalog = variables.catalog(self.study)
        self.done: Counter[str] = Counter()
        self.kept = 0
        self.later = Change.objects.filter(upload__study=self.study).exclude(upload=upload)
        self.has_later = self.later.filter(pk__gt=upload.changes.aggregate(first=Min("pk"))["first"] or 0).exists()

    def created(self, kind: str, field: str = "") -> list[Any]:
        return list(self.upload.changes.filter(kind=kind, created=True).values_list(field or kind, flat=True))

    def undo(self, used: set[int]) -> None:
        changes = self.upload.changes
        added = set(self.created(Kind.IMAGE))
        patients = self.created(Kind.PATIENT)
        lesions = self.created(Kind.LESION)
        if not self.upload.journaled:
            patients, lesions = (list(added_images(self.upload).values_list(own, flat=True)) for own in details.IDS)
        masks = added_borders(self.upload)
        self.done["Masks taken from other images"] = masks.count()
        removal.remove_borders(self.user, self.study, masks, used)
        removal.retire_images(self.user, self.study, added & used)
        removal.delete_images(self.user, self.study, added - used)
        self.done.update({"Images deleted": len(added - used), "Images retired": len(added & used)})
        records = changes.filter(kind__in=(Kind.SITE, Kind.PATIENT, Kind.LESION, Kind.IMAGE)).exclude(after={})
        for ids in chunks(records.order_by("-pk").values_list("pk", flat=True), 500):
            for change in changes.filter(pk__in=ids).order_by("-pk"):
                self.restore(change, getattr(change, change.kind))
        for change in list(changes.filter(kind=Kind.WAITING).order_by("-pk")):
            self.restore_waiting(change)
        removal.delete_if_empty(patients, lesions)
        visits.count_days(self.study.images.all(), self.catalog)
        self.delete_unused_variables()
        for site in Site.objects.filter(pk__in=self.created(Kind.SITE)):
            if is_unused(site):
                audit.record(self.study, self.user, "site deleted", site)
                site.delete()

    def restore(self, change: Change, record: Any) -> None:
        """Each field that is still as the upload left it."""
        now = journal.state(record)
        wanted = {}
        handed_on = self.hand_on(change)
        for field, old in change.before.items():
            variable = self.catalog.get(field.removeprefix(VALUE_PREFIX)) if field.startswith(VALUE_PREFIX) else None
            if variable and variable.computed:
                continue
            if field == VALUE_PREFIX + variables.CONSENT and now.get(field) == "no":
                self.done["Refusals of publication that stay, until an image's page changes them"] += 1
                continue
            is_as_left = now.get(field) == change.after[field] and field not in handed_on
            if is_as_left and self.can_return(record, field, old):
                wanted[field] = old
            else:
                self.kept += field != VALUE_PREFIX + variables.WORDING
        if "diagnosis" in change.before.keys() - wanted.keys():
            wanted.pop(VALUE_PREFIX + variables.WORDING, None)
        if isinstance(record, Image):
            wanted = self.consistent(record, wanted)
            self.note(record, now, wanted)
        for field, old in wanted.items():
            if not field.startswith(VALUE_PREFIX):
                setattr(record, field, old)
            elif old is None:
                del record.values[field.removeprefix(VALUE_PREFIX)]
            else:
                record.values[field.removeprefix(VALUE_PREFIX)] = old
        record.save()

    def hand_on(self, change: Change) -> set[str]:
        """The fields that later uploads overwrote. Undoing those is to bring back what this one found."""
        later = self.later.filter(kind=change.kind, **{change.kind: getattr(change, change.kind)}, pk__gt=change.pk)
        found = dict(change.before)
        handed_on = set()
        for theirs in later.order_by("pk") if self.has_later else ():
            for field in found.keys() & theirs.before.keys():
                if (old := found.pop(field)) != theirs.before[field] == change.after[field]:
                    theirs.before[field] = old
                    handed_on.add(field)
            theirs.save(update_fields=["before"])
        return handed_on

    def can_return(self, record: Any, field: str, old: Any) -> bool:
        if old is None:
            return True
        if field in REFERENCES:
            return bool(REFERENCES[field].objects.filter(pk=old).exists())
        if field.startswith(VALUE_PREFIX):  # its variable may have been defined otherwise since
            with suppress(Refusal):
                variable = variables.find(self.catalog, field.removeprefix(VALUE_PREFIX))
                is_there = variable.of == record._meta.model_name
                return is_there and type(cells.read(variable, variables.as_text(old))) is type(old)
            return False
        return True

    def consistent(self, image: Image, wanted: dict[str, Any]) -> dict[str, Any]:
        """Its site, patient and lesion return together or not at all, since records belong to one site."""
        site = wanted.get("site_id", image.site_id)
        sites = {
            model.objects.values_list("site", flat=True).get(pk=pk)
            for field, model in (("patient_id", Patient), ("lesion_id", Lesion))
            if (pk := wanted.get(field, getattr(image, field)))
        }
        is_taken = site != image.site_id and Image.objects.filter(site=site, name_key=image.name_key).exists()
        if sites <= {site} and not is_taken:
            return wanted
        self.kept += len(wanted.keys() & REFERENCES.keys())
        return {field: old for field, old in wanted.items() if field not in REFERENCES}

    def note(self, image: Image, now: dict[str, Any], wanted: dict[str, Any]) -> None:
        def named(field: str, value: Any) -> Any:
            return REFERENCES[field].objects.filter(pk=value).first() if field in REFERENCES else value

        pairs = {
            (field.removesuffix("_id") if field in REFERENCES else field.removeprefix(VALUE_PREFIX)): (
                named(field, now.get(field)),
                named(field, old),
            )
            for field, old in wanted.items()
        }
        if pairs:
            image.study = self.study
            details.edit_event(self.user, image, pairs, self.catalog).save()
            self.done["Images whose earlier details returned"] += 1

    def restore_waiting(self, change: Change) -> None:
        place = {"site_id": change.site_id, "name_key": change.name, "slot": change.slot}
        now = Waiting.objects.filter(**place).first()
        if journal.digest(now) != change.after["digest"]:
            self.kept += now is not None
            return
        Waiting.objects.filter(**place).delete()
        if change.created:
            self.done["Waiting rows and masks deleted"] += 1
        elif not Image.objects.filter(site=change.site_id, name_key=change.name).exists():
            Waiting.objects.create(content=change.before, mask=change.mask, **place)
            self.done["Earlier rows and masks that wait again"] += 1

    def delete_unused_variables(self) -> None:
        for variable in self.study.variables.filter(name__in=self.created(Kind.VARIABLE, "name")):
            if not definitions.used_values(self.study, variable):
                definitions.remove_variable(self.user, self.study, variable)
                self.done["Variables deleted"] += 1
