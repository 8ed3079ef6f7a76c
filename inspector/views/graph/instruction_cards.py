"""What the node of an instruction says."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from inspector.analysis.collectives.causes import CauseKind
from inspector.analysis.collectives.collectives import Collective
from inspector.analysis.memory.argument_names import named_arguments
from inspector.base.formatting import dot_separated, format_bytes, listed, shortened
from inspector.index.devices.participants import collective_kind
from inspector.index.devices.sharded_arrays import partition_spec
from inspector.index.trip_count import trip_count
from inspector.ir.control_flow import wrapped_computation
from inspector.ir.module import Computation, Instruction, Site
from inspector.ir.opcodes import COLLECTIVE_KIND, CONTROL_FLOW, OPCODES, Family
from inspector.ir.shape import TupleShape
from inspector.program.matmuls import is_matmul, without_workspace
from inspector.program.sources import short_source, short_source_of
from inspector.session.document import Document
from inspector.views.findings import ADVICE_SIGN
from inspector.views.graph.cards import Card, Tone
from inspector.views.topics.collectives import cause_in
from inspector.views.topics.measured import instruction_time_text
from inspector.views.topics.operation_text import brief_text, headline, main_operation

_MAX_ADVISED = 3000  # instructions of a module
_PLACE_WIDTH = 40
_SHAPE_WIDTH = 30  # characters, past which a tuple is only counted


def _shape_text(inst: Instruction) -> str:
    shape = without_workspace(inst, inst.shape)
    if isinstance(shape, TupleShape) and len(shape.plain) > _SHAPE_WIDTH:
        count = f"of {len(shape.elements):,}"
        return count if inst.opcode == "tuple" else f"tuple {count}"
    return shape.plain


def _is_one_operation(computation: Computation) -> bool:
    return len(computation.parameters) == 2 and len(computation.instructions) == 3


def _collective_text(collective: Collective) -> str:
    axes = "irregular groups" if collective.axes is None else ", ".join(collective.axes)
    if collective.between_slices:
        axes = "slices"
    # A TPU spells some collectives as others.
    kind = "" if collective.opcode == collective_kind(collective.site.instruction) else collective.opcode
    sent = ""
    if collective.bytes_sent is not None:
        bound = "at most " if collective.opcode == "ragged-all-to-all" else ""
        sent = f"sends {bound}{format_bytes(collective.bytes_sent)}"
    return dot_separated(kind, f"over {axes}" if axes else "", sent)


class Description(NamedTuple):
    """What a node says of its instruction."""

    title: str
    shape: str
    details: Sequence[str]  # an error comes first
    place: Sequence[str]  # its name, and its Python line if it has one
    tone: Tone
    text: str  # the whole instruction

    def card(self, site: Site) -> Card:
        place = dot_separated(*self.place)
        details = [*self.details, *([place] if len(place) <= _PLACE_WIDTH else self.place)]
        return Card(self.title, self.shape, details, self.tone, site=site, source="".join(self.place[1:]), key=site)


class NodeDescriber:
    def __init__(self, document: Document) -> None:
        self._document = document
        self._index = document.index
        self._invalid = set(document.faulty)

    @cached_property
    def _argument_names(self) -> dict[Instruction, str]:
        return named_arguments(self._document.index)

    @cached_property
    def _collectives(self) -> dict[Instruction, Collective]:
        """There are none in a module with errors, whose groups and sizes cannot be relied on."""
        if not self._document.has_collectives or self._document.verification.is_broken:
            return {}
        return {collective.site.instruction: collective for collective in self._document.traffic.collectives}

    @cached_property
    def _advice(self) -> dict[Instruction, str]:
        """A picture of a few instructions of a large module does not wait for the whole to be judged."""
        document = self._document
        if document.verification.is_broken or document.module.instruction_count > _MAX_ADVISED:
            return {}
        return {inst: f"{ADVICE_SIGN} {one.rule}" for one in reversed(document.advice) for inst in one.instructions}

    def describe(self, inst: Instruction) -> Description:
        module = self._document.module
        computation = self._index.parent[inst]
        start = module.starts[computation]
        name = f"ROOT %{inst.name}" if inst is computation.root else f"%{inst.name}"
        problem = self._problem(inst)
        return Description(
            title=self._title(inst),
            shape=_shape_text(inst),
            details=[
                problem,
                self._advice.get(inst, ""),
                instruction_time_text(self._document, inst),
                self._traffic_text(inst),
                self._cause_text(inst),
                *self._operation_lines(inst),
                self._sharding_text(inst),
            ],
            place=list(filter(None, [name, short_source_of(self._index, inst)])),
            tone=Tone.ERROR if problem else Tone.FINDING if inst in self._advice else self._tone(inst),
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
        if inst.opcode == "while" and not self._document.verification.is_broken:
            trips = trip_count(self._index, inst)
            return "while" if trips is None else f"while ×{trips:,}"
        if inst.opcode in ("fusion", "async-start"):
            brief = brief_text(self._index, inst)
            is_too_long = brief.endswith("…")  # the line below lists them
            return inst.opcode if brief == inst.opcode or is_too_long else f"{brief} {inst.opcode}"
        if inst.opcode == "call" and (callee := wrapped_computation(self._document.module, inst)):
            return f"call {shortened(callee.name, 30)}"
        return brief_text(self._index, inst) if inst.opcode in ("custom-call", "convolution") else inst.opcode

    def _traffic_text(self, inst: Instruction) -> str:
        channel = "" if inst.channel_id is None else f"channel {inst.channel_id}"
        collective = self._collectives.get(main_operation(self._index, inst) or inst)
        if collective is None:
            return channel
        # A channel matters where it pairs a send with its recv, or may be what is wrong.
        return dot_separated(_collective_text(collective), channel if inst.opcode == "send" or self._invalid else "")

    def _cause_text(self, inst: Instruction) -> str:
        collective = self._collectives.get(main_operation(self._index, inst) or inst)
        cause = cause_in(self._document, collective) if collective else None
        if cause is None or cause.kind in (CauseKind.EXPLICIT, CauseKind.UNKNOWN):
            return ""
        return f"{cause.kind} at {short_source(self._index, cause.source)}" if cause.source else cause.kind

    def _operation_lines(self, inst: Instruction) -> list[str]:
        if not self._index.is_well_formed(inst) or inst.opcode == "call":
            return []
        callees = self._document.module.callees(inst)
        if inst.opcode == "fusion":
            brief = brief_text(self._index, inst)
            clauses = headline(self._index, inst).replace(", then ", "; then ").split("; ")
            return [clause.removeprefix(f"{brief} ") for clause in clauses if clause != brief]
        if inst.opcode == "get-tuple-element":
            return [f"element #{inst.attributes.index}"]
        if len(callees) == 1 and _is_one_operation(callees[0]):
            return [f"with {callees[0].root.opcode}"]
        return [f"calls {listed([callee.name for callee in callees], 2)}"] if callees else []

    def _sharding_text(self, inst: Instruction) -> str:
        if inst.sharding is None:
            return ""
        return partition_spec(inst.sharding, self._document.mesh) or str(inst.sharding)

    def _tone(self, inst: Instruction) -> Tone:
        main = main_operation(self._index, inst) or inst
        family = OPCODES[main.opcode].family if main.opcode in OPCODES else None
        if is_matmul(main):
            return Tone.COMPUTE
        if main.opcode in COLLECTIVE_KIND or family is Family.COMMUNICATION:
            return Tone.TRAFFIC
        if inst.opcode in CONTROL_FLOW:
            return Tone.CONTROL_FLOW
        return Tone.ARRAY if family in (Family.SOURCE, Family.TUPLE) else Tone.PLAIN
