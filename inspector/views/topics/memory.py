"""What fills memory, and when."""

from dataclasses import asdict

from inspector.analysis.cost.fit import predicted_bytes
from inspector.analysis.memory.argument_names import lacks_argument_names
from inspector.analysis.memory.contents import Content, bytes_by, contents_of, tells_saved
from inspector.analysis.memory.liveness import BufferKind, MemoryEstimate, MemorySpace
from inspector.analysis.memory.step_places import step_phases
from inspector.analysis.memory.xla_figures import spaces_within_main, xla_figures_of
from inspector.analysis.outline.parts import Part
from inspector.base.formatting import format_bytes, sentence
from inspector.program.op_name import Phase
from inspector.session.document import Document, Unsound
from inspector.views.figures import MemoryPlot
from inspector.views.report import JsonObject, Report, site_data
from inspector.views.table import BYTES, Cell, Column, Row, Table
from inspector.views.topics.fit import fit_data, fit_facts
from inspector.views.topics.memory_tables import alike_buffers, buffer_table, kind_table, kinds_line, scope_table
from inspector.views.topics.narrowing import instructions_of
from inspector.views.topics.remedies import with_remedies

_SPACE_NAMES = {0: "device memory", 1: "on-chip memory", 5: "host memory"}  # a TPU keeps scalars in S(6)
_LEAST_LISTED = 0.001  # of device memory, for a space with no name to have a table


def space_name(number: int, is_part_of_main: bool = False) -> str:
    name = "device memory" if is_part_of_main else _SPACE_NAMES.get(number, "memory space")
    return f"{name} S({number})" if number else name


def memory_plot(document: Document) -> MemoryPlot:
    """Returns the plot of the first memory space, with its peak marked."""
    space, phases = document.memory.spaces[0], step_phases(document.index)
    return MemoryPlot(
        schedule=document.memory.schedule,
        live_bytes=space.live_bytes,
        marked_step=space.peak_step,
        phases=phases if Phase.FORWARD in phases or Phase.BACKWARD in phases else (),
    )


def _spaces_text(bytes_by_space: dict[int, int], constant_bytes: int = 0) -> str:
    named = [number for number in bytes_by_space if number and number in _SPACE_NAMES]
    apart = [f"{format_bytes(bytes_by_space[number])} of {space_name(number)}" for number in named]
    if rest := sum(size for number, size in bytes_by_space.items() if number not in _SPACE_NAMES):
        apart.append(f"{format_bytes(rest)} in other spaces")
    if constant_bytes:
        apart.append(f"{format_bytes(constant_bytes)} of constants")
    text = f"{format_bytes(bytes_by_space[0])} of device memory"
    return f"{text} (besides {', '.join(apart)})" if apart else text


def peak_text(estimate: MemoryEstimate) -> str:
    """The peak of main memory, with all that is counted apart from it."""
    peaks = {space.space: space.peak_bytes for space in estimate.spaces if not space.is_part_of_main}
    return _spaces_text(peaks, estimate.constant_bytes)


def reserved_text(document: Document) -> str:
    """Returns XLA's own total for each space, a prediction of it, why its buffer assignment is unused, or nothing."""
    xla, why_unused = xla_figures_of(document.index)
    if xla is None and document.chip and (predicted := predicted_bytes(document.index)) is not None:
        return f"a predicted {format_bytes(predicted)}"
    if xla is None:
        return f"unknown; {why_unused}" if why_unused else ""
    within_main = spaces_within_main(document.index)
    totals = {number: sizes.total_bytes for number, sizes in xla.spaces.items() if number not in within_main}
    return f"exactly {_spaces_text(totals)}, by its {xla.source}"


def xla_data(document: Document) -> JsonObject | None:
    xla = xla_figures_of(document.index).memory
    if xla is None:
        return None
    return asdict(xla) | {"spaces": [{"space": number, **asdict(sizes)} for number, sizes in xla.spaces.items()]}


def _reserved_lines(document: Document) -> list[str]:
    text = reserved_text(document)
    return [f"XLA reserves: {text}"] if text else []


def _reserved_tables(document: Document) -> list[Table]:
    """XLA's figures for each space, beside our estimate."""
    estimate = document.memory
    if estimate.xla is None:
        return []
    peaks = {space.space: space.peak_bytes for space in estimate.spaces}
    within_main = spaces_within_main(document.index)
    spaces = estimate.xla.spaces
    cells: dict[Column, list[Cell]] = {
        Column("space"): [space_name(number, number in within_main) for number in spaces],
        Column("our estimate", BYTES): [peaks.get(number, 0) for number in spaces],
        Column("XLA's total", BYTES): [sizes.total_bytes for sizes in spaces.values()],
        Column("arguments", BYTES, optional=1): [sizes.argument_bytes for sizes in spaces.values()],
        Column("outputs", BYTES, optional=2): [sizes.output_bytes for sizes in spaces.values()],
        Column("aliased", BYTES, optional=3): [sizes.alias_bytes for sizes in spaces.values()],
        Column("temporaries", BYTES): [sizes.temp_bytes for sizes in spaces.values()],
        Column("constants", BYTES, optional=4): [sizes.constant_bytes for sizes in spaces.values()],
    }
    cells = {column: values for column, values in cells.items() if None not in values}
    return [Table(list(cells), [Row(row) for row in zip(*cells.values())], "Our estimated peak, and what XLA reserves")]


