"""Names the two classes of the cohorts that exist, and numbers their members' classes."""

from django.db import migrations

SHORT_NAMES = {"Malignant:Malignant melanocytic proliferations (Melanoma)": "Melanoma"}


def class_name(paths):
    return " or ".join(SHORT_NAMES.get(path, path.rpartition(":")[2]) for path in paths.split("|"))


def name_classes(apps, schema_editor):
    cohorts, members = (
        apps.get_model("studies", name).objects.using(schema_editor.connection.alias)
        for name in ("Cohort", "CohortMember")
    )
    for pk, *classes in list(cohorts.exclude(positive="").values_list("pk", "positive", "negative")):
        cohorts.filter(pk=pk).update(classes=list(map(class_name, classes)))
    members.filter(label=True).update(class_number=0)
    members.filter(label=False).update(class_number=1)


class Migration(migrations.Migration):
    dependencies = [("studies", "0008_variables_and_classes")]
    operations = [migrations.RunPython(name_classes)]
