"""What an edit changed for the user, by scope and line: collectives, flops, peak memory and advice."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeVar

from inspector.advice.registry import Advice
from inspector.analysis.collectives.causes import Cause, CauseKind, cause_of
from inspector.analysis.collectives.collectives import Collective, total_of
from inspector.analysis.cost.op_work import matmul_runs, whole_work
from inspector.analysis.memory.contents import Content, contents_of
from inspector.base.errors import HloError
from inspector.base.formatting import format_bytes, format_flops, plural
from inspector.ir.module import Instruction, Site
from inspector.program.alike_names import folded_name, without_numbers
from inspector.program.scopes import place_of
from inspector.program.sources import short_source
from inspector.session.document import Document
from inspector.text.metadata import source_line
from inspector.views.topics.advice import unchecked_rules
from inspector.views.topics.collectives import axes_text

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


class _Explained(NamedTuple):
    collective: Collective
    cause: Cause | None
    document: Document

    @property
    def source(self) -> str | None:
        return (self.cause and self.cause.source) or self.collective.source

    @property
    def purpose(self) -> Hashable:
        """It has no line, since an edit moves all the lines below it."""
        collective = self.collective
        return collective.opcode, axes_text(collective), _alike(collective.scope), self.cause and self.cause.kind


def _explained(document: Document, collective: Collective) -> _Explained:
    if document.verification.is_broken:
        return _Explained(collective, None, document)
    cause = cause_of(document.index, collective.site.instruction, document.load_options.mesh)
    return _Explained(collective, None if cause.kind is CauseKind.UNKNOWN else cause, document)


def _sent(members: Iterable[_Explained]) -> int:
    return total_of([member.collective for member in members]).bytes_sent


class _Group(NamedTuple):
    """Collectives of one purpose that only one of the modules has."""

    gone: list[_Explained]
    added: list[_Explained]

    @property
    def more(self) -> int:
        return len(self.added) - len(self.gone)

    @property
    def more_bytes(self) -> int:
        return _sent(self.added) - _sent(self.gone)

    @property
    def is_bounded(self) -> bool:
        return not total_of([member.collective for member in self.gone + self.added]).at_least


def _bytes_text(groups: Sequence[_Group]) -> str:
    if all(group.is_bounded for group in groups):
        return _signed(sum(group.more_bytes for group in groups), format_bytes)
    return "bytes unknown"


def _collective_difference(group: _Group) -> Difference:
    members = group.gone if group.more < 0 else group.added
    largest = max(members, key=lambda member: _sent([member]))
    what = largest.collective.opcode
    if largest.collective.axes:
        what += f" over {axes_text(largest.collective)}"
    what = f"{_signed(group.more)} {what}" if group.more else f"{len(members)} {what} changed"
    scope = _folded(member.collective.scope for member in members)
    text = _pieces(what, _bytes_text([group]), scope, short_source(largest.document.index, largest.source))
    if largest.cause:
        text += f": {largest.cause.text}"
    site = None if group.more < 0 else largest.collective.site
    growth = group.more_bytes if group.is_bounded else 0
    return Difference(topic="collectives", text=text, scope=scope, source=largest.source, site=site, growth=growth)


def _traffic(collective: Collective) -> Hashable:
    return (
        collective.opcode,
        axes_text(collective),
        collective.group_size,
        collective.result_bytes,
        collective.executions,
    )


def _collective_differences(old: Document, new: Document) -> Iterator[Difference]:
    def traffic(one: _Explained) -> Hashable:
        return _traffic(one.collective)

    # Finding causes is slow, and collectives that are as common in one module as in the other all cancel anyway.
    before, after = (Counter(map(_traffic, document.traffic.collectives)) for document in (old, new))
    changed_traffic = {key for key, _ in before.items() ^ after.items()}
    sides = [
        [_explained(document, c) for c in document.traffic.collectives if _traffic(c) in changed_traffic]
        for document in (old, new)
    ]
    gone, added = _unmatched(
        sides[0],
        sides[1],
        lambda one: (traffic(one), one.purpose, one.collective.phase, one.source),
        lambda one: (traffic(one), one.purpose, one.collective.phase),
        lambda one: (traffic(one), one.purpose),
        lambda one: (traffic(one), one.cause and one.cause.kind),
        traffic,
    )
    groups: dict[Hashable, _Group] = defaultdict(lambda: _Group([], []))
    for one in gone:
        groups[one.purpose].gone.append(one)
    for one in added:
        groups[one.purpose].added.append(one)
    changed = [group for group in groups.values() if group.more or group.more_bytes or not group.is_bounded]
    changed.sort(key=lambda group: (-abs(group.more_bytes), -group.more))
    rest = changed[_MOST_COLLECTIVES:]
    if len(rest) < 2:
        yield from map(_collective_difference, changed)
        return
    yield from map(_collective_difference, changed[:_MOST_COLLECTIVES])
    more = _signed(sum(group.more for group in rest))
    text = f"{plural(len(rest), 'smaller change')} to collectives: {more} in number, {_bytes_text(rest)}"
    is_known = all(group.is_bounded for group in rest)
    yield Difference(topic="collectives", text=text, growth=sum(group.more_bytes for group in rest) if is_known else 0)


class _Flops(NamedTuple):
    flops: int  # over the whole step
    scope: str | None
    inst: Instruction


def _matmuls(document: Document) -> list[_Flops]:
    return [_Flops(run.flops, run.place.path, run.matmul.inst) for run in matmul_runs(whole_work(document.index))]


def _flop_differences(old: Document, new: Document) -> Iterator[Difference]:
    gone, added = _unmatched(_matmuls(old), _matmuls(new), lambda one: (one.flops, one.scope), lambda one: one.flops)
    growth = Counter[str]()
    for one in added:
        growth[_alike(one.scope)] += one.flops
    for one in gone:
        growth[_alike(one.scope)] -= one.flops
    scopes = sorted((scope for scope in growth if growth[scope]), key=lambda scope: -abs(growth[scope]))
    for alike in scopes[:_MOST_SCOPES]:
        document, side = (new, added) if growth[alike] > 0 else (old, gone)
        members = [one for one in side if _alike(one.scope) == alike]
        largest = max(members, key=lambda one: one.flops).inst
        frame = source_line(document.module, largest)
        source = str(frame) if frame else None
        scope = _folded(one.scope for one in members)
        text = _pieces(
            f"{_signed(growth[alike], format_flops)} of matmuls", scope, short_source(document.index, source)
        )
        site = new.index.site(largest) if document is new else None
        yield Difference(topic="flops", text=text, scope=scope, source=source, site=site, growth=growth[alike])
    if rest := scopes[_MOST_SCOPES:]:
        flops = sum(growth[scope] for scope in rest)
        text = f"{_signed(flops, format_flops)} of matmuls in {plural(len(rest), 'other scope')}"
        yield Difference(topic="flops", text=text, growth=flops)


def _at_peak(document: Document) -> list[Content]:
    earliest = document.earliest.module if document.earliest else None
    return contents_of(document.index, earliest)[0]


def _memory_differences(old: Document, new: Document) -> Iterator[Difference]:
    before, after = (document.memory.spaces[0].peak_bytes for document in (old, new))
    if abs(after - before) <= before * _PEAK_NOISE:
        return
    text = f"{_signed(after - before, format_bytes)} of peak memory, {format_bytes(before)} → {format_bytes(after)}"
    yield Difference(topic="memory", text=text + _largest_new_holding(old, new, after - before), growth=after - before)


def _largest_new_holding(old: Document, new: Document, growth: int) -> str:
    """What the higher peak holds that the lower does not, if one argument or scope is at least half the change."""

    def holder(content: Content) -> str:
        return content.group or content.argument or content.place.path or ""

    lower, higher = (old, new) if growth > 0 else (new, old)
    held = Counter[str]()
    for content in _at_peak(higher):
        held[holder(content)] += content.buffer.bytes
    for content in _at_peak(lower):
        held[holder(content)] -= content.buffer.bytes
    for name, size in held.most_common(1):
        if name and 2 * size >= abs(growth):
            return f": at the peak, {name} holds {format_bytes(size)} {'more' if growth > 0 else 'less'}"
    return ""


class _Advised(NamedTuple):
    advice: Advice
    scope: str | None


def _advised(document: Document) -> list[_Advised]:
    return [
        _Advised(advice, place_of(document.index, advice.instructions[0]).path if advice.instructions else None)
        for advice in document.advice
    ]


def _advice_differences(old: Document, new: Document) -> Iterator[Difference]:
    gone, added = _unmatched(
        _advised(old),
        _advised(new),
        lambda one: (one.advice.rule, one.advice.message, one.advice.source),
        lambda one: (one.advice.rule, _LINE_NUMBER.sub("", one.advice.message)),
        lambda one: (one.advice.rule, without_numbers(one.advice.message), one.scope),
    )
    for label, document, other, found in (("new advice", new, old, added), ("advice gone", old, new, gone)):
        unchecked = unchecked_rules(other)
        for advice, scope in (one for one in found if one.advice.rule not in unchecked):
            heading = _pieces(label, advice.rule, short_source(document.index, advice.source))
            site = new.index.site(advice.instructions[0]) if document is new and advice.instructions else None
            yield Difference(
                topic="advice",
                text=f"{heading}: {advice.message}",
                scope=scope,
                source=advice.source,
                site=site,
                growth=1 if document is new else -1,
            )


def advice_not_compared(old: Document, new: Document) -> Iterator[str]:
    """Yields why each rule that finds something in one module could not judge the other."""
    for name, document, other in (("old", old, new), ("new", new, old)):
        found = {advice.rule for advice in other.advice}
        for rule, reason in unchecked_rules(document).items():
            if rule in found:
                yield f"in the {name} module, {reason.about([rule])}"


def why_not_compared(old: Document, new: Document) -> str:
    """Why `differences_between` has only collectives, or nothing."""
    if old.verification.is_broken or new.verification.is_broken:
        return "flops and advice are not compared, since a module has errors or is an excerpt"
    if old.awaits_partitioning != new.awaits_partitioning:
        return "flops and advice are not compared, since only one of the modules is partitioned"
    return ""


def differences_between(old: Document, new: Document) -> list[Difference]:
    """Collectives with their causes, then flops, peak memory and advice; within each, the largest first."""
    found = list(_collective_differences(old, new))
    if not why_not_compared(old, new):
        found += _flop_differences(old, new)
        with suppress(HloError):  # the estimate refuses some modules, and the totals then show it as unknown
            found += _memory_differences(old, new)
        found += _advice_differences(old, new)
    return found
