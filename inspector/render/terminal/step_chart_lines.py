"""The whole step above, a part of it enlarged below, and words on the chosen operation."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from inspector.analysis.timing.timeline import place_of_op
from inspector.base.formatting import format_seconds, format_share, printable, shortened
from inspector.program.op_name import Phase
from inspector.render.terminal.lane_lines import band, lane_area, lane_label, lane_lines
from inspector.render.terminal.words import words_in
from inspector.views.figures import Lane
from inspector.views.findings import ADVICE_SIGN
from inspector.views.report import Line, Piece
from inspector.views.step_chart import StepChart, Window, middle, site_of
from inspector.views.step_lanes import Drawn, lane_name

_MIN_LABEL = 4  # letters
_MAX_SCOPE_ROWS = 3
_MAX_TALL = 4
_MIN_LANES = 3
_OTHER_ROWS = 6  # the bracket, the title, the pointer and the words
_NEARLY_ALL = 0.9


def _labels(one: Drawn, lane: Lane, sign: str) -> list[str]:
    """Returns what to write on a bar, the most telling first."""
    name, scope = site_of(one).instruction.name, place_of_op(one.op).scope
    first, second = (scope[-1], name) if scope and scope[-1] != name and not lane.is_waiting else (name, "")
    return [
        printable(text) for text in (f"{sign} {first}".strip(), *filter(None, [second]), format_seconds(one.seconds))
    ]


def _varying(levels: list[list[str]], most: int) -> list[list[str]]:
    """Returns the outer levels of scopes. Where there are too many, those that are one name throughout go first."""
    for _ in range(len(levels) - most):
        names = Counter(filter(None, levels[0]))
        if max(names.values()) < _NEARLY_ALL * names.total():
            break
        levels = levels[1:]
    return levels[:most]


class StepChartLines:
    """Draws a chart at one size. The whole step is drawn only once, since it takes longest."""

    def __init__(self, chart: StepChart, width: int, height: int) -> None:
        self.chart, self.size = chart, (width, height)
        figure = chart.figure
        self.left, self.columns = lane_area(figure, width)
        self.lanes = figure.visible_lanes
        # Each lane is drawn twice. Where they do not fit, those that take least time go.
        self._whole = list(lane_lines(figure, width, has_key=False, lanes=self.lanes))
        room = height - (len(self._whole) - len(self.lanes)) - bool(chart.marked) - _OTHER_ROWS
        if room < 2 * len(self.lanes):
            longest = sorted(self.lanes, key=lambda lane: -lane.seconds)[: max(_MIN_LANES, room // 2)]
            self.lanes = [lane for lane in self.lanes if any(lane is one for one in longest)]
        spare = room - 2 * len(self.lanes)
        self._scope_rows = max(0, min(_MAX_SCOPE_ROWS, (spare + 1) // 2)) if chart.has_scopes else 0
        rounds = max(0, spare - self._scope_rows - 1) // max(1, len(self.lanes))
        self._tall = min(_MAX_TALL, 1 + (rounds + 1) // 2)
        rest = spare - self._scope_rows - 1 - (self._tall - 1) * len(self.lanes)
        whole_tall = max(1, min(_MAX_TALL, 1 + rest // (len(self.lanes) + 1)))
        if spare <= 1 or whole_tall > 1:
            self._whole = list(lane_lines(figure, width, has_key=False, tall=whole_tall, lanes=self.lanes))
        if chart.marked:
            shares = figure.coverage(chart.marked, self.columns)
            marks = "".join(ADVICE_SIGN if share > 0.25 else " " for share in shares)
            if marks.strip():
                self._whole.insert(-1, [Piece("findings".ljust(self.left), "warning"), Piece(marks, "warning")])
        self.whole_rows = len(self._whole) + 1
        self._first_lane_row = self.whole_rows + 1 + self._scope_rows

    def _column(self, time: float, window: Window) -> int:
        return max(0, min(self.columns - 1, int((time - window.start) / window.length * self.columns)))

    def time_at(self, column: int, window: Window) -> float:
        """The column is one of the drawn lines."""
        return window.start + (max(0, min(self.columns - 1, column - self.left)) + 0.5) / self.columns * window.length

    def lane_at(self, row: int) -> str | None:
        """Returns the enlarged lane that a line belongs to."""
        position = (row - self._first_lane_row) // self._tall
        return self.lanes[position].name if 0 <= position < len(self.lanes) else None

    def _bracket(self, window: Window, chosen: Drawn) -> Line:
        whole = Window(0.0, self.chart.figure.seconds)
        first, last, at = (self._column(time, whole) for time in (window.start, window.end, middle(chosen)))
        cells = list(f"╰{'─' * (last - first - 1)}╯" if last > first else " ")
        cells[max(0, min(at - first, len(cells) - 1))] = "▲"
        return [Piece(" " * (self.left + first)), Piece("".join(cells), "link")]

    def _scope_lines(self, running: Sequence[Drawn | None]) -> tuple[list[Line], str]:
        """Returns a band for each level of the model that varies in the window, and the phase that most of it is."""
        place_of = {one: place_of_op(one.op) for one in set(running) if one}
        places = [place_of[one] if one else None for one in running]
        levels = [
            [place.scope[depth] if place and depth < len(place.scope) else "" for place in places]
            for depth in range(max((len(place.scope) for place in place_of.values()), default=0))
        ]
        bands = [band(list(map(printable, names))) for names in _varying(levels, self._scope_rows)] + [
            ""
        ] * self._scope_rows
        phases = Counter(place.phase for place in places if place and place.phase not in (None, Phase.OTHER))
        named = " and ".join(str(phase) for phase, count in phases.items() if count > len(places) / 10)
        return [[Piece(" " * self.left), Piece(text)] for text in bands[: self._scope_rows]], named

    def _bar(self, one: Drawn, lane: Lane, length: int, is_chosen: bool) -> Iterator[list[Piece]]:
        """Yields the pieces of each of its lines."""
        finding = self.chart.finding_on(one)
        meaning, sign = ("finding", finding.sign) if finding else (lane.meaning, "")
        labels = _labels(one, lane, sign) if length > _MIN_LABEL else [sign]
        for row, label in enumerate([*labels, *[""] * self._tall][: self._tall]):
            text = f"▏{shortened(label, length - 1)}" if length > 1 else label
            if is_chosen:
                yield [Piece(text.ljust(length), "fill_chosen")]
            elif one.is_critical:
                padding = ("▒" if finding else "█") * (length - len(text))
                yield [Piece(text, f"fill_{meaning}"), Piece(padding, f"shade_{meaning}")]
            elif row == self._tall // 2:
                name = f" {labels[0]} " if length > len(labels[0]) + 3 and length > _MIN_LABEL else ""
                yield [Piece(name.center(length, "─"), f"bar_{meaning}")]
            else:
                yield [Piece(" " * length)]

    def _lane_lines(self, lane: Lane, window: Window, times: Sequence[float], chosen: Drawn) -> Sequence[Line]:
        cells = [self.chart.at(time, lane.name) or self.chart.at(time, lane.name, is_critical=False) for time in times]
        if lane_name(chosen.lane) == lane.name:  # it shows however brief it is
            for column, time in enumerate(times):
                if chosen.start <= time < chosen.end or column == self._column(middle(chosen), window):
                    cells[column] = chosen
        label = shortened(lane_label(lane), self.left - 2)
        lines = [
            [Piece((label if row == self._tall // 2 else "").ljust(self.left - 1)), Piece("│", "faint")]
            for row in range(self._tall)
        ]
        for one, run in groupby(cells):
            length = len(list(run))
            idle = ([Piece(("·" if row == self._tall // 2 else " ") * length, "dim")] for row in range(self._tall))
            for line, pieces in zip(lines, self._bar(one, lane, length, one == chosen) if one else idle):
                line += pieces
        for line in lines:
            line.append(Piece("│", "faint"))
        if busy := sum(1 for one in cells if one and one.is_critical):
            lines[self._tall // 2].append(Piece(f" about {format_share(busy / self.columns)}", "faint"))
        return lines

    def lines(self, window: Window, chosen: Drawn) -> list[Line]:
        width = self.size[0]
        times = [self.time_at(self.left + column, window) for column in range(self.columns)]
        scopes, phases = self._scope_lines(list(map(self.chart.at, times)))
        title = shortened(printable(" · ".join(filter(None, (self.chart.window_title(window), phases)))), width - 4)
        lines = [
            *self._whole,
            self._bracket(window, chosen),
            [Piece("─ ", "link"), Piece(title, "strong"), Piece(" ".ljust(width - len(title) - 2, "─"), "link")],
            *scopes,
            *(line for lane in self.lanes for line in self._lane_lines(lane, window, times, chosen)),
            [Piece(" " * (self.left + self._column(middle(chosen), window))), Piece("▲", "link")],
        ]
        return lines + words_in(self.chart.explanation(chosen), width, max(1, self.size[1] - len(lines)))
