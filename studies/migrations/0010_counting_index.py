from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("studies", "0009_name_classes"),
    ]

    operations = [
        migrations.AddIndex(
            model_name="image",
            index=models.Index(
                fields=["study", "site", "rejected", "diagnosis"], name="studies_ima_study_i_8844c3_idx"
            ),
        ),
    ]
