"""The one selection that all panes share, and the way back through its jumps."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from inspector.analysis.outline.parts import Part
from inspector.edit.edits import same_place
from inspector.ir.module import Site
from inspector.session.document import Document
from inspector.views.findings import Finding, findings_of
from inspector.views.table import Device
from widgets.context import Context, Controller
from widgets.messages import Selectable
from widgets.rows.gutter import Overlay
from widgets.rows.trail import Trail, trail_line
from widgets.snapshot import Snapshot
from widgets.state import Place

_MAX_REMEMBERED = 500


class Selection(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._earlier: list[Place] = []
        self._later: list[Place] = []
        self.trail: Trail | None = None  # of the value that is being followed

    def select(self, target: Selectable, is_jump: bool = True) -> None:
        """Only a jump is remembered for going back."""
        state = self._state
        part = None
        if isinstance(target, Finding):
            state.finding_number = next((at for at, one in enumerate(state.findings) if one is target), None)
            target = target.place
        elif isinstance(target, Part):
            part, target = target, target.site
        if isinstance(target, Device):
            state.device = target.number
        elif isinstance(target, Site | int):
            if is_jump and target != state.place:
                self._earlier = [*self._earlier[-_MAX_REMEMBERED:], state.place]
                self._later = []
            state.old_site = None
            state.part = part
            if isinstance(target, Site):
                state.header_line = None
                self._select_site(target)
            else:
                state.header_line = target
            if self.trail:
                has_left_trail = is_jump and state.selected.instruction not in self.trail.chain
                self.show_trail(None if has_left_trail else self.trail)
        self._panes.present()

    def show_trail(self, trail: Trail | None) -> None:
        """It stays until a jump leads off it."""
        self.trail = trail
        if trail:
            width = self._status.screen.size.width
            self._panes.trail.show(trail_line(trail, self._state.selected.instruction, width))
        else:
            self._panes.trail.hide()

    def _select_site(self, site: Site) -> None:
        """It may be of the old side of a diff, or of a snapshot that has been replaced."""
        state = self._state
        comparison = state.comparison
        if site.computation in state.document.module.starts:
            state.site = site
        elif comparison and self._panes.is_comparing and site.computation in comparison.old.module.starts:
            state.old_site = site
            state.site = comparison.in_new(site)
        else:
            state.site = same_place(site, state.document)

    def site_in(self, document: Document) -> Site:
        """Returns the selection as it is in another version of the module."""
        site = self._state.selected
        return site if site.computation in document.module.starts else same_place(site, document)

    def go_back(self) -> None:
        if not self._panes.focused.go_back():
            self.retrace("back")

    def retrace(self, direction: str) -> None:
        source, destination = (self._earlier, self._later) if direction == "back" else (self._later, self._earlier)
        if source:
            destination.append(self._state.place)
            self.select(source.pop(), is_jump=False)
        else:
            self._status.say(f"there is nowhere to go {direction} to")

    def text_order(self, place: Place) -> tuple[int, int]:
        """Returns a key that sorts places as they are in the text, where the header comes first."""
        if isinstance(place, Site):
            return 1, self._state.document.module.span_of(place).start
        return 0, place

    def step_through(self, places: Sequence[Place], direction: int, from_here: bool = False) -> int:
        """Returns the position of the next of `places`, which are in the order of the text, and selects it."""
        here = self.text_order(self._state.place)
        if direction < 0:
            position = bisect_left(places, here, key=self.text_order) - 1
        elif from_here:
            position = bisect_left(places, here, key=self.text_order)
        else:
            position = bisect_right(places, here, key=self.text_order)
        position %= len(places)
        self.select(places[position])
        return position

    def show_snapshot(self, snapshot: Snapshot, site: Site | None = None) -> None:
        """Shows another version of the module, with the selection at `site` or else where it was."""
        state = self._state
        document = snapshot.document
        state.site = site or state.site
        if state.site:
            state.site = self.site_in(document)
        else:
            state.site = Site(document.module.entry, document.module.entry.instructions[0])
        if not state.version or state.document is not document:
            state.overview = state.scope = state.part = state.finding_number = state.unchecked_rules = None
            state.why_no_overview = ""
            state.findings = findings_of(document)
        state.version = snapshot
        self.show_trail(None)
        state.overlay = Overlay()
        state.draft = None
        state.old_site = None
        if state.device is not None and state.device >= document.devices:
            state.device = None
        self._panes.arrange()
        self._panes.present()
