"""Moving the selection along edges, and through problems and changes."""

from bisect import bisect_left
from functools import partial

from textual.app import App

from inspector.ir.diagnostics import Diagnostic
from inspector.ir.module import Site
from inspector.report.topics.problems import SIGNS
from inspector.report.views.ascii_graph import brief, callees_of, numbered_names, operand_numbers, operands_of, users_of
from inspector.report.views.side_by_side import Comparison
from widgets.controllers.searching import Searching
from widgets.controllers.selection import Selection
from widgets.controllers.tracing import Tracing
from widgets.dialogs import Choice, Picker
from widgets.keys import Commands, Key
from widgets.panes.bars import StatusBar
from widgets.panes.layout import Panes
from widgets.state import Place, State

_NEIGHBOURS = {"operands": operands_of, "users": users_of, "callees": callees_of}


class Navigation:
    KEYS = (
        Key("", "↑ ↓ j k", "", "Move; also PgUp, PgDn, g for the first row and G for the last"),
        Key("", "← → h l", "", "Scroll sideways; fold the tree; walk the graph, the plot or the devices"),
        Key("", "Tab", "", "Go to the next pane"),
        Key("", "Enter", "", "Follow the call or else an operand; in a panel, go to the row's instruction"),
        Key("o", "o", "follow_operand", "Follow an operand"),
        Key("u", "u", "follow_user", "Follow a user"),
        Key("c", "c", "follow_callee", "Follow a called computation"),
        *Tracing.KEYS,
        Key("n", "n", "next", "Next match, step of the breadcrumb, change or problem"),
        Key("N", "N", "previous", "Previous match, step of the breadcrumb, change or problem"),
        Key("p", "p", "next_problem", "Next problem"),
        Key("P", "P", "previous_problem", "Previous problem"),
    )

    def __init__(
        self, app: App[str], state: State, panes: Panes, status: StatusBar, selection: Selection, searching: Searching
    ) -> None:
        self._app = app
        self._state = state
        self._panes = panes
        self._status = status
        self._selection = selection
        self._searching = searching
        self._tracing = Tracing(app, state, status, selection, searching)

    def commands(self) -> Commands:
        return {
            **self._tracing.commands(),
            "follow": self.follow_call_or_operand,
            "follow_operand": partial(self.follow, "operands"),
            "follow_user": partial(self.follow, "users"),
            "follow_callee": partial(self.follow, "callees"),
            "next": partial(self.step, 1),
            "previous": partial(self.step, -1),
            "next_problem": partial(self.step_to_problem, 1),
            "previous_problem": partial(self.step_to_problem, -1),
        }

    async def follow_call_or_operand(self) -> None:
        await self.follow("callees" if self._state.selected.instruction.attributes.callees else "operands")

    async def follow(self, kind: str) -> None:
        """Asks which, if there are several."""
        inst = self._state.selected.instruction
        sites = _NEIGHBOURS[kind](self._state.document, self._state.selected)

        def go_to(site: Site) -> None:
            if kind == "operands":
                self._tracing.follow_back([inst, site.instruction])
            elif kind == "users":
                self._tracing.follow_on([site.instruction, inst])
            else:
                self._selection.select(site)

        def choice(position: int) -> Choice:
            other = sites[position].instruction
            detail = brief(other)
            if kind == "users" and (numbers := operand_numbers(other).get(inst)):
                detail = f"as operand {numbers} of {detail}"
            return Choice(detail, partial(take, sites[position]))

        take = go_to if self._selection.trail else self._selection.select

        if not sites:
            self._status.say(f"{inst.name} has no {kind}")
        elif len(sites) == 1:
            take(sites[0])
        else:
            names = [site.computation.name if kind == "callees" else site.instruction.name for site in sites]
            if kind == "operands":
                names = numbered_names(inst, [site.instruction for site in sites])
            await self._app.push_screen(Picker(f"{kind} of {inst.name}", names, choice))

    def step(self, direction: int) -> None:
        if self._searching.query:
            self._searching.step(direction)
        elif self._selection.trail:
            self._tracing.step(self._selection.trail, direction)
        elif self._state.comparison and self._panes.is_comparing:
            self._step_to_change(self._state.comparison, direction)
        else:
            self.step_to_problem(direction)

    def step_to_problem(self, direction: int) -> None:
        document = self._state.document

        def place_of(problem: Diagnostic) -> Place:
            return document.site_of(problem) or problem.line

        problems = [diagnostics[0] for diagnostics in document.marks.values()]
        if not problems:
            self._status.say("there is no problem", "good")
            return
        problems.sort(key=lambda problem: self._selection.text_order(place_of(problem)))
        position = self._selection.step_through([place_of(problem) for problem in problems], direction)
        problem = problems[position]
        self._status.say(
            f"{position + 1} of {len(problems):,}  {SIGNS[problem.severity]} {problem.rule}: {problem.message}",
            problem.severity,
        )

    def _step_to_change(self, comparison: Comparison, direction: int) -> None:
        state = self._state
        sites = [stop.site for stop in comparison.stops]
        if not sites:
            self._status.say("no instruction differs")
            return
        here = state.old_site or state.selected
        if here in sites:
            position = sites.index(here) + direction
        else:
            offset = state.document.module.span_of(state.selected).start
            position = bisect_left(comparison.stops, offset, key=lambda stop: stop.offset)
            if direction < 0:
                position -= 1
        position %= len(sites)
        self._selection.select(sites[position])
        self._status.say(f"change {position + 1:,} of {len(sites):,}")
