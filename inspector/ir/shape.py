"""Shapes, layouts and their sizes. All are frozen, and equal spellings share one object."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import NamedTuple, Self, TypeAlias

from inspector.base.formatting import joined, shortened
from inspector.ir.element_types import ElementType

UNBOUNDED = -1  # the size of a dimension written `?`
MERGED = -(1 << 63)  # a tile entry written `*`
HOST_MEMORY = 5

ShapeIndex: TypeAlias = tuple[int, ...]


def ceil_div(count: int, divisor: int) -> int:
    return -(-count // divisor)


class Layout(NamedTuple):
    minor_to_major: tuple[int, ...]
    tiles: tuple[tuple[int, ...], ...] = ()
    tail_alignment: int = 1
    index_type: str = ""
    pointer_type: str = ""
    element_bits: int = 0  # 0: the type's width, in whole bytes
    memory_space: int = 0
    splits: tuple[tuple[int, tuple[int, ...]], ...] = ()  # (physical dimension, cut points)
    prefix_bytes: int = 0

    def __str__(self) -> str:
        tiles = "".join(f"({joined('*' if n == MERGED else n for n in t)})" for t in self.tiles)
        splits = "".join(f"({dimension}:{joined(cuts)})" for dimension, cuts in self.splits)
        fields = "".join(
            text
            for present, text in (
                (tiles, f"T{tiles}"),
                (self.tail_alignment != 1, f"L({self.tail_alignment})"),
                (self.index_type, f"#({self.index_type})"),
                (self.pointer_type, f"*({self.pointer_type})"),
                (self.element_bits, f"E({self.element_bits})"),
                (self.memory_space, f"S({self.memory_space})"),
                (splits, f"SC{splits}"),
                (self.prefix_bytes, f"M({self.prefix_bytes})"),
            )
            if present
        )
        return "{" + joined(self.minor_to_major) + (fields and f":{fields}") + "}"

    @property
    def is_permutation(self) -> bool:
        return sorted(self.minor_to_major) == list(range(len(self.minor_to_major)))


class _Identified:
    """`identity` is a key for caches. It hashes faster than the shape or its `id`, and outlives the shape.

    It is no field, so that it stays out of `asdict` and pickles, as do the cached properties in `__dict__`.
    """

    __slots__ = ("__dict__", "identity")
    identity: object

    def __new__(cls, *fields: object, **named_fields: object) -> Self:
        shape = object.__new__(cls)
        object.__setattr__(shape, "identity", object())
        return shape


@dataclass(frozen=True, slots=True)
class ArrayShape(_Identified):
    """For example `f32[8,<=128]{1,0}`. A bounded dynamic dimension counts at its bound."""

    element: ElementType
    dims: tuple[int, ...] = ()
    written_layout: Layout | None = None
    dynamic: tuple[int, ...] = ()  # the dimensions written `<=n`

    def __str__(self) -> str:
        return self.plain + str(self.written_layout or "")

    @cached_property
    def plain(self) -> str:
        """The text without the layout."""
        return f"{self.element.name}[{joined(map(self._size_text, range(len(self.dims))))}]"

    def _size_text(self, axis: int) -> str:
        size = self.dims[axis]
        if size == UNBOUNDED:
            return "?"
        return f"<={size}" if axis in self.dynamic else str(size)

    @property
    def rank(self) -> int:
        return len(self.dims)

    @property
    def layout(self) -> Layout:
        return self.written_layout or Layout(tuple(range(len(self.dims) - 1, -1, -1)))

    @cached_property
    def memory_space(self) -> int:
        return self.written_layout.memory_space if self.written_layout else 0

    @cached_property
    def elements(self) -> int:
        return prod(self.dims)

    @cached_property
    def bytes(self) -> int:
        """The size without tile padding. Use `byte_size` where a dimension may be unbounded."""
        return self._bytes_of(prod(self.dims))

    @cached_property
    def padded_bytes(self) -> int:
        """The size once rounded up to the layout's first tile."""
        layout = self.written_layout
        if not layout or not layout.tiles or not layout.is_permutation:
            return self.bytes
        sizes = [self.dims[axis] for axis in reversed(layout.minor_to_major)]
        for axis, cuts in layout.splits:
            if 0 <= axis < len(sizes):
                sizes[axis] = max(high - low for low, high in zip((0, *cuts), (*cuts, sizes[axis]), strict=True))
        tile = layout.tiles[0]
        sizes = [1] * (len(tile) - len(sizes)) + sizes
        untiled = len(sizes) - len(tile)
        count, carried = prod(sizes[:untiled]), 1
        for size, entry in zip(sizes[untiled:], tile, strict=True):
            carried *= size
            if entry > 0:
                count, carried = count * ceil_div(carried, entry) * entry, 1
        alignment = max(1, layout.tail_alignment)
        return self._bytes_of(ceil_div(count * carried, alignment) * alignment)

    def _bytes_of(self, count: int) -> int:
        if self.written_layout and self.written_layout.element_bits:
            return ceil_div(count * self.written_layout.element_bits, 8)
        return count * ceil_div(self.element.bits, 8)

    def with_dims(self, dims: Iterable[int]) -> "ArrayShape":
        """Other sizes, static and in the default layout."""
        return ArrayShape(self.element, tuple(dims))

    def with_size(self, axis: int, size: int) -> "ArrayShape":
        dims = (*self.dims[:axis], size, *self.dims[axis + 1 :])
        return ArrayShape(self.element, dims, self.written_layout, self.dynamic)

    def with_element(self, element: ElementType) -> "ArrayShape":
        return ArrayShape(element, self.dims, self.written_layout, self.dynamic)


