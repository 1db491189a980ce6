from django.db import models
from django.utils import timezone

from studies.models.study import Study


class Consent(models.Model):
    """One answer to whether a person's photos may be published. A change is a new row, and the latest one counts."""

    class Answer(models.TextChoices):
        YES = "yes"
        NO = "no"

    study = models.ForeignKey(Study, models.CASCADE, related_name="consents")
    subject = models.CharField(
        max_length=13, db_index=True, help_text="The patient's code. With no patient id, the lesion's or the image's."
    )
    answer = models.CharField(max_length=3, choices=Answer, blank=True, help_text="Empty: none is on record any more.")
    upload = models.ForeignKey("Upload", models.SET_NULL, null=True, related_name="consents")
    created_at = models.DateTimeField(default=timezone.now)
