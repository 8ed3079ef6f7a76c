"""How the partial results of devices that each did part of a sum, a search or a scatter are combined."""

from collections.abc import Sequence
from copy import copy
from typing import NamedTuple

from inspector.analysis.sharding.inlined_graph import Step, values_in
from inspector.ir.element_types import PRED
from inspector.ir.module import Computation, Module
from inspector.ir.shape import ArrayShape, TupleShape
from inspector.partition.boxes import IndexRanges, sizes
from inspector.partition.op_rules import Job
from inspector.partition.text_builder import ComputationBuilder, Local

# The reducers that parts can be combined with, and the initial value that adds nothing. None: any does, being
# idempotent.
_NEUTRAL = {"add": 0, "xor": 0, "multiply": 1, "maximum": None, "minimum": None, "and": None, "or": None}


class Combiner(NamedTuple):
    opcode: str  # "reduce" if it takes the step's own reducer
    neutral: int | None = None
    initial_operand: int | None = None
    reducer: str = ""

    def without_initial_value(self, job: Job) -> Job:
        """The job of any part but the first, which alone includes the initial value."""
        neutral = self.neutral
        if neutral is None:
            return job

        def fetch(number: int, ranges: IndexRanges) -> Local:
            if number != self.initial_operand:
                return job.fetch(number, ranges)
            shape = job.operands[number].with_dims(sizes(ranges))
            scalar = job.program.scalar(shape.element, neutral)
            return job.program.filled(shape, scalar) if ranges else scalar

        changed = copy(job)
        changed.fetch = fetch
        return changed

    def combined(
        self, program: ComputationBuilder, parts: Sequence[list[Local]], initials: Sequence[Local]
    ) -> list[Local]:
        """Each result, from each part's results. Only a reducer needs `initials`."""
        if self.opcode != "reduce":
            (total,), *others = parts
            for (other,) in others:
                total = program.add("combined", total.shape, self.opcode, [total, other])
            return [total]
        shapes = tuple(array.array.with_dims(array.array.dims) for array in parts[0])
        stacks = [
            program.joined(
                [program.add("part", shape.with_dims((1, *shape.dims)), "reshape", [array]) for array in arrays], 0
            )
            for shape, arrays in zip(shapes, zip(*parts))
        ]
        attributes = f", dimensions={{0}}, to_apply=%{self.reducer}"
        if len(shapes) == 1:
            return [program.add("combined", shapes[0], "reduce", [*stacks, *initials], attributes)]
        reduced = program.add("combined", TupleShape(shapes), "reduce", [*stacks, *initials], attributes)
        return [program.element(reduced, position) for position in range(len(shapes))]


def _only_selects(reducer: Computation) -> bool:
    """Whether each result is one of its two arguments, as in an argmax, so that an initial value may enter twice."""
    results = reducer.root.operands if reducer.root.opcode == "tuple" else (reducer.root,)
    return all(
        result.opcode in ("select", "maximum", "minimum")
        and set(result.operands[-2:]) == set(reducer.parameters[position :: len(results)])
        for position, result in enumerate(results)
    )


def combiner_of(module: Module, step: Step) -> Combiner | None:
    """None if the step's summed dimensions have to be whole."""
    result = next(values_in(step.result)).shape
    is_boolean = isinstance(result, ArrayShape) and result.element is PRED
    if step.kind in ("dot", "convolution"):
        return None if is_boolean else Combiner("add")
    if step.kind in ("gather", "dynamic-slice"):  # all parts but one hold zero
        return Combiner("or" if is_boolean else "add")
    if step.kind not in ("reduce", "reduce-window", "scatter"):
        return None
    reducer = module.callees(step.site.instruction)[0]
    root = reducer.root
    if root.opcode in _NEUTRAL and len(reducer.parameters) == 2 and set(root.operands) == set(reducer.parameters):
        return Combiner(
            opcode=root.opcode,
            neutral=_NEUTRAL[root.opcode],
            initial_operand=0 if step.kind == "scatter" else 1,
            reducer=reducer.name,
        )
    if step.kind == "reduce" and _only_selects(reducer):
        return Combiner("reduce", reducer=reducer.name)
    return None
