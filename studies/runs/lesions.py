"""A cohort's members as a `Learner` takes them."""

from collections.abc import Iterable, Mapping
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from analysis.arrays import Mask, Rgb
from studies.images import renditions
from studies.images.measurements import Place
from studies.models import CohortMember, Image
from studies.runs.learner import Arrays, Lesion


def pixels_of(study_id: int, member: CohortMember) -> tuple[Rgb, Mask]:
    """The mask is empty in a cohort with no borders."""
    rgb = renditions.working_image(study_id, member.pixel_hash)
    return rgb, member.border.pixels() if member.border else np.zeros(rgb.shape[:2], bool)


def lesion_of(
    study_id: int, member: CohortMember, inputs: Mapping[str, Any], description: Arrays | None = None
) -> Lesion:
    frozen = member.metadata
    values = {name: frozen[name] for name in (*Image.DETAILS, "site")} | frozen.get("values", {})
    place = Place(member.image_id, member.border_id, member.pixel_hash) if member.border_id else None
    return Lesion(partial(pixels_of, study_id, member), values, inputs, description or {}, place)


def save_new_rows(lesions: Iterable[Lesion]) -> None:
    rows = sorted((row for lesion in lesions for row in lesion.new_rows), key=lambda row: type(row).__name__)
    for model, own in groupby(rows, type):
        model.objects.bulk_create(own, ignore_conflicts=True)  # type: ignore[attr-defined]
