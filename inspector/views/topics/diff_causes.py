"""What an edit changed for the user, by scope and line: collectives, flops, peak memory and advice."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeVar

from inspector.base.errors import HloError
from inspector.base.formatting import format_bytes, format_flops, plural
from inspector.ir.module import Site
from inspector.program.alike_names import folded_name, without_numbers
from inspector.program.sources import short_source
from inspector.session.document import Document
from inspector.text.metadata import source_line
from inspector.views.topics.diff_sides import Explained, Side, explained_collectives, held_at_peak

Item = TypeVar("Item")

_MOST_COLLECTIVES = 6
_MOST_SCOPES = 3
_PEAK_NOISE = 0.01  # any edit reorders the schedule, which moves the peak a little
_LINE_NUMBER = re.compile(r":[0-9]++")


@dataclass(frozen=True, kw_only=True)
class Difference:
    topic: Literal["collectives", "flops", "memory", "advice"]
    text: str
    scope: str | None = None
    source: str | None = None  # `file:line`; in the old program for what is gone
    site: Site | None = None  # in the new module
    growth: int = 0  # positive for a loss and negative for a gain; 0 if that cannot be told


def _unmatched(
    old: Sequence[Item], new: Sequence[Item], *keys: Callable[[Item], Hashable]
) -> tuple[list[Item], list[Item]]:
    """What is left of each side after equal items cancel, by each key in turn."""

    def without(items: Sequence[Item], others: Sequence[Item], key: Callable[[Item], Hashable]) -> list[Item]:
        available = Counter(map(key, others))
        left = []
        for item in items:
            available[key(item)] -= 1
            if available[key(item)] < 0:
                left.append(item)
        return left

    for key in keys:
        old, new = without(old, new, key), without(new, old, key)
    return list(old), list(new)


def _signed(amount: int, text_of: Callable[[int], str] = str) -> str:
    return ("-" if amount < 0 else "+") + text_of(abs(amount))


def _pieces(*pieces: str | None) -> str:
    return ", ".join(filter(None, pieces))


def _alike(scope: str | None) -> str:
    return without_numbers(scope or "")


def _folded(scopes: Iterable[str | None]) -> str | None:
    return folded_name(scope or "" for scope in scopes) or None


def _purpose(one: Explained) -> Hashable:
    """It has no line, since an edit moves all the lines below it."""
    return one.opcode, one.axes, _alike(one.scope), one.cause and one.cause.kind


def _sent(members: Iterable[Explained]) -> int:
    return sum(member.total.bytes_sent for member in members)


class _Group(NamedTuple):
    """Collectives of one purpose that only one of the modules has."""

    gone: list[Explained]
    added: list[Explained]

    @property
    def more(self) -> int:
        return len(self.added) - len(self.gone)

    @property
    def more_bytes(self) -> int:
        return _sent(self.added) - _sent(self.gone)

    @property
    def is_bounded(self) -> bool:
        return not any(member.total.at_least for member in self.gone + self.added)


def _bytes_text(groups: Sequence[_Group]) -> str:
    if all(group.is_bounded for group in groups):
        return _signed(sum(group.more_bytes for group in groups), format_bytes)
    return "bytes unknown"


def _collective_difference(old: Side, new: Side, group: _Group) -> Difference:
    side, members = (old, group.gone) if group.more < 0 else (new, group.added)
    largest = max(members, key=lambda member: member.total.bytes_sent)
    what = f"{largest.opcode} over {largest.axes}" if largest.has_axes else largest.opcode
    what = f"{_signed(group.more)} {what}" if group.more else f"{len(members)} {what} changed"
    scope = _folded(member.scope for member in members)
    text = _pieces(what, _bytes_text([group]), scope, short_source(side.document.index, largest.source))
    if largest.cause:
        text += f": {largest.cause.text}"
    site = new.site(largest.name) if side is new else None
    growth = group.more_bytes if group.is_bounded else 0
    return Difference(topic="collectives", text=text, scope=scope, source=largest.source, site=site, growth=growth)


def _collective_differences(old: Side, new: Side) -> Iterator[Difference]:
    # Finding causes is slow, and collectives that are as common in one module as in the other all cancel anyway.
    changed_traffic = {key for key, _ in old.totals().traffic.items() ^ new.totals().traffic.items()}
    before, after = (side.worker.start(explained_collectives, changed_traffic) for side in (old, new))
    gone, added = _unmatched(
        before(),
        after(),
        lambda one: (one.traffic, _purpose(one), one.phase, one.source),
        lambda one: (one.traffic, _purpose(one), one.phase),
        lambda one: (one.traffic, _purpose(one)),
        lambda one: (one.traffic, one.cause and one.cause.kind),
        lambda one: one.traffic,
    )
    groups: dict[Hashable, _Group] = defaultdict(lambda: _Group([], []))
    for one in gone:
        groups[_purpose(one)].gone.append(one)
    for one in added:
        groups[_purpose(one)].added.append(one)
    changed = [group for group in groups.values() if group.more or group.more_bytes or not group.is_bounded]
    changed.sort(key=lambda group: (-abs(group.more_bytes), -group.more))
    shown = changed if len(changed) < _MOST_COLLECTIVES + 2 else changed[:_MOST_COLLECTIVES]
    yield from (_collective_difference(old, new, group) for group in shown)
    if not (rest := changed[len(shown) :]):
        return
    more = _signed(sum(group.more for group in rest))
    text = f"{plural(len(rest), 'smaller change')} to collectives: {more} in number, {_bytes_text(rest)}"
    is_known = all(group.is_bounded for group in rest)
    yield Difference(topic="collectives", text=text, growth=sum(group.more_bytes for group in rest) if is_known else 0)


def _flop_differences(old: Side, new: Side) -> Iterator[Difference]:
    gone, added = _unmatched(old.matmuls(), new.matmuls(), lambda one: (one.flops, one.scope), lambda one: one.flops)
    growth = Counter[str]()
    for one in added:
        growth[_alike(one.scope)] += one.flops
    for one in gone:
        growth[_alike(one.scope)] -= one.flops
    scopes = sorted((scope for scope in growth if growth[scope]), key=lambda scope: -abs(growth[scope]))
    for alike in scopes[:_MOST_SCOPES]:
        side, unmatched = (new, added) if growth[alike] > 0 else (old, gone)
        members = [one for one in unmatched if _alike(one.scope) == alike]
        document = side.document
        largest = document.site_named(*max(members, key=lambda one: one.flops).name)
        frame = source_line(document.module, largest.instruction)
        source = str(frame) if frame else None
        scope = _folded(one.scope for one in members)
        text = _pieces(
            f"{_signed(growth[alike], format_flops)} of matmuls", scope, short_source(document.index, source)
        )
        site = largest if side is new else None
        yield Difference(topic="flops", text=text, scope=scope, source=source, site=site, growth=growth[alike])
    if rest := scopes[_MOST_SCOPES:]:
        flops = sum(growth[scope] for scope in rest)
        text = f"{_signed(flops, format_flops)} of matmuls in {plural(len(rest), 'other scope')}"
        yield Difference(topic="flops", text=text, growth=flops)


def reserved_by_both(old: Side, new: Side) -> tuple[int, int] | None:
    """Returns XLA's own totals of memory, if both modules have one."""
    before, after = old.totals().reserved_bytes, new.totals().reserved_bytes
    return None if before is None or after is None else (before, after)


