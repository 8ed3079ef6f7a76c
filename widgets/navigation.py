"""Ways of moving the selection: following edges, searching, and stepping through lists."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import partial

from inspector.ir.formatting import plural
from inspector.ir.module import Site
from inspector.report.render.model import Piece, Target
from inspector.report.topics.problems import SIGNS
from inspector.report.views.ascii_graph import brief, callees_of, dependence_overlay, operands_of, users_of
from inspector.report.views.source_rows import Overlay
from inspector.session.document import Document
from inspector.session.search import SEARCH_HINT, search
from widgets.dialogs import Choice, Picker
from widgets.keys import ACTIONS
from widgets.main_screen import Workspace
from widgets.prompt import Request

_NEIGHBOURS = {"operands": operands_of, "users": users_of, "callees": callees_of}


class Navigation(Workspace):
    _query = ""
    _matches: tuple[Document, str, list[Site]] | None = None

    async def action_follow(self, kind: str) -> None:
        document, site = self.state.document, self.state.selected
        kind = ("callees" if site.instruction.attributes.callees else "operands") if kind == "any" else kind
        sites = _NEIGHBOURS[kind](document, site)
        names = [(one.computation if kind == "callees" else one.instruction).name for one in sites]
        if len(sites) > 1:
            await self.app.push_screen(
                Picker(
                    f"{kind} of {site.instruction.name}",
                    names,
                    lambda at: Choice(brief(sites[at].instruction), partial(self.select, sites[at])),
                )
            )
        elif sites:
            self.select(sites[0])
        else:
            self.say(f"{site.instruction.name} has no {kind}")

    def action_retrace(self, direction: int) -> None:
        state = self.state
        source, destination = (state.earlier, state.later) if direction < 0 else (state.later, state.earlier)
        if source:
            destination.append(state.header_line or state.site)
            self.select(source.pop(), is_jump=False)
        else:
            self.say(f"there is nowhere to go {'back' if direction < 0 else 'forward'} to")

    async def action_palette(self) -> None:
        document, panels = self.state.document, list(self.panels)
        computations, instructions = document.module.computations, list(document.index.parent)
        commands = [(key.text, Choice(key.shown, partial(self.run_action, key.action))) for key in ACTIONS]
        commands += [(f"Show the {name} panel", Choice("", partial(self.show_panel, name, True))) for name in panels]

        def choice(at: int) -> Choice:
            if at < len(commands):
                return commands[at][1]
            if (at := at - len(commands)) < len(computations):
                size = plural(len(computations[at].instructions), "instruction")
                return Choice(
                    f"computation of {size}",
                    partial(self.select, Site(computations[at], computations[at].instructions[0])),
                )
            site = document.index.site(instructions[at - len(computations)])
            return Choice(f"{brief(site.instruction)} in {site.computation.name}", partial(self.select, site))

        await self.app.push_screen(
            Picker(
                "Find",
                [*(text for text, _ in commands), *[c.name for c in computations], *[i.name for i in instructions]],
                choice,
            )
        )

    def _offset(self, target: Target) -> int:
        """Places in the header come before all others."""
        return (
            self.state.document.module.span_of(target).start
            if isinstance(target, Site)
            else target - (1 << 40)
            if isinstance(target, int)
            else 0
        )

    def _step_through(self, targets: Sequence[Target], direction: int, from_here: bool = False) -> int:
        """Selects the next of `targets`, which are in the order of the text, and gives its position."""
        here = self._offset(self.state.header_line or self.state.site)
        at = (bisect_left if from_here or direction < 0 else bisect_right)(targets, here, key=self._offset) - (
            direction < 0
        )
        self.select(targets[at % len(targets)])
        return at % len(targets)

    def action_problem(self, direction: int) -> None:
        document = self.state.document
        found = sorted(
            (((document.site_of(ds[0]) if at else ds[0].line), ds[0]) for at, ds in document.marks.items()),
            key=lambda pair: self._offset(pair[0]),
        )
        if not found:
            self.say("there is no problem", "good")
            return
        problem = found[at := self._step_through([target for target, _ in found], direction)][1]
        self.say(
            f"{at + 1} of {len(found):,}  {SIGNS[problem.severity]} {problem.rule}: {problem.message}", problem.severity
        )

    def _next_change(self, direction: int) -> None:
        state = self.state
        assert state.comparison
        stops = state.comparison.stops
        here = next((at for at, (_, site) in enumerate(stops) if site == (state.old_site or state.site)), None)
        if not stops:
            self.say("no instruction differs")
            return
        at = (
            bisect_left(stops, self._offset(state.site), key=lambda stop: stop[0]) - (direction < 0)
            if here is None
            else here + direction
        ) % len(stops)
        self.select(stops[at][1])
        self.say(f"change {at + 1:,} of {len(stops):,}")

    def action_step(self, direction: int) -> None:
        if self._query:
            self._search(self._query, direction)
        elif self.is_comparing:
            self._next_change(direction)
        else:
            self.action_problem(direction)

    def _search(self, query: str, direction: int | None = None, from_here: bool = False) -> None:
        """With no direction, it only counts."""
        document, self._query = self.state.document, query

        def show(matches: list[Site]) -> None:
            self._matches = document, query, matches
            if matches and direction and document is self.state.document:
                self.say(
                    f"match {self._step_through(matches, direction, from_here) + 1:,} of"
                    f" {len(matches):,} for {query}; n is the next, and Esc ends the search"
                )
            else:
                self.say(
                    plural(len(matches), "instruction matches", "instructions match") if query else "",
                    "" if matches else "warning",
                )

        if self._matches and self._matches[:2] == (document, query):
            self.state.background.cancel("search")
            show(self._matches[2])
        else:
            self.state.background.run(
                "search",
                lambda: search(document.module, query, lambda: self._query != query),
                show,
                self.complain,
                holds_keys=bool(direction),
            )

    def action_search(self) -> None:
        self.prompt.open(
            "",
            f"search: {SEARCH_HINT}",
            Request(self._search, lambda query: self._search(query, 1, True), lambda: self._search("")),
        )

    def action_mark(self) -> None:
        state, document, site = self.state, self.state.document, self.state.selected

        def show(found: tuple[Overlay, str]) -> None:
            if document is state.document:
                state.overlay = found[0]
                self.present()
                self.say(found[1])

        if state.overlay.signs.get(site.instruction, Piece("")).role == "strong":
            show((Overlay(), ""))
        else:
            state.background.run("mark", lambda: dependence_overlay(site), show, self.complain)

    def action_sort(self, is_reversing: bool) -> None:
        self.panel.sort(is_reversing)
        self.say(
            f"sorted by {self.panel.arrangement.column}" if self.panel.arrangement.column else "in the first order"
        )

    def _filter(self, text: str) -> None:
        self.panel.arrangement = self.panel.arrangement._replace(text=text)
        self.present()

    def action_filter(self) -> None:
        self.prompt.open(
            self.panel.arrangement.text,
            f"filter the rows of {self.panel.TITLE}",
            Request(self._filter, self._filter, lambda: self._filter("")),
        )

    def action_fold(self) -> None:
        self.state.is_folded ^= True
        self.present()

    def action_clear(self) -> None:
        self._query, self.state.overlay, self.state.device = "", Overlay(), None
        self._filter("")
        self.unzoom()
