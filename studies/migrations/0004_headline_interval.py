from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("studies", "0003_fill_in"),
    ]

    operations = [
        migrations.AddField(
            model_name="run",
            name="headline_high",
            field=models.FloatField(null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="headline_low",
            field=models.FloatField(help_text="Of its 95% interval.", null=True),
        ),
    ]
