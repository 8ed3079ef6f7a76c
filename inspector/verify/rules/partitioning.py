"""Shardings that pass XLA's verifier, and then stop or slow its SPMD partitioner."""

from math import prod

from inspector.analysis.sharding.annotations import shapes_are_local
from inspector.analysis.sharding.manual_regions import is_manual_boundary, manual_axes
from inspector.ir.custom_calls import ENTERS_MANUAL, custom_call_target, role_of
from inspector.ir.formatting import format_bytes, joined, listed
from inspector.ir.module import Computation, Instruction
from inspector.ir.opcodes import OPCODES, Family
from inspector.ir.shape import ArrayShape
from inspector.ir.sharding import Placement, Sharding
from inspector.verify.checks import (
    Phase,
    module_rule,
)
from inspector.verify.context import RuleContext
from inspector.verify.registry import Category, Finding, Findings, Level


def _manual_degree(sharding: Sharding | None) -> float | None:
    """Over how many devices a value is manual."""
    if sharding is None or sharding.is_tuple or sharding.placement is Placement.UNKNOWN:
        return None
    return float("inf") if sharding.placement is Placement.MANUAL else sharding.subgroup(Placement.MANUAL)


def _gspmd_fault(boundary: Instruction) -> str:
    source = boundary.operands[0]
    before, after = _manual_degree(source.sharding), _manual_degree(boundary.sharding)
    if before is None or after is None or (before == after and source.shape.plain == boundary.shape.plain):
        return ""  # a region over axes of size 1 changes nothing
    if role_of(boundary) in ENTERS_MANUAL:
        if after == 1:
            return "this enters a manual region, but its sharding is not manual"
        return f"this enters a manual region with {source.name}, which is manual already" if before >= after else ""
    if before == 1:
        return f"this leaves a manual region with {source.name}, which is not manual"
    return "this leaves a manual region, but its sharding is still manual" if after >= before else ""


def _shardy_faults(context: RuleContext) -> Findings:
    """Follows, from the entry down, the axes that each value is manual over. None stands for any."""
    module = context.module
    given: dict[Computation, frozenset[str] | None] = {module.entry: frozenset()}
    for computation in reversed(module.computations):
        state: dict[Instruction, frozenset[str] | None] = {}
        for inst in computation.instructions if computation in given else ():
            known = {axes for operand in inst.operands if (axes := state.get(operand)) is not None}
            inside = given[computation] if inst.opcode == "parameter" else known.pop() if len(known) == 1 else None
            target = custom_call_target(inst)
            if target.startswith("xla.sdy.") and is_manual_boundary(inst):
                axes = manual_axes(inst)
                wrong = (
                    inside is not None and axes and (axes & inside if role_of(inst) in ENTERS_MANUAL else axes - inside)
                )
                if wrong:
                    verb, how = ("enters", "already") if role_of(inst) in ENTERS_MANUAL else ("leaves", "not")
                    message = (
                        f"this {verb} a manual region over {listed(sorted(wrong))},"
                        f" but its operand is {how} manual there"
                    )
                    yield Finding(
                        message, 0, "each region must be left once, over the axes that it was entered over", inst
                    )
                inside = None if wrong or inside is None or axes is None else inside ^ axes
            state[inst] = inside
            for callee in module.callees(inst):
                given[callee] = inside if given.get(callee, inside) == inside else None
        if computation is module.entry and (left := state.get(computation.root)):
            message = f"the result is still manual over {listed(sorted(left))}"
            yield Finding(message, None, "leave the region with xla.sdy.LocalToGlobalShape", computation.root)


@module_rule("manual-region", Level.MISSED, Phase.PARTITIONING)
def manual_region(context: RuleContext) -> Findings:
    """A manual region must be entered with a value that is not manual over its axes, and left with one that is.

    Example:
        x = f32[8] parameter(0), sharding={devices=[2]<=[2]}
        y = f32[16] custom-call(x), custom_call_target="SPMDShardToFullShape", sharding={devices=[2]<=[2]}
    """
    boundaries = list(filter(is_manual_boundary, context.valid_instructions("custom-call")))
    for boundary in boundaries:
        if custom_call_target(boundary).startswith("SPMD") and boundary.operands and (fault := _gspmd_fault(boundary)):
            yield Finding(fault, 0, "pair each SPMDFullToShardShape with an SPMDShardToFullShape", boundary)
    if not context.has_errors and any(map(manual_axes, boundaries)):
        yield from _shardy_faults(context)


def _is_cheap(old: tuple[int, ...], new: tuple[int, ...]) -> bool:
    """A permute, a slice, a gather, or an all-to-all between two dimensions."""
    changed = [(a, b) for a, b in zip(old, new) if a != b]
    if all(b % a == 0 for a, b in changed) or all(a % b == 0 for a, b in changed):
        return True
    if len(changed) != 2 or prod(old) != prod(new):
        return False
    (a, b), (_, d) = changed
    return a == d or a % b == 0 or b % a == 0


def _tiling(inst: Instruction) -> tuple[int, ...] | None:
    sharding = inst.sharding
    if sharding is None or sharding.placement is not Placement.TILED or sharding.is_manual:
        return None
    return None if "unspecified_dims" in inst.attributes.get("backend_config", "") else sharding.counts


@module_rule("full-copy", Level.WARNING, Phase.PARTITIONING, category=Category.SUSPICIOUS)
def full_copy(context: RuleContext) -> Findings:
    """This change of sharding may make every device gather the whole array.

    XLA logs it as "involuntary full rematerialization". It moves cheaply between tile counts that are equal, that
    divide one another, or that trade a factor between two dimensions.

    Example:
        x = f32[8,8,8] parameter(0), sharding={devices=[4,1,2]<=[8]}
        y = f32[8,8,8] negate(x), sharding={devices=[1,8,1]<=[8]}
    """
    if shapes_are_local(context.module):
        return
    joining = [name for name, row in OPCODES.items() if row.family is Family.ELEMENTWISE and not row.step]
    candidates = (inst for name in (*joining, "copy", "custom-call") for inst in context.index.by_opcode.get(name, ()))
    for inst in candidates:
        new = _tiling(inst) if "sharding" in inst.attributes and inst not in context.invalid else None
        if (
            new is None
            or not isinstance(inst.shape, ArrayShape)
            or (inst.opcode == "custom-call" and custom_call_target(inst) != "Sharding")
        ):
            continue
        for operand in inst.operands:
            old = _tiling(operand)
            if old and len(old) == len(new) and not _is_cheap(old, new):
                message = (
                    f"going from {operand.name}, tiled [{joined(old)}], to [{joined(new)}]"
                    f" may make every device gather all {format_bytes(inst.shape.bytes)}"
                )
                help = "move one mesh axis at a time, with a sharding constraint between"
                yield Finding(message, "sharding", help, inst, [(f"{operand.name} has {operand.sharding}", operand)])
                break
