"""Fills the columns of the last migration from the positions and version strings that held the same facts."""

from django.db import migrations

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


def name_stages(apps, schema_editor):
    batches, jobs = (
        apps.get_model("studies", name).objects.using(schema_editor.connection.alias) for name in ("Batch", "Job")
    )
    kinds = [(batches.filter(kind=kind), names) for kind, names in STAGES.items()]
    kinds += [(batches.filter(run__method=method), names) for method, names in STAGES_OF_METHODS.items()]
    for own, names in kinds:
        for position, name in enumerate(names.split()):
            own.filter(stage=position).update(stage_name=name)
            jobs.filter(batch__in=own, stage=position).update(stage_name=name)


def mark_training_images(apps, schema_editor):
    """Where a selector has been erased, it counts as having seen every image."""
    borders, members = (
        apps.get_model("studies", name).objects.using(schema_editor.connection.alias)
        for name in ("Border", "CohortMember")
    )
    chosen = borders.filter(name="auto", source="algorithm", version__startswith="1-selector-")
    for version in set(chosen.values_list("version", flat=True)):
        seen = members.filter(cohort__runs__artifacts=int(version.removeprefix("1-selector-"))).values("image")
        own = chosen.filter(version=version)
        (own.filter(image__in=seen) if seen.exists() else own).update(selector_saw_image=True)


class Migration(migrations.Migration):
    dependencies = [("studies", "0005_stage_names")]
    operations = [migrations.RunPython(name_stages), migrations.RunPython(mark_training_images)]
