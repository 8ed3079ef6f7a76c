"""Finding instructions: by pattern and field, or by a few letters of a name."""

import re
from collections.abc import Callable, Sequence
from heapq import nsmallest

from inspector.ir.errors import HloError
from inspector.ir.module import Module, Site
from inspector.text.metadata import metadata_of, python_stack

_FIELDS: dict[str, Callable[[Module, Site], str]] = {
    "op": lambda module, site: site.instruction.opcode,
    "name": lambda module, site: site.instruction.name,
    "shape": lambda module, site: str(site.instruction.shape),
    "sharding": lambda module, site: site.instruction.attributes.text_of("sharding") or "",
    "source": lambda module, site: " ".join(map(str, python_stack(module, site.instruction))),
    "scope": lambda module, site: metadata_of(site.instruction).op_name,
    "in": lambda module, site: site.computation.name,
}
_TERM = re.compile(rf"(?:^|\s)({'|'.join(_FIELDS)}):(\S*)")
SEARCH_HINT = f"a regular expression, or {' '.join(f'{field}:' for field in _FIELDS)}"


def _matcher(pattern: str) -> Callable[[str], object]:
    """Shapes are full of brackets, so the very text matches too. Capitals make case count."""
    try:
        search = re.compile(pattern, 0 if pattern != pattern.lower() else re.IGNORECASE).search
    except (re.error, OverflowError, RecursionError):
        return lambda text: pattern in text
    return lambda text: pattern in text or search(text)


def search(module: Module, query: str, is_stale: Callable[[], bool] = lambda: False) -> list[Site]:
    """In the order of the text. Every field and the rest of the query must match."""
    tests = [(_FIELDS[field], _matcher(pattern)) for field, pattern in _TERM.findall(query)]
    if rest := _TERM.sub("", query).strip():
        tests.append((lambda module, site: module.source.text[slice(*module.span_of(site))], _matcher(rest)))
    if not tests:
        return []
    found = []
    for site in module.sites():
        if is_stale():
            raise HloError("the search was replaced by a newer one")
        if all(matches(text_of(module, site)) for text_of, matches in tests):
            found.append(site)
    return found


def fuzzy(query: str, names: Sequence[str], most: int) -> list[int]:
    """The positions of the names that hold the query's letters in order, the closest first."""
    wanted = "".join(query.lower().lstrip("%").split())
    if not wanted:
        return list(range(min(most, len(names))))
    has_letters = re.compile(
        "".join(f"[^{re.escape(letter)}]*+{re.escape(letter)}" for letter in wanted), re.IGNORECASE
    ).match

    def distance(position: int) -> tuple[bool, bool, int]:
        name = names[position].lower().replace(" ", "")
        return not name.startswith(wanted), wanted not in name, len(name)

    return nsmallest(most, (position for position, name in enumerate(names) if has_letters(name)), key=distance)
