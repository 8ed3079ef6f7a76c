"""The buffers at a peak as tables: totals by kind and by scope, and the buffers themselves with alike ones folded."""

from collections.abc import Callable, Hashable, Iterable, Sequence

from inspector.analysis.memory.argument_names import dotted
from inspector.analysis.memory.contents import Content, bytes_by
from inspector.analysis.memory.liveness import BufferKind
from inspector.analysis.memory.origins import copy_text
from inspector.base.formatting import dot_separated, format_bytes, joined
from inspector.ir.module import Site
from inspector.program.alike_names import folded_name, without_numbers
from inspector.program.op_name import Phase
from inspector.program.sources import short_source
from inspector.session.document import Document
from inspector.text.metadata import source_line
from inspector.views.table import (
    BYTES,
    SHARE,
    TREE,
    Cell,
    Column,
    Deferred,
    Keep,
    Row,
    Subject,
    Table,
    group_by,
    lazily,
    tabulate,
)

KIND_TITLES = {
    BufferKind.ARGUMENT: "arguments",
    BufferKind.SAVED: "saved for backward",
    BufferKind.TEMPORARY: "temporaries",
    BufferKind.OUTPUT: "outputs",
}
_PHASE_TITLES: dict[Phase | None, str] = {
    Phase.FORWARD: "from the forward pass",
    Phase.BACKWARD: "from the backward pass",
    Phase.RECOMPUTE: "recomputed",
}
REST = "the rest"
_LEAST_SHARE = 0.005  # for a total to be worth its own row or column
_MAX_TOTALS = 6  # of argument groups or scopes; the rest are summed
_SCOPE_DEPTH = 3


def _size(content: Content) -> int:
    return content.buffer.bytes


def _total(contents: Sequence[Content]) -> int:
    return sum(map(_size, contents))


def content_site(document: Document, content: Content) -> Site:
    """Returns the instruction that has the content's line. The buffer's own may be a loop, a copy or blank memory."""
    own = document.site_named(content.buffer.computation, content.buffer.instruction)
    if content.source and content.named_by and str(source_line(document.module, own.instruction)) != content.source:
        return document.index.site(content.named_by)
    return own


def buffer_subjects(document: Document, contents: Sequence[Content]) -> Sequence[Subject]:
    def subject(content: Content) -> Subject:
        buffer = content.buffer
        figures = [("bytes", format_bytes(buffer.bytes)), ("shape", buffer.shape.plain), ("buffer", buffer.instruction)]
        return Subject(content_name(content), figures, content.source, content_site(document, content))

    return lazily(contents, subject)


def _total_row(document: Document, name: str, contents: list[Content], peak: int) -> Row:
    members = Deferred(lambda: buffer_subjects(document, sorted(contents, key=_size, reverse=True)))
    return Row([name, _total(contents), _total(contents) / max(1, peak)], members=members)


def _total_rows(document: Document, groups: dict[str, list[Content]], peak: int) -> list[Row]:
    items = sorted(groups.items(), key=lambda item: item[0] == REST)
    least = _LEAST_SHARE * sum(map(_total, groups.values()))
    shown = min(_MAX_TOTALS, sum(_total(group) >= least for name, group in items if name != REST))
    if len(rest := items[shown:]) > 1:
        items[shown:] = [(REST, [content for _, group in rest for content in group])]
    return [_total_row(document, name, group, peak) for name, group in items]


def part_of_kind(content: Content) -> str:
    if content.kind is BufferKind.ARGUMENT:
        return dotted(content.group) if content.group else REST
    if content.kind is BufferKind.OUTPUT:
        return f"new {dotted(content.group)}" if content.group else REST
    if content.argument:
        return "copies of arguments"
    if content.kind is BufferKind.SAVED:
        return "activations"
    return _PHASE_TITLES.get(content.place.phase, REST)


def kind_table(document: Document, contents: list[Content], title: str) -> Table:
    peak = _total(contents)
    rows = []
    for kind, name in KIND_TITLES.items():
        of_kind = [content for content in contents if content.kind is kind]
        if size := _total(of_kind):
            parts = {part_of_kind(group[0]): group for group in group_by(of_kind, part_of_kind, _size)}
            says_more = size >= _LEAST_SHARE * peak and parts.keys() - {REST, "activations"}
            children = _total_rows(document, parts, peak) if says_more else ()
            rows.append(_total_row(document, name, of_kind, peak)._replace(children=children))
    return Table([Column("kind", TREE), Column("bytes", BYTES), Column("share", SHARE)], rows, title)


