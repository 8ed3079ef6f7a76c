"""Every use of the garbage collector. The IR has millions of objects and no cycles, so collecting only costs time."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def collector_off_until_exit() -> Iterator[None]:
    """For a process of our own. Freezing spares it the last collection too, which Python makes at exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()


def collect_between_runs() -> None:
    """For a process that lives on with the collector off."""
    gc.collect()
