"""Replica groups, and what their ids number."""

from collections.abc import Iterable, Sequence
from enum import Enum
from math import prod
from typing import NamedTuple

from inspector.ir.devices import Axis, DeviceOrder, Mesh, chunks, require_expandable


class ReplicaGroups(NamedTuple):
    """Groups as `listed`, or else `order` split into runs of `size`. None at all means everyone."""

    listed: tuple[tuple[int, ...], ...] = ()
    order: DeviceOrder | None = None
    size: int = 0  # of the first group
    mesh: Mesh | None = None
    axes: tuple[Axis, ...] = ()

    @staticmethod
    def of(groups: Iterable[Iterable[int]]) -> "ReplicaGroups":
        listed = tuple(map(tuple, groups))
        return ReplicaGroups(listed, size=len(listed[0]) if listed else 0)

    @staticmethod
    def along(mesh: Mesh, axes: Sequence[Axis]) -> "ReplicaGroups":
        size = prod(axis.size for axis in axes)
        return ReplicaGroups((), mesh.arranged((), axes), size, mesh, tuple(axes))

    @property
    def everyone(self) -> bool:
        return not self.listed and self.order is None

    @property
    def members(self) -> int:
        """How many ids all the groups hold together."""
        return self.order.size if self.order else sum(map(len, self.listed))

    def expand(self) -> Sequence[tuple[int, ...]]:
        return chunks(self.order.ids(), self.size) if self.order else self.listed


EVERYONE = ReplicaGroups()


class GroupMode(Enum):
    CROSS_REPLICA = "cross-replica"
    CROSS_PARTITION = "cross-partition"
    CROSS_REPLICA_AND_PARTITION = "cross-replica-and-partition"
    FLATTENED = "flattened"


class Topology(NamedTuple):
    """Device (replica r, partition p) has the id r * partitions + p."""

    replicas: int = 1
    partitions: int = 1

    @property
    def devices(self) -> int:
        return self.replicas * self.partitions

    def id_count(self, mode: GroupMode) -> int:
        """How many ids there are of the kind that `mode` lists."""
        if mode is GroupMode.FLATTENED:
            return self.devices
        return self.partitions if mode is GroupMode.CROSS_PARTITION else self.replicas

    def group_size(self, groups: ReplicaGroups, mode: GroupMode) -> int:
        size = self.id_count(mode) if groups.everyone else groups.size
        return size * self.partitions if mode is GroupMode.CROSS_REPLICA_AND_PARTITION else size

    def device_groups(self, groups: ReplicaGroups, mode: GroupMode) -> list[tuple[int, ...]]:
        """The groups as device ids, each in the order of its data."""
        require_expandable(self.devices)
        listed = [tuple(range(self.id_count(mode)))] if groups.everyone else groups.expand()
        return self.device_ids(listed, mode)

    def device_ids(self, listed: Sequence[Sequence[int]], mode: GroupMode) -> list[tuple[int, ...]]:
        """Groups or source-target pairs, with the ids of `mode` turned into device ids."""
        require_expandable(self.devices)
        width, partitions = self.partitions, range(self.partitions)
        if mode is GroupMode.CROSS_REPLICA:
            return [tuple(r * width + p for r in ids) for ids in listed for p in partitions]
        if mode is GroupMode.CROSS_PARTITION:
            return [tuple(r * width + p for p in ids) for r in range(self.replicas) for ids in listed]
        if mode is GroupMode.CROSS_REPLICA_AND_PARTITION:
            return [tuple(r * width + p for r in ids for p in partitions) for ids in listed]
        return list(map(tuple, listed))
