from django.db import models
from django.utils import timezone

from studies.models.cohort import Cohort
from studies.models.run import Run
from studies.models.study import Study


class Summary(models.Model):
    """Something that a page shows and that takes long to work out. It can be deleted at any time."""

    study = models.ForeignKey(Study, models.CASCADE, related_name="summaries")
    cohort = models.ForeignKey(Cohort, models.CASCADE, null=True, related_name="+")
    run = models.ForeignKey(Run, models.CASCADE, null=True, related_name="+")
    key = models.CharField(max_length=300)
    stamp = models.CharField(max_length=300, help_text="What it was worked out from. It is outdated when that changes.")
    data = models.BinaryField()
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        verbose_name_plural = "summaries"
        constraints = [models.UniqueConstraint("study", "key", name="summary_once")]
