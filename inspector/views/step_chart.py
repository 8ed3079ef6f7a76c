"""A step's timeline as something to move through: the operation at any time, a window on it, and words for both."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate, chain
from operator import attrgetter
from typing import NamedTuple

from inspector.analysis.cost.cost import TimeParts
from inspector.analysis.cost.op_work import owner_of
from inspector.analysis.outline.parts import Part
from inspector.analysis.timing.tasks import COMPUTE, HOST, MEMORY
from inspector.analysis.timing.timeline import Timeline, parts_of, place_of_op, transfer_kind
from inspector.base.errors import HloError
from inspector.base.formatting import dot_separated, format_seconds, format_share, plural
from inspector.ir.module import Instruction, Site
from inspector.ir.shape import arrays
from inspector.program.op_name import Phase
from inspector.program.ops import Op
from inspector.program.sources import short_source
from inspector.session.document import Document
from inspector.views.figures import Repeat, Span
from inspector.views.findings import Finding
from inspector.views.report import Line, Piece
from inspector.views.step_lanes import Drawn, laid_out, lane_name
from inspector.views.table import Subject, group_by
from inspector.views.topics.step_time import step_headline
from inspector.views.topics.timeline import shown_in, timeline_caveats

_START = attrgetter("start")
_FIRST_ZOOM = 4  # where nothing repeats


class Window(NamedTuple):
    """A stretch of the figure's axis."""

    start: float
    end: float

    @property
    def length(self) -> float:
        return self.end - self.start


def middle(one: Drawn | Window) -> float:
    return (one.start + one.end) / 2


def site_of(one: Drawn) -> Site:
    inst, call = owner_of(one.op)
    return Site(call.computation, inst)


def _is_kernel(one: Drawn) -> bool:
    return one.lane in (COMPUTE, MEMORY) and one.is_critical


def _at(track: Sequence[Drawn], time: float) -> Drawn | None:
    """Returns the one that runs at that time, of those that run one after another."""
    position = bisect_right(track, time, key=_START) - 1
    return track[position] if position >= 0 and time < track[position].end else None


def _headline(parts: TimeParts, part: Part | None) -> str:
    """Returns the shares of the time, the largest first, in which all waiting counts together."""
    times = {"compute": parts.compute, "memory traffic": parts.memory, "waiting": sum(parts.waiting.values())}
    total, ranked = sum(times.values()), sorted(times, key=lambda name: -times[name])
    shares = ", ".join(f"{format_share(times[name] / total)} {name}" for name in ranked if times[name])
    return f"{part.path}: {shares}" if part else shares


def repeat_words(repeat: Repeat) -> str:
    """Returns words such as `12 repeats of layers`."""
    what = {"loop": "trips of a loop", "block": "alike blocks"}.get(repeat.name, f"repeats of {repeat.name}")
    return f"{repeat.times or 'the'} {what}"


