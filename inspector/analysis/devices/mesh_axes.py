"""Mesh axes: their names where a module has them, and the axes behind a group of device ids."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import pairwise
from math import prod

from inspector.analysis.graph.module_index import ModuleIndex
from inspector.ir.devices import Axis, Mesh
from inspector.ir.errors import HloError
from inspector.ir.module import Module
from inspector.ir.replica_groups import ReplicaGroups
from inspector.text.phrases import parse_phrase

Stride = tuple[int, int]  # an axis as (size, distance between neighbours)


def shardy_meshes(module: Module) -> dict[str, Mesh]:
    with suppress(HloError):
        return dict(parse_phrase("shardy_meshes", module.attributes.frontend("xla.sdy.meshes") or ""))
    return {}


def has_real_names(mesh: Mesh) -> bool:
    """XLA makes up `axis_0` and the like, and means other things by them from one instruction to the next."""
    return any(not axis.name.lstrip("_").removeprefix("axis_").isdecimal() for axis in mesh.axes)


def named_mesh(index: ModuleIndex) -> Mesh | None:
    """The largest mesh whose axes the user named."""
    module = index.module
    meshes = list(shardy_meshes(module).values())
    for attributes in {id(i.attributes): i.attributes for c in module.computations for i in c.instructions}.values():
        if sharding := attributes.get("sharding"):
            meshes += [part.named.mesh for part in sharding.elements or (sharding,) if part.named]
        if (groups := attributes.get("replica_groups")) and groups.mesh:
            meshes.append(groups.mesh)
    return max(filter(has_real_names, meshes), key=lambda mesh: mesh.devices.size, default=module.inherited_mesh)


def parse_mesh(text: str) -> Mesh:
    """From `data=2,model=4`, the slowest axis first."""
    fields = [field.partition("=") for field in text.split(",")]
    if not all(name.strip() and size.strip().isdecimal() and len(size) < 12 for name, _, size in fields):
        raise HloError(f"a mesh is written as data=2,model=4, not {text}")
    return Mesh.of((name.strip(), int(size)) for name, _, size in fields)


def strides_of(group: Sequence[int]) -> list[Stride] | None:
    """The axes that the first group seems to run along, major first. None if its ids fit no axes."""
    offsets, strides, step = [member - group[0] for member in group], [], 1
    while step < len(offsets):
        stride, size = offsets[step], 1
        while size * step < len(offsets) and offsets[size * step] == size * stride:
            size += 1
        if stride < 1:
            return None
        strides.append((size, stride))
        step *= size
    return strides[::-1] if step == len(offsets) else None


def recovered_mesh(devices: int, seen: Iterable[Stride]) -> Mesh:
    """The coarsest mesh that has the axes `seen`, or as many of them as fit together."""
    cuts = {1, devices}
    for size, stride in seen:
        finer = sorted({*cuts, stride, stride * size})
        if finer[-1] == devices and not any(high % low for low, high in pairwise(finer)):
            cuts = set(finer)
    sizes = [high // low for low, high in pairwise(sorted(cuts))]
    return Mesh.of((f"axis{number}", size) for number, size in enumerate(reversed(sizes)))


def axes_along(mesh: Mesh, group: Sequence[int]) -> tuple[Axis, ...] | None:
    """The axes, or parts of axes, that one group of devices runs along."""
    if mesh.devices.listed is not None or mesh.devices.steps:
        position = {device: at for at, device in enumerate(mesh.devices.ids())}
        group = [position.get(device, -1) for device in group]
    strides, axes = strides_of(group), []
    for size, stride in strides or ():
        for number, axis in enumerate(mesh.axes):
            minor = prod(later.size for later in mesh.axes[number + 1 :])
            low, high = max(minor, stride), min(minor * axis.size, stride * size)
            if low < high and (low % minor or high % low or minor * axis.size % high):
                return None
            if low < high:
                axes.append(Axis(axis.name, high // low, minor * axis.size // high, whole=high // low == axis.size))
    return tuple(axes) if strides is not None and prod(axis.size for axis in axes) == len(group) else None


def axes_of_groups(mesh: Mesh, groups: Sequence[tuple[int, ...]]) -> tuple[Axis, ...] | None:
    """None unless the groups are exactly those of some axes. The order within a group may be any."""
    for arranged in (groups, [tuple(sorted(group)) for group in groups]) if groups else ():
        axes = axes_along(mesh, arranged[0])
        with suppress(HloError):
            if axes is not None and set(ReplicaGroups.along(mesh, axes).expand()) == set(arranged):
                return axes
    return None
