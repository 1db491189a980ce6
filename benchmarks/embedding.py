"""`embedding` beside `color` and the baselines, on the reference splits. Needs the `embedding` extra."""

from pathlib import Path

from benchmarks.measuring import install, paper_cohort, table


def measure(data: Path, scratch: Path) -> str:
    with install(scratch / "home") as site:
        paper_cohort(site, data)
        for method in ("color", "embedding"):
            site.run("experiment", "isic", "paper", method, "--name", method)
        site.run("user", "analyst", "--study", "isic", "--role", "analyst")
        site.serve()
        compared = site.api("analyst", "isic")("comparison/?run=color&run=embedding")["rows"]
    rows = [
        [
            row["name"].partition(":")[0],
            f"{row['mean']:.3f}",
            "{mean:+.3f} ({low:+.3f} to {high:+.3f})".format(**row["difference"]),
            f"{row['holm_p']:.2g}",
            target,
        ]
        for row, target in zip(compared, ("0.87", "about 0.64", ""), strict=True)
    ]
    return table(["Score", "Mean test AUC", "Less that of `color`, 95% interval", "Holm's p", "Target"], rows)
