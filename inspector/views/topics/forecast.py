"""The collectives that a module's shardings imply, by our own partitioner, and how an edit changes them."""

from collections import Counter
from collections.abc import Hashable
from functools import cache
from typing import NamedTuple

from inspector.analysis.collectives.cause import Cause
from inspector.analysis.collectives.causes.forecast import forecast_cause
from inspector.analysis.collectives.collectives import Collective, Traffic, step_bytes, total_of
from inspector.analysis.collectives.forecast import bytes_of_all_devices, kind_name, moved_name
from inspector.analysis.outline.parts import Part
from inspector.base.errors import HloError
from inspector.base.formatting import dot_separated, format_bytes, plural, sentence
from inspector.index.devices.sharded_arrays import partition_spec
from inspector.ir.module import Site
from inspector.ir.tiling import Tiling
from inspector.program.alike_names import folded_name, without_numbers
from inspector.program.ops import Op
from inspector.program.sources import short_source
from inspector.session.document import Document
from inspector.sharding.grids import sharding_from
from inspector.views.report import Hint, JsonObject, Report, site_data
from inspector.views.table import BYTES, COUNT, Column, Row, Subject, Table, group_by, lazily, row_figures
from inspector.views.topics.narrowing import instructions_of

_COLUMNS = (Column("collective"), Column("runs", COUNT), Column("per device", BYTES), Column("cause", optional=1))


class _Entry(NamedTuple):
    collective: Collective
    op: Op
    what: str
    before: str | None
    after: str | None

    @property
    def device_bytes(self) -> int:
        return step_bytes(self.collective)


def _entries(forecast: Traffic) -> list[_Entry]:
    @cache
    def spec(tiling: Tiling | None) -> str | None:
        """As HLO writes it, if it has no `PartitionSpec`."""
        if tiling is None:
            return None
        sharding = sharding_from(tiling._replace(manual=()), forecast.mesh.devices.size)
        return partition_spec(sharding, forecast.mesh) or str(sharding)

    def entry(collective: Collective, op: Op) -> _Entry:
        tilings = (op.operands[0].tiling, op.results[0].tiling) if op.exchange else (None, None)
        return _Entry(collective, op, moved_name(op), *map(spec, tilings))

    return [entry(collective, collective.op) for collective in forecast.collectives if collective.op]


def _heading(entry: _Entry, what: str, others: int = 0) -> str:
    collective = entry.collective
    axes = "irregular groups" if collective.axes is None else ",".join(collective.axes)
    heading = f"{kind_name(collective)} of {what} over {axes}"
    return f"{heading} +{others:,}" if others else heading


def _group_key(entry: _Entry) -> Hashable:
    one = entry.collective
    names = without_numbers(entry.what), without_numbers(one.scope or "")
    return kind_name(one), one.axes, one.bytes_sent, entry.before, entry.after, names, one.phase, one.source


def _details(group: list[_Entry]) -> list[str]:
    """Returns how the sharding changes, and where in the model."""
    first = group[0]
    shardings = f"{first.before} → {first.after}" if first.before else ""
    if shardings and first.collective.opcode in ("all-reduce", "reduce-scatter"):
        shardings = f"partial {shardings}"
    source = short_source(first.op.call.scopes.index, first.collective.source)
    scope = folded_name({entry.collective.scope or "" for entry in group})
    return list(filter(None, [shardings, dot_separated(scope, first.collective.phase, source)]))


def forecast_table(forecast: Traffic, *, is_folded: bool = True, title: str = "") -> Table:
    """Returns a row for each group of alike collectives, the most bytes first."""

    def row(group: list[_Entry]) -> Row:
        first = group[0].collective
        heading = _heading(group[0], folded_name({entry.what for entry in group}), len(group) - 1)
        is_known = all(entry.collective.executions is not None for entry in group)
        runs = sum(entry.collective.runs.times for entry in group) if is_known else None
        cause = forecast_cause(first)
        cells = [heading, runs, sum(entry.device_bytes for entry in group), cause.kind]
        members = lazily(group, member)
        return Row(cells, first.site, notes=_details(group), members=members, source=first.source, why=cause.text)

    def member(entry: _Entry) -> Subject:
        one = entry.collective
        figures = row_figures(_COLUMNS[1:], [one.executions, entry.device_bytes])
        notes = [sentence(forecast_cause(one).text), *_details([entry])]
        return Subject(_heading(entry, entry.what), figures, one.source, one.site, notes=notes)

    groups = group_by(_entries(forecast), _group_key if is_folded else id, lambda entry: entry.device_bytes)
    return Table(_COLUMNS, lazily(groups, row), title=title, is_digest=True, is_main=True)


