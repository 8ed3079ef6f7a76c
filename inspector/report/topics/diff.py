"""The differences between two modules, under a summary of what they cost."""

from collections.abc import Iterator
from contextlib import suppress

from inspector.analysis.caveats import memory_caveats, traffic_caveats
from inspector.analysis.communication.collectives import total_of
from inspector.analysis.diff.changes import Change, Changed, Diff
from inspector.ir.errors import HloError
from inspector.ir.formatting import sentence, shortened
from inspector.ir.module import Site
from inspector.report.render.columns import BYTES, COUNT, Column
from inspector.report.render.model import Report, Row, Table, lazily, site_data
from inspector.report.topics.summary import peak_bytes
from inspector.session.document import Document

_LABELS = {"bytes_sent": "sent per device", "peak_bytes": "peak memory"}
_ROLES = {"~": "warning", "+": "good", "-": "error"}
_TOTAL_COLUMNS = (Column(""), Column("old", COUNT), Column("new", COUNT), Column("change", COUNT))
_CHANGE_COLUMNS = (Column(""), Column("line", COUNT), Column("instruction"), Column("what"))


def _totals(document: Document) -> dict[str, int | None]:
    collectives = document.traffic.collectives
    total = total_of(collectives)
    kinds = {kind: sum(c.opcode == kind for c in collectives) for kind in sorted({c.opcode for c in collectives})}
    return {
        "instructions": document.module.instruction_count,
        "collectives": len(collectives),
        **kinds,
        "bytes_sent": None if total.at_least else total.bytes_sent,
        "peak_bytes": peak_bytes(document),
    }


def _caveats(document: Document) -> Iterator[str]:
    yield from (f"collectives: {caveat}" for caveat in traffic_caveats(document.index, document.traffic))
    with suppress(HloError):
        yield from (f"peak memory: {caveat}" for caveat in memory_caveats(document.index, document.memory))


def _total_row(key: str, old: int | None, new: int | None) -> Row:
    """Its cells are text, since sizes and counts share the columns."""
    text_of = Column(key, BYTES if "bytes" in key else COUNT).text_of
    cells = [_LABELS.get(key, key), text_of(old), text_of(new)]
    if old is None or new is None or old == new:
        return Row([*cells, ""], role="faint")
    sign = "+" if new > old else "-"
    return Row([*cells, sign + text_of(abs(new - old))])


def _change_text(changes: list[Change]) -> str:
    return "; ".join(f"{kind}: {shortened(old, 90)} → {shortened(new, 90)}" for kind, old, new in changes)


def diff_report(old: Document, new: Document, diff: Diff) -> Report:
    before = _totals(old)
    after = _totals(new)
    totals = {
        key: (before.get(key, 0), after.get(key, 0)) for key in sorted(before | after, key=lambda key: "bytes" in key)
    }

    def row(entry: tuple[str, Site | Changed]) -> Row:
        sign, subject = entry
        if isinstance(subject, Changed):
            site = subject.new
            what = _change_text(subject.changes)
        else:
            site = subject
            what = f"{shortened(site.instruction.shape.plain, 60)} {site.instruction.opcode}"
        document = old if sign == "-" else new
        return Row([sign, document.module.line_of(site), str(site), what], site, _ROLES[sign])

    entries: list[tuple[str, Site | Changed]] = [
        *(("~", c) for c in diff.changed),
        *(("+", s) for s in diff.added),
        *(("-", s) for s in diff.removed),
    ]
    if diff:
        opening = f"{len(diff.changed):,} changed, {len(diff.added):,} added, {len(diff.removed):,} removed"
        if diff.header:
            opening += "; the header differs"
        tables = [
            Table(_TOTAL_COLUMNS, [_total_row(key, *pair) for key, pair in totals.items()]),
            Table([Column("in the header")], [Row([_change_text([change])], 1, "warning") for change in diff.header]),
            Table(_CHANGE_COLUMNS, lazily(entries, row)),
        ]
    else:
        opening = "No difference, apart from names, order, channel numbers and metadata"
        tables = []
        if before["peak_bytes"] != after["peak_bytes"]:
            opening += "; but the order changes the peak of memory"
            tables = [Table(_TOTAL_COLUMNS, [_total_row("peak_bytes", *totals["peak_bytes"])])]
    caveats = list(dict.fromkeys([*_caveats(old), *_caveats(new)]))
    return Report(
        lines=[opening, *map(sentence, caveats)] if tables else [opening],
        tables=tables,
        data=lambda: {
            "added": list(map(site_data, diff.added)),
            "removed": list(map(site_data, diff.removed)),
            "changed": [
                site_data(c.new) | {"old": site_data(c.old), "changes": [change._asdict() for change in c.changes]}
                for c in diff.changed
            ],
            "header": [change._asdict() for change in diff.header],
            "caveats": caveats,
            "summary": {key: {"old": pair[0], "new": pair[1]} for key, pair in totals.items()},
        },
    )
