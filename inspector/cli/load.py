"""From a path and its flags to a document, saying on standard error what was chosen."""

from typing import TYPE_CHECKING

from inspector.cli.output import tell
from inspector.ir.diagnostics import Severity
from inspector.ir.errors import HloError
from inspector.ir.formatting import listed, plural

if TYPE_CHECKING:
    from inspector.loading.dump_folder import SelectedFile
    from inspector.session.document import Document


def file_at(path: str, module: str | None, stage: str | None, earliest: bool = False) -> "SelectedFile":
    from inspector.loading.dump_folder import choose_file

    try:
        return choose_file(path, module, stage, earliest)
    except HloError as error:
        raise HloError(f"{path}: {error}") from None


def document_at(
    path: str,
    *,
    module: str | None = None,
    stage: str | None = None,
    profile: str = "auto",
    devices: int | None = None,
    mesh: str | None = None,
    shapes: str | None = None,
    earliest: bool = False,
) -> "Document":
    from inspector.analysis.devices.mesh_axes import parse_mesh
    from inspector.session.document import LoadOptions
    from inspector.session.opening import open_document
    from inspector.verify.context import Options

    selected = file_at(path, module, stage, earliest)
    if selected.dumped:
        others = [other for other in selected.modules if other is not selected.dumped]
        if others and not module:
            tell(f"reading {selected.path}; --module chooses another: {listed(others, 4)}")
        else:
            tell(f"reading {selected.path}")
    document = open_document(
        selected,
        LoadOptions(Options(profile=profile, devices=devices), parse_mesh(mesh) if mesh is not None else None, shapes),
    )
    count = document.modules_in_file
    if count > 1 and not module:
        tell(f"reading {document.module.name}, the largest of {count} modules in the file; --module chooses another")
    if errors := document.verdict.count(Severity.ERROR):
        command = "hlo-inspect verify"
        if profile != "auto":
            command += f" --profile {profile}"
        if devices:
            command += f" --devices {devices}"
        tell(
            f"{document.module.source.path} has {plural(errors, 'error')} (profile"
            f" {document.verdict.profile}); `{command}` shows where"
        )
    return document
