import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("studies", "0007_job_once_in_stage"),
    ]

    operations = [
        migrations.AddField(
            model_name="cohort",
            name="classes",
            field=models.JSONField(default=list, help_text="Their names. Of two, the first is the positive one."),
        ),
        migrations.AddField(
            model_name="cohort",
            name="variables",
            field=models.JSONField(default=list, help_text="Those that its members have values of."),
        ),
        migrations.AddField(
            model_name="cohortmember",
            name="class_number",
            field=models.PositiveSmallIntegerField(help_text="Its place among the cohort's classes.", null=True),
        ),
        migrations.AddField(
            model_name="exclusion",
            name="step",
            field=models.PositiveSmallIntegerField(
                help_text="Twice its rule's number, plus 1 if it had a value.", null=True
            ),
        ),
        migrations.AddField(
            model_name="image",
            name="values",
            field=models.JSONField(
                default=dict, help_text="Of its other variables. Dates and texts can identify a person."
            ),
        ),
        migrations.AddField(
            model_name="lesion",
            name="values",
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name="patient",
            name="values",
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name="split",
            name="validation",
            field=models.JSONField(default=list, help_text="Image codes."),
        ),
        migrations.AddField(
            model_name="study",
            name="target",
            field=models.PositiveIntegerField(blank=True, help_text="How many images the study aims for.", null=True),
        ),
        migrations.AddField(
            model_name="upload",
            name="new_variables",
            field=models.JSONField(default=list, help_text="They are made when it is confirmed."),
        ),
        migrations.AlterField(
            model_name="cohort",
            name="positive",
            field=models.TextField(
                blank=True, help_text="For two classes of diagnoses: paths in ISIC's tree, joined by `|`."
            ),
        ),
        migrations.AlterField(
            model_name="cohortmember",
            name="border",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.RESTRICT, related_name="+", to="studies.border"
            ),
        ),
        migrations.AlterField(
            model_name="cohortmember",
            name="label",
            field=models.BooleanField(help_text="Of two classes, whether it is the positive one.", null=True),
        ),
        migrations.CreateModel(
            name="Variable",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=60)),
                ("label", models.CharField(blank=True, max_length=200)),
                (
                    "type",
                    models.CharField(
                        choices=[
                            ("number", "Number"),
                            ("choice", "Choice"),
                            ("yes-no", "Yes or no"),
                            ("date", "Date"),
                            ("text", "Text"),
                        ],
                        max_length=6,
                    ),
                ),
                (
                    "of",
                    models.CharField(
                        choices=[("image", "Image"), ("lesion", "Lesion"), ("patient", "Patient")],
                        default="image",
                        max_length=7,
                    ),
                ),
                ("unit", models.CharField(blank=True, max_length=30)),
                ("low", models.FloatField(blank=True, null=True)),
                ("high", models.FloatField(blank=True, null=True)),
                ("choices", models.JSONField(blank=True, default=list)),
                (
                    "codes",
                    models.JSONField(blank=True, default=dict, help_text="What tables write, and what that means."),
                ),
                ("required", models.BooleanField(default=False)),
                (
                    "study",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="variables", to="studies.study"
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(models.F("study"), models.F("name"), name="variable_name_unique_in_study")
                ],
            },
        ),
    ]
