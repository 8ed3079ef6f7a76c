"""The one way from a file to a module, which the command line, the API and the UI share."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from inspector.analysis.devices.mesh_axes import named_mesh
from inspector.analysis.graph.module_index import ModuleIndex
from inspector.ir.devices import Mesh
from inspector.ir.errors import HloError
from inspector.ir.module import Module
from inspector.loading.dump_folder import SelectedFile, earliest_stage
from inspector.loading.read import decode, display_name, parse_text, pick_module, read_bytes
from inspector.session.document import Document, LoadOptions
from inspector.text.parser import Progress


class OpenedModule(NamedTuple):
    module: Module
    modules_in_file: int


def _mesh_of_earliest_stage(selected: SelectedFile) -> Mesh | None:
    """Compiling drops the names of the axes, so a later stage borrows them."""
    path = earliest_stage(selected)
    if path is None:
        return None
    with suppress(HloError):
        text = decode(read_bytes(path))
        if "mesh['" not in text:  # Shardy's meshes are in the header, which is then enough to read
            text = text.lstrip().partition("\n")[0]
        return named_mesh(ModuleIndex(parse_text(text)[0]))
    return None


def open_module(selected: SelectedFile, data: bytes | None = None, progress: Progress = None) -> OpenedModule:
    """`data` is the file's content, if that has been read already. Raises `HloError`, which names the file."""
    name = display_name(selected.path)
    try:
        if data is None:
            data = read_bytes(selected.path)
        text = decode(data)
        del data
        modules = parse_text(text, name, progress)
        module = pick_module(modules, selected.module_name)
    except HloError as error:
        raise type(error)(f"{name}: {error}") from None
    return OpenedModule(replace(module, inherited_mesh=_mesh_of_earliest_stage(selected)), len(modules))


def open_document(
    selected: SelectedFile, options: LoadOptions, data: bytes | None = None, progress: Progress = None
) -> Document:
    """As `open_module`, but a module with nothing to show is refused."""
    module, modules_in_file = open_module(selected, data, progress)
    if not module.computations:
        raise HloError(
            f"{module.source.path}: module {module.name} has no computation that can be read;"
            " `hlo-inspect verify` shows why"
        )
    open_earliest = partial(_open_earliest, selected, options)
    return Document(module, options, modules_in_file=modules_in_file, open_earliest=open_earliest)


def _open_earliest(selected: SelectedFile, options: LoadOptions) -> Document | None:
    with suppress(HloError):
        if path := earliest_stage(selected):
            return open_document(SelectedFile(path), options._replace(shapes=None))
    return None
