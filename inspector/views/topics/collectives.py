"""What is communicated: alike collectives as one row, and totals."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from inspector.analysis.caveats import expected_traffic, traffic_caveats
from inspector.analysis.collectives.causes import Cause, cause_of, collective_at
from inspector.analysis.collectives.causes.forecast import forecast_cause
from inspector.analysis.collectives.collectives import Collective, Total, Traffic, step_bytes, total_of
from inspector.analysis.outline.parts import Part
from inspector.base.formatting import dot_separated, format_bytes, plural, sentence
from inspector.ir.module import Instruction
from inspector.ir.shape import TupleShape, arrays
from inspector.program.alike_names import folded_name, without_numbers
from inspector.program.sources import short_source
from inspector.session.document import Document
from inspector.text.metadata import metadata_of
from inspector.views.report import Entry, Fact, Hint, JsonObject, Report
from inspector.views.table import (
    BYTES,
    COUNT,
    SHARE,
    Cell,
    Column,
    Keep,
    Subject,
    Table,
    group_by,
    lazily,
    row_figures,
    tabulate,
)
from inspector.views.topics.forecast import cause_data, forecast_report

_JSON_KEYS = (
    "computation instruction opcode group_size axes result_bytes bytes_sent executions conditional scope phase"
).split()
_UNKNOWN = "unknown"
_TOTALS_IN_A_LINE = 3
_CAUSES_TOLD = 8
_SENT = Column("sent", BYTES)
_RUNS = Column("runs", COUNT)


def axes_text(collective: Collective) -> str:
    if collective.between_slices:
        return "between slices"
    return "irregular" if collective.axes is None else ",".join(collective.axes) or "none"


def sent_text(total: Total) -> str:
    return f"each device sends {total.bound}{format_bytes(total.bytes_sent)}"


def traffic_line(traffic: Traffic) -> str:
    return f"{plural(len(traffic.collectives), 'collective')}; {sent_text(total_of(traffic.collectives))}"


class _Group(NamedTuple):
    total: Total
    members: list[Collective]

    @property
    def first(self) -> Collective:
        return self.members[0]


def _grouped(collectives: list[Collective], key: Callable[[Collective], Hashable]) -> list[_Group]:
    """Returns the groups of equal key, the most bytes first."""
    groups = group_by(collectives, key, lambda collective: step_bytes(collective))
    return [_Group(total_of(members), members) for members in groups]


def cause_in(document: Document, collective: Collective) -> Cause:
    if collective.op:
        return forecast_cause(collective)
    return cause_of(document.index, collective.site.instruction, document.load_options.mesh)


def cause_at(document: Document, inst: Instruction) -> Cause | None:
    """Of the collective that it is, finishes or wraps."""
    collective = collective_at(document.index, inst, document.load_options.mesh)
    return cause_in(document, collective) if collective else None


def blamed_source(document: Document, collective: Collective) -> str | None:
    """Returns its cause's line, or else its own."""
    return cause_in(document, collective).source or collective.source


def _blamed_line(document: Document, collective: Collective) -> str:
    return short_source(document.index, blamed_source(document, collective))


def _reason(document: Document, collective: Collective) -> Hashable:
    kind = cause_in(document, collective).kind
    return collective.opcode, axes_text(collective), kind, _blamed_line(document, collective)


def _group_key(document: Document, collective: Collective) -> Hashable:
    what = collective.shape.plain, collective.group_size
    return what, _reason(document, collective), without_numbers(collective.scope or ""), collective.phase


def _scope_text(group: _Group) -> str:
    return folded_name(member.scope or "" for member in group.members)


def _name_text(group: _Group) -> str:
    first = group.first
    name = first.instruction
    if not name.replace("_", "-").startswith(first.opcode):
        name = f"{name} ({first.opcode})"
    return f"{name} +{len(group.members) - 1:,}" if len(group.members) > 1 else name


