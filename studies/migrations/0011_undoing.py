import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('studies', '0010_counting_index'),
    ]

    operations = [
        migrations.CreateModel(
            name='Change',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('kind', models.CharField(choices=[('site', 'Site'), ('patient', 'Patient'), ('lesion', 'Lesion'), ('image', 'Image'), ('border', 'Border'), ('grade', 'Grade'), ('waiting', 'Waiting'), ('variable', 'Variable')], max_length=8)),
                ('created', models.BooleanField(default=False)),
                ('name', models.CharField(blank=True, help_text='Of a variable, or of what waits.', max_length=255)),
                ('slot', models.CharField(blank=True, max_length=70)),
                ('before', models.JSONField(default=dict, help_text='The fields that changed. These can identify.')),
                ('after', models.JSONField(default=dict)),
                ('mask', models.BinaryField(help_text='What a waiting mask was.', null=True)),
            ],
        ),
        migrations.RemoveConstraint(
            model_name='embedding',
            name='embedding_once',
        ),
        migrations.RemoveIndex(
            model_name='image',
            name='studies_ima_study_i_8844c3_idx',
        ),
        migrations.AddField(
            model_name='border',
            name='retired',
            field=models.BooleanField(default=False, help_text='Kept only for the cohorts and rounds that have it.'),
        ),
        migrations.AddField(
            model_name='cohort',
            name='archived',
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name='embedding',
            name='pixel_hash',
            field=models.CharField(default='', max_length=64),
        ),
        migrations.AddField(
            model_name='image',
            name='colors',
            field=models.CharField(choices=[('right', 'Right'), ('unchecked', 'Unchecked'), ('misread', 'Misread'), ('no-photo', 'No Photo')], default='right', help_text="How its pixels compare with today's reading.", max_length=9),
        ),
        migrations.AddField(
            model_name='image',
            name='former_pixel_hash',
            field=models.CharField(blank=True, db_index=True, help_text='Before it was renewed.', max_length=64),
        ),
        migrations.AddField(
            model_name='image',
            name='retired',
            field=models.BooleanField(default=False, help_text='Kept only for the cohorts and rounds that have it.'),
        ),
        migrations.AddField(
            model_name='run',
            name='archived',
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name='site',
            name='former_names',
            field=models.JSONField(default=list, editable=False, help_text='Tables may still use them.'),
        ),
        migrations.AddField(
            model_name='site',
            name='recodes',
            field=models.JSONField(default=dict, editable=False),
        ),
        migrations.AddField(
            model_name='upload',
            name='journaled',
            field=models.BooleanField(default=True, help_text='If not, only the images that it added are known.'),
        ),
        migrations.AddField(
            model_name='upload',
            name='masks_only',
            field=models.BooleanField(default=False, help_text="An analyst's: a tool's masks, named by issued code."),
        ),
        migrations.AddField(
            model_name='upload',
            name='overwrite',
            field=models.BooleanField(default=False, help_text='Whether its rows may change stored values.'),
        ),
        migrations.AddField(
            model_name='upload',
            name='read_columns',
            field=models.JSONField(default=dict, help_text='The field that each column was read as.'),
        ),
        migrations.AddField(
            model_name='upload',
            name='recodes',
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name='uploaditem',
            name='bad_values',
            field=models.JSONField(help_text='By field, the cells that a recode could mend.', null=True),
        ),
        migrations.AddField(
            model_name='uploaditem',
            name='flag',
            field=models.CharField(blank=True, choices=[('litter', 'A file that an operating system left'), ('overwrites', 'It would change a stored value'), ('leftovers', 'It takes in a row or a mask that was sent earlier')], max_length=10),
        ),
        migrations.AlterField(
            model_name='upload',
            name='step',
            field=models.CharField(choices=[('receiving', 'Receiving'), ('reading', 'Reading'), ('previewed', 'Awaiting confirmation'), ('applying', 'Applying'), ('applied', 'Applied'), ('abandoned', 'Abandoned'), ('undone', 'Undone')], default='receiving', max_length=9),
        ),
        migrations.AlterField(
            model_name='uploaditem',
            name='kind',
            field=models.CharField(choices=[('archive', 'Archive'), ('image', 'Image'), ('mask', 'Mask'), ('table', 'Table'), ('row', 'Row'), ('grade', 'Grade'), ('withdrawal', 'Withdrawal'), ('annotation', 'Annotation'), ('other', 'Other')], max_length=10),
        ),
        migrations.AlterField(
            model_name='uploaditem',
            name='row',
            field=models.PositiveIntegerField(help_text="0 for the details that a photo's path gives.", null=True),
        ),
        migrations.AlterField(
            model_name='waiting',
            name='name_key',
            field=models.CharField(help_text='For a row with no image, `patient/ID` or `lesion/ID`.', max_length=255),
        ),
        migrations.AddIndex(
            model_name='image',
            index=models.Index(fields=['study', 'site', 'rejected', 'retired', 'diagnosis'], name='studies_ima_study_i_e466ca_idx'),
        ),
        migrations.AddIndex(
            model_name='image',
            index=models.Index(condition=models.Q(('colors__in', ('misread', 'no-photo'))), fields=['study'], name='image_misread'),
        ),
        migrations.AddConstraint(
            model_name='embedding',
            constraint=models.UniqueConstraint(models.F('border'), models.F('pixel_hash'), models.F('model'), name='embedding_once'),
        ),
        migrations.AddField(
            model_name='change',
            name='border',
            field=models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, related_name='changes', to='studies.border'),
        ),
        migrations.AddField(
            model_name='change',
            name='image',
            field=models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, related_name='changes', to='studies.image'),
        ),
        migrations.AddField(
            model_name='change',
            name='lesion',
            field=models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, related_name='changes', to='studies.lesion'),
        ),
        migrations.AddField(
            model_name='change',
            name='patient',
            field=models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, related_name='changes', to='studies.patient'),
        ),
        migrations.AddField(
            model_name='change',
            name='site',
            field=models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, related_name='changes', to='studies.site'),
        ),
        migrations.AddField(
            model_name='change',
            name='upload',
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='changes', to='studies.upload'),
        ),
    ]
