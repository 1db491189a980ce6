"""Mask files as masks in their image's working frame."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from PIL import Image as Pillow

from analysis.arrays import Array, Mask
from analysis.masks import decode_mask, encode_mask, resize_mask
from studies.core.errors import Refusal
from studies.formats.pictures import opened, turned, upright_array, working_shape
from studies.models import Border, Image, Upload

MOST_MIDTONES = 0.15


class NotAMask(Refusal):
    pass


def value_converter(image: Pillow.Image) -> Callable[[Pillow.Image], Array]:
    """How bright each pixel of the image, or of a part of it, shows."""
    if image.mode in ("L", "I", "I;16", "I;16B", "F") and not image.has_transparency_data:
        return np.asarray

    def gray_and_alpha(part: Pillow.Image) -> Array:
        return np.asarray(part.convert("RGBA").convert("LA"))

    whole = upright_array(image, 1, gray_and_alpha)
    if whole[..., 1].min() == whole[..., 1].max():
        return lambda part: gray_and_alpha(part)[..., 0]
    if whole[..., 0].max() == 0:
        return lambda part: gray_and_alpha(part)[..., 1]
    return lambda part: gray_and_alpha(part).prod(axis=2, dtype=np.uint16)


def read_mask(data: bytes, kind: str) -> tuple[bytes, dict[str, Any]]:
    """The mask at working size, encoded, and what `fit_mask` needs to know of it. The brighter value is the lesion."""
    with opened(data) as (image, turn, orientation):
        values = upright_array(image, turn, value_converter(image))
        image.close()  # frees its pixels
        low, high = float(values.min()), float(values.max())
        midtones = (values > low + (high - low) / 10) & (values < high - (high - low) / 10)
        if midtones.mean() > MOST_MIDTONES or (midtones.any() and has_flat_patch(values, midtones)):
            raise NotAMask("A mask has two values, lesion and background, and this has more.")
        mask = resize_mask(values > (low + high) / 2 if low < high else values > 0, working_shape(values.shape))
    if kind == Border.Kind.LESION and not mask.any():
        raise Refusal("The mask is empty: it marks no lesion.")
    facts = {"kind": kind, "area": int(mask.sum()), "shape": mask.shape, "full_shape": values.shape}
    return encode_mask(mask), {**facts, "frame": Upload.MaskFrame.UPRIGHT if orientation != 1 else ""}


def has_flat_patch(values: Array, midtones: Mask) -> bool:
    """A third label covers an area evenly; anti-aliasing and JPEG noise do not."""
    level = midtones & (values == np.median(values[midtones]))
    return bool(cv2.erode(level.view(np.uint8), np.ones((5, 5), np.uint8)).any())


def fit_mask(data: bytes, facts: dict[str, Any], image: Image) -> bytes:
    """The encoded mask in the image's frame."""
    shape, upright = tuple(facts["shape"]), (image.height, image.width)
    frames: dict[str, bytes] = {}
    if shape == upright:
        frames[Upload.MaskFrame.UPRIGHT] = data
    if image.orientation != 1 and shape == (upright[::-1] if image.orientation >= 5 else upright):
        frames[Upload.MaskFrame.STORED] = encode_mask(turned(decode_mask(data), image.orientation))
    if not frames:
        rows, columns = facts["full_shape"]
        raise Refusal(
            f"The mask is {columns}×{rows} pixels, which does not fit its image ({image.width}×{image.height})."
        )
    if len(set(frames.values())) == 1:
        return next(iter(frames.values()))
    if facts["frame"]:
        return frames[facts["frame"]]
    raise Refusal(
        f"The mask's frame cannot be told: the photo is turned or mirrored (EXIF orientation {image.orientation}),"
        " and the mask fits it both ways. Upload it again and choose the mask frame (--mask-frame)."
    )
