"""The order in which text defines things."""

from collections.abc import Callable, Iterable


def defined_first(ids: Iterable[int], needs: Callable[[int], Iterable[int]]) -> list[int]:
    """`ids` in their own order, except that each follows those that it needs wherever no cycle forbids it."""
    ordered = []
    seen = set()
    for first in ids:
        if first in seen:
            continue
        seen.add(first)
        if seen.issuperset(needs(first)):
            ordered.append(first)
            continue
        path = [(first, iter(needs(first)))]
        while path:
            needed = next((one for one in path[-1][1] if one not in seen), None)
            if needed is None:
                ordered.append(path.pop()[0])
            else:
                seen.add(needed)
                path.append((needed, iter(needs(needed))))
    return ordered
