"""The differences between two modules, under a summary of what they cost."""

from collections import Counter
from os.path import commonprefix
from typing import NamedTuple

from inspector.analysis.diff.changes import ORDER, Change, Diff
from inspector.base.formatting import plural, sentence, shortened
from inspector.ir.module import Instruction, Site
from inspector.session.document import Document
from inspector.views.report import Entry, Report, site_data
from inspector.views.table import BYTES, COUNT, Column, Keep, Row, Table, lazily
from inspector.views.topics.diff_causes import (
    Difference,
    advice_not_compared,
    differences_between,
    reserved_by_both,
    why_not_compared,
)
from inspector.views.topics.diff_sides import Side

_LABELS = {"bytes_sent": "sent per device", "peak_bytes": "peak memory", "reserved_bytes": "XLA reserves"}
_FEW_ROWS = 20  # so few are shown as they are
_SIDE_WIDTH = 90
_TUPLE_OPCODES = ("tuple", "get-tuple-element")
_ROLES = {"~": "warning", "+": "good", "-": "error"}
_TOTAL_COLUMNS = (Column(""), Column("old", COUNT), Column("new", COUNT), Column("change", COUNT))
_CHANGE_COLUMNS = (Column(""), Column("line", COUNT), Column("instruction", keep=Keep.END), Column("what"))


def verdict(growth: float) -> str:
    """Returns the role of a change to a figure of which less is better."""
    return "worse" if growth > 0 else "better" if growth < 0 else ""


def _total_row(key: str, old: int | None, new: int | None) -> Row:
    """Its cells are text, since sizes and counts share the columns."""
    text_of = Column(key, BYTES if "bytes" in key else COUNT).text_of
    cells = [_LABELS.get(key, key), text_of(old), text_of(new)]
    if old is None or new is None or old == new:
        return Row([*cells, ""], role="faint")
    sign = "+" if new > old else "-"
    role = verdict(new - old) if key in _LABELS else ""  # fewer instructions need not be better
    return Row([*cells, sign + text_of(abs(new - old))], role=role)


