from django.contrib.auth.models import User
from django.db import models
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from studies.models import schemas
from studies.models.border import Border
from studies.models.image import Image
from studies.models.schemas import SchemaField
from studies.models.study import Study


class Cohort(models.Model):
    NO_BORDERS = "none"
    MANUAL_OR_AUTO = "manual+auto"  # no imported set of borders can have this name

    study = models.ForeignKey(Study, models.CASCADE, related_name="cohorts")
    name = models.SlugField(max_length=60)
    positive = models.TextField(
        blank=True, help_text="For two classes of diagnoses: paths in ISIC's tree, joined by `|`."
    )
    negative = models.TextField(blank=True)
    classes = SchemaField(list[str], default=list, help_text="Their names. Of two, the first is the positive one.")
    class_values = SchemaField(
        list[list[str]], default=list, help_text="Each class's paths in ISIC's tree, wordings, or choices."
    )
    variables = SchemaField(list[schemas.Definition], default=list, help_text="Those that its members have values of.")
    borders = models.CharField(max_length=60)
    seed = models.PositiveIntegerField()
    recipe = SchemaField(schemas.FrozenRecipe, help_text="The other options that it was frozen with.")
    warnings = SchemaField(list[str], default=list)
    archived = models.BooleanField(default=False)
    withdrawn = models.PositiveIntegerField(default=0, help_text="Members erased since, on withdrawn consent.")
    created_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [
            models.UniqueConstraint("study", "name", name="cohort_name_unique_in_study"),
            models.CheckConstraint(
                condition=Q(positive="", negative="") | (~Q(positive="") & ~Q(negative="")),
                name="cohort_has_two_classes_or_none",
            ),
        ]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("cohort", args=[self.study.slug, self.name])

    @property
    def has_two_classes(self) -> bool:
        return len(self.classes) == 2

    @property
    def class_by(self) -> str:
        return self.recipe.get("class_by", "diagnosis")

    @property
    def has_borders(self) -> bool:
        return self.borders != self.NO_BORDERS

    @property
    def borders_in_words(self) -> str:
        mixed = "manual borders where there were any, and else automatic ones"
        return {self.NO_BORDERS: "no borders", self.MANUAL_OR_AUTO: mixed}.get(self.borders, f"{self.borders} borders")

    @property
    def test_only(self) -> bool:
        return self.recipe.get("test_only", False)


class CohortMember(models.Model):
    """An image as it was at the freeze. Rows are made in an order that depends on content alone."""

    cohort = models.ForeignKey(Cohort, models.CASCADE, related_name="members")
    image = models.ForeignKey(Image, models.CASCADE, related_name="cohort_members")
    code = models.CharField(max_length=13)
    pixel_hash = models.CharField(max_length=64)
    class_number = models.PositiveSmallIntegerField(null=True, help_text="Its place among the cohort's classes.")
    label = models.BooleanField(null=True, help_text="Of two classes, whether it is the positive one.")
    group_number = models.PositiveIntegerField()
    metadata = SchemaField(schemas.FrozenDetails)
    border = models.ForeignKey(Border, models.RESTRICT, null=True, related_name="+")

    class Meta:
        constraints = [models.UniqueConstraint("cohort", "image", name="member_once")]

    def __str__(self) -> str:
        return self.code


class Exclusion(models.Model):
    cohort = models.ForeignKey(Cohort, models.CASCADE, related_name="exclusions")
    code = models.CharField("image", max_length=13)
    reason = models.CharField(max_length=200)
    step = models.PositiveSmallIntegerField(null=True, help_text="Twice its rule's number, plus 1 if it had a value.")

    class Meta:
        indexes = [models.Index(fields=["cohort", "reason", "code"])]
        constraints = [models.UniqueConstraint("cohort", "code", name="exclusion_once")]


class Split(models.Model):
    PARTS = ("train", "validation", "test")

    cohort = models.ForeignKey(Cohort, models.CASCADE, related_name="splits")
    number = models.PositiveSmallIntegerField()
    held_out_site = models.CharField(max_length=100, blank=True)
    train = SchemaField(list[str], help_text="Image codes.")
    validation = SchemaField(list[str], default=list, help_text="Image codes.")
    test = SchemaField(list[str], help_text="Image codes.")

    class Meta:
        ordering = ["cohort", "number"]
        constraints = [
            models.UniqueConstraint("cohort", "number", name="split_number_unique"),
            models.CheckConstraint(condition=Q(number__gte=1), name="split_numbered_from_one"),
        ]

    def __str__(self) -> str:
        return f"Split {self.number}"
