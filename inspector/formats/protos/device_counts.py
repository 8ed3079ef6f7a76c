"""How many replicas and partitions there are, for a proto that has no device assignment to say so."""

from collections.abc import Iterable

from inspector.formats.protos.devices import iota_groups_of, listed_groups_of
from inspector.formats.protos.instructions import Computation
from inspector.formats.protos.schema import Message
from inspector.inference.collectives import group_mode
from inspector.ir.attributes import Attribute, Attributes
from inspector.ir.replica_groups import GroupMode, Topology

_RESIZING = ("all-gather", "all-gather-start", "reduce-scatter")


def _mode(inst: Message) -> GroupMode:
    given = {"channel_id": inst.channel_id or inst.all_reduce_id, "use_global_device_ids": inst.use_global_device_ids}
    return group_mode(inst.opcode, Attributes([Attribute(key, "", value) for key, value in given.items() if value]))


def _members(inst: Message) -> int:
    """How many ids all of its groups hold together: 0 if it lists none."""
    if iota := iota_groups_of(inst):
        return int(iota.num_replica_groups * iota.num_devices_per_group)
    return sum(len(group.replica_ids) for group in listed_groups_of(inst))


def _listed_group_size(inst: Message) -> int:
    if iota := iota_groups_of(inst):
        return int(iota.num_devices_per_group)
    return next((len(group.replica_ids) for group in listed_groups_of(inst)), 0)


def _resize_factor(inst: Message, operand: Message) -> int:
    """How many devices each group has, going by the shapes. 0 if they do not say."""
    result = inst.shape
    if inst.opcode == "all-gather-start" and len(result.tuple_shapes) == 2:
        result = result.tuple_shapes[1]
    result = next(iter(result.tuple_shapes), result)
    axis = next(iter(inst.dimensions), -1)
    if not 0 <= axis < len(result.dimensions) == len(operand.dimensions):
        return 0
    part, whole = sorted((result.dimensions[axis], operand.dimensions[axis]))
    return int(whole // part) if part > 0 and whole % part == 0 else 0


def _partitions_in_shapes(computations: Iterable[Computation]) -> int:
    """A group of replicas may span every partition, and then only the shapes say how many there are."""
    partitions = 1
    for computation in computations:
        for inst in computation.with_opcode(_RESIZING):
            if inst.operands and _spans_partitions(inst.form.shared):
                factor = _resize_factor(inst.form.shared, computation[inst.operands[0]].form.shared.shape)
                partitions = max(partitions, factor // _listed_group_size(inst.form.shared))
    return partitions


def _spans_partitions(inst: Message) -> bool:
    return _mode(inst) is GroupMode.CROSS_REPLICA_AND_PARTITION and _listed_group_size(inst) > 0


def implied_counts(computations: Iterable[Computation], distinct: Iterable[Message]) -> Topology:
    """1 and 1 where groups and shardings say all there is to say, since the analyses read those themselves."""
    spanning = [inst for inst in distinct if inst.opcode in _RESIZING and _spans_partitions(inst)]
    partitions = _partitions_in_shapes(computations) if spanning else 1
    return Topology(max(map(_members, spanning)), partitions) if partitions > 1 else Topology()
