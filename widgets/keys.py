"""Every key once: the bindings, the help and the palette all come from this table."""

from collections.abc import Callable
from typing import NamedTuple

from textual.binding import Binding, BindingType

from inspector.report.render.model import Line, Piece
from widgets.ascii_terminal import spelled

Commands = dict[str, Callable[[], object]]  # by name; what one returns is awaited if it can be

NUMBERED_TABS = 10


class Key(NamedTuple):
    keys: str  # as Textual names them
    shown: str
    command: str  # a name in some controller's `commands`; empty for a row that is only help
    text: str


KEYS = {
    "Moving about": [
        Key("", "↑ ↓ j k", "", "Move; also PgUp, PgDn, g for the first row and G for the last"),
        Key("", "← → h l", "", "Scroll sideways; fold the tree; walk the graph, the plot or the devices"),
        Key("", "Tab", "", "Go to the next pane"),
        Key("", "Enter", "", "Follow the call or else an operand; in a panel, go to the row's instruction"),
        Key("o", "o", "follow_operand", "Follow an operand"),
        Key("u", "u", "follow_user", "Follow a user"),
        Key("c", "c", "follow_callee", "Follow a called computation"),
        Key("backspace,left_square_bracket,ctrl+o", "⌫ [", "back", "Go back"),
        Key("right_square_bracket", "]", "forward", "Go forward"),
        Key("slash", "/", "search", "Search by regular expression or field, such as op:all-gather"),
        Key("n", "n", "next", "Next match, change or problem"),
        Key("N", "N", "previous", "Previous match, change or problem"),
        Key("p", "p", "next_problem", "Next problem"),
        Key("P", "P", "previous_problem", "Previous problem"),
        Key("ctrl+p,colon", "^P :", "palette", "Find an instruction, a computation or an action by name"),
    ],
    "Looking": [
        Key("", "1-9 0", "", "Show a panel"),
        Key("full_stop", ".", "next_panel", "Next panel"),
        Key("comma", ",", "previous_panel", "Previous panel"),
        Key("s", "s", "sort", "Sort the panel's table by the next column"),
        Key("S", "S", "reverse_sort", "Reverse the sorting"),
        Key("f", "f", "filter", "Filter the panel's rows"),
        Key("z", "z", "fold", "Open or fold metadata, backend_config, layouts and long tuples"),
        Key("m", "m", "mark", "Mark: light up what the instruction depends on (↑) and its dependents (↓)"),
        Key("plus,F", "+ F", "zoom", "Let the pane fill the screen, or put it back"),
        Key("t", "t", "theme", "Switch between the dark and the light theme"),
        Key("right_parenthesis", ")", "next_pass", "Next pass of a dump folder, following the instruction"),
        Key("left_parenthesis", "(", "previous_pass", "Previous pass"),
        Key("escape", "Esc", "clear", "Clear the search, the mark, the filter, the device and the zoom"),
    ],
    "Changing and keeping": [
        Key("i", "i", "edit", "Edit the instruction in place; Enter keeps the edit and Esc drops it"),
        Key("U,ctrl+z", "U ^Z", "undo", "Undo an edit"),
        Key("ctrl+y,ctrl+r", "^Y ^R", "redo", "Redo an edit"),
        Key("ctrl+s,W", "^S W", "save", "Save the edits to the file"),
        Key("A", "A", "save_as", "Save as another file"),
        Key("R", "R", "reload", "Read the file again; it asks whether to keep unsaved edits"),
        Key("e", "e", "open_in_editor", "Open $EDITOR at this line, with any unsaved edits"),
        Key("E", "E", "open_python_line", "Open $EDITOR at the Python line"),
        Key("y", "y", "copy", "Copy the instruction or the row, over SSH too"),
        Key("x", "x", "export", "Export the graph or the devices as SVG"),
        Key("X", "X", "export_screen", "Export the screen as SVG"),
        Key("question_mark", "?", "help", "List the keys"),
        Key("q,ctrl+q,ctrl+c", "q", "quit", "Quit"),
    ],
}
COMMAND_KEYS = [key for keys in KEYS.values() for key in keys if key.command]


def tab_key(position: int) -> str:
    return str((position + 1) % NUMBERED_TABS)


def tab_command(position: int) -> str:
    return f"show_tab_{position}"


COMMAND_OF_KEYS = {
    **{key.keys: key.command for key in COMMAND_KEYS},
    **{tab_key(position): tab_command(position) for position in range(NUMBERED_TABS)},
    "tab": "next_pane",
    "shift+tab": "previous_pane",
}


def at_once(actions: dict[str, str]) -> list[BindingType]:
    """Returns bindings with priority, which the app runs as it takes the key, so that no later key overtakes them."""
    return [Binding(keys, action, priority=True) for keys, action in actions.items()]


def help_lines() -> list[Line]:
    lines: list[Line] = []
    for title, keys in KEYS.items():
        lines.append([Piece(title, "heading")])
        lines += [[Piece(f" {spelled(key.shown):<8} ", "opcode"), Piece(key.text)] for key in keys]
    return lines
