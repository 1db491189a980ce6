import django.db.models.deletion
import django.utils.timezone
import uuid
from django.conf import settings
from django.db import migrations, models


def drop_triggers(apps, schema_editor):
    """They stand in the way of changing the table, and are installed anew after the last migration."""
    table = " ON studies_grade" if schema_editor.connection.vendor == "postgresql" else ""
    schema_editor.execute(f"DROP TRIGGER IF EXISTS studies_grade_frozen{table}")


class Migration(migrations.Migration):

    dependencies = [
        ('studies', '0010_counting_index'),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.RunPython(drop_triggers),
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
        migrations.CreateModel(
            name='Measurement',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('pixel_hash', models.CharField(max_length=64)),
                ('source', models.CharField(help_text="The set's name, and a hash of its version and its names.", max_length=60)),
                ('values', models.JSONField(help_text="In the order of the set's names.")),
            ],
        ),
        migrations.CreateModel(
            name='Questionnaire',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.SlugField(max_length=60)),
                ('content', models.JSONField()),
                ('revision', models.PositiveIntegerField(default=1)),
            ],
            options={
                'verbose_name': 'form',
            },
        ),
        migrations.CreateModel(
            name='SendBack',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('note', models.CharField(max_length=400)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name='TrainedModel',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.SlugField(max_length=60)),
                ('version', models.PositiveIntegerField()),
                ('method', models.CharField(max_length=30)),
                ('parameters', models.JSONField()),
                ('inputs', models.JSONField(default=dict, help_text='By member, what is pinned until it is trained.')),
                ('card', models.JSONField(null=True)),
                ('data', models.BinaryField(help_text='An .npz file. Null until it is trained, and once it is erased.', null=True)),
                ('digest', models.CharField(blank=True, help_text='Of its card and its arrays.', max_length=64)),
                ('withdrawn', models.PositiveIntegerField(default=0, help_text='Its images erased since, on withdrawn consent.')),
                ('archived', models.BooleanField(default=False)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                'verbose_name': 'model',
            },
        ),
        migrations.RemoveConstraint(
            model_name='consensus',
            name='one_current_consensus',
        ),
        migrations.RemoveConstraint(
            model_name='embedding',
            name='embedding_once',
        ),
        migrations.RemoveConstraint(
            model_name='grade',
            name='one_current_grade',
        ),
        migrations.RemoveConstraint(
            model_name='grade',
            name='grade_value_known',
        ),
        migrations.RemoveIndex(
            model_name='image',
            name='studies_ima_study_i_8844c3_idx',
        ),
        migrations.AddField(
            model_name='assignment',
            name='answered_at',
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name='assignment',
            name='sitting',
            field=models.PositiveSmallIntegerField(default=0, help_text='A reader has one for each arm, in their order.'),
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
            model_name='consensus',
            name='question',
            field=models.CharField(default='', max_length=50),
        ),
        migrations.AddField(
            model_name='embedding',
            name='pixel_hash',
            field=models.CharField(default='', max_length=64),
        ),
        migrations.AddField(
            model_name='grade',
            name='clicked',
            field=models.BooleanField(default=False, help_text='A cyst that was marked by a click in the photo.'),
        ),
        migrations.AddField(
            model_name='grade',
            name='mask',
            field=models.BinaryField(help_text='What a mark covers, as a 1-bit PNG.', null=True),
        ),
        migrations.AddField(
            model_name='grade',
            name='question',
            field=models.CharField(blank=True, max_length=50),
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
            model_name='round',
            name='closed',
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name='rounditem',
            name='aids',
            field=models.JSONField(default=list, help_text='What is shown with it, as titles and values.'),
        ),
        migrations.AddField(
            model_name='rounditem',
            name='arm',
            field=models.CharField(blank=True, max_length=40),
        ),
        migrations.AddField(
            model_name='rounditem',
            name='beside',
            field=models.ForeignKey(help_text='A clinical photo.', null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='+', to='studies.image'),
        ),
        migrations.AddField(
            model_name='rounditem',
            name='feedback',
            field=models.CharField(blank=True, help_text='Shown once a practice case is answered.', max_length=400),
        ),
        migrations.AddField(
            model_name='rounditem',
            name='purpose',
            field=models.CharField(choices=[('case', 'Case'), ('practice', 'Practice'), ('repeat', 'Repeat')], default='case', max_length=8),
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
            name='answers',
            field=models.CharField(blank=True, help_text="The round that its readers' answers go to.", max_length=60),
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
            name='new_questions',
            field=models.JSONField(default=list, help_text='What their columns seem to ask.'),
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
            model_name='batch',
            name='kind',
            field=models.CharField(choices=[('preview', 'Upload preview'), ('apply', 'Upload'), ('duplicates', 'Duplicate search'), ('borders', 'Automatic borders'), ('round', 'Cyst candidates'), ('run', 'Run'), ('measure', 'Measurements'), ('train', 'Training'), ('verify', 'File check'), ('repair', 'File repair')], max_length=10),
        ),
        migrations.AlterField(
            model_name='consensus',
            name='adjudicator',
            field=models.ForeignKey(help_text='Empty: they agreed.', null=True, on_delete=django.db.models.deletion.PROTECT, related_name='+', to=settings.AUTH_USER_MODEL),
        ),
        migrations.AlterField(
            model_name='consensus',
            name='value',
            field=models.TextField(),
        ),
        migrations.AlterField(
            model_name='grade',
            name='request_id',
            field=models.UUIDField(default=uuid.uuid4, help_text='Makes a repeated request harmless.'),
        ),
        migrations.AlterField(
            model_name='grade',
            name='seconds',
            field=models.FloatField(help_text='For the whole item, on its first answer.', null=True),
        ),
        migrations.AlterField(
            model_name='grade',
            name='value',
            field=models.TextField(blank=True),
        ),
        migrations.AlterField(
            model_name='round',
            name='kind',
            field=models.CharField(choices=[('form', 'Reader study'), ('borders', 'Grade borders'), ('cysts', 'Mark cysts'), ('drawing', 'Draw borders')], max_length=7),
        ),
        migrations.AlterField(
            model_name='upload',
            name='step',
            field=models.CharField(choices=[('receiving', 'Receiving'), ('reading', 'Reading'), ('previewed', 'Awaiting confirmation'), ('applying', 'Applying'), ('applied', 'Applied'), ('abandoned', 'Abandoned'), ('undone', 'Undone')], default='receiving', max_length=9),
        ),
        migrations.AlterField(
            model_name='uploaditem',
            name='kind',
            field=models.CharField(choices=[('archive', 'Archive'), ('image', 'Image'), ('mask', 'Mask'), ('table', 'Table'), ('row', 'Row'), ('grade', 'Grade'), ('answer', 'Answer'), ('withdrawal', 'Withdrawal'), ('annotation', 'Annotation'), ('other', 'Other')], max_length=10),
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
            model_name='consensus',
            constraint=models.UniqueConstraint(models.F('item'), models.F('question'), condition=models.Q(('current', True)), name='one_current_outcome'),
        ),
        migrations.AddConstraint(
            model_name='embedding',
            constraint=models.UniqueConstraint(models.F('border'), models.F('pixel_hash'), models.F('model'), name='embedding_once'),
        ),
        migrations.AddConstraint(
            model_name='grade',
            constraint=models.UniqueConstraint(models.F('request_id'), models.F('question'), name='answer_once_in_request'),
        ),
        migrations.AddConstraint(
            model_name='grade',
            constraint=models.UniqueConstraint(models.F('item'), models.F('grader'), models.F('adjudication'), models.F('question'), condition=models.Q(('current', True)), name='one_current_answer'),
        ),
        migrations.AddConstraint(
            model_name='grade',
            constraint=models.CheckConstraint(condition=models.Q(('current', True), ('value', ''), _negated=True), name='current_answer_has_value'),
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
        migrations.AddField(
            model_name='measurement',
            name='border',
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='measurements', to='studies.border'),
        ),
        migrations.AddField(
            model_name='measurement',
            name='image',
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='measurements', to='studies.image'),
        ),
        migrations.AddField(
            model_name='questionnaire',
            name='study',
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='forms', to='studies.study'),
        ),
        migrations.AddField(
            model_name='round',
            name='form',
            field=models.ForeignKey(help_text='Other kinds have a ready form.', null=True, on_delete=django.db.models.deletion.RESTRICT, related_name='rounds', to='studies.questionnaire'),
        ),
        migrations.AddField(
            model_name='sendback',
            name='border',
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='sent_back', to='studies.border'),
        ),
        migrations.AddField(
            model_name='sendback',
            name='user',
            field=models.ForeignKey(help_text="Empty: a round's consensus.", null=True, on_delete=django.db.models.deletion.PROTECT, related_name='+', to=settings.AUTH_USER_MODEL),
        ),
        migrations.AddField(
            model_name='trainedmodel',
            name='batch',
            field=models.OneToOneField(null=True, on_delete=django.db.models.deletion.RESTRICT, related_name='trained_model', to='studies.batch'),
        ),
        migrations.AddField(
            model_name='trainedmodel',
            name='cohort',
            field=models.ForeignKey(null=True, on_delete=django.db.models.deletion.RESTRICT, related_name='trained_models', to='studies.cohort'),
        ),
        migrations.AddField(
            model_name='trainedmodel',
            name='created_by',
            field=models.ForeignKey(null=True, on_delete=django.db.models.deletion.PROTECT, related_name='+', to=settings.AUTH_USER_MODEL),
        ),
        migrations.AddField(
            model_name='trainedmodel',
            name='study',
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='trained_models', to='studies.study'),
        ),
        migrations.AddConstraint(
            model_name='measurement',
            constraint=models.UniqueConstraint(models.F('border'), models.F('pixel_hash'), models.F('source'), name='measurement_once'),
        ),
        migrations.AddConstraint(
            model_name='questionnaire',
            constraint=models.UniqueConstraint(models.F('study'), models.F('name'), name='form_name_unique_in_study'),
        ),
        migrations.AddConstraint(
            model_name='trainedmodel',
            constraint=models.UniqueConstraint(models.F('study'), models.F('name'), models.F('version'), name='model_version_once'),
        ),
    ]
