"""The jobs that open an upload's files and note what is in them."""

import hashlib
import io
from contextlib import suppress

import numpy as np
from django.core.files.storage import default_storage
from django.template.defaultfilters import pluralize

from analysis.arrays import pixel_hash
from studies.core import leftovers, storage
from studies.core.errors import Refusal
from studies.core.paging import chunks
from studies.formats import archives, file_names, limits
from studies.formats.masks import NotAMask, read_mask
from studies.formats.pictures import read_picture
from studies.formats.sheets import NoHeader
from studies.images import damage
from studies.intake.tables import Row, Table, read_table, upload_variables
from studies.jobs.pipeline import Save
from studies.models import Border, Upload, UploadItem

Kind, Outcome = UploadItem.Kind, UploadItem.Outcome
LOST = "The server's copy of this file is missing or damaged. Send it again."


def save_items(items: list[UploadItem], *fields: str) -> None:
    """Passes over those that were erased meanwhile. An upsert, which is many times faster than `bulk_update`."""
    changed = ["outcome", "message", *fields]
    for chunk in chunks(items, 5000):
        kept = UploadItem.objects.filter(pk__in=[item.pk for item in chunk], erased=False)
        ids = set(kept.values_list("pk", flat=True))
        UploadItem.objects.bulk_create(
            [item for item in chunk if item.pk in ids],
            update_conflicts=True,
            unique_fields=["pk"],
            update_fields=changed,
        )


def still_unread(item: UploadItem) -> bool:
    """A withdrawal reads zips and tables ahead of their jobs, to find the patient in them."""
    return UploadItem.objects.filter(pk=item.pk, outcome="").exists()


def received(item: UploadItem) -> bytes:
    if item.table is not None:
        return bytes(item.table)
    with suppress(FileNotFoundError):
        data = storage.read(item.file) if item.file else b""
        if item.file_hash in ("", hashlib.sha256(data).hexdigest()):
            return data
    raise Refusal(LOST)


def unpack(upload: Upload, item_id: int) -> Save | None:
    item = upload.items.get(pk=item_id)
    if item.outcome:
        return None
    try:
        with leftovers.writing([item.file]):
            members = store_members(upload, item)
        item.report(Outcome.READ, f"{len(members):,} file{pluralize(members)}.")
    except (Refusal, FileNotFoundError) as error:
        members = []
        item.report(Outcome.REFUSED, str(error) if isinstance(error, Refusal) else LOST)

    def save() -> None:
        if still_unread(item):
            UploadItem.objects.bulk_create(members)
            leftovers.free([item.file])
            item.file = ""
            save_items([item], "file")

    return save


def store_members(upload: Upload, item: UploadItem) -> list[UploadItem]:
    members = []
    with default_storage.open(item.file) as file, archives.open_zip(file) as archive:
        entries = list(archives.members(archive))
        if upload.items.filter(row=None).count() + len(entries) > limits.FILES + 1:
            raise Refusal(f"With this zip the upload is over the limit of {limits.FILES:,} files.")
        for number, entry in enumerate(entries):
            member = file_names.classify(entry.filename)
            member.upload, member.path = upload, f"{item.path}/{member.path}"[-1000:]
            members.append(member)
            try:
                if member.kind == Kind.ARCHIVE:
                    raise Refusal("A zip inside a zip is not opened. Upload it by itself.")
                if not member.outcome:
                    data = archives.read_member(archive, entry)
                    member.file_hash = hashlib.sha256(data).hexdigest()
                    member.file = storage.save(f"{item.file}.{number}", io.BytesIO(data))
            except Refusal as refusal:
                member.report(Outcome.REFUSED, str(refusal))
    return members