@dataclass(frozen=True, slots=True)
class TupleShape(_Identified):
    """The shape of a tuple, whose elements may be tuples too."""

    elements: tuple["Shape", ...] = ()
    known: bool = field(init=False, compare=False, repr=False)  # stored, since each reader of a wide tuple asks

    def __post_init__(self) -> None:
        object.__setattr__(self, "known", all(map(is_known, self.elements)))

    def __str__(self) -> str:
        return f"({', '.join(map(str, self.elements))})"

    @cached_property
    def plain(self) -> str:
        return f"({', '.join([element.plain for element in self.elements])})"


@dataclass(frozen=True, slots=True)
class BufferShape(_Identified):
    """`b(f32[4])`: mutable memory that holds one array."""

    array: ArrayShape

    def __str__(self) -> str:
        return f"b({self.array})"

    @property
    def plain(self) -> str:
        return f"b({self.array.plain})"


@dataclass(frozen=True, slots=True)
class AtomShape(_Identified):
    """A shape with no parts that we know: a token, an opaque handle, or one we could not read."""

    plain: str
    known: bool = True
    problem: str = field(default="", compare=False)  # why its text could not be read

    def __str__(self) -> str:
        return self.plain


Shape: TypeAlias = ArrayShape | TupleShape | BufferShape | AtomShape

TOKEN = AtomShape("token[]")
OPAQUE = AtomShape("opaque[]")
UNKNOWN = AtomShape("?", known=False)
_POINTER_BYTES = 8
_ELEMENTS_SHOWN = 64  # more than fit in a shortened message


class ProgramShape(NamedTuple):
    parameters: tuple[Shape, ...]
    result: Shape

    def __str__(self) -> str:
        return f"{TupleShape(self.parameters)}->{self.result}"


def brief(shape: Shape) -> str:
    """Its text without layouts, shortened for a message. A wide tuple costs no more than a narrow one."""
    if isinstance(shape, TupleShape):
        return shortened(f"({', '.join(element.plain for element in shape.elements[:_ELEMENTS_SHOWN])})")
    return shortened(shape.plain)


def leaves(shape: Shape, index: ShapeIndex = ()) -> Iterator[tuple[ShapeIndex, Shape]]:
    """Everything in `shape` that is not a tuple, depth first, with its index."""
    if not isinstance(shape, TupleShape):
        yield index, shape
        return
    for position, element in enumerate(shape.elements):
        if isinstance(element, TupleShape):
            yield from leaves(element, (*index, position))
        else:
            yield (*index, position), element


def arrays(shape: Shape) -> Iterator[tuple[ShapeIndex, ArrayShape]]:
    """The arrays in `shape`, those inside buffers too."""
    if isinstance(shape, ArrayShape):
        yield (), shape
        return
    for index, leaf in leaves(shape):
        if isinstance(leaf, ArrayShape):
            yield index, leaf
        elif isinstance(leaf, BufferShape):
            yield index, leaf.array


def distinct_arrays(shape: Shape) -> Iterable[ArrayShape]:
    """The arrays in `shape`, with those that share one object given once. A wide tuple has few."""
    if isinstance(shape, ArrayShape):
        return (shape,)
    if isinstance(shape, TupleShape):
        elements = {element.identity: element for element in shape.elements}.values()
        return {array.identity: array for element in elements for array in distinct_arrays(element)}.values()
    return (shape.array,) if isinstance(shape, BufferShape) else ()


def subshape(shape: Shape, index: Iterable[int]) -> Shape | None:
    """The part of `shape` at `index`, or None if it has no such part."""
    for position in index:
        if not isinstance(shape, TupleShape) or not 0 <= position < len(shape.elements):
            return None
        shape = shape.elements[position]
    return shape


def is_known(shape: Shape) -> bool:
    """Whether every type and size in `shape` is known, so that it can be reasoned about."""
    if isinstance(shape, ArrayShape):
        return UNBOUNDED not in shape.dims
    return is_known(shape.array) if isinstance(shape, BufferShape) else shape.known


def unreadable_parts(shape: Shape) -> list[AtomShape]:
    """The arrays in `shape` whose element type or layout could not be read."""
    if is_known(shape):
        return []
    return [leaf for _, leaf in leaves(shape) if isinstance(leaf, AtomShape) and leaf.problem]


def is_readable_by_xla(shape: Shape) -> bool:
    """XLA's parser checks the layouts inside a tuple, and leaves a lone array's to the verifier."""
    return not isinstance(shape, TupleShape) or all(array.layout.is_permutation for array in distinct_arrays(shape))


def byte_size(shape: Shape, padded: bool = False) -> int | None:
    """The bytes of all the data in `shape`, or None if that is unknown."""
    if isinstance(shape, ArrayShape):
        return None if UNBOUNDED in shape.dims else shape.padded_bytes if padded else shape.bytes
    if not is_known(shape):
        return None
    if isinstance(shape, TupleShape):
        return sum([byte_size(element, padded) or 0 for element in shape.elements])
    if isinstance(shape, BufferShape):
        return byte_size(shape.array, padded)
    return _POINTER_BYTES if shape is OPAQUE else 0


def one_or_tuple(shapes: Iterable[Shape]) -> Shape:
    """How variadic opcodes give their results: one alone, several as a tuple."""
    elements = tuple(shapes)
    return elements[0] if len(elements) == 1 else TupleShape(elements)


def unpacked(shape: Shape) -> tuple[Shape, ...]:
    return shape.elements if isinstance(shape, TupleShape) else (shape,)


def element_count(shape: Shape) -> int:
    """Returns how many elements all of its arrays have together."""
    if isinstance(shape, ArrayShape):
        return shape.elements
    return sum(array.elements for _, array in arrays(shape))
