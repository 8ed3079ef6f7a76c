"""What each rule of the grammar means. Lark calls the method of a rule's name with its children."""

import re
from collections.abc import Callable
from dataclasses import replace
from itertools import chain
from math import prod
from typing import Any, NamedTuple

from lark import Token

from inspector.ir import limits
from inspector.ir.aliases import Alias, AliasKind, Donor
from inspector.ir.devices import Axis, DeviceOrder, Mesh, Transpose
from inspector.ir.elements import ELEMENT_TYPES, Kind
from inspector.ir.errors import HloError
from inspector.ir.groups import ReplicaGroups
from inspector.ir.shape import (
    MERGED,
    OPAQUE,
    TOKEN,
    UNBOUNDED,
    ArrayShape,
    AtomShape,
    BufferShape,
    Layout,
    ProgramShape,
    Shape,
    ShapeIndex,
    TupleShape,
)
from inspector.ir.sharding import MeshAxes, Placement, Sharding, sharding_on_axes, sharding_on_grid
from inspector.ir.window import DimensionLabels, Padding, Range, Window, WindowDimension
from inspector.ir.wording import did_you_mean, joined, plural, shortened
from inspector.text.strings import unquote

Children = list[Any]


class PhraseError(HloError):
    def __init__(self, message: str, offset: int = 0, unknown: bool = False, tolerated: bool = False) -> None:
        super().__init__(message)
        self.offset = offset
        self.unknown = unknown  # well formed, with a word that may be newer than this release
        self.tolerated = tolerated  # XLA reads it, though it means nothing


def _at(token: Token, message: str, unknown: bool = False) -> PhraseError:
    return PhraseError(message, token.start_pos or 0, unknown)


def _numbers(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split(","))) if text.strip() else ()


def _integers(braced: str) -> tuple[int, ...]:
    return _numbers(braced[1:-1])


class _Values:
    def __init__(self, nested: Callable[..., Any]) -> None:
        self._nested = nested

    def integer(self, children: Children) -> int:
        value = int(children[0])
        if not -(1 << 63) <= value < 1 << 64:
            raise _at(children[0], f"{value} does not fit in 64 bits")
        return value

    def number(self, children: Children) -> float:
        try:
            return float(children[0].replace("_", "!"))
        except ValueError:
            raise _at(children[0], f"expected a number, but found '{shortened(children[0], 20)}'") from None

    def boolean(self, children: Children) -> bool:
        return self.booleans(children)[0]

    def booleans(self, children: Children) -> tuple[bool, ...]:
        words = "".join(children).replace(",", " ").split()
        if odd := next((word for word in words if word not in ("true", "false")), None):
            raise _at(children[0], f"expected true or false, but found '{shortened(odd, 20)}'")
        return tuple([word == "true" for word in words])

    def string(self, children: Children) -> str:
        return unquote(children[0].value)

    def word(self, children: Children) -> str:
        return str(children[0].value)

    def words(self, children: Children) -> tuple[str, ...]:
        return tuple(child.value for child in children)

    def name(self, children: Children) -> str:
        return str(children[0].value.removeprefix("%"))

    def names(self, children: Children) -> tuple[str, ...]:
        return tuple(child.value.removeprefix("%") for child in children)

    def integers(self, children: Children) -> tuple[int, ...]:
        return _integers(children[0])

    def _all(self, children: Children) -> tuple[Any, ...]:
        return tuple(children)

    lists = shapes = ranges = donors = _all

    def pairs(self, children: Children) -> tuple[tuple[int, int], ...]:
        if any(isinstance(pair, int) or len(pair) != 2 for pair in children[0]):
            raise PhraseError("expected pairs such as {{0,1},{1,0}}")
        return tuple(children[0])

    def range(self, children: Children) -> Range:
        return Range(*map(int, children))

    def padding(self, children: Children) -> tuple[Padding, ...]:
        return tuple(Padding(*map(int, part.split("_"))) for part in children[0].split("x"))

    def labels(self, children: Children) -> DimensionLabels:
        labels = DimensionLabels(*re.split("_|->", children[0]))
        digits = "0123456789"[: sum(map(str.isdigit, labels.input))]
        for part, letters in zip(labels, ("bf", "io", "bf"), strict=True):
            if sorted(part.replace("?", "")) != sorted(digits + letters):
                raise PhraseError(f"the labels {part} must have each of {letters}{digits} once")
        return labels

    def aliases(self, children: Children) -> tuple[Alias, ...]:
        aliases = []
        for found in _ALIAS_IN_RUN.finditer("".join(children)):
            output, parameter, index, kind = found.groups("")
            if kind.lower() not in _ALIAS_KINDS:
                raise PhraseError("an alias is may-alias or must-alias", children[0].start_pos + found.start(4))
            aliases.append(Alias(_numbers(output), int(parameter), _numbers(index), _ALIAS_KINDS[kind.lower()]))
        return tuple(aliases)

    def donor(self, children: Children) -> Donor:
        return Donor(int(children[0]), _integers(children[1]))


