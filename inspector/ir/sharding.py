"""How a value is laid out over devices."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from math import prod
from typing import NamedTuple

from inspector.base.errors import HloError
from inspector.base.formatting import braced, id_ranges, joined, plural
from inspector.ir.devices import Axis, DeviceOrder, Mesh, chunks, require_expandable
from inspector.ir.shape import TOKEN, ArrayShape, Shape, TupleShape, arrays, ceil_div, is_known, leaves


class Placement(StrEnum):
    REPLICATED = "replicated"
    MAXIMAL = "maximal"
    TILED = "tiled"
    MANUAL = "manual"
    UNREDUCED = "unreduced"
    UNKNOWN = "unknown"
    TUPLE = "tuple"


_SUBGROUP_ORDER = (Placement.MAXIMAL, Placement.MANUAL, Placement.UNREDUCED, Placement.REPLICATED)


class MeshAxes(NamedTuple):
    """The names behind a sharding that was written over a mesh."""

    mesh: Mesh
    dims: tuple[tuple[Axis, ...], ...] | None = None  # None: `replicated` or such, for any rank
    manual: tuple[Axis, ...] = ()
    unreduced: tuple[Axis, ...] = ()
    open_dims: tuple[int, ...] = ()  # those that end in `?`: propagation may shard them further


class Tile(NamedTuple):
    """The half-open range of indices that a device holds."""

    device: int
    offset: tuple[int, ...]
    limit: tuple[int, ...]

    @property
    def dims(self) -> tuple[int, ...]:
        return tuple(high - low for low, high in zip(self.offset, self.limit, strict=True))


@dataclass(frozen=True, eq=False)
class Sharding:
    """How a value lies on devices. Build one with the static methods or `parse_sharding`. Equality ignores spelling."""

    placement: Placement
    counts: tuple[int, ...] = ()  # tiles along each dimension of the array
    subgroups: tuple[tuple[Placement, int], ...] = ()  # further dimensions of the device grid
    order: DeviceOrder = DeviceOrder(0)  # the grid's ids, row-major
    tile_shape: ArrayShape | None = None  # written out until 2018, and implied since
    elements: tuple["Sharding", ...] = ()
    tag: str = ""  # `shard_as N` or `shard_like N`
    named: MeshAxes | None = None

    @staticmethod
    def replicated() -> "Sharding":
        """Returns the sharding by which every device holds the whole value."""
        return Sharding(Placement.REPLICATED)

    @staticmethod
    def manual() -> "Sharding":
        """Returns the sharding by which each device has a value of its own, as inside a `shard_map`."""
        return Sharding(Placement.MANUAL)

    @staticmethod
    def unreduced() -> "Sharding":
        """Returns the sharding by which each device holds one term of a sum."""
        return Sharding(Placement.UNREDUCED)

    @staticmethod
    def on_device(device: int) -> "Sharding":
        """Returns the sharding by which that device alone holds the value."""
        return Sharding(Placement.MAXIMAL, order=DeviceOrder.of([device]))

    @staticmethod
    def of_tuple(elements: Iterable["Sharding"]) -> "Sharding":
        """One sharding for each array of a tuple, depth first."""
        flat = (leaf for e in elements for leaf in e.parts)
        return Sharding(Placement.TUPLE, elements=tuple(flat))

    @staticmethod
    def tiled(
        counts: Iterable[int],
        devices: Iterable[int] | None = None,
        *,
        replicas: int = 1,
        tile_shape: ArrayShape | None = None,
    ) -> "Sharding":
        """`counts` tiles per dimension, each on `replicas` consecutive `devices` (0, 1, ...)."""
        counts = tuple(counts)
        order = DeviceOrder(prod(counts) * replicas) if devices is None else DeviceOrder.of(devices)
        subgroups = [(Placement.REPLICATED, replicas)]
        return replace(sharding_on_grid(counts, subgroups, order), tile_shape=tile_shape)

    @staticmethod
    def on_mesh(mesh: dict[str, int], *dims: str | Sequence[str] | None) -> "Sharding":
        """As JAX's `NamedSharding`: the mesh's axis sizes, then the axes that shard each dimension."""
        grid = Mesh.of(mesh.items())
        names = ([dim] if isinstance(dim, str) else dim or () for dim in dims)
        return sharding_on_axes(MeshAxes(grid, tuple(tuple(map(grid.axis, n)) for n in names)))

    def __str__(self) -> str:
        if self.is_tuple:
            return "{" + ", ".join(map(str, self.elements)) + "}"
        words = [str(self.placement)]
        if self.placement is Placement.MAXIMAL:
            words.append(f"device={self.order.ids()[0]}")
        elif self.placement is Placement.TILED:
            kinds = [kind for kind, _ in self.subgroups]
            words = [self.tile_shape.plain] if self.tile_shape else []
            words.append(f"devices=[{joined(self.grid)}]{self.order}")
            if kinds == [Placement.REPLICATED]:
                words.append("last_tile_dim_replicate")
            elif kinds:
                words.append("last_tile_dims={" + ", ".join(kinds) + "}")
        return "{" + " ".join([*words, self.tag]).rstrip() + "}"

    def __repr__(self) -> str:
        return f"Sharding({self})"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Sharding) or self._outline() != other._outline():
            return False
        return self.order == other.order or self._sorted_replicas() == other._sorted_replicas()

    def __hash__(self) -> int:
        return hash(self._outline())  # leaves the ids out, so that none is expanded

    def _outline(self) -> Hashable:
        tile_dims = self.tile_shape and self.tile_shape.dims
        return self.placement, self.counts, self.subgroups, tile_dims, self.elements, self.tag

    def _sorted_replicas(self) -> list[list[int]]:
        return list(map(sorted, chunks(self.order.ids(), self.subgroup(Placement.REPLICATED))))

    @property
    def grid(self) -> tuple[int, ...]:
        return (*self.counts, *(size for _, size in self.subgroups))

    def subgroup(self, kind: Placement) -> int:
        return dict(self.subgroups).get(kind, 1)

    @property
    def is_tuple(self) -> bool:
        return self.placement is Placement.TUPLE

    @property
    def parts(self) -> tuple["Sharding", ...]:
        """The elements of a tuple sharding, or else the sharding itself."""
        return self.elements if self.is_tuple else (self,)

    @property
    def is_replicated(self) -> bool:
        """Whether every device holds the whole value."""
        return all(part.placement is Placement.REPLICATED for part in self.parts)

    @property
    def is_tile_maximal(self) -> bool:
        """Whether every device that holds any of the value holds all of it."""
        if self.is_tuple:
            return all(element.is_tile_maximal for element in self.elements)
        return self.placement in (Placement.REPLICATED, Placement.MAXIMAL)

    @property
    def is_manual(self) -> bool:
        """Whether it is manual along any axis."""
        if self.is_tuple:
            return any(element.is_manual for element in self.elements)
        return self.placement is Placement.MANUAL or self.subgroup(Placement.MANUAL) > 1

    def uses_device(self, device: int) -> bool:
        """Returns whether the device holds any of the value."""
        if self.is_tuple:
            return any(element.uses_device(device) for element in self.elements)
        if self.order.listed is not None:
            return device in self.order.listed
        return self.placement is not Placement.TILED or 0 <= device < self.order.size

    def unique_device(self) -> int:
        """The one device that holds the value. Raises `HloError` if there is no such device."""
        if all(part.placement is Placement.MAXIMAL for part in self.parts):
            devices = {part.order.ids()[0] for part in self.parts}
            if len(devices) == 1:
                return devices.pop()
        raise HloError(f"{self} does not place its value on one device")

    def device_for_tile(self, index: Sequence[int]) -> int:
        """The device that holds the tile at `index`; the first, if several do."""
        if self.placement is Placement.MAXIMAL:
            return self.unique_device()
        self._require_tiled()
        if len(index) != len(self.counts):
            raise HloError(f"a tile index of {self} has {plural(len(self.counts), 'entry', 'entries')}")
        position = 0
        for step, count in zip(index, self.counts, strict=True):
            if not 0 <= step < count:
                raise HloError(f"{self} has no tile {braced(index)}")
            position = position * count + step
        return self.order.ids()[position * self._holders]

    def tile_for_device(self, device: int) -> tuple[int, ...]:
        """The index of the tile that `device` holds."""
        self._require_tiled()
        if not self.uses_device(device):
            raise HloError(f"{self} does not use device {device}")
        return self._unravel(self.order.ids().index(device) // self._holders)

    def tile_dims(self, shape: ArrayShape) -> tuple[int, ...]:
        """The sizes that each device allocates. The last tiles may hold fewer elements."""
        if self.placement is not Placement.TILED:
            return shape.dims
        tile = self.tile_shape or shape
        if not shape.rank == tile.rank == len(self.counts):
            raise HloError(f"{self} does not have the rank of {shape.plain}")
        return tile.dims if self.tile_shape else tuple(map(ceil_div, shape.dims, self.counts))

    def tile(self, shape: ArrayShape, device: int) -> Tile:
        """The part of an array of `shape` that `device` holds."""
        if self.placement is Placement.TILED:
            return self._tile_at(self.tile_for_device(device), shape, device)
        if self.placement in (Placement.MANUAL, Placement.UNKNOWN, Placement.TUPLE):
            raise HloError(f"a {self.placement} sharding gives no offsets")
        if not self.uses_device(device):
            raise HloError(f"{self} does not use device {device}")
        return Tile(device, (0,) * shape.rank, shape.dims)

    def tiles(self, shape: ArrayShape, devices: int) -> list[Tile]:
        """Every device's tile, in the grid's order. `devices` matters only if all hold a copy."""
        if self.placement is Placement.TILED:
            holders = self._holders
            return [
                self._tile_at(self._unravel(position // holders), shape, device)
                for position, device in enumerate(self.order.ids())
            ]
        if self.placement is Placement.MAXIMAL:
            return [self.tile(shape, self.unique_device())]
        if self.placement in (Placement.MANUAL, Placement.UNKNOWN):
            return []
        require_expandable(devices)
        return [self.tile(shape, device) for device in range(devices)]

    def for_leaves(self, shape: Shape) -> list[tuple[tuple[int, ...], Shape, "Sharding"]]:
        """(index, shape, sharding) for each array in `shape`."""
        parts = list(leaves(shape))
        shardings = self.elements if self.is_tuple else [self] * len(parts)
        return [(index, leaf, s) for (index, leaf), s in zip(parts, shardings, strict=False)]

    def validate(self, shape: Shape, devices: int | None = None) -> None:
        """Raises `HloError` unless this suits `shape`, on that many `devices` if given.

        A sharding with a `tile_shape` is judged by XLA's rules of 2017, when tile shapes were written out.
        """
        if shape is TOKEN or not is_known(shape):
            return
        if self.is_tuple:
            if not isinstance(shape, TupleShape):
                raise HloError(f"a tuple sharding needs a tuple, but the shape is {shape.plain}")
            count = sum(1 for _ in leaves(shape))
            if len(self.elements) != count and (count or len(self.elements) > 1):
                raise HloError(
                    f"the tuple has {plural(count, 'array')}, but its sharding lists"
                    f" {len(self.elements)}; nested tuples take one flat list"
                )
        for index, leaf, sharding in self.for_leaves(shape):
            if error := sharding._rank_error(leaf) or sharding._device_error(devices):
                raise HloError(f"at tuple element {braced(index)}, {error}" if index else error)

    @property
    def _holders(self) -> int:
        return prod(size for _, size in self.subgroups)

    def _require_tiled(self) -> None:
        if self.placement is not Placement.TILED:
            raise HloError(f"{self} has no grid of tiles")

    def _unravel(self, position: int) -> tuple[int, ...]:
        index = []
        for count in reversed(self.counts):
            position, step = divmod(position, count)
            index.append(step)
        return tuple(reversed(index))

    def _tile_at(self, index: Sequence[int], shape: ArrayShape, device: int) -> Tile:
        steps = list(zip(index, self.tile_dims(shape), shape.dims, strict=True))
        offset = tuple(min(step * size, total) for step, size, total in steps)
        return Tile(device, offset, tuple(min((step + 1) * size, total) for step, size, total in steps))

    def _rank_error(self, leaf: Shape) -> str:
        if self.placement is Placement.TILED:
            rank = len(self.counts)
        elif self.named and self.named.dims and any(axis.size > 1 for dim in self.named.dims for axis in dim):
            rank = len(self.named.dims)
        else:
            return ""
        array = next((array for _, array in arrays(leaf)), None)
        if array is None:
            return f"{leaf.plain} cannot be tiled"
        if rank != array.rank:
            advice = "" if array.rank else "; a scalar cannot be tiled, so make it {replicated}"
            return (
                f"the sharding tiles {plural(rank, 'dimension')} as [{joined(self.counts)}],"
                f" but {array.plain} has {array.rank}{advice}"
            )
        return _tile_shape_error(self.tile_shape, self.counts, array) if self.tile_shape else ""

    def _device_error(self, devices: int | None) -> str:
        listed, size = self.order.listed or (), self.order.size
        if len(set(listed)) < len(listed):
            repeated = [device for device, times in Counter(listed).items() if times > 1]
            return f"device {id_ranges(repeated)} is listed more than once"
        if min(listed, default=0) < 0:
            return f"device {min(listed)} is negative"
        if self.placement is Placement.TILED and size == 1 and not self.named:
            return "a tiled sharding needs two or more devices; use {maximal device=N}"
        if devices is None:
            return ""
        if (highest := max(listed, default=size - 1)) >= devices:
            return f"device {highest} is out of range: there are {plural(devices, 'device')}"
        if self.placement is Placement.TILED and not self.tile_shape and size != devices:
            return f"the sharding uses {plural(size, 'device')}, but there are {devices}"
        return ""


def _tile_shape_error(tile: ArrayShape, counts: tuple[int, ...], array: ArrayShape) -> str:
    """The rules of 2017, when a sharding named the shape of its tiles."""
    if tile.rank != array.rank:
        return f"the tile {tile.plain} does not have the rank of {array.plain}"
    if tile.dims == array.dims:
        return f"the tile {tile.plain} is the whole array; use {{replicated}} or {{maximal device=N}}"
    if not all(0 < size <= total for size, total in zip(tile.dims, array.dims, strict=True)):
        return f"the tile {tile.plain} does not fit inside {array.plain}"
    needed = tuple(map(ceil_div, array.dims, tile.dims))
    if needed != counts:
        return f"tiles of {tile.plain} cover {array.plain} in a grid of [{joined(needed)}], not [{joined(counts)}]"
    return ""


def sharding_on_grid(
    counts: tuple[int, ...], subgroups: Sequence[tuple[Placement, int]], order: DeviceOrder
) -> Sharding:
    """A tiled sharding in normal form: subgroups merged, sorted, and dropped if of size 1."""
    grid = (*counts, *(size for _, size in subgroups))
    if min(grid, default=1) < 1:
        raise HloError(f"tile counts must be at least 1, but are [{joined(grid)}]")
    if prod(grid) != order.size:
        raise HloError(f"the grid [{joined(grid)}] takes {prod(grid)} devices, but has {order.size}")
    rank = len(counts)
    by_kind = sorted(range(len(subgroups)), key=lambda n: _SUBGROUP_ORDER.index(subgroups[n][0]))
    order = order.transposed(grid, (*range(rank), *(rank + n for n in by_kind)))
    sizes = {kind: prod(size for k, size in subgroups if k is kind) for kind in _SUBGROUP_ORDER}
    merged = tuple((kind, size) for kind, size in sizes.items() if size > 1)
    if subgroups and prod(counts) == 1 and len(merged) <= 1 and sizes[Placement.MAXIMAL] == 1:
        return Sharding(merged[0][0] if merged else Placement.REPLICATED)
    return Sharding(Placement.TILED, counts, merged, order)


def sharding_on_axes(named: MeshAxes) -> Sharding:
    dims = named.dims or ()
    used = [*(axis for dim in dims for axis in dim), *named.manual, *named.unreduced]
    order = named.mesh.arranged(used)

    def size(axes: Iterable[Axis]) -> int:
        return prod(axis.size for axis in axes)

    subgroups = [
        (Placement.MANUAL, size(named.manual)),
        (Placement.UNREDUCED, size(named.unreduced)),
        (Placement.REPLICATED, order.size // size(used)),
    ]
    return replace(sharding_on_grid(tuple(map(size, dims)), subgroups, order), named=named)
