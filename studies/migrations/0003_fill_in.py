"""Fills the columns of the last migration. Apart from it, since PostgreSQL cannot alter a table with pending checks."""

from django.db import migrations


def place_uploads(apps, schema_editor):
    alias = schema_editor.connection.alias
    for upload in list(apps.get_model("studies", "Upload").objects.using(alias)):
        upload.folder = f"studies/{upload.study_id}/uploads/{upload.pk}"
        upload.save(update_fields=["folder"])
        for pk, path in list(upload.items.filter(kind="table").values_list("pk", "path")):
            upload.items.filter(path=path, row__isnull=False).update(table_item=pk)
        upload.items.filter(message="This patient has withdrawn consent.").update(erased=True)
        for row in list(upload.items.filter(kind="row", content__has_key="lesion")):
            row.lesion_id = row.content["lesion"]
            row.save(update_fields=["lesion_id"])


def attribute_rejections(apps, schema_editor):
    """A rejection is a contributor's if the audit trail says so. It now holds for every copy of the picture."""
    alias = schema_editor.connection.alias
    images = apps.get_model("studies", "Image").objects.using(alias)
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


class Migration(migrations.Migration):
    dependencies = [("studies", "0002_files_and_erasure")]
    operations = [migrations.RunPython(place_uploads), migrations.RunPython(attribute_rejections)]
