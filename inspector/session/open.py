"""The one way from a path to a document: `resolve` chooses the files, and `open_document` reads them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from inspector.base.errors import HloError
from inspector.base.formatting import listed, plural
from inspector.files.compile_target import target_beside
from inspector.files.dump_folder import SelectedFile, choose_file, earliest_stage
from inspector.files.find_files import is_folder, opening_of, profile_files
from inspector.files.read import (
    Contents,
    OutOfMemoryText,
    contents_of,
    decode,
    display_name,
    errors_naming,
    is_out_of_memory_text,
    parse_text,
    pick_module,
    read_bytes,
    read_modules,
    require_modules,
)
from inspector.formats.artifacts import LoadedModule
from inspector.formats.detection import Format, format_of
from inspector.index.devices.mesh_axes import named_mesh
from inspector.index.module_index import ModuleIndex
from inspector.ir.devices import Mesh
from inspector.ir.module import Module
from inspector.session.document import Document, LoadOptions
from inspector.text.parser import Progress
from inspector.verify.engine import Verifier

if TYPE_CHECKING:
    from inspector.formats.artifacts import Reserved
    from inspector.formats.out_of_memory import OutOfMemory


def resolve(
    path: str,
    module: str | None = None,
    stage: str | None = None,
    trace: str | None = None,
    *,
    earliest: bool = False,
    finds_profile: bool = True,
) -> SelectedFile:
    """Returns the file that `path` stands for, with notes on the choice. Raises `HloError`, which names the path.

    With no `trace`, a profile that lies in a dump folder is laid over its module, if `finds_profile`.
    """
    with errors_naming(path):
        selected = choose_file(path, module, stage, earliest)
    notes = tuple(_notes_on_choice(selected, path, module))
    selected = selected._replace(trace=trace, notes=notes, is_pinned=stage is not None or trace is not None)
    if finds_profile and trace is None and selected.dumped and profile_files(path):
        return selected._replace(trace=path, must_match_trace=False)
    return selected


def _notes_on_choice(selected: SelectedFile, path: str, module: str | None) -> Iterator[str]:
    if selected.dumped:
        others = [other for other in selected.modules if other.name != selected.dumped.name]
        hint = f"; --module chooses another: {listed(others, 4)}" if others and not module else ""
        yield f"reading {selected.path}{hint}"
        yield from notes_on_runs(selected)
    elif selected.path != path:
        hosts = f", and the files of {plural(len(selected.other_hosts), 'more host')}" if selected.other_hosts else ""
        yield f"reading {selected.path}{hosts}"


def notes_on_runs(selected: SelectedFile) -> Iterator[str]:
    """Yields what other runs left of a folder's chosen module."""
    chosen = selected.dumped
    if chosen is None or chosen.number is None:
        return
    namesakes = [other for other in selected.modules if other.name == chosen.name and other.number is not None]
    if len(namesakes) > 1:
        which = "the newest" if chosen is namesakes[0] else "one"
        others = [f"{other.run or other.number} ({other.final.path})" for other in namesakes if other is not chosen]
        yield (
            f"this is {which} of {len(namesakes)} dumps of {chosen.name}; --module chooses another: {listed(others, 4)}"
        )
    first = chosen.stages[0]
    if first.rank == 0 and not chosen.timestamp and first.is_long_after(chosen.final):
        yield f"{first.path} is newer than the later stages, which may be those of an earlier run"


def files_of(selected: SelectedFile) -> list[str]:
    """Returns the modules and profiles that opening the selection may read."""
    files = [selected.path, earliest_stage(selected) or selected.path, *selected.other_hosts]
    if selected.trace:
        files += profile_files(selected.trace) if is_folder(selected.trace) else [selected.trace]
    return files


def open_document(
    selected: SelectedFile,
    options: LoadOptions,
    data: bytes | None = None,
    progress: Progress = None,
    like: Document | None = None,
) -> Document:
    """Returns the selected module's document. `data` is the file's content, if that has been read already.

    `like` is another version of it, with which it shares the reading and checking of what has not changed.
    Raises `HloError`, which names the file, if it has no module with something to show.
    """
    document = _document(selected, _read(selected, data, progress, like.module if like else None), options, progress)
    if like:
        document.share_verifier(like)
    return _showable(document)


def open_any(selected: SelectedFile, options: LoadOptions, progress: Progress = None) -> "Document | OutOfMemory":
    """Returns the document, or the out-of-memory report that the file holds in place of a module."""
    contents = _read(selected, None, progress)
    if isinstance(contents, OutOfMemoryText):
        from inspector.formats.out_of_memory import read_out_of_memory

        return read_out_of_memory(contents.text)
    return _showable(_document(selected, contents, options, progress))


def open_for_checking(selected: SelectedFile) -> Document:
    """Returns the document even if no computation can be read, since the verifier can still say why."""
    return _document(selected, _read(selected, None, None), LoadOptions(), None)


