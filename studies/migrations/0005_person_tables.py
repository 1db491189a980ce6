import django.db.models.deletion
import django.utils.timezone
import studies.models.study
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('studies', '0001_squashed_0004'),
    ]

    operations = [
        migrations.CreateModel(
            name='Consent',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('subject', models.CharField(db_index=True, help_text="The patient's code. With no patient id, the lesion's or the image's.", max_length=13)),
                ('answer', models.CharField(blank=True, choices=[('yes', 'Yes'), ('no', 'No')], help_text='Empty: none is on record any more.', max_length=3)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name='DeletedImage',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('code', models.CharField(max_length=13, unique=True)),
                ('pixel_hash', models.CharField(db_index=True, max_length=64)),
                ('refused', models.BooleanField(default=False, help_text='Its person refuses publication.')),
            ],
        ),
        migrations.CreateModel(
            name='FormerPlace',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name_key', models.CharField(blank=True, help_text='Its name at that site.', max_length=255)),
                ('left_at', models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name='LesionId',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('source_id', models.CharField(blank=True, max_length=200)),
                ('key', models.CharField(help_text='A keyed hash of the id, by which it is looked up.', max_length=32)),
            ],
            options={
                'abstract': False,
            },
        ),
        migrations.CreateModel(
            name='PatientId',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('source_id', models.CharField(blank=True, max_length=200)),
                ('key', models.CharField(help_text='A keyed hash of the id, by which it is looked up.', max_length=32)),
            ],
            options={
                'abstract': False,
            },
        ),
        migrations.CreateModel(
            name='TakeDown',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('reason', models.CharField(choices=[('withdrawn', 'The patient has withdrawn consent'), ('refused', 'The patient refuses publication'), ('rejected', 'The photo was rejected'), ('held-back', 'The photo was held back')], max_length=9)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('done_at', models.DateTimeField(null=True)),
                ('done_by', models.CharField(blank=True, max_length=150)),
            ],
        ),
        migrations.AddField(
            model_name='lesion',
            name='former_codes',
            field=models.JSONField(default=list, help_text='Of the records that were joined into this one.'),
        ),
        migrations.AddField(
            model_name='patient',
            name='former_codes',
            field=models.JSONField(default=list, help_text='Of the records that were joined into this one.'),
        ),
        migrations.AddField(
            model_name='lesion',
            name='pooled',
            field=models.BooleanField(default=False, help_text='One table listed its id under several sites, so those records may be one.'),
        ),
        migrations.AddField(
            model_name='lesion',
            name='study',
            field=models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, related_name='%(class)ss', to='studies.study'),
        ),
        migrations.AddField(
            model_name='patient',
            name='pooled',
            field=models.BooleanField(default=False, help_text='One table listed its id under several sites, so those records may be one.'),
        ),
        migrations.AddField(
            model_name='patient',
            name='study',
            field=models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, related_name='%(class)ss', to='studies.study'),
        ),
        migrations.AddField(
            model_name='releasedimage',
            name='diagnosis',
            field=models.CharField(help_text='As published. Null if erased or not known.', max_length=400, null=True),
        ),
        migrations.AddField(
            model_name='releasedimage',
            name='license',
            field=models.CharField(blank=True, help_text='As published. Empty if erased or not known.', max_length=100),
        ),
        migrations.AddField(
            model_name='site',
            name='lineage',
            field=models.JSONField(default=studies.models.study.new_lineage, editable=False, help_text='A token for it and for each site merged into it. They identify it in a backup, whatever its name.'),
        ),
        migrations.AddField(
            model_name='uploaditem',
            name='refuses_publication',
            field=models.BooleanField(default=False, help_text='Its “no” counts even if the row is refused.'),
        ),
        migrations.AddField(
            model_name='variable',
            name='consensus_of',
            field=models.CharField(blank=True, help_text='`ROUND/QUESTION`, if it holds a consensus. Contributors do not see it.', max_length=120),
        ),
        migrations.AlterField(
            model_name='change',
            name='patient',
            field=models.ForeignKey(help_text='Also whose a changed image then was.', null=True, on_delete=django.db.models.deletion.CASCADE, related_name='changes', to='studies.patient'),
        ),
        migrations.AlterField(
            model_name='lesion',
            name='patient',
            field=models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, related_name='lesions', to='studies.patient'),
        ),
        migrations.AddField(
            model_name='consent',
            name='study',
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='consents', to='studies.study'),
        ),
        migrations.AddField(
            model_name='consent',
            name='upload',
            field=models.ForeignKey(null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='consents', to='studies.upload'),
        ),
        migrations.AddField(
            model_name='deletedimage',
            name='lesion',
            field=models.ForeignKey(null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='deleted_images', to='studies.lesion'),
        ),
        migrations.AddField(
            model_name='deletedimage',
            name='patient',
            field=models.ForeignKey(null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='deleted_images', to='studies.patient'),
        ),
        migrations.AddField(
            model_name='deletedimage',
            name='site',
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='deleted_images', to='studies.site'),
        ),
        migrations.AddField(
            model_name='formerplace',
            name='image',
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='former_places', to='studies.image'),
        ),
        migrations.AddField(
            model_name='formerplace',
            name='lesion',
            field=models.ForeignKey(null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='former_places', to='studies.lesion'),
        ),
        migrations.AddField(
            model_name='formerplace',
            name='patient',
            field=models.ForeignKey(null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='former_places', to='studies.patient'),
        ),
        migrations.AddField(
            model_name='formerplace',
            name='site',
            field=models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, related_name='former_places', to='studies.site'),
        ),
        migrations.AddField(
            model_name='lesionid',
            name='record',
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='ids', to='studies.lesion'),
        ),
        migrations.AddField(
            model_name='lesionid',
            name='site',
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='%(class)ss', to='studies.site'),
        ),
        migrations.AddField(
            model_name='patientid',
            name='record',
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='ids', to='studies.patient'),
        ),
        migrations.AddField(
            model_name='patientid',
            name='site',
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='%(class)ss', to='studies.site'),
        ),
        migrations.AddField(
            model_name='takedown',
            name='released',
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='take_downs', to='studies.releasedimage'),
        ),
        migrations.AddConstraint(
            model_name='lesionid',
            constraint=models.UniqueConstraint(models.F('key'), models.F('site'), name='lesionid_unique_in_site'),
        ),
        migrations.AddConstraint(
            model_name='patientid',
            constraint=models.UniqueConstraint(models.F('key'), models.F('site'), name='patientid_unique_in_site'),
        ),
        migrations.AddConstraint(
            model_name='takedown',
            constraint=models.UniqueConstraint(models.F('released'), models.F('reason'), condition=models.Q(('done_at', None)), name='one_open_take_down'),
        ),
    ]
