"""The model as a tree, with each part's share of the work."""

from collections.abc import Iterator, Sequence
from functools import cache
from heapq import nlargest
from operator import attrgetter

from inspector.analysis.cost.measured import step_time_of
from inspector.analysis.outline.items import Item
from inspector.analysis.outline.parts import Part
from inspector.analysis.outline.tree import Outline
from inspector.analysis.timing.prediction import prediction_of
from inspector.base.formatting import (
    format_bytes,
    format_flops,
    format_measured,
    format_seconds,
    plural,
    sentence,
)
from inspector.program.scopes import scopes_of
from inspector.program.sources import short_source
from inspector.session.document import Document
from inspector.text.metadata import source_line
from inspector.views.report import Hint, JsonObject, Report, site_data
from inspector.views.table import (
    BYTES,
    FLOPS,
    LEAST_OPENED_SHARE,
    SECONDS,
    SHARE,
    TREE,
    Cell,
    Column,
    Deferred,
    Row,
    Subject,
    Table,
    depth_first,
    lazily,
    open_largest,
    row_figures,
    subjects_of,
)
from inspector.views.topics.measured import runs_text

_MAX_ROWS = 30  # so that the whole report fits 40 lines
_MIN_SHARE = 0.01  # of any figure, for a row of its own
_FIGURES = {
    "measured": "measured_seconds",
    "time": "predicted_seconds",
    "flops": "flops",
    "moved": "bytes_accessed",
    "sent": "bytes_sent",
}
_WORK = {
    Column("took", SECONDS): "measured_seconds",
    Column("predicted", SECONDS): "predicted_seconds",
    Column("matmul flops", FLOPS): "flops",
    Column("bytes sent", BYTES): "bytes_sent",
    Column("bytes moved", BYTES): "bytes_accessed",
}
_work_of = attrgetter(*_WORK.values())


def _label(part: Part) -> str:
    if part.repeats == 1:
        return part.name
    return f"{part.name} ×{'?' if part.repeats is None else format(part.repeats, ',')}"


class OutlineRows:
    """Shares are of `whole`."""

    def __init__(self, document: Document, whole: Part) -> None:
        self._index = document.index
        self._totals = {title: total for title, name in _FIGURES.items() if (total := getattr(whole, name))}
        self._time_columns = []
        if "measured" in self._totals:
            self._time_columns.append(Column("took", SECONDS))
            if self._totals.pop("time", None):
                self._time_columns.append(Column("of roofline", SHARE))

    def _shares(self, parts: Sequence[Part]) -> list[float]:
        return [sum(getattr(part, _FIGURES[title]) for part in parts) / total for title, total in self._totals.items()]

    def _time_cells(self, parts: Sequence[Part]) -> list[Cell]:
        took = sum(part.measured_seconds or 0.0 for part in parts)
        bound = sum(part.seconds or 0.0 for part in parts)
        cells: list[Cell] = [took or "", bound / took if took and bound else ""]
        return cells[: len(self._time_columns)]

    def _weight(self, part: Part) -> float:
        return max(self._shares([part]), default=0.0)

    def _parted(self, part: Part) -> tuple[list[Part], list[Part]]:
        """Its children that deserve a row each, and those that share one."""
        working = [child for child in part.children if self._weight(child)] or list(part.children)
        large = [child for child in working if self._weight(child) >= _MIN_SHARE]
        small = [child for child in working if self._weight(child) < _MIN_SHARE]
        return (large, small) if large and len(small) > 1 else (working, [])

    def _priority(self, part: Part) -> float:
        """Returns its claim to be opened, in which the first figure counts most."""
        weight = self._weight(part)
        return max(self._shares([part])[0], weight / 2, LEAST_OPENED_SHARE) if weight >= LEAST_OPENED_SHARE else 0

    def _row(self, label: str, parts: Sequence[Part], children: Sequence[Row] = (), role: str = "") -> Row:
        shares = self._shares(parts)
        cells: list[Cell] = [label, *(share or "" for share in shares)]
        if shares:
            cells[2:2] = self._time_cells(parts)
        source = short_source(self._index, parts[0].source) if len(parts) == 1 and not children else ""
        return Row([*cells, source], parts[0].site, role, children, members=Deferred(lambda: self._members(parts)))

    def _members(self, parts: Sequence[Part]) -> Sequence[Subject]:
        """Returns the parts that share a row, or else the instructions of one that do any work, costliest first."""
        if len(parts) > 1:
            return subjects_of(self.table([self._row(_label(part), [part]) for part in parts]))
        items = parts[0].items()
        working = [item for item in items if any(_work_of(item))] or items
        return lazily(sorted(working, key=_work_of, reverse=True), self._member)

    def _member(self, item: Item) -> Subject:
        frame = source_line(self._index.module, scopes_of(self._index).naming(item.inst))
        figures = row_figures(list(_WORK), [amount or "" for amount in _work_of(item)])
        return Subject(item.inst.name, figures, str(frame) if frame else None, self._index.site(item.inst))

    def fitted(self, top: Part, max_rows: int) -> list[Row]:
        """Returns at most `max_rows` rows, with the heaviest parts open."""

        @cache
        def parted(part: Part) -> tuple[list[Part], list[Part]]:
            shown, folded = self._parted(part)
            if part is top and len(shown) + bool(folded) > max_rows:
                kept = set(nlargest(max_rows - 1, shown, key=self._weight))
                return [one for one in shown if one in kept], folded + [one for one in shown if one not in kept]
            return shown, folded

        def nodes(part: Part | None) -> list[Part | None]:
            """Returns the parts in it, and None for the row that the small ones share."""
            shown, folded = parted(part) if part else ([], [])
            ends: list[Part | None] = list(map(_end_of_chain, shown))
            return [*ends, None] if folded else ends

        opened = {top, *open_largest(nodes(top), nodes, lambda part: self._priority(part) if part else 0, max_rows)}

        def rows(part: Part) -> Iterator[Row]:
            shown, folded = parted(part) if part in opened else ([], [])
            for child in shown:
                yield self._row(_chain_label(child, part), [child], list(rows(_end_of_chain(child))))
            if folded:
                names = [child.name for child in nlargest(2, folded, key=self._weight)]
                label = f"{len(folded):,} more: {', '.join(names)}{', …' if len(folded) > len(names) else ''}"
                yield self._row(label, folded, role="faint")

        return list(rows(top))

    def to_depth(self, top: Part, depth: int | None) -> list[Row]:
        if depth == 0:
            return []
        below = None if depth is None else depth - 1
        return [self._row(_label(child), [child], self.to_depth(child, below)) for child in top.children]

    def table(self, rows: list[Row], title: str = "part") -> Table:
        columns = [Column(title, TREE), *(Column(name, SHARE) for name in self._totals)]
        if self._totals:
            columns[1:2] = [columns[1]._replace(has_bar=True), *self._time_columns]
        has_source = any(row.cells[-1] for _, row in depth_first(rows))
        return Table([*columns, Column("source" if has_source else "")], rows)