def open_modules(path: str) -> list[LoadedModule]:
    """Returns every module of a file, each with the rest of its dump."""
    return [_with_rest_of_dump(loaded, SelectedFile(path)) for loaded in read_modules(path)]


def out_of_memory_in(selected: SelectedFile, data: bytes | None = None) -> "OutOfMemory | None":
    """Returns the out-of-memory report that the file holds, if any. A file of a module is hardly read."""
    from inspector.formats.out_of_memory import read_out_of_memory

    with suppress(HloError):  # opening it as a module says what is wrong
        opening = opening_of(selected.path) if data is None else data
        if format_of(opening) is Format.TEXT and not opening.startswith(b"HloModule"):
            text = decode(read_bytes(selected.path) if data is None else data)
            if is_out_of_memory_text(text):
                return read_out_of_memory(text)
    return None


def notes_on_document(document: Document, selected: SelectedFile, wanted: str | None) -> Iterator[str]:
    """Yields what reading the file chose or left out. `wanted` is the module that the user asked for."""
    module, measured = document.module, document.index.measured
    conversion = module.conversion
    if selected.trace and measured is None:
        yield f"the profile in this folder has no times for {selected.path}; `--trace {selected.trace}` says why"
    if conversion and conversion.program_id:
        title = f"{module.name} ({conversion.program_id})"
        if others := [other for other in conversion.other_modules if wanted is None or other.startswith(f"{wanted} (")]:
            why = "which took most time" if measured else "the largest"
            yield f"reading {title}, {why}; --module chooses another by name or id: {listed(others, 4)}"
        if measured is None:
            yield f"{title} did not run while the profile was recorded, so it has no measured times"
    if (count := document.modules_in_file) > 1 and not wanted:
        yield f"reading {module.name}, the largest of {count} modules in the file; --module chooses another"
    for note in conversion.notes if conversion else ():
        yield f"{module.source.path}: {note}"


def _read(selected: SelectedFile, data: bytes | None, progress: Progress, like: Module | None = None) -> Contents:
    name = display_name(selected.path)
    with errors_naming(name):
        return contents_of(
            read_bytes(selected.path) if data is None else data,
            name,
            selected.module_name,
            progress,
            selected.other_hosts,
            like,
        )


def _document(selected: SelectedFile, contents: Contents, options: LoadOptions, progress: Progress) -> Document:
    with errors_naming(display_name(selected.path)):
        modules = require_modules(contents)
        loaded = pick_module(modules, selected.module_name)
    loaded = _with_rest_of_dump(loaded, selected)
    if selected.trace is not None:
        from inspector.files.trace import with_trace

        try:
            loaded = with_trace(loaded, selected.trace, progress)
        except HloError:
            if selected.must_match_trace:
                raise
    return Document(loaded.module, options, modules_in_file=len(modules), index=ModuleIndex(*loaded))


def _showable(document: Document) -> Document:
    module = document.module
    if not module.computations:
        raise HloError(
            f"{module.source.path}: module {module.name} has no computation that can be read;"
            " `hlo-inspect verify` shows why"
        )
    return document


def _with_rest_of_dump(loaded: LoadedModule, selected: SelectedFile) -> LoadedModule:
    """Returns the module with the target, the buffer assignment and the first stage that lie beside its file."""
    module, artifacts = loaded
    artifacts = artifacts._replace(target=target_beside(selected.path), is_pinned=selected.is_pinned)
    artifacts = artifacts.with_fallback(partial(_reserved_beside, selected.path))
    if path := earliest_stage(selected):
        module = replace(module, inherited_mesh=_mesh_in(path))
        artifacts = artifacts._replace(read_earliest=partial(_valid_module_in, path))
    return LoadedModule(module, artifacts)


def _mesh_in(path: str) -> Mesh | None:
    """Returns the first stage's mesh, since compiling drops the names of the axes."""
    with suppress(HloError):
        data = read_bytes(path)
        if format_of(data) is not Format.TEXT:
            return named_mesh(ModuleIndex(require_modules(contents_of(data, path, None))[0].module))
        text = decode(data)
        if "mesh['" not in text:  # Shardy's meshes are in the header, which is then enough to read
            text = text.lstrip().partition("\n")[0]
        return named_mesh(ModuleIndex(parse_text(text)[0]))
    return None


def _valid_module_in(path: str) -> Module | None:
    """Returns the file's module, or None if it has errors, which analyses cannot see past."""
    with suppress(HloError):
        module = pick_module(read_modules(path)).module
        if module.computations and not Verifier().verify(module).is_broken:
            return module
    return None


def _reserved_beside(path: str) -> "Reserved | None":
    from inspector.files.buffer_assignment import reserved_beside

    return reserved_beside(path)
