"""Fills in, for the rows of release 0.1, the columns that the last migration added.

It stands apart because PostgreSQL cannot alter a table in a transaction that has changed its rows.
"""

from importlib import import_module

from django.db import migrations
from django.db.models import Exists, F, OuterRef, Subquery

STAGES = {
    "preview": "unpack pictures tables match record grades finish",
    "apply": "store record grades finish",
    "duplicates": "sign compare finish",
    "borders": "borders late-arrivals",
    "round": "candidates deal",
}
STAGES_OF_METHODS = {
    "color": "colors label measure score finish",
    "border-selection": "borders measure train score finish",
    "segmentation": "borders measure score finish",
    "milia": "candidates fit score finish",
    "embedding": "embed fit score finish",
    "external": "score finish",
}
SHORT_NAMES = {"Malignant:Malignant melanocytic proliferations (Melanoma)": "Melanoma"}
CYSTS = {"2": "starry", "1": "cloudy", "0": "mimic", "cannot": "unsure"}


def place_uploads(rows):
    for upload in list(rows("Upload")):
        upload.folder = f"studies/{upload.study_id}/uploads/{upload.pk}"
        upload.save(update_fields=["folder"])
        for pk, path in list(upload.items.filter(kind="table").values_list("pk", "path")):
            upload.items.filter(path=path, row__isnull=False).update(table_item=pk)
        upload.items.filter(message="This patient has withdrawn consent.").update(erased=True)
        for row in list(upload.items.filter(kind="row", content__has_key="lesion")):
            row.lesion_id = row.content["lesion"]
            row.save(update_fields=["lesion_id"])


def attribute_rejections(rows):
    """A rejection is a contributor's if the audit trail says so. It now holds for every copy of the picture."""
    images = rows("Image")
    for image in list(images.exclude(rejected="")):
        events = image.study.audit_events
        last = events.filter(action="image rejected", subject=image.code).order_by("pk").last()
        roles = image.study.memberships.filter(user__username=last.actor if last else "", user__is_superuser=False)
        if roles.filter(site=image.site_id).exists() and not roles.filter(role="owner").exists():
            images.filter(pk=image.pk).update(rejected_by=image.site_id)
    # An owner's rejection comes last, and so counts for all copies.
    for image in sorted(images.exclude(rejected=""), key=lambda image: image.rejected_by_id is None):
        copies, reason = (
            images.filter(study=image.study_id, pixel_hash=image.pixel_hash),
            "An identical picture was rejected",
        )
        for copy in list(copies.filter(rejected="")):
            image.study.audit_events.create(actor="(upgrade)", action="image rejected", subject=copy.code, after=reason)
        copies.filter(rejected="").update(rejected=reason)
        copies.update(rejected_by=image.rejected_by_id)


def name_stages(rows):
    batches, jobs = rows("Batch"), rows("Job")
    kinds = [(batches.filter(kind=kind), names) for kind, names in STAGES.items()]
    kinds += [(batches.filter(run__method=method), names) for method, names in STAGES_OF_METHODS.items()]
    for own, names in kinds:
        for position, name in enumerate(names.split()):
            own.filter(stage=position).update(stage_name=name)
            jobs.filter(batch__in=own, stage=position).update(stage_name=name)


def mark_training_images(rows):
    """Where a selector has been erased, it counts as having seen every image."""
    borders, members = rows("Border"), rows("CohortMember")
    chosen = borders.filter(name="auto", source="algorithm", version__startswith="1-selector-")
    for version in set(chosen.values_list("version", flat=True)):
        seen = members.filter(cohort__runs__artifacts=int(version.removeprefix("1-selector-"))).values("image")
        own = chosen.filter(version=version)
        (own.filter(image__in=seen) if seen.exists() else own).update(selector_saw_image=True)


def class_name(paths):
    return " or ".join(SHORT_NAMES.get(path, path.rpartition(":")[2]) for path in paths.split("|"))


def name_classes(rows):
    cohorts, members = rows("Cohort"), rows("CohortMember")
    for pk, *classes in list(cohorts.exclude(positive="").values_list("pk", "positive", "negative")):
        cohorts.filter(pk=pk).update(classes=list(map(class_name, classes)))
    members.filter(label=True).update(class_number=0)
    members.filter(label=False).update(class_number=1)


def note_uploads(rows):
    """Notes which images the earlier uploads added, and that their colors have yet to be checked."""
    rows("Image").update(colors="unchecked")
    pixels = rows("Border").filter(pk=OuterRef("border")).values("image__pixel_hash")
    rows("Embedding").update(pixel_hash=Subquery(pixels))
    rows("Upload").filter(step__in=("applying", "applied", "abandoned")).update(journaled=False)
    added = rows("UploadItem").filter(kind="image", outcome="added", image__isnull=False)
    added = added.filter(upload__step__in=("applying", "applied")).order_by("-pk")
    change = rows("Change").model
    rows("Change").bulk_create(
        (
            change(upload_id=upload, kind="image", image_id=image, created=True)
            for image, upload in dict(added.values_list("image", "upload")).items()
        ),
        batch_size=2000,
    )


def refit_cysts(rows):
    """An unfinished `milia` run fits its regressions again, since their outputs lack what its last stage now reads."""
    for batch in rows("Batch").filter(run__method="milia", stage_name__in=("fit", "score")).exclude(state="done"):
        jobs = rows("Job").filter(batch=batch)
        state = "queued" if batch.state in ("queued", "running") else "cancelled"
        if jobs.filter(stage_name="fit").update(state=state, output=None, published_at=None, lease_until=None):
            jobs.filter(stage_name="score").delete()
            rows("Batch").filter(pk=batch.pk).update(stage=1, stage_name="fit", stage_title="Fitting regressions")


def convert_grades(rows):
    """Border grades and cyst marks become answers to the two ready forms."""
    for name in ("Grade", "Consensus"):
        rows(name).filter(item__round__kind="borders").exclude(value="").update(question="grade")
        for old, new in CYSTS.items():
            rows(name).filter(item__round__kind="cysts", value=old).update(question="cyst", value=new)
    first = rows("Grade").filter(item=OuterRef("item"), pk__lt=OuterRef("pk"))
    rows("Grade").filter(~Exists(first), item__added=True).update(clicked=True)
    own = rows("Grade").filter(current=True, **{name: OuterRef(name) for name in ("item", "grader", "adjudication")})
    rows("Assignment").filter(done=True).update(answered_at=Subquery(own.values("created_at")[:1]))
    wrong = rows("Consensus").filter(current=True, value="wrong-reference", item__reference=F("item__image__border"))
    for border in sorted(set(wrong.values_list("item__reference", flat=True))):
        rows("SendBack").create(border_id=border, note="Graders found this border wrong.")


def fold_ids(rows):
    for name in ("Patient", "Lesion"):
        records = list(rows(name).only("source_id"))
        for record in records:
            record.id_key = record.source_id.casefold()
        rows(name).bulk_update(records, ["id_key"], batch_size=200)


STEPS = (
    place_uploads,
    attribute_rejections,
    name_stages,
    mark_training_images,
    name_classes,
    note_uploads,
    refit_cysts,
    convert_grades,
    fold_ids,
)


def fill_in(apps, schema_editor):
    def rows(name):
        return apps.get_model("studies", name).objects.using(schema_editor.connection.alias)

    import_module("studies.migrations.0002_new_tables_and_columns").drop_triggers(apps, schema_editor)
    for step in STEPS:
        step(rows)


class Migration(migrations.Migration):
    dependencies = [("studies", "0002_new_tables_and_columns")]
    operations = [migrations.RunPython(fill_in)]
