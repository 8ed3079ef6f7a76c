"""The differences between two modules, under a summary of what they cost."""

from collections.abc import Callable
from typing import Any

from inspector.analysis.communication.collectives import Total, total_of
from inspector.analysis.diff.changes import Change, Changed, Diff
from inspector.ir.formatting import format_bytes, shortened
from inspector.ir.module import Site
from inspector.report.render.model import Report, Row, Table, lazily, site_data
from inspector.report.topics.summary import peak_bytes
from inspector.session.document import Document


def _figures(document: Document) -> dict[str, int | None]:
    collectives = document.traffic.collectives
    total: Total = total_of(collectives)
    kinds = {kind: sum(c.opcode == kind for c in collectives) for kind in sorted({c.opcode for c in collectives})}
    return {
        "instructions": document.module.instruction_count,
        "collectives": total.transfers,
        **kinds,
        "bytes_sent": None if total.at_least else total.bytes_sent,
        "peak_bytes": peak_bytes(document),
    }


def _figure_row(key: str, old: int | None, new: int | None) -> Row:
    show: Callable[[Any], str] = format_bytes if "bytes" in key else "{:,}".format
    change = "" if old is None or new is None or old == new else ("+" if new > old else "-") + show(abs(new - old))
    return Row(
        [{"bytes_sent": "sent per device", "peak_bytes": "peak memory"}.get(key, key), show(old), show(new), change],
        None,
        "" if change else "faint",
    )


def _change_text(changes: list[Change]) -> str:
    return "; ".join(f"{kind}: {shortened(old, 90)} → {shortened(new, 90)}" for kind, old, new in changes)


def diff_report(old: Document, new: Document, diff: Diff) -> Report:
    before = _figures(old)
    after = _figures(new)
    figures = {
        key: (before.get(key, 0), after.get(key, 0)) for key in sorted(before | after, key=lambda key: "bytes" in key)
    }

    def row(entry: tuple[str, Site | Changed]) -> Row:
        sign, one = entry
        site, module = one.new if isinstance(one, Changed) else one, (old if sign == "-" else new).module
        what = (
            _change_text(one.changes)
            if isinstance(one, Changed)
            else f"{shortened(site.instruction.shape.plain, 60)} {site.instruction.opcode}"
        )
        return Row(
            [sign, module.line_of(site), str(site), what], site, {"+": "good", "-": "error"}.get(sign, "warning")
        )

    entries: list[tuple[str, Site | Changed]] = [
        *(("~", c) for c in diff.changed),
        *(("+", s) for s in diff.added),
        *(("-", s) for s in diff.removed),
    ]
    counts = (
        f"{len(diff.changed):,} changed, {len(diff.added):,} added, {len(diff.removed):,} removed"
        + "; the header differs" * bool(diff.header)
    )
    return Report(
        [counts if diff else "No difference, apart from names, order, channel numbers and metadata"],
        [
            Table(
                "", ["", ">old", ">new", ">change"], [_figure_row(key, *pair) for key, pair in figures.items() if diff]
            ),
            Table("", ["in the header"], [Row([_change_text([change])], 1, "warning") for change in diff.header]),
            Table("", ["", ">line", "instruction", "what"], lazily(entries, row)),
        ],
        lambda: {
            "added": list(map(site_data, diff.added)),
            "removed": list(map(site_data, diff.removed)),
            "changed": [
                site_data(c.new) | {"old": site_data(c.old), "changes": [change._asdict() for change in c.changes]}
                for c in diff.changed
            ],
            "header": [change._asdict() for change in diff.header],
            "summary": {key: {"old": pair[0], "new": pair[1]} for key, pair in figures.items()},
        },
    )