class DrawnStep:
    """Of alike blocks it shows one, as wide as them all. Making one raises `HloError` if nothing takes time."""

    def __init__(
        self,
        timeline: Timeline,
        root: Part,
        marks: Mapping[Instruction, Finding],
        only: Callable[[Op], bool] | None = None,
    ) -> None:
        self._timeline, self._index, self._marks = timeline, timeline.index, marks
        self.figure, drawn = laid_out(timeline, root, only)
        self._drawn = sorted((one for one in drawn if one.end > one.start), key=_START)
        if not any(one.is_critical for one in self._drawn):
            raise HloError("nothing here takes any time")
        self._by_blocks = group_by(self._drawn, attrgetter("blocks"))
        self._show({})

    def _show(self, blocks: dict[int, int]) -> None:
        """Takes the given one of each run of alike blocks, or else its first."""
        self._blocks = blocks
        groups = (group for group in self._by_blocks if all(blocks.get(run, 0) == at for run, at in group[0].blocks))
        shown = sorted(chain.from_iterable(groups), key=_START)
        self.critical = [one for one in shown if one.is_critical]
        self._before = [0.0, *accumulate((one.end - one.start) / one.times for one in self.critical)]
        self.tracks: defaultdict[tuple[str, bool], list[Drawn]] = defaultdict(list)  # by lane and `is_critical`
        for one in shown:
            self.tracks[lane_name(one.lane), one.is_critical].append(one)

    def show_typical(self) -> None:
        """Shows the block of median length of each run of alike blocks, since the first often waits longer."""
        shares: defaultdict[int, list[tuple[float, int]]] = defaultdict(list)
        for one in (group[0] for group in self._by_blocks):
            if len(one.blocks) == 1:
                shares[one.blocks[0][0]].append((one.weight, one.blocks[0][1]))
        self._show({run: sorted(blocks)[len(blocks) // 2][1] for run, blocks in shares.items()})

    def finding_on(self, one: Drawn) -> Finding | None:
        return self._marks.get(owner_of(one.op)[0])

    def _doing(self, one: Drawn) -> str:
        if _is_kernel(one):
            return f"{one.lane}-bound"
        way = {HOST: " to or from the host", "": ""}.get(one.lane, f" over {one.lane}")
        transfer = transfer_kind(self._index, one.op) + way
        return f"waiting for the {transfer}" if one.is_critical else f"{transfer}, in flight"

    def _in_step(self, one: Drawn) -> str:
        total, times = one.seconds * one.times, round(one.times)
        about = "about " if one.weight < 1 else ""  # the other blocks are only alike
        return dot_separated(
            f"×{times:,} is {about}{format_seconds(total)}" if times > 1 else "",
            f"{format_share(min(1.0, total / self._timeline.seconds))} of the step" if one.is_critical else "",
        )

    def _line(self, one: Drawn) -> str:
        return short_source(self._index, self._timeline.source_of(one.op))

    @staticmethod
    def _where(one: Drawn) -> str:
        place = place_of_op(one.op)
        shapes = [array for value in one.op.results for _, array in arrays(value.local_shape)]
        return dot_separated(
            place.path,
            f"no. {one.blocks[0][1] + 1} of the alike blocks" if one.blocks else "",
            None if place.phase is Phase.OTHER else place.phase,
            max(shapes, key=lambda shape: shape.bytes).plain if shapes else "",
        )

    def explanation(self, one: Drawn) -> list[Line]:
        """Returns what the operation costs, where it is in the model, and any finding on it."""
        cost = f"{format_seconds(one.seconds)}{',' if _is_kernel(one) else ' of'} {self._doing(one)}"
        lines: list[Line] = [
            [
                Piece(f"{site_of(one).instruction.name}  ", "strong"),
                Piece(dot_separated(cost, self._in_step(one))),
            ],
            [Piece(dot_separated(self._line(one), self._where(one)), "faint")],
        ]
        if finding := self.finding_on(one):
            lines.append([Piece(f"{finding.sign} ", finding.role), Piece(finding.message, finding.role)])
        return lines

    def subject(self, one: Drawn) -> Subject:
        """Returns the same as `explanation`, under a name that starts with its scope or its kind of transfer."""
        site, finding = site_of(one), self.finding_on(one)
        name, scope = site.instruction.name, place_of_op(one.op).scope
        word = "".join(scope[-1:]) if _is_kernel(one) else transfer_kind(self._index, one.op)
        figures = [
            ("time", format_seconds(one.seconds)),
            ("in all", self._in_step(one)),
            ("what", self._doing(one)),
            ("where", self._where(one)),
        ]
        return Subject(
            name if name.startswith(word) else f"{word} ({name})",
            [figure for figure in figures if figure[1]],
            self._line(one) or None,
            site,
            notes=[f"{finding.sign} A finding names it: {finding.rule}."] if finding else [],
        )


class StepChart(DrawnStep):
    """Making one raises `HloError` if there is no timeline."""

    def __init__(self, document: Document, part: Part | None, marks: Mapping[Instruction, Finding]) -> None:
        only = shown_in(document, part) if part else None
        super().__init__(document.timeline, document.outline.root, marks, only)
        step, caveats = step_headline(document), len(set(timeline_caveats(document)))
        parts = parts_of(share for share in document.timeline.shares() if not only or only(share[0]))
        self.notes = dot_separated(step and step.basis, f"{plural(caveats, 'caveat')} in Waits" if caveats else "")
        self.headline = _headline(parts, part)
        self.has_scopes = any(place_of_op(one.op).scope for one in self._drawn)
        self.marked = [
            Span(one.start, one.end, one.weight) for one in self._drawn if one.is_critical and self.finding_on(one)
        ]
        by_length = sorted(self._drawn, key=lambda one: (one.is_critical, one.end - one.start))
        self._longest = {site_of(one).instruction: one for one in by_length}

    def reveal(self, one: Drawn) -> None:
        """Shows the blocks that hold the operation."""
        if (blocks := self._blocks | dict(one.blocks)) != self._blocks:
            self._show(blocks)

    def in_next_block(self, one: Drawn, direction: int) -> Drawn | None:
        """Returns what is in the operation's place in the next or the previous alike block, and shows that block."""
        if not one.blocks:
            return None
        run, at = one.blocks[0]
        if not any((run, at + direction) in group[0].blocks for group in self._by_blocks):
            return None
        self._show(self._blocks | {run: at + direction})
        return self.nearest(middle(one))

    def of_instruction(self, inst: Instruction) -> Drawn | None:
        """Returns its kernel or the wait for it, or else its transfer. A `done` stands for its start."""
        inst = self._index.outermost_fusion(inst)
        if inst not in self._longest and inst.opcode.endswith("-done") and inst.operands:
            inst = inst.operands[0]
        return self._longest.get(inst)

    def at(self, time: float, lane: str | None = None, is_critical: bool = True) -> Drawn | None:
        return _at(self.critical if lane is None else self.tracks.get((lane, is_critical), ()), time)

    def nearest(self, time: float, lane: str | None = None) -> Drawn | None:
        """Returns what takes the step's time then, or nearest to then, in one lane or in any."""
        track = self.critical if lane is None else self.tracks.get((lane, True)) or self.tracks.get((lane, False), [])
        position = bisect_right(track, time, key=_START)
        around = track[max(0, position - 1) : position + 1]
        return min(around, key=lambda one: max(one.start - time, time - one.end), default=None)

    def beside(self, one: Drawn, direction: int, least: float) -> Drawn:
        """Returns the next or the previous operation, past any that lie within `least` of this one."""
        time = one.end + least if direction > 0 else one.start - least
        position = bisect_right(self.critical, time, key=_START) - 1
        if direction > 0 and (position < 0 or self.critical[position].end <= time):
            position += 1
        return self.critical[max(0, min(position, len(self.critical) - 1))]

    def window(self, centre: float, length: float, share_before: float = 0.5) -> Window:
        length = min(length, self.figure.seconds)
        start = max(0.0, min(centre - length * share_before, self.figure.seconds - length))
        return Window(start, start + length)

    def repeats_at(self, time: float) -> list[Repeat]:
        return [repeat for repeat in self.figure.repeats if repeat.start <= time < repeat.end]

    def first_window(self, one: Drawn) -> Window:
        """Returns the innermost repeat that holds the operation, such as one layer, or else a part of the step."""
        if repeats := self.repeats_at(middle(one)):
            return Window(repeats[-1].start, repeats[-1].end)
        return self.window(middle(one), max(self.figure.seconds / _FIRST_ZOOM, _FIRST_ZOOM * (one.end - one.start)))

    def _elapsed(self, time: float) -> float:
        """Returns the seconds up to a place on the axis, with each repeat run once."""
        position = max(0, bisect_right(self.critical, time, key=_START) - 1)
        one = self.critical[position]
        return self._before[position] + max(0.0, min(time, one.end) - one.start) / one.times

    def window_title(self, window: Window) -> str:
        """Returns words such as `One of 12 repeats of layers: 1.75 ms`."""
        seconds = format_seconds(self._elapsed(window.end) - self._elapsed(window.start))
        slack = window.length / 1000
        touched = [
            one for one in self.figure.repeats if one.start < window.end - slack and one.end > window.start + slack
        ]
        around = [one for one in touched if one.start <= window.start + slack and one.end >= window.end - slack]
        once = ", with each repeat once" if len(touched) > len(around) else ""
        if not around:
            return f"{'All' if window.length + slack >= self.figure.seconds else 'A part'} of the step: {seconds}{once}"
        repeat = around[-1]
        is_whole = repeat.end - repeat.start <= window.length + 2 * slack
        return f"{'One' if is_whole else 'Within one'} of {repeat_words(repeat)}: {seconds}{once}"
