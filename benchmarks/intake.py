"""How fast images come in."""

import shutil
from pathlib import Path

import cv2
import numpy as np

from benchmarks.measuring import cost, figures, install, read_csv

MANY = 10_000


def write_variants(source: Path, target: Path) -> None:
    """Each real image about 15 times, mirrored and shifted. So most have near-duplicates, the slow case."""
    listed, lines = read_csv(source / "HAM10000_metadata.csv"), ["image,patient,lesion,dx,site"]
    target.mkdir()
    for first, row in enumerate(listed):
        photo = np.asarray(cv2.imread(str(source / "HAM10000_images" / f"{row['image_id']}.jpg")))
        for copy, number in enumerate(range(first, MANY, len(listed))):
            cv2.imwrite(str(target / f"{number}.jpg"), np.roll(photo[:: 1 - copy % 2 * 2], copy, axis=1))
            shutil.copyfile(
                next(source.glob(f"*/{row['image_id']}_segmentation.png"))
                if not copy
                else target / f"{first}_mask.png",
                target / f"{number}_mask.png",
            )
            lines.append(f"{number},p{number},l{number},{row['dx']},{row['dataset']}")
    (target / "table.csv").write_text("\n".join(lines))


def folders(data: Path, scratch: Path) -> dict[int, Path]:
    write_variants(data / "ham10000-sample", scratch / "many")
    return {687: data / "ham10000-sample", MANY: scratch / "many"}


def measure(data: Path, scratch: Path) -> str:
    rows = []
    for count, folder in folders(data, scratch).items():
        site = install(scratch / f"home-{count}")
        site.run("migrate")
        rate = count / cost(site, "ingest", "ham", folder).seconds
        assert site.sql("SELECT count(border_id) FROM studies_image") == [(count,)]
        rows.append((f"`ingest`, {count:,} images of 600×450 with masks and rows", f"{rate:.0f} a second", "40"))
    return figures(*rows)
