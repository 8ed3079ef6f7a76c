"""The plain phrases: numbers, words, lists and aliases, and the error that any phrase may raise."""

import re
from collections.abc import Callable
from math import isinf
from typing import Any

from lark import Token

from inspector.base import limits
from inspector.base.errors import HloError
from inspector.base.formatting import shortened
from inspector.base.lazy_pattern import lazy_pattern
from inspector.ir.aliases import Alias, AliasKind, Donor
from inspector.ir.window import DimensionLabels, Padding, Range
from inspector.text.strings import STRING, unquote

Children = list[Any]


class Atom(str):
    """A value written without quotes. It stands in for Lark's token, which can be changed."""

    __slots__ = ()


class PhraseError(HloError):
    def __init__(self, message: str, offset: int = 0, unknown: bool = False, tolerated: bool = False) -> None:
        super().__init__(message)
        self.offset = offset
        self.unknown = unknown  # well formed, with a word that may be newer than this release
        self.tolerated = tolerated  # XLA reads it, though it means nothing


class Contradiction(PhraseError):
    """A phrase that was understood and cannot be right. Any other `PhraseError` may be a spelling newer than ours."""


def contradiction_at(token: Token, message: str) -> Contradiction:
    return Contradiction(message, token.start_pos or 0)


def require_short_numbers(text: str, digits: int = limits.DIGITS, offset: int = 0) -> None:
    """Raises `Contradiction` if `text`, which starts at `offset` and could not be read, has too long an integer."""
    for found in re.finditer(rf"{STRING}|([0-9]++)", text):
        if found[1] and len(found[1]) > digits:
            message = f"a number of {len(found[1]):,} digits is past the limit of {digits}"
            raise Contradiction(message, offset + found.start())


def error_at(token: Token, message: str, unknown: bool = False) -> PhraseError:
    return PhraseError(message, token.start_pos or 0, unknown)


def numbers_in(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split(","))) if text.strip() else ()


def braced_numbers(braced: str) -> tuple[int, ...]:
    return numbers_in(braced[1:-1])


class Values:
    def __init__(self, nested: Callable[..., Any]) -> None:
        self._nested = nested

    def integer(self, children: Children) -> int:
        value = int(children[0])
        if not -(1 << 63) <= value < 1 << 64:
            raise contradiction_at(children[0], f"{value} does not fit in 64 bits")
        return value

    def number(self, children: Children) -> float:
        try:
            value = float(children[0].replace("_", "!"))
        except ValueError:
            raise error_at(children[0], f"expected a number, but found '{shortened(children[0], 20)}'") from None
        if isinf(value) and "inf" not in children[0]:
            raise contradiction_at(children[0], f"{shortened(children[0], 20)} is out of range for f64")
        return value

    def boolean(self, children: Children) -> bool:
        return self.booleans(children)[0]

    def booleans(self, children: Children) -> tuple[bool, ...]:
        words = "".join(children).replace(",", " ").split()
        if odd := next((word for word in words if word not in ("true", "false")), None):
            raise error_at(children[0], f"expected true or false, but found '{shortened(odd, 20)}'")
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
        return braced_numbers(children[0])

    def _all(self, children: Children) -> tuple[Any, ...]:
        return tuple(children)

    lists = ranges = donors = _all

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
                raise Contradiction(f"the labels {part} must have each of {letters}{digits} once")
        return labels

    def aliases(self, children: Children) -> tuple[Alias, ...]:
        aliases = []
        for found in _ALIAS_IN_RUN.finditer("".join(children)):
            output, parameter, index, word = found.groups("")
            if not (kind := _ALIAS_KINDS.get(word.lower())):
                raise PhraseError("an alias is may-alias or must-alias", children[0].start_pos + found.start(4))
            aliases.append(Alias(numbers_in(output), int(parameter), numbers_in(index), kind))
        return tuple(aliases)

    def donor(self, children: Children) -> Donor:
        return Donor(int(children[0]), braced_numbers(children[1]))


_ALIAS_IN_RUN = lazy_pattern(r"\{([^{}]*+)\}[\s:(]++(-?[0-9]++)(?:[\s,]++\{([^{}]*+)\}[\s,]*+([\w.-]*+)\s*+\))?")
_ALIAS_KINDS = {
    "": AliasKind.MAY,
    "user": AliasKind.USER,
    "system": AliasKind.SYSTEM,
    **{k.value: k for k in AliasKind},
}