def _both_sides(old: str, new: str) -> str:
    """Returns both, shortened. What they begin with is left out if it would hide where they differ."""
    shared = commonprefix([old, new])
    if len(shared) > _SIDE_WIDTH // 2 and max(len(old), len(new)) > _SIDE_WIDTH:
        start = max(shared.rfind(" ") + 1, len(shared) - _SIDE_WIDTH // 2)
        old, new = f"…{old[start:]}", f"…{new[start:]}"
    return f"{shortened(old, _SIDE_WIDTH)} → {shortened(new, _SIDE_WIDTH)}"


def _change_text(changes: list[Change]) -> str:
    return "; ".join(f"{kind}: {_both_sides(old, new)}" for kind, old, new in changes)


class _Entry(NamedTuple):
    sign: str
    site: Site  # in the old module only if it was removed
    changes: list[Change]
    inside: int = 0  # for a fusion, how many of its instructions differ


def _with_fusions_folded(old: Document, new: Document, diff: Diff, entries: list[_Entry]) -> list[_Entry]:
    """Each fusion has one row, in place of those of its instructions."""
    kept = []
    inside = Counter[Instruction]()
    for entry in entries:
        fusion = (old if entry.sign == "-" else new).index.outermost_fusion(entry.site.instruction)
        if fusion is entry.site.instruction:
            kept.append(entry)
        else:
            inside[diff.counterparts.get(fusion, fusion) if entry.sign == "-" else fusion] += 1
    listed = {entry.site.instruction for entry in kept}
    otherwise_same = [
        _Entry(sign="~", site=new.index.site(fusion), changes=[], inside=count)
        for fusion, count in inside.items()
        if fusion not in listed
    ]
    return kept + otherwise_same


def _entry_row(document: Document, entry: _Entry) -> Row:
    sign, site, changes, inside = entry
    if inside:
        what = f"{plural(inside, 'difference')} inside"
    elif sign == "~":
        what = _change_text(changes)
    else:
        what = f"{shortened(site.instruction.shape.plain, 60)} {site.instruction.opcode}"
    name = f"{site.computation.name}/{site.instruction.name}"
    return Row([sign, document.module.line_of(site), name, what], site, _ROLES[sign])


def _comparison(
    old_side: Side, new_side: Side, diff: Diff, folds_fusions: bool, about_folding: str
) -> tuple[list[Difference], Report]:
    """What changed for the user, and the report that goes below it."""
    old, new = old_side.document, new_side.document
    before, after = old_side.totals().figures, new_side.totals().figures
    totals = {
        key: (before.get(key, 0), after.get(key, 0)) for key in sorted(before | after, key=lambda key: "bytes" in key)
    }
    if reserved := reserved_by_both(old_side, new_side):
        totals["reserved_bytes"] = reserved

    entries = [
        *(_Entry("~", changed.new, changed.changes) for changed in diff.changed),
        *(_Entry("+", site, []) for site in diff.added),
        *(_Entry("-", site, []) for site in diff.removed),
    ]
    if diff:
        opening = f"{len(diff.changed):,} changed, {len(diff.added):,} added, {len(diff.removed):,} removed"
        if diff.header:
            opening += "; the header differs"
        if any(change.kind == ORDER for changed in diff.changed for change in changed.changes):
            opening += "; the collectives run in another order, so two hosts that run one module each can hang"
        if folds_fusions and len(entries) > _FEW_ROWS:
            folded = _with_fusions_folded(old, new, diff, entries)
            folded = [entry for entry in folded if entry.site.instruction.opcode not in _TUPLE_OPCODES] or folded
            if folded != entries:
                opening += f"; {about_folding}"
            entries = folded
        rows = lazily(entries, lambda entry: _entry_row(old if entry.sign == "-" else new, entry))
        tables = [
            Table(_TOTAL_COLUMNS, [_total_row(key, *pair) for key, pair in totals.items()], is_totals=True),
            Table([Column("in the header")], [Row([_change_text([change])], 1, "warning") for change in diff.header]),
            Table(_CHANGE_COLUMNS, rows),
        ]
    else:
        opening = "No difference, apart from names, order, channel numbers and metadata"
        tables = []
        if before["peak_bytes"] != after["peak_bytes"]:
            opening += "; but the order changes the peak of memory"
            tables = [Table(_TOTAL_COLUMNS, [_total_row("peak_bytes", *totals["peak_bytes"])], is_totals=True)]
    caveats = list(dict.fromkeys(old_side.totals().caveats + new_side.totals().caveats))
    causes = differences_between(old_side, new_side) if tables else []
    if diff:
        reason = why_not_compared(old, new)
        caveats += [reason] if reason else advice_not_compared(old_side, new_side)
    report = Report(
        lines=[opening, *map(sentence, caveats)] if tables else [opening],
        tables=tables,
        data=lambda: {
            "causes": [{"text": cause.text, "scope": cause.scope, "source": cause.source} for cause in causes],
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
    return causes if diff else [], report


def diff_report(old: Side, new: Side, diff: Diff, folds_fusions: bool = False, limit: int | None = None) -> Report:
    causes, report = _comparison(old, new, diff, folds_fusions, "--all also lists tuples, and what is inside fusions")
    leading = [cause.text for cause in causes[:limit]]
    if left_out := len(causes) - len(leading):
        leading.append(f"… and {plural(left_out, 'more cause')}")
    return report._replace(lines=[*leading, "", *report.lines]) if leading else report


def diff_digest(old: Document, new: Document, diff: Diff) -> Report:
    """For a reader who has no command line. Each cause is an entry, and leads to its instruction."""
    causes, report = _comparison(
        Side(old), Side(new), diff, True, "the list leaves out tuples, and what is inside fusions"
    )
    entries = [
        Entry(one.topic, one.text, target=one.site, source=one.source, role=verdict(one.growth)) for one in causes
    ]
    return Report(entries=entries, below=[report])
