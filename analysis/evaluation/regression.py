"""Logistic regressions. All that they learn, their settings included, comes from the rows given to `fit`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import scipy

from analysis.arrays import Flags, Floats, Integers

STRENGTHS = (0.001, 0.004, 0.016, 0.064)
INNER_SPLITS = 6


@dataclass(frozen=True)
class Linear:
    """For two classes it gives the positive one's chance. For more, its weights have a column for each."""

    center: Floats
    spread: Floats
    weights: Floats
    intercept: float | Floats

    def predict(self, features: Floats) -> Floats:
        sums = (features - self.center) / self.spread @ self.weights + self.intercept
        return scipy.special.expit(sums) if self.weights.ndim == 1 else scipy.special.softmax(sums, axis=1)

    def arrays(self) -> dict[str, Floats]:
        return {field.name: np.asarray(getattr(self, field.name)) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Floats]) -> "Linear":
        return cls(*(arrays[field.name] for field in fields(cls)))


class Tuned(NamedTuple):
    model: Linear
    chosen: int  # which of the feature sets
    c: float
    held_out: Floats  # each row's prediction by a model that did not see its group


def regression(c: float, **options: Any) -> Any:
    from sklearn.linear_model import LogisticRegression  # takes a second to import, and most commands fit nothing

    return LogisticRegression(C=c, max_iter=2000, **options)


def fit_logistic(features: Floats, positive: Flags, c: float) -> Linear:
    """With an L2 penalty of strength 1 / c on standardized features."""
    center = features.mean(axis=0)
    spread = np.maximum(features.std(axis=0), 1e-9)
    model = regression(c).fit((features - center) / spread, positive)
    return Linear(center, spread, model.coef_[0], float(model.intercept_[0]))


def fit_multinomial(features: Floats, classes: Integers, c: float) -> Linear:
    """Likewise, for three classes or more, which weigh the same."""
    center = features.mean(axis=0)
    spread = np.maximum(features.std(axis=0), 1e-9)
    model = regression(c, class_weight="balanced").fit((features - center) / spread, classes)
    return Linear(center, spread, model.coef_.T, model.intercept_)


def inner_folds(groups: Integers, seed: int) -> Integers:
    return np.random.default_rng(seed).permutation(groups.max() + 1)[groups] % INNER_SPLITS


def fit_tuned(
    sets: list[Floats], classes: Integers, groups: Integers, seed: int, strengths: Sequence[float] = STRENGTHS
) -> Tuned:
    """With the feature set and the c of the least log loss on inner grouped splits. Of two classes, 0 is positive.

    A wide model fits its training rows perfectly, so a threshold has to be chosen on held-out scores.
    """
    fold = inner_folds(groups, seed)
    sizes = np.bincount(classes)
    is_binary = len(sizes) == 2
    options = list(product(range(len(sets)), strengths))

    def fit(features: Floats, own: Integers, c: float) -> Linear:
        return fit_logistic(features, own == 0, c) if is_binary else fit_multinomial(features, own, c)

    chance = (
        np.full(len(classes), np.mean(classes == 0))
        if is_binary
        else np.full((len(classes), len(sizes)), 1 / len(sizes))
    )
    held_out = np.array([chance] * len(options))
    for train in (fold != number for number in np.unique(fold)):
        if len(np.unique(classes[train])) == len(sizes):
            for row, (index, c) in enumerate(options):
                held_out[row, ~train] = fit(sets[index][train], classes[train], c).predict(sets[index][~train])
    weights = 1 if is_binary else 1 / sizes[classes]
    fits = [(log_chances(own)[np.arange(len(classes)), classes] * weights).sum() for own in held_out]
    index, c = options[best := int(np.argmax(fits))]
    return Tuned(fit(sets[index], classes, c), index, c, held_out[best])


def log_chances(predicted: Floats) -> Floats:
    """(rows, classes), from what `Linear.predict` gives."""
    return np.log((np.column_stack([predicted, 1 - predicted]) if predicted.ndim == 1 else predicted) + 1e-12)


def from_log_chances(logs: Floats) -> Floats:
    chances = scipy.special.softmax(logs, axis=1)
    return chances[:, 0] if logs.shape[1] == 2 else chances


def clustered_variances(design: Floats, fitted: Floats, positive: Flags, weights: Floats, groups: Integers) -> Floats:
    """Of each weight: the larger of the model's own, and a one-step jackknife's that leaves out a group at a time.

    The jackknife is Mancl and DeRouen's sandwich estimator. The plain one is too small with many features to a group.
    """
    penalty = np.diag([1.0] * len(weights) + [0.0])
    order = np.argsort(groups, kind="stable")
    rows = np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
    spread = fitted * (1 - fitted)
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
    kept = list(range(features.shape[1]))
    freedom = max(len(np.unique(groups)) - 1, 1)
    while True:
        model = fit_logistic(features[:, kept], positive, 1.0)
        design = np.column_stack([(features[:, kept] - model.center) / model.spread, np.ones(len(features))])
        variances = clustered_variances(design, model.predict(features[:, kept]), positive, model.weights, groups)
        chi_square = model.weights**2 / variances
        p = scipy.special.fdtrc(1, freedom, chi_square)
        if p.max() < stay or len(kept) == 1:
            break
        del kept[int(chi_square.argmin())]
    center = np.zeros(features.shape[1])
    spread = np.ones(features.shape[1])
    weights = np.zeros(features.shape[1])
    center[kept] = model.center
    spread[kept] = model.spread
    weights[kept] = model.weights
    table = {column: (float(x), float(y)) for column, x, y in zip(kept, chi_square, p, strict=True)}
    return Linear(center, spread, weights, model.intercept), table
