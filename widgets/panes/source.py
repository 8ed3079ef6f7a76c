"""The source pane."""

from rich.text import Text

from inspector.ir.formatting import printable
from inspector.ir.module import Site
from inspector.report.views.source_rows import Overlay, SourceRows
from inspector.session.document import Document
from widgets.messages import CommandChosen
from widgets.row_list import RowList
from widgets.state import Place, State


class SourcePane(RowList):
    HINTS = "1-9 panels  ⏎ follow  u users  ⌫ back  / search  n next  i edit  z unfold"

    always_shows_cursor = True
    _shown: tuple[object, ...] = ()
    _source: SourceRows | None = None

    def present(self, document: Document, place: Place, is_folded: bool, overlay: Overlay, title: str = "") -> None:
        computation = place.computation if isinstance(place, Site) else None
        wanted = (document, computation, is_folded, overlay)
        if self._source is None or any(a is not b for a, b in zip(wanted, self._shown)):
            self._shown = wanted
            self._source = SourceRows(document, computation, is_folded, overlay)
            self.border_title = Text(printable(title + (computation.name if computation else "module header")))
            self.show(self._source)
        if (self._source.site_at(self.cursor) or self._source.line_number(self.cursor)) != place:
            self.put_cursor(self._source.row_of(place.instruction if isinstance(place, Site) else place))

    def moved(self) -> None:
        if self._source and (site := self._source.site_at(self.cursor)):
            self.lead_to(site, is_jump=False)
        elif self._source and not self._source.computation:
            self.lead_to(self._source.line_number(self.cursor), is_jump=False)

    def action_jump(self, row: int) -> None:
        """To the first or last instruction, and not to the brace beyond it."""
        if self._source and (computation := self._source.computation):
            row = self._source.row_of(computation.instructions[row])
        super().action_jump(row)

    def action_choose(self) -> None:
        CommandChosen("follow").send(self)


def present_sources(state: State, source: SourcePane, old_source: SourcePane, is_comparing: bool) -> None:
    is_folded = state.source_view.is_folded
    comparison = state.comparison
    if comparison and is_comparing:
        old_place = state.header_line or state.old_site or comparison.in_old(state.selected)
        old_source.present(comparison.old, old_place, is_folded, comparison.old_overlay, "old: ")
        source.present(state.document, state.place, is_folded, comparison.new_overlay, "new: ")
    else:
        source.present(state.document, state.place, is_folded, state.overlay)