_ALIAS_IN_RUN = re.compile(r"\{([^{}]*+)\}[\s:(]++(-?[0-9]++)(?:[\s,]++\{([^{}]*+)\}[\s,]*+([\w.-]*+)\s*+\))?")
_ARRAY_IN_RUN = re.compile(r"[a-z](?:[^,\[{]*+(?:\[[^\]]*+\]|\{[^}]*+\}))++")
_ALIAS_KINDS = {
    "": AliasKind.MAY,
    "user": AliasKind.USER,
    "system": AliasKind.SYSTEM,
    **{k.value: k for k in AliasKind},
}

# Each field of a layout, in the order that they must come: its name in `Layout`, and its arguments.
_COUNT, _TYPE = r"\s*[0-9]{1,18}\s*", r"\s*\w+\s*"
_LAYOUT_FIELDS = {
    "D": ("", r"[DCSH+~,\s]*"),
    "T": ("tiles", r"\s*(?:-?[0-9]{1,18}|\*)\s*(?:,\s*(?:-?[0-9]{1,18}|\*)\s*)*+"),
    "L": ("tail_alignment", _COUNT),
    "#": ("index_type", _TYPE),
    "*": ("pointer_type", _TYPE),
    "E": ("element_bits", _COUNT),
    "S": ("memory_space", _COUNT),
    "SC": ("splits", rf"{_COUNT}:(?:{_COUNT}(?:,{_COUNT})*+)?"),
    "M": ("prefix_bytes", _COUNT),
}