def _end_of_chain(part: Part) -> Part:
    """A scope that holds nothing but another is shown with it."""
    while len(part.children) == 1 and part.children[0].is_scope and part.repeats == 1:
        part = part.children[0]
    return part


def _chain_label(part: Part, parent: Part) -> str:
    """Flax names a method `module.method`, and under its module the method is enough."""
    chain = [part]
    while chain[-1] is not _end_of_chain(part):
        chain.append(chain[-1].children[0])
    enclosing = parent.path.split("/")
    names = []
    for one in chain:
        module, dot, _ = one.name.partition(".")
        names.append(_label(one).removeprefix(module) if dot and module in enclosing else _label(one))
        enclosing.append(one.name)
    return "/".join(names)


def part_data(part: Part, depth: int | None) -> JsonObject:
    below = None if depth is None else depth - 1
    keys = "name path repeats instructions matmul_flops attention_flops bytes_accessed bytes_sent seconds".split()
    return {key: getattr(part, key) for key in keys} | {
        "predicted_seconds": part.predicted_seconds,
        "measured_seconds": part.measured_seconds,
        "costliest": site_data(part.site),
        "children": [] if depth == 0 else [part_data(child, below) for child in part.children],
    }


def _totals_line(document: Document, outline: Outline, top: Part) -> str:
    figures = [format_flops(top.flops), f"{format_bytes(top.bytes_accessed)} moved"]
    if top.bytes_sent and outline.per_device:
        figures.append(f"{format_bytes(top.bytes_sent)} sent")
    whose = ""
    if not outline.per_device:
        whose = " on all devices together"
        if top.bytes_sent:
            whose += f", and a forecast {format_bytes(top.bytes_sent)} sent by each"
    elif document.total_devices > 1:
        whose = " on each device"
    name = f"{top.path}{_label(top).removeprefix(top.name)}" if top.path else top.name
    return f"{name}: {', '.join(figures)}{whose}; {plural(top.instructions, 'instruction')}"


def _notes(document: Document, outline: Outline, top: Part) -> Iterator[str]:
    index = document.index
    if outline.basis == "structure":
        yield "the module names no scopes, so its parts were found by structure: loops, and blocks that repeat"
    if top is not outline.root:
        yield "shares are of the whole module"
    if top.measured_seconds and (step := step_time_of(index)):
        took = format_measured(top.measured_seconds, top.seconds if step.runs else None)
        yield f"its instructions took {took} ({runs_text(step)})"
        yield from filter(None, [document.chip and document.chip.note])
    elif document.chip and top.predicted_seconds:
        share = "a step takes" if top is outline.root else "this part takes"
        yield f"on {document.chip.name} {share} a predicted {format_seconds(top.predicted_seconds)}"
        yield from filter(
            None, [document.chip.note, prediction_of(index, document.chip, document.load_options.mesh).accuracy]
        )
    yield from outline.caveats


def outline_report(
    document: Document,
    scope: str | None = None,
    depth: int | None = None,
    whole: bool = False,
    limit: int | None = None,
) -> Report:
    """Returns the tree. With neither `depth` nor `whole`, it has the heaviest parts that fit `limit` rows."""
    outline = document.outline
    top = outline.find(scope) if scope else outline.root
    rows = OutlineRows(document, outline.root)
    is_fitted = depth is None and not whole
    table = rows.table(rows.fitted(top, limit or _MAX_ROWS) if is_fitted else rows.to_depth(top, depth))
    notes = list(dict.fromkeys(_notes(document, outline, top)))
    return Report(
        lines=[_totals_line(document, outline, top), *map(sentence, notes)],
        tables=[table],
        hints=[Hint.PARTS_CAN_BE_OPENED]
        if is_fitted and len(list(depth_first(table.rows))) < len(list(top.walk())) - 1
        else [],
        data=lambda: {
            "basis": outline.basis,
            "per_device": outline.per_device,
            "chip": document.chip and document.chip.name,
            "caveats": notes,
            "root": part_data(top, depth),
        },
    )
