"""What the near-duplicate search finds among real images."""

from itertools import combinations
from pathlib import Path
from typing import Any

import cv2

from benchmarks.measuring import figures, install, read_csv

PAIRS = (
    "SELECT a.source_name, b.source_name FROM studies_duplicatepair"
    " JOIN studies_image a ON a.id = first_id JOIN studies_image b ON b.id = second_id"
)


def flagged_in(site: Any, *folders: Path) -> set[frozenset[str]]:
    site.run("ingest", "study", *folders)
    site.run("freeze", "study", "all", "--borders", "none")
    return set(map(frozenset, site.sql(PAIRS)))


def measure(data: Path, scratch: Path) -> str:
    photos = data / "isic2017" / "images"
    copies = data / "near-duplicates"
    (mirrored := scratch / "mirrored").mkdir()
    for path in copies.glob("*.jpg"):
        cv2.imwrite(str(mirrored / path.name), cv2.flip(cv2.imread(str(path)), 1))  # type: ignore[arg-type]
    true = {frozenset(row.values()) for row in read_csv(data / "reference" / "near-duplicates.csv")}
    plain, turned = (flagged_in(install(scratch / f"home-{own.name}"), photos, own) for own in (copies, mirrored))
    listed = read_csv(data / "ham10000-sample" / "HAM10000_metadata.csv")
    same = {
        frozenset((a["image_id"], b["image_id"]))
        for a, b in combinations(listed, 2)
        if a["lesion_id"] == b["lesion_id"]
    }
    ham = flagged_in(install(scratch / "home-ham"), data / "ham10000-sample" / "HAM10000_images")
    return figures(
        (f"Found, of {len(true)} real pairs", str(len(plain & true)), "13"),
        ("Found, with one side mirrored", str(len(turned & true)), "12"),
        ("Other pairs flagged among the 602 images, in either run", str(len((plain | turned) - true)), "5 or fewer"),
        (f"HAM10000 sample: found, of {len(same)} pairs with one lesion id", str(len(ham & same)), ""),
        ("HAM10000 sample: other pairs flagged", str(len(ham - same)), ""),
    )
