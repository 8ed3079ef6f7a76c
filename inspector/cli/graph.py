"""`graph`."""

from collections.abc import Sequence
from typing import Any

import click

from inspector.cli import options as shared
from inspector.cli.load import document_at, rank_documents
from inspector.cli.output import tell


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
@click.option("--overview", is_flag=True, help="Draw the model's parts as boxes, as is done for any large module.")
@click.option("--scope", metavar="PATH", help="Open this part of the model, as named by outline.")
@click.option("--computation", metavar="NAME", help="Draw the instructions of this computation.")
@click.option("--around", metavar="NAME", help="Draw the neighbourhood of this instruction.")
@click.option("--depth", type=shared.NUMBER, help="How far --around reaches. The default is 2.")
@click.option("--between", nargs=2, metavar="A B", help="Draw the paths between two instructions.")
@click.option("--expand", metavar="NAME", multiple=True, help="Draw this fusion, call or loop's body in place.")
@click.option("--device-graph", is_flag=True, help="Draw the devices and what moves between them.")
@click.option("--device", type=shared.NUMBER, help="Draw the devices as this one sees them.")
@click.option("--lanes", is_flag=True, help="Draw a lane for each device, with time running down.")
@click.option("--ranks", is_flag=True, help="Take the modules for one rank each, and draw a lane for each.")
@click.option(
    "--max-nodes",
    type=shared.COUNT,
    help="Draw at most N nodes (by default 150): those nearest what you named, or else the errors or the root.",
)
@shared.together(shared.devices, shared.mesh, shared.chip, shared.trace, shared.loading)
def graph(paths: Sequence[str], output: str, **flags: Any) -> None:
    """Draw the model, some of its instructions, or the devices."""
    from inspector.cli.hints import REPORT_HINTS
    from inspector.render.graphviz.rendering import format_of, save
    from inspector.views.picture_choice import PictureChoice

    choice = PictureChoice(*map(flags.pop, PictureChoice._fields))
    if choice.conflict:
        raise click.UsageError(choice.conflict)
    if len(paths) > 1 and not choice.ranks:
        raise click.UsageError("give one PATH, or --ranks to take several for one rank each")
    format_of(output)
    flags["is_about_text"] = choice.is_about_text
    documents = rank_documents(paths, **flags) if choice.ranks else [document_at(paths[0], **flags)]
    if choice.ranks and len(documents) < 2:
        raise click.UsageError("--ranks needs two or more files")
    picture = choice.picture_of(documents)
    save(picture, output)
    for note in (*picture.notes, *(REPORT_HINTS[hint] for hint in picture.hints), f"wrote {output}"):
        tell(note)
