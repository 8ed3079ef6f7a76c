"""What the functions of the API share: reading their arguments, the document of each module, and warnings."""

import warnings
from collections.abc import Iterable, Mapping
from copy import copy
from numbers import Integral
from typing import Protocol, runtime_checkable
from weakref import WeakKeyDictionary

from inspector.analysis.cost.chip import Chip
from inspector.base.errors import HloError, HloWarning
from inspector.chips.chip_files import load_chip
from inspector.index.devices.mesh_axes import parse_mesh
from inspector.index.module_index import ModuleIndex
from inspector.ir.devices import Mesh
from inspector.ir.module import Module
from inspector.outputs import FilePath
from inspector.session.document import Document, LoadOptions
from inspector.session.fitting import check_fit
from inspector.verify.context import Options


@runtime_checkable
class JaxMesh(Protocol):
    @property
    def shape(self) -> Mapping[str, int]: ...


AnyMesh = Mapping[str, int] | str | JaxMesh


# A document holds a shallow copy of its key, since holding the key itself would keep both alive for ever.
_DOCUMENTS: WeakKeyDictionary[Module, Document] = WeakKeyDictionary()


def document_of(module: Module) -> Document:
    """Returns the one document that all calls on `module` share, which has what `load` found beside it."""
    if module not in _DOCUMENTS:
        _DOCUMENTS[module] = Document(copy(module))
    return _DOCUMENTS[module]


def handed_out(index: ModuleIndex) -> Module:
    """Returns the module for the user to hold, by which `document_of` finds the index again."""
    module = copy(index.module)
    _DOCUMENTS[module] = Document(index.module, index=index)
    return module


def warn(caveats: Iterable[str]) -> None:
    for caveat in filter(None, caveats):
        warnings.warn(caveat, HloWarning, stacklevel=4)  # past the public function and `checked`


def as_text(choice: str | int | None) -> str | None:
    return None if choice is None else str(choice)


def name_list(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(map(str, names))


def _mesh_from(mesh: AnyMesh | None) -> Mesh | None:
    if mesh is None or isinstance(mesh, str):
        return None if mesh is None else parse_mesh(mesh)
    sizes = mesh if isinstance(mesh, Mapping) else mesh.shape
    if not isinstance(sizes, Mapping) or not all(isinstance(size, Integral) for size in sizes.values()):
        raise HloError('a mesh gives each axis a whole number, as in {"data": 2, "model": 4}')
    return Mesh.of((str(name), int(size)) for name, size in sizes.items()) if sizes else None


def document_with(
    module: Module,
    mesh: AnyMesh | None = None,
    chip: FilePath | Chip | None = None,
    options: Options | None = None,
    is_about_text: bool = False,
) -> Document:
    """Returns the module's document. For a chip of another backend it is the first stage's, unless `is_about_text`."""
    chosen = chip if chip is None or isinstance(chip, Chip) else load_chip(chip)
    document = document_of(module).with_options(LoadOptions(options or Options(), _mesh_from(mesh), chip=chosen))
    check_fit(document)
    return document if is_about_text else document.for_chip


def device_count(devices: int | None) -> int | None:
    if devices is not None and devices < 1:
        raise HloError(f"there cannot be {devices} devices")
    return devices and int(devices)
