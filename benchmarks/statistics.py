"""How often the intervals cover the truth, and how often equal methods differ, in simulated studies of each design."""

from pathlib import Path

from benchmarks.measuring import table
from tests.analysis.simulation import SCENARIOS, error_rates

TRIALS = 4000
SEED = 2027


def measure(data: Path, scratch: Path) -> str:
    rows = []
    for name, scenario in SCENARIOS.items():
        covered, rejected = error_rates(scenario, TRIALS, SEED)
        others = [rate for figure, rate in covered.items() if figure != "auc"]
        coverage = [f"{covered['auc']:.1%}", f"{min(others):.1%} to {max(others):.1%}"]
        rows.append([name, *coverage, *(f"{rate:.1%}" for rate in rejected.values())])
    header = ["Design", "AUC covered", "Other figures covered", "AUC differs", "Sensitivity", "Specificity"]
    return table(header, rows)
