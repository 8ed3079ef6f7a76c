"""From a path and its flags to a document, saying on standard error what was chosen."""

from typing import TYPE_CHECKING

from inspector.cli.output import tell
from inspector.ir.diagnostics import Severity
from inspector.ir.errors import HloError
from inspector.ir.formatting import listed, plural

if TYPE_CHECKING:
    from inspector.loading.dump_folder import SelectedFile
    from inspector.session.document import Document


def chosen_at(path: str, module: str | None, stage: str | None, earliest: bool = False) -> "SelectedFile":
    from inspector.loading.dump_folder import choose_file

    try:
        return choose_file(path, module, stage, earliest)
    except HloError as error:
        raise HloError(f"{path}: {error}") from None


def document_at(
    path: str,
    module: str | None = None,
    stage: str | None = None,
    devices: int | None = None,
    mesh: str | None = None,
    shapes: str | None = None,
    earliest: bool = False,
) -> "Document":
    from inspector.analysis.devices.mesh_axes import parse_mesh
    from inspector.session.document import LoadOptions
    from inspector.session.opening import open_document
    from inspector.verify.context import Options

    chosen = chosen_at(path, module, stage, earliest)
    if chosen.dumped:
        others = [other for other in chosen.modules if other is not chosen.dumped and not module]
        tell(f"reading {chosen.path}" + f"; --module chooses another: {listed(others, 4)}" * bool(others))
    document = open_document(
        chosen, LoadOptions(Options(devices=devices), parse_mesh(mesh) if mesh is not None else None, shapes)
    )
    count = document.modules_in_file
    if count > 1 and not module:
        tell(f"reading {document.module.name}, the largest of {count} modules in the file; --module chooses another")
    flag = f" --devices {devices}" if devices else ""
    if errors := document.verdict.count(Severity.ERROR):
        tell(
            f"{document.module.source.path} has {plural(errors, 'error')} (profile"
            f" {document.verdict.profile}); `hlo-inspect verify{flag}` shows where"
        )
    return document
