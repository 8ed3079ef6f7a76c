"""What a key is. Each controller lists its own; the bindings, the help and the palette all come from those."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from textual.binding import Binding, BindingType

from inspector.report.render.model import Line, Piece
from widgets.ascii_terminal import spelled

Commands = dict[str, Callable[[], object]]  # by name; what one returns is awaited if it can be


class Key(NamedTuple):
    keys: str  # as Textual names them
    shown: str
    command: str  # a name in some controller's `commands`; empty for a row that is only help
    text: str


KeyTable = Mapping[str, Sequence[Key]]  # by the titles of the help


def command_keys(table: KeyTable) -> list[Key]:
    return [key for keys in table.values() for key in keys if key.command]


def tab_command(position: int) -> str:
    return f"show_tab_{position}"


def panel_command(key: str) -> str:
    return f"show_panel_{key}"


def commands_by_key(table: KeyTable, panel_keys: Iterable[str]) -> dict[str, str]:
    return {
        **{key.keys: key.command for key in command_keys(table)},
        **{key: panel_command(key) for key in panel_keys},
        "tab": "next_pane",
        "shift+tab": "previous_pane",
    }


def at_once(actions: dict[str, str]) -> list[BindingType]:
    """Returns bindings with priority, which the app runs as it takes the key, so that no later key overtakes them."""
    return [Binding(keys, action, priority=True) for keys, action in actions.items()]


def help_lines(table: KeyTable) -> list[Line]:
    width = max(len(spelled(key.shown)) for keys in table.values() for key in keys)
    lines: list[Line] = []
    for title, keys in table.items():
        lines.append([Piece(title, "heading")])
        lines += [[Piece(f" {spelled(key.shown):<{width}} ", "opcode"), Piece(key.text)] for key in keys]
    return lines
