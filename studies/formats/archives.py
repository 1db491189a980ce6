"""The members of a zip, within the limits. Their names never become paths on disk."""

import lzma
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO

from studies.core.errors import Refusal
from studies.formats import limits

ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, NotImplementedError, UnicodeDecodeError)


def open_zip(file: IO[bytes], most_bytes: int = limits.ZIP_BYTES) -> zipfile.ZipFile:
    try:
        # ZipFile loads the whole directory at once, and has no public way to ask its size first.
        end = zipfile._EndRecData(file)  # type: ignore[attr-defined]
        if end and end[zipfile._ECD_SIZE] > limits.ZIP_DIRECTORY_BYTES:  # type: ignore[attr-defined]
            raise Refusal(f"The zip is over the limit of {limits.FILES:,} files.")
        archive = zipfile.ZipFile(file)
    except ZIP_ERRORS:
        raise Refusal("The file is damaged or incomplete. Copy it again from its source.") from None
    entries = [entry for entry in archive.infolist() if not entry.is_dir()]
    expanded, packed = sum(entry.file_size for entry in entries), file.seek(0, 2)
    if len(entries) > limits.FILES:
        raise Refusal(f"The zip is over the limit of {limits.FILES:,} files.")
    if expanded > most_bytes:
        raise Refusal(f"The file expands to {expanded / 1e9:,.1f} GB, over the limit of {most_bytes / 1e9:g} GB.")
    if expanded > max(limits.ZIP_RATIO_FROM_BYTES, limits.ZIP_RATIO * packed):
        raise Refusal(f"The zip expands to over {limits.ZIP_RATIO} times its size, which is over the limit.")
    return archive


def check_file_size(size: int) -> None:
    if size > limits.FILE_BYTES:
        raise Refusal(f"The file is over the limit of {limits.FILE_BYTES // 10**6} MB.")


def members(archive: zipfile.ZipFile) -> Iterator[zipfile.ZipInfo]:
    return (entry for entry in archive.infolist() if not entry.is_dir())


def read_member(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    check_file_size(entry.file_size)
    if entry.flag_bits & 1:
        raise Refusal("The zip has a password. Send it without one.")
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # the others expand without bound
        raise Refusal("The zip uses an unusual compression. Make it again with the standard one (Deflate).")
    try:
        with archive.open(entry) as member:
            return member.read(entry.file_size + 1)
    except ZIP_ERRORS:
        raise Refusal("This part of the zip is damaged.") from None
