"""Constants: checking a literal against its shape, and reading its values."""

import re
from collections.abc import Iterator, Sequence

from inspector.base.errors import HloError
from inspector.base.formatting import plural, shortened
from inspector.base.lazy_pattern import lazy_pattern
from inspector.ir.element_types import ElementType, Kind
from inspector.ir.shape import ArrayShape, Shape, TupleShape
from inspector.text.phrases import parse_phrase
from inspector.text.transformers import Braces, Elided, LiteralTree, Row
from inspector.text.transformers.primitives import Atom, PhraseError, require_short_numbers

Number = int | float | complex

_INTEGER = r"-?[0-9]{1,40}+"
_FLOAT = r"-?(?:(?:[0-9]++\.?+[0-9]*+|(?<=-)\.[0-9]++)(?:[eE][+-]?[0-9]++)?+|inf|nan(?:\(0x[0-9a-fA-F]++\))?+)"
_SPELLING = {Kind.PRED: rf"true|false|{_INTEGER}", Kind.SIGNED: _INTEGER, Kind.UNSIGNED: _INTEGER}
_PLAIN_SCALAR = lazy_pattern(r"[-+.0-9a-z]++")
_ROW_CHUNK = 1 << 20  # characters of a row handled at once

# Where rounding to the type stops giving a finite value, and the bits of its mantissa.
_FLOAT_LIMITS = {
    "f16": (65520.0, 10),
    "bf16": (2.0**128 - 2.0**119, 7),
    "f32": (2.0**128 - 2.0**103, 23),
    "f64": (float("inf"), 52),
    "f8e3m4": (15.75, 4),
    "f8e4m3": (248.0, 3),
    "f8e4m3fn": (464.00000000000006, 0),
    "f8e4m3fnuz": (248.0, 0),
    "f8e4m3b11fnuz": (31.0, 0),
    "f8e5m2": (61440.0, 2),
    "f8e5m2fnuz": (61440.0, 0),
    "f8e8m0fnu": (1.5 * 2.0**127, 0),
}


def is_elided(literal: str) -> bool:
    """Whether the printer left the values out, and wrote `{...}`."""
    return "..." in literal


def _floats(words: Sequence[str], element: ElementType) -> list[float]:
    limit, mantissa = _FLOAT_LIMITS.get(element.name, (float("inf"), 0))
    values = [float(word.partition("(")[0]) for word in words]
    for word, value in zip(words, values, strict=True):
        if not -limit < value < limit:
            if word[-1] == ")" and not 0 < int(word.partition("(")[2][:-1], 16) < 1 << mantissa:
                raise HloError(f"{shortened(word, 30)} is not a NaN of {element}")
            if "n" not in word:
                raise HloError(f"{shortened(word, 30)} is out of range for {element}")
    return values


def _scalars(text: str, element: ElementType) -> Sequence[Number]:
    """The values in `text`, which are separated by commas or spaces."""
    spelling = _SPELLING.get(element.kind, _FLOAT)
    end = re.match(rf"(?:[\s,]*+(?:{spelling})(?![^\s,]))*+[\s,]*+", text, re.ASCII)
    if end and end.end() < len(text):
        found = re.split(r"[\s,]", text[end.end() : end.end() + 40])[0]
        require_short_numbers(text[end.end() :].partition(",")[0])
        message = f"'{found}' is not a value of type {element}"
        if re.fullmatch(rf"true|false|{_FLOAT}", found):  # a familiar value, of another type
            raise HloError(message)
        raise PhraseError(message)
    words = text.replace(",", " ").split()
    if element.kind is Kind.FLOAT:
        return _floats(words, element)
    if element.kind is Kind.PRED:
        return [word == "true" or (word != "false" and int(word) != 0) for word in words]
    values = list(map(int, words))
    low = -(1 << element.bits - 1) if element.kind is Kind.SIGNED else 0
    high = low + (1 << element.bits) - 1
    if element.bits == 64:  # XLA reads these as 64 bits of either sign
        low, high = -(1 << 63), (1 << 64) - 1
    for value in (min(values, default=0), max(values, default=0)):
        if not low <= value <= high:
            raise HloError(f"{value} is out of range for {element}")
    return values


