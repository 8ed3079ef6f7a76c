"""The work that a schedule puts between the start of a collective and its end."""

from typing import NamedTuple

from inspector.index.module_index import ModuleIndex, cached
from inspector.ir.custom_calls import COLLECTIVE_MARKERS, Role, role_of
from inspector.ir.module import Computation, Instruction
from inspector.ir.opcodes import DONE_OF, OPCODES, START_OF, Family
from inspector.ir.shape import byte_size
from inspector.ir.traits import awaits_done, follows_start

_FREE = frozenset({"parameter", "constant", "bitcast", "partition-id", "replica-id", *DONE_OF, *START_OF}) | {
    opcode for opcode, row in OPCODES.items() if row.step or row.family in (Family.TUPLE, Family.COMMUNICATION)
}


class Overlap(NamedTuple):
    """The work that is scheduled between an asynchronous collective's start and its done."""

    instructions: int  # that compute something
    bytes_written: int


@cached
def collective_markers(index: ModuleIndex) -> dict[Computation, set[Role]]:
    """Returns the fused computations that begin a collective or end one, with which of the two each does."""
    found: dict[Computation, set[Role]] = {}
    for inst in index.by_opcode.get("custom-call", ()):
        if (role := role_of(inst)) in COLLECTIVE_MARKERS:
            found.setdefault(index.parent[inst], set()).add(role)
    return found


def is_marked(index: ModuleIndex, inst: Instruction) -> bool:
    """Returns whether it runs a computation that begins or ends a collective."""
    return not collective_markers(index).keys().isdisjoint(index.module.callees(inst))


class Overlaps:
    def __init__(self, index: ModuleIndex) -> None:
        self._index = index
        self._work_before: dict[Instruction, tuple[int, int]] = {}

    def _done_of(self, start: Instruction) -> Instruction | None:
        steps = [start]
        seen = {start}
        for step in steps:
            for user in filter(follows_start, self._index.users(step)):
                if not awaits_done(user):
                    return user
                if user not in seen:
                    seen.add(user)
                    steps.append(user)
        return None

    def _add_schedule(self, computation: Computation) -> None:
        count = written = 0
        for inst in computation.instructions:
            self._work_before[inst] = count, written
            if inst.opcode not in _FREE and not (inst.attributes.kind == "kCustom" and is_marked(self._index, inst)):
                count += 1
                written += byte_size(inst.shape) or 0

    def of(self, start: Instruction, done: Instruction | None = None) -> Overlap | None:
        """None if the module has no schedule, or the end is not in the same computation."""
        if not self._index.module.is_scheduled:
            return None
        if done is None and not awaits_done(start):
            return Overlap(0, 0)
        done = done or self._done_of(start)
        if done is None:
            return None
        if start not in self._work_before:
            self._add_schedule(self._index.parent[start])
        (count, written), (count_at_end, written_at_end) = self._work_before[start], self._work_before[done]
        return Overlap(instructions=max(0, count_at_end - count), bytes_written=max(0, written_at_end - written))
