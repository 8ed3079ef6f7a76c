"""How often each computation runs for one run of the entry."""

from typing import NamedTuple

from inspector.analysis.dataflow.trip_count import trip_count
from inspector.analysis.graph.digraph import Digraph
from inspector.analysis.graph.module_index import ModuleIndex
from inspector.ir.module import Computation, Instruction
from inspector.ir.traits import async_step

_MAX_RUNS = 1 << 63


class Runs(NamedTuple):
    times: int = 1  # with each loop of unknown length taken once, and each branch as if it were taken
    known: bool = True
    in_branch: bool = False


def _runs_per_call(index: ModuleIndex, inst: Instruction, callee: Computation) -> Runs:
    if inst.opcode != "while":
        return Runs(in_branch=inst.opcode == "conditional")
    trips = trip_count(index, inst)
    if trips is None:
        return Runs(known=False)
    return Runs(trips + (callee.name == inst.attributes.get("condition")))


def computation_runs(index: ModuleIndex, wanted: set[Instruction]) -> dict[Computation, Runs]:
    """For the computations that hold `wanted` or lead to them. One that never runs is left out."""
    module, leading = index.module, index.transitive_callers(wanted)
    runs = {module.entry: Runs()}
    for caller in reversed(Digraph(module.computations, index.callees).in_order()):
        for inst in index.calls[caller] if caller in runs else ():
            if inst not in leading or async_step(inst) in ("update", "done"):
                continue
            for callee in dict.fromkeys(module.callees(inst)):
                outer, inner, before = runs[caller], _runs_per_call(index, inst, callee), runs.get(callee, Runs(0))
                count = before.times + outer.times * inner.times
                known = before.known and outer.known and inner.known and count < _MAX_RUNS
                runs[callee] = Runs(
                    min(count, _MAX_RUNS), known, before.in_branch or outer.in_branch or inner.in_branch
                )
    return runs
