"""Names that differ only in their numbers, such as those of a model's layers."""

import re
from collections.abc import Iterable
from itertools import takewhile

_NUMBER = re.compile(r"([0-9]++)")
_WORD = re.compile(r"([^\W_]++)")


def without_numbers(name: str) -> str:
    """The same for all names that are alike."""
    return _NUMBER.sub("0", name)


def folded_name(alike: Iterable[str]) -> str:
    """One name for them all, with a star for each number or word that varies: `layer_*/wi_0`, `mlp.*.kernel`."""
    names = set(alike)
    varying = _NUMBER if len(set(map(without_numbers, names))) == 1 else _WORD
    spellings = [varying.split(name) for name in names]
    pieces = [parts[0] if len(set(parts)) == 1 else None for parts in zip(*spellings)]
    if len(set(map(len, spellings))) > 1:  # only their beginnings line up
        pieces = [*takewhile(lambda piece: piece is not None, pieces), None]
    return "".join("*" if piece is None else piece for piece in pieces)


def ending(text: str, width: int) -> str:
    """Shortened at the front, since the end of a path says most."""
    return text if len(text) <= width else f"…{text[1 - width :]}"
