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
    byte_order_mark: bytes = b""

    @property
    def is_watched(self) -> bool:
        return self.chosen.path != STANDARD_INPUT and Path(self.chosen.path).is_file()


def read_document(
    selected: SelectedFile, options: LoadOptions, data: bytes | None = None, progress: Progress = None
) -> tuple[Document, FileState]:
    """`data` is the content of a pipe, which has no state to watch or to save to."""
    stamp = None
    if data is None:
        stamp = stamp_of(selected.path)  # taken first, so that a write meanwhile is noticed
        try:
            data = read_bytes(selected.path)
        except HloError as error:
            raise HloError(f"{selected.path}: {error}") from None
    byte_order_mark = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
    return open_document(selected, options, data, progress), FileState(selected, stamp, byte_order_mark)


def save(document: Document, file_state: FileState) -> FileState:
    """Raises `HloError`, and leaves the file alone, unless only the edits would change in it."""
    path = file_state.chosen.path
    source = document.module.source
    if file_state.stamp is None:
        raise HloError("it came from a pipe or from memory, so there is no file to save to")
    if source.unwrapped:
        raise HloError(f"it was taken out of {source.unwrapped}, which saving would lose")
    if stamp_of(path) != file_state.stamp:
        raise HloError("the file has changed since it was read; R reads it again and drops your edits")
    if is_compressed(path):
        raise HloError("the file is compressed; unpack it to edit it")
    write_whole(path, file_state.byte_order_mark + source.text.encode())
    return file_state._replace(stamp=stamp_of(path))