class _Shapes(_Values):
    def nested_array(self, children: Children) -> Any:
        return self._nested("array", children[0])

    def elements(self, children: Children) -> Children:
        run = children[0]
        return (
            [self._nested("array", run, part) for part in _ARRAY_IN_RUN.finditer(run)]
            if isinstance(run, Token)
            else children
        )

    def tuple_shape(self, children: Children) -> Shape:
        return TupleShape(tuple(chain.from_iterable(children)))

    def buffer_shape(self, children: Children) -> Shape:
        if not isinstance(children[0], ArrayShape):
            raise PhraseError("a buffer holds one array")
        return BufferShape(children[0])

    def signature(self, children: Children) -> ProgramShape:
        if not isinstance(children[0], TupleShape):
            raise PhraseError("the parameters go in parentheses")
        return ProgramShape(children[0].elements, children[1])

    def array(self, children: Children) -> Shape:
        name, parts = children[0].value, {child.type: child for child in children[1:]}
        sizes = [size.strip() for size in parts["DIMS"].split(",")] if "DIMS" in parts else []
        if name in ("token", "opaque"):
            if sizes:
                raise _at(parts["DIMS"], f"a {name} has no dimensions")
            return TOKEN if name == "token" else OPAQUE
        if name not in ELEMENT_TYPES:
            return AtomShape("".join([name, "[", parts.get("DIMS", ""), "]", parts.get("LAYOUT", "")]), known=False)
        if len(sizes) > limits.RANK:
            raise PhraseError(f"a rank of {len(sizes)} is past the limit of {limits.RANK}")
        layout = self._nested("layout", parts["LAYOUT"]) if "LAYOUT" in parts else None
        if layout is not None and len(layout.minor_to_major) != len(sizes):
            count = plural(len(layout.minor_to_major), "dimension")
            raise _at(parts["LAYOUT"], f"the layout lists {count}, but the array has {len(sizes)}")
        dims = tuple([UNBOUNDED if size == "?" else int(size.lstrip("<=")) for size in sizes])
        dynamic = tuple([axis for axis, size in enumerate(sizes) if size[0] == "<"])
        return ArrayShape(ELEMENT_TYPES[name], dims, None if layout == Layout(()) else layout, dynamic)

    def field(self, children: Children) -> tuple[Token, Any]:
        name, *arguments = children
        if name not in _LAYOUT_FIELDS:
            raise _at(name, "a layout can no longer have a physical shape")
        texts = [argument[1:-1] for argument in arguments]
        repeats = len(texts) > 1 and name not in ("T", "SC")
        if repeats or not all(re.fullmatch(_LAYOUT_FIELDS[name][1], text) for text in texts):
            raise _at(name, f"{name}{shortened(''.join(arguments), 30)} is not a layout field")
        if name == "T":
            return name, tuple(_numbers(text.replace("*", str(MERGED))) for text in texts)
        if name == "SC":
            cuts = (text.split(":") for text in texts)
            return name, tuple((int(axis), _numbers(points)) for axis, points in cuts)
        if name in ("#", "*"):
            element = ELEMENT_TYPES.get(texts[0].strip())
            if element is None or element.kind is not Kind.UNSIGNED:
                raise _at(name, "an index or pointer type must be unsigned")
            return name, element.name
        return name, None if name == "D" else int(texts[0])

    def layout(self, children: Children) -> Layout:
        order = _numbers(children.pop(0)) if children and isinstance(children[0], Token) else ()
        expected = iter(_LAYOUT_FIELDS)
        for name, _ in children:
            if name not in expected:
                raise _at(name, f"layout fields come once each, in the order {' '.join(_LAYOUT_FIELDS)}")
        return Layout(order, **{_LAYOUT_FIELDS[name][0]: value for name, value in children if name != "D"})


AxisName = tuple[str, tuple[int, int] | None]


class ShardyValue(NamedTuple):
    """A Shardy sharding, whose mesh is named but defined elsewhere."""

    mesh: str
    dims: list[list[AxisName]]
    options: dict[str, list[AxisName]]


def on_mesh(mesh: Mesh, dims: list[list[AxisName]], options: dict[str, list[AxisName]]) -> Sharding:
    def resolve(names: list[AxisName]) -> tuple[Axis, ...]:
        return tuple(mesh.axis(*name) for name in names)

    manual, unreduced, replicated = (resolve(options.get(key, [])) for key in ("manual=", "unreduced=", "replicated="))
    named = MeshAxes(mesh, tuple(map(resolve, dims)), manual, unreduced)
    mesh.arranged([*(axis for dim in named.dims or () for axis in dim), *manual, *unreduced], replicated)
    return sharding_on_axes(named)


