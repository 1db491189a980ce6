import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("studies", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="ErasurePermit",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
            ],
        ),
        migrations.CreateModel(
            name="Leftover",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("keys", models.JSONField()),
                (
                    "holder",
                    models.CharField(blank=True, help_text="The process that is still writing them.", max_length=40),
                ),
                ("held_until", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Submission",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("digest", models.CharField(max_length=64, unique=True)),
                (
                    "reply",
                    models.BinaryField(help_text="Encrypted. Null while the form is being worked on.", null=True),
                ),
                ("created_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
            ],
        ),
        migrations.AddField(
            model_name="image",
            name="checksum",
            field=models.CharField(blank=True, help_text="Of the renditions, when last seen to be good.", max_length=8),
        ),
        migrations.AddField(
            model_name="image",
            name="rejected_by",
            field=models.ForeignKey(
                help_text="Whose contributor rejected it. Empty: an owner.",
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="studies.site",
            ),
        ),
        migrations.AddField(
            model_name="upload",
            name="folder",
            field=models.CharField(
                default="", help_text="Its files have made-up names there, and no other's are.", max_length=80
            ),
            preserve_default=False,
        ),
        migrations.AddField(
            model_name="upload",
            name="holder",
            field=models.CharField(blank=True, help_text="The command that is sending it, if one is.", max_length=40),
        ),
        migrations.AddField(
            model_name="uploaditem",
            name="erased",
            field=models.BooleanField(default=False, help_text="Refused, and nothing of it may be kept."),
        ),
        migrations.AddField(
            model_name="uploaditem",
            name="file_hash",
            field=models.CharField(blank=True, max_length=64),
        ),
        migrations.AddField(
            model_name="uploaditem",
            name="lesion_id",
            field=models.CharField(blank=True, max_length=200),
        ),
        migrations.AddField(
            model_name="uploaditem",
            name="name_fingerprint",
            field=models.CharField(blank=True, help_text="For that tombstone, once confirmed.", max_length=32),
        ),
        migrations.AddField(
            model_name="uploaditem",
            name="table",
            field=models.BinaryField(
                help_text="In place of a table's file: its rows, less the erased ones.", null=True
            ),
        ),
        migrations.AddField(
            model_name="uploaditem",
            name="table_item",
            field=models.PositiveBigIntegerField(help_text="For a row, the id of its table's item.", null=True),
        ),
        migrations.AddField(
            model_name="uploaditem",
            name="withdrawal",
            field=models.ForeignKey(
                help_text="Whose row.",
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="studies.withdrawal",
            ),
        ),
        migrations.AddField(
            model_name="withdrawal",
            name="glances",
            field=models.JSONField(default=dict, help_text="By a name's keyed hash, 64 bits of how its photo looked."),
        ),
        migrations.AlterField(
            model_name="batch",
            name="kind",
            field=models.CharField(
                choices=[
                    ("preview", "Upload preview"),
                    ("apply", "Upload"),
                    ("duplicates", "Duplicate search"),
                    ("borders", "Automatic borders"),
                    ("round", "Cyst candidates"),
                    ("run", "Run"),
                    ("verify", "File check"),
                    ("repair", "File repair"),
                ],
                max_length=10,
            ),
        ),
        migrations.AlterField(
            model_name="uploaditem",
            name="kind",
            field=models.CharField(
                choices=[
                    ("archive", "Archive"),
                    ("image", "Image"),
                    ("mask", "Mask"),
                    ("table", "Table"),
                    ("row", "Row"),
                    ("grade", "Grade"),
                    ("withdrawal", "Withdrawal"),
                    ("other", "Other"),
                ],
                max_length=10,
            ),
        ),
        migrations.CreateModel(
            name="Damage",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("file", models.CharField(help_text="`original`, or a rendition.", max_length=20)),
                ("problem", models.CharField(choices=[("missing", "Missing"), ("damaged", "Damaged")], max_length=7)),
                (
                    "rebuildable",
                    models.BooleanField(help_text="Whether the image's other files are enough to make it again."),
                ),
                (
                    "image",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="damage", to="studies.image"
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(models.F("image"), models.F("file"), name="damage_once")],
            },
        ),
    ]
