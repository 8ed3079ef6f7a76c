"""Finding a command, a panel, a computation or an instruction by name, and a line by number."""

import re
from collections.abc import Awaitable, Callable
from functools import partial

from textual.app import App

from inspector.ir.formatting import plural
from inspector.ir.module import Site
from inspector.report.views.ascii_graph import brief
from inspector.session.search import place_at_line
from widgets.controllers.selection import Selection
from widgets.dialogs import Choice, Picker
from widgets.help import Help
from widgets.keys import Commands, Key, KeyTable, command_keys
from widgets.panes.layout import Panes
from widgets.state import State

_LINE_NUMBER = re.compile(r" *([0-9]{1,12}) *")


class Palette:
    KEYS = (
        Key(
            "ctrl+p,colon", "^P :", "palette", "Find an instruction, a computation or an action; :190 goes to line 190"
        ),
        Key("question_mark", "?", "help", "List the keys"),
    )

    def __init__(
        self,
        app: App[str],
        state: State,
        panes: Panes,
        selection: Selection,
        keys: KeyTable,
        run_command: Callable[[str], Awaitable[None]],
    ) -> None:
        self._app = app
        self._state = state
        self._panes = panes
        self._selection = selection
        self._keys = keys
        self._run_command = run_command

    def commands(self) -> Commands:
        return {"palette": self.open, "help": self.show_help}

    async def show_help(self) -> None:
        await self._app.push_screen(Help(self._keys))

    def _actions(self) -> dict[str, Choice]:
        actions = {
            key.text: Choice(key.shown, partial(self._run_command, key.command)) for key in command_keys(self._keys)
        }
        for name in self._panes.panels:
            actions[f"Show the {name} panel"] = Choice("", partial(self._panes.show_panel, name, takes_focus=True))
        return actions

    def _line_choice(self, query: str) -> Choice | None:
        number = _LINE_NUMBER.fullmatch(query)
        if not number:
            return None
        module = self._state.document.module
        line = max(1, int(number[1]))
        last = module.source.end_position(module.span).line
        place = place_at_line(module, min(line, last))
        where = f"{place.instruction.name} in {place.computation.name}" if isinstance(place, Site) else "the header"
        going = f"go to line {line}" if line <= last else f"the module ends at line {last}; go there"
        return Choice(f"{going}: {where}", partial(self._selection.select, place))

    async def open(self) -> None:
        document = self._state.document
        actions = self._actions()
        computations = document.module.computations
        instructions = list(document.index.parent)
        names = [*actions, *(computation.name for computation in computations), *(inst.name for inst in instructions)]

        def choice(position: int) -> Choice:
            if position < len(actions):
                return actions[names[position]]
            position -= len(actions)
            if position < len(computations):
                computation = computations[position]
                site = Site(computation, computation.instructions[0])
                detail = f"computation of {plural(len(computation.instructions), 'instruction')}"
            else:
                site = document.index.site(instructions[position - len(computations)])
                detail = f"{brief(site.instruction)} in {site.computation.name}"
            return Choice(detail, partial(self._selection.select, site))

        await self._app.push_screen(Picker("Find", names, choice, self._line_choice, "type a name or a line number"))