class _Devices(_Shapes):
    def iota(self, children: Children) -> DeviceOrder:
        dims = _numbers(children[0])
        order = _numbers(children[1]) if len(children) > 1 else (0,)
        if (len(children) > 1) != (len(dims) > 1):
            raise _at(children[0], "T(...) is required after two or more sizes, and not allowed after one")
        if sorted(order) != list(range(len(dims))):
            message = f"T({joined(order)}) is not a permutation of {len(dims)} dimensions"
            is_in_range = len(order) == len(dims) and set(order) <= set(range(len(dims)))
            raise PhraseError(message, children[-1].start_pos, tolerated=is_in_range)
        if min(dims) < 1 or len(dims) > limits.RANK:
            raise _at(children[0], f"[{shortened(joined(dims))}] is not an arrangement of devices")
        step = Transpose(dims, order)
        return DeviceOrder(prod(dims), steps=() if step.moves_nothing else (step,))

    def listed_order(self, children: Children) -> DeviceOrder:
        ids = _numbers(children[0])
        if sorted(ids) != list(range(len(ids))):
            raise _at(children[0], f"a mesh's device_ids must hold each of 0 to {len(ids) - 1} once")
        if list(ids) == sorted(ids):
            raise _at(children[0], "device_ids in ascending order must be left out")
        return DeviceOrder.of(ids)

    def mesh_axis(self, children: Children) -> tuple[str, int]:
        return unquote(children[0].value), int(children[1])

    def mesh(self, children: Children) -> Mesh:
        order = children.pop() if children and isinstance(children[-1], DeviceOrder) else None
        return Mesh.of(children, order)

    def axis(self, children: Children) -> AxisName | None:
        if children[0].type == "OPEN":
            return None
        part = (int(children[1]), int(children[2])) if len(children) > 1 else None
        return unquote(children[0].value), part

    def axes(self, children: Children) -> list[AxisName]:
        if None in children[:-1]:
            raise PhraseError("? can only come last among a dimension's axes")
        return [child for child in children if child]

    def listed_groups(self, children: Children) -> ReplicaGroups:
        if children[0] and isinstance(children[0][0], int):
            raise PhraseError("groups are a list of lists, as in {{0,1},{2,3}}")
        return ReplicaGroups.of(children[0])

    def iota_groups(self, children: Children) -> ReplicaGroups:
        grid, order = _numbers(children[0]), children[1]
        if len(grid) != 2 or min(grid) < 1:
            raise _at(children[0], "expected [number of groups, size of each]")
        if prod(grid) != order.size:
            raise _at(children[0], f"{grid[0]} groups of {grid[1]} take {prod(grid)} ids, but there are {order.size}")
        return ReplicaGroups(order=order, size=grid[1])

    def mesh_groups(self, children: Children) -> ReplicaGroups:
        mesh, names = children
        return ReplicaGroups.along(mesh, [mesh.axis(*name) for name in names])

    def tuple_sharding(self, children: Children) -> Sharding:
        return Sharding.of_tuple(self._nested("single_sharding", child) for child in children)

    def part(self, children: Children) -> tuple[str, Children]:
        if children[0].type == "ARRAY":
            return "tile", [self._nested("array", children[0])]
        if children[0].type == "METADATA":
            _check_metadata(children[1:])
        return children[0].value, children[1:]

    def single_sharding(self, children: Children) -> Sharding:
        parts = dict(children)
        tag = next((f"{key} {int(parts[key][0])}" for key in ("shard_as", "shard_like") if key in parts), "")
        if "shard_as" in parts and "shard_like" in parts:
            raise PhraseError("a sharding takes shard_as or shard_like, but not both")
        for word in ("replicated", "maximal", "manual", "unknown", "unreduced"):
            if word in parts:
                if "devices=" in parts or ("device=" in parts) != (word == "maximal"):
                    takes = "one device, as in {maximal device=0}" if word == "maximal" else "no devices"
                    raise PhraseError(f"a {word} sharding takes {takes}")
                whole = Sharding.on_device(int(parts["device="][0])) if word == "maximal" else Sharding(Placement(word))
                return replace(whole, tag=tag)
        if "devices=" not in parts:
            raise PhraseError("expected replicated, maximal, manual or devices=[...]")
        tile = parts.get("tile", [None])[0]
        return replace(_tiled(parts), tag=tag, tile_shape=tile if isinstance(tile, ArrayShape) else None)

    def dimension_axes(self, children: Children) -> list[list[AxisName]]:
        return children

    def whole_mesh(self, children: Children) -> tuple[str, list[AxisName] | None]:
        return children[0].rstrip("="), children[-1] if isinstance(children[-1], list) else None

    def named_option(self, children: Children) -> tuple[str, Any]:
        if children[0].type == "METADATA":
            _check_metadata(children[1:])
        return children[0].value, children[-1]

    def named_sharding(self, children: Children) -> Sharding:
        mesh, body, *options = children
        if isinstance(body, list):
            return on_mesh(mesh, body, dict(options))
        word, names = body
        some = tuple(mesh.axis(*name) for name in names or ())
        return Sharding(Placement(word), named=MeshAxes(mesh, unreduced=some))

    def maximal_mesh(self, children: Children) -> Sharding:
        return Sharding.on_device(int(children[0]))

    def shardy_mesh(self, children: Children) -> tuple[str, Mesh]:
        name, *axes = children
        order = DeviceOrder.of(_numbers(axes.pop())) if axes and isinstance(axes[-1], Token) else None
        return name.value, Mesh.of(axes, order)

    def shardy_meshes(self, children: Children) -> dict[str, Mesh]:
        return dict(children)

    def shardy_value(self, children: Children) -> ShardyValue:
        return ShardyValue(children[0].value, children[1], dict(children[2:]))

    def shardy(self, children: Children) -> tuple[ShardyValue, ...]:
        return tuple(children)


