"""A step's memory as something to move through: the curve, and what is live at any point of it as a tree."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property, partial

from inspector.analysis.cost.fit import fit_of
from inspector.analysis.memory.argument_names import dotted, lacks_argument_names
from inspector.analysis.memory.contents import Content, bytes_by, describer_of
from inspector.analysis.memory.live_ranges import timeline_of
from inspector.analysis.memory.liveness import BufferKind
from inspector.base.formatting import dot_separated, format_bytes, format_share, plural
from inspector.ir.module import Instruction, Site
from inspector.program.op_name import Phase
from inspector.program.sources import short_source
from inspector.session.document import Document
from inspector.views.blocks import Block, BlockPath, Exact, grouped
from inspector.views.findings import Finding
from inspector.views.report import Line, Piece, Report
from inspector.views.table import Row, Spot, Subject
from inspector.views.topics.memory import memory_plot
from inspector.views.topics.memory_tables import (
    KIND_TITLES,
    REST,
    alike_buffers,
    buffer_subjects,
    buffer_table,
    content_name,
    part_of_kind,
)

_LEVEL = re.compile(r"""(?:\[(?:'[^']*+'|[^\]])*+\]|[^.\[])++""")


class Grouping(StrEnum):
    KIND = "kind"
    SCOPE = "scope"
    LINE = "Python line"


class MemoryChart:
    """The device's main memory. Making one raises `HloError` if the module has errors."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self.estimate = document.memory
        self.plot = memory_plot(document)
        self.fit = fit_of(document.index, document.chip)
        earliest = document.earliest if lacks_argument_names(document.module) else None
        self.describer = describer_of(document.index, earliest.module if earliest else None)
        self._steps = {site.instruction: range(step, step + 1) for step, site in enumerate(self.plot.schedule)}
        for one in sorted(timeline_of(document.index).ranges, key=lambda one: one.bytes):
            self._steps[one.op.inst] = range(one.start, one.end + 1)

    @property
    def is_too_large(self) -> bool:
        return self.fit is not None and self.fit.needed_bytes > self.fit.capacity_bytes

    @property
    def headline(self) -> Line:
        """The peak, and whether it fits."""
        peak = Piece(f"peak {format_bytes(self.estimate.spaces[0].peak_bytes)}")
        if self.fit is None:
            return [peak]
        if self.fit.fits is None:
            return [peak, Piece(f" of {format_bytes(self.fit.capacity_bytes)}", "error" if self.is_too_large else "")]
        return [peak, Piece(f" · {self.fit.text}", "good" if self.fit.fits else "error")]

    @property
    def notes(self) -> str:
        xla, caveats = self.estimate.xla, self.estimate.caveats
        return dot_separated(
            f"estimated; XLA reserves {format_bytes(xla.total_bytes)}" if xla else "estimated",
            f"{plural(len(caveats), 'caveat')} in Peak" if caveats else "",
        )

    def step_for(self, inst: Instruction, now: int) -> int:
        """Returns a step at which the instruction's result is live: the given one, or else the fullest."""
        steps = self._steps.get(self.document.index.outermost_fusion(inst))
        return self.plot.fullest_step(steps) if steps and now not in steps else now


def _argument_levels(content: Content) -> list[str]:
    """Returns the argument's group, and then each further part of its name. One with no name has its shape."""
    if not content.group:
        return [Exact(content.buffer.shape.plain)]
    name, group = dotted(content.argument or "").removesuffix(".value"), dotted(content.group)
    return [group, *_LEVEL.findall(name.removeprefix(group))]


def _levels(document: Document, content: Content, grouping: Grouping) -> list[str]:
    own = [content.operation or content_name(content)]
    if not content.place.scope:
        own.append(Exact(content.buffer.shape.plain))
    if content.kind is BufferKind.ARGUMENT:
        return [KIND_TITLES[content.kind], *_argument_levels(content)]
    if grouping is Grouping.SCOPE:
        return [*(content.place.scope or ["no scope"]), *own]
    if grouping is Grouping.LINE:
        return [Exact(short_source(document.index, content.source) or "no line"), *content.place.scope[-1:], *own]
    part = part_of_kind(content)
    if content.argument:
        inner = _argument_levels(content)[1 if part.startswith("new ") else 0 :]
    else:
        inner = [*content.place.scope, *own]
    return [KIND_TITLES[content.kind], *([] if part in (REST, "activations") else [part]), *inner]


def _lifetime(spans: Sequence[range], group: Sequence[Content]) -> str:
    """Returns a bar over the schedule, on which the steps of any of the buffers are marked."""
    lives = {one.steps for one in group}
    return "".join(
        "━" if any(life.start < span.stop and span.start < life.stop for life in lives) else "·" for span in spans
    )


@dataclass(frozen=True, eq=False)
class _Held:
    """The key of a block's target."""

    contents: list[Content]


class Moment:
    """What is live at one step of the schedule."""

    def __init__(self, chart: MemoryChart, step: int, grouping: Grouping, marks: Mapping[Instruction, Finding]) -> None:
        self.chart, self.step, self.grouping = chart, step, grouping
        self._marks = {inst.name: finding for inst, finding in marks.items()}
        contents = [one for one in chart.describer.live_at(0, step) if one.buffer.bytes]
        blocks = grouped(contents, lambda one: _levels(chart.document, one, grouping), self._block)
        if grouping is Grouping.KIND:  # in a fixed order, so that the boxes stay put as the cursor moves
            blocks.sort(key=lambda block: list(KIND_TITLES.values()).index(block.name))
        self.root = Block(
            "everything", sum(block.size for block in blocks), target=Spot(_Held(contents)), children=blocks
        )

    @property
    def title(self) -> str:
        when = "the peak" if self.step == self.chart.plot.marked_step else f"step {self.step + 1:,}"
        return f"At {when}: {format_bytes(round(self.root.size))}"

    def _finding_on(self, content: Content) -> Finding | None:
        return self._marks.get(content.buffer.instruction)

    def _block(self, name: str, contents: list[Content]) -> Block:
        findings = list(filter(None, map(self._finding_on, contents)))
        sizes = bytes_by(contents, lambda one: one.kind)
        meaning = next(iter(sizes))
        if len(findings) == len(contents):
            meaning = "finding"
        elif all(one.place.phase is Phase.RECOMPUTE and not one.argument for one in contents):
            meaning = "recompute"
        return Block(
            name, sum(sizes.values()), meaning, Spot(_Held(contents)), mark=findings[0].sign if findings else ""
        )

    @staticmethod
    def contents_of(block: Block) -> list[Content]:
        """Returns the buffers in a block, largest first."""
        assert isinstance(block.target, Spot) and isinstance(block.target.key, _Held)
        return block.target.key.contents

    def site_of(self, block: Block) -> Site:
        """Returns the instruction of the block's largest buffer."""
        buffer = self.contents_of(block)[0].buffer
        return self.chart.document.site_named(buffer.computation, buffer.instruction)

    def path_to(self, inst: Instruction) -> BlockPath:
        """Returns the path to the instruction's result, or else to a buffer with the same finding, or an empty one."""
        name, live = self.chart.document.index.outermost_fusion(inst).name, self.contents_of(self.root)
        finding = self._marks.get(name)
        found = [one for one in live if one.buffer.instruction == name]
        found = found or [one for one in live if finding and self._finding_on(one) is finding]
        path: list[int] = []
        children = self.root.children if found else ()
        while holding := [
            at for at, child in enumerate(children) if any(one is found[0] for one in self.contents_of(child))
        ]:
            path.append(holding[0])
            children = children[holding[0]].children
        return tuple(path)

    @cached_property
    def largest(self) -> BlockPath:
        """The path of the largest block that holds no others."""
        waiting: list[tuple[BlockPath, Block]] = [((), self.root)]
        for path, block in waiting:
            waiting += [((*path, at), child) for at, child in enumerate(block.children)]
        return max(waiting, key=lambda one: 0 if one[1].children else one[1].size)[0]

    def explanation(self, path: BlockPath, opening: str = "") -> list[Line]:
        """Returns the block's size and name, what its buffers share, and any finding on them."""
        block = self.root.at(path)
        contents = self.contents_of(block)
        shapes, sources = {one.buffer.shape.plain for one in contents}, {one.source for one in contents}
        facts = dot_separated(
            plural(len(contents), "buffer") if len(contents) > 1 else "",
            min(shapes) if len(shapes) == 1 else "",
            short_source(self.chart.document.index, sources.pop()) if len(sources) == 1 else "",
        )
        size = f"{opening}{format_bytes(round(block.size))}, {format_share(block.size / self.root.size)}  "
        lines: list[Line] = [
            [Piece(size, "strong"), Piece(" › ".join(self.root.names_on(path)))],
            [Piece(facts, "faint")],
        ]
        if finding := next(filter(None, map(self._finding_on, contents)), None):
            lines.append([Piece(f"{finding.sign} ", finding.role), Piece(finding.message, finding.role)])
        return lines

    def subject(self, block: Block) -> Subject:
        """Returns the block's name and size, the line that its buffers share, and its members if it has several."""
        contents = self.contents_of(block)
        buffers, sources = buffer_subjects(self.chart.document, contents), {one.source for one in contents}
        finding = next(filter(None, map(self._finding_on, contents)), None)
        notes = [f"{finding.sign} {finding.message}"] if finding else []
        source = short_source(self.chart.document.index, sources.pop()) if len(sources) == 1 else ""
        if len(contents) == 1:
            return buffers[0]._replace(name=block.name, source=source or None, notes=notes)
        figures = [("bytes", format_bytes(round(block.size)))]
        return Subject(block.name, figures, source or None, buffers[0].target if source else None, buffers, notes)

    def buffers(self, path: BlockPath, lifetime_columns: int) -> Report:
        """Returns the buffers, with alike ones together. Those outside the block come last, and are faint."""
        inside = self.contents_of(self.root.at(path))
        identities = set(map(id, inside))
        first = alike_buffers(inside)
        groups = first + alike_buffers(one for one in self.contents_of(self.root) if id(one) not in identities)
        spans = self.chart.plot.spans(lifetime_columns)
        table = buffer_table(self.chart.document, groups, "", partial(_lifetime, spans))
        rows: list[Row] = []
        for row, group in zip(table.rows, groups):
            if finding := next(filter(None, map(self._finding_on, group)), None):
                row = row._replace(cells=[f"{finding.sign} {row.cells[0]}", *row.cells[1:]], role=finding.role)
            rows.append(row if len(rows) < len(first) else row._replace(role="faint"))
        columns = [one._replace(optional=1) if one.title == "kind" else one for one in table.columns]
        return Report(tables=[table._replace(columns=columns, rows=rows, empty="Nothing is live.")])