def read_pictures(upload: Upload, item_ids: list[int]) -> Save:
    """Also checks the files of the study's images that have the same pixels, since these uploads can mend them."""
    items = list(upload.items.filter(pk__in=item_ids, erased=False))
    for item in items:
        try:
            (read_mask_item if item.kind == Kind.MASK else read_image_item)(item, received(item))
        except Refusal as refusal:
            item.report(Outcome.REFUSED, str(refusal))
    findings = damage.examine_all(upload.study.images.filter(pixel_hash__in={i.pixel_hash for i in items}))

    def save() -> None:
        save_items(items, "kind", "name", "name_key", "pixel_hash", "content", "mask")
        damage.record(upload.study, findings)

    return save


def read_image_item(item: UploadItem, data: bytes) -> None:
    picture = read_picture(data)
    sample = picture.rgb[::4, ::4]
    if (sample == sample[..., :1]).all() and sample.min() == 0 and len(np.unique(sample)) == 2:
        item.kind = Kind.MASK  # black and one gray: no photo, whatever its name
        item.mask, item.content = read_mask(data, Border.Kind.LESION)
        return
    item.pixel_hash = pixel_hash(picture.rgb)
    item.content = {
        "height": picture.rgb.shape[0],
        "width": picture.rgb.shape[1],
        "orientation": picture.orientation,
        "original_hash": item.file_hash or hashlib.sha256(data).hexdigest(),
        "original_suffix": file_names.suffix(item.path),
    }


def read_mask_item(item: UploadItem, data: bytes) -> None:
    kind, _ = file_names.mask_name(item.path) or (Border.Kind.LESION, "")
    try:
        item.mask, item.content = read_mask(data, kind)
    except NotAMask:
        name = file_names.image_name(item.path)
        said_outright = name != item.name and not name.lower().endswith("lesion")
        if said_outright or np.ptp(read_picture(data).rgb, axis=2).mean() < 5:
            raise
        item.kind, item.name, item.name_key = (
            Kind.IMAGE,
            name,
            file_names.name_key(name),
        )  # a photo, say `left_lesion.jpg`
        read_image_item(item, data)


def read_rows(upload: Upload, item_id: int) -> Save:
    item, rows, unknown = upload.items.get(pk=item_id), [], []
    try:
        table = read_table(received(item), upload.column_map, upload_variables(upload))
        rows, unknown = [row_item(item, table, row) for row in table.rows], table.unknown_columns
        message = f"{len(rows):,} row{pluralize(rows)}."
        if unknown:
            message += f" Columns not stored: {', '.join(unknown)}."
        if table.sheet.other_sheets:
            message += (
                f" Only one worksheet was read; upload the other {table.sheet.other_sheets} as files of their own."
            )
        item.report(Outcome.READ, message)
    except Refusal as refusal:
        if isinstance(refusal, NoHeader) and file_names.suffix(item.path) == ".txt":
            item.report(Outcome.IGNORED, "Text, not a table.")
        else:
            item.report(Outcome.REFUSED, str(refusal))
            unknown = [cell[:100] for cell in refusal.columns if cell] if isinstance(refusal, NoHeader) else []

    def save() -> None:
        if still_unread(item):
            UploadItem.objects.bulk_create(rows, batch_size=2000)
            save_items([item])
            listed = Upload.objects.get(pk=upload.pk).unknown_columns
            Upload.objects.filter(pk=upload.pk).update(unknown_columns=list(dict.fromkeys(listed + unknown)))

    return save


def row_item(file: UploadItem, table: Table, row: Row) -> UploadItem:
    name = file_names.image_name(row.values.get("image", ""))[:255]
    item = UploadItem(
        upload_id=file.upload_id,
        kind=table.kind,
        path=file.path,
        table_item=file.pk,
        row=row.number,
        name=name,
        name_key=file_names.name_key(name),
        site_name=row.values.get("site", ""),  # until the names are matched
        patient_id=row.values.get("patient", ""),
        lesion_id=row.values.get("lesion", ""),
    )
    if row.problem:
        item.report(Outcome.REFUSED, row.problem)
    else:
        item.content = {field: value for field, value in row.values.items() if field != "image"}
    return item
