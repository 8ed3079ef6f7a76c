"""A changed plan beside its base, and the collectives and buffers that explain the difference."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

from inspector.analysis.collectives.collectives import step_bytes
from inspector.analysis.collectives.forecast import kind_name, moved_name
from inspector.analysis.cost.network import axes_name
from inspector.analysis.memory.donation import argument_name
from inspector.analysis.memory.live_ranges import live_at_peak, live_ranges
from inspector.base.formatting import (
    dot_separated,
    format_bytes,
    format_flops,
    format_seconds,
    format_share,
    sentence,
)
from inspector.planning.answers import WhatIf
from inspector.planning.globs import top_name
from inspector.planning.outcome import Outcome, Working
from inspector.program.alike_names import folded_name, without_numbers
from inspector.program.sources import short_source, short_source_of
from inspector.views.report import JsonObject, Report
from inspector.views.table import BYTES, Column, Kind, Row, Table, depth_first, group_by
from inspector.views.topics.diff import verdict
from inspector.views.topics.forecast import forecast_data
from inspector.views.topics.step_time import time_parts

_MOST_DIFFERENCES = 8
_LEAST_DIFFERENCE = 0.01  # of the larger total
_FIGURE = Kind("figure", is_numeric=True)
FITS = {True: "yes", False: "no", None: "unknown"}


class _Item(NamedTuple):
    """A collective or a buffer, of the base or of the changed plan."""

    kind: str
    what: str
    scope: str
    phase: str
    source: str
    bytes: int
    is_changed: bool


class Difference(NamedTuple):
    what: str
    scope: str
    phase: str
    source: str
    base_bytes: int
    changed_bytes: int


def _collectives(working: Working, is_changed: bool) -> Iterator[_Item]:
    for one in working.traffic.collectives:
        is_argument = one.op and not one.source
        yield _Item(
            f"{kind_name(one)} over {axes_name(one)}",
            f" of {moved_name(one.op)}" if one.op and is_argument else "",
            one.scope or "",
            one.phase or "",
            short_source(working.variant.program.index, one.source),
            step_bytes(one),
            is_changed,
        )


def _buffers(working: Working, is_changed: bool) -> Iterator[_Item]:
    """Yields what XLA holds at the peak: every argument, each output with no donor, and the live temporaries."""
    timeline = live_ranges(working.partitioning.local, working.variant.donated)
    for buffer in timeline.ranges:
        if buffer.op.kind == "parameter":
            yield _Item(f"argument {top_name(argument_name(buffer.op.inst))}", "", "", "", "", buffer.bytes, is_changed)
        elif buffer in timeline.outputs and not timeline.outputs[buffer]:
            yield _Item("undonated outputs", "", "", "", "", buffer.bytes, is_changed)
    temporaries = [one for one in timeline.ranges if one.op.kind != "parameter" and one not in timeline.outputs]
    for buffer in live_at_peak([one for one in temporaries if not one.space]):
        op = buffer.op
        kind = f"result of {op.kind}" if op.exchange else "temporaries"
        source = short_source_of(timeline.program.index, op.inst)
        yield _Item(kind, "", op.place.path or "", op.phase or "", source, buffer.bytes, is_changed)


def _differences(answer: WhatIf, items_of: Callable[[Working, bool], Iterable[_Item]]) -> list[Difference]:
    """Returns the groups of alike items whose bytes change, the largest change first."""
    assert answer.base.working and answer.changed.working
    items = [*items_of(answer.base.working, False), *items_of(answer.changed.working, True)]
    found = []
    for group in group_by(items, lambda one: (one.kind, without_numbers(one.what + one.scope), one.phase, one.source)):
        sizes: Counter[bool] = Counter()
        for item in group:
            sizes[item.is_changed] += item.bytes
        first = group[0]
        what, scope = folded_name(one.what for one in group), folded_name(one.scope for one in group)
        found.append(Difference(first.kind + what, scope, first.phase, first.source, sizes[False], sizes[True]))
    least = _LEAST_DIFFERENCE * max(sum(one.base_bytes for one in found), sum(one.changed_bytes for one in found))
    found = [one for one in found if abs(one.changed_bytes - one.base_bytes) > least]
    return sorted(found, key=lambda one: -abs(one.changed_bytes - one.base_bytes))


def changed_collectives(answer: WhatIf) -> list[Difference]:
    return _differences(answer, _collectives)


def changed_buffers(answer: WhatIf) -> list[Difference]:
    return _differences(answer, _buffers)


def difference_table(title: str, differences: list[Difference], all_rows: bool) -> Table:
    rows = [
        Row(
            [one.what, one.base_bytes or "none", one.changed_bytes or "none"],
            role="warning" if one.changed_bytes > one.base_bytes else "good",
            notes=list(filter(None, [dot_separated(one.scope, one.phase, one.source)])),
        )
        for one in differences[: None if all_rows else _MOST_DIFFERENCES]
    ]
    if more := len(differences) - len(rows):
        title += f" (--all adds {more} more)"
    return Table([Column("what"), Column("base", BYTES), Column("changed", BYTES)], rows, title, "", True)


def mesh_text(mesh: Mapping[str, int]) -> str:
    """Returns the axes of more than one device."""
    return ", ".join(f"{name}={size}" for name, size in mesh.items() if size > 1) or "one device"


def ratio_text(base: float, changed: float) -> str:
    if not base or abs(changed - base) < base / 200:
        return ""
    return f"×{changed / base:.1f}" if changed >= 2 * base else f"{changed / base - 1:+.0%}".replace("-", "−")


def judged(base: float, changed: float) -> str:
    """Returns "better" or "worse" for a figure of which less is better, or nothing if it hardly changes."""
    return verdict(changed - base) if ratio_text(base, changed) or not base else ""


def work_verdict(answer: WhatIf, base: float, changed: float) -> str:
    """Returns nothing if the sizes change, since a step of another size does other work."""
    return "" if "resize" in answer.change else judged(base, changed)


def fit_verdict(answer: WhatIf) -> str:
    order = [True, None, False]
    return verdict(order.index(answer.changed.fits) - order.index(answer.base.fits))


def _comparison(answer: WhatIf) -> Iterator[Row]:
    base, changed = answer.base, answer.changed
    judged_as_work = partial(work_verdict, answer)

    def row(
        label: str,
        figures: tuple[float, float],
        text: Callable[[float], str],
        parts: tuple[Mapping[str, float], Mapping[str, float]] = ({}, {}),
        judge: Callable[[float, float], str] = judged_as_work,
    ) -> Row:
        least = max(sum(one.values()) for one in parts) / 1000
        pairs = {name: (parts[0].get(name, 0), parts[1].get(name, 0)) for name in {**parts[0], **parts[1]}}
        children = [row(name, pair, text, judge=judge) for name, pair in pairs.items() if max(pair) > least]
        cells = [label, *(text(value) if value else "none" for value in figures), ratio_text(*figures)]
        return Row(cells, role=judge(*figures), children=children)

    yield Row(["mesh", mesh_text(base.mesh), mesh_text(changed.mesh), ""])
    if base.parts and changed.parts:
        times = dict(time_parts(base.parts)), dict(time_parts(changed.parts))
        yield row("step time", (base.seconds or 0, changed.seconds or 0), format_seconds, times)
    arguments = {"arguments": base.argument_bytes}, {"arguments": changed.argument_bytes}
    yield row("peak memory", (base.peak_bytes, changed.peak_bytes), BYTES.format_number, arguments, judged)
    if base.fit:
        label = f"fits in {format_bytes(base.fit.capacity_bytes)}"
        yield Row([label, FITS[base.fits], FITS[changed.fits], ""], role=fit_verdict(answer))
    before, after = ({f"over {axes}": size for axes, size in one.bytes_sent_by_axes.items()} for one in (base, changed))
    yield row("sent", (base.bytes_sent, changed.bytes_sent), BYTES.format_number, (before, after))
    yield row("matmuls", (base.matmul_flops, changed.matmul_flops), format_flops)


def comparison_table(answer: WhatIf) -> Table:
    """Returns the totals with their parts as children, each with the role "better" or "worse" if it changes."""
    columns = [Column("each device"), Column("base", _FIGURE), Column("changed", _FIGURE), Column("", _FIGURE)]
    return Table(columns, list(_comparison(answer)), is_totals=True)


def headline(answer: WhatIf, chip: str | None) -> Iterator[str]:
    base, changed = answer.base, answer.changed
    memory = f"peaks at {format_bytes(changed.peak_bytes)}"
    if answer.change:
        memory += f" in place of {format_bytes(base.peak_bytes)}"
    if changed.seconds is None or base.seconds is None:
        yield f"A step {memory}. --chip h100, or another, adds its time and whether it fits."
        return
    was = f" in place of {format_seconds(base.seconds)}," if answer.change else ""
    yield f"On {chip}, a step takes a predicted {format_seconds(changed.seconds)}{was} and {memory}."
    if changed.fit and not changed.fits:
        yield sentence(changed.fit.text)
    elif changed.fit and changed.fit.pool_caveat:
        yield sentence(changed.fit.pool_caveat)
    work = [one.matmul_flops * one.devices for one in (base, changed)]
    if "resize" not in answer.change and work[1] > 1.05 * work[0] > 0:
        yield f"Devices repeat one another's work: together they do {format_share(work[1] / work[0] - 1)} more flops."


def outcome_data(outcome: Outcome) -> JsonObject:
    assert outcome.working
    keys = "devices mesh argument_bytes peak_bytes fits bytes_sent bytes_sent_by_axes matmul_flops seconds"
    return {key: getattr(outcome, key) for key in keys.split()} | {
        "parts": outcome.parts and vars(outcome.parts),
        "collectives": forecast_data(outcome.working.traffic),
    }


def what_if_report(answer: WhatIf, chip: str | None, all_rows: bool) -> Report:
    sent, held = changed_collectives(answer), changed_buffers(answer)
    comparison = comparison_table(answer)
    flat = [
        Row(["  " * depth + str(row.cells[0]), *row.cells[1:]], role="faint" if depth else "")
        for depth, row in depth_first(comparison.rows)
    ]
    return Report(
        lines=[*headline(answer, chip), *map(sentence, answer.caveats)],
        tables=[
            comparison._replace(rows=flat),
            difference_table("Collectives that change", sent, all_rows),
            difference_table("Memory that changes at the peak", held, all_rows),
        ],
        code=[("In JAX", answer.code)] if answer.code else [],
        data=lambda: {
            "chip": chip,
            "base": outcome_data(answer.base),
            "changed": outcome_data(answer.changed),
            "change": answer.change,
            "differences": {"collectives": [one._asdict() for one in sent], "buffers": [one._asdict() for one in held]},
            "code": answer.code,
            "caveats": answer.caveats,
        },
    )
