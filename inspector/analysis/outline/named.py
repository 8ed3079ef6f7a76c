"""Parts that the user named: scopes, with those that differ only by a number folded into one."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from math import prod
from typing import NamedTuple

from inspector.analysis.outline.items import EnclosingLoop, Item
from inspector.analysis.outline.operations import grouped, matmul_arrays
from inspector.analysis.outline.parts import Draft
from inspector.analysis.outline.structure import structure_drafts
from inspector.base.formatting import id_ranges
from inspector.program.op_name import Scope

_NUMBERED = re.compile(r"(.*?)([_. -]?)([0-9]{1,9})([^0-9]*+)", re.DOTALL)  # around the last number
_MOSTLY = 0.9


class _Numbered(NamedTuple):
    stem: str
    separator: str
    number: int | None
    ending: str


def _numbered(name: str) -> _Numbered:
    found = _NUMBERED.fullmatch(name)
    if not found:
        return _Numbered(stem=name, separator="", number=None, ending="")
    return _Numbered(stem=found[1], separator=found[2], number=int(found[3]), ending=found[4])


def _stem(name: str) -> str:
    parts = _numbered(name)
    return parts.stem + parts.ending


def adopt_loop_plumbing(items: Sequence[Item]) -> None:
    """Where a loop's matmuls are all in one scope, such as `layers`, what steps through them belongs there too."""
    inner: dict[EnclosingLoop, set[str]] = {}
    for item in items:
        if item.matmul and item.loops:
            loop = item.loops[-1]
            inner.setdefault(loop, set()).update(item.scope[len(loop.scope) :][:1] or [""])
    only = {loop: names.pop() for loop, names in inner.items() if len(names) == 1 and "" not in names}
    for item in items:
        if item.loops and item.loops[-1] in only and item.scope == item.loops[-1].scope:
            item.scope = (*item.scope, only[item.loops[-1]])


def _alike(by_name: dict[str, list[Item]]) -> Iterator[list[str]]:
    """Those whose largest matmuls have one size, or that have none and about as many instructions.

    Flops would not do: the first layer has no gradient of its input, and the last may be partly dead code.
    """
    by_size: dict[int, list[str]] = {}
    for name, items in by_name.items():
        sizes = (array.elements for item in items if item.matmul for array in matmul_arrays(item.matmul.inst))
        by_size.setdefault(max(sizes, default=0), []).append(name)
    run: list[str] = []
    for name in sorted(by_size.pop(0, ()), key=lambda name: len(by_name[name])):
        if run and len(by_name[name]) > 2 * len(by_name[run[0]]):
            yield run
            run = []
        run.append(name)
    yield from filter(None, (run, *by_size.values()))


def _folded_name(names: Sequence[str]) -> str:
    """For example `layer_{0-31}`. Keras gives the first of a kind no number."""
    parts = list(map(_numbered, names))
    model = next(part for part in parts if part.number is not None)
    numbers = id_ranges({part.number or 0 for part in parts}, 4).replace(" ", "")
    return f"{model.stem}{model.separator}{{{numbers}}}{model.ending}"


def _folded(by_name: dict[str, list[Item]], depth: int) -> Iterator[tuple[str, int, list[Item]]]:
    """The scopes of one stem as parts: each with its name, how many it folds, and its items."""
    if len(by_name) == 1:
        yield from ((name, 1, items) for name, items in by_name.items())
        return
    every_item = [item for items in by_name.values() for item in items]
    names_by_parent = Counter(parent for parent, _ in {(item.scope[:depth], item.scope[depth]) for item in every_item})
    if max(names_by_parent.values()) == 1:  # each folded parent has one, numbered throughout
        yield _stem(next(iter(by_name))), 1, every_item
        return
    for names in _alike(by_name):
        items = [item for name in names for item in by_name[name]]
        # Two leaves, such as a gate's `wi_0` and `wi_1`, say more by their names.
        if len(names) > 2 or (len(names) == 2 and any(len(item.scope) > depth + 1 for item in items)):
            per_parent = Counter(parent for parent, _ in {(item.scope[:depth], item.scope[depth]) for item in items})
            yield _folded_name(names), max(per_parent.values()), items
        else:
            yield from ((name, 1, by_name[name]) for name in names)


def _shared_trips(items: Sequence[Item], depth: int) -> tuple[int | None, ...]:
    """The trip counts of the loops that hold nearly all the work of a scope at `depth`, outermost first.

    A loop written in the scope itself is told on the scope inside it, if there is just one.
    """
    weights = [(item, item.flops) for item in items if item.flops] or [(item, item.bytes_accessed) for item in items]
    inner = {item.scope[depth : depth + 1] for item, weight in weights if weight}
    deepest = depth - 1 if len(inner) == 1 and inner != {()} else depth
    shares: Counter[tuple[int | None, ...]] = Counter()
    for alike in grouped(weights, lambda pair: id(pair[0].loops)).values():  # the items of a call share their loops
        trips = tuple([loop.trips for loop in alike[0][0].loops if len(loop.scope) <= deepest])
        shares[trips] += sum(weight for _, weight in alike)
    needed = shares.total() * (1 if weights[0][0].flops else _MOSTLY)
    shared: list[int | None] = []
    inside = list(shares.items())
    while inside := [(trips, share) for trips, share in inside if share and len(trips) > len(shared)]:
        by_count = grouped(inside, lambda pair: pair[0][len(shared)])
        most = [count for count, alike in by_count.items() if sum(share for _, share in alike) >= needed]
        if not most:
            break
        inside = by_count[most[0]]
        shared.append(most[0])
    return tuple(shared)


def _product(counts: Sequence[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return prod(known) if len(known) == len(counts) else None


def scope_drafts(
    items: Sequence[Item], copies: Mapping[Scope, int], depth: int = 0, loops: int = 0, repeats: int = 1
) -> list[Draft]:
    """The children of a scope at `depth` that is inside that many `loops`, and folds that many `repeats`.

    `copies` has the scopes that stand for several layers though their names have no numbers.
    """
    by_name = grouped(items, lambda item: item.scope[depth] if len(item.scope) > depth else "")
    own = by_name.pop("", [])
    by_stem: dict[str, dict[str, list[Item]]] = {}
    for name, members in by_name.items():
        by_stem.setdefault(_stem(name), {})[name] = members
    drafts = structure_drafts(own, loops, repeats, in_detail=False)
    for same_stem in by_stem.values():
        for name, count, members in _folded(same_stem, depth):
            scope = members[0].scope
            count *= max(1, copies.get(scope[: depth + 1], 1) // copies.get(scope[:depth], 1))
            trips = _shared_trips(members, depth + 1)
            draft = Draft(name, repeats=_product([count, *trips[loops:]]), is_scope=True, copies=count)
            if any(len(item.scope) > depth + 1 for item in members):
                children = scope_drafts(members, copies, depth + 1, max(loops, len(trips)), repeats * count)
                drafts.append(draft._replace(children=children))
            else:
                drafts.append(draft._replace(items=members))
    return drafts
