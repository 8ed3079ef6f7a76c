"""Results to standard output, and progress to standard error."""

import os
import sys
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from inspector.ir.wording import printable
from inspector.report.colour import Paint, coloured, plain

Item = TypeVar("Item")

FINDINGS, FAILED = 1, 2  # exit statuses


def paint() -> Paint:
    return coloured if sys.stdout.isatty() and not os.environ.get("NO_COLOR") else plain


def print_lines(lines: Iterable[str]) -> None:
    sys.stdout.writelines(f"{line}\n" for line in lines)
    sys.stdout.flush()


def print_json(data: dict[str, Any]) -> None:
    import json

    print_lines([json.dumps({"schema": 1, **data}, indent=1 if sys.stdout.isatty() else None)])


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
