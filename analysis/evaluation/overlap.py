"""How well one border matches another."""

import numpy as np

from analysis.arrays import Mask

GOOD_ENOUGH = 0.65
EXACT = 0.85
SCORES = ("dice", "jaccard", "thresholded_jaccard", "accuracy", "precision", "sensitivity", "specificity")


def overlap_scores(found: Mask | None, truth: Mask) -> dict[str, float]:
    """The SCORES of one image. No border scores 0 throughout; a truth that fills the frame has specificity 1."""
    if found is None or not found.any():
        return dict.fromkeys(SCORES, 0.0)
    both, called, lesion = (int(np.count_nonzero(mask)) for mask in (found & truth, found, truth))
    neither = truth.size - called - lesion + both
    skin = truth.size - lesion
    jaccard = both / (called + lesion - both)
    return {
        "dice": 2 * both / (called + lesion),
        "jaccard": jaccard,
        "thresholded_jaccard": jaccard if jaccard >= GOOD_ENOUGH else 0.0,
        "accuracy": (both + neither) / truth.size,
        "precision": both / called,
        "sensitivity": both / lesion,
        "specificity": neither / skin if skin else 1.0,
    }


def overlap_grade(jaccard: float, exact: float = EXACT, good_enough: float = GOOD_ENOUGH) -> int:
    return 2 if jaccard >= exact else 1 if jaccard >= good_enough else 0
