"""The nodes of an outline."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, NamedTuple

from inspector.analysis.outline.items import Item
from inspector.index.module_index import ModuleIndex
from inspector.ir.module import Instruction, Site
from inspector.program.op_name import Phase
from inspector.program.scopes import scopes_of
from inspector.text.frames import is_telling
from inspector.text.metadata import source_line

OTHER = "other operations"


class Draft(NamedTuple):
    """A part before its figures are added up. It has items or children, and never both."""

    name: str
    items: Sequence[Item] = ()
    children: Sequence["Draft"] = ()
    repeats: int | None = 1
    is_scope: bool = False
    copies: int = 1


@dataclass(frozen=True, kw_only=True, eq=False)
class Part:
    """A scope, a loop, a repeated block, or a kind of operation. Its figures are the sums of its children's."""

    name: str
    path: str
    repeats: int | None  # a trip count, or how many alike blocks were folded; None for a loop of unknown length
    is_scope: bool  # whether its name is the user's
    copies: int = field(repr=False)  # `repeats` without the trips of loops
    instructions: int
    matmul_flops: int  # these are over one run of the module, with every repeat
    attention_flops: int
    bytes_accessed: int
    bytes_sent: int
    seconds: float | None  # with each operation at its bound and nothing overlapped; None without a chip
    predicted_seconds: float | None  # its share of the step's predicted time; None without a chip
    measured_seconds: float | None  # self times, with each transfer's wait; None without a profile
    source: str | None  # the user's line of its costliest instruction
    children: tuple["Part", ...] = field(repr=False)
    site: Site = field(repr=False)  # its costliest instruction
    members: tuple[Instruction, ...] = field(repr=False)  # of a leaf
    _items: Sequence[Item] = field(repr=False)

    @property
    def flops(self) -> int:
        return self.matmul_flops + self.attention_flops

    @property
    def label(self) -> str:
        """Its name where its parent is not shown. A place in a list of layers says nothing without the list."""
        return self.name if any(map(str.isalpha, self.name)) else "/".join(self.path.split("/")[-2:])

    def walk(self) -> Iterator["Part"]:
        """Itself and all below it, parents first."""
        yield self
        for child in self.children:
            yield from child.walk()

    def items(self) -> list[Item]:
        """Those of all the leaves below it."""
        return [item for part in self.walk() for item in part._items]


_COST = attrgetter("measured_seconds", "flops", "bytes_sent", "bytes_accessed")


def _items_in(draft: Draft) -> list[Item]:
    items = list(draft.items)
    for child in draft.children:
        items += _items_in(child)
    return items


def _start(draft: Draft) -> tuple[int, tuple[int, ...]]:
    """Orders parts as the model runs. Compilers move light work about, so matmuls tell best, or else heavy work."""
    items = _items_in(draft)
    if with_flops := [item.order for item in items if item.flops]:
        return 0, min(with_flops)
    if draft.is_scope:
        forward = [item for item in items if item.phase is Phase.FORWARD]
        return 0, max(forward or items, key=attrgetter("bytes_accessed")).order
    return (2, ()) if draft.name == OTHER else (1, min(item.order for item in items))


def _paths(parent: str, drafts: Sequence[Draft]) -> Iterator[str]:
    seen: Counter[str] = Counter()
    for draft in drafts:
        seen[draft.name] += 1
        name = draft.name if seen[draft.name] == 1 else f"{draft.name} #{seen[draft.name]}"
        yield f"{parent}/{name}" if parent else name


def finished(index: ModuleIndex, draft: Draft, has_seconds: bool, path: str = "") -> Part:
    drafts = sorted(draft.children, key=_start)
    children = tuple(finished(index, one, has_seconds, at) for one, at in zip(drafts, _paths(path, drafts)))
    parts: Sequence[Item | Part] = children or draft.items
    costliest = max(parts, key=_COST)
    if isinstance(costliest, Part):
        site, source = costliest.site, costliest.source
    else:
        site = index.site(costliest.inst)
        frame = source_line(index.module, scopes_of(index).naming(costliest.inst))
        source = str(frame) if frame and draft.name != OTHER and is_telling(frame) else None

    def total(figure: str) -> Any:
        return sum(map(attrgetter(figure), parts))

    return Part(
        name=draft.name,
        path=path,
        repeats=draft.repeats,
        is_scope=draft.is_scope,
        copies=draft.copies,
        instructions=total("instructions"),
        matmul_flops=total("matmul_flops"),
        attention_flops=total("attention_flops"),
        bytes_accessed=total("bytes_accessed"),
        bytes_sent=total("bytes_sent"),
        seconds=total("seconds") if has_seconds else None,
        predicted_seconds=total("predicted_seconds") if has_seconds else None,
        measured_seconds=total("measured_seconds") if index.measured else None,
        source=source,
        children=children,
        site=site,
        members=tuple([item.inst for item in draft.items if item.instructions]),
        _items=draft.items,
    )
