"""The pictures that the boxes of a graph open into, down to the bodies of fusions, the costliest first."""

import re
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import partial
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple

from inspector.analysis.memory.argument_names import argument_group, dotted, named_arguments
from inspector.base.formatting import format_seconds, format_share, plural
from inspector.ir.module import Instruction, Site
from inspector.ir.opcodes import COLLECTIVE_KIND, CONTROL_FLOW
from inspector.ir.shape import ArrayShape
from inspector.program.alike_names import ending
from inspector.program.scopes import place_of
from inspector.session.document import Document
from inspector.views.findings import findings_by_instruction, findings_of
from inspector.views.graph.boxes import SCALARS_BYTES, Kind
from inspector.views.graph.captions import wrapped
from inspector.views.graph.cards import TONES, Card, Share, Tone
from inspector.views.graph.diagram import Diagram
from inspector.views.graph.elements import Element, Step, Tree, measure_of
from inspector.views.graph.flow import Block, Flow, Wire
from inspector.views.graph.instruction_cards import NodeDescriber
from inspector.views.graph.instructions import InstructionGraph
from inspector.views.graph.members import line_of
from inspector.views.graph.opened import flow_inside
from inspector.views.report import Piece
from inspector.views.table import Subject, lazily

MAX_CARDS = 400  # in all the pictures together, which bounds both their size and the time to lay them out
_MAX_SOURCES = 4  # of one picture
_NAME_WIDTH = 30  # characters


class Inside(NamedTuple):
    """What a card opens into."""

    card: Card
    parent: "Inside | None"  # None for a card of the first picture
    flow: Flow
    cards: Mapping[str, Card]  # of the flow's blocks


class _Closed(NamedTuple):
    card: Card
    parent: Inside | None
    element: Callable[[], Element | None]  # is made only if the card's turn comes


def _short(name: str) -> str:
    """A long path loses whole names at its front."""
    while len(name) > _NAME_WIDTH and (rest := re.search(r"[./](?=\D)(.+)", name)):
        name = f"…{rest[1]}"
    return ending(name, _NAME_WIDTH)


