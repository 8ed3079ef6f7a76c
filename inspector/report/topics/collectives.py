"""What is communicated: totals first, and then each collective."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from inspector.analysis.caveats import traffic_caveats
from inspector.analysis.communication.collectives import Collective, Total, Traffic, total_of
from inspector.analysis.model.sources import short_source
from inspector.ir.formatting import format_bytes, plural, sentence, shortened
from inspector.report.render.columns import BYTES, COUNT, Cell, Column
from inspector.report.render.model import (
    Hint,
    JsonObject,
    Report,
    Row,
    Table,
    lazily,
)
from inspector.session.document import Document
from inspector.text.metadata import metadata_of

_JSON_KEYS = (
    "computation instruction opcode group_size axes result_bytes bytes_sent executions conditional source".split()
)


def axes_text(collective: Collective) -> str:
    if collective.between_slices:
        return "between slices"
    return "irregular" if collective.axes is None else ",".join(collective.axes) or "none"


class _Group(NamedTuple):
    name: str
    total: Total
    members: list[Collective]


def _heaviest_first(collectives: list[Collective]) -> list[Collective]:
    return sorted(collectives, key=lambda collective: -collective.runs.times * (collective.bytes_sent or 0))


def _grouped(collectives: list[Collective], key: Callable[[Collective], str]) -> list[_Group]:
    """The most bytes first, in the groups and within each."""
    by_name: dict[str, list[Collective]] = {}
    for collective in _heaviest_first(collectives):
        by_name.setdefault(key(collective), []).append(collective)
    groups = [_Group(name, total_of(members), members) for name, members in by_name.items()]
    return sorted(groups, key=lambda group: -group.total.bytes_sent)


def sent_text(total: Total) -> str:
    return f"each device sends {total.bound}{format_bytes(total.bytes_sent)}"


def traffic_line(traffic: Traffic) -> str:
    return f"{plural(len(traffic.collectives), 'collective')}; {sent_text(total_of(traffic.collectives))}"


def _origin(collective: Collective) -> str:
    """A dump without source lines often still has the scope."""
    return collective.source or metadata_of(collective.site.instruction).op_name or "unknown"


def _hidden_behind(collective: Collective) -> str:
    if collective.overlap is None:
        return "unknown"
    count, written = collective.overlap
    return f"{plural(count, 'op')}, {format_bytes(written)}" if count else "nothing"


def _data(collective: Collective) -> JsonObject:
    return {key: getattr(collective, key) for key in _JSON_KEYS} | {
        "shape": collective.shape.plain,
        "between_slices": collective.between_slices,
        "overlap": collective.overlap and collective.overlap._asdict(),
    }


def _has_unnamed_axes(traffic: Traffic) -> bool:
    return bool(traffic.collectives and traffic.mesh.axes) and not traffic.is_named


def _notes(document: Document) -> Iterator[str]:
    traffic = document.traffic
    if traffic.collectives:
        yield f"{traffic_line(traffic)} by the ring model"
        if traffic.is_named:
            yield f"Mesh {traffic.mesh}"
    if _has_unnamed_axes(traffic):
        yield f"Mesh {traffic.mesh}, recovered from the groups"
    yield from map(sentence, traffic_caveats(document.index, traffic))


def _totals_table(document: Document, title: str, groups: list[_Group]) -> Table:
    def row(group: _Group) -> Row:
        name, total, members = group
        if title == "source" and members[0].source:
            name = short_source(document.index, name)
        if len(name) > 60:
            name = f"…{name[-59:]}"  # the end of a path says most
        cells: list[Cell] = [name, len(members), total.executions, total.result_bytes, total.bytes_sent, total.bound]
        return Row(cells, members[0].site)

    columns = [
        Column(f"by {title}"),
        Column("count", COUNT),
        Column("runs", COUNT),
        Column("results", BYTES),
        Column("sent", BYTES),
        Column(""),
    ]
    return Table(columns, lazily(groups, row))


def _collectives_table(document: Document) -> Table:
    is_scheduled = document.module.is_scheduled

    def row(collective: Collective) -> Row:
        cells: list[Cell] = [
            collective.instruction,
            collective.opcode,
            shortened(collective.shape.plain, 32),
            collective.group_size,
            axes_text(collective),
            collective.bytes_sent,
            collective.executions,
        ]
        if is_scheduled:
            cells.append(_hidden_behind(collective))
        is_exposed = collective.overlap is not None and not collective.overlap.instructions
        origin = short_source(document.index, collective.source) or _origin(collective)
        return Row([*cells, origin], collective.site, "warning" if is_exposed else "")

    columns = [
        Column("instruction"),
        Column("kind"),
        Column("shape"),
        Column("group", COUNT),
        Column("axes"),
        Column("sent", BYTES),
        Column("runs", COUNT),
    ]
    if is_scheduled:
        columns.append(Column("overlaps with"))
    return Table(
        [*columns, Column("source")],
        lazily(_heaviest_first(document.traffic.collectives), row),
        empty="The module has no collective, and no send between devices.",
    )


def collectives_report(document: Document) -> Report:
    collectives = document.traffic.collectives
    totals = {
        "kind": _grouped(collectives, lambda collective: collective.opcode),
        "axes": _grouped(collectives, axes_text),
        "source": _grouped(collectives, _origin),
    }
    return Report(
        lines=list(_notes(document)),
        hints=[Hint.AXES_CAN_BE_NAMED] if _has_unnamed_axes(document.traffic) else [],
        tables=[
            *(_totals_table(document, title, groups) for title, groups in totals.items()),
            _collectives_table(document),
        ],
        data=lambda: {
            "mesh": {axis.name: axis.size for axis in document.traffic.mesh.axes},
            "collectives": list(map(_data, collectives)),
            "caveats": list(traffic_caveats(document.index, document.traffic)),
            "total": total_of(collectives)._asdict(),
            **{
                f"by_{title}": [{title: name, **total._asdict()} for name, total, _ in groups]
                for title, groups in totals.items()
            },
        },
    )
