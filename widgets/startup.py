"""What the app is started with, and its first frame. This imports little, since nothing is drawn until it has."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from rich.text import Text
from textual.screen import Screen

from inspector.base.formatting import printable

if TYPE_CHECKING:
    from inspector.edit.open_file import FileState
    from inspector.session.document import Document
    from inspector.text.parser import Progress

_PROGRESS_WIDTH = 24


class Startup(NamedTuple):
    read: "Callable[[Progress], tuple[Document, FileState]]"
    panel: str | None = None  # to put in front
    read_baseline: "Callable[[], Document] | None" = None  # the old side of a diff between two files


def progress_line(path: str, share: float) -> list[tuple[str, str]]:
    """Returns each piece's text and role."""
    filled = round(share * _PROGRESS_WIDTH)
    doing = "verifying" if share >= 0.999 else "reading"
    return [
        (" " + "█" * filled, "bar"),
        ("░" * (_PROGRESS_WIDTH - filled), "faint"),
        (f" {share:4.0%} {doing} {Path(path).name}", ""),
    ]


class FirstScreen(Screen[None]):
    """It is shown while the main screen is imported."""

    def __init__(self, path: str) -> None:
        super().__init__()
        self._path = path

    def render(self) -> Text:
        return Text(printable("".join(text for text, _ in progress_line(self._path, 0))), no_wrap=True)
