"""A `Learner`'s `fit` and `predict` for a logistic regression on the best of a lesion's feature sets."""

from collections.abc import Iterable, Sequence

import numpy as np

from analysis.arrays import Floats
from analysis.evaluation.regression import Linear, fit_tuned
from studies.runs.learner import Arrays, Fitted, Lesion, Training
from studies.runs.parameters import Parameters


def feature_sets(descriptions: Sequence[Arrays]) -> list[Floats]:
    return [np.array([own[name] for own in descriptions]) for name in sorted(descriptions[0])]


def fit(training: Training, parameters: Parameters) -> Fitted:
    sets = feature_sets([lesion.description for lesion in training.lesions])
    tuned = fit_tuned(sets, training.classes, training.groups, getattr(parameters, "seed", 0))
    return Fitted(tuned.model.arrays() | {"set": np.array(tuned.chosen), "c": np.array(tuned.c)}, tuned.held_out)


def predict(arrays: Arrays, lesions: Iterable[Lesion], _: Parameters) -> Floats:
    rows = [lesion.description[sorted(lesion.description)[int(arrays["set"])]] for lesion in lesions]
    return Linear.from_arrays(arrays).predict(np.array(rows))
