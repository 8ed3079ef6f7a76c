"""The one way from a file to a module, which the command line, the API and the UI share."""

from typing import NamedTuple

from inspector.ir.errors import HloError
from inspector.ir.module import Module
from inspector.loading.dump_folder import SelectedFile
from inspector.loading.read import display_name, modules_in, pick_module, read_bytes
from inspector.session.document import Document, LoadOptions
from inspector.text.parser import Progress
from inspector.verify.earliest_stage import with_earliest_stage


class OpenedModule(NamedTuple):
    module: Module
    modules_in_file: int


def open_module(selected: SelectedFile, data: bytes | None = None, progress: Progress = None) -> OpenedModule:
    """`data` is the file's content, if that has been read already. Raises `HloError`, which names the file."""
    name = display_name(selected.path)
    try:
        modules = modules_in(read_bytes(selected.path) if data is None else data, name, selected.module_name, progress)
        module = pick_module(modules, selected.module_name)
    except HloError as error:
        raise type(error)(f"{name}: {error}") from None
    return OpenedModule(with_earliest_stage(module, selected), len(modules))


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
    return Document(module, options, modules_in_file=modules_in_file)
