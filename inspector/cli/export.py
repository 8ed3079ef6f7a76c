"""`report`."""

from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import click

from inspector.cli import options as shared
from inspector.cli.load import document_at
from inspector.cli.output import print_lines, tell
from inspector.ir.errors import HloError

if TYPE_CHECKING:
    from inspector.report.export.contents import Contents

_STANDARD_OUTPUT = "-"


def _contents(path: str, against: str | None, flags: dict[str, Any]) -> "Contents":
    from inspector.loading.read import IsOutOfMemoryReport, display_name
    from inspector.report.export.contents import module_contents, out_of_memory_contents

    try:
        document = document_at(path, **flags)
    except IsOutOfMemoryReport as found:
        from inspector.loading.out_of_memory import read_out_of_memory

        if against:
            raise HloError(f"{path} is an out-of-memory report, and --against compares only modules") from None
        return out_of_memory_contents(read_out_of_memory(found.text), display_name(path))
    return module_contents(document, document_at(against, **flags) if against else None)


@click.command()
@click.option(
    "-o",
    "--output",
    type=shared.OUTPUT,
    required=True,
    metavar="OUT",
    help="A file that ends in .md. With -, Markdown goes to standard output, to be appended to a CI job's summary.",
)
@click.option("--against", type=shared.PATH, metavar="OLD", help="Lead with what changed since this module.")
@shared.together(shared.path, shared.chip, shared.mesh, shared.loading)
def report(path: str, output: str, against: str | None, **flags: Any) -> None:
    """Write one file to send to a colleague."""
    if output != _STANDARD_OUTPUT and PurePath(output).suffix.lower() != ".md":
        raise HloError(f"cannot tell what to write to {output}; end its name in .md")
    if path == against == "-":
        raise click.UsageError("standard input can be only one of PATH and OLD")
    from inspector.loading.atomic_write import write_whole
    from inspector.report.export.markdown import markdown_report

    rendered = markdown_report(_contents(path, against, flags))
    for note in rendered.notes:
        tell(note)
    if output == _STANDARD_OUTPUT:
        print_lines(rendered.text.splitlines())
    else:
        write_whole(output, rendered.text.encode())
        tell(f"wrote {output}")