def _scalar(tree: LiteralTree, element: ElementType) -> Number:
    if element.kind is Kind.COMPLEX:
        if not isinstance(tree, tuple) or len(tree) != 2:
            raise HloError("a complex value is written (real, imaginary)")
        return complex(*(_scalar(part, element.real_component) for part in tree))
    if not isinstance(tree, Atom):
        raise HloError(f"expected one value of type {element}, but found brackets")
    return _scalars(tree, element)[0]


def _row(text: str, element: ElementType) -> Iterator[Sequence[Number]]:
    if element.kind is Kind.COMPLEX and text.strip(", \t\r\n"):
        raise HloError("a complex value is written (real, imaginary)")
    start = 0
    while start < len(text):
        end = text.find(",", start + _ROW_CHUNK) + 1 or len(text)
        yield _scalars(text[start:end], element.real_component)
        start = end


def _runs(tree: LiteralTree, shape: ArrayShape, axis: int = 0) -> Iterator[Sequence[Number]]:
    """The values in row-major order, some at a time."""
    if axis == shape.rank:
        yield [_scalar(tree, shape.element)]
        return
    count = 0
    if isinstance(tree, Braces):
        count = len(tree.items)
        for child in tree.items:
            yield from _runs(child, shape, axis + 1)
    elif isinstance(tree, Elided):
        if axis:
            raise HloError("{...} can only stand for a whole array")
        return
    elif isinstance(tree, Row):
        for run in _row(tree, shape.element):
            count += len(run)
            yield run
        if count and axis + 1 < shape.rank:
            raise HloError(f"{shape.plain} needs {shape.rank} levels of braces")
    else:
        raise HloError(f"{shape.plain} needs {plural(shape.rank, 'level')} of braces")
    if count != shape.dims[axis]:
        entries = plural(count, "entry", "entries")
        raise HloError(f"dimension {axis} of {shape.plain} has size {shape.dims[axis]}, but the literal has {entries}")


def _array_trees(tree: LiteralTree, shape: Shape) -> Iterator[tuple[LiteralTree, ArrayShape]]:
    if isinstance(shape, TupleShape):
        if not isinstance(tree, tuple) or len(tree) != len(shape.elements):
            raise HloError(f"expected a tuple of {plural(len(shape.elements), 'literal')}")
        for child, element in zip(tree, shape.elements, strict=True):
            yield from _array_trees(child, element)
    elif isinstance(shape, ArrayShape):
        yield tree, shape
    else:
        raise HloError(f"a constant cannot be {shape.plain}")


def _is_bare(tree: LiteralTree, shape: ArrayShape) -> bool:
    """XLA takes one value without braces for a whole array, and fills in only the first element."""
    return bool(shape.dims) and isinstance(tree, Atom)


def check_literal_tree(tree: LiteralTree, shape: Shape) -> None:
    for part, array in _array_trees(tree, shape):
        if _is_bare(part, array) and array.elements:
            _scalar(part, array.element)
        else:
            for _ in _runs(part, array):
                pass


def check_literal(text: str, shape: Shape) -> None:
    """Raises `HloError` unless `text` spells a value of `shape`: a `PhraseError` if it cannot even be read."""
    if _PLAIN_SCALAR.fullmatch(text):  # nearly every constant, and one token to the grammar
        check_literal_tree(Atom(text), shape)
    elif not (isinstance(shape, TupleShape) and text == "{...}"):  # as every tuple is printed
        check_literal_tree(parse_phrase("constant", text), shape)


def literal_values(text: str, shape: Shape) -> list[list[Number]]:
    """The row-major values of each array in `shape`. Raises `HloError` if any is not given."""
    if is_elided(text):
        raise HloError("its values were left out when the module was printed")
    parts = _array_trees(parse_phrase("constant", text), shape)
    return [[value for run in _runs(tree, array) for value in run] for tree, array in parts]