def _shape_text(collective: Collective) -> str:
    """Of several arrays, the largest."""
    shape = collective.shape
    parts = [array for _, array in arrays(shape)]
    if isinstance(shape, TupleShape) and len(parts) > 1:
        return max(parts, key=lambda array: array.elements).plain + ",…"
    return shape.plain


def _group_axes_text(collective: Collective) -> str:
    if collective.axes is None and not collective.between_slices:
        return f"irregular, of {collective.group_size}"
    return axes_text(collective)


def _is_overlapped(collective: Collective) -> bool:
    return collective.overlap is not None and collective.overlap.instructions > 0


def _overlap_text(group: _Group) -> str:
    overlaps = [member.overlap for member in group.members if member.overlap is not None]
    if len(overlaps) < len(group.members):
        return _UNKNOWN
    overlapped = sum(map(_is_overlapped, group.members))
    if not overlapped:
        return "nothing"
    if len(overlaps) > 1:
        return f"in {overlapped} of {len(overlaps)}"
    return plural(overlaps[0].instructions, "op")


def _sent_cell(group: _Group) -> Cell:
    return None if all(member.bytes_sent is None for member in group.members) else group.total.bytes_sent


def _sent_text(group: _Group) -> str:
    return group.total.bound + format_bytes(group.total.bytes_sent)


def _runs_cell(group: _Group) -> Cell:
    if any(member.executions is None for member in group.members):
        return None
    return group.total.executions


def _scopes_matter(collectives: list[Collective]) -> bool:
    """A model without scopes still has those of a few library functions, which send next to nothing."""
    scoped = [collective for collective in collectives if collective.scope]
    return bool(scoped) and 100 * total_of(scoped).bytes_sent >= total_of(collectives).bytes_sent


def _members(document: Document, group: _Group) -> Sequence[Subject]:
    def subject(collective: Collective) -> Subject:
        alone = _Group(total_of([collective]), [collective])
        figures = row_figures(
            [_SENT, _RUNS, Column("shape")], [_sent_cell(alone), _runs_cell(alone), _shape_text(collective)]
        )
        return Subject(collective.instruction, figures, blamed_source(document, collective), collective.site)

    return lazily(group.members, subject)


def _collectives_table(document: Document, groups: list[_Group], says_why: bool) -> Table:
    collectives = [collective for group in groups for collective in group.members]
    has_overlap = any(map(_is_overlapped, collectives))
    has_scopes = _scopes_matter(collectives)
    cells: dict[Column, Callable[[_Group], Cell]] = {
        Column("instruction"): _name_text,
        Column("shape", optional=3): lambda group: _shape_text(group.first),
        Column("axes"): lambda group: _group_axes_text(group.first),
        Column("runs", COUNT, optional=2): _runs_cell,
        _SENT: _sent_cell,
        Column("phase", optional=4): lambda group: group.first.phase or "",
        Column("scope", optional=5, keep=Keep.END): lambda group: _scope_text(group) if has_scopes else "",
        Column("cause"): lambda group: cause_in(document, group.first).kind,
        Column("source"): lambda group: _blamed_line(document, group.first),
        Column("overlap", optional=1): lambda group: _overlap_text(group) if has_overlap else "",
        Column("why", optional=6): lambda group: cause_in(document, group.first).text if says_why else "",
    }

    def role(group: _Group) -> str:
        return "warning" if has_overlap and _overlap_text(group) == "nothing" else ""

    return tabulate(groups, cells, lambda group: group.first.site, role, members=partial(_members, document))


def _totals_table(document: Document, title: str, groups: list[_Group], name: Callable[[_Group], str]) -> Table:
    whole = sum(group.total.bytes_sent for group in groups)
    cells: dict[Column, Callable[[_Group], Cell]] = {
        Column(f"by {title}", keep=Keep.END): name,
        Column("count", COUNT): lambda group: group.total.transfers,
        _RUNS: lambda group: group.total.executions,
        _SENT: _sent_cell,
        Column("share", SHARE): lambda group: group.total.bytes_sent / whole if whole else "",
        Column(""): lambda group: group.total.bound,
    }
    return tabulate(groups, cells, lambda group: group.first.site, members=partial(_members, document))


