"""What is communicated: totals first, and then each transfer."""

from collections.abc import Callable
from typing import Any

from inspector.analysis.communication.collectives import Collective, Total, Traffic, total_of
from inspector.analysis.sharding.annotations import awaits_partitioning
from inspector.ir.formatting import format_bytes, plural, shortened
from inspector.report.render.model import Bytes, Cell, Report, Row, Table, lazily, size_cell
from inspector.session.document import Document
from inspector.text.metadata import metadata

_JSON_KEYS = (
    "computation instruction opcode group_size axes result_bytes bytes_sent executions conditional source".split()
)


def axes_text(collective: Collective) -> str:
    return "irregular" if collective.axes is None else ",".join(collective.axes) or "none"


def grouped(
    collectives: list[Collective], key: Callable[[Collective], str]
) -> list[tuple[str, Total, list[Collective]]]:
    """The most bytes first, in the groups and within each."""
    groups: dict[str, list[Collective]] = {}
    for collective in sorted(collectives, key=lambda c: -c.runs.times * (c.bytes_sent or 0)):
        groups.setdefault(key(collective), []).append(collective)
    return sorted(
        ((name, total_of(members), members) for name, members in groups.items()), key=lambda group: -group[1].bytes_sent
    )


def traffic_line(traffic: Traffic) -> str:
    total = total_of(traffic.collectives)
    return f"{plural(total.transfers, 'transfer')}; each device sends {total.bound}{format_bytes(total.bytes_sent)}"


def _origin(collective: Collective) -> str:
    """A dump without source lines often still has the scope."""
    return collective.source or metadata(collective.site.instruction).get("op_name") or "unknown"


def _hidden_behind(collective: Collective) -> str:
    if collective.overlap is None:
        return "unknown"
    count, written = collective.overlap
    return f"{plural(count, 'op')}, {format_bytes(written)}" if count else "nothing"


def _data(collective: Collective) -> dict[str, Any]:
    return {key: getattr(collective, key) for key in _JSON_KEYS} | {
        "shape": collective.shape.plain,
        "overlap": collective.overlap and collective.overlap._asdict(),
    }


def _notes(document: Document) -> list[str]:
    traffic, total = document.traffic, total_of(document.traffic.collectives)
    notes = [
        (total.transfers, f"{traffic_line(traffic)} by the ring model"),
        (total.transfers and traffic.is_named, f"Mesh {traffic.mesh}"),
        (
            total.transfers and not traffic.is_named and traffic.mesh.axes,
            f"Mesh {traffic.mesh}, recovered from the groups; --mesh data=2,model=4 names the axes",
        ),
        (total.at_least, "A trip count or a size is unknown, so totals are lower bounds: such a loop is counted once"),
        (
            any(c.conditional for c in traffic.collectives),
            "Transfers in the branches of a conditional are counted as if every branch were taken",
        ),
        (
            awaits_partitioning(document.module),
            "The module is not partitioned yet: XLA adds most collectives when it compiles it",
        ),
    ]
    return [text for holds, text in notes if holds]


def collectives_report(document: Document) -> Report:
    collectives, is_scheduled = document.traffic.collectives, document.module.is_scheduled
    keys: dict[str, Callable[[Collective], str]] = {"kind": lambda c: c.opcode, "axes": axes_text, "source": _origin}
    totals = {title: grouped(collectives, key) for title, key in keys.items()}

    def total_row(group: tuple[str, Total, list[Collective]]) -> Row:
        name, total, members = group
        name = name if len(name) <= 60 else f"…{name[-59:]}"  # the end of a path says most
        return Row(
            [
                name,
                total.transfers,
                total.executions,
                Bytes(total.result_bytes),
                Bytes(total.bytes_sent),
                total.bound,
            ],
            members[0].site,
        )

    def row(c: Collective) -> Row:
        cells: list[Cell] = [
            c.instruction,
            c.opcode,
            shortened(c.shape.plain, 32),
            c.group_size,
            axes_text(c),
            size_cell(c.bytes_sent),
            c.executions,
        ]
        is_exposed = c.overlap is not None and not c.overlap.instructions
        return Row([*cells, *[_hidden_behind(c)] * is_scheduled, _origin(c)], c.site, "warning" if is_exposed else "")

    columns = [
        "instruction",
        "kind",
        "shape",
        ">group",
        "axes",
        ">sent",
        ">runs",
        *["overlaps with"] * is_scheduled,
        "source",
    ]
    ordered = [c for _, _, members in grouped(collectives, lambda c: "") for c in members]
    return Report(
        _notes(document),
        [
            *(
                Table("", [f"by {title}", ">transfers", ">runs", ">results", ">sent", ""], lazily(groups, total_row))
                for title, groups in totals.items()
            ),
            Table("", columns, lazily(ordered, row), "The module has no collective, and no send between devices."),
        ],
        lambda: {
            "mesh": {axis.name: axis.size for axis in document.traffic.mesh.axes},
            "collectives": list(map(_data, collectives)),
            "total": total_of(collectives)._asdict(),
            **{
                f"by_{title}": [{title: name, **total._asdict()} for name, total, _ in groups]
                for title, groups in totals.items()
            },
        },
    )
