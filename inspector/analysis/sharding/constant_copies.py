"""Gives each user of a filled array or an iota its own copy, so that sharing one does not tie their shardings.

JAX starts every stacked output of a scan from the same zeros, and XLA splits such constants in the same way.
"""

from dataclasses import replace
from typing import TypeAlias

from inspector.analysis.sharding.inlined_graph import Flat, Step, Value, all_steps, values_in, with_operands_replaced
from inspector.ir.shape import ArrayShape
from inspector.ir.sharding import Sharding

Copies: TypeAlias = dict[Value, list[Value]]  # by the original, which its first user keeps


def _is_free_to_repeat(step: Step) -> bool:
    if step.kind not in ("broadcast", "iota") or not isinstance(step.result, Value) or step.result.sharding:
        return False
    return all(isinstance(value.shape, ArrayShape) and not value.shape.dims for value in values_in(step.operands))


def _with_copies_made(flat: Flat, copies: Copies) -> Flat:
    """Each copy gets a step, next to that of its original."""
    steps = []
    for step in flat.steps:
        if step.regions:
            step = step._replace(regions=tuple(_with_copies_made(region, copies) for region in step.regions))
        steps.append(step)
        if isinstance(step.result, Value):
            steps += [step._replace(result=copy) for copy in copies.get(step.result, ())]
    return flat._replace(steps=steps)


def with_own_copies(flat: Flat) -> tuple[Flat, Copies]:
    """Before propagation. Afterwards, `with_copies_merged` drops those that were not needed."""
    repeatable = {step.result for step in all_steps(flat) if _is_free_to_repeat(step)}
    copies: Copies = {}

    def own(value: Value) -> Value:
        if value not in repeatable:
            return value
        if value not in copies:
            copies[value] = []
            return value
        copies[value].append(replace(value))
        return copies[value][-1]

    return _with_copies_made(with_operands_replaced(flat, own), copies), copies


def _without(flat: Flat, dropped: dict[Value, Value]) -> Flat:
    steps = [
        step._replace(regions=tuple(_without(region, dropped) for region in step.regions)) if step.regions else step
        for step in flat.steps
        if not (isinstance(step.result, Value) and step.result in dropped)
    ]
    return flat._replace(steps=steps)


def with_copies_merged(flat: Flat, copies: Copies) -> Flat:
    """After propagation, with one copy for each sharding."""
    merged: dict[Value, Value] = {}
    for original, others in copies.items():
        by_sharding: dict[Sharding | None, Value] = {original.sharding: original}
        for copy in others:
            if (kept := by_sharding.setdefault(copy.sharding, copy)) is not copy:
                merged[copy] = kept
    return with_operands_replaced(_without(flat, merged), lambda value: merged.get(value, value))
