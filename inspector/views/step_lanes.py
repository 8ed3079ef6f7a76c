"""A timeline as a figure, in which what repeats is drawn once and is as wide as all its repeats together."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, groupby, pairwise
from operator import eq
from typing import NamedTuple, TypeAlias

from inspector.analysis.cost.op_work import owner_of
from inspector.analysis.outline.parts import Part
from inspector.analysis.timing.schedule import nested
from inspector.analysis.timing.tasks import COMPUTE, HOST, MEMORY
from inspector.analysis.timing.timeline import Timeline, place_of_op
from inspector.index.trip_count import trip_count
from inspector.ir.control_flow import CallKind
from inspector.ir.shape import arrays
from inspector.program.alike_names import without_numbers
from inspector.program.op_name import Phase
from inspector.program.ops import Op, Region
from inspector.views.figures import Lane, Repeat, Span, StepLanes

PartPath: TypeAlias = tuple[Part, ...]  # from the top of the outline to a leaf

_MIN_SHARE = 0.03  # of the step, for a repeat to be marked
_MAX_PERIODS = 48  # that are tried
_MIN_PAIR = 4  # landmarks in a block that comes only twice; fewer are more often chance
_MOSTLY = 0.7


class Drawn(NamedTuple):
    """A kernel, a wait or a transfer, where the figure has it."""

    op: Op
    lane: str
    start: float
    end: float
    is_critical: bool  # whether it takes the step's time, as a kernel or a wait does
    seconds: float  # of one run
    times: float  # the trips of its loops, times the alike blocks that lie over one another
    weight: float = 1.0
    blocks: tuple[
        tuple[int, int], ...
    ] = ()  # for each run of alike blocks, innermost first: which, and its place in it


class _Landmark(NamedTuple):
    """A kernel that arithmetic limits, or a loop. Alike layers have the same landmarks in the same order."""

    start: float
    end: float
    signature: Hashable


def lane_name(lane: str) -> str:
    return {MEMORY: "memory traffic", "": "collectives"}.get(lane, lane)


def part_paths(root: Part) -> Callable[[Op], PartPath]:
    """Returns a function that finds an operation in the outline."""
    paths: dict[Hashable, PartPath] = {}
    waiting: list[PartPath] = [(child,) for child in root.children]
    for path in waiting:
        waiting += [(*path, child) for child in path[-1].children]
        for item in () if path[-1].children else path[-1].items():
            paths[item.inst, item.context] = paths[item.inst] = path

    def path_of(op: Op) -> PartPath:
        inst, call = owner_of(op)
        return paths.get((inst, call.context)) or paths.get(inst, ())

    return path_of


def _signature(op: Op) -> Hashable:
    """Has the innermost scope, since a layer's unlike matmuls may all give one shape."""
    scope = without_numbers("".join(place_of_op(op).scope[-1:]))
    return op.kind, scope, *(array.dims for value in op.results[:1] for _, array in arrays(value.local_shape))


def _is_length_known(body: Region) -> bool:
    return body.call.runs.known or bool(body.owner and trip_count(body.call.scopes.index, body.owner.inst) is not None)