def _totals_tables(document: Document, collectives: list[Collective]) -> Iterator[Table]:
    """A total of one row would only repeat the first line."""
    by_scope = _grouped(collectives, lambda collective: without_numbers(collective.scope or ""))
    if len(by_scope) > 1 and _scopes_matter(collectives):
        yield _totals_table(document, "scope", by_scope, lambda group: _scope_text(group) or "(no scope)")
    by_source = _grouped(collectives, partial(_blamed_line, document))
    if len(by_source) > 1:
        yield _totals_table(
            document, "source", by_source, lambda group: _blamed_line(document, group.first) or "(no line)"
        )


def _cause_entries(document: Document, collectives: list[Collective]) -> Iterator[Entry]:
    """The causes of the most bytes, each in the words of its largest collective."""
    for group in _grouped(collectives, partial(_reason, document))[:_CAUSES_TOLD]:
        cause = cause_in(document, group.first)
        sent = _sent_text(group) if _sent_cell(group) is not None else ""
        yield Entry(
            dot_separated(_name_text(group), cause.kind, sent),
            cause.text,
            target=group.first.site,
            source=blamed_source(document, group.first),
            members=_members(document, group),
        )


def _totals_facts(collectives: list[Collective]) -> Iterator[Fact]:
    """Totals of a few parts take a line each, so that the collectives themselves stay in view."""
    names: dict[str, Callable[[Collective], str]] = {
        "kind": lambda collective: collective.opcode,
        "axes": axes_text,
        "phase": lambda collective: collective.phase or _UNKNOWN,
    }
    for title, name in names.items():
        groups = _grouped(collectives, name)
        if len(groups) < 2:
            continue
        parts = [f"{name(group.first)} {_sent_text(group)}" for group in groups]
        for at in range(0, len(parts), _TOTALS_IN_A_LINE):
            yield Fact("" if at else f"by {title}", " · ".join(parts[at : at + _TOTALS_IN_A_LINE]))


def _has_unnamed_axes(traffic: Traffic) -> bool:
    return bool(traffic.collectives and traffic.mesh.axes) and not traffic.is_named


def _notes(document: Document, part: Part | None) -> Iterator[str]:
    traffic = document.traffic
    collectives = traffic.collectives
    if collectives:
        yield f"{'Whole module: ' if part else ''}{traffic_line(traffic)} by the ring model"
        if traffic.is_named:
            yield f"Mesh {traffic.mesh}"
    if _has_unnamed_axes(traffic):
        yield f"Mesh {traffic.mesh}, recovered from the groups"
    yield from map(sentence, traffic_caveats(document.index, traffic))
    if not collectives:
        return
    if all(one.overlap is not None and not one.overlap.instructions for one in collectives):
        yield "The schedule overlaps no collective with computation."
    if not any(one.phase or one.source for one in collectives):
        yield "The collectives have no names or source lines, so their scopes and phases are unknown."


def _source_or_name(document: Document, collective: Collective) -> str:
    """A dump without source lines often still has names."""
    return blamed_source(document, collective) or metadata_of(collective.site.instruction).op_name or _UNKNOWN


def _collective_data(document: Document, collective: Collective) -> JsonObject:
    return {key: getattr(collective, key) for key in _JSON_KEYS} | {
        "source": blamed_source(document, collective),
        "shape": collective.shape.plain,
        "between_slices": collective.between_slices,
        "overlap": collective.overlap and collective.overlap._asdict(),
        "cause": cause_data(cause_in(document, collective)),
    }


