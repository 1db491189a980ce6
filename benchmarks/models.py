"""`measurements` on the reference splits, and carried from ISIC 2017 to HAM10000. Needs the `embedding` extra."""

from pathlib import Path
from typing import Any

from benchmarks.measuring import CLASSES, figures, install, paper_cohort, read_csv

VARIANTS = {"plain": (), "embedded": ("--set", "embedding=true")}


def write_votes(data: Path, file: Path) -> None:
    """The share of the dermatologists who chose melanoma, for the melanomas and nevi that they saw."""
    listed = read_csv(data / "ham10000-sample" / "HAM10000_metadata.csv")
    wanted = {row["image_id"] for row in listed if row["dx"] in ("mel", "nv")}
    lines = ["image,score"]
    for row in read_csv(data / "readers" / "ham10000-dermatologists.csv"):
        if (name := row.pop("isic_id")) in wanted:
            lines.append(f"{name},{int(row['MEL']) / sum(map(int, row.values()))}")
    file.write_text("\n".join(lines))


def auc(run: dict[str, Any]) -> str:
    return "{headline:.3f} ({headline_low:.3f} to {headline_high:.3f})".format(**run)


def measure(data: Path, scratch: Path) -> str:
    with install(scratch / "home") as site:
        paper_cohort(site, data)
        site.run("experiment", "isic", "paper", "measurements", "--name", "plain")
        site.run("ingest", "isic", data / "isic2017")
        site.run("freeze", "isic", "all", *CLASSES)
        site.run("ingest", "ham", data / "ham10000-sample")
        site.run("freeze", "ham", "test", *CLASSES, "--test-only")
        for name, options in VARIANTS.items():
            site.run("train", "isic", "all", "measurements", "--name", name, *options)
            site.run("export", "isic", "model", "--model", name, "-o", file := scratch / f"{name}.zip")
            site.run("validate", "ham", "test", file, "--name", name)
        write_votes(data, scratch / "votes.csv")
        site.run("scores", "ham", "test", scratch / "votes.csv", "--name", "dermatologists")
        for study in ("isic", "ham"):
            site.run("user", "analyst", "--study", study, "--role", "analyst")
        site.serve()
        reference = site.api("analyst", "isic")("runs/plain/")
        ham = site.api("analyst", "ham")
        runs = {name: ham(f"runs/{name}/") for name in (*VARIANTS, "dermatologists")}
        compared = ham("comparison/?run=dermatologists&run=plain&run=embedded")["rows"]
    less = {
        row["name"].partition(":")[0]: "{mean:+.3f} ({low:+.3f} to {high:+.3f})".format(**row["difference"])
        for row in compared
    }
    return figures(
        ("Reference splits: mean test AUC, with its 95% interval", auc(reference), "0.78"),
        ("Trained on ISIC 2017, validated on the HAM10000 sample", auc(runs["plain"]), "0.82"),
        ("The same, with `embedding` added", auc(runs["embedded"]), "0.86"),
        ("The dermatologists' pooled votes there", auc(runs["dermatologists"]), "0.87"),
        ("The model, less the dermatologists", less["plain"], ""),
        ("The model with `embedding`, less the dermatologists", less["embedded"], ""),
    )