def _tiled(parts: dict[str, Children]) -> Sharding:
    written, order = parts["devices="]
    if isinstance(order, Token):
        order = DeviceOrder.of(_numbers(order))
        if order.size == 1:
            raise _at(written, "a tiled sharding needs two or more devices; use {maximal device=N}")
    words = parts.get("last_tile_dims=", [["replicated"] * ("last_tile_dim_replicate" in parts)])[0]
    grid = _numbers(written)
    rank = len(grid) - len(words)
    if rank < 0 or not set(words) <= {"replicated", "manual", "unreduced", "maximal"}:
        raise _at(written, "last_tile_dims names the last dimensions of the grid: replicated, manual or unreduced")
    return sharding_on_grid(grid[:rank], list(zip(map(Placement, words), grid[rank:], strict=True)), order)


_METADATA_FIELDS = {
    **dict.fromkeys("op_type op_name source_file deduplicated_name scheduling_name metadata_payload".split(), str),
    **dict.fromkeys("source_line source_end_line source_column source_end_column stack_frame_id".split(), int),
    "profile_type": tuple,
    "preserve_layout": Token,  # dropped in 2025
}
_WINDOW_FIELDS = ("size", "stride", "pad", "lhs_dilate", "rhs_dilate", "rhs_reversal")
_SIZES = re.compile(r"-?[0-9]{1,20}|[0-9]{1,20}(?:x[0-9]{1,20})++")
_WINDOW_PADDING = re.compile(r"-?[0-9]{1,20}_-?[0-9]{1,20}(?:x-?[0-9]{1,20}_-?[0-9]{1,20})*+")


def _check_metadata(records: list[dict[str, Any]]) -> None:
    for record in records:
        for key, value in record.items():
            if key not in _METADATA_FIELDS:
                hint = did_you_mean(key, _METADATA_FIELDS)
                raise PhraseError(f"metadata has no field {key}" + (hint and f"; {hint}"), unknown=True)
            if type(value) is not _METADATA_FIELDS[key]:
                kind = {str: "a string", int: "an integer"}.get(_METADATA_FIELDS[key], "something else")
                raise PhraseError(f"{key} takes {kind}")


class Origin(NamedTuple):
    positions: tuple[ShapeIndex, ...] | None  # of its leaves; None for a synthetic call


