"""Fills in for earlier rows what the last migration added."""

from importlib import import_module

from django.db import migrations
from django.db.models import Exists, F, OuterRef, Subquery

CYSTS = {"2": "starry", "1": "cloudy", "0": "mimic", "cannot": "unsure"}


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


def fill_in(apps, schema_editor):
    def rows(name):
        return apps.get_model("studies", name).objects.using(schema_editor.connection.alias)

    import_module("studies.migrations.0011_undoing_models_and_forms").drop_triggers(apps, schema_editor)
    for step in (note_uploads, refit_cysts, convert_grades):
        step(rows)


class Migration(migrations.Migration):
    dependencies = [("studies", "0011_undoing_models_and_forms")]
    operations = [migrations.RunPython(fill_in)]
