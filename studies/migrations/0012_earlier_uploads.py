"""Notes which images the earlier uploads added, and that their colors have yet to be checked."""

from django.db import migrations
from django.db.models import OuterRef, Subquery


def fill_in(apps, schema_editor):
    def rows(name):
        return apps.get_model("studies", name).objects.using(schema_editor.connection.alias)

    rows("Image").update(colors="unchecked")
    pixels = rows("Border").filter(pk=OuterRef("border")).values("image__pixel_hash")
    rows("Embedding").update(pixel_hash=Subquery(pixels))
    rows("Upload").filter(step__in=("applying", "applied", "abandoned")).update(journaled=False)
    added = rows("UploadItem").filter(kind="image", outcome="added", image__isnull=False)
    added = added.filter(upload__step__in=("applying", "applied")).order_by("-pk")
    change = apps.get_model("studies", "Change")
    rows("Change").bulk_create(
        (
            change(upload_id=upload, kind="image", image_id=image, created=True)
            for image, upload in dict(added.values_list("image", "upload")).items()
        ),
        batch_size=2000,
    )


class Migration(migrations.Migration):
    dependencies = [("studies", "0011_undoing")]
    operations = [migrations.RunPython(fill_in)]
