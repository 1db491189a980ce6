from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('studies', '0007_no_record_for_each_site'),
    ]

    operations = [
        migrations.AddField(
            model_name='cohort',
            name='class_values',
            field=models.JSONField(default=list, help_text="Each class's paths in ISIC's tree, wordings, or choices."),
        ),
        migrations.AddField(
            model_name='variable',
            name='ordered',
            field=models.BooleanField(default=False, help_text='Its choices rise from the first to the last.'),
        ),
        migrations.AddField(
            model_name='variable',
            name='positive',
            field=models.CharField(blank=True, help_text='Of two choices, the positive class.', max_length=200),
        ),
        migrations.AddField(
            model_name='variable',
            name='tells_truth',
            field=models.BooleanField(default=False, help_text='It gives the diagnosis away, so readers never see it.'),
        ),
    ]
