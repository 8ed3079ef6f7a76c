"""Results to standard output, and progress to standard error."""

import os
import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, TextIO, TypeVar

from inspector.ir.errors import HloError
from inspector.ir.formatting import printable
from inspector.report.render.ansi import Paint, coloured, plain

if TYPE_CHECKING:
    from inspector.report.render.model import Report
    from inspector.session.document import Document

Item = TypeVar("Item")

FINDINGS, FAILED = 1, 2  # exit statuses
INTERRUPTED, PIPE_CLOSED = 130, 141  # as a shell reports those signals
_ROWS_ON_A_TERMINAL = 25


def paint(stream: TextIO | None = None) -> Paint:
    return coloured if (stream or sys.stdout).isatty() and not os.environ.get("NO_COLOR") else plain


def print_lines(lines: Iterable[str], stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    try:
        stream.writelines(f"{line}\n" for line in lines)
        stream.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())  # Python flushes again at exit, and would complain
        if isinstance(error, BrokenPipeError):
            sys.exit(PIPE_CLOSED)
        raise HloError(f"cannot write the output: {error.strerror}") from None


def print_json(data: dict[str, Any]) -> None:
    import json

    print_lines([json.dumps({"schema": 1, **data}, indent=1 if sys.stdout.isatty() else None)])


def print_report(
    report: "Report", format_: str, all_rows: bool, document: "Document | None" = None, stream: TextIO | None = None
) -> None:
    """Only a terminal gets tables cut short: a pipe may be searched."""
    from inspector.report.render.model import report_lines

    if format_ == "json":
        about = (
            {"file": document.module.source.path, "module": document.module.name, "profile": document.verdict.profile}
            if document
            else {}
        )
        print_json(about | report.data())
    else:
        is_whole = all_rows or (stream is None and not sys.stdout.isatty())
        print_lines(report_lines(report, paint(stream), None if is_whole else _ROWS_ON_A_TERMINAL), stream)


def tell(message: str) -> None:
    print(f"hlo-inspect: {printable(message)}", file=sys.stderr)


def with_progress(items: Iterable[Item], total: int, doing: str) -> Iterator[Item]:
    if total < 2 or not sys.stderr.isatty():
        yield from items
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    # No refreshing thread: worker processes are forked while the bar is up.
    with Progress(*columns, console=Console(stderr=True), transient=True, auto_refresh=False) as progress:
        task = progress.add_task(doing, total=total)
        for done, item in enumerate(items, 1):
            progress.update(task, completed=done, refresh=done % (total // 200 + 1) == 0)
            yield item
