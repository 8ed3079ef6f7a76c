"""The work that a schedule puts between the start of a transfer and its end."""

from itertools import accumulate
from typing import NamedTuple

from inspector.analysis.graph.module_index import ModuleIndex
from inspector.ir.custom_calls import custom_call_target
from inspector.ir.module import Computation, Instruction
from inspector.ir.opcodes import DONE_OF, OPCODES, START_OF, Family
from inspector.ir.shape import byte_size
from inspector.ir.traits import async_step

BEGINS_IN_FUSION, ENDS_IN_FUSION = "AsyncCollectiveStart", "AsyncCollectiveDone"  # the TPU's custom calls
_FREE = frozenset({"parameter", "constant", "bitcast", "partition-id", "replica-id", *DONE_OF, *START_OF})


class Overlap(NamedTuple):
    instructions: int  # that compute something
    bytes_written: int


def markers_in(computation: Computation) -> set[str]:
    return {BEGINS_IN_FUSION, ENDS_IN_FUSION}.intersection(map(custom_call_target, computation.instructions))


class Overlaps:
    def __init__(self, index: ModuleIndex) -> None:
        self._index = index
        self._so_far: dict[Instruction, tuple[int, int]] = {}

    def _works(self, inst: Instruction) -> bool:
        row = OPCODES.get(inst.opcode)
        if inst.opcode in _FREE or (row and (row.step or row.family in (Family.TUPLE, Family.COMMUNICATION))):
            return False
        return inst.attributes.get("kind") != "kCustom" or not any(map(markers_in, self._index.module.callees(inst)))

    def _done_of(self, start: Instruction) -> Instruction | None:
        waiting, seen = [start], {start}
        for inst in waiting:
            for user in self._index.users(inst):
                if user.opcode in START_OF or async_step(user) == "done":
                    return user
                if async_step(user) == "update" and user not in seen:
                    seen.add(user)
                    waiting.append(user)
        return None

    def of(self, start: Instruction, done: Instruction | None = None) -> Overlap | None:
        """None if the module has no schedule, or the end is not in the same computation."""
        if not self._index.module.is_scheduled:
            return None
        if done is None and start.opcode not in DONE_OF and async_step(start) != "start":
            return Overlap(0, 0)
        if not (done := done or self._done_of(start)):
            return None
        if start not in self._so_far:
            schedule = self._index.parent[start].instructions
            working = list(map(self._works, schedule))
            written = (byte_size(inst.shape) or 0 if works else 0 for inst, works in zip(schedule, working))
            self._so_far.update(zip(schedule, zip(accumulate(working, initial=0), accumulate(written, initial=0))))
        return Overlap(*(max(0, after - before) for before, after in zip(self._so_far[start], self._so_far[done])))
