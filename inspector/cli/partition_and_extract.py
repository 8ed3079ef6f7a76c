"""The commands that write a new module: `partition` and `extract`."""

import sys
from typing import TYPE_CHECKING, Any

import click

from inspector.base.errors import HloError
from inspector.cli import options as shared
from inspector.cli.load import document_at
from inspector.cli.output import FINDINGS, print_json, print_lines, print_report, tell
from inspector.files.atomic_write import write_whole
from inspector.files.read import encode

if TYPE_CHECKING:
    from inspector.evaluate.comparison import Comparison
    from inspector.partition.partitioner import Partitioned
    from inspector.session.document import Document


def _checked(result: "Partitioned") -> "Comparison":
    """The result compared with the original, with a progress bar if standard error is a terminal."""
    from inspector.evaluate.comparison import compare_runs

    if not sys.stderr.isatty():
        return compare_runs(result.original, result.module)
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), "instructions", TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Checking", total=None)

        def show(which: str, done: int, total: int) -> None:
            bar.update(task, description=f"Running {which}", completed=done, total=total)

        return compare_runs(result.original, result.module, progress=show)


def _has_forecast(document: "Document") -> bool:
    try:
        _ = document.partitioning
    except HloError:
        return False
    return document.needs_forecast


@click.command()
@shared.together(
    shared.path, shared.module_output, shared.devices, shared.mesh, shared.loading, shared.text_or_json, shared.all_rows
)
@click.option(
    "--check",
    is_flag=True,
    help="Run the original and the result on seeded inputs, and write nothing unless they agree.",
)
def partition(path: str, output: str | None, check: bool, format_: str, all_: bool, **loading: Any) -> None:
    """Split a sharded module into a computation for each device.

    The module goes to standard output and a report to standard error; with -o, the report goes to standard output.
    The exit status is 1 if the module is refused or the check fails.
    """
    from inspector.session.fitting import WrongDeviceCount
    from inspector.sharding.obstacles import Refusal
    from inspector.views.topics.partition import partition_report

    try:
        document = document_at(path, earliest=True, **loading)
    except WrongDeviceCount as refusal:
        tell(f"cannot partition {path}: {refusal}")
        sys.exit(FINDINGS)
    try:
        result = document.partitioned
    except Refusal as refusal:
        tell(f"cannot partition {document.module.source.path}: {refusal}")
        if _has_forecast(document):
            tell("`hlo-inspect collectives` forecasts its traffic without writing the devices' programs")
        sys.exit(FINDINGS)
    comparison = _checked(result) if check else None
    failed = comparison is not None and not comparison.passed
    report = partition_report(result, comparison, document.mesh, is_folded=not all_)
    if output and not failed:
        write_whole(output, encode(result.text), keep=document.module.source.path)
    if output or failed:
        print_report(report, format_, all_, document)
    elif format_ == "json":
        print_json(report.limited_data(shared.row_limit()) | {"text": result.text})
    else:
        print_lines([result.text.rstrip()])
        print_report(report, format_, all_, document, sys.stderr)
    sys.exit(FINDINGS if failed else 0)


@click.command()
@shared.together(shared.path, click.argument("name"), shared.module_output, shared.loading, shared.text_or_json)
@click.option("--depth", type=shared.NUMBER, default=1, show_default=True, help="How many levels of operands to take.")
@click.option(
    "--strip-metadata",
    is_flag=True,
    help="Leave out file names and scopes. The code and function names inside kernels stay.",
)
def extract(
    path: str, name: str, output: str | None, depth: int, strip_metadata: bool, format_: str, **loading: Any
) -> None:
    """Cut out a small module around one instruction.

    Operands past --depth become parameters. The extract grows until XLA would accept it, but keeps the errors of the
    original.
    """
    from inspector.session.extraction import extract_around

    document = document_at(path, **loading)
    text, note = extract_around(document.index, document.module.find(name), depth, strip_metadata)
    if note:
        tell(note)
    if output:
        write_whole(output, encode(text), keep=document.module.source.path)
        tell(f"wrote {output}")
    if format_ == "json":
        print_json({"text": text, "note": note or None})
    elif not output:
        print_lines([text.rstrip()])
