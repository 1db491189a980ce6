"""From a model's scores to chances, by what it gave for images that it had not seen."""

import numpy as np
import scipy

from analysis.arrays import Floats, Integers
from analysis.evaluation.regression import log_chances

LEAST_SLOPE = 1e-3  # so that a model with no skill keeps its order, and is not turned around by chance
FOLDS = 5


def stratified_folds(classes: Integers, groups: Integers, seed: int) -> Integers:
    """Each group goes whole to the fold that has the fewest of its main class so far."""
    order = np.random.default_rng(seed).permutation(np.unique(groups))
    members = np.zeros((groups.max() + 1, classes.max() + 1))
    np.add.at(members, (groups, classes), 1)
    held = np.zeros((FOLDS, members.shape[1]))
    fold_of = np.zeros(len(members), int)
    for group in order[np.argsort(-members[order].sum(axis=1), kind="stable")]:
        fold_of[group] = np.lexsort((held.sum(axis=1), held[:, members[group].argmax()]))[0]
        held[fold_of[group]] += members[group]
    return fold_of[groups]


def evidence(scores: Floats, are_chances: bool) -> Floats:
    if scores.ndim == 2:
        return log_chances(scores)
    return scipy.special.logit(np.clip(scores, 1e-12, 1 - 1e-12)) if are_chances else scores


def calibrated(scores: Floats, are_chances: bool, slope: float, intercept: float) -> Floats:
    sums = slope * evidence(scores, are_chances) + intercept
    return scipy.special.softmax(sums, axis=1) if scores.ndim == 2 else scipy.special.expit(sums)


def fit_calibration(scores: Floats, classes: Integers, are_chances: bool) -> tuple[float, float]:
    """Platt's slope and intercept; for many classes, which weigh the same, a slope alone. Of two, 0 is positive.

    His softened targets keep the slope finite where the classes lie apart.
    """
    sizes = np.bincount(classes)
    values = evidence(scores, are_chances)
    doubt = 1 / (sizes[classes, None] + 2)
    targets = np.where(np.eye(len(sizes), dtype=bool)[classes], 1 - doubt, doubt / (len(sizes) - 1))
    targets /= sizes[classes, None] * len(sizes) if scores.ndim == 2 else len(classes)
    center = values.mean()
    spread = values.std() or 1.0

    def loss(guess: Floats) -> float:
        return float(-(targets * log_chances(calibrated(scores, are_chances, *unscaled(guess)))).sum())

    def unscaled(guess: Floats) -> tuple[float, float]:
        return float(guess[0] / spread), float(guess[1] - guess[0] * center / spread) if scores.ndim == 1 else 0.0

    return unscaled(scipy.optimize.minimize(loss, [1.0, 0.0], bounds=[(LEAST_SLOPE, 50), (-50, 50)]).x)