def _totals_data(contents: list[Content]) -> JsonObject:
    arguments = [content for content in contents if content.kind is BufferKind.ARGUMENT]
    return {
        "by_kind": dict.fromkeys(map(str, BufferKind), 0) | bytes_by(contents, lambda content: content.kind),
        "by_argument": bytes_by(arguments, lambda content: content.group or ""),
        "by_scope": bytes_by(contents, lambda content: content.place.path or ""),
    }


def _buffer_data(content: Content) -> JsonObject:
    return vars(content.buffer) | {
        "shape": str(content.buffer.shape),
        "kind": content.kind,
        "argument": content.argument,
        "operation": content.operation,
        "scope": content.place.path,
        "phase": content.place.phase,
        "source": content.source,
    }


def _space_data(space: MemorySpace, contents: list[Content]) -> JsonObject:
    return {
        "space": space.space,
        "peak_bytes": space.peak_bytes,
        "part_of_main": space.is_part_of_main,
        "at": site_data(space.at),
        **_totals_data(contents),
        "live": list(map(_buffer_data, contents)),
    }


def _contents(document: Document) -> dict[int, list[Content]]:
    earliest = document.earliest if lacks_argument_names(document.module) else None
    return contents_of(document.index, earliest.module if earliest else None)


def _answer(estimate: MemoryEstimate, contents: list[Content], part: Part | None) -> list[str]:
    """Returns the size of these contents of the main peak, in all and by kind."""
    peak = format_bytes(estimate.spaces[0].peak_bytes)
    line = f"Estimated peak for one device: {peak}"
    if estimate.xla:
        line += f"; XLA reserves {format_bytes(estimate.xla.total_bytes)}"
    if len(estimate.spaces) > 1:
        line += " of device memory; other spaces are below"
    if part:
        size = format_bytes(sum(content.buffer.bytes for content in contents))
        line = f"In {part.path}: {size} of the module's {peak} peak, without arguments"
    return [line, kinds_line(contents)] if contents else [line]


def memory_report(document: Document, part: Part | None = None) -> Report:
    """Returns what is live at the peak, of the module or of a part. The plot is always of the whole module."""
    try:
        estimate = document.memory
    except Unsound as error:
        return Report([f"{error}."], data=lambda: {"spaces": [], "xla": None})

    index = document.index
    contents = _contents(document)
    caveats = list(estimate.caveats)
    if not tells_saved(index) and any(content.kind is BufferKind.TEMPORARY for content in contents[0]):
        caveats.append("no name marks the forward pass, so saved activations cannot be told from temporaries")

    shown = {space: _contents_in(document, live, part) for space, live in contents.items()} if part else contents
    totals, details = [], []
    for space in estimate.spaces:
        name = space_name(space.space, space.is_part_of_main)
        if space.space in _SPACE_NAMES and not space.is_part_of_main and not part:
            totals.append(kind_table(document, contents[space.space], f"The peak of {name}, by kind"))
            totals.append(
                scope_table(document, contents[space.space], f"The peak of {name}, by scope, without arguments")
            )
        if space.space in _SPACE_NAMES or space.peak_bytes >= _LEAST_LISTED * estimate.spaces[0].peak_bytes:
            buffers = buffer_table(document, alike_buffers(shown[space.space]), f"Live at the peak of {name}")
            details.append(buffers._replace(is_main=space is estimate.spaces[0]))
    report = Report(
        lines=[
            f"Estimated peak for one device: {peak_text(estimate)}",
            *map(sentence, caveats),
            *_reserved_lines(document),
        ],
        answer=_answer(estimate, shown[0], part),
        caveats=list(map(sentence, caveats)),
        facts=fit_facts(document),
        tables=[*_reserved_tables(document), *totals, *details],
        data=lambda: {
            "estimate": True,
            "caveats": caveats,
            "scheduled": estimate.is_scheduled,
            "constant_bytes": estimate.constant_bytes,
            **_totals_data(contents[0]),
            "xla": xla_data(document),
            "fit": fit_data(document),
            "xla_unused": xla_figures_of(index).why_unused or None,
            "spaces": [_space_data(space, contents[space.space]) for space in estimate.spaces],
        },
        figure=memory_plot(document),
    )
    return report if part else with_remedies(report, document)


def _contents_in(document: Document, contents: list[Content], part: Part) -> list[Content]:
    """Those that the part computed. A loop's buffer may be made outside it, so a scope's name tells best."""
    made = [content for content in contents if content.kind is not BufferKind.ARGUMENT]
    if part.is_scope:
        scopes = {item.scope for item in part.items()}
        return [content for content in made if content.place.scope in scopes]
    own = instructions_of(part)
    sites = (document.site_named(content.buffer.computation, content.buffer.instruction) for content in made)
    return [content for content, site in zip(made, sites) if site.instruction in own]
