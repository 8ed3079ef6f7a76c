"""Figures as data. None has a size: a renderer lays it out for the room that it has."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import NamedTuple

from inspector.ir.module import Site

_MIN_RUN = 3  # columns
_LEAST_LANE_SHARE = 0.002


def name_runs(names: Sequence[str]) -> list[tuple[str, int]]:
    """Returns each name with its columns, where one that is too brief to be written goes to the one before it."""
    runs: list[tuple[str, int]] = []
    for name, columns in groupby(names):
        length = len(list(columns))
        if runs and (length < _MIN_RUN or name == runs[-1][0]):
            runs[-1] = runs[-1][0], runs[-1][1] + length
        else:
            runs.append((name, length))
    return runs


@dataclass(frozen=True, kw_only=True)
class MemoryPlot:
    schedule: Sequence[Site]
    live_bytes: Sequence[int]  # at each step of the schedule
    marked_step: int
    phases: Sequence[str | None] = ()  # forward, backward or other at each step; empty if nothing is trained

    def spans(self, columns: int) -> list[range]:
        """The steps that each column covers."""
        length = len(self.live_bytes)
        starts = [column * length // columns for column in range(columns + 1)]
        return [range(start, max(start + 1, end)) for start, end in pairwise(starts)]

    def fullest_step(self, span: range) -> int:
        return max(span, key=self.live_bytes.__getitem__)

    def phases_of(self, spans: Sequence[range]) -> list[str]:
        """The commonest in each span. A span with none continues the last."""
        phases = []
        phase = "other"
        for span in spans:
            if counts := Counter(filter(None, self.phases[span.start : span.stop])):
                phase = counts.most_common(1)[0][0]
            phases.append(phase)
        return phases


@dataclass(frozen=True, kw_only=True)
class DeviceMatrix:
    devices: int
    bytes_sent: Mapping[tuple[int, int], int]  # by source and target
    selected_device: int


@dataclass(frozen=True, kw_only=True)
class TileAxis:
    """A sharded dimension."""

    dimension: int
    mesh_axes: Sequence[str]  # that shard it, major first; empty if they are not known
    ranges: Sequence[tuple[int, int]]  # the indices that each tile along it holds


@dataclass(frozen=True, kw_only=True)
class TileGrid:
    """The devices that hold each tile of an array. With no axis, there is one tile."""

    down: Sequence[TileAxis]
    across: TileAxis | None
    holders: Sequence[Sequence[int]]  # of each tile, row by row


@dataclass(frozen=True)
class WholeArray:
    """An array that is on one device, or replicated on all."""

    devices: range


@dataclass(frozen=True, kw_only=True)
class ArrayTiles:
    name: str
    site: Site
    facts: Sequence[str]
    tiles: TileGrid | WholeArray | str  # a string says why there are none


@dataclass(frozen=True, kw_only=True)
class TileGrids:
    arrays: Sequence[ArrayTiles]
    selected_device: int | None
    notes: Sequence[str]


class Span(NamedTuple):
    start: float  # in seconds
    end: float
    weight: float = 1.0  # less than 1 where alike blocks lie over one another
    name: str = ""


class Repeat(NamedTuple):
    """A loop, or a run of alike blocks, that is drawn once over the time of all its repeats."""

    start: float
    end: float
    times: int | None  # None for a loop of unknown length
    name: str = ""
    depth: int = 0  # how many others it is within


class Lane(NamedTuple):
    name: str
    is_waiting: bool  # whether its time is spent waiting for transfers, rather than in kernels
    critical: Sequence[Span]  # over all lanes, these add up to the step
    hidden: Sequence[Span]  # transfers, whether or not they are waited for

    @property
    def meaning(self) -> str:
        """The key of its colour."""
        return "network" if self.is_waiting else self.name.partition(" ")[0]

    @property
    def seconds(self) -> float:
        return sum((span.end - span.start) * span.weight for span in self.critical)


@dataclass(frozen=True, kw_only=True)
class StepLanes:
    seconds: float
    phases: Sequence[Span]
    repeats: Sequence[Repeat]
    parts: Sequence[Span]  # of the model
    lanes: Sequence[Lane]
    bytes_in_use: Sequence[Span]  # as their weights

    @property
    def visible_lanes(self) -> list[Lane]:
        """Those that hold enough to be seen."""

        def busy(lane: Lane) -> float:
            return max(lane.seconds, sum((span.end - span.start) * span.weight for span in lane.hidden))

        return [lane for lane in self.lanes if busy(lane) >= _LEAST_LANE_SHARE * self.seconds]

    def between(self, start: float, end: float) -> "StepLanes":
        """Returns that stretch as a figure of its own, which marks no repeats."""

        def cut(spans: Sequence[Span]) -> list[Span]:
            inside = (one for one in spans if one.start < end and one.end > start)
            return [Span(max(one.start, start) - start, min(one.end, end) - start, *one[2:]) for one in inside]

        return StepLanes(
            seconds=end - start,
            phases=cut(self.phases),
            repeats=(),
            parts=cut(self.parts),
            lanes=[lane._replace(critical=cut(lane.critical), hidden=cut(lane.hidden)) for lane in self.lanes],
            bytes_in_use=cut(self.bytes_in_use),
        )

    def _overlaps(self, spans: Sequence[Span], columns: int) -> Iterator[tuple[int, float, Span]]:
        """Yields each column that a span reaches, with the share of it that the span covers."""
        for span in spans:
            start, end = span.start / self.seconds * columns, span.end / self.seconds * columns
            for column in range(int(start), min(columns, int(end) + 1)):
                yield column, min(end, column + 1) - max(start, column), span

    def coverage(self, spans: Sequence[Span], columns: int) -> list[float]:
        """Returns the share of each column that the spans cover."""
        shares = [0.0] * columns
        for column, share, span in self._overlaps(spans, columns):
            shares[column] += share * span.weight
        return shares

    def main_names(self, spans: Sequence[Span], columns: int) -> list[str]:
        """Returns the name that covers most of each column, or an empty one if none covers much."""
        shares: list[dict[str, float]] = [{"": 0.1} for _ in range(columns)]
        for column, share, span in self._overlaps(spans, columns):
            shares[column][span.name] = shares[column].get(span.name, 0.0) + share * span.weight
        return [max(by_name, key=by_name.__getitem__) for by_name in shares]

    def most_in_use(self, columns: int) -> list[int]:
        most = [0] * columns
        for column, _, span in self._overlaps(self.bytes_in_use, columns):
            most[column] = max(most[column], int(span.weight))
        return most
