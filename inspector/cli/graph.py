"""`graph`."""

from collections.abc import Sequence
from typing import Any

import click

from inspector.cli import options as shared
from inspector.cli.load import document_at
from inspector.cli.output import tell


def _rank_files(paths: Sequence[str]) -> list[str]:
    """The paths, with each folder replaced by its files, in the order that `verify --ranks` takes them."""
    from inspector.loading.find_files import folder_contents, is_folder

    files: list[str] = []
    for path in paths:
        files += folder_contents(path).files if is_folder(path) else [path]
    return files


@click.command()
@click.argument("paths", type=shared.PATH, nargs=-1, required=True, metavar="PATH...")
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
@click.option("--lanes", is_flag=True, help="Draw a lane for each device, with time running down.")
@click.option("--ranks", is_flag=True, help="Take the modules for one rank each, and draw a lane for each.")
@click.option("--max-nodes", type=shared.COUNT, help="Draw no more than this.  [default: 150]")
@shared.together(shared.devices, shared.mesh, shared.loading)
def graph(
    paths: Sequence[str],
    output: str,
    computation: str | None,
    around: str | None,
    depth: int | None,
    between: tuple[str, str] | None,
    device_graph: bool,
    device: int | None,
    lanes: bool,
    ranks: bool,
    max_nodes: int | None,
    **loading: Any,
) -> None:
    """Draw a computation, a neighbourhood, or the devices."""
    from inspector.cli.hints import PICTURE_HINTS
    from inspector.draw.rendering import format_of, save
    from inspector.report.pictures.devices import of_devices
    from inspector.report.pictures.instructions import MAX_NODES, of_computation, of_neighbourhood, of_paths
    from inspector.report.pictures.lanes import of_lanes, of_ranks

    if sum(map(bool, (computation, around, between, device_graph or lanes or ranks or device is not None))) > 1:
        raise click.UsageError("give only one of --computation, --around, --between and --device-graph")
    if depth is not None and not around:
        raise click.UsageError("--depth goes with --around")
    if len(paths) > 1 and not ranks:
        raise click.UsageError("give one PATH, or --ranks to take several for one rank each")
    if ranks and device is not None:
        raise click.UsageError("--device does not go with --ranks")
    format_of(output)
    if ranks:
        paths = _rank_files(paths)
    documents = [document_at(path, **loading) for path in paths]
    if ranks and len(documents) < 2:
        raise click.UsageError("--ranks needs two or more files")
    document = documents[0]
    max_nodes = max_nodes or MAX_NODES
    module = document.module
    if ranks:
        picture = of_ranks(documents)
    elif lanes:
        picture = of_lanes(document, device, max_nodes)
    elif device_graph or device is not None:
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
