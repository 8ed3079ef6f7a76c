"""How much of the screen each pane gets: what its content needs, unless the user has said otherwise."""

from dataclasses import dataclass, field

BORDER = 2
MIN_HEIGHT = BORDER + 1
MIN_WIDTH = 16

_MIN_LEFT_WIDTH = 26  # for the names of its two tabs
_MAX_LEFT_WIDTH = 62
_MAX_DETAILS_WIDTH = 64
_MIN_SOURCE_WIDTH = 24
_SOURCE_WIDTH_BESIDE_DETAILS = 62
_MIN_SCREEN_FOR_LEFT = 70
_MIN_SCREEN_FOR_DETAILS = 120
_PANEL_SHARE = 0.42
_ROWS_OF_VISITED_PANEL = 12  # on a small screen, where its share is too few to work in
_MAX_VISITED_SHARE = 0.6


def _clamped(size: int, least: int, most: int) -> int:
    return max(least, min(size, most))


@dataclass
class Sizes:
    """The user's choices, by the name of the pane: left, source, details or panel. Sizes include borders."""

    hidden: set[str] = field(default_factory=set)
    chosen: dict[str, int] = field(default_factory=dict)

    def widths(self, screen: int, left_content: int) -> dict[str, int]:
        """Returns those of the upper panes that are shown."""
        widths = {}
        if "left" not in self.hidden and (screen >= _MIN_SCREEN_FOR_LEFT or "left" in self.chosen):
            most = min(_MAX_LEFT_WIDTH, 12 + screen // 4)
            fitted = _clamped(left_content + BORDER, _MIN_LEFT_WIDTH, most)
            widths["left"] = _clamped(self.chosen.get("left", fitted), MIN_WIDTH, screen - _MIN_SOURCE_WIDTH)
        room = screen - sum(widths.values())
        if "details" not in self.hidden and screen >= _MIN_SCREEN_FOR_DETAILS:
            details = self.chosen.get("details", min(_MAX_DETAILS_WIDTH, screen // 4))
            if "details" in self.chosen and room >= MIN_WIDTH + _MIN_SOURCE_WIDTH:
                widths["details"] = _clamped(details, MIN_WIDTH, room - _MIN_SOURCE_WIDTH)
            elif room - details >= _SOURCE_WIDTH_BESIDE_DETAILS or "source" in self.hidden:
                widths["details"] = details
        if "source" not in self.hidden:
            widths["source"] = screen - sum(widths.values())
        elif widths:
            last = list(widths)[-1]
            widths[last] += screen - sum(widths.values())
        return widths

    def panel_height(self, room: int, panel_rows: int | None, upper_rows: int, is_visited: bool = False) -> int:
        """`room` is for the panel and the panes above it together. `panel_rows` is None until it is known."""
        if "panel" in self.chosen:
            return _clamped(self.chosen["panel"], MIN_HEIGHT, room - MIN_HEIGHT)
        most = max(int(room * _PANEL_SHARE), room - upper_rows - BORDER)
        if is_visited:
            most = max(most, min(_ROWS_OF_VISITED_PANEL, int(room * _MAX_VISITED_SHARE)))
        return _clamped(most if panel_rows is None else panel_rows + BORDER, MIN_HEIGHT, most)
