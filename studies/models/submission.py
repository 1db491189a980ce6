from django.db import models
from django.utils import timezone


class Submission(models.Model):
    """A form that has been sent, so that sending it again does nothing more."""

    digest = models.CharField(max_length=64, unique=True)
    reply = models.BinaryField(null=True, help_text="Encrypted. Null while the form is being worked on.")
    created_at = models.DateTimeField(default=timezone.now, db_index=True)
