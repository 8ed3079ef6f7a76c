"""Names that differ only in their numbers, such as those of a model's layers."""

import re
from collections.abc import Iterable

_NUMBER = re.compile(r"([0-9]++)")


def without_numbers(name: str) -> str:
    """The same for all names that are alike."""
    return _NUMBER.sub("0", name)


def folded_name(alike: Iterable[str]) -> str:
    """One name for them all, with a star for each number that varies: `layer_*/wi_0`."""
    spellings = [_NUMBER.split(name) for name in set(alike)]
    return "".join(parts[0] if len(set(parts)) == 1 else "*" for parts in zip(*spellings))


def ending(text: str, width: int) -> str:
    """Shortened at the front, since the end of a path says most."""
    return text if len(text) <= width else f"…{text[1 - width :]}"
