"""Taking some files and rows out of an unfinished upload, and leaving the rest of it as it is."""

from collections.abc import Iterable
from dataclasses import replace

from django.db.models import QuerySet

from studies.errors import Refusal
from studies.intake.reading import received
from studies.intake.sheets import as_csv
from studies.intake.tables import read_table
from studies.models import Upload, UploadItem
from studies.services import leftovers

Kind, Outcome = UploadItem.Kind, UploadItem.Outcome
NAME_ERASED = "(name erased)"
NOTHING_HELD = {"file": "", "file_hash": "", "table": None, "pixel_hash": "", "content": None, "mask": None}
NO_IDENTITY = {"name": "", "name_key": "", "site_name": "", "patient_id": "", "lesion_id": "", "image": None}


def forget(upload: Upload, items: QuerySet[UploadItem]) -> None:
    """Each item stays in the report as a line with its message, and nothing else."""
    leftovers.free(items.values_list("file", flat=True))
    tables = set(items.exclude(name_key="", patient_id="", lesion_id="").values_list("table_item", flat=True))
    items.filter(row=None).update(path=NAME_ERASED)
    items.update(erased=True, outcome=Outcome.REFUSED, **NOTHING_HELD, **NO_IDENTITY)
    rewrite_tables(upload, held_tables(upload).filter(pk__in=filter(None, tables)))


def held_tables(upload: Upload) -> QuerySet[UploadItem]:
    """They are kept until the upload is confirmed, so that their columns can be mapped."""
    return upload.items.filter(kind=Kind.TABLE).exclude(file="", table=None)


def rewrite_tables(upload: Upload, tables: Iterable[UploadItem]) -> None:
    """Keep only the header and the rows that are not erased. A table that cannot be read goes whole."""
    for item in list(tables):
        erased = set(upload.items.filter(table_item=item.pk, erased=True).values_list("row", flat=True))
        try:
            sheet = read_table(received(item), upload.column_map).sheet
            item.table = as_csv(replace(sheet, rows=[row for row in sheet.rows if row[0] not in erased]))
        except Refusal:
            item.table = None
            item.message += " It was deleted when a patient withdrew consent, so send it again if it is needed."
        leftovers.free([item.file])
        item.file = item.file_hash = ""
        item.save(update_fields=["table", "file", "file_hash", "message"])


def list_unknown_columns(upload: Upload) -> None:
    """Anew, from the tables that are left. What was taken for a refused table's header may have been a row."""
    tables = (read_table(received(item), upload.column_map) for item in held_tables(upload))
    upload.unknown_columns = list(dict.fromkeys(column for table in tables for column in table.unknown_columns))
    upload.save(update_fields=["unknown_columns"])
