"""Colour for terminal output. Text from a file goes through `printable` before it gets here.

Every command imports this, and many print no colour, so the palette is imported late.
"""

from collections.abc import Callable
from functools import cache
from typing import TypeAlias

Paint: TypeAlias = Callable[[str, str], str]  # text, and the name of its role


@cache
def _codes() -> dict[str, str]:
    from inspector.render.palette import DEVICE_FILLS, INKS, terminal_code

    return {
        **{role: ink.ansi for role, ink in INKS.items() if ink.ansi},
        **{f"tile{n}": f"30;48;5;{terminal_code(fill)}" for n, fill in enumerate(DEVICE_FILLS)},
        **{f"edge{n}": f"38;5;{code};48;5;{code}" for n, code in enumerate(map(terminal_code, DEVICE_FILLS))},
    }


def device_role(device: int) -> str:
    from inspector.render.palette import device_colour

    return f"tile{device_colour(device)}"


def edge_role(device: int) -> str:
    """The role is that of a tile's brackets, which vanish into its colour."""
    return device_role(device).replace("tile", "edge")


def plain(text: str, role: str) -> str:
    return text


def coloured(text: str, role: str) -> str:
    code = _codes().get(role)
    return f"\x1b[{code}m{text}\x1b[0m" if code else text
