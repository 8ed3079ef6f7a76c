"""Working out the source's gutter in the background."""

from collections.abc import Callable
from functools import partial

from textual.message_pump import MessagePump

from inspector.ir.module import Instruction
from inspector.report.views.gutter import Gutter, advised_instructions, gutter_without_advice
from inspector.session.document import Document
from widgets.state import State

_LANE = "gutter"
_LARGE_TEXT = 1_000_000
_SECONDS_TO_YIELD = 1.0  # on a large module, to the panel in front, which mostly needs the same analyses


class GutterWork:
    def __init__(self, state: State, timer_owner: MessagePump, changed: Callable[[], None]) -> None:
        self._state = state
        self._timer_owner = timer_owner
        self._changed = changed
        self._document: Document | None = None
        self._gutter = Gutter()

    def current(self) -> Gutter:
        """Returns what is known so far for the document that is shown, and starts on the rest."""
        document = self._state.document
        if document is not self._document:
            self._document = document
            self._gutter = Gutter()
            self._state.background.cancel(_LANE)
            if len(document.module.source.text) < _LARGE_TEXT:
                self._weigh()
            else:
                self._timer_owner.set_timer(_SECONDS_TO_YIELD, partial(self._weigh_if_current, id(document)))
        return self._gutter

    def _weigh_if_current(self, document_id: int) -> None:
        """Takes an id, so that the timer keeps no replaced module alive."""
        if id(self._document) == document_id:
            self._weigh()

    def _weigh(self) -> None:
        document = self._document
        if document is None or document.verdict.is_broken:
            return

        def show_weights(gutter: Gutter) -> None:
            self._show(gutter)
            self._state.background.run(_LANE, partial(advised_instructions, document), show_advice, _ignore)

        def show_advice(advice: dict[Instruction, str]) -> None:
            self._show(self._gutter._replace(advice=advice))

        self._state.background.run(_LANE, partial(gutter_without_advice, document), show_weights, _ignore)

    def _show(self, gutter: Gutter) -> None:
        self._gutter = gutter
        self._changed()


def _ignore(failure: str) -> None:
    """The gutter stays empty. The Cost and Advice panels say why."""
