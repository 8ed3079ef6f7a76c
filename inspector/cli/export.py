"""`report` and `convert`, which write a module out in another form."""

from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import click

from inspector.base.errors import HloError
from inspector.base.formatting import listed
from inspector.cli import options as shared
from inspector.cli.load import document_at, input_at
from inspector.cli.output import print_lines, tell
from inspector.files.atomic_write import write_whole
from inspector.files.read import encode
from inspector.formats.protos.constant_limit import every_constant_kept
from inspector.text.printer import join_sections

if TYPE_CHECKING:
    from inspector.render.html.contents import Contents

_STANDARD_OUTPUT = "-"

quoting = click.option(
    "--python/--no-python",
    help="Quote Python lines in the HTML, from files below the current folder or beside the dump. By default they are"
    " only named.",
)


def _contents(path: str, against: str | None, is_short: bool, flags: dict[str, Any]) -> "Contents":
    from inspector.files.read import display_name
    from inspector.render.html.contents import module_contents, out_of_memory_contents
    from inspector.session.document import Document

    document = input_at(path, **flags)
    if not isinstance(document, Document):
        if against:
            raise HloError(f"{path} is an out-of-memory report, and --against compares only modules")
        return out_of_memory_contents(document, display_name(path))
    untraced = {name: value for name, value in flags.items() if name != "trace"}
    old = document_at(against, like=document, **untraced) if against else None
    return module_contents(document, old, is_short=is_short)


def is_markdown(output: str) -> bool:
    """Raises `HloError` if the name is not that of a report."""
    suffix = PurePath(output).suffix.lower()
    if output != _STANDARD_OUTPUT and suffix not in (".html", ".md"):
        raise HloError(f"cannot tell what to write to {output}; end its name in .html or .md")
    return suffix != ".html"


def write_report(contents: "Contents", output: str, quotes_python: bool) -> None:
    from inspector.render.html.html import html_report
    from inspector.render.html.markdown import markdown_report

    rendered = markdown_report(contents) if is_markdown(output) else html_report(contents, quotes_python, may_fork=True)
    for note in rendered.notes:
        tell(note)
    if rendered.python_files:
        tell(f"the report quotes single lines of {listed(rendered.python_files, 4)}")
    if output == _STANDARD_OUTPUT:
        print_lines(rendered.text.splitlines())
    else:
        write_whole(output, rendered.text.encode())
        tell(f"wrote {output}")


@click.command()
@click.option(
    "-o",
    "--output",
    type=shared.OUTPUT,
    required=True,
    metavar="OUT",
    help="A file that ends in .html, or in .md for a short version. With -, the Markdown goes to standard output, as in"
    ' -o - >> "$GITHUB_STEP_SUMMARY".',
)
@click.option("--against", type=shared.PATH, metavar="OLD", help="Lead with what changed since this module.")
@quoting
@shared.together(shared.path, shared.chip, shared.trace, shared.mesh, shared.loading)
def report(path: str, output: str, against: str | None, python: bool, **flags: Any) -> None:
    """Write one file to send to a colleague, as HTML or Markdown.

    A table in the HTML has at most 500 rows.
    """
    is_short = is_markdown(output)
    if path == against == "-":
        raise click.UsageError("standard input can be only one of PATH and OLD")
    from inspector.files.atomic_write import refuse_to_replace

    if output != _STANDARD_OUTPUT:
        refuse_to_replace(output, filter(None, [path, against, flags["chip"]]))
    write_report(_contents(path, against, is_short, flags), output, python)


@click.command()
@shared.together(shared.path, shared.module_output, shared.loading)
def convert(path: str, output: str | None, **loading: Any) -> None:
    """Print a module of any input format as HLO text.

    The line numbers that other commands give for a proto, a profile or StableHLO refer to this text.
    """
    with every_constant_kept():
        module = document_at(path, **loading).module
    text = module.source.text[module.span.start : module.span.end].rstrip()
    if output:
        write_whole(output, encode(f"{text}\n"), keep=module.source.path)
        tell(f"wrote {output}")
    else:
        print_lines([join_sections([text]).rstrip()])
