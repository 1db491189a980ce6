from django.db import models

from studies.models.border import Border
from studies.models.image import Image
from studies.models.schemas import SchemaField


class Measurement(models.Model):
    """One set of measurements of one image, within one border."""

    image = models.ForeignKey(Image, models.CASCADE, related_name="measurements")
    border = models.ForeignKey(Border, models.CASCADE, related_name="measurements")
    pixel_hash = models.CharField(max_length=64)
    source = models.CharField(max_length=60, help_text="The set's name, and a hash of its version and its names.")
    values = SchemaField(list[float | None], help_text="In the order of the set's names.")

    class Meta:
        constraints = [models.UniqueConstraint("border", "pixel_hash", "source", name="measurement_once")]