def kinds_line(contents: list[Content]) -> str:
    totals = bytes_by(contents, lambda content: content.kind)
    return dot_separated(*(f"{kind} {format_bytes(totals[kind])}" for kind in BufferKind if kind in totals))


def _short_scope(content: Content) -> str:
    return "/".join(content.place.scope[:_SCOPE_DEPTH])


def scope_table(document: Document, contents: list[Content], title: str) -> Table:
    """Of all but arguments. Empty if next to nothing has a scope."""
    made = [content for content in contents if content.kind is not BufferKind.ARGUMENT]
    groups = group_by(made, lambda content: without_numbers(_short_scope(content)), _size)
    totals = {folded_name(map(_short_scope, group)) or "(no scope)": group for group in groups}
    peak = _total(contents)
    is_telling = _total([content for content in made if content.place.scope]) > _LEAST_SHARE * peak
    rows = _total_rows(document, totals, peak) if is_telling else []
    return Table([Column("scope", keep=Keep.END), Column("bytes", BYTES), Column("share", SHARE)], rows, title)


def content_name(content: Content) -> str:
    argument = dotted(content.argument or "")
    if content.kind is BufferKind.ARGUMENT:
        return argument
    if content.kind is BufferKind.OUTPUT and argument:
        return f"new {argument}"
    if content.operation is None:
        return copy_text(argument, is_gathered=content.is_gathered, is_transposed=content.is_transposed)
    return f"{content.place.path or ''} {content.operation}".lstrip()


def _group_key(content: Content) -> Hashable:
    name = (
        (content.group, content.operation is None, content.is_gathered, content.is_transposed)
        if content.argument
        else without_numbers(content_name(content))
    )
    return content.kind, name, content.source, content.buffer.shape.plain, content.buffer.bytes, content.is_stack


def _pieces(group: list[Content]) -> str:
    """Such as `4 × 8 MiB`, of several buffers or of the slices of a stack. Empty for one piece."""
    count = len(group)
    if group[0].is_stack:
        count *= group[0].buffer.shape.dims[0]
    return f"{count:,} × {format_bytes(_total(group) // count)}" if count > 1 else ""


def _piece_shape(content: Content) -> str:
    shape = content.buffer.shape
    return f"{shape.element}[{joined(shape.dims[1:])}]" if content.is_stack else shape.plain


def _row_name(group: list[Content]) -> str:
    first = group[0]
    name = folded_name(map(content_name, group))
    if len(group) > 1 or first.argument or first.place.phase or first.is_stack:
        return name
    instruction = first.buffer.instruction
    return instruction if instruction.startswith(name) else f"{name} ({instruction})"


def _padding(contents: list[Content]) -> int:
    return sum(content.buffer.padding_bytes for content in contents)


def alike_buffers(contents: Iterable[Content]) -> list[list[Content]]:
    """Returns them in groups, the largest first."""
    return group_by(contents, _group_key, _size)


def buffer_table(
    document: Document,
    groups: list[list[Content]],
    title: str,
    lifetime: Callable[[list[Content]], str] = lambda group: "",
) -> Table:
    """Returns a row for each group of alike buffers. It leads to the first of them."""
    contents = [content for group in groups for content in group]
    is_padded = _padding(contents) > _LEAST_SHARE * _total(contents)
    cells: dict[Column, Callable[[list[Content]], Cell]] = {
        Column("value"): _row_name,
        Column("kind"): lambda group: group[0].kind,
        Column("bytes", BYTES): _total,
        Column("made of", BYTES, optional=2): _pieces,
        Column("padding", BYTES, optional=1): lambda group: _padding(group) if is_padded else "",
        Column("shape", optional=3): lambda group: _piece_shape(group[0]),
        Column("lifetime", keep=Keep.START): lifetime,
        Column("source", keep=Keep.END): lambda group: short_source(document.index, group[0].source),
    }

    return tabulate(
        groups,
        cells,
        lambda group: content_site(document, group[0]),
        title=title,
        members=lambda group: buffer_subjects(document, group),
    )
