"""Mesh axes: their names where a module has them, and the axes behind a group of device ids."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import accumulate, pairwise
from math import prod
from operator import mul

from inspector.base.errors import HloError
from inspector.index.module_index import ModuleIndex, cached
from inspector.ir.devices import Axis, DeviceOrder, Mesh
from inspector.ir.module import Module
from inspector.ir.replica_groups import ReplicaGroups
from inspector.ir.sharding import Placement, Sharding
from inspector.text.phrases import parse_phrase

MESHES_KEY = "xla.sdy.meshes"

Stride = tuple[int, int]  # an axis as (size, distance between neighbours)


def read_meshes(text: str) -> dict[str, Mesh]:
    with suppress(HloError):
        return dict(parse_phrase("shardy_meshes", text))
    return {}


def shardy_meshes(module: Module) -> dict[str, Mesh]:
    return read_meshes(module.attributes.frontend(MESHES_KEY) or "")


def has_real_names(mesh: Mesh) -> bool:
    """XLA makes up `axis_0` and the like, and means other things by them from one instruction to the next."""
    return any(not axis.name.lstrip("_").removeprefix("axis_").isdecimal() for axis in mesh.axes)


@cached
def _named_meshes(index: ModuleIndex) -> list[Mesh]:
    """Returns the meshes whose axes the user named, the largest first."""
    module = index.module
    meshes = list(shardy_meshes(module).values())
    for attributes in index.distinct_attributes:
        if "sharding" in attributes and attributes.sharding:
            meshes += [part.named.mesh for part in attributes.sharding.parts if part.named]
        if "replica_groups" in attributes and attributes.replica_groups.mesh:
            meshes.append(attributes.replica_groups.mesh)
    named = sorted(filter(has_real_names, dict.fromkeys(meshes)), key=lambda mesh: -mesh.devices.size)
    return named or ([module.inherited_mesh] if module.inherited_mesh else [])


def named_mesh(index: ModuleIndex) -> Mesh | None:
    """The largest mesh whose axes the user named."""
    return next(iter(_named_meshes(index)), None)


def _axis_strides(mesh: Mesh) -> dict[str, Stride]:
    strides = accumulate((axis.size for axis in reversed(mesh.axes)), mul, initial=1)
    return {axis.name: (axis.size, stride if axis.size > 1 else 1) for axis, stride in zip(mesh.axes[::-1], strides)}


def _is_renaming(given: Mesh, own: Mesh) -> bool:
    """Returns whether `given` only renames, splits or joins the axes of `own`, and leaves the others as they are."""
    ours, theirs = _axis_strides(given), _axis_strides(own)
    cuts = [{stride for _, stride in axes.values() if stride < own.devices.size} for axes in (ours, theirs)]
    return all(ours[name] == theirs[name] for name in ours.keys() & theirs) and (
        cuts[0] <= cuts[1] or cuts[0] >= cuts[1]
    )


def check_axes(index: ModuleIndex, given: Mesh) -> None:
    """Raises `HloError` if the module has a mesh of its own, whose axes `given` would resize or reorder."""
    own = _named_meshes(index)
    if own and not any(_is_renaming(given, mesh) for mesh in own):
        raise HloError(
            f"the mesh {given} contradicts the module's own, {own[0]};"
            " a mesh only names the axes, so lower the program again to try another"
        )


def parse_mesh(text: str) -> Mesh:
    """From `data=2,model=4`, the major axis first."""
    fields = [field.partition("=") for field in text.split(",")]
    if not all(name.strip() and size.strip().isdecimal() and len(size) < 12 for name, _, size in fields):
        raise HloError(f"a mesh is written as data=2,model=4, not {text}")
    return Mesh.of((name.strip(), int(size)) for name, _, size in fields)


def strides_of(group: Sequence[int]) -> list[Stride] | None:
    """The axes that a group seems to run along, major first. None if its ids fit no axes."""
    offsets = [member - group[0] for member in group]
    strides = []
    step = 1
    while step < len(offsets):
        stride = offsets[step]
        if stride < 1:
            return None
        size = 1
        while size * step < len(offsets) and offsets[size * step] == size * stride:
            size += 1
        strides.append((size, stride))
        step *= size
    return strides[::-1] if step == len(offsets) else None


def _boundaries(devices: int, seen: Iterable[Stride], known: Iterable[int] = ()) -> set[int]:
    """The strides at which one axis ends and the next begins, for as many of the axes `seen` as fit together."""
    boundaries = {1, devices, *known}
    for size, stride in seen:
        finer = sorted({*boundaries, stride, stride * size})
        if finer[-1] == devices and not any(high % low for low, high in pairwise(finer)):
            boundaries = set(finer)
    return boundaries


def grid_lines(sharding: Sharding) -> list[tuple[int, ...]]:
    """For each dimension of a tiled sharding's grid, the devices along it from the first."""
    ids = sharding.order.ids()
    strides = (prod(sharding.grid[axis + 1 :]) for axis in range(len(sharding.grid)))
    return [ids[: size * stride : stride] for size, stride in zip(sharding.grid, strides)]