class _Records(_Devices):
    def entry(self, children: Children) -> tuple[Token, Any]:
        """Strings, integers and lists become values. Any other atom stays a token."""
        key, value = children
        if isinstance(value, Token):
            if value.type == "STRING":
                value = unquote(value.value)
            elif value.type == "INTS":
                value = _integers(value)
            elif _SIZES.fullmatch(value):
                value = tuple(map(int, value.split("x"))) if "x" in value else int(value)
        return key, value

    def record(self, children: Children) -> dict[str, Any]:
        record = {}
        for key, value in children:
            if key[:-1] in record:
                raise _at(key, f"{key[:-1]} is given twice")
            record[key[:-1]] = value
        return record

    def metadata(self, children: Children) -> Any:
        _check_metadata(children)
        return children[0]

    def window(self, children: Children) -> Window:
        columns: dict[str, Any] = {}
        for key, value in children[0].items():
            if key not in _WINDOW_FIELDS:
                raise PhraseError(f"a window has no field {key}; it has {', '.join(_WINDOW_FIELDS)}")
            if key == "pad" and isinstance(value, Token) and _WINDOW_PADDING.fullmatch(value):
                columns[key] = [tuple(map(int, part.split("_"))) for part in value.split("x")]
            elif key != "pad" and isinstance(value, int | tuple):
                columns[key] = (value,) if isinstance(value, int) else value
            else:
                raise PhraseError(f"{key} takes a value such as {'1_1x0_2' if key == 'pad' else '3x3'}")
        rank = len(columns.get("size", ()))
        for key, column in columns.items():
            if len(column) != rank:
                raise PhraseError(f"{key} has {plural(len(column), 'entry', 'entries')}, but size has {rank}")
        defaults = (1, 1, (0, 0), 1, 1, 0)
        rows = zip(*(columns.get(k, [d] * rank) for k, d in zip(_WINDOW_FIELDS, defaults, strict=True)), strict=True)
        return tuple(
            WindowDimension(size, stride, pad[0], pad[1], base, dilation, flipped == 1)
            for size, stride, pad, base, dilation, flipped in rows
        )

    def domain_entry(self, children: Children) -> tuple[Token, Any]:
        key, value = children
        return key, unquote(value.value) if value.type == "STRING" else self._nested("sharding", value)

    def domain(self, children: Children) -> dict[str, Any]:
        domain = self.record(children)
        if domain.get("kind") != "sharding" or sorted(domain) != ["entry", "exit", "kind"]:
            raise PhraseError('expected {kind="sharding", entry=..., exit=...}')
        return domain

    def raw(self, children: Children) -> str:
        return "{" + "".join(children) + "}"

    inner_raw = raw

    def dictionary_entry(self, children: Children) -> tuple[str, str]:
        return children[0][:-1], children[1]

    def dictionary(self, children: Children) -> dict[str, str]:
        return dict(children)

    def origin_leaf(self, children: Children) -> None:
        return None

    def origin_tree(self, children: Children) -> list[ShapeIndex]:
        if children == [None]:
            return [()]
        return [(position, *index) for position, child in enumerate(children) for index in child]

    def origin(self, children: Children) -> Origin:
        return Origin(tuple(children[0]))

    def synthetic_origin(self, children: Children) -> Origin:
        return Origin(None)

    def _unread(self, children: Children) -> bool:
        """Checked for syntax and printed back as written, but of no use to any analysis."""
        return True

    debugging = debugged = _unread

    def recovery(self, children: Children) -> tuple[str, ...]:
        """The text of each module in the table."""
        return tuple(unquote(child.value) for child in children if child)


class Meaning(_Records):
    """Literals come out as tokens, lists (braces) and tuples, for `literals.py` to judge."""

    def literal_list(self, children: Children) -> Children:
        return children

    def literal_tuple(self, children: Children) -> tuple[Any, ...]:
        return tuple(children)

    def _last(self, children: Children) -> Any:
        return children[-1]

    constant = shaped_literal = _last

    def typed_literal(self, children: Children) -> tuple[Shape, Any]:
        return self._nested("array", children[0]), children[1]

    def typed_tuple(self, children: Children) -> tuple[Shape, Any]:
        return TupleShape(tuple(shape for shape, _ in children)), tuple(tree for _, tree in children)
