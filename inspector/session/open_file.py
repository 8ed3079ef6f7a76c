"""A file that is open: reading it again, trying edits on it, and saving them."""

import codecs
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from inspector.analysis.graph.dependence import dependence_graph
from inspector.ir.diagnostics import Severity
from inspector.ir.errors import HloError
from inspector.ir.formatting import printable
from inspector.ir.module import Instruction, Site
from inspector.ir.source import Span
from inspector.loading.atomic_write import write_whole
from inspector.loading.dump_folder import SelectedFile
from inspector.loading.file_stamp import Stamp, stamp_of
from inspector.loading.read import STANDARD_INPUT, is_compressed, read_bytes
from inspector.report.views.call_tree import CallTree
from inspector.session.document import Document, LoadOptions, open_document
from inspector.text.editing import draft, edited
from inspector.text.parser import Progress
from inspector.text.printer import one_line
from inspector.text.strings import STRING
from inspector.verify.engine import check_alone

_LINE_COMMENT = re.compile(rf"({STRING}|/\*[\s\S]*?\*/)|//([^\r\n]*+)")
_LONGEST_EDITED = 100_000  # characters


class Snapshot(NamedTuple):
    """A document with all that the UI needs at once worked out, so that no key has to wait for it."""

    document: Document
    tree: CallTree
    modules_in_file: int = 1

    @staticmethod
    def of(document: Document, modules_in_file: int = 1) -> "Snapshot":
        _ = (
            document.marks,
            document.on_cycles,
            document.index.parent,
            document.module.source.file_lines,
            document.devices,
            document.mesh,
        )
        return Snapshot(document, CallTree(document), modules_in_file)

    def with_text(self, span: Span, text: str) -> "Snapshot":
        return Snapshot.of(self.document.after_edit(edited(self.document.module, span, text)), self.modules_in_file)


class FileState(NamedTuple):
    """The file as it was when it was read."""

    chosen: SelectedFile
    stamp: Stamp = None
    mark: bytes = b""  # the byte order mark that it began with

    @property
    def is_watched(self) -> bool:
        return self.chosen.path != STANDARD_INPUT and Path(self.chosen.path).is_file()


def read_version(
    chosen: SelectedFile, reading: LoadOptions, data: bytes | None = None, progress: Progress = None
) -> tuple[Snapshot, FileState]:
    stamp = stamp_of(chosen.path) if data is None else None  # taken first, so that a write meanwhile is noticed
    try:
        data = read_bytes(chosen.path) if data is None else data
    except HloError as error:
        raise HloError(f"{chosen.path}: {error}") from None
    version = Snapshot.of(*open_document(chosen, reading, data, progress))
    return version, FileState(chosen, stamp, codecs.BOM_UTF8 * data.startswith(codecs.BOM_UTF8))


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


def same_place(site: Site, document: Document, offset: int | None = None) -> Site:
    """In another version of the module: what stands at `offset`, or has the same name, or else lies nearest."""
    module = document.module
    computation = module.by_name.get(site.computation.name) or module.entry
    start = site.instruction.start if offset is None else offset - module.starts[computation]
    named = computation.by_name.get(site.instruction.name) if offset is None else None
    return Site(computation, named or min(computation.instructions, key=lambda inst: abs(inst.start - start)))


def editable(text: str) -> str | None:
    """An instruction on one line with its comments kept, or None if a line of input cannot hold it."""
    joined = one_line(
        _LINE_COMMENT.sub(lambda found: found[1] or f"/*{found[2].replace('*/', '* /')} */", text)
        if "\n" in text
        else text
    )
    return joined if len(joined) <= _LONGEST_EDITED and printable(joined) == joined.replace("\t", " ") else None


class EditCheck(NamedTuple):
    """What can be said of an edit from the instruction and its neighbours alone."""

    instruction: Instruction | None
    message: str  # empty if nothing is wrong
    severity: Severity = Severity.ERROR
    cycle: Sequence[Instruction] = ()


def check_edit(document: Document, site: Site, text: str) -> EditCheck:
    old, computation = site.instruction, site.computation
    try:
        new = draft(document.module, site, text)
    except HloError as error:
        return EditCheck(None, str(error))
    if any(source.start >= old.start for source in new.inputs) or not computation.in_order:
        if cycle := dependence_graph(computation).path_to_any(old, new.inputs):
            return EditCheck(
                new, f"it would depend on itself, through {' → '.join(inst.name for inst in cycle[:8])}", cycle=cycle
            )
    users = document.index.users(old) if new.shape != old.shape else []
    for inst in (
        new,
        *(replace(user, operands=tuple(new if o is old else o for o in user.operands)) for user in users[:100]),
    ):
        for severity, message in check_alone(inst, document.index, document.load_options.options):
            return EditCheck(new, message if inst is new else f"in its user {inst.name}: {message}", severity)
    return EditCheck(new, "")
