from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('studies', '0009_meanings_of_earlier_rows'),
    ]

    operations = [
        migrations.AddField(
            model_name='patient',
            name='former_keys',
            field=models.JSONField(default=list, help_text='Of the ids that it was renamed from.'),
        ),
    ]
