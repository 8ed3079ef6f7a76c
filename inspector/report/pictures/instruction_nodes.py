"""What the node of an instruction says."""

from functools import cached_property

from inspector.analysis.communication.collectives import Collective
from inspector.analysis.memory.argument_names import argument_names, lacks_argument_names
from inspector.analysis.model.sources import short_source_of
from inspector.analysis.performance.matmuls import MATMUL_OPCODES, MATMUL_ROLES
from inspector.analysis.sharding.sharded_arrays import partition_spec
from inspector.draw import palette
from inspector.draw.instructions import Description
from inspector.ir.custom_calls import role_of
from inspector.ir.formatting import format_bytes, listed, shortened
from inspector.ir.module import Instruction
from inspector.ir.opcodes import COLLECTIVE_KIND, OPCODES, Family
from inspector.ir.shape import TupleShape
from inspector.report.topics.operation_text import brief_text, headline, main_operation
from inspector.session.document import Document

_SHAPE_WIDTH = 30  # characters, past which a tuple is only counted


def _dotted(*pieces: str) -> str:
    return " · ".join(filter(None, pieces))


def _shape_text(inst: Instruction) -> str:
    shape = inst.shape
    if isinstance(shape, TupleShape) and len(shape.plain) > _SHAPE_WIDTH:
        return f"tuple of {len(shape.elements):,}"
    return shape.plain


def _collective_text(collective: Collective) -> str:
    axes = "irregular groups" if collective.axes is None else ", ".join(collective.axes)
    sent = "" if collective.bytes_sent is None else f"sends {format_bytes(collective.bytes_sent)}"
    if sent and collective.opcode == "ragged-all-to-all":
        sent = f"sends at most {format_bytes(collective.bytes_sent)}"
    return _dotted(f"over {axes}" if axes else "", sent)


class NodeDescriber:
    def __init__(self, document: Document) -> None:
        self._document = document
        self._index = document.index
        self._invalid = set(document.faulty)

    @cached_property
    def _argument_names(self) -> dict[Instruction, str]:
        module = self._document.module
        earliest = self._document.earliest if lacks_argument_names(module) else None
        return argument_names(module, earliest.module if earliest else None)

    @cached_property
    def _collectives(self) -> dict[Instruction, list[Collective]]:
        """Empty for a module with errors, whose groups and sizes cannot be relied on."""
        found: dict[Instruction, list[Collective]] = {}
        if self._document.has_collectives and not self._document.verdict.is_broken:
            for collective in self._document.traffic.collectives:
                found.setdefault(collective.site.instruction, []).append(collective)
        return found

    def describe(self, inst: Instruction) -> Description:
        module = self._document.module
        computation = self._index.parent[inst]
        start = module.starts[computation]
        name = f"ROOT {inst.name}" if inst is computation.root else inst.name
        problem = self._problem(inst)
        details = [
            problem,
            *self._operation_lines(inst),
            self._sharding_text(inst),
            _dotted(shortened(name, 40), short_source_of(self._index, inst)),
        ]
        if len(details[-1]) > 40:
            details[-1:] = [name, short_source_of(self._index, inst)]
        return Description(
            title=self._title(inst),
            shape=_shape_text(inst),
            details=details,
            tone=palette.ERROR if problem else self._tone(inst),
            text=module.source.text[start + inst.start : start + inst.end],
        )

    def _problem(self, inst: Instruction) -> str:
        if inst in self._invalid:
            return f"error: {self._document.marks[inst][0].rule}"
        return "on a cycle" if inst in self._document.on_cycles else ""

    def _title(self, inst: Instruction) -> str:
        if inst.opcode == "parameter":
            return self._argument_names.get(inst) or f"parameter {inst.literal}"
        if inst.opcode == "constant":
            return f"constant {shortened(inst.literal, 16)}"
        if inst.opcode in ("fusion", "custom-call", "convolution", "async-start"):
            return brief_text(self._index, inst)
        return inst.opcode

    def _operation_lines(self, inst: Instruction) -> list[str]:
        lines = [_collective_text(collective) for collective in self._collectives.get(inst, [])[:2]]
        if inst.channel_id is not None and not any(lines):
            lines.append(f"channel {inst.channel_id}")
        if not self._index.is_well_formed(inst):
            return lines
        callees = self._document.module.callees(inst)
        if inst.opcode == "fusion" and callees:
            main, _, rest = headline(self._index, inst).partition("; ")
            main, then, following = main.partition(", then ")
            lines.append(f"fusion: {main}" if main else "fusion")
            if then:
                lines.append(f"then {following}")
            lines.append(rest)
        elif inst.opcode == "get-tuple-element":
            lines.append(f"element #{inst.attributes.index}")
        elif callees:
            lines.append(f"calls {listed([callee.name for callee in callees], 2)}")
        return lines

    def _sharding_text(self, inst: Instruction) -> str:
        if inst.sharding is None:
            return ""
        return partition_spec(inst.sharding, self._document.mesh) or str(inst.sharding)

    def _tone(self, inst: Instruction) -> palette.Tone:
        main = main_operation(self._index, inst) or inst
        family = OPCODES[main.opcode].family if main.opcode in OPCODES else None
        if main.opcode in MATMUL_OPCODES or role_of(main) in MATMUL_ROLES:
            return palette.COMPUTE
        if main.opcode in COLLECTIVE_KIND or family is Family.COMMUNICATION:
            return palette.TRAFFIC
        if inst.opcode in ("while", "conditional", "call"):
            return palette.CONTROL_FLOW
        return palette.ARRAY if family in (Family.SOURCE, Family.TUPLE) else palette.PLAIN
