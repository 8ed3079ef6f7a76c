"""Whether the groups and pairs of a collective make sense for the module's devices."""

from collections import Counter

from inspector.analysis.devices.participants import groups_of, mode_of
from inspector.inference import Mismatch, Operation
from inspector.inference.collectives import group_size, resize_factor
from inspector.ir.formatting import id_ranges, plural
from inspector.ir.module import Instruction
from inspector.ir.opcodes import OPCODES
from inspector.ir.replica_groups import GroupMode, ReplicaGroups
from inspector.ir.shape import ArrayShape, TupleShape, is_known, unpacked
from inspector.ir.shape_equality import loose
from inspector.verify.checks import (
    Phase,
    instruction_rule,
    module_rule,
)
from inspector.verify.context import RuleContext
from inspector.verify.registry import Category, Finding, Findings, Level

_UNEVEN_ALLOWED = ("all-reduce", "all-reduce-start", "collective-reduce")
_GROUPED = [name for name, row in OPCODES.items() if "replica_groups" in row.optional and not row.step]
_COUNTS_OF = {GroupMode.CROSS_REPLICA: ["replica_count"], GroupMode.CROSS_PARTITION: ["num_partitions"]}  # else both


def _noun(mode: GroupMode) -> str:
    return {GroupMode.FLATTENED: "device", GroupMode.CROSS_PARTITION: "partition"}.get(mode, "replica")


def _count_of_zero(mode: GroupMode, context: RuleContext) -> str | None:
    counts = _COUNTS_OF.get(mode, ["replica_count", "num_partitions"])
    return next((count for count in counts if context.module.attributes.get(count) == 0), None)


def _group_fault(groups: ReplicaGroups, total: int, noun: str, even: bool) -> str:
    """`total` is 1 where the header does not say."""
    if groups.order is None:
        times = Counter(member for group in groups.listed for member in group)
        if not all(groups.listed):
            return "a group is empty"
        if repeated := [member for member, count in times.items() if count > 1]:
            return f"{noun} {id_ranges(repeated)} is listed more than once"
        count = total if total > 1 else len(times)
        if stray := [member for member in times if not 0 <= member < count]:
            reason = (
                f"there are {plural(total, noun)}"
                if total > 1
                else f"{plural(count, 'id')} must run from 0 to {count - 1}"
            )
            return f"{noun} {id_ranges(stray)} is out of range: {reason}"
        if len(times) < count <= len(times) + 100_000:
            return (
                f"no group holds {noun} {id_ranges(set(range(count)) - set(times))},"
                f" and each of the {count} must be in one"
            )
        if even and len(set(map(len, groups.listed))) > 1:
            return f"the groups must have one size, but have {id_ranges(set(map(len, groups.listed)))}"
    if total not in (1, groups.members):
        return f"the groups hold {plural(groups.members, noun)}, but there are {total}"
    return ""


@instruction_rule("replica-groups", Level.ERROR, Phase.COLLECTIVES, opcodes=_GROUPED)
def replica_groups(inst: Instruction, context: RuleContext) -> Findings:
    """The groups must hold each id exactly once, and except on all-reduce be of one size.

    With no channel the ids are replicas. With one they are devices if `use_global_device_ids=true`, partitions on
    all-to-all and collective-broadcast, and otherwise replicas again. XLA does not check collective-broadcast, so
    there this is a warning.

    Example:
        x = f32[4] parameter(0)
        y = f32[8] all-gather(x), dimensions={0}, replica_groups={{0,1},{1,2}}
    """
    groups, mode, key = groups_of(inst), mode_of(inst), "use_global_device_ids"
    if inst.attributes.get(key) and inst.channel_id is None:
        yield Finding(f"{key}=true needs a channel_id", key)
    elif groups.everyone and mode is GroupMode.FLATTENED:
        yield Finding(f"with {key}=true the groups must be written out", key)
    elif not groups.everyone:
        total = context.module.topology.id_count(mode)
        if zero := _count_of_zero(mode, context):
            yield Finding(f"the header has {zero}=0, so there is nobody to put in a group", "replica_groups")
        elif fault := _group_fault(groups, total, _noun(mode), even=inst.opcode not in _UNEVEN_ALLOWED):
            if inst.opcode != "collective-broadcast":
                yield Finding(fault, "replica_groups")
            elif not fault.startswith(("no group", "the groups")):  # a device may be left out of a broadcast
                yield Finding(fault, "replica_groups", level=Level.WARNING)