class _Layout:
    """The events of a step, with each trip of a loop stretched over the time of all its trips."""

    def __init__(self, timeline: Timeline, is_shown: Callable[[Op], bool]) -> None:
        self.drawn: list[Drawn] = []
        self.repeats: list[Repeat] = []
        self._overlays = 0
        self.landmarks: list[list[_Landmark]] = []  # of each region
        offsets = {id(timeline.run): 0.0}
        for run, _, scale, is_hidden in nested(timeline.run):
            offset = offsets[id(run)]
            landmarks = []
            for events, is_critical in ((run.kernels + run.waits, not is_hidden), (run.transfers, False)):
                for op, lane, at, seconds, _ in (event for event in events if is_shown(event.op)):
                    start, end = offset + at * scale, offset + (at + seconds) * scale
                    self.drawn.append(Drawn(op, lane, start, end, is_critical, seconds, scale))
                    if lane == COMPUTE:
                        landmarks.append(_Landmark(start, end, _signature(op)))
            for inner, at, trips, _ in run.inner:
                start = offsets[id(inner)] = offset + at * scale
                if inner.region.kind is CallKind.LOOP_BODY:
                    end = start + inner.seconds * trips * scale
                    is_known = timeline.measured or _is_length_known(inner.region)
                    landmarks.append(_Landmark(start, end, round(trips)))
                    if round(trips) > 1 or not is_known:
                        self.repeats.append(Repeat(start, end, round(trips) if is_known else None, "loop"))
            self.landmarks.append(sorted(landmarks, key=lambda landmark: landmark.start))

    def close_gaps(self) -> None:
        """Takes out the time in which nothing that is shown runs."""
        kept = sorted((one.start, one.end) for one in self.drawn if one.is_critical)
        starts = [start for start, _ in kept]
        before = [0.0, *accumulate(end - start for start, end in kept)]

        def moved(time: float) -> float:
            at = bisect_right(starts, time) - 1
            return before[at] + min(time, kept[at][1]) - starts[at] if at >= 0 else 0.0

        self.drawn = [one._replace(start=moved(one.start), end=moved(one.end)) for one in self.drawn]
        self.repeats = [one._replace(start=moved(one.start), end=moved(one.end)) for one in self.repeats]
        self.landmarks = [
            [one._replace(start=moved(one.start), end=moved(one.end)) for one in region] for region in self.landmarks
        ]

    def overlay(self, edges: Sequence[float]) -> None:
        """Stretches each of the blocks between the edges over all of them, which leaves their mean."""
        first, last, count = edges[0], edges[-1], len(edges) - 1

        def moved(time: float, block: int) -> float:
            return first + (time - edges[block]) / (edges[block + 1] - edges[block]) * (last - first)

        pieces = []
        for one in self.drawn:
            op, lane, start, end, is_critical, seconds, times, weight, blocks = one
            if end <= first or start >= last:
                pieces.append(one)
                continue
            if start < first:
                pieces.append(one._replace(end=first))
            if end > last:
                pieces.append(one._replace(start=last))
            for block in range(max(0, bisect_right(edges, start) - 1), min(count, bisect_right(edges, end))):
                low, high = edges[block], edges[block + 1]
                since, until = moved(max(start, low), block), moved(min(end, high), block)
                share, within = weight * (high - low) / (last - first), (*blocks, (self._overlays, block))
                pieces.append(Drawn(op, lane, since, until, is_critical, seconds, times * count, share, within))
        self.drawn = [piece for piece in pieces if piece.end > piece.start]
        self.repeats = [
            one._replace(start=moved(one.start, 0), end=moved(one.end, 0)) if first <= one.start < last else one
            for one in self.repeats
            if not edges[1] <= one.start < last
        ]
        self.repeats.append(Repeat(first, last, count, "block"))
        self._overlays += 1


def _longest_repeat(landmarks: Sequence[_Landmark]) -> tuple[int, int, int] | None:
    """Returns the first landmark, the period and the count of the back-to-back repeats that save most drawing."""
    numbers: dict[Hashable, int] = {}
    signatures = [numbers.setdefault(one.signature, len(numbers)) for one in landmarks]
    seen: defaultdict[int, list[int]] = defaultdict(list)
    for at, signature in enumerate(signatures):
        seen[signature].append(at)
    # A layer may hold even its rarest landmark several times.
    distances = Counter(b - a for places in seen.values() for gap in (1, 2, 3, 4) for a, b in zip(places, places[gap:]))
    best, most_saved = None, 0.0
    for period, _ in distances.most_common(_MAX_PERIODS):
        first = 0
        for is_same, run in groupby(map(eq, signatures, signatures[period:])):
            length = len(list(run))
            count = length // period + 1
            if is_same and count >= (2 if period >= _MIN_PAIR else _MIN_PAIR):
                saved = (landmarks[first + period * count - 1].end - landmarks[first].start) * (1 - 1 / count)
                if saved > most_saved:
                    best, most_saved = (first, period, count), saved
            first += length
    return best


