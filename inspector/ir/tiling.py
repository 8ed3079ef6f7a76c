"""A sharding as the mesh axes that split each dimension. Nothing here takes longer for more devices."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from math import gcd, prod
from typing import NamedTuple, TypeAlias

from inspector.ir.devices import DeviceOrder
from inspector.ir.ranges import IndexRanges
from inspector.ir.shape import ArrayShape, Shape, ceil_div


class Stride(NamedTuple):
    """A mesh axis, a part of one, or several neighbouring ones, by the positions of its devices in the mesh."""

    size: int
    step: int  # between neighbouring devices

    @property
    def span(self) -> int:
        """The step of the next more major axis."""
        return self.size * self.step


Axes: TypeAlias = tuple[
    Stride, ...
]  # major first, and joined as `concatenated` joins them, so that equals compare equal
Dims: TypeAlias = tuple[Axes, ...]  # for each dimension of an array


@lru_cache(maxsize=1 << 12)
def size_of(axes: Axes) -> int:
    return prod([axis.size for axis in axes])


def concatenated(*parts: Iterable[Stride]) -> Axes:
    """The axes in that order, with neighbours in the mesh joined and those of size 1 left out."""
    found: list[Stride] = []
    for part in parts:
        for axis in part:
            if found and found[-1].step == axis.span:
                found[-1] = Stride(found[-1].size * axis.size, axis.step)
            elif axis.size > 1:
                found.append(axis)
    return tuple(found)


def union(*parts: Iterable[Stride]) -> Axes:
    """The axes that are in any of the parts, in the order of the mesh."""
    found: list[Stride] = []
    for axis in sorted({axis for part in parts for axis in part}, key=lambda axis: -axis.span):
        if not found or axis.span < found[-1].step:
            found.append(axis)
        elif axis.step < found[-1].step:
            found[-1] = Stride(found[-1].span // axis.step, axis.step)
    return tuple(found)


def difference(axes: Axes, removed: Iterable[Stride]) -> Axes:
    """What is left of the axes, in their own order."""
    kept = []
    for axis in axes:
        top = axis.span
        for cut in union(removed):
            if cut.step < top and axis.step < cut.span:
                kept.append(Stride(max(1, top // cut.span), cut.span))
                top = cut.step
        kept.append(Stride(max(1, top // axis.step), axis.step))
    return concatenated(axis for axis in kept if axis.size > 1)


@lru_cache(maxsize=1 << 14)
def split(axes: Axes, count: int) -> tuple[Axes, Axes]:
    """The longest major part whose size divides `count`, and the rest."""
    for position, axis in enumerate(axes):
        major = gcd(count, axis.size)
        if major < axis.size:
            minor = Stride(axis.size // major, axis.step)
            return concatenated(axes[:position], [Stride(major, minor.span)]), (minor, *axes[position + 1 :])
        count //= major
    return axes, ()


@lru_cache(maxsize=1 << 12)
def common_prefix(first: Axes, second: Axes) -> Axes:
    for position, (one, other) in enumerate(zip(first, second)):
        if one != other:
            shared = gcd(one.size, other.size) if one.span == other.span else 1
            return concatenated(first[:position], [Stride(shared, one.span // shared)])
    return min(first, second, key=len)


def starts_with(axes: Axes, prefix: Axes) -> bool:
    return common_prefix(axes, prefix) == prefix


def unused_prefix(axes: Axes, used: Sequence[Stride]) -> Axes:
    """The longest major part that can split an array beside the axes that are `used`."""
    for position, axis in enumerate(axes):
        free = axis.size
        for other in used:
            if axis.step % other.span and other.step % axis.span:
                free = 1 if axis.span % other.span else gcd(free, axis.span // other.span)
        if free < axis.size:
            return concatenated(axes[:position], [Stride(free, axis.span // free)])
    return axes


def coordinate(axes: Axes, position: int) -> int:
    """How far along the axes the device at that position of the mesh is."""
    found = 0
    for axis in axes:
        found = found * axis.size + position // axis.step % axis.size
    return found


def moved_to(axes: Axes, position: int, number: int) -> int:
    """The position of the device that is in line with the one at `position`, and that far along the axes."""
    for axis in reversed(axes):
        number, along = divmod(number, axis.size)
        position += (along - position // axis.step % axis.size) * axis.step
    return position


def offsets(axes: Axes) -> list[int]:
    """The positions along the axes from the mesh's first device, in the order of their coordinates."""
    found = [0]
    for axis in axes:
        found = [offset + number * axis.step for offset in found for number in range(axis.size)]
    return found


def whole_grid(grid: DeviceOrder) -> Axes:
    return concatenated([Stride(grid.size, 1)])


def groups_along(axes: Axes, grid: DeviceOrder) -> Iterator[tuple[int, ...]]:
    """The ids of the devices that differ only along the axes."""
    ids, members = grid.ids(), offsets(axes)
    for first in offsets(difference(whole_grid(grid), axes)):
        yield tuple([ids[first + offset] for offset in members])


class Tiling(NamedTuple):
    """Which part of an array each device holds. It is replicated along the axes that no field names."""

    dims: Dims
    grid: DeviceOrder  # the devices that the axes run over: the mesh, unless the sharding fits no mesh
    manual: Axes = ()  # along which each device has an array of its own, as in a `shard_map`
    partial: Axes = ()  # along which each device has one term of a reduction that is not finished
    tile: tuple[int, ...] | None = None  # the sizes of a tile, if the old syntax gives others than the smallest

    @property
    def axes(self) -> list[Stride]:
        """The axes that split any dimension."""
        return [axis for axes in self.dims for axis in axes]

    @property
    def counts(self) -> tuple[int, ...]:
        return tuple(map(size_of, self.dims))

    @property
    def replicated(self) -> Axes:
        """The axes along which devices hold the same data."""
        return difference(whole_grid(self.grid), [*self.axes, *self.manual, *self.partial])

    def tile_dims(self, shape: ArrayShape) -> tuple[int, ...]:
        """The sizes that each device allocates. The last tiles may hold fewer elements."""
        return self.tile or tuple(map(ceil_div, shape.dims, self.counts))

    def local_shape(self, shape: Shape) -> Shape:
        if isinstance(shape, ArrayShape) and any(self.dims):
            return _resized(shape, self.tile_dims(shape))
        return shape

    def ranges(self, shape: Shape, position: int) -> IndexRanges:
        """The indices that the device at that position of the grid holds."""
        if not isinstance(shape, ArrayShape):
            return ()
        starts = (coordinate(axes, position) for axes in self.dims)
        return tuple(
            (min(size, start * length), min(size, (start + 1) * length))
            for size, length, start in zip(shape.dims, self.tile_dims(shape), starts)
        )


@lru_cache(maxsize=1 << 14)
def _resized(shape: ArrayShape, dims: tuple[int, ...]) -> ArrayShape:
    """Equal tiles share one shape, since analyses cache by a shape's identity."""
    return replace(shape, dims=dims)
