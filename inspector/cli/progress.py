"""A progress bar for reading that turns out to be slow."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress as Bars

    from inspector.text.parser import Progress

_SECONDS_BEFORE_BAR = 1.0


@contextmanager
def reading_progress() -> Iterator["Progress"]:
    """Gives what to call with the share that is done, or None if standard error is no terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    started = time.monotonic()
    with ExitStack() as stack:

        @cache
        def bars() -> "Bars":
            from rich.console import Console
            from rich.progress import Progress as Bars

            shown = stack.enter_context(Bars(console=Console(stderr=True), transient=True))
            shown.add_task("reading", total=1)
            return shown

        def report(share: float) -> None:
            if time.monotonic() - started > _SECONDS_BEFORE_BAR:
                bars().update(bars().task_ids[0], completed=share)

        yield report
