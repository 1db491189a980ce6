"""Small parts of the HAM10000 sample, as a clinic would send them."""

from tests import making

CREDIT = {"license": "CC BY-NC 4.0", "attribution": "ViDIR Group, Medical University of Vienna"}


def site_rows(data, site, per_class):
    """Melanomas and nevi by turns, each of another lesion, with a made-up patient id."""
    listed = making.parsed((data / "ham10000-sample" / "HAM10000_metadata.csv").read_text())
    lesions = {row["lesion_id"]: row for row in listed if row.pop("dataset") == site and row["age"]}
    classes = ([row for row in lesions.values() if row["dx"] == dx][:per_class] for dx in ("mel", "nv"))
    rows = [row for pair in zip(*classes, strict=True) for row in pair]
    return [row | CREDIT | {"patient": f"{site[:3]}{number:03}"} for number, row in enumerate(rows)]


def photos(data, rows, with_masks=True):
    names = {row["image_id"] for row in rows}
    paths = (data / "ham10000-sample").rglob("ISIC_*" if with_masks else "ISIC_*.jpg")
    return {path.name: path.read_bytes() for path in paths if path.name[:12] in names}


def sheet(rows):
    return making.table(list(rows[0]), *(row.values() for row in rows))
