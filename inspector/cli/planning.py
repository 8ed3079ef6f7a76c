"""The commands that predict other plans for a module, without compiling."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import click

from inspector.base.errors import HloError
from inspector.base.formatting import printable
from inspector.cli import options as shared
from inspector.cli.export import is_markdown, quoting, write_report
from inspector.cli.load import document_at
from inspector.cli.output import print_report

_output = click.option(
    "-o",
    "--output",
    type=shared.OUTPUT,
    metavar="OUT",
    help="Also write the comparison as a report, to a file that ends in .html or .md. With -, print only the Markdown.",
)
_options = shared.together(
    shared.path, shared.loading, shared.chip, shared.trace, shared.text_or_json, shared.all_rows, _output, quoting
)
_resize = click.option(
    "--resize", multiple=True, metavar="OLD=NEW", help="Change a size of the arguments, as in 64=256 or 'tokens:0=256'."
)


def _at_commas(values: Iterable[str]) -> list[str]:
    return [part.strip() for value in values for part in value.split(",")]


def _assignments(values: Iterable[str], flag: str, form: str, may_repeat: bool = False) -> dict[str, str]:
    """Returns each `NAME=VALUE` of a flag, in order."""
    found: dict[str, str] = {}
    for text in values:
        name, _, value = (part.strip() for part in text.rpartition("="))
        if not name or not value:
            raise HloError(f"{flag} takes {form}, and not {text}")
        if found.pop(name, value) != value and not may_repeat:
            raise HloError(f"{flag} gives {name} two different values")
        found[name] = value
    return found


def _is_short(output: str | None, format_: str) -> bool:
    """Returns whether the report is Markdown. It is called before any work, so that a wrong name fails at once."""
    if output == "-" and format_ == "json":
        raise click.UsageError("standard output can take only one of -o - and --format json")
    return output is not None and is_markdown(output)


@contextmanager
def _progress() -> Iterator[Callable[[str], None]]:
    """Gives what to call with the title of each plan that has been tried."""
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn

    columns = SpinnerColumn(), TextColumn("{task.completed} plans tried  {task.description}", markup=False)
    with Progress(*columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as shown:
        task = shown.add_task("", total=None)
        yield lambda title: shown.update(task, advance=1, description=printable(title))


@click.command("what-if")
@_options
@click.option(
    "--mesh",
    "sizes",
    multiple=True,
    metavar="AXIS=N,...",
    help="New sizes for some mesh axes. A module with no mesh takes any names.",
)
@click.option("--axis-order", multiple=True, metavar="A,B", help="The axes, major first: the last lies within a node.")
@click.option(
    "--shard", multiple=True, metavar="GLOB=SPEC", help="Shard the matching arguments, as in \"params*=P('data')\"."
)
@click.option("--constrain", multiple=True, metavar="FILE:LINE=SPEC", help="Add or change a sharding constraint.")
@click.option("--drop-constraint", multiple=True, metavar="FILE:LINE", help="Remove a sharding constraint.")
@click.option("--donate", multiple=True, metavar="GLOB", help="Donate the matching arguments.")
@_resize
@click.option("--checkpoint", multiple=True, metavar="SCOPE", help="Recompute a part of the outline, or a scan's body.")
def what_if(path: str, format_: str, all_: bool, output: str | None, python: bool, **flags: Any) -> None:
    """Predict a step under another mesh, sharding or batch.

    It does not compile, and needs the module from before partitioning. A size that Python has turned into a constant,
    as in a mean, is left as it is.
    """
    from inspector.planning.answers import compared
    from inspector.planning.change import change_from
    from inspector.session.planning import predictor_of
    from inspector.views.topics.what_if import what_if_report

    is_short = _is_short(output, format_)
    change = change_from(
        mesh=_assignments(_at_commas(flags.pop("sizes")), "--mesh", "AXIS=N"),
        order=_at_commas(flags.pop("axis_order")),
        shard=_assignments(flags.pop("shard"), "--shard", "GLOB=SPEC", may_repeat=True),
        constrain=_assignments(flags.pop("constrain"), "--constrain", "FILE:LINE=SPEC"),
        drop_constraint=flags.pop("drop_constraint"),
        donate=flags.pop("donate"),
        resize=_assignments(flags.pop("resize"), "--resize", "OLD=NEW"),
        checkpoint=flags.pop("checkpoint"),
    )
    document = document_at(path, **flags)
    answer = compared(predictor_of(document), change)
    if output is not None:
        from inspector.render.html.comparison import what_if_contents

        write_report(what_if_contents(document, answer, is_short=is_short), output, python)
    if output != "-":
        chip, has_all_rows = document.chip.name if document.chip else None, all_ or shared.row_limit() is not None
        print_report(what_if_report(answer, chip, has_all_rows), format_, all_, document)


@click.command()
@_options
@click.option("--devices", "count", type=shared.COUNT, help="How many devices to plan for, if not the module's own.")
@_resize
@click.option("--largest", metavar="SIZE", help="Find the largest that this size can be, as in 64 or 'tokens:0'.")
@click.option("--top", type=shared.COUNT, default=3, show_default=True, help="How many plans to list.")
def plan(
    path: str,
    format_: str,
    all_: bool,
    output: str | None,
    python: bool,
    count: int | None,
    largest: str | None,
    top: int,
    **flags: Any,
) -> None:
    """Search for the mesh and shardings that are fastest and fit.

    A plan also donates the arguments that the step returns anew, and may add constraints to keep the batch split. Only
    a module with no mesh gets new axes, and no plan uses pipelines or sequence parallelism.
    """
    from inspector.planning.answers import best_plans
    from inspector.planning.change import change_from
    from inspector.session.planning import predictor_of
    from inspector.views.topics.plan import plan_report

    is_short = _is_short(output, format_)
    resize = change_from(resize=_assignments(flags.pop("resize"), "--resize", "OLD=NEW")).resize
    document = document_at(path, **flags)
    if document.chip is None:
        raise HloError("a plan is for a chip, and the module names none; give --chip h100, or another")
    with _progress() as count_one:
        answer = best_plans(predictor_of(document), count, resize, largest, top, lambda trial: count_one(trial.title))
    if output is not None:
        from inspector.render.html.comparison import plan_contents

        write_report(plan_contents(document, answer, largest, is_short=is_short), output, python)
    if output != "-":
        print_report(plan_report(answer, document.chip.name, largest, all_), format_, all_, document)
