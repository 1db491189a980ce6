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
        ('studies', '0014_refit_unfinished_cysts'),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.RunPython(drop_triggers),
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
        migrations.RemoveConstraint(
            model_name='consensus',
            name='one_current_consensus',
        ),
        migrations.RemoveConstraint(
            model_name='grade',
            name='one_current_grade',
        ),
        migrations.RemoveConstraint(
            model_name='grade',
            name='grade_value_known',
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
            model_name='consensus',
            name='question',
            field=models.CharField(default='', max_length=50),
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
            model_name='upload',
            name='answers',
            field=models.CharField(blank=True, help_text="The round that its readers' answers go to.", max_length=60),
        ),
        migrations.AddField(
            model_name='upload',
            name='new_questions',
            field=models.JSONField(default=list, help_text='What their columns seem to ask.'),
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
            model_name='uploaditem',
            name='kind',
            field=models.CharField(choices=[('archive', 'Archive'), ('image', 'Image'), ('mask', 'Mask'), ('table', 'Table'), ('row', 'Row'), ('grade', 'Grade'), ('answer', 'Answer'), ('withdrawal', 'Withdrawal'), ('annotation', 'Annotation'), ('other', 'Other')], max_length=10),
        ),
        migrations.AddConstraint(
            model_name='consensus',
            constraint=models.UniqueConstraint(models.F('item'), models.F('question'), condition=models.Q(('current', True)), name='one_current_outcome'),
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
        migrations.AddConstraint(
            model_name='questionnaire',
            constraint=models.UniqueConstraint(models.F('study'), models.F('name'), name='form_name_unique_in_study'),
        ),
    ]
