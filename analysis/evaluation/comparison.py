"""Tests of whether two methods differ on the same overlapping splits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from analysis.arrays import Floats


@dataclass(frozen=True)
class Difference:
    mean: float
    low: float | None = None  # these stay None where all splits differ by the same amount, which leaves no test
    high: float | None = None
    t: float | None = None
    p: float | None = None


def corrected_t_test(differences: Floats, test_to_train: float) -> Difference:
    """Nadeau and Bengio's corrected resampled t-test of two or more paired differences, with a 95% interval."""
    count, mean = len(differences), float(differences.mean())
    error = float(np.sqrt(differences.var(ddof=1) * (1 / count + test_to_train)))
    if error < 1e-12:
        return Difference(mean)
    margin, t = float(special.stdtrit(count - 1, 0.975)) * error, mean / error
    return Difference(mean, mean - margin, mean + margin, t, float(2 * special.stdtr(count - 1, -abs(t))))


def holm(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return [min(float(value), 1.0) for value in adjusted]
