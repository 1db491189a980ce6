"""Every segmenter behind one interface, and an image's full set of candidate borders.

A segmenter takes a Scene and returns a mask in the frame of `scene.small`, or raises NoBorder.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from analysis.arrays import Floats, Mask, Rgb
from analysis.borders import contours, learned, rag, thresholds
from analysis.borders.features import BorderMeasurer, context_features
from analysis.borders.scene import NoBorder, Scene
from analysis.borders.selector import shipped_selector

Segmenter = Callable[[Scene], Mask]

SEGMENTERS: dict[str, Segmenter] = {
    **{name: partial(contours.gac, name=name) for name in contours.PREPARATIONS},
    "histo-1": thresholds.histo_1,
    "histo-2": thresholds.histo_2,
    "huang": thresholds.huang,
    "li": thresholds.li,
    "shanbhag": thresholds.shanbhag,
    "pct": thresholds.pct,
    "rag": rag.rag,
    "otsu": thresholds.otsu,
    "region-growing": rag.region_growing,
    "chan-vese": contours.chan_vese,
    "learned": learned.learned,
}


@dataclass
class Candidate:
    mask: Mask | None
    reason: str = ""  # why there is no mask
    features: Floats | None = None


def segment(scene: Scene, segmenter: Segmenter) -> Candidate:
    try:
        if scene.problem:
            raise NoBorder(scene.problem)
        mask = scene.enlarge(segmenter(scene))
        if not mask.any():
            raise NoBorder("what it found is too small")
    except NoBorder as reason:
        return Candidate(None, str(reason))
    return Candidate(mask)


def all_candidates(rgb: Rgb, segmenters: dict[str, Segmenter] = SEGMENTERS) -> dict[str, Candidate]:
    """Each segmenter's border, with its FEATURES."""
    scene, measurer = Scene(rgb), BorderMeasurer(rgb)
    found = {name: segment(scene, segmenter) for name, segmenter in segmenters.items()}
    coarse = {name: candidate.mask[::4, ::4].copy() for name, candidate in found.items() if candidate.mask is not None}
    majority = np.sum(list(coarse.values()), axis=0) * 2 >= len(coarse)
    for name, candidate in found.items():
        if candidate.mask is not None:
            context = context_features(coarse[name], coarse.get("learned"), majority, name == "learned")
            candidate.features = np.concatenate([measurer.measure(candidate.mask), context])
    return found


def best_border(rgb: Rgb) -> Candidate:
    """`auto`, by the shipped selector."""
    found = all_candidates(rgb)
    scores = shipped_selector().scores({name: candidate.features for name, candidate in found.items()})
    return found[next(iter(scores), "learned")]
