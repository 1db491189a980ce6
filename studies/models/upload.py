from typing import Any

from django.contrib.auth.models import User
from django.db import models
from django.urls import reverse
from django.utils import timezone

from studies.models import schemas
from studies.models.audit import Withdrawal
from studies.models.border import Border
from studies.models.image import Image
from studies.models.job import Batch
from studies.models.schemas import SchemaField
from studies.models.study import Site, Study


class Upload(models.Model):
    class Step(models.TextChoices):
        RECEIVING = "receiving"
        READING = "reading"
        PREVIEWED = "previewed", "Awaiting confirmation"
        APPLYING = "applying"
        APPLIED = "applied"
        ABANDONED = "abandoned"

    UNCONFIRMED = (Step.RECEIVING, Step.READING, Step.PREVIEWED)
    OPEN = (*UNCONFIRMED, Step.APPLYING)

    class MaskFrame(models.TextChoices):
        UPRIGHT = "upright", "Upright, as a photo viewer shows it"
        STORED = "stored", "As the camera stored it, before rotation"

    study = models.ForeignKey(Study, models.CASCADE, related_name="uploads")
    site = models.ForeignKey(Site, models.CASCADE, null=True, help_text="Empty: from the table, else the default site.")
    borders = models.CharField(max_length=60, default=Border.MANUAL)
    mask_frame = models.CharField(max_length=7, choices=MaskFrame, blank=True)
    column_map = SchemaField(
        dict[str, str], default=dict, help_text="The uploader's column names, and the fields they fill."
    )
    unknown_columns = SchemaField(list[str], default=list)
    new_variables = SchemaField(list[schemas.Definition], default=list, help_text="They are made when it is confirmed.")
    step = models.CharField(max_length=9, choices=Step, default=Step.RECEIVING)
    folder = models.CharField(max_length=80, help_text="Its files have made-up names there, and no other's are.")
    holder = models.CharField(max_length=40, blank=True, help_text="The command that is sending it, if one is.")
    batch = models.OneToOneField(Batch, models.RESTRICT, null=True, related_name="upload")
    created_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"Upload {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("upload", args=[self.study.slug, self.pk])

    @property
    def open(self) -> bool:
        return self.step in self.OPEN


class UploadItem(models.Model):
    """One file or table row of an upload, and what became of it."""

    class Kind(models.TextChoices):
        ARCHIVE = "archive"
        IMAGE = "image"
        MASK = "mask"
        TABLE = "table"
        ROW = "row"
        GRADE = "grade"
        WITHDRAWAL = "withdrawal"
        OTHER = "other"

    class Outcome(models.TextChoices):
        REFUSED = "refused"
        CHANGED = "changed"
        WAITING = "waiting"
        ADDED = "added"
        UNCHANGED = "unchanged"
        READ = "read"
        IGNORED = "ignored"

    upload = models.ForeignKey(Upload, models.CASCADE, related_name="items")
    kind = models.CharField(max_length=10, choices=Kind)
    path = models.CharField(max_length=1000)
    row = models.PositiveIntegerField(null=True)
    table_item = models.PositiveBigIntegerField(null=True, help_text="For a row, the id of its table's item.")
    name = models.CharField(max_length=255, blank=True)
    name_key = models.CharField(max_length=255, blank=True)
    site_name = models.CharField(max_length=100, blank=True, help_text="Empty where the site cannot be told.")
    outcome = models.CharField(max_length=9, choices=Outcome, blank=True)
    message = models.TextField(blank=True)
    image = models.ForeignKey(Image, models.CASCADE, null=True, related_name="+")
    patient_id = models.CharField(max_length=200, blank=True, help_text="So that erasure finds refused rows too.")
    lesion_id = models.CharField(max_length=200, blank=True)
    erased = models.BooleanField(default=False, help_text="Refused, and nothing of it may be kept.")

    # Held until the upload is applied or abandoned.
    file = models.CharField(max_length=120, blank=True, db_index=True)
    file_hash = models.CharField(max_length=64, blank=True)
    table = models.BinaryField(null=True, help_text="In place of a table's file: its rows, less the erased ones.")
    withdrawal = models.ForeignKey(Withdrawal, models.SET_NULL, null=True, related_name="+", help_text="Whose row.")
    name_fingerprint = models.CharField(max_length=32, blank=True, help_text="For that tombstone, once confirmed.")
    pixel_hash = models.CharField(max_length=64, blank=True, db_index=True)
    content: Any = SchemaField(schemas.ItemContent, null=True, help_text="What was read; null if it could not be.")
    mask = models.BinaryField(null=True)

    class Meta:
        indexes = [models.Index(fields=["upload", "name_key"])]

    def report(self, outcome: str, message: str = "") -> None:
        self.outcome, self.message = outcome, message


class Waiting(models.Model):
    """A table row or a mask whose image has not arrived yet."""

    site = models.ForeignKey(Site, models.CASCADE, related_name="waiting")
    name_key = models.CharField(max_length=255)
    slot = models.CharField(max_length=70, help_text="`row`, or a mask's kind and border name.")
    content = SchemaField(schemas.ItemContent)
    mask = models.BinaryField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint("site", "name_key", "slot", name="waiting_once")]