@instruction_rule(
    "source-target-pairs", Level.ERROR, Phase.COLLECTIVES, opcodes={"collective-permute", "collective-permute-start"}
)
def source_target_pairs(inst: Instruction, context: RuleContext) -> Findings:
    """The ids in a permute's pairs must be in range, and no source or target may come twice.

    Example:
        x = f32[4] parameter(0)
        y = f32[4] collective-permute(x), source_target_pairs={{0,2},{1,2}}
    """
    key, mode = "source_target_pairs", mode_of(inst)
    total, noun, pairs = context.module.topology.id_count(mode), _noun(mode), inst.attributes[key]
    if pairs and (zero := _count_of_zero(mode, context)):
        yield Finding(f"the header has {zero}=0, so there is nobody to pair", key)
        return
    if stray := {end for pair in pairs for end in pair if end < 0 or 1 < total <= end}:
        yield Finding(
            f"{noun} {id_ranges(stray)} is out of range" + f": there are {plural(total, noun)}" * (total > 1), key
        )
        return
    most = 1
    if "slice_sizes" in inst.attributes and len(inst.operands) == 4:
        offsets = unpacked(inst.operands[2].shape)
        most = len(unpacked(offsets[0]) if offsets and isinstance(inst.operands[0].shape, TupleShape) else offsets)
    for role, ends in zip(("source", "target"), zip(*pairs)):
        if repeated := [end for end, times in Counter(ends).items() if times > most]:
            yield Finding(
                f"{noun} {id_ranges(repeated)} is a {role} more than {'once' if most == 1 else f'{most} times'}", key
            )
            return


@module_rule("constrain-layout", Level.ERROR, Phase.COLLECTIVES)
def constrain_layout(context: RuleContext) -> Findings:
    """All the all-reduces of a module must agree on `constrain_layout`.

    Example:
        sum {
          a = f32[] parameter(0)
          b = f32[] parameter(1)
          ROOT c = f32[] add(a, b)
        }
        ENTRY main {
          x = f32[4] parameter(0)
          y = f32[4] all-reduce(x), to_apply=sum
          ROOT z = f32[4] all-reduce(y), to_apply=sum, constrain_layout=true
        }
    """
    first: dict[bool, Instruction] = {}
    for inst in context.valid_instructions("all-reduce", "all-reduce-start"):
        first.setdefault(bool(inst.attributes.get("constrain_layout")), inst)
    if len(first) > 1:
        earlier, later = first.values()
        message = f"{first[True].name} has constrain_layout=true, but {first[False].name} does not"
        yield Finding(message, "constrain_layout", "set it on all or on none", later, [("the other is here", earlier)])


@instruction_rule(
    "collective-reducer",
    Level.MISSED,
    Phase.COLLECTIVES,
    opcodes={"all-reduce", "all-reduce-start", "reduce-scatter", "collective-reduce"},
)
def collective_reducer(inst: Instruction, context: RuleContext) -> Findings:
    """The reducer of a collective must take two scalars and give one.

    XLA never looks at it. A type other than the operand's is a warning.

    Example:
        half {
          ROOT a = f32[] parameter(0)
        }
        ENTRY main {
          x = f32[4] parameter(0)
          ROOT y = f32[4] all-reduce(x), to_apply=half
        }
    """
    reducer = context.module.callee(inst, "to_apply")
    program = reducer and reducer.program_shape
    if not reducer or not program:
        return
    if len(program.parameters) not in (2, 2 * len(inst.operands)) or not program.parameters:
        yield Finding(
            f"the reducer {reducer.name} takes {plural(len(program.parameters), 'parameter')}, not 2", "to_apply"
        )
    elif len(inst.operands) == 1 and isinstance(operand := inst.operands[0].shape, ArrayShape):
        scalar = ArrayShape(operand.element)
        if odd := next((shape for shape in (*program.parameters, program.result) if not loose(shape, scalar)), None):
            message = loose.contrast(f"the reducer {reducer.name} works on", odd, "the elements are", scalar)
            yield Finding(message, "to_apply", level=Level.WARNING)


@instruction_rule(
    "group-size",
    Level.WARNING,
    Phase.COLLECTIVES,
    opcodes={"all-gather", "all-gather-start", "reduce-scatter"},
    category=Category.SUSPICIOUS,
)
def lone_group(inst: Instruction, context: RuleContext) -> Findings:
    """An all-gather or reduce-scatter over groups of one device cannot change the shape.

    Example:
        x = f32[4] parameter(0)
        y = f32[8] all-gather(x), dimensions={0}, replica_groups={{0},{1}}
    """
    operation = Operation.of(inst, context.setting)
    unknown = groups_of(inst).everyone or mode_of(inst) is GroupMode.CROSS_REPLICA_AND_PARTITION
    if unknown or group_size(operation) != 1 or not all(map(is_known, (inst.shape, *operation.operands))):
        return
    try:
        factor = resize_factor(operation)
    except Mismatch:
        return
    if factor > 1:
        yield Finding(f"the shapes differ by a factor of {factor}, but each group has one device", "replica_groups")
