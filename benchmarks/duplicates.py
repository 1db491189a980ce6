"""What the near-duplicate search finds among real images."""

from pathlib import Path

from benchmarks.measuring import figures, install, read_csv


def measure(data: Path, scratch: Path) -> str:
    site = install(scratch / "home")
    site.run("ingest", "isic", data / "isic2017", data / "near-duplicates")
    site.run("freeze", "isic", "all")
    query = "SELECT a.source_name, b.source_name FROM studies_duplicatepair"
    query += " JOIN studies_image a ON a.id = first_id JOIN studies_image b ON b.id = second_id"
    flagged = {frozenset(pair) for pair in site.sql(query)}
    true = {frozenset(row.values()) for row in read_csv(data / "reference" / "near-duplicates.csv")}
    return figures(
        (f"Found, of {len(true)} real pairs", str(len(flagged & true)), "11 or more"),
        ("Other pairs flagged among the 602 images", str(len(flagged - true)), "5 or fewer"),
    )
