"""Why an image is left out of a cohort."""

from collections import defaultdict
from collections.abc import Container

from studies.cohorts import inclusion, splits
from studies.cohorts.classes import Classes
from studies.cohorts.recipes import Checked
from studies.core import diagnoses
from studies.images import damage
from studies.models import Cohort, Image, Study


def exclusions(
    study: Study,
    checked: Checked,
    images: list[Image],
    steps: dict[int, int],
    border_of: Container[int],
    listed: splits.SplitsFile | None,
) -> dict[int, str]:
    """For each image, the first reason that leaves it out, or nothing."""
    recipe = checked.recipe
    lost = set(damage.unreadable(study.images.all()).values_list("pk", flat=True))
    by_step = [inclusion.reason(rule.stored(), had_value=had) for rule in checked.rules for had in (False, True)]

    def first_reason(image: Image) -> str:
        if image.rejected:
            return "rejected"
        if image.pk in steps:
            return by_step[steps[image.pk]]
        if reason := checked.classes.exclusion(image):
            return reason
        if recipe.borders != Cohort.NO_BORDERS and image.pk not in border_of:
            return f"no {recipe.borders} border"
        return "stored files lost" if image.pk in lost else ""

    reasons = {image.pk: first_reason(image) for image in images}
    reasons |= surplus_copies(images, reasons, checked.classes, preferred=listed.spelled if listed else ())
    if recipe.one_per:
        usable = [image for image in images if not reasons[image.pk] and (not listed or image in listed.spelled)]
        surplus = inclusion.beyond_one_per(recipe.one_per, usable, recipe.seed)
        reasons |= {image.pk: f"one image per {recipe.one_per}" for image in surplus}
    return reasons


def surplus_copies(
    images: list[Image], reasons: dict[int, str], classes: Classes, preferred: Container[Image]
) -> dict[int, str]:
    """A picture counts once. Of its usable copies one stays, unless they contradict each other."""
    copies = defaultdict(list)
    surplus: dict[int, str] = {}
    for image in images:
        copies[image.pixel_hash].append(image)
    for own in (own for own in copies.values() if len(own) > 1):
        usable = [image for image in own if not reasons[image.pk]]
        stated = [image.diagnosis for image in own if image.diagnosis]
        if any(not diagnoses.within(max(stated, key=len), diagnosis) for diagnosis in stated):
            surplus |= {image.pk: "copies of one picture with different diagnoses" for image in usable}
        elif len({classes.number(image) for image in usable}) > 1:
            surplus |= {image.pk: "copies of one picture in different classes" for image in usable}
        else:
            usable.sort(key=lambda image: (image not in preferred, -len(image.diagnosis)))
            surplus |= {image.pk: "another copy of the picture counts" for image in usable[1:]}
    return surplus