def _data(document: Document, traffic: Traffic) -> JsonObject:
    names: dict[str, Callable[[Collective], str | None]] = {
        "kind": lambda collective: collective.opcode,
        "axes": axes_text,
        "source": partial(_source_or_name, document),
        "scope": lambda collective: collective.scope,
        "phase": lambda collective: collective.phase,
    }
    data: JsonObject = {
        "mesh": {axis.name: axis.size for axis in traffic.mesh.axes},
        "collectives": [_collective_data(document, collective) for collective in traffic.collectives],
        "caveats": list(traffic_caveats(document.index, traffic)),
        "total": total_of(traffic.collectives)._asdict(),
    }
    for title, name in names.items():
        groups = _grouped(traffic.collectives, name)
        data[f"by_{title}"] = [{title: name(group.first), **group.total._asdict()} for group in groups]
    return data


def _answer(document: Document, collectives: list[Collective], part: Part | None) -> list[str]:
    """Returns what these collectives send, in all and by cause."""
    total = total_of(collectives)
    line = traffic_line(document.traffic)
    if part:
        count = f"{len(collectives):,} of {plural(len(document.traffic.collectives), 'collective')}"
        line = f"In {part.path}: {count}; {sent_text(total)}"
        if total.bytes_sent != part.bytes_sent:
            line += ", counting their runs for other scopes"
    by_cause = _grouped(collectives, lambda collective: cause_in(document, collective).kind)
    causes = dot_separated(*(f"{cause_in(document, group.first).kind} {_sent_text(group)}" for group in by_cause))
    return [line, f"by cause: {causes}"] if causes else [line]


def _written_report(document: Document, part: Part | None, is_folded: bool, says_why: bool) -> Report:
    traffic = document.traffic
    collectives = traffic.collectives
    if part:
        own = {item.collective.site for item in part.items() if item.collective}
        collectives = [collective for collective in collectives if collective.site in own]
    groups = _grouped(collectives, partial(_group_key, document) if is_folded else id)
    lines = list(_notes(document, part))
    if len(groups) < len(collectives):
        lines.append("Alike collectives share a row: +3 means three more, and runs and sent are of them all.")
    table = _collectives_table(document, groups, says_why)._replace(
        empty="" if traffic.collectives else "The module has no collective, and no send between devices.",
        is_main=not document.needs_forecast,
    )
    return Report(
        lines=lines,
        answer=_answer(document, collectives, part) if traffic.collectives else [],
        caveats=list(map(sentence, traffic_caveats(document.index, traffic))),
        facts=list(_totals_facts(collectives)),
        hints=[Hint.AXES_CAN_BE_NAMED] if _has_unnamed_axes(traffic) else [],
        tables=[table, *_totals_tables(document, collectives)],
        entries=list(_cause_entries(document, collectives)),
        entries_title="Why" if collectives else "",
        data=lambda: _data(document, traffic),
    )


def collectives_report(
    document: Document,
    part: Part | None = None,
    *,
    is_folded: bool = True,
    says_why: bool = False,
    unedited: Document | None = None,
) -> Report:
    """Returns the collectives of the module or a part. Before partitioning it adds a forecast, against `unedited`'s."""
    written = _written_report(document, part, is_folded, says_why)
    if not document.needs_forecast:
        return written
    forecast = forecast_report(document, part, is_folded=is_folded, unedited=unedited)
    if document.index.compiled:
        traffic = expected_traffic(document.index, document.load_options.mesh)
        caveats = list(map(sentence, traffic_caveats(document.index, traffic)))
        return forecast._replace(
            lines=[*forecast.lines, *caveats],
            answer=forecast.lines,
            caveats=caveats,
            data=lambda: _data(document, traffic) | forecast.data(),
        )
    report = forecast
    if document.traffic.collectives:
        last = [
            table._replace(title="Forecast, with the collectives that are written") for table in forecast.tables[-1:]
        ]
        report = written._replace(tables=[*forecast.tables[:-1], *written.tables, *last])
    return report._replace(
        lines=[*written.lines, *forecast.lines],
        answer=forecast.lines,
        caveats=(),
        data=lambda: written.data() | forecast.data(),
    )
