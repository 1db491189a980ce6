from django.db import models

from studies.models.image import Image
from studies.models.schemas import SchemaField


class Leftover(models.Model):
    """Stored files that perhaps no row needs. `studies.core.leftovers` deletes those that none does."""

    keys = SchemaField(list[str])
    holder = models.CharField(max_length=40, blank=True, help_text="The process that is still writing them.")
    held_until = models.DateTimeField(null=True)


class Damage(models.Model):
    """One of an image's files that was found bad, and has not been repaired."""

    ORIGINAL = "original"

    class Problem(models.TextChoices):
        MISSING = "missing"
        DAMAGED = "damaged"

    image = models.ForeignKey(Image, models.CASCADE, related_name="damage")
    file = models.CharField(max_length=20, help_text="`original`, or a rendition.")
    problem = models.CharField(max_length=7, choices=Problem)
    rebuildable = models.BooleanField(help_text="Whether the image's other files are enough to make it again.")

    class Meta:
        constraints = [models.UniqueConstraint("image", "file", name="damage_once")]

    def __str__(self) -> str:
        return f"{self.image}: {self.file} is {self.problem}"
