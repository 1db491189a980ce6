"""How often the intervals cover the truth, and how often equals differ, for readers and for runs with many classes."""

from pathlib import Path

from benchmarks.measuring import table
from tests.analysis.reader_simulation import MANY_CLASS_RUNS, PANELS, error_rates

TRIALS = 4000
SEED = 2028


def measure(data: Path, scratch: Path) -> str:
    rows = []
    for name, design in (PANELS | MANY_CLASS_RUNS).items():
        rates = (list(found.values()) for found in error_rates(design, TRIALS, SEED))
        rows.append([name, *(f"{min(listed):.1%} to {max(listed):.1%}" for listed in rates)])
    return table(["Design", "Intervals that cover the truth", "Tests with p < 0.05"], rows)
