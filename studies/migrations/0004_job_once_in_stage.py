"""This holds only once the earlier jobs have their stages' names."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("studies", "0003_earlier_rows")]
    operations = [
        migrations.AddConstraint(
            model_name="job",
            constraint=models.UniqueConstraint(
                models.F("batch"), models.F("stage_name"), models.F("number"), name="job_once_in_stage"
            ),
        ),
    ]
