from django.contrib.auth.models import User
from django.db import models
from django.utils import timezone

from studies.models.image import Image
from studies.models.study import Study


class Clearance(models.Model):
    """A person has looked at the photo for a face, a name label or a tattoo."""

    image = models.OneToOneField(Image, models.CASCADE, related_name="clearance")
    cleared = models.BooleanField(help_text="Whether it may be published.")
    user = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    at = models.DateTimeField(default=timezone.now)


class Release(models.Model):
    """A data set that was downloaded to be published. It stays when its cohort is deleted."""

    study = models.ForeignKey(Study, models.CASCADE, related_name="releases")
    name = models.CharField(max_length=80)
    cohort_name = models.CharField(max_length=60)
    digest = models.CharField(max_length=64, help_text="Of its new ids, so that the same download is one release.")
    created_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint("study", "name", name="release_name_unique_in_study")]

    def __str__(self) -> str:
        return self.name


class ReleasedImage(models.Model):
    """By code, so that the public copy can be traced after the image has been erased."""

    release = models.ForeignKey(Release, models.CASCADE, related_name="images")
    code = models.CharField(max_length=13, db_index=True)
    public_id = models.CharField(max_length=20)
