"""Signs that a model's scores were made with other splits than they are said to be."""

from typing import NamedTuple

import numpy as np

from analysis.arrays import Flags, Floats
from analysis.evaluation.classification import auc


class Advantage(NamedTuple):
    chance: float  # that a trained-on image is scored more nearly right than a tested one; 0.5 is no advantage
    z: float


def training_advantage(scores: Floats, positive: Flags, train: Flags, test: Flags, alike: Flags) -> Advantage:
    """How much better the images in `train` are scored than those in `test`. All but `positive` are (splits, images).

    Only images of one split and class that agree in `alike` are compared. This is van Elteren's stratified rank test.
    """
    excess = pairs = variance = 0.0
    for values, trained, tested, side in zip(scores, train, test, alike, strict=True):
        for label, value in ((label, value) for label in (True, False) for value in (True, False)):
            rows = (positive == label) & (side == value) & (trained | tested) & ~np.isnan(values)
            if (chance := auc(values[rows] if label else -values[rows], trained[rows])) is not None:
                own_pairs = float(trained[rows].sum() * tested[rows].sum())
                excess += own_pairs * (chance - 0.5)
                pairs += own_pairs
                variance += own_pairs * (rows.sum() + 1) / 12
    return Advantage(0.5 + excess / pairs, excess / np.sqrt(variance)) if pairs else Advantage(0.5, 0)
