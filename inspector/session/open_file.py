"""A file that is open: reading it again, and saving edits to it."""

import codecs
from pathlib import Path
from typing import NamedTuple

from inspector.ir.errors import HloError
from inspector.loading.atomic_write import write_whole
from inspector.loading.dump_folder import SelectedFile
from inspector.loading.file_stamp import Stamp, stamp_of
from inspector.loading.read import STANDARD_INPUT, is_compressed, read_bytes
from inspector.session.document import Document, LoadOptions
from inspector.session.opening import open_document
from inspector.text.parser import Progress


class FileState(NamedTuple):
    """The file as it was when it was read."""

    chosen: SelectedFile
    stamp: Stamp = None
    mark: bytes = b""  # the byte order mark that it began with

    @property
    def is_watched(self) -> bool:
        return self.chosen.path != STANDARD_INPUT and Path(self.chosen.path).is_file()


def read_document(
    chosen: SelectedFile, reading: LoadOptions, data: bytes | None = None, progress: Progress = None
) -> tuple[Document, FileState]:
    stamp = stamp_of(chosen.path) if data is None else None  # taken first, so that a write meanwhile is noticed
    try:
        data = read_bytes(chosen.path) if data is None else data
    except HloError as error:
        raise HloError(f"{chosen.path}: {error}") from None
    document = open_document(chosen, reading, data, progress)
    return document, FileState(chosen, stamp, codecs.BOM_UTF8 * data.startswith(codecs.BOM_UTF8))


def save(document: Document, origin: FileState) -> FileState:
    """Raises `HloError`, and leaves the file alone, unless only the edits would change in it."""
    path, source = origin.chosen.path, document.module.source
    if origin.stamp is None:
        raise HloError("it came from a pipe or from memory, so there is no file to save to")
    if source.unwrapped:
        raise HloError(f"it was taken out of {source.unwrapped}, which saving would lose")
    if stamp_of(path) != origin.stamp:
        raise HloError("the file has changed since it was read; R reads it again and drops your edits")
    if is_compressed(path):
        raise HloError("the file is compressed; unpack it to edit it")
    write_whole(path, origin.mark + source.text.encode())
    return origin._replace(stamp=stamp_of(path))
