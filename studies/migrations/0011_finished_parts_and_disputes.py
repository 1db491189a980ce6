from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('studies', '0010_former_ids'),
    ]

    operations = [
        migrations.AddField(
            model_name='assignment',
            name='sealed',
            field=models.BooleanField(default=False, help_text='Its reader has said that this sitting is finished.'),
        ),
        migrations.AddField(
            model_name='rounditem',
            name='in_dispute',
            field=models.BooleanField(default=False, help_text='Its readers differ, and no ruling has settled that.'),
        ),
    ]
