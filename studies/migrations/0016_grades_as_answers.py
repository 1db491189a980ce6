"""Border grades and cyst marks become answers to the two ready forms."""

from importlib import import_module

from django.db import migrations
from django.db.models import Exists, F, OuterRef, Subquery

CYSTS = {"2": "starry", "1": "cloudy", "0": "mimic", "cannot": "unsure"}


def convert(apps, schema_editor):
    def rows(name):
        return apps.get_model("studies", name).objects.using(schema_editor.connection.alias)

    import_module("studies.migrations.0015_forms").drop_triggers(apps, schema_editor)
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


class Migration(migrations.Migration):
    dependencies = [("studies", "0015_forms")]
    operations = [migrations.RunPython(convert)]
