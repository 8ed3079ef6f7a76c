"""Every action once: the bindings, the help and the palette all come from this table."""

from typing import NamedTuple

from textual.binding import Binding, BindingType

from inspector.report.render.model import Line, Piece


class Key(NamedTuple):
    keys: str  # as Textual names them
    shown: str
    action: str  # empty for a key that a pane handles itself
    text: str


KEYS = {
    "Moving about": [
        Key("", "↑ ↓ j k", "", "Move; also PgUp, PgDn, g for the first row and G for the last"),
        Key("", "← → h l", "", "Scroll sideways; fold the tree; walk the graph, the plot or the devices"),
        Key("", "Tab", "", "Go to the next pane"),
        Key("", "Enter", "", "Follow the call or else an operand; in a panel, go to the row's instruction"),
        Key("o", "o", "follow('operands')", "Follow an operand"),
        Key("u", "u", "follow('users')", "Follow a user"),
        Key("c", "c", "follow('callees')", "Follow a called computation"),
        Key("backspace,left_square_bracket,ctrl+o", "⌫ [", "retrace(-1)", "Go back"),
        Key("right_square_bracket", "]", "retrace(1)", "Go forward"),
        Key("slash", "/", "search", "Search by regular expression or field, such as op:all-gather"),
        Key("n", "n", "step(1)", "Next match, change or problem"),
        Key("N", "N", "step(-1)", "Previous match, change or problem"),
        Key("p", "p", "problem(1)", "Next problem"),
        Key("P", "P", "problem(-1)", "Previous problem"),
        Key("ctrl+p,colon", "^P :", "palette", "Find an instruction, a computation or an action by name"),
    ],
    "Looking": [
        Key("", "1-9 0", "", "Show a panel"),
        Key("full_stop", ".", "turn_panel(1)", "Next panel"),
        Key("comma", ",", "turn_panel(-1)", "Previous panel"),
        Key("s", "s", "sort(False)", "Sort the panel's table by the next column"),
        Key("S", "S", "sort(True)", "Reverse the sorting"),
        Key("f", "f", "filter", "Filter the panel's rows"),
        Key("z", "z", "fold", "Open or fold metadata, backend_config, layouts and long tuples"),
        Key("m", "m", "mark", "Mark: light up what the instruction depends on (↑) and its dependents (↓)"),
        Key("plus,F", "+ F", "zoom", "Let the pane fill the screen, or put it back"),
        Key("t", "t", "theme", "Switch between the dark and the light theme"),
        Key("right_parenthesis", ")", "pass_step(1)", "Next pass of a dump folder, following the instruction"),
        Key("left_parenthesis", "(", "pass_step(-1)", "Previous pass"),
        Key("escape", "Esc", "clear", "Clear the search, the mark, the filter, the device and the zoom"),
    ],
    "Changing and keeping": [
        Key("i", "i", "edit", "Edit the instruction in place; Enter keeps the edit and Esc drops it"),
        Key("U,ctrl+z", "U ^Z", "undo", "Undo an edit"),
        Key("ctrl+s,W", "^S W", "save", "Save the edits to the file"),
        Key("R", "R", "reload", "Read the file again, dropping any edits"),
        Key("e", "e", "editor(False)", "Open $EDITOR at this line"),
        Key("E", "E", "editor(True)", "Open $EDITOR at the Python line"),
        Key("y", "y", "copy", "Copy the instruction or the row, over SSH too"),
        Key("x", "x", "export", "Export the graph or the devices as SVG"),
        Key("X", "X", "photograph", "Export the screen as SVG"),
        Key("question_mark", "?", "help", "List the keys"),
        Key("q,ctrl+q,ctrl+c", "q", "leave", "Quit"),
    ],
}
ACTIONS = [key for keys in KEYS.values() for key in keys if key.action]


def at_once(actions: dict[str, str]) -> list[BindingType]:
    """With priority, each key has had its whole effect before the next is looked at, however fast they come."""
    return [Binding(keys, action, priority=True) for keys, action in actions.items()]


def help_lines() -> list[Line]:
    sections = (
        [[Piece(title, "heading")], *([Piece(f" {key.shown:<9}", "opcode"), Piece(key.text)] for key in keys)]
        for title, keys in KEYS.items()
    )
    return [line for section in sections for line in section]
