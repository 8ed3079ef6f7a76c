"""Why a module has no meaning as a sharded program."""

from collections.abc import Iterable, Iterator
from itertools import chain

from inspector.base import limits
from inspector.base.errors import HloError
from inspector.base.formatting import plural
from inspector.index.devices.annotations import device_count, is_manual_boundary, partitioned_reason, sharded_sites
from inspector.index.devices.participants import communication, groups_of, is_communication, mode_of
from inspector.index.module_index import ModuleIndex, cached
from inspector.index.trampoline import inlined_size
from inspector.ir.control_flow import CallKind
from inspector.ir.module import Instruction, Module
from inspector.ir.opcodes import OPCODES
from inspector.ir.replica_groups import GroupMode
from inspector.ir.shape import arrays, is_known
from inspector.ir.sharding import Placement
from inspector.ir.tiling import difference
from inspector.program.inline import fully_inlined, inlined
from inspector.program.ops import ENTER_MANUAL, LEAVE_MANUAL, Op
from inspector.sharding.local_program import Partitioning, partition, partitioning_of
from inspector.sharding.manual import crossing_of, is_among_one
from inspector.sharding.plan import plan_of

_ONLY_DESCRIBE = frozenset({"metadata", "statistics", "origin", "origin_recovery_table", "debug_attributes"})


class Refusal(HloError):
    """The module is not one that can be partitioned."""


def refuse(obstacles: Iterable[str]) -> None:
    """Raises `Refusal` with the first of them, if there is any."""
    for obstacle in obstacles:
        raise Refusal(obstacle)


def is_per_partition(module: Module, inst: Instruction) -> bool:
    """Whether only one device's program, or a manual region, can have it."""
    if inst.opcode == "partition-id":
        return True
    return is_communication(inst) and mode_of(inst) is not GroupMode.CROSS_REPLICA and not is_among_one(module, inst)


def _per_partition_obstacles(index: ModuleIndex, devices: int) -> Iterator[str]:
    module = index.module
    if not any(map(is_manual_boundary, index.instructions("custom-call"))):
        for inst in (*index.instructions("partition-id"), *communication(index)):
            if is_per_partition(module, inst):
                yield f"it is already partitioned: the {inst.opcode} {inst.name} is outside any manual region"
        for site, sharding in sharded_sites(module):
            if sharding.is_manual:
                yield f"the sharding of {site.instruction.name} is manual, but no manual region is entered or left"
        return
    for inst in communication(index):
        mode = mode_of(inst)
        if module.topology.replicas > 1 and mode in (GroupMode.FLATTENED, GroupMode.CROSS_REPLICA_AND_PARTITION):
            yield f"{inst.name}, in a manual region, is a collective across replicas too"
        spans_all = mode is GroupMode.CROSS_REPLICA_AND_PARTITION or groups_of(inst).everyone
        if mode is not GroupMode.CROSS_REPLICA and spans_all and module.topology.partitions != devices:
            if not inst.attributes.source_target_pairs:
                yield f"{inst.name} is among all partitions, but the header does not say num_partitions={devices}"


def _module_obstacles(index: ModuleIndex, devices: int) -> Iterator[str]:
    """Why a module without errors has no meaning as a sharded program on that many devices."""
    module = index.module
    if reason := partitioned_reason(module):
        yield f"it is already partitioned: {reason}"
    yield from _per_partition_obstacles(index, devices)
    for site, sharding in sharded_sites(module):
        parts = sharding.elements or (sharding,)
        if any(Placement.UNREDUCED in (part.placement, *dict(part.subgroups)) for part in parts):
            yield f"the sharding of {site.instruction.name} is unreduced"
        if max(max(part.order.listed or (part.order.size - 1,)) for part in parts) >= devices:
            yield f"the sharding of {site.instruction.name} needs more than {plural(devices, 'device')}"
    is_flawed = any(attributes.unreadable for attributes in index.distinct_attributes)
    owners: list[Module | Instruction] = [module, *index.parent] if is_flawed else [module]
    for owner in owners:
        if unreadable := owner.attributes.unreadable - _ONLY_DESCRIBE:
            yield f"the {min(unreadable)} of {owner.name} cannot be read"
    shapes = {inst.shape.identity: inst.shape for inst in index.parent}
    dynamic = {key for key, one in shapes.items() if not is_known(one) or any(part.dynamic for _, part in arrays(one))}
    for inst in index.parent:
        if inst.opcode not in OPCODES or inst.attributes.retired:
            yield f"nothing is known of {inst.name}, a {inst.opcode}"
        if inst.shape.identity in dynamic:
            yield f"{inst.name} has a size that is dynamic or unknown"


def _op_obstacles(partitioning: Partitioning, op: Op) -> Iterator[str]:
    inst, manual = op.inst, partitioning.manual.of_op(op)
    if op.kind == "parameter" and manual and op.region.owner is None:
        yield f"{inst.name} is a parameter, but is in a manual region"
    is_crossing = op.kind in (ENTER_MANUAL, LEAVE_MANUAL) and crossing_of(partitioning.plan, op)
    if is_manual_boundary(inst) and not is_crossing:
        yield f"the shardings at {inst.name} do not say which slice each device has in the manual region"
    owner = op.region.owner
    if owner and difference(partitioning.manual.of_op(owner), manual):
        yield f"{inst.name} leaves a manual region inside {owner.inst.name}, which is in that region"


def _manual_obstacles(partitioning: Partitioning) -> Iterator[str]:
    """Why its manual regions have no meaning."""
    for op in partitioning.whole.ops:
        yield from _op_obstacles(partitioning, op)
    if any(partitioning.manual.of_op(value.producer) for value in partitioning.whole.entry.results):
        yield "its result is still in a manual region"


def checked_partitioning(index: ModuleIndex, devices: int | None = None) -> Partitioning:
    """A module without errors, with every call inlined and partitioned. Raises `Refusal` if that has no meaning."""
    devices = devices or device_count(index.module)
    refuse(_module_obstacles(index, devices))
    if inlined_size(index, set(CallKind) - {CallKind.APPLIED}) > limits.PARTITION_INSTRUCTIONS:
        raise Refusal(
            f"with its calls inlined it is itself past the limit of {limits.PARTITION_INSTRUCTIONS:,} instructions"
        )
    if devices == device_count(index.module) and not inlined(index).first_calls:
        partitioning = partitioning_of(index)
    else:
        program = fully_inlined(index)
        partitioning = partition(program, plan_of(program, devices))
    refuse(_manual_obstacles(partitioning))
    return partitioning


@cached
def why_no_forecast(index: ModuleIndex) -> str:
    """Why a module that awaits partitioning has only a rough local program, whose traffic is unknown, or nothing."""
    if inlined(index).first_calls:
        return "its calls repeat too often to inline them all"
    obstacles = chain(_module_obstacles(index, device_count(index.module)), _manual_obstacles(partitioning_of(index)))
    return next(obstacles, "")
