"""`graph`."""

from typing import Any

import click

from inspector.cli import options as shared
from inspector.cli.load import document_at
from inspector.cli.output import tell


@click.command()
@shared.path
@click.option(
    "-o",
    "--output",
    type=shared.OUTPUT,
    required=True,
    metavar="OUT",
    help="A file that ends in .svg, .png, .pdf or .dot.",
)
@click.option("--computation", metavar="NAME", help="Draw this computation, and not the entry.")
@click.option("--around", metavar="NAME", help="Draw the neighbourhood of this instruction.")
@click.option("--depth", type=shared.NUMBER, help="How far --around reaches.  [default: 2]")
@click.option("--between", nargs=2, metavar="A B", help="Draw the paths between two instructions.")
@click.option("--device-graph", is_flag=True, help="Draw the devices and what moves between them.")
@click.option("--device", type=shared.NUMBER, help="With --device-graph: draw this device and its neighbours.")
@click.option("--max-nodes", type=shared.COUNT, help="Draw no more than this.  [default: 150]")
@shared.together(shared.devices, shared.mesh, shared.loading)
def graph(
    path: str,
    output: str,
    computation: str | None,
    around: str | None,
    depth: int | None,
    between: tuple[str, str] | None,
    device_graph: bool,
    device: int | None,
    max_nodes: int | None,
    **loading: Any,
) -> None:
    """Draw a computation, a neighbourhood, or the devices."""
    from inspector.cli.hints import PICTURE_HINTS
    from inspector.draw.rendering import format_of, save
    from inspector.report.pictures.devices import of_devices
    from inspector.report.pictures.instructions import MAX_NODES, of_computation, of_neighbourhood, of_paths

    if sum(map(bool, (computation, around, between, device_graph or device is not None))) > 1:
        raise click.UsageError("give only one of --computation, --around, --between and --device-graph")
    if depth is not None and not around:
        raise click.UsageError("--depth goes with --around")
    format_of(output)
    document = document_at(path, **loading)
    max_nodes = max_nodes or MAX_NODES
    module = document.module
    if device_graph or device is not None:
        picture = of_devices(document, device, max_nodes)
    elif around:
        picture = of_neighbourhood(document, module.find(around), 2 if depth is None else depth, max_nodes)
    elif between:
        picture = of_paths(document, *module.find_together(*between), max_nodes)
    else:
        picture = of_computation(document, module.computation(computation) if computation else None, max_nodes)
    save(picture, output)
    for note in (*picture.notes, *(PICTURE_HINTS[hint] for hint in picture.hints), f"wrote {output}"):
        tell(note)
