from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('studies', '0012_earlier_parts_and_marks'),
    ]

    operations = [
        migrations.AddField(
            model_name='assignment',
            name='last_word_at',
            field=models.DateTimeField(help_text="Of the latest answer or undo, by the reader's clock.", null=True),
        ),
    ]
