"""How often each computation runs for one run of the entry."""

from typing import NamedTuple

from inspector.index.module_index import ModuleIndex, cached
from inspector.index.trip_count import trip_count
from inspector.ir.control_flow import CallKind, calls_of
from inspector.ir.module import Computation, Instruction

_MAX_RUNS = 1 << 63


class Runs(NamedTuple):
    times: int = 1  # with each loop of unknown length taken once, and each branch as if it were taken
    known: bool = True
    in_branch: bool = False

    def nested(self, inner: "Runs") -> "Runs":
        return self._combined(inner, self.times * inner.times)

    def plus(self, other: "Runs") -> "Runs":
        return self._combined(other, self.times + other.times)

    def _combined(self, other: "Runs", times: int) -> "Runs":
        return Runs(
            times=min(times, _MAX_RUNS),
            known=self.known and other.known and times < _MAX_RUNS,
            in_branch=self.in_branch or other.in_branch,
        )


_ONCE = Runs()
_UNKNOWN = Runs(known=False)


def runs_per_call(index: ModuleIndex, caller: Instruction, kind: CallKind) -> Runs:
    """How often one execution of `caller` runs a callee of that kind."""
    if caller.opcode == "conditional":
        return Runs(in_branch=True)
    if caller.opcode != "while":
        return _ONCE
    trips = trip_count(index, caller)
    if trips is None:
        return _UNKNOWN
    return Runs(trips + 1 if kind is CallKind.LOOP_CONDITION else trips)


@cached
def computation_runs(index: ModuleIndex) -> dict[Computation, Runs]:
    """One that never runs is left out, unless text was lost: then how often it runs is unknown."""
    module = index.module
    has_lost_text = not module.fully_parsed or not all(c.fully_parsed for c in module.computations)
    has_lost_entry = has_lost_text and not module.entry.is_entry
    runs = {module.entry: _UNKNOWN if has_lost_entry else _ONCE}
    for computation in reversed(index.callees_first):
        if computation not in runs:
            if not has_lost_text:
                continue
            runs[computation] = _UNKNOWN
        for inst in index.calls[computation]:
            # Branches that share a computation run it once between them.
            calls = calls_of(module, inst)
            for kind, callee, _ in {call[:2]: call for call in calls}.values() if len(calls) > 1 else calls:
                inner = runs_per_call(index, inst, kind)
                from_here = runs[computation] if inner is _ONCE else runs[computation].nested(inner)
                runs[callee] = runs[callee].plus(from_here) if callee in runs else from_here
    return runs
