"""`hlo-inspect PATH`."""

import sys
from typing import Any

import click

from inspector.cli import options as shared
from inspector.cli.verify import run_verify, verifier_options

PANELS = (
    "problems channels aliases sharding devices graph collectives memory cost summary advice details tasks"
    " files passes diff"
).split()


@click.command("open")
@shared.path
@click.option(
    "--panel",
    type=click.Choice(PANELS, case_sensitive=False),
    metavar="NAME",
    help=f"Where to start: {', '.join(PANELS)}.",
)
@shared.together(shared.verifier, shared.mesh, shared.chip, shared.trace, shared.shapes, shared.choice_of_module)
def open_(
    path: str,
    panel: str | None,
    mesh: str | None,
    chip: str | None,
    trace: str | None,
    shapes: str | None,
    module: str | None,
    stage: str | None,
    **flags: Any,
) -> None:
    """Open the terminal UI; the word `open` may be left out.

    With no terminal, it does what `verify` does.
    """
    options = verifier_options(**flags)
    if not sys.stdout.isatty() and not module and not stage:
        sys.exit(run_verify([path], options))
    from inspector.session.open import resolve

    if not sys.stdout.isatty():
        sys.exit(run_verify([resolve(path, module, stage).path], options))
    from inspector.chips.chip_files import load_chip
    from inspector.index.devices.mesh_axes import parse_mesh
    from inspector.session.document import LoadOptions
    from widgets.launch import has_keyboard, launch

    if not has_keyboard():
        sys.exit(run_verify([path], options))
    load_options = LoadOptions(options=options, mesh=parse_mesh(mesh) if mesh is not None else None, shapes=shapes)
    if chip is not None:
        from inspector.chips.chip_files import load_chip

        load_options = load_options._replace(chip=load_chip(chip))
    launch(resolve(path, module, stage, trace), load_options, panel)
