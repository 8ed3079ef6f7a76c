"""The standard streams, made fit to use however the process was started."""

import io
import os
import sys
from typing import TextIO


def prepare_streams() -> None:
    """A closed input or output fails when it is used, as any other bad file does. No write is left incomplete."""
    # In this order, each stand-in takes its stream's own descriptor, which a file would otherwise get.
    if sys.stdin is None:  # Textual reads the keyboard from __stdin__
        sys.stdin = sys.__stdin__ = os.fdopen(os.open(os.devnull, os.O_WRONLY))  # type: ignore[misc]
    if sys.stdout is None:
        sys.stdout = os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")
    if sys.stderr is None:
        sys.stderr = os.fdopen(os.open(os.devnull, os.O_WRONLY), "w")
    if isinstance(sys.stdout, io.TextIOWrapper):
        if isinstance(sys.stdout.buffer, io.RawIOBase):  # PYTHONUNBUFFERED: it would drop the rest of a short write
            sys.stdout = os.fdopen(sys.stdout.fileno(), "w", encoding=sys.stdout.encoding, closefd=False)
        sys.stdout.reconfigure(errors="backslashreplace")


def abandon(stream: TextIO) -> None:
    """For a stream that has failed: Python flushes it again at exit, and would complain and change the status."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