class _Cards:
    """Says what each element of a tree is."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._index = tree.document.index
        self._describer = NodeDescriber(tree.document)

    def _member(self, site: Site) -> Subject:
        inst = site.instruction
        return Subject(inst.name, source=line_of(self._index, inst), target=site, notes=[inst.shape.plain])

    def of(self, element: Element) -> Card:
        site, inst = element.site, element.site.instruction
        steps = sorted(element.steps, key=lambda step: step.site != site)
        members = lazily(steps, lambda step: self._member(step.site)) if len(steps) > 1 else ()
        if element.is_instruction:
            card = self._describer.describe(inst).card(site)
            scope = _short(element.name) if element.name != inst.name else ""
            card = card._replace(details=[scope, *card.details, f"and {len(steps) - 1:,} alike" if members else ""])
        else:
            source = line_of(self._index, inst)
            held = wrapped(plural(len(steps), "instruction"), source)
            card = Card(_short(element.name), element.remark, held, site=site, source=source)
        if mark := next((self._tree.marks[step.site.instruction] for step in steps if self._is_marked(step)), None):
            details = card.details if mark.text in card.details else [*card.details, mark.text]
            card = card._replace(details=details, tone=Tone.FINDING)
        elif card.tone is Tone.PLAIN or element.meaning == "recompute":
            card = card._replace(tone=TONES.get(element.meaning, Tone.PLAIN))
        if element.share:
            card = card._replace(aside=Share(element.share, self._amount(element.share)))
        return card._replace(members=members, key=element, drawn_by=self._command(element))

    def _amount(self, share: float) -> str:
        root = self._tree.document.outline.root
        measure, cost = measure_of(root)
        if measure.endswith("time"):
            return f"{format_seconds(share * cost(root))} · {format_share(share)} of the step"
        return f"{format_share(share)} of {measure}"

    def _is_marked(self, step: Step) -> bool:
        return step.site.instruction in self._tree.marks

    def _command(self, element: Element) -> Sequence[str]:
        name = element.site.instruction.name
        if not _opens(element):
            return ()
        if element.part:
            return "--scope", element.part.path
        return ("--around", name, "--expand", name) if element.is_instruction else ("--around", name)

    def source(self, step: Step) -> Card:
        """The card is that of an array that comes from outside the picture."""
        inst = step.site.instruction
        is_named_for_work = inst.opcode.removesuffix("-start") not in COLLECTIVE_KIND  # a combined one has many scopes
        scope = place_of(self._index, inst).path if is_named_for_work else inst.opcode.removesuffix("-start")
        argument = named_arguments(self._index).get(inst, "")
        name = dotted(argument) or scope or inst.opcode
        shape = inst.shape.plain if isinstance(inst.shape, ArrayShape) else ""
        details = [shape, f"from {dotted(argument_group(argument)) or f'%{inst.name}'}"]
        return Card(_short(name), "", details, Tone.ARRAY, site=step.site)


def _opens(element: Element) -> bool:
    """What a reduction or a sort applies is no inside of it."""
    opcode = element.site.instruction.opcode
    return bool(element.inside) and (not element.is_instruction or opcode == "fusion" or opcode in CONTROL_FLOW)


def _arriving(root: Element, blocks: Sequence[Element]) -> list[tuple[Step, Element]]:
    """The pairs are the largest arrays that come from outside, and the blocks that read them."""
    own = {step for element in (root, *blocks) for step in element.steps}
    sizes = {
        (source, block): size
        for block in blocks
        for step in block.steps[: 1 if block.is_instruction else _MAX_SOURCES]
        for source, size in step.inputs.items()
        if source not in own and size > SCALARS_BYTES and block.site.instruction.opcode != "parameter"
    }
    largest = list(dict.fromkeys(source for source, _ in sorted(sizes, key=lambda pair: -sizes[pair])))[:_MAX_SOURCES]
    return [pair for pair in sizes if pair[0] in largest]


def _inside(tree: Tree, says: _Cards, closed: _Closed, root: Element) -> tuple[Inside, list[Element]]:
    """The picture comes with the elements of its blocks."""
    flow, blocks = flow_inside(tree, root)
    cards = {one.id: says.of(one) for one in blocks}
    arriving = _arriving(root, blocks)
    ids = {step: f"from {number}" for number, step in enumerate(dict.fromkeys(step for step, _ in arriving))}
    cards |= {id: says.source(step) for step, id in ids.items()}
    wires = [Wire(ids[step], block.id) for step, block in arriving]
    wires += (Wire(wire.source, wire.target, is_on_cycle=wire.is_on_cycle) for wire in flow.wires)  # cards have shapes
    flow = flow._replace(blocks=[*(Block(id, ()) for id in ids.values()), *flow.blocks], wires=wires)
    return Inside(closed.card, closed.parent, flow, cards), blocks


def _of_model(tree: Tree, diagram: Diagram) -> Iterator[tuple[float, _Closed]]:
    root = tree.document.outline.root
    _, cost = measure_of(root)
    for number, box in enumerate(diagram.folded.boxes):
        if not box.communicates and box.kind not in (Kind.ARGUMENTS, Kind.RESULTS):
            share = sum(map(cost, box.items)) / (cost(root) or 1)
            yield share, _Closed(diagram.cards[box], None, partial(tree.of_nodes, str(number), box.nodes))


def _of_instructions(tree: Tree, picture: InstructionGraph) -> Iterator[tuple[float, _Closed]]:
    index = tree.document.index
    for inst, said in picture.region.shown.items():
        element = tree.instruction(inst.name, index.site(inst), [Step(0, index.site(inst), inst.shape, {})])
        if _opens(element):
            yield 1, _Closed(said.card(index.site(inst)), None, partial(lambda one: one, element))


def _marks(document: Document) -> dict[Instruction, Piece]:
    found = findings_by_instruction(findings_of(document, document.advice))
    return {inst: Piece(f"{one.sign} {one.rule}") for inst, one in found.items() if one.advice}


def insides_of(document: Document, picture: Diagram | InstructionGraph) -> dict[Hashable, Inside]:
    """Returns the insides that fit the budget, by the keys of their cards. Each comes after the one around it."""
    is_model = isinstance(picture, Diagram)
    tree = Tree(document, is_model, _marks(document) if is_model else {})
    says, ties = _Cards(tree), count()
    tops = _of_model(tree, picture) if isinstance(picture, Diagram) else _of_instructions(tree, picture)
    waiting = sorted((-share, next(ties), closed) for share, closed in tops)
    insides: dict[Hashable, Inside] = {}
    room = MAX_CARDS
    while waiting and room > 0:
        merit, _, closed = heappop(waiting)
        if root := closed.element():
            inside, blocks = _inside(tree, says, closed, root)
            insides[closed.card.key] = inside
            room -= len(inside.cards)
            for one in filter(_opens, blocks):
                deeper = _Closed(inside.cards[one.id], inside, partial(lambda one: one, one))
                heappush(waiting, (-one.share or merit / len(blocks) / 2, next(ties), deeper))
    return insides
