"""Freezing a cohort: who is in it, who is not and why, and its splits."""

from collections import defaultdict
from collections.abc import Container
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from django.db import transaction

from analysis.borders.shipped import trained_on
from analysis.evaluation.groups import connected_groups
from studies.cohorts import splits
from studies.cohorts.split_tables import MOST_SPLITS
from studies.core import audit, diagnoses, rights
from studies.core.actors import Actor, account_of
from studies.core.errors import Refusal
from studies.core.names import check_name
from studies.core.studies import lock
from studies.images import borders, candidates, damage, duplicates
from studies.models import Batch, Border, Cohort, CohortMember, DuplicatePair, Exclusion, Image, Split, Study


@dataclass(frozen=True)
class Recipe:
    positive: tuple[str, ...] = ()
    negative: tuple[str, ...] = ()
    borders: str = Border.MANUAL
    per_class: int | None = None
    splits: int = 18
    test_percent: int = 20
    seed: int = 0
    by_site: bool = False


@dataclass(frozen=True)
class Classes:
    positive: list[str]
    negative: list[str]

    def label(self, image: Image) -> bool | None:
        for label, paths in ((True, self.positive), (False, self.negative)):
            if any(diagnoses.within(image.diagnosis, path) for path in paths):
                return label
        return None

    def names(self) -> dict[bool | None, str]:
        if not self.positive:
            return {None: "the cohort"}
        return {
            True: diagnoses.class_name("|".join(self.positive)),
            False: diagnoses.class_name("|".join(self.negative)),
        }


def check_recipe(study: Study, name: str, recipe: Recipe, has_file: bool) -> Classes:
    check_name(name, "a cohort")
    if study.cohorts.filter(name=name).exists():
        raise Refusal(f"The study has a cohort named {name} already, and a cohort never changes. Choose another name.")
    if bool(recipe.positive) != bool(recipe.negative):
        raise Refusal("Give both a positive and a negative class, or neither for an unlabelled cohort.")
    if not 1 <= recipe.splits <= MOST_SPLITS:
        raise Refusal(f"A cohort has 1 to {MOST_SPLITS} splits.")
    if not 5 <= recipe.test_percent <= 50:
        raise Refusal("The test side takes 5 to 50 percent.")
    if not 0 <= recipe.seed < 2**31:
        raise Refusal(f"The seed is a whole number from 0 to {2**31 - 1}.")
    if recipe.per_class is not None and recipe.per_class < 1:
        raise Refusal("The number of images per class is at least 1.")
    if has_file and (recipe.per_class or recipe.by_site):
        raise Refusal(
            "A splits file defines the cohort, so it goes with neither a number per class nor splits by site."
        )
    classes = Classes(diagnoses.resolve_class(recipe.positive), diagnoses.resolve_class(recipe.negative))
    if any(diagnoses.within(a, b) or diagnoses.within(b, a) for a in classes.positive for b in classes.negative):
        raise Refusal("The positive and the negative class overlap.")
    return classes


class NotReady(Refusal):
    """Background work has to finish first. It has been started."""

    def __init__(self, message: str, batch: Batch) -> None:
        super().__init__(f"{message} That work is under way: freeze again when it is done.")
        self.batch = batch


def freeze_cohort(*, user: Actor, study: Study, name: str, recipe: Recipe, splits_file: bytes | None = None) -> Cohort:
    rights.require_role(user, study, rights.RESEARCHERS)
    recipe = replace(recipe, borders=recipe.borders.lower())
    check_recipe(study, name, recipe, splits_file is not None)
    if search := duplicates.start_search(study):
        raise NotReady("The duplicate search has to finish, so that copies stay on one side of each split.", search)
    if candidates.is_awaited(study, recipe.borders):
        raise NotReady(
            f"Some images have no up-to-date {recipe.borders} border yet.",
            candidates.compute_borders(user=user, study=study),
        )
    return freeze(user, study, name, recipe, splits_file)


