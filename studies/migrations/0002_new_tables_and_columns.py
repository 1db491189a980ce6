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
        ('studies', '0001_initial'),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
        ('knox', '0009_extend_authtoken_field'),
    ]

    operations = [
        migrations.RunPython(drop_triggers),
        migrations.DeleteModel('Signature'),  # the next duplicate search makes them anew
        migrations.CreateModel(
            name='Access',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('at', models.DateTimeField(default=django.utils.timezone.now)),
                ('actor', models.CharField(db_index=True, max_length=150)),
                ('action', models.CharField(max_length=100)),
                ('subject', models.CharField(blank=True, db_index=True, max_length=13, verbose_name='image')),
            ],
            options={
                'verbose_name_plural': 'accesses',
            },
        ),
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
            name='Clearance',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('cleared', models.BooleanField(help_text='Whether it may be published.')),
                ('at', models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name='Damage',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('file', models.CharField(help_text='`original`, or a rendition.', max_length=20)),
                ('problem', models.CharField(choices=[('missing', 'Missing'), ('damaged', 'Damaged')], max_length=7)),
                ('rebuildable', models.BooleanField(help_text="Whether the image's other files are enough to make it again.")),
            ],
        ),
        migrations.CreateModel(
            name='ErasurePermit',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
            ],
        ),
        migrations.CreateModel(
            name='Leftover',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('keys', models.JSONField()),
                ('holder', models.CharField(blank=True, help_text='The process that is still writing them.', max_length=40)),
                ('held_until', models.DateTimeField(null=True)),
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
            name='Notice',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('kind', models.CharField(choices=[('work', 'Work is waiting for you'), ('run', 'Your run has ended')], max_length=4)),
                ('due_at', models.DateTimeField(default=django.utils.timezone.now, help_text='Empty once it is sent.', null=True)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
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
            name='Release',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(max_length=80)),
                ('cohort_name', models.CharField(max_length=60)),
                ('digest', models.CharField(help_text='Of its new ids, so that the same download is one release.', max_length=64)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name='ReleasedImage',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('code', models.CharField(db_index=True, max_length=13)),
                ('public_id', models.CharField(max_length=20)),
            ],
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
            name='Signature',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('descriptor', models.BinaryField(help_text='Little-endian float16. Zeros, if the image has no pixels left.')),
                ('keypoints', models.BinaryField(help_text='Found when the image first has a close neighbor.', null=True)),
                ('searched', models.BooleanField(default=False)),
            ],
        ),
        migrations.CreateModel(
            name='Submission',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('digest', models.CharField(max_length=64, unique=True)),
                ('reply', models.BinaryField(help_text='Encrypted. Null while the form is being worked on.', null=True)),
                ('created_at', models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name='Summary',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('key', models.CharField(max_length=300)),
                ('stamp', models.CharField(help_text='What it was worked out from. It is outdated when that changes.', max_length=300)),
                ('data', models.BinaryField()),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                'verbose_name_plural': 'summaries',
            },
        ),
        migrations.CreateModel(
            name='TokenDetails',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(blank=True, max_length=60)),
                ('read_only', models.BooleanField(default=False)),
                ('last_used_at', models.DateTimeField(null=True)),
            ],
            options={
                'verbose_name_plural': 'token details',
            },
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
        migrations.CreateModel(
            name='Variable',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(max_length=60)),
                ('label', models.CharField(blank=True, max_length=200)),
                ('type', models.CharField(choices=[('number', 'Number'), ('choice', 'Choice'), ('yes-no', 'Yes or no'), ('date', 'Date'), ('text', 'Text')], max_length=6)),
                ('of', models.CharField(choices=[('image', 'Image'), ('lesion', 'Lesion'), ('patient', 'Patient')], default='image', max_length=7)),
                ('unit', models.CharField(blank=True, max_length=30)),
                ('low', models.FloatField(blank=True, null=True)),
                ('high', models.FloatField(blank=True, null=True)),
                ('choices', models.JSONField(blank=True, default=list)),
                ('codes', models.JSONField(blank=True, default=dict, help_text='What tables write, and what that means.')),
                ('required', models.BooleanField(default=False)),
            ],
        ),
        migrations.RemoveConstraint(
            model_name='border',
            name='border_once_per_algorithm_version',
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
        migrations.RemoveConstraint(
            model_name='job',
            name='job_once',
        ),
        migrations.RemoveIndex(
            model_name='image',
            name='studies_ima_study_i_270127_idx',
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
            model_name='batch',
            name='stage_name',
            field=models.CharField(blank=True, max_length=40),
        ),
        migrations.AddField(
            model_name='border',
            name='file_hash',
            field=models.CharField(blank=True, help_text='Of an imported file that gives this mask by itself.', max_length=64),
        ),
        migrations.AddField(
            model_name='border',
            name='retired',
            field=models.BooleanField(default=False, help_text='Kept only for the cohorts and rounds that have it.'),
        ),
        migrations.AddField(
            model_name='border',
            name='selector_saw_image',
            field=models.BooleanField(default=False, help_text='For `auto`: its selector learned from the image.'),
        ),
        migrations.AddField(
            model_name='cohort',
            name='archived',
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name='cohort',
            name='classes',
            field=models.JSONField(default=list, help_text='Their names. Of two, the first is the positive one.'),
        ),
        migrations.AddField(
            model_name='cohort',
            name='variables',
            field=models.JSONField(default=list, help_text='Those that its members have values of.'),
        ),
        migrations.AddField(
            model_name='cohortmember',
            name='class_number',
            field=models.PositiveSmallIntegerField(help_text="Its place among the cohort's classes.", null=True),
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
            model_name='exclusion',
            name='step',
            field=models.PositiveSmallIntegerField(help_text="Twice its rule's number, plus 1 if it had a value.", null=True),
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
            name='checksum',
            field=models.CharField(blank=True, help_text='Of the renditions, when last seen to be good.', max_length=8),
        ),
        migrations.AddField(
            model_name='image',
            name='colors',
            field=models.CharField(choices=[('right', 'Right'), ('unchecked', 'Unchecked'), ('misread', 'Misread'), ('no-photo', 'No Photo')], default='right', help_text="How its pixels compare with today's reading.", max_length=9),
        ),
        migrations.AddField(
            model_name='image',
            name='doubt',
            field=models.FloatField(editable=False, help_text='How unsure the network is of the border, 0 to 1.', null=True),
        ),
        migrations.AddField(
            model_name='image',
            name='former_pixel_hash',
            field=models.CharField(blank=True, db_index=True, help_text='Before it was renewed.', max_length=64),
        ),
        migrations.AddField(
            model_name='image',
            name='plain_jpeg',
            field=models.BooleanField(default=False, help_text='Its working image is its JPEG data, and no PNG.'),
        ),
        migrations.AddField(
            model_name='image',
            name='rejected_by',
            field=models.ForeignKey(help_text='Whose contributor rejected it. Empty: an owner.', null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='+', to='studies.site'),
        ),
        migrations.AddField(
            model_name='image',
            name='retired',
            field=models.BooleanField(default=False, help_text='Kept only for the cohorts and rounds that have it.'),
        ),
        migrations.AddField(
            model_name='image',
            name='values',
            field=models.JSONField(default=dict, help_text='Of its other variables. Dates and texts can identify a person.'),
        ),
        migrations.AddField(
            model_name='invitation',
            name='email',
            field=models.EmailField(blank=True, help_text='Where the link was sent, if it was shown nowhere else.', max_length=254),
        ),
        migrations.AddField(
            model_name='invitation',
            name='ends_on',
            field=models.DateField(help_text="The role's last day.", null=True),
        ),
        migrations.AddField(
            model_name='job',
            name='stage_name',
            field=models.CharField(blank=True, max_length=40),
        ),
        migrations.AddField(
            model_name='lesion',
            name='id_key',
            field=models.CharField(default='', editable=False, max_length=600),
        ),
        migrations.AddField(
            model_name='lesion',
            name='values',
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name='membership',
            name='ends_on',
            field=models.DateField(blank=True, help_text="The role's last day.", null=True),
        ),
        migrations.AddField(
            model_name='patient',
            name='id_key',
            field=models.CharField(default='', editable=False, max_length=600),
        ),
        migrations.AddField(
            model_name='patient',
            name='values',
            field=models.JSONField(default=dict),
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
            model_name='run',
            name='headline_high',
            field=models.FloatField(null=True),
        ),
        migrations.AddField(
            model_name='run',
            name='headline_low',
            field=models.FloatField(help_text='Of its 95% interval.', null=True),
        ),
        migrations.AddField(
            model_name='run',
            name='method_record',
            field=models.JSONField(default=dict),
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
            model_name='split',
            name='validation',
            field=models.JSONField(default=list, help_text='Image codes.'),
        ),
        migrations.AddField(
            model_name='study',
            name='target',
            field=models.PositiveIntegerField(blank=True, help_text='How many images the study aims for.', null=True),
        ),
        migrations.AddField(
            model_name='upload',
            name='answers',
            field=models.CharField(blank=True, help_text="The round that its readers' answers go to.", max_length=60),
        ),
        migrations.AddField(
            model_name='upload',
            name='folder',
            field=models.CharField(default='', help_text="Its files have made-up names there, and no other's are.", max_length=80),
            preserve_default=False,
        ),
        migrations.AddField(
            model_name='upload',
            name='holder',
            field=models.CharField(blank=True, help_text='The command that is sending it, if one is.', max_length=40),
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
            name='new_variables',
            field=models.JSONField(default=list, help_text='They are made when it is confirmed.'),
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
            name='erased',
            field=models.BooleanField(default=False, help_text='Refused, and nothing of it may be kept.'),
        ),
        migrations.AddField(
            model_name='uploaditem',
            name='file_hash',
            field=models.CharField(blank=True, max_length=64),
        ),
        migrations.AddField(
            model_name='uploaditem',
            name='flag',
            field=models.CharField(blank=True, choices=[('litter', 'A file that an operating system left'), ('overwrites', 'It would change a stored value'), ('leftovers', 'It takes in a row or a mask that was sent earlier')], max_length=10),
        ),
        migrations.AddField(
            model_name='uploaditem',
            name='lesion_id',
            field=models.CharField(blank=True, max_length=200),
        ),
        migrations.AddField(
            model_name='uploaditem',
            name='look',
            field=models.BinaryField(help_text='What the network saw in a photo: see `studies.images.looks`.', null=True),
        ),
        migrations.AddField(
            model_name='uploaditem',
            name='name_fingerprint',
            field=models.CharField(blank=True, help_text='For that tombstone, once confirmed.', max_length=32),
        ),
        migrations.AddField(
            model_name='uploaditem',
            name='table',
            field=models.BinaryField(help_text="In place of a table's file: its rows, less the erased ones.", null=True),
        ),
        migrations.AddField(
            model_name='uploaditem',
            name='table_item',
            field=models.PositiveBigIntegerField(help_text="For a row, the id of its table's item.", null=True),
        ),
        migrations.AddField(
            model_name='uploaditem',
            name='withdrawal',
            field=models.ForeignKey(help_text='Whose row.', null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='+', to='studies.withdrawal'),
        ),
        migrations.AddField(
            model_name='withdrawal',
            name='glances',
            field=models.JSONField(default=dict, help_text="By a name's keyed hash, 64 bits of how its photo looked."),
        ),
        migrations.AlterField(
            model_name='batch',
            name='kind',
            field=models.CharField(choices=[('preview', 'Upload preview'), ('apply', 'Upload'), ('duplicates', 'Duplicate search'), ('borders', 'Automatic borders'), ('round', 'Cyst candidates'), ('run', 'Run'), ('measure', 'Measurements'), ('train', 'Training'), ('verify', 'File check'), ('repair', 'File repair')], max_length=10),
        ),
        migrations.AlterField(
            model_name='batch',
            name='stage',
            field=models.SmallIntegerField(default=-1, help_text='Its position, for the progress bar.'),
        ),
        migrations.AlterField(
            model_name='cohort',
            name='positive',
            field=models.TextField(blank=True, help_text="For two classes of diagnoses: paths in ISIC's tree, joined by `|`."),
        ),
        migrations.AlterField(
            model_name='cohortmember',
            name='border',
            field=models.ForeignKey(null=True, on_delete=django.db.models.deletion.RESTRICT, related_name='+', to='studies.border'),
        ),
        migrations.AlterField(
            model_name='cohortmember',
            name='label',
            field=models.BooleanField(help_text='Of two classes, whether it is the positive one.', null=True),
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
            model_name='featureresult',
            name='candidates',
            field=models.BinaryField(help_text='A row of float64 features for each thing found in the image.', null=True),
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
            model_name='image',
            name='original_hash',
            field=models.CharField(db_index=True, max_length=64),
        ),
        migrations.AlterField(
            model_name='job',
            name='stage',
            field=models.PositiveSmallIntegerField(help_text='Its position when the job was made.'),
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
            model_name='auditevent',
            index=models.Index(fields=['study', 'action'], name='studies_aud_study_i_7dd30b_idx'),
        ),
        migrations.AddIndex(
            model_name='border',
            index=models.Index(fields=['name'], name='studies_bor_name_14a6db_idx'),
        ),
        migrations.AddIndex(
            model_name='border',
            index=models.Index(fields=['file_hash'], name='studies_bor_file_ha_50d073_idx'),
        ),
        migrations.AddIndex(
            model_name='border',
            index=models.Index(condition=models.Q(('source', 'drawn')), fields=['image'], name='border_drawn'),
        ),
        migrations.AddIndex(
            model_name='exclusion',
            index=models.Index(fields=['cohort', 'reason', 'code'], name='studies_exc_cohort__7bcc44_idx'),
        ),
        migrations.AddIndex(
            model_name='image',
            index=models.Index(fields=['study', 'code', 'site', 'rejected', 'retired'], name='studies_ima_study_i_18bc19_idx'),
        ),
        migrations.AddIndex(
            model_name='image',
            index=models.Index(condition=models.Q(('border', None)), fields=['study', '-doubt', 'code'], name='image_least_sure'),
        ),
        migrations.AddIndex(
            model_name='image',
            index=models.Index(condition=models.Q(('doubt', None)), fields=['study'], name='image_not_looked_at'),
        ),
        migrations.AddIndex(
            model_name='image',
            index=models.Index(fields=['study', 'site', 'rejected', 'retired', 'diagnosis'], name='studies_ima_study_i_e466ca_idx'),
        ),
        migrations.AddIndex(
            model_name='image',
            index=models.Index(condition=models.Q(('rejected', ''), _negated=True), fields=['study'], name='image_rejected'),
        ),
        migrations.AddIndex(
            model_name='image',
            index=models.Index(fields=['study', 'colors'], name='studies_ima_study_i_e2a8b7_idx'),
        ),
        migrations.AddIndex(
            model_name='lesion',
            index=models.Index(fields=['id_key', 'site'], name='lesion_by_id'),
        ),
        migrations.AddIndex(
            model_name='patient',
            index=models.Index(fields=['id_key', 'site'], name='patient_by_id'),
        ),
        migrations.AddIndex(
            model_name='uploaditem',
            index=models.Index(fields=['upload', 'file_hash'], name='studies_upl_upload__def150_idx'),
        ),
        migrations.AddIndex(
            model_name='uploaditem',
            index=models.Index(fields=['table_item', 'row'], name='studies_upl_table_i_0a3866_idx'),
        ),
        migrations.AddConstraint(
            model_name='border',
            constraint=models.UniqueConstraint(models.F('image'), models.F('name'), models.F('version'), condition=models.Q(('source', 'algorithm'), models.Q(('name__in', ('auto', 'selector-choice')), _negated=True)), name='border_once_per_algorithm_version'),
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
            model_name='access',
            name='study',
            field=models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, related_name='accesses', to='studies.study'),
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
            model_name='clearance',
            name='image',
            field=models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, related_name='clearance', to='studies.image'),
        ),
        migrations.AddField(
            model_name='clearance',
            name='user',
            field=models.ForeignKey(null=True, on_delete=django.db.models.deletion.PROTECT, related_name='+', to=settings.AUTH_USER_MODEL),
        ),
        migrations.AddField(
            model_name='damage',
            name='image',
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='damage', to='studies.image'),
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
            model_name='notice',
            name='study',
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='+', to='studies.study'),
        ),
        migrations.AddField(
            model_name='notice',
            name='user',
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='+', to=settings.AUTH_USER_MODEL),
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
            model_name='release',
            name='created_by',
            field=models.ForeignKey(null=True, on_delete=django.db.models.deletion.PROTECT, related_name='+', to=settings.AUTH_USER_MODEL),
        ),
        migrations.AddField(
            model_name='release',
            name='study',
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='releases', to='studies.study'),
        ),
        migrations.AddField(
            model_name='releasedimage',
            name='release',
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='images', to='studies.release'),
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
            model_name='signature',
            name='image',
            field=models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, related_name='signature', to='studies.image'),
        ),
        migrations.AddField(
            model_name='signature',
            name='study',
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='signatures', to='studies.study'),
        ),
        migrations.AddField(
            model_name='summary',
            name='cohort',
            field=models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, related_name='+', to='studies.cohort'),
        ),
        migrations.AddField(
            model_name='summary',
            name='run',
            field=models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, related_name='+', to='studies.run'),
        ),
        migrations.AddField(
            model_name='summary',
            name='study',
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='summaries', to='studies.study'),
        ),
        migrations.AddField(
            model_name='tokendetails',
            name='token',
            field=models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, related_name='details', to=settings.KNOX_TOKEN_MODEL),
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
        migrations.AddField(
            model_name='variable',
            name='study',
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='variables', to='studies.study'),
        ),
        migrations.AddConstraint(
            model_name='damage',
            constraint=models.UniqueConstraint(models.F('image'), models.F('file'), name='damage_once'),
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
            model_name='release',
            constraint=models.UniqueConstraint(models.F('study'), models.F('name'), name='release_name_unique_in_study'),
        ),
        migrations.AddIndex(
            model_name='signature',
            index=models.Index(fields=['study', 'id'], name='studies_sig_study_i_b4c2e3_idx'),
        ),
        migrations.AddIndex(
            model_name='signature',
            index=models.Index(fields=['study', 'searched'], name='studies_sig_study_i_04bb27_idx'),
        ),
        migrations.AddConstraint(
            model_name='summary',
            constraint=models.UniqueConstraint(models.F('study'), models.F('key'), name='summary_once'),
        ),
        migrations.AddConstraint(
            model_name='trainedmodel',
            constraint=models.UniqueConstraint(models.F('study'), models.F('name'), models.F('version'), name='model_version_once'),
        ),
        migrations.AddConstraint(
            model_name='variable',
            constraint=models.UniqueConstraint(models.F('study'), models.F('name'), name='variable_name_unique_in_study'),
        ),
    ]
