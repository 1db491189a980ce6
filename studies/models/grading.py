import uuid

from django.contrib.auth.models import User
from django.db import models
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from studies.models import codes, schemas
from studies.models.border import Border
from studies.models.image import Image
from studies.models.job import Batch
from studies.models.schemas import SchemaField
from studies.models.study import Study


class Value(models.TextChoices):
    """For a cyst candidate, 2 is a starry cyst, 1 a cloudy one, 0 a mimic and `cannot` unsure."""

    TWO = "2"
    ONE = "1"
    ZERO = "0"
    CANNOT = "cannot"
    WRONG_REFERENCE = "wrong-reference"


NUMERIC = (Value.ZERO, Value.ONE, Value.TWO)
MARK_NAMES: dict[str, str] = {Value.TWO: "starry", Value.ONE: "cloudy", Value.ZERO: "mimic", Value.CANNOT: "unsure"}


class Round(models.Model):
    class Kind(models.TextChoices):
        BORDERS = "borders", "Grade borders"
        CYSTS = "cysts", "Mark cysts"
        DRAWING = "drawing", "Draw borders"

    study = models.ForeignKey(Study, models.CASCADE, related_name="rounds")
    name = models.SlugField(max_length=60)
    kind = models.CharField(max_length=7, choices=Kind)
    graders = models.ManyToManyField(User, related_name="+")
    adjudicator = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    grades_per_item = models.PositiveSmallIntegerField()
    seed = models.PositiveBigIntegerField()
    plan = SchemaField(schemas.RoundPlan, default=dict, help_text="The images and algorithms that the owner chose.")
    batch = models.OneToOneField(Batch, models.RESTRICT, null=True, related_name="round")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [
            models.UniqueConstraint("study", "name", name="round_name_unique_in_study"),
            models.CheckConstraint(condition=Q(grades_per_item__gte=1), name="round_needs_grades"),
        ]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("round", args=[self.study.slug, self.name])


class RoundItem(models.Model):
    """One thing to judge: a distinct candidate mask, a place that may be a cyst, or an image to draw."""

    round = models.ForeignKey(Round, models.CASCADE, related_name="items")
    image = models.ForeignKey(Image, models.CASCADE, related_name="round_items")
    reference = models.ForeignKey(Border, models.CASCADE, null=True, related_name="+")
    candidate = models.ForeignKey(Border, models.CASCADE, null=True, related_name="+")
    methods = SchemaField(list[str], default=list, help_text="Every algorithm that returned this same mask.")
    x = models.PositiveSmallIntegerField(null=True)
    y = models.PositiveSmallIntegerField(null=True)
    added = models.BooleanField(default=False, help_text="A grader clicked here; the detector did not find it.")

    class Meta:
        constraints = [
            models.UniqueConstraint("round", "candidate", "reference", name="item_candidate_once"),
            models.UniqueConstraint("round", "image", "x", "y", name="item_place_once"),
        ]


class Assignment(models.Model):
    """Graders know an item by `token` alone, since ids would give away the order of the algorithms."""

    round = models.ForeignKey(Round, models.CASCADE, related_name="assignments")
    item = models.ForeignKey(RoundItem, models.CASCADE, related_name="assignments")
    grader = models.ForeignKey(User, models.PROTECT, related_name="assignments")
    adjudication = models.BooleanField(default=False)
    token = models.CharField(max_length=32, unique=True, default=codes.token)
    position = models.PositiveBigIntegerField()
    done = models.BooleanField(default=False)

    class Meta:
        indexes = [models.Index(fields=["round", "grader", "done", "position"])]
        constraints = [models.UniqueConstraint("item", "grader", "adjudication", name="assignment_once")]


class Grade(models.Model):
    """A changed grade is a new row, and the old one stops being current. An empty value records an undo."""

    item = models.ForeignKey(RoundItem, models.CASCADE, related_name="grades")
    grader = models.ForeignKey(User, models.PROTECT, related_name="+")
    adjudication = models.BooleanField(default=False)
    value = models.CharField(max_length=15, choices=Value, blank=True)
    current = models.BooleanField(default=True)
    request_id = models.UUIDField(unique=True, default=uuid.uuid4, help_text="Makes a repeated request harmless.")
    seconds = models.FloatField(null=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                "item", "grader", "adjudication", condition=Q(current=True), name="one_current_grade"
            ),
            models.CheckConstraint(
                condition=Q(value__in=Value.values) | Q(value="", current=False), name="grade_value_known"
            ),
        ]


class Consensus(models.Model):
    item = models.ForeignKey(RoundItem, models.CASCADE, related_name="outcomes")
    value = models.CharField(max_length=15, choices=Value)
    adjudicator = models.ForeignKey(User, models.PROTECT, null=True, related_name="+", help_text="Empty: all agreed.")
    current = models.BooleanField(default=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint("item", condition=Q(current=True), name="one_current_consensus")]