@transaction.atomic
def freeze(user: Actor, study: Study, name: str, recipe: Recipe, splits_file: bytes | None) -> Cohort:
    lock(study)
    classes = check_recipe(study, name, recipe, splits_file is not None)
    duplicates.require_searched(study)
    # Codes and ids are arbitrary. In order of content, the same files and seed give the same splits anywhere.
    images = list(study.images.select_related("site", "patient", "lesion__patient"))
    images.sort(key=lambda image: (image.pixel_hash, image.name_key, image.site.name))
    if not images:
        raise Refusal("The study has no images yet.")
    border_of = reference_borders(study, recipe.borders)
    reasons = {image.pk: exclusion(image, classes, border_of, recipe.borders) for image in images}
    for pk in damage.unreadable(study.images.all()).values_list("pk", flat=True):
        reasons[pk] = reasons[pk] or "stored files lost"
    groups = group_images(study, images, (DuplicatePair.Verdict.FLAGGED, DuplicatePair.Verdict.CONFIRMED))
    labels = {image.pk: classes.label(image) for image in images}
    listed = splits.read_file(user, splits_file, images) if splits_file is not None else None
    reasons |= surplus_copies(images, reasons, preferred=listed.spelled if listed else ())
    population = splits.Population([i for i in images if not reasons[i.pk]], labels, groups, classes.names())
    warnings: list[str] = []
    if listed:
        certain = group_images(study, images, (DuplicatePair.Verdict.CONFIRMED,))
        made, warnings = splits.from_file(listed, reasons, population, certain)
        left_out = "not in the splits file"
    else:
        population.check_size(why_few(reasons, lacks_borders=any(image.pk not in border_of for image in images)))
        random = np.random.default_rng(recipe.seed)
        if recipe.per_class:
            population = population.sample(recipe.per_class, random)
        if recipe.by_site:
            made, warnings = splits.by_site(population)
        else:
            made = splits.at_random(population, recipe.splits, recipe.test_percent / 100, random)
        left_out = "not drawn in the sample" if recipe.per_class else "in no split"
    used = {code for split in made for code in split.train + split.test}
    cohort = study.cohorts.create(
        name=name,
        positive="|".join(classes.positive),
        negative="|".join(classes.negative),
        borders=recipe.borders,
        seed=recipe.seed,
        recipe={**asdict(recipe), "splits": len(made), "from_file": splits_file is not None},
        warnings=warnings,
        created_by=account_of(user),
    )
    CohortMember.objects.bulk_create(
        CohortMember(
            cohort=cohort,
            image=image,
            code=image.code,
            pixel_hash=image.pixel_hash,
            label=labels[image.pk],
            group_number=groups[image.pk],
            metadata=frozen_metadata(image, border_of[image.pk][1]),
            border_id=border_of[image.pk][0],
        )
        for image in images
        if image.code in used
    )
    Exclusion.objects.bulk_create(
        Exclusion(cohort=cohort, code=i.code, reason=reasons[i.pk] or left_out) for i in images if i.code not in used
    )
    for split in made:
        split.cohort = cohort
    Split.objects.bulk_create(made)
    audit.record(study, user, "cohort frozen", name, after={**cohort.recipe, "images": len(used)})
    return cohort


def why_few(reasons: dict[int, str], *, lacks_borders: bool) -> str:
    listed = "; ".join(sorted(set(reasons.values()) - {""}))
    cure = " Draw or import borders, or freeze on the automatic ones, `auto`." if lacks_borders else ""
    return f" Images were left out for: {listed}.{cure}" if listed else ""


def reference_borders(study: Study, name: str) -> dict[int, tuple[int, int]]:
    """The id and area of each image's border."""
    if name == Border.MANUAL:
        chosen = Border.objects.filter(pk__in=study.images.values("border"))
    else:
        chosen = borders.latest(borders.lesion_borders().filter(image__study=study, name=name))
    return {image: (pk, area) for image, pk, area in chosen.values_list("image", "pk", "area") if area}


def exclusion(image: Image, classes: Classes, border_of: dict[int, tuple[int, int]], border_name: str) -> str:
    if image.rejected:
        return "rejected"
    if classes.positive and not image.diagnosis:
        return "no diagnosis"
    if classes.positive and classes.label(image) is None:
        return "diagnosis in neither class"
    return "" if image.pk in border_of else f"no {border_name} border"


def surplus_copies(images: list[Image], reasons: dict[int, str], preferred: Container[Image]) -> dict[int, str]:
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
        else:
            usable.sort(key=lambda image: (image not in preferred, -len(image.diagnosis)))
            surplus |= {image.pk: "another copy of the picture counts" for image in usable[1:]}
    return surplus


def group_images(study: Study, images: list[Image], verdicts: tuple[str, ...]) -> dict[int, int]:
    """Images of one patient, one lesion or one picture share a group, even by way of an image that is left out."""
    keys: dict[int, list[Any]] = {}
    for image in images:
        records = [r for r in (image.patient, image.lesion, image.lesion and image.lesion.patient) if r]
        keys[image.pk] = [image.pixel_hash, *(r.code for r in records), *(r.link for r in records if r.link)]
    pairs = DuplicatePair.objects.filter(first__study=study, verdict__in=verdicts)
    for pk, first, second in pairs.values_list("pk", "first", "second"):
        keys[first].append(pk)
        keys[second].append(pk)
    return dict(zip(keys, connected_groups(list(keys.values())).tolist(), strict=True))


def frozen_metadata(image: Image, border_area: int) -> dict[str, Any]:
    return {field: getattr(image, field) for field in Image.DETAILS} | {
        "site": image.site.name,
        "patient": image.patient.code if image.patient else "",
        "lesion": image.lesion.code if image.lesion else "",
        "width": image.width,
        "height": image.height,
        "border_area": border_area,
        "trained_shipped_model": trained_on(image.source_name, image.pixel_hash),
    }