def _spelled_boundaries(index: ModuleIndex, devices: int) -> set[int]:
    """Those of the mesh that the module's shardings are written over, or else most of its groups."""
    shardings: set[Sharding] = set()
    meshes: Counter[Mesh] = Counter()
    for attributes in index.distinct_attributes:
        if "sharding" in attributes and attributes.sharding:
            shardings.update(attributes.sharding.parts)
        if "replica_groups" in attributes and attributes.replica_groups.mesh:
            meshes[attributes.replica_groups.mesh] += 1
    tiled = (s for s in sorted(shardings, key=str) if s.placement is Placement.TILED and s.order.size == devices)
    boundaries = _boundaries(
        devices, (axis for s in tiled for line in grid_lines(s) for axis in strides_of(line) or ())
    )
    for mesh, _ in meshes.most_common():
        if len(boundaries) < 3 and mesh.devices == DeviceOrder(devices):
            boundaries = {1, *accumulate((axis.size for axis in reversed(mesh.axes)), mul)}
    return boundaries


def recovered_mesh(index: ModuleIndex, devices: int, of_groups: list[Stride], of_pairs: list[Stride]) -> Mesh:
    """The coarsest mesh that has the axes which groups and pairs run along, unless the module spells a coarser one.

    XLA reshards over parts of an axis, so a spelled axis is split only where groups run on both sides of the split.
    """
    spelled = _spelled_boundaries(index, devices) if of_groups or of_pairs else set()
    if len(spelled) > 2:
        confirmed = {stride for _, stride in of_groups} & {size * stride for size, stride in of_groups}
        boundaries = _boundaries(devices, ((1, stride) for stride in sorted(confirmed)), spelled)
    else:
        boundaries = _boundaries(devices, [*of_groups, *of_pairs])  # pairs may join devices across any axes
    sizes = [high // low for low, high in pairwise(sorted(boundaries))]
    return Mesh.of((f"axis{number}", size) for number, size in enumerate(reversed(sizes)))


def axes_along(mesh: Mesh, group: Sequence[int]) -> tuple[Axis, ...] | None:
    """The axes, or parts of axes, that one group of devices runs along."""
    if mesh.devices.listed is not None or mesh.devices.steps:
        position = {device: at for at, device in enumerate(mesh.devices.ids())}
        group = [position.get(device, -1) for device in group]
    strides = strides_of(group)
    return None if strides is None else axes_of_strides(mesh, strides)


def axes_of_strides(mesh: Mesh, strides: Sequence[Stride]) -> tuple[Axis, ...] | None:
    """The axes, or parts of axes, that those strides through the mesh's positions run along."""
    axes = []
    for size, stride in strides:
        for number, axis in enumerate(mesh.axes):
            minor = prod(later.size for later in mesh.axes[number + 1 :])
            low, high = max(minor, stride), min(minor * axis.size, stride * size)
            if low >= high:
                continue
            if low % minor or high % low or minor * axis.size % high:
                return None
            part = high // low
            axes.append(Axis(name=axis.name, size=part, before=minor * axis.size // high, whole=part == axis.size))
    return tuple(axes) if prod(axis.size for axis in axes) == prod(size for size, _ in strides) else None


def axes_of_groups(mesh: Mesh, groups: Sequence[tuple[int, ...]]) -> tuple[Axis, ...] | None:
    """None unless the groups are exactly those of some axes. The order within a group may be any."""
    if not groups:
        return None
    for arranged in (groups, [tuple(sorted(group)) for group in groups]):
        axes = axes_along(mesh, arranged[0])
        with suppress(HloError):
            if axes is not None and set(ReplicaGroups.along(mesh, axes).expand()) == set(arranged):
                return axes
    return None
