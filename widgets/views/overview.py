"""The first view: a step's totals, the costliest finding, and where the time goes."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from textual.containers import Horizontal, Vertical

from inspector.advice.registry import Advice
from inspector.analysis.outline.parts import Part
from inspector.base.formatting import format_share, plural, printable, sentence, shortened
from inspector.render.terminal.icicle import Icicle
from inspector.render.terminal.overview_lines import paragraph, story_lines, total_lines
from inspector.session.document import Document
from inspector.views.blocks import Block, BlockPath, Box
from inspector.views.findings import Finding, findings_by_instruction
from inspector.views.report import Line, Piece
from inspector.views.story import Measure, Story, finding_story, measures_of, part_figures, part_story, share_tree
from inspector.views.table import Spot, Target
from inspector.views.topics.advice import advice_caveats
from inspector.views.totals import Total, memory_total, sent_total, time_total
from widgets.dragging import DRAGGED
from widgets.pane import Action
from widgets.panes.tree import ModelPane
from widgets.picture import Picture
from widgets.python_view import excerpt_of
from widgets.state import State
from widgets.views.base import View

_STORY_ROWS = 13  # that a story keeps before the other findings are listed above it
_MOST_LISTED = 8
_LEAST_SHARE = 0.01
_NARROW = 100  # columns


class TotalBox(Picture[Total], can_focus=False):
    """A click opens the view that tells more."""

    TITLE = "Total"
    TAKES_TURNS = True

    def __init__(self, state: State, view: str, total_of: Callable[[Document, Advice | None], Total]) -> None:
        super().__init__(state, id=f"{view}-total")
        self._view, self._total_of = view, total_of

    def inputs(self) -> Advice | None:
        return self.state.finding.advice if self.state.finding else None

    def builder(self) -> Callable[[], Total]:
        return partial(self._total_of, self.state.document, self.inputs())

    def draw(self, data: Total, width: int, height: int) -> Sequence[Line]:
        note = data.note if len(data.note) < width - 2 else data.note.partition(" · ")[0]
        title = Piece(data.title, "error" if data.is_too_large else "name")
        self.label([title], [Piece(note if data.bars else "", "error" if data.is_too_large else "faint")])
        return total_lines(data, width, height)

    def click(self, target: Target, column: int, row: int) -> None:
        self.run_command(self._view)


class _Told(NamedTuple):
    story: Story
    code: Sequence[Line]
    caveats: Sequence[str]


def _saving_text(finding: Finding, sign: int = 1) -> str:
    """With a sign of -1, it returns what the fix costs."""
    advice = finding.advice
    shares = {"step": advice.step_share, "peak": advice.peak_share} if advice else {}
    signed = ((of, sign * (share or 0)) for of, share in shares.items())
    return ", ".join(f"{format_share(share)} of the {of}" for of, share in signed if share >= _LEAST_SHARE)


class FindingPane(Picture[_Told]):
    """The chosen finding, or with none the costliest part."""

    TITLE = "Findings"
    TAKES_TURNS = True

    @property
    def _part(self) -> Part | None:
        overview = self.state.overview
        return overview.tree.costliest(overview.tree.root) if overview else None

    def present(self) -> None:
        if self.state.finding or self.state.overview:
            super().present()
        else:
            self._wanted = self._shown = None
            self.label("")
            self.show_notice(self.state.why_no_overview or "Working it out…")

    def inputs(self) -> Hashable:
        return self.state.finding, self.state.unchecked_rules

    def builder(self) -> Callable[[], _Told]:
        state = self.state
        document, finding, part, path = state.document, state.finding, self._part, state.origin.chosen.path
        has_advice = state.unchecked_rules is not None

        def told() -> _Told:
            story = finding_story(document, finding) if finding else part_story(document, part or document.outline.root)
            excerpt = excerpt_of(story.frame, path) if story.frame and story.frame.line else None
            why_no_code = [excerpt.heading.text] if excerpt and not excerpt.rows else []
            caveats = [*map(sentence, advice_caveats(document) if has_advice else ())]
            return _Told(story, excerpt.rows if excerpt else (), [*why_no_code, *caveats])

        return told

    def _listed(self, width: int, rows: int) -> list[Line]:
        """Returns a row for each finding around the chosen one."""
        findings, chosen = self.state.findings, self.state.finding_number or 0
        first = max(0, min(chosen - rows // 2, len(findings) - rows))
        shown = findings[first : first + rows]
        rule_width, saving_width = (
            max(len(text(one)) for one in shown) for text in (lambda one: one.rule, _saving_text)
        )
        lines: list[Line] = []
        for position, one in enumerate(shown, first):
            texts = [
                (f"{'▶' if position == chosen else ' '} {one.sign} ", one.role),
                (one.rule.ljust(rule_width + 2), "name" if position == chosen else "key"),
                (_saving_text(one).ljust(saving_width + 2), "good"),
                (printable(shortened(one.message, max(8, width - rule_width - saving_width - 8))), "faint"),
            ]
            lines.append([Piece(text, role, Spot(position)) for text, role in texts])
        return [*lines, [Piece("─" * width, "dim")]]

    def draw(self, data: _Told, width: int, height: int) -> Sequence[Line]:
        state, story = self.state, data.story
        count, is_looking = len(state.findings), state.unchecked_rules is None and not state.why_no_overview
        title = [Piece("Looking for findings…" if is_looking else "No finding", "faint" if is_looking else "good")]
        title.append(Piece(f" · costliest: {shortened(story.subject, width // 2)}", "name"))
        notes = (
            [Piece(f"{plural(state.unchecked_rules, 'rule')} not checked", "faint")] if state.unchecked_rules else []
        )
        if finding := state.finding:
            position = f"{finding.sign} {(state.finding_number or 0) + 1} of {count:,}{' ▾' * (count > 1)}"
            title = [Piece(position, finding.role, Spot("findings")), Piece(f" · {story.subject}", "name")]
            saving, cost = _saving_text(finding), _saving_text(finding, -1)
            up_to = "up to " if finding.advice and finding.advice.is_generic else ""
            notes.append(Piece(saving and f"▒ the fix saves {up_to}{saving}", "bar_finding"))
            notes.append(Piece(cost and f"it costs {cost}", "faint"))
        if story.frame:
            title += [Piece(" · "), Piece(self._place(story), "link", Spot("view_python"))]
        self.label(title, notes)
        rows = min(count, _MOST_LISTED, height - _STORY_ROWS - 1)
        lines = self._listed(width, rows) if rows > 1 else []
        lines += story_lines(story, data.code, width, height - len(lines))
        if data.caveats and height - len(lines) > 1:
            lines += [[], *paragraph(" · ".join(data.caveats), width, height - len(lines) - 1, "faint")]
        return lines

    @staticmethod
    def _place(story: Story) -> str:
        return str(story.frame).rpartition("/")[2]

    def hints(self) -> str:
        finding = self.state.finding
        hints = ["⏎ graph"]
        if finding and finding.advice and finding.advice.change:
            hints.append("f try the fix")
        if self.data and self.data.code:
            hints.append(f"e edit {self._place(self.data.story)}" if self.size.width > _NARROW else "e Python")
        return "  ".join(hints + ["↑↓ finding"] * (len(self.state.findings) > 1))

    def _select_then(self, command: str) -> None:
        self.lead_to(self.state.finding or self._part)
        self.run_command(command)

    def own_commands(self) -> Mapping[str, Callable[[], object]]:
        return {"edit": partial(self._select_then, "open_python")}

    def title_clicked(self, piece: Piece) -> None:
        assert isinstance(piece.target, Spot)
        self._select_then(str(piece.target.key))

    def pick(self, target: Target) -> None:
        if self.state.findings and isinstance(target, Spot) and isinstance(target.key, int):
            self.lead_to(self.state.findings[target.key % len(self.state.findings)], is_jump=False)

    def move(self, across: int, down: int) -> None:
        self.pick(Spot((self.state.finding_number or 0) + across + down))

    def jump(self, is_last: bool) -> None:
        self.pick(Spot(-is_last))

    def wheel(self, steps: int, column: int) -> bool:
        self.pick(Spot(max(0, min((self.state.finding_number or 0) + steps, len(self.state.findings) - 1))))
        return True

    def open(self) -> None:
        self._select_then("graph")


class Shares(Picture[tuple[Measure, Block]]):
    TITLE = "Shares"
    TAKES_TURNS = True
    HINTS = "arrows move  ⏎ zoom in  ⌫ zoom out"

    _turns = 0  # through the measures
    _icicle: Icicle | None = None
    _tall = 1
    # Names outlast a change of tree, as positions do not.
    _chosen: Sequence[str] = ()
    _zoom: Sequence[str] = ()

    def inputs(self) -> Hashable:
        return self._turns, len(self.state.findings)

    def builder(self) -> Callable[[], tuple[Measure, Block]]:
        document, turns, marks = self.state.document, self._turns, findings_by_instruction(self.state.findings)

        def shares() -> tuple[Measure, Block]:
            measures = measures_of(document)
            measure = measures[turns % len(measures)]
            return measure, share_tree(document.outline.root, measure, marks)

        return shares

    def _paths(self, root: Block) -> tuple[BlockPath, BlockPath]:
        """Returns those of the block that fills the width, and of the chosen one."""
        zoom = root.path_named(self._zoom)
        return zoom if root.at(zoom).children else zoom[:-1], root.path_named(self._chosen)

    def draw(self, data: tuple[Measure, Block], width: int, height: int) -> Sequence[Line]:
        measure, root = data
        zoom, chosen = self._paths(root)
        self._tall = 2 if 2 * len(Icicle(root, width, height, zoom).rows) <= height else 1
        self._icicle = Icicle(root, width, height // self._tall, zoom)
        box = self._icicle.nearest(chosen) if self.has_focus or chosen else None
        key = box and isinstance(box.block.target, Spot) and box.block.target.key
        within = "".join(f" › {name}" for name in root.names_on(zoom))
        self.label(
            [Piece(f"{measure.question} ▾", "name", Spot("measure")), Piece(within)],
            f"{key.name}: {part_figures(self.state.document, key)}"
            if isinstance(key, Part)
            else [Piece(f"█ {name}", f"bar_{name}") for name in ("compute", "memory", "network", "finding")],
        )
        return self._icicle.lines(lambda size: format_share(size / root.size), box and box.path, self._tall)

    def on_focus(self) -> None:
        self.redraw()

    def on_blur(self) -> None:
        self.redraw()

    def _next_measure(self) -> None:
        self._turns += 1
        self.present()

    def title_clicked(self, piece: Piece) -> None:
        self._next_measure()

    def actions(self) -> Sequence[Action]:
        return [Action("Size the boxes by the next of time, flops, bytes moved and bytes sent", self._next_measure)]

    def own_commands(self) -> Mapping[str, Callable[[], object]]:
        return {"edit": partial(self.run_command, "open_python")}

    def _box(self) -> Box | None:
        return self._icicle.nearest(self._paths(self.data[1])[1]) if self._icicle and self.data else None

    def _choose(self, path: BlockPath | None) -> None:
        if path and self.data:
            root = self.data[1]
            self._chosen, target = root.names_on(path), root.at(path).target
            key = target.key if isinstance(target, Spot) else None
            finding = next((one for one in self.state.findings if id(one) == key), None)
            self.lead_to(key if isinstance(key, Part) else finding, is_jump=False)

    def move(self, across: int, down: int) -> None:
        here = self._box()
        if box := here and self._icicle and self._icicle.moved(here.path, across, down):
            self._choose(box.path)
        elif down > 0 and here and here.block.children:
            self.open()
        elif down < 0 and not self.close():
            self.screen.set_focus(self.screen.query_one(FindingPane))

    def jump(self, is_last: bool) -> None:
        if self._icicle and self._icicle.rows:
            self._choose(self._icicle.rows[0][-1 if is_last else 0].path)

    def click(self, target: Target, column: int, row: int) -> None:
        box = self._icicle and self._icicle.box_at(column, row // self._tall)
        self._choose(box.path if box else None)

    def open(self) -> None:
        """A box with nothing inside is shown in the graph."""
        if not self.data or not (box := self._box()):
            return
        if sizes := [child.size for child in box.block.children]:
            self._zoom = self.data[1].names_on(box.path)
            self._choose((*box.path, sizes.index(max(sizes))))
        else:
            self._choose(box.path)
            self.run_command("graph")

    def close(self) -> bool:
        if not self.data or not (zoom := self._paths(self.data[1])[0]):
            return False
        self._zoom = self.data[1].names_on(zoom[:-1])
        self._choose(zoom)
        return True

    def wheel(self, steps: int, column: int) -> bool:
        if steps > 0:
            self.close()
        elif (box := self._box()) and box.block.children:
            self.open()
        return True


class OverviewView(View):
    TITLE = "Overview"
    PANELS = {"summary": "Step", "advice": "Step"}
    MIN_WIDTH_FOR_CARD = 240
    DEFAULT_CSS = """
    OverviewView TotalBox, OverviewView FindingPane, OverviewView Shares { padding: 0 1; overflow: hidden hidden; }
    """

    def __init__(self, state: State) -> None:
        totals = {"time": time_total, "memory": memory_total, "devices": sent_total}
        self._totals = Horizontal(*(TotalBox(state, view, total_of) for view, total_of in totals.items()))
        self._shares = Shares(state)
        step = Vertical(self._totals, FindingPane(state), self._shares)
        super().__init__(state, {"Step": step, "Model": ModelPane(state)})

    def fit(self, width: int, height: int) -> None:
        super().fit(width, height)
        for box in self._totals.children:
            box.styles.padding = (0, int(width > _NARROW))
        for widget, rows in ((self._totals, 6 + (height > 30)), (self._shares, max(4, (height - 16) // 3))):
            if not widget.has_class(DRAGGED):
                widget.styles.height = rows

    def present(self) -> None:
        """The tabs go on the shares, which are the same tree and have the room."""
        self.panes[-1].show_tabs(self._tab_line())
        for pane in self.panes:
            pane.present()
