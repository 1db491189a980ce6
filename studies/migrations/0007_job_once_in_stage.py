from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("studies", "0006_name_stages")]
    operations = [
        migrations.AddConstraint(
            model_name="job",
            constraint=models.UniqueConstraint(
                models.F("batch"), models.F("stage_name"), models.F("number"), name="job_once_in_stage"
            ),
        ),
    ]
