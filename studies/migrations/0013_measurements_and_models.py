import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('studies', '0012_earlier_uploads'),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AlterField(
            model_name='batch',
            name='kind',
            field=models.CharField(choices=[('preview', 'Upload preview'), ('apply', 'Upload'), ('duplicates', 'Duplicate search'), ('borders', 'Automatic borders'), ('round', 'Cyst candidates'), ('run', 'Run'), ('measure', 'Measurements'), ('train', 'Training'), ('verify', 'File check'), ('repair', 'File repair')], max_length=10),
        ),
        migrations.CreateModel(
            name='Measurement',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('pixel_hash', models.CharField(max_length=64)),
                ('source', models.CharField(help_text="The set's name, and a hash of its version and its names.", max_length=60)),
                ('values', models.JSONField(help_text="In the order of the set's names.")),
                ('border', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='measurements', to='studies.border')),
                ('image', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='measurements', to='studies.image')),
            ],
            options={
                'constraints': [models.UniqueConstraint(models.F('border'), models.F('pixel_hash'), models.F('source'), name='measurement_once')],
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
                ('batch', models.OneToOneField(null=True, on_delete=django.db.models.deletion.RESTRICT, related_name='trained_model', to='studies.batch')),
                ('cohort', models.ForeignKey(null=True, on_delete=django.db.models.deletion.RESTRICT, related_name='trained_models', to='studies.cohort')),
                ('created_by', models.ForeignKey(null=True, on_delete=django.db.models.deletion.PROTECT, related_name='+', to=settings.AUTH_USER_MODEL)),
                ('study', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='trained_models', to='studies.study')),
            ],
            options={
                'verbose_name': 'model',
                'constraints': [models.UniqueConstraint(models.F('study'), models.F('name'), models.F('version'), name='model_version_once')],
            },
        ),
    ]
