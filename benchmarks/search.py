"""How fast the duplicate search follows an ingest."""

from pathlib import Path

from benchmarks.intake import folders
from benchmarks.measuring import cost, figures, install


def measure(data: Path, scratch: Path) -> str:
    rows = []
    for count, folder in folders(data, scratch).items():
        site = install(scratch / f"home-{count}")
        site.run("ingest", "ham", folder)
        rate = count / cost(site, "freeze", "ham", "all").seconds
        rows.append((f"The duplicate search with its `freeze`, {count:,} images", f"{rate:.0f} a second", "15"))
    return figures(*rows)