def cause_data(cause: Cause) -> JsonObject:
    return {"kind": cause.kind, "source": cause.source, "text": cause.text}


def forecast_data(forecast: Traffic) -> list[JsonObject]:
    def data(entry: _Entry) -> JsonObject:
        collective = entry.collective
        return site_data(collective.site) | {
            "kind": kind_name(collective),
            "axes": collective.axes,
            "group_size": collective.group_size,
            "bytes": collective.bytes_sent,
            "total_bytes": bytes_of_all_devices(collective),
            "executions": collective.executions,
            "what": entry.what,
            "shape": entry.op.operands[0].shape.plain,
            "before": entry.before,
            "after": entry.after,
            "source": collective.source,
            "scope": collective.scope,
            "phase": collective.phase,
            "cause": cause_data(forecast_cause(collective)),
        }

    return list(map(data, _entries(forecast)))


def _amount(forecast: Traffic) -> str:
    total = total_of(forecast.collectives)
    return f"{'at least ' if total.at_least else ''}{format_bytes(total.bytes_sent)}"


def forecast_line(forecast: Traffic) -> str:
    if not forecast.collectives:
        return "no collective"
    return f"{plural(len(forecast.collectives), 'collective')}; {_amount(forecast)} per device; mesh {forecast.mesh}"


def has_unnamed_axes(forecast: Traffic) -> bool:
    return bool(forecast.collectives) and not forecast.is_named


def _changes_table(before: Traffic, after: Traffic) -> Table:
    sizes: list[Counter[str]] = [Counter(), Counter()]
    sites: dict[str, Site] = {}
    for forecast, by_heading in zip((before, after), sizes):
        for entry in _entries(forecast):
            heading = _heading(entry, entry.what)
            by_heading[heading] += entry.device_bytes
            if forecast is after:
                sites.setdefault(heading, entry.collective.site)
    old, new = sizes
    changed = sorted((name for name in old | new if old[name] != new[name]), key=lambda n: -abs(new[n] - old[n]))
    rows = [
        Row([name, old[name], new[name]], sites.get(name), "warning" if new[name] > old[name] else "good")
        for name in changed
    ]
    return Table([Column("changed by your edits"), Column("before", BYTES), Column("after", BYTES)], rows, is_main=True)


def _changes(unedited: Document | None, forecast: Traffic) -> Report:
    if unedited is None:
        return Report()
    try:
        before = unedited.forecast
    except HloError:
        return Report()
    return Report(
        lines=[f"Your edits: {_amount(before)} → {_amount(forecast)} per device"],
        tables=[_changes_table(before, forecast)],
    )


def forecast_report(
    document: Document, part: Part | None = None, *, is_folded: bool = True, unedited: Document | None = None
) -> Report:
    """Returns the forecast for the module or a part, or why there is none. Any change since `unedited` is first."""
    try:
        forecast = document.forecast
    except HloError as error:
        reason = str(error)
        return Report([f"No forecast of its traffic: {reason}"], data=lambda: _data(None, reason))
    changes = _changes(None if part else unedited, forecast)
    where = ""
    if part:
        own = instructions_of(part)
        forecast = forecast._replace(collectives=[one for one in forecast.collectives if one.site.instruction in own])
        where = f" in {part.path}"
    return Report(
        lines=[*changes.lines, f"Forecast (ours, not XLA's){where}: {forecast_line(forecast)}"],
        hints=[Hint.AXES_CAN_BE_NAMED] if has_unnamed_axes(forecast) else [],
        tables=[*changes.tables, forecast_table(forecast, is_folded=is_folded)],
        data=lambda: _data(forecast_data(forecast), None),
    )


def _data(collectives: list[JsonObject] | None, reason: str | None) -> JsonObject:
    return {"forecast": collectives, "no_forecast": reason}