def _repeated_blocks(landmarks: Sequence[_Landmark], least_seconds: float) -> Iterator[list[float]]:
    """Yields the edges of each run of alike blocks, such as the layers of a model that has no loop over them."""
    waiting = [landmarks]
    for some in waiting:
        if len(some) < _MIN_PAIR or some[-1].end - some[0].start < least_seconds:
            continue
        if found := _longest_repeat(some):
            first, period, count = found
            after = first + period * count
            edges = [one.start for one in some[first:after:period]]
            # The last block ends as long after its last landmark as the one before it does.
            end = some[after - 1].end + edges[-1] - some[after - period - 1].end
            edges.append(min(end, some[after].start) if after < len(some) else some[-1].end)
            lengths = sorted(b - a for a, b in pairwise(edges))
            whole = edges[-1] - edges[0]
            are_alike = lengths[0] > 0 and 2 * lengths[count // 2] >= whole / count  # no few take most of the time
            if whole >= least_seconds and are_alike:
                yield edges
                waiting += [some[:first], some[after:]]


def _main_path(weights: Mapping[PartPath, float]) -> PartPath:
    """Returns the path of the deepest part that takes most of the time."""
    needed = _MOSTLY * sum(weights.values())
    totals: defaultdict[PartPath, float] = defaultdict(float)
    for path, weight in weights.items():
        for depth in range(len(path)):
            totals[path[:depth]] += weight
    return max((path for path, total in totals.items() if total >= needed), key=len, default=())


def _weights(drawn: Iterable[Drawn], paths: Mapping[Op, PartPath]) -> dict[PartPath, float]:
    """Returns the time of each part's kernels that arithmetic limits, or of all its work if there are none."""
    weights: dict[bool, defaultdict[PartPath, float]] = {True: defaultdict(float), False: defaultdict(float)}
    for one in drawn:
        weights[one.lane == COMPUTE][paths[one.op]] += (one.end - one.start) * one.weight
    return weights[True] or weights[False]


def _name_below(path: PartPath, main: PartPath) -> str:
    """Returns the first scope on the path that is not on the main one, or else the kind of its operations."""
    for at, part in enumerate(path):
        if part.is_scope and part not in main[at : at + 1]:
            return part.label
    if not path or not path[-1].flops:
        return ""
    return "attention" if path[-1].attention_flops > path[-1].matmul_flops else "matmuls"


def _repeat_name(main: PartPath, whole: PartPath) -> str:
    """Returns the scope that repeats, or else the innermost that is not around the whole step. It may have none."""
    scopes = [part for part in reversed(main) if part.is_scope]
    named = [part for part in scopes if part.repeats != 1] or [part for part in scopes if part not in whole]
    return named[0].label if named else ""


def _names(
    critical: list[Drawn], repeats: list[Repeat], path_of: Callable[[Op], PartPath]
) -> tuple[list[Repeat], list[Span]]:
    """Returns the repeats, each named after the part that it mostly is, and the parts within and between them."""
    paths = {op: path_of(op) for op in {one.op for one in critical}}
    whole = _main_path(_weights(critical, paths))
    mains = [whole] * len(critical)
    middles = [(one.start + one.end) / 2 for one in critical]
    named: list[Repeat] = []
    for repeat in sorted(repeats, key=lambda one: (one.start, -one.end)):
        within = slice(bisect_right(middles, repeat.start), bisect_right(middles, repeat.end))
        main = _main_path(_weights(critical[within], paths))
        mains[within] = [main] * len(mains[within])
        name = _repeat_name(main, whole) or repeat.name
        depth = sum(outer.end > (repeat.start + repeat.end) / 2 for outer in named)
        named.append(repeat._replace(name=name, depth=depth))
    spans = (
        Span(one.start, one.end, one.weight, _name_below(paths[one.op], main)) for one, main in zip(critical, mains)
    )
    return named, [span for span in spans if span.name]


def _lanes(drawn: list[Drawn]) -> list[Lane]:
    spans: defaultdict[tuple[str, bool], list[Span]] = defaultdict(list)
    for one in drawn:
        spans[one.lane, one.is_critical].append(Span(one.start, one.end, one.weight))
    axes = sorted({lane for lane, _ in spans} - {COMPUTE, MEMORY}, key=lambda lane: (lane == HOST, lane))
    return [
        Lane(lane_name(lane), lane in axes, spans[lane, True], spans[lane, False]) for lane in (COMPUTE, MEMORY, *axes)
    ]


def laid_out(timeline: Timeline, root: Part, only: Callable[[Op], bool] | None = None) -> tuple[StepLanes, list[Drawn]]:
    """Returns the figure and all that it draws: the step, or `only` some operations without the time between them."""
    layout = _Layout(timeline, only or (lambda op: True))
    if only:
        layout.close_gaps()
    seconds = max((one.end for one in layout.drawn if one.is_critical), default=0.0)
    for landmarks in reversed(layout.landmarks):  # inner regions first
        for edges in _repeated_blocks(landmarks, _MIN_SHARE * seconds):
            layout.overlay(edges)
    critical = sorted((one for one in layout.drawn if one.is_critical), key=lambda one: one.start + one.end)
    repeats = [one for one in layout.repeats if one.end - one.start > _MIN_SHARE * seconds]
    repeats, parts = _names(critical, repeats, part_paths(root))
    phases = [Span(one.start, one.end, one.weight, phase) for one in critical if (phase := place_of_op(one.op).phase)]
    in_use = timeline.bytes_in_use
    figure = StepLanes(
        seconds=seconds,
        phases=phases if any(span.name != Phase.OTHER for span in phases) else [],
        repeats=repeats,
        parts=parts,
        lanes=_lanes(layout.drawn),
        bytes_in_use=[Span(one.start, one.end, in_use[one.op]) for one in critical if one.op in in_use],
    )
    return figure, layout.drawn


def step_lanes(timeline: Timeline, root: Part, only: Callable[[Op], bool] | None = None) -> StepLanes:
    return laid_out(timeline, root, only)[0]
