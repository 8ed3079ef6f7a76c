"""Names that differ only in their numbers, such as those of a model's layers."""

import re
from collections.abc import Iterable, Sequence
from itertools import accumulate, takewhile
from typing import TypeVar

Level = TypeVar("Level")

_NUMBER = re.compile(r"([0-9]++)")
_WORD = re.compile(r"([^\W_]++)")
_BRACKET = re.compile(r"[][]")


def without_numbers(name: str) -> str:
    """The same for all names that are alike."""
    return _NUMBER.sub("0", name)


def shared_start(paths: Iterable[Sequence[Level]]) -> tuple[Level, ...]:
    """Returns the levels that all the paths begin with."""
    return tuple(level[0] for level in takewhile(lambda level: len(set(level)) == 1, zip(*paths)))


def outside_brackets(name: str) -> list[int]:
    """The result has each position, in order, at which the name can be cut without leaving a bracket open."""
    depths = accumulate(((letter in "[{") - (letter in "]}") for letter in name), initial=0)
    return [at for at, depth in enumerate(depths) if depth <= 0]


def _common_beginning(columns: Sequence[set[str]]) -> str:
    """The result ends in a star for all that follows the first difference other than a number."""
    start = ""
    for parts in columns:
        if len(parts) > 1 and not all(part.isdigit() for part in parts):
            break
        start += min(parts) if len(parts) == 1 else "*"
    whole = outside_brackets(start)[-1]
    return f"{start[:whole]}[*]*" if whole < len(start) else f"{start.rstrip('*')}*"


def folded_name(alike: Iterable[str]) -> str:
    """One name for them all, with a star for each number or word that varies: `layer_*/wi_0`, `mlp.*.kernel`."""
    names = set(alike)
    if len(names) == 1:
        return names.pop()
    varying = _NUMBER if len(set(map(without_numbers, names))) == 1 else _WORD
    spellings = [varying.split(name) for name in names]
    columns = [set(parts) for parts in zip(*spellings)]
    brackets_differ = any(len(parts) > 1 and _BRACKET.search("".join(parts)) for parts in columns)
    if brackets_differ or len(set(map(len, spellings))) > 1:
        return _common_beginning(columns)
    return "".join(min(parts) if len(parts) == 1 else "*" for parts in columns)


def beginning(text: str, width: int) -> str:
    """Returns the text shortened at its end: before a bracket, or else with the bracket closed after the dots."""
    if len(text) <= width:
        return text
    at = outside_brackets(text[: width - 1])[-1]
    if at >= min(width // 2, width - 1):
        return f"{text[:at]}…"
    kept = text[: max(at + 1, width - 2)]
    inner = outside_brackets(kept[at + 1 :])[-1]
    return f"{kept[: at + 1 + inner]}…{']' if text[at] == '[' else '}'}"


def ending(text: str, width: int) -> str:
    """Returns the text shortened at the front, since the end of a path says most, and between brackets if it can be."""
    if len(text) <= width:
        return text
    least = len(text) + 1 - width
    return f"…{text[next((at for at in outside_brackets(text) if least <= at < len(text)), least) :]}"
