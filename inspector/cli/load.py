"""From a path and its flags to a document, saying on standard error what was chosen."""

import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any, cast

import click

from inspector.base.formatting import plural
from inspector.cli.options import OUTPUT
from inspector.cli.output import tell
from inspector.verify.diagnostics import Severity

if TYPE_CHECKING:
    from rich.progress import Progress as Bars

    from inspector.files.dump_folder import SelectedFile
    from inspector.formats.out_of_memory import OutOfMemory
    from inspector.session.document import Document, LoadOptions
    from inspector.text.parser import Progress

_SECONDS_BEFORE_BAR = 1.0


@contextmanager
def reading_progress() -> Iterator["Progress"]:
    """Gives what to call with the share that is done, or None if standard error is no terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    started = time.monotonic()
    with ExitStack() as stack:

        @cache
        def bars() -> "Bars":
            from rich.console import Console
            from rich.progress import Progress as Bars

            shown = stack.enter_context(Bars(console=Console(stderr=True), transient=True))
            shown.add_task("reading", total=1)
            return shown

        def report(share: float) -> None:
            if time.monotonic() - started > _SECONDS_BEFORE_BAR:
                bars().update(bars().task_ids[0], completed=share)

        yield report


def files_at(paths: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """The files to read, and why others in the folders are not. A folder with no HLO in it stays, to be reported."""
    if not any(map(os.path.isdir, paths)):
        return list(paths), {}
    from inspector.files.find_files import folder_contents, is_folder

    files = []
    skipped: dict[str, str] = {}
    for path in paths:
        if is_folder(path):
            contents = folder_contents(path)
            files += contents.files or [path]
            skipped |= contents.skipped
        else:
            files.append(path)
    return files, {path: reason for path, reason in skipped.items() if path not in paths}


def _protect_inputs(selected: "SelectedFile", path: str) -> None:
    """Raises `HloError` if an output of the running command would replace a file that it is given."""
    context = click.get_current_context()
    outputs = [context.params[option.name or ""] for option in context.command.params if option.type is OUTPUT]
    for output in filter(None, outputs):
        from inspector.files.atomic_write import refuse_to_replace
        from inspector.files.find_files import folder_contents, xla_files
        from inspector.session.open import files_of

        inputs = files_of(selected)
        if selected.dumped and os.path.isfile(output):
            inputs += folder_contents(path).files
            inputs += xla_files(path)
        refuse_to_replace(output, inputs)


def _load_options(
    profile: str = "auto",
    devices: int | None = None,
    mesh: str | None = None,
    shapes: str | None = None,
    chip: str | None = None,
    ignore: Sequence[str] = (),
) -> "LoadOptions":
    from inspector.index.devices.mesh_axes import parse_mesh
    from inspector.session.document import LoadOptions
    from inspector.verify.engine import options_from

    options = LoadOptions(
        options=options_from(profile, layout_sensitive=False, mixed_precision=True, devices=devices, ignore=ignore),
        mesh=parse_mesh(mesh) if mesh is not None else None,
        shapes=shapes,
    )
    if chip is None:
        return options
    from inspector.chips.chip_files import load_chip

    return options._replace(chip=load_chip(chip))


def _tell_about_errors(document: "Document") -> None:
    options = document.load_options.options
    if errors := document.verification.count(Severity.ERROR):
        command = "hlo-inspect verify"
        if options.profile != "auto":
            command += f" --profile {options.profile}"
        if options.devices:
            command += f" --devices {options.devices}"
        tell(
            f"{document.module.source.path} has {plural(errors, 'error')} (profile"
            f" {document.verification.profile}); `{command}` shows where"
        )


def input_at(
    path: str,
    *,
    module: str | None = None,
    stage: str | None = None,
    trace: str | None = None,
    earliest: bool = False,
    needs_module: bool = False,
    is_about_text: bool = False,
    like: "Document | None" = None,
    **flags: Any,
) -> "Document | OutOfMemory":
    """Returns the document, or the out-of-memory report that the file holds in place of a module.

    For a chip of another backend, it is the first stage's document, unless the command `is_about_text`.
    """
    from inspector.session.document import Document
    from inspector.session.open import notes_on_document, open_any, open_document, resolve

    options = _load_options(**flags)
    shows_times = "trace" in click.get_current_context().params
    selected = resolve(path, module, stage, trace, earliest=earliest, finds_profile=shows_times)
    _protect_inputs(selected, path)
    for note in selected.notes:
        tell(note)
    with reading_progress() as progress:
        opened = (
            open_document(selected, options, progress=progress, like=like)
            if needs_module
            else open_any(selected, options, progress)
        )
    if not isinstance(opened, Document):
        return opened
    if options.options.devices or options.mesh:
        from inspector.session.fitting import check_fit

        check_fit(opened)
    for note in notes_on_document(opened, selected, module):
        tell(note)
    _tell_about_errors(opened)
    return opened if is_about_text else opened.for_chip


def document_at(path: str, **flags: Any) -> "Document":
    return cast("Document", input_at(path, needs_module=True, **flags))


def rank_documents(paths: Sequence[str], **flags: Any) -> list["Document"]:
    """Returns a document for each file, and for each file of each folder."""
    files, skipped = files_at(paths)
    for path, reason in skipped.items():
        tell(f"{path} is not drawn: {reason}")
    return [document_at(path, **flags) for path in files]
