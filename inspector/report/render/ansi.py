"""Colour for terminal output. Text from a file goes through `printable` before it gets here."""

from collections.abc import Callable
from typing import TypeAlias

Paint: TypeAlias = Callable[[str, str], str]  # text, and the name of its role

TILE_COLOURS = 8

_CODES = {
    "error": "1;31",
    "warning": "1;33",
    "note": "1;36",
    "good": "1;32",
    "strong": "1",
    "faint": "2",
    "place": "34",
    "bar": "36",
    **{f"tile{n}": f"30;48;5;{code}" for n, code in enumerate((110, 180, 151, 182, 186, 116, 217, 146))},
}


def plain(text: str, role: str) -> str:
    return text


def coloured(text: str, role: str) -> str:
    return f"\x1b[{_CODES[role]}m{text}\x1b[0m" if role in _CODES else text
