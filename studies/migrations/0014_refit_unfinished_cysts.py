"""An unfinished `milia` run fits its regressions again, since their outputs lack what its last stage now reads."""

from django.db import migrations


def refit(apps, schema_editor):
    def rows(name):
        return apps.get_model("studies", name).objects.using(schema_editor.connection.alias)

    for batch in rows("Batch").filter(run__method="milia", stage_name__in=("fit", "score")).exclude(state="done"):
        jobs = rows("Job").filter(batch=batch)
        state = "queued" if batch.state in ("queued", "running") else "cancelled"
        if jobs.filter(stage_name="fit").update(state=state, output=None, published_at=None, lease_until=None):
            jobs.filter(stage_name="score").delete()
            rows("Batch").filter(pk=batch.pk).update(stage=1, stage_name="fit", stage_title="Fitting regressions")


class Migration(migrations.Migration):
    dependencies = [("studies", "0013_measurements_and_models")]
    operations = [migrations.RunPython(refit)]
