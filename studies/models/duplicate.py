from django.db import models
from django.db.models import F, Q

from studies.models.image import Image


class Signature(models.Model):
    """An image's keypoints, for the near-duplicate search."""

    image = models.OneToOneField(Image, models.CASCADE, related_name="signature")
    keypoints = models.BinaryField()
    entries = models.BinaryField(help_text="The keypoints as the index files them.")
    searched = models.BooleanField(default=False)


class DuplicatePair(models.Model):
    """Two images that may show one lesion. Unless dismissed, they stay on one side of every new split."""

    class Verdict(models.TextChoices):
        FLAGGED = "flagged"
        CONFIRMED = "confirmed"
        DISMISSED = "dismissed"

    first = models.ForeignKey(Image, models.CASCADE, related_name="+")
    second = models.ForeignKey(Image, models.CASCADE, related_name="+")
    matches = models.PositiveIntegerField(help_text="Keypoints that agree with one affine map.")
    verdict = models.CharField(max_length=9, choices=Verdict, default=Verdict.FLAGGED)

    class Meta:
        constraints = [
            models.UniqueConstraint("first", "second", name="pair_once"),
            models.CheckConstraint(condition=Q(first__lt=F("second")), name="pair_in_order"),
        ]
