"""A step's lanes as lines of a terminal."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from math import ceil

from inspector.base.formatting import format_bytes, format_seconds, format_share
from inspector.program.alike_names import beginning
from inspector.views.figures import Lane, Repeat, StepLanes, name_runs
from inspector.views.report import Line, Piece

BARS = " ▁▂▃▄▅▆▇█"

_HIDDEN = "─"
_MEMORY_LABEL = "memory in use"
_MAX_LABEL = 20
_FIGURES_WIDTH = len(" 37.6 ms >99%")
_MIN_COLUMNS = 12
_MAX_DEPTH = 3  # of the repeats that are marked
_HEIGHT = 7  # eighths of a line, which leaves a gap between lanes
_MIN_NAME = 5  # letters of a shortened name


def band(names: Sequence[str]) -> str:
    """Returns a line with each name at the start of its columns, if enough of it fits, and dots to their end."""
    line = ""
    for name, length in name_runs(names):
        fits = name and length > min(len(name), _MIN_NAME)
        line += beginning(name, length - 1).ljust(length - 1, "·") + " " if fits else " " * length
    return line


def _bracket(repeat: Repeat, length: int) -> str:
    count = "×?" if repeat.times is None else f"×{repeat.times:,}"
    room = length - len(f"├  {count} ┤")
    if repeat.name and room >= min(len(repeat.name), _MIN_NAME):
        count = f" {beginning(repeat.name, room)} {count} "
    elif room >= 0:
        count = f" {count} "
    return f"├{count.center(length - 2, '─')}┤" if len(count) + 2 <= length else count[:length].ljust(length)


def _brackets(figure: StepLanes, depth: int, columns: int) -> str:
    line = ""
    for repeat in figure.repeats:
        start, end = (round(time / figure.seconds * columns) for time in (repeat.start, repeat.end))
        if repeat.depth == depth and end - start > len(f"{repeat.times or 0:,}"):
            line = line.ljust(start) + _bracket(repeat, end - start)
    return line


def _lane_cells(lane: Lane, shares: Sequence[tuple[float, float]], tall: int, level: int) -> Iterator[Piece]:
    """Yields one line of a lane, where level 0 is the lowest."""
    cells = []
    for critical, hidden in shares:
        if eighths := round(min(1.0, critical) * (8 * tall - 1)):
            cells.append((BARS[max(0, min(8, eighths - 8 * level))], f"bar_{lane.meaning}"))
        else:
            cells.append((_HIDDEN if hidden > 0.25 and not level else " ", "faint"))
    for role, run in groupby(cells, key=lambda cell: cell[1]):
        yield Piece("".join(text for text, _ in run), role)


def lane_label(lane: Lane) -> str:
    return f"⇄ {lane.name}" if lane.is_waiting else lane.name


def lane_area(figure: StepLanes, width: int) -> tuple[int, int]:
    """Returns the column at which the axis starts, and how many it has."""
    left = max(len(_MEMORY_LABEL), *(len(beginning(lane.name, _MAX_LABEL)) for lane in figure.lanes)) + 2
    return left, max(_MIN_COLUMNS, width - left - _FIGURES_WIDTH - 1)


def lane_lines(
    figure: StepLanes, width: int, *, has_key: bool = True, tall: int = 1, lanes: Sequence[Lane] = ()
) -> Iterator[Line]:
    """Yields `tall` lines for each lane, or for each of those that are given."""
    left, columns = lane_area(figure, width)
    margin = left - 1
    parts = figure.main_names(figure.parts, columns)
    has_parts = len({name for name, _ in name_runs(parts) if name}) > 1
    headings = [
        (band(figure.main_names(figure.phases, columns)), "faint"),
        *((_brackets(figure, depth, columns), "strong") for depth in range(_MAX_DEPTH)),
        (band(parts) if has_parts else "", ""),
    ]
    yield from ([Piece(" " * (margin + 1)), Piece(text, role)] for text, role in headings if text.strip())

    edge = Piece("│", "faint")
    lines = []
    longest = max(figure.lanes, key=lambda lane: lane.seconds)
    for lane in lanes or figure.lanes:
        role = "strong" if lane is longest else ""
        figures = f" {format_seconds(lane.seconds):>7} {format_share(round(lane.seconds / figure.seconds, 9)):>4}"
        shares = list(zip(figure.coverage(lane.critical, columns), figure.coverage(lane.hidden, columns)))
        cells = list(_lane_cells(lane, shares, tall, 0))
        if lane.is_waiting and not lane.seconds and not any(piece.text.strip() for piece in cells):
            continue
        for level in range(tall - 1, 0, -1):
            lines.append([Piece(" " * margin), edge, *_lane_cells(lane, shares, tall, level), edge])
        label = beginning(lane.name if has_key else lane_label(lane), margin - 1).ljust(margin)
        lines.append([Piece(label, role), edge, *cells, edge, Piece(figures, role)])
    yield from lines

    in_use = figure.most_in_use(columns)
    if peak := max(in_use):
        for level in reversed(range(tall)):
            bars = "".join(BARS[max(0, min(8, ceil(size / peak * (8 * tall - 1)) - 8 * level))] for size in in_use)
            label, most = ("", "") if level else (_MEMORY_LABEL, f" {format_bytes(peak)}")
            yield [Piece(label.ljust(margin)), edge, Piece(bars, "faint"), edge, Piece(most)]
    yield [Piece(" " * margin + "0" + format_seconds(figure.seconds).rjust(columns + 1), "faint")]
    if not has_key:
        return

    keys = [f"{BARS[_HEIGHT]} takes the step's time"]
    if any(_HIDDEN in piece.text for line in lines for piece in line):
        keys.append(f"{_HIDDEN} a hidden transfer")
    if figure.repeats:
        keys.append("×N one of N repeats, widened")
    yield [Piece("   ".join(keys), "faint")]
