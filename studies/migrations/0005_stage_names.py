from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("studies", "0004_headline_interval"),
    ]

    operations = [
        migrations.RemoveConstraint(
            model_name="job",
            name="job_once",
        ),
        migrations.AddField(
            model_name="batch",
            name="stage_name",
            field=models.CharField(blank=True, max_length=40),
        ),
        migrations.AddField(
            model_name="border",
            name="selector_saw_image",
            field=models.BooleanField(default=False, help_text="For `auto`: its selector learned from the image."),
        ),
        migrations.AddField(
            model_name="job",
            name="stage_name",
            field=models.CharField(blank=True, max_length=40),
        ),
        migrations.AddField(
            model_name="run",
            name="method_record",
            field=models.JSONField(default=dict),
        ),
        migrations.AlterField(
            model_name="batch",
            name="stage",
            field=models.SmallIntegerField(default=-1, help_text="Its position, for the progress bar."),
        ),
        migrations.AlterField(
            model_name="featureresult",
            name="candidates",
            field=models.BinaryField(
                help_text="A row of float64 features for each thing found in the image.", null=True
            ),
        ),
        migrations.AlterField(
            model_name="job",
            name="stage",
            field=models.PositiveSmallIntegerField(help_text="Its position when the job was made."),
        ),
    ]
