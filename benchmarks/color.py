"""The `experiment` command against the literal baseline, and at ten times the images."""

import runpy
import time
from pathlib import Path

import numpy as np

from benchmarks.measuring import CLASSES, cost, figures, inflate, install, paper_cohort, read_csv
from training import dataset


def baseline_seconds(data: Path) -> float:
    """For its 11 regions, with the files decoded beforehand."""
    experiment = runpy.run_path(str(data.parent / "baseline" / "color_baseline.py"))["experiment"]
    listed = read_csv(data / "reference" / "isic2017-splits.csv")
    names = sorted({row["image"] for row in listed})
    diagnosis = {row["isic_id"]: row["diagnosis"] for row in read_csv(data / "isic2017" / "metadata.csv")}
    trained = {(row["split"], row["image"]) for row in listed if row["part"] == "train"}
    splits = {
        split: np.array([(split, name) in trained for name in names]) for split in {row["split"] for row in listed}
    }
    images = [dataset.load(data / "isic2017", name) for name in names]
    start = time.perf_counter()
    list(experiment(images, np.array([diagnosis[name] == "melanoma" for name in names]), splits))
    return time.perf_counter() - start


def measure(data: Path, scratch: Path) -> str:
    site = install(scratch / "home")
    paper_cohort(site, data)
    ours = cost(site, "experiment", "isic", "paper", "color", "--name", "first")
    metrics = [
        row.split(",")
        for row in site.run("export", "isic", "metrics").splitlines()
        if ",10,75," in row and "ratio" in row
    ]
    sensitivity, specificity, auc = np.array(metrics)[:, -3:].astype(float).mean(axis=0)
    inflate(site, "copies", 10)
    site.run("freeze", "isic", "tenfold", *CLASSES)
    tenfold = cost(site, "experiment", "isic", "tenfold", "color")
    baseline = baseline_seconds(data)
    return figures(
        (
            "Clustering ratio, offset 10, area 75: test sensitivity, specificity, AUC",
            f"{sensitivity:.1%}, {specificity:.1%}, {auc:.3f}",
            "",
        ),
        ("`experiment`, 226 images, 15 settings, start to exit", f"{ours.seconds:.1f} s", ""),
        ("The literal baseline, 11 settings", f"{baseline:.0f} s", ""),
        ("Ratio", f"{baseline / ours.seconds:.1f}", "20 or more"),
        ("Time at 2,260 images, over that at 226", f"{tenfold.seconds / ours.seconds:.1f}", "10 or less"),
        (
            "Largest process at 226 and at 2,260 images",
            f"{ours.megabytes:.0f} MB, {tenfold.megabytes:.0f} MB",
            "under 1 GB",
        ),
    )
