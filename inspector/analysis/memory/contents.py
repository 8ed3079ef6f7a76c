"""What each buffer that is live holds, in the terms of the user's model."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter

from inspector.analysis.memory.argument_names import argument_group, argument_names
from inspector.analysis.memory.live_ranges import LiveRange, timeline_of
from inspector.analysis.memory.liveness import BufferKind, LiveBuffer, MemoryEstimate, live_buffer, memory_of, ranges_at
from inspector.analysis.memory.origins import Origins, outside_fusions, passes_on
from inspector.analysis.memory.step_places import step_phases
from inspector.base.formatting import braced
from inspector.base.gc_policy import collector_paused
from inspector.index.module_index import ModuleIndex, cached
from inspector.ir.custom_calls import custom_call_target
from inspector.ir.module import Instruction, Module
from inspector.program.op_name import Phase, parse_op_name
from inspector.program.ops import Op, Value
from inspector.program.scopes import Place, scopes_of
from inspector.program.trace import forward
from inspector.text.metadata import metadata_of, source_line

_START = attrgetter("start")


@dataclass(frozen=True, kw_only=True)
class Content:
    buffer: LiveBuffer
    kind: BufferKind
    steps: range  # of the schedule, during which its memory is in use, through all updates in place
    argument: str | None = None  # that it is, that it is a copy of, or that it replaces as an output
    group: str | None = None  # of that argument, if the user named it
    operation: str | None = None  # that computed the value; None for an argument and its copies
    place: Place = Place()  # this and the source are the operation's, or for a copy of an argument its reader's
    source: str | None = None
    named_by: Instruction | None = None  # the instruction that has that place and source
    is_gathered: bool = False
    is_transposed: bool = False
    is_stack: bool = False  # it is filled one index of its first dimension at a time


def _has_name(inst: Instruction) -> bool:
    name = metadata_of(inst).op_name
    return bool(name) and "." not in name.rpartition("/")[2].partition("[")[0]  # a pass makes up `broadcast.65`


def _operation(inst: Instruction) -> str:
    named = parse_op_name(metadata_of(inst).op_name).operation if _has_name(inst) else ""
    return named or custom_call_target(inst) or inst.opcode


class Describer:
    """Tells what is live at any step. `earliest` has names that compiling may have lost."""

    def __init__(self, index: ModuleIndex, earliest: Module | None) -> None:
        self._index = index
        self._timeline = timeline_of(index)
        self._origins = Origins(self._timeline.program)
        self._scopes = scopes_of(index)
        self._phases = step_phases(index)
        self._names = argument_names(index.module, earliest)
        self._described: dict[LiveRange, Content] = {}
        self._made = sorted((one for one in self._timeline.ranges if one.op.kind != "parameter"), key=_START)

    @cached_property
    def _step_of(self) -> dict[Op, int]:
        return {op: step for step, op in enumerate(self._timeline.steps)}

    def _naming(self, op: Op) -> Instruction:
        """Returns the instruction that names it. Where a pass dropped its name, its fusion may still have one."""
        return next(filter(_has_name, (op.inst, self._scopes.naming(outside_fusions(op).inst))), op.inst)

    def _place(self, op: Op) -> Place:
        return self._scopes.place_in(outside_fusions(op).call.context, self._naming(op))

    def _copies(self, buffer: LiveRange, step: int) -> list[LiveRange]:
        """Returns the buffers that a step writes which hold the same value as this one."""
        origin = self._origins.on_first_trip
        made = self._made[bisect_left(self._made, step, key=_START) : bisect_right(self._made, step, key=_START)]
        return [one for one in made if origin(one.value).value is origin(buffer.value).value]

    def _once_filled(self, buffer: LiveRange) -> LiveRange:
        """Returns what a blank buffer becomes when it is written into. Any other is returned itself."""
        later = buffer
        while self._origins.on_first_trip(later.value).is_blank and not self._origins.is_stack(later.value):
            copies = (copy for step in later.reads for copy in self._copies(later, step))
            following = self._timeline.carried.get(later) or self._timeline.updates.get(later) or next(copies, None)
            if following is None or following.start <= later.start:
                return buffer
            later = following
        return later

    def _versions(self, buffer: LiveRange) -> list[LiveRange]:
        """Returns it, and what each update in place makes of it."""
        versions = [buffer]
        while later := self._timeline.updates.get(versions[-1]):
            versions.append(later)
        return versions

    @cached_property
    def _updated_from(self) -> dict[LiveRange, LiveRange]:
        return {new: old for old, new in self._timeline.updates.items()}

    def _lifetime(self, buffer: LiveRange) -> range:
        first = buffer
        while earlier := self._updated_from.get(first):
            first = earlier
        return range(first.start, self._versions(buffer)[-1].end + 1)

    def _is_saved(self, versions: list[LiveRange], origin: Op) -> bool:
        """Returns whether the forward pass writes it, and the backward pass reads it or a copy that has no name."""
        made_in = self._phases[versions[0].start]
        if made_in is None and origin.kind != "parameter":
            made_in = self._place(origin).phase
        if made_in is not Phase.FORWARD:
            return False
        waiting, seen = list(versions), set()
        for buffer in waiting:
            if any(self._phases[step] is Phase.BACKWARD for step in buffer.reads):
                return True
            for step in buffer.reads:
                if self._phases[step] is None and step not in seen:
                    seen.add(step)
                    waiting += self._copies(versions[0], step)
        return False

    def _names_of(self, argument: Value | None) -> tuple[str | None, str | None]:
        """Returns its name and its group."""
        if argument is None:
            return None, None
        name = self._names.get(argument.producer.inst)
        element = braced(argument.index) if argument.index else ""
        return (name or argument.producer.inst.name) + element, argument_group(name) if name else None

    def live_at(self, space: int, step: int) -> list[Content]:
        """Returns the contents of a memory space, largest first."""
        ranges = ranges_at(self._index, space, step)
        self._described.update({one: self._content(one) for one in ranges if one not in self._described})
        return [self._described[one] for one in ranges]

    def _content(self, live_range: LiveRange) -> Content:
        buffer, steps = live_buffer(self._index, live_range), self._lifetime(live_range)
        if live_range.op.kind == "parameter":
            name, group = self._names_of(live_range.value)
            return Content(buffer=buffer, kind=BufferKind.ARGUMENT, steps=steps, argument=name, group=group)
        versions = self._versions(self._once_filled(live_range))
        value = versions[0].value
        origin = self._origins.origin_of(value)
        blamed = computing = origin.value.producer
        is_copy = computing.kind == "parameter"
        argument = origin.value if is_copy else None
        kind = BufferKind.TEMPORARY
        if versions[-1] in self._timeline.outputs:
            kind = BufferKind.OUTPUT
            donated = self._timeline.outputs[versions[-1]]
            argument = donated.value if donated else argument
        elif self._is_saved(versions, computing):
            kind = BufferKind.SAVED
        if is_copy:
            readers = forward(self._timeline.program, value, passes_on).ops
            named = (op for op in readers if _has_name(self._naming(op)))
            blamed = min(named, key=lambda op: self._step_of[outside_fusions(op)], default=live_range.op)
        elif computing.kind == "constant":
            blamed = computing = versions[0].op
        frame = source_line(self._index.module, self._naming(blamed))
        name, group = self._names_of(argument)
        return Content(
            buffer=buffer,
            kind=kind,
            steps=steps,
            argument=name,
            group=group,
            operation=None if is_copy else _operation(self._naming(computing)),
            place=self._place(blamed),
            source=str(frame) if frame else None,
            named_by=self._naming(blamed),
            is_gathered=origin.is_gathered,
            is_transposed=origin.is_transposed,
            is_stack=self._origins.is_stack(value),
        )


@cached
def describer_of(index: ModuleIndex, earliest: Module | None) -> Describer:
    return Describer(index, earliest)


@cached
@collector_paused()
def contents_of(index: ModuleIndex, earliest: Module | None) -> dict[int, list[Content]]:
    """Returns those at the peak of each space, in the order of its live buffers."""
    describer = describer_of(index, earliest)
    return {space.space: describer.live_at(space.space, space.peak_step) for space in memory_of(index).spaces}


def described_memory(index: ModuleIndex) -> MemoryEstimate:
    """Returns the estimate, with what each live buffer holds and where in the model that was computed."""

    def described(content: Content) -> LiveBuffer:
        return replace(content.buffer, kind=content.kind, scope=content.place.path, phase=content.place.phase)

    estimate = memory_of(index)
    contents = contents_of(index, None)
    spaces = [replace(space, live=list(map(described, contents[space.space]))) for space in estimate.spaces]
    return replace(estimate, spaces=spaces)


def tells_saved(index: ModuleIndex) -> bool:
    """Returns whether the names show a forward pass, or show that there is no backward pass."""
    phases = set(step_phases(index))
    return Phase.FORWARD in phases or (Phase.OTHER in phases and Phase.BACKWARD not in phases)


def bytes_by(contents: Iterable[Content], key: Callable[[Content], str]) -> dict[str, int]:
    """Returns the total of each key, largest first."""
    totals = Counter[str]()
    for content in contents:
        totals[key(content)] += content.buffer.bytes
    return dict(totals.most_common())