def _memory_differences(old: Side, new: Side) -> Iterator[Difference]:
    reserved = reserved_by_both(old, new)
    before, after = reserved or [side.totals().figures["peak_bytes"] for side in (old, new)]
    if before is None or after is None or abs(after - before) <= before * _PEAK_NOISE:
        return
    what = "memory that XLA reserves" if reserved else "peak memory"
    text = f"{_signed(after - before, format_bytes)} of {what}, {format_bytes(before)} → {format_bytes(after)}"
    yield Difference(topic="memory", text=text + _largest_new_holding(old, new, after - before), growth=after - before)


def _largest_new_holding(old: Side, new: Side, growth: int) -> str:
    """What the higher peak holds that the lower does not, if one argument or scope is at least half the change."""
    lower, higher = (side.worker.start(held_at_peak) for side in ((old, new) if growth > 0 else (new, old)))
    held = higher()
    held.subtract(lower())
    for name, size in held.most_common(1):
        if name and 2 * size >= abs(growth):
            return f": at the peak, {name} holds {format_bytes(size)} {'more' if growth > 0 else 'less'}"
    return ""


def _advice_differences(old: Side, new: Side) -> Iterator[Difference]:
    gone, added = _unmatched(
        old.advice(),
        new.advice(),
        lambda one: (one.rule, one.message, one.source),
        lambda one: (one.rule, _LINE_NUMBER.sub("", one.message)),
        lambda one: (one.rule, without_numbers(one.message), one.scope),
    )
    for label, side, other, found in (("new advice", new, old, added), ("advice gone", old, new, gone)):
        for advice in (one for one in found if one.rule not in other.unchecked_rules()):
            heading = _pieces(label, advice.rule, short_source(side.document.index, advice.source))
            yield Difference(
                topic="advice",
                text=f"{heading}: {advice.message}",
                scope=advice.scope,
                source=advice.source,
                site=new.site(advice.name) if side is new and advice.name else None,
                growth=1 if side is new else -1,
            )


def advice_not_compared(old: Side, new: Side) -> Iterator[str]:
    """Yields why each rule that finds something in one module could not judge the other."""
    for name, side, other in (("old", old, new), ("new", new, old)):
        found = {advice.rule for advice in other.advice()}
        for rule, reason in side.unchecked_rules().items():
            if rule in found:
                yield f"in the {name} module, {reason.about([rule])}"


def why_not_compared(old: Document, new: Document) -> str:
    """Why `differences_between` has only collectives, or nothing."""
    if old.verification.is_broken or new.verification.is_broken:
        return "flops and advice are not compared, since a module has errors or is an excerpt"
    if old.awaits_partitioning != new.awaits_partitioning:
        return "flops and advice are not compared, since only one of the modules is partitioned"
    return ""


def differences_between(old: Side, new: Side) -> list[Difference]:
    """Collectives with their causes, then flops, peak memory and advice; within each, the largest first."""
    found = list(_collective_differences(old, new))
    if not why_not_compared(old.document, new.document):
        found += _flop_differences(old, new)
        with suppress(HloError):  # the estimate refuses some modules
            found += _memory_differences(old, new)
        found += _advice_differences(old, new)
    return found
