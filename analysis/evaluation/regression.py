"""Logistic regressions. All that they learn, their settings included, comes from the rows given to `fit`."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import special
from sklearn.linear_model import LogisticRegression

from analysis.arrays import Flags, Floats, Integers

STRENGTHS = (0.001, 0.004, 0.016, 0.064)
INNER_SPLITS = 6


@dataclass(frozen=True)
class Linear:
    center: Floats
    spread: Floats
    weights: Floats
    intercept: float

    def predict(self, features: Floats) -> Floats:
        return special.expit((features - self.center) / self.spread @ self.weights + self.intercept)


def fit_logistic(features: Floats, positive: Flags, c: float) -> Linear:
    """With an L2 penalty of strength 1 / c on standardized features."""
    center, spread = features.mean(axis=0), np.maximum(features.std(axis=0), 1e-9)
    model = LogisticRegression(C=c, max_iter=2000).fit((features - center) / spread, positive)
    return Linear(center, spread, model.coef_[0], float(model.intercept_[0]))


def inner_folds(groups: Integers, seed: int) -> Integers:
    return np.random.default_rng(seed).permutation(groups.max() + 1)[groups] % INNER_SPLITS


def class_chances(
    sets: list[Floats], classes: Integers, groups: Integers, train: Flags, seed: int
) -> tuple[Floats, float]:
    """For every row, by a multinomial regression in which the classes weigh the same, tuned as `fit_tuned` is."""

    def chances(features: Floats, rows: Flags, c: float) -> Floats:
        scaled = np.nan_to_num(features - features[rows].mean(axis=0)) / np.maximum(features[rows].std(axis=0), 1e-9)
        model = LogisticRegression(C=c, max_iter=2000, class_weight="balanced").fit(scaled[rows], classes[rows])
        return model.predict_proba(scaled)

    fold, sizes = inner_folds(groups, seed), np.bincount(classes[train])
    usable = [n for n in np.unique(fold[train]) if len(np.unique(classes[train & (fold != n)])) == len(sizes)]

    def loss(option: tuple[int, float]) -> float:
        total = 0.0
        for number in usable:
            held = train & (fold == number)
            right = chances(sets[option[0]], train & ~held, option[1])[held, classes[held]]
            total -= (np.log(right + 1e-12) / sizes[classes[held]]).sum()
        return total

    index, c = min(product(range(len(sets)), STRENGTHS), key=loss)
    return chances(sets[index], train, c), c


def fit_tuned(sets: list[Floats], positive: Flags, groups: Integers, seed: int) -> tuple[Linear, int, float, Floats]:
    """The model, the feature set and c with the least log loss on inner grouped splits, and the held-out scores.

    A wide model fits its training rows perfectly, so a threshold has to be chosen on held-out scores.
    """
    fold = inner_folds(groups, seed)
    options = list(product(range(len(sets)), STRENGTHS))
    held_out = np.full((len(options), len(positive)), positive.mean())
    for number in np.unique(fold):
        train = fold != number
        if 0 < positive[train].sum() < train.sum():
            for row, (index, c) in enumerate(options):
                held_out[row, ~train] = fit_logistic(sets[index][train], positive[train], c).predict(
                    sets[index][~train]
                )
    best = int(np.log(np.where(positive, held_out, 1 - held_out) + 1e-12).sum(axis=1).argmax())
    index, c = options[best]
    return fit_logistic(sets[index], positive, c), index, c, held_out[best]


def clustered_variances(design: Floats, fitted: Floats, positive: Flags, weights: Floats, groups: Integers) -> Floats:
    """Of each weight: the larger of the model's own, and a one-step jackknife's that leaves out a group at a time.

    The jackknife is Mancl and DeRouen's sandwich estimator. The plain one is too small with many features to a group.
    """
    penalty = np.diag([1.0] * len(weights) + [0.0])
    order = np.argsort(groups, kind="stable")
    rows, spread = np.split(order, np.flatnonzero(np.diff(groups[order])) + 1), fitted * (1 - fitted)
    bends = np.array([(design[own].T * spread[own]) @ design[own] for own in rows])
    pulls = np.array([design[own].T @ (positive[own] - fitted[own]) for own in rows])
    information = bends.sum(axis=0) + penalty
    without = information - bends + 1e-9 * np.eye(len(penalty))
    shifts = np.linalg.solve(without, (pulls - pulls.mean(axis=0))[..., None])[..., 0]
    return np.maximum(np.diag(np.linalg.inv(information)), (shifts**2).sum(axis=0))[:-1]


def fit_selected(
    features: Floats, positive: Flags, groups: Integers, stay: float
) -> tuple[Linear, dict[int, tuple[float, float]]]:
    """Drop the least significant feature until all have a Wald p below `stay`. A group's rows are not independent.

    Returns the model, and the chi-square and p of each column kept. A unit L2 penalty keeps separable data finite.
    """
    kept, freedom = list(range(features.shape[1])), max(len(np.unique(groups)) - 1, 1)
    while True:
        model = fit_logistic(features[:, kept], positive, 1.0)
        design = np.column_stack([(features[:, kept] - model.center) / model.spread, np.ones(len(features))])
        variances = clustered_variances(design, model.predict(features[:, kept]), positive, model.weights, groups)
        chi_square = model.weights**2 / variances
        p = special.fdtrc(1, freedom, chi_square)
        if p.max() < stay or len(kept) == 1:
            break
        del kept[int(chi_square.argmin())]
    center, spread, weights = np.zeros(features.shape[1]), np.ones(features.shape[1]), np.zeros(features.shape[1])
    center[kept], spread[kept], weights[kept] = model.center, model.spread, model.weights
    table = {column: (float(x), float(y)) for column, x, y in zip(kept, chi_square, p, strict=True)}
    return Linear(center, spread, weights, model.intercept), table
