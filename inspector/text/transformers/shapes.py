"""Shapes and their layouts."""

import re
from dataclasses import replace
from itertools import chain
from typing import Any

from lark import Token

from inspector.base import limits
from inspector.base.formatting import plural, shortened
from inspector.base.lazy_pattern import lazy_pattern
from inspector.ir.element_types import ELEMENT_TYPES, Kind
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
    TupleShape,
)
from inspector.text.transformers.primitives import (
    Children,
    Contradiction,
    PhraseError,
    Values,
    contradiction_at,
    error_at,
    numbers_in,
    require_short_numbers,
)

_ARRAY_IN_RUN = lazy_pattern(r"[a-z](?:[^,\[{]*+(?:\[[^\]]*+\]|\{[^}]*+\}))++")
_FIELD_DIGITS = 18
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


def _unreadable(element: str, parts: dict[str, Token], problem: str) -> AtomShape:
    text = f"{element}[{parts.get('DIMS', '')}]{parts.get('LAYOUT', '')}"
    return AtomShape(text, known=False, problem=problem)


class Shapes(Values):
    def nested_array(self, children: Children) -> Any:
        return self._nested("array", children[0])

    def elements(self, children: Children) -> Children:
        run = children[0]
        if not isinstance(run, Token):
            return children
        shapes = []
        known: dict[str, Shape] = {}
        for part in _ARRAY_IN_RUN.finditer(run):
            text = part[0]
            if text not in known:
                known[text] = self._nested("array", run, part)
            shapes.append(known[text])
        return shapes

    def shapes(self, children: Children) -> tuple[Shape, ...]:
        return tuple(chain.from_iterable(children))

    def tuple_shape(self, children: Children) -> Shape:
        return TupleShape(self.shapes(children))

    def buffer_shape(self, children: Children) -> Shape:
        if isinstance(children[0], AtomShape) and children[0].problem:
            return replace(children[0], plain=f"b({children[0]})")
        if not isinstance(children[0], ArrayShape):
            raise PhraseError("a buffer holds one array")
        return BufferShape(children[0])

    def signature(self, children: Children) -> ProgramShape:
        if not isinstance(children[0], TupleShape):
            raise PhraseError("the parameters go in parentheses")
        return ProgramShape(children[0].elements, children[1])

    def array(self, children: Children) -> Shape:
        name = children[0].value
        parts = {child.type: child for child in children[1:]}
        sizes = [size.strip() for size in parts["DIMS"].split(",")] if "DIMS" in parts else []
        if name in ("token", "opaque"):
            if sizes:
                raise error_at(parts["DIMS"], f"{name}[] has no dimensions")
            return TOKEN if name == "token" else OPAQUE
        if name not in ELEMENT_TYPES:
            return _unreadable(name, parts, f"there is no element type {shortened(name)}")
        if len(sizes) > limits.RANK:
            raise Contradiction(f"a rank of {len(sizes)} is past the limit of {limits.RANK}")
        try:
            layout = self._nested("layout", parts["LAYOUT"]) if "LAYOUT" in parts else None
        except PhraseError as error:
            in_fields = ":" in parts["LAYOUT"][: error.offset - parts["LAYOUT"].start_pos]
            if isinstance(error, Contradiction) or not in_fields:
                raise
            return _unreadable(name, parts, f"in a layout, {error}")  # the field may change the array's size
        if layout is not None and len(layout.minor_to_major) != len(sizes):
            count = plural(len(layout.minor_to_major), "dimension")
            raise contradiction_at(parts["LAYOUT"], f"the layout lists {count}, but the array has {len(sizes)}")
        dims = tuple([UNBOUNDED if size == "?" else int(size.lstrip("<=")) for size in sizes])
        dynamic = tuple([axis for axis, size in enumerate(sizes) if size[0] == "<"])
        if layout == Layout(()):
            layout = None
        return ArrayShape(ELEMENT_TYPES[name], dims, written_layout=layout, dynamic=dynamic)

    def field(self, children: Children) -> tuple[Token, Any]:
        name, *arguments = children
        if name == "P":
            raise contradiction_at(name, "a layout can no longer have a physical shape")
        if name not in _LAYOUT_FIELDS:
            raise error_at(name, f"there is no field {shortened(name)}")
        texts = [argument[1:-1] for argument in arguments]
        repeats = len(texts) > 1 and name not in ("T", "SC")
        if repeats or not all(re.fullmatch(_LAYOUT_FIELDS[name][1], text) for text in texts):
            require_short_numbers("".join(arguments), _FIELD_DIGITS, arguments[0].start_pos)
            raise error_at(name, f"{name}{shortened(''.join(arguments), 30)} is not a layout field")
        if name == "T":
            return name, tuple(numbers_in(text.replace("*", str(MERGED))) for text in texts)
        if name == "SC":
            splits = (text.split(":") for text in texts)
            return name, tuple((int(axis), numbers_in(points)) for axis, points in splits)
        if name in ("#", "*"):
            element = ELEMENT_TYPES.get(texts[0].strip())
            if element is None or element.kind is not Kind.UNSIGNED:
                raise contradiction_at(name, "an index or pointer type must be unsigned")
            return name, element.name
        return name, None if name == "D" else int(texts[0])

    def layout(self, children: Children) -> Layout:
        order = numbers_in(children.pop(0)) if children and isinstance(children[0], Token) else ()
        expected = iter(_LAYOUT_FIELDS)
        for name, _ in children:
            if name not in expected:
                raise contradiction_at(name, f"layout fields come once each, in the order {' '.join(_LAYOUT_FIELDS)}")
        return Layout(order, **{_LAYOUT_FIELDS[name][0]: value for name, value in children if name != "D"})
