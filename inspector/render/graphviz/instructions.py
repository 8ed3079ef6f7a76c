"""A picture of some instructions of one computation, with the bodies of the expanded ones as clusters."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import count
from typing import NamedTuple

import graphviz

from inspector.base.formatting import id_ranges, listed, plural, sentence, shortened
from inspector.index.dependence import dependence_graph
from inspector.ir.module import Instruction
from inspector.render import palette
from inspector.render.graphviz.cards import Page, card_style, cluster_style, escaped, leading_to, new_graph, tooltip
from inspector.views.graph.cards import Tone
from inspector.views.graph.instructions import InstructionGraph, Region

_WIDTH = 50  # characters
_LITERAL_WIDTH = 16
_ROW = 5  # sources of one node that stand side by side; more are staggered over several rows


class _Inlet(NamedTuple):
    """A node, and the operands whose edges end at it."""

    node: str
    operands: Sequence[Instruction]


def _constants_text(constants: Sequence[Instruction]) -> str:
    if not constants:
        return ""
    values = [inst.literal if 0 < len(inst.literal) <= _LITERAL_WIDTH else inst.shape.plain for inst in constants]
    noun = "constant" if len(values) == 1 else "constants"
    return f"{noun} {listed([shortened(value, 24) for value in values], 3)}"


def _undrawn_text(region: Region, inst: Instruction) -> str:
    sides = {"operand": region.graph.inputs(inst), "user": region.graph.users(inst)}
    counts = {noun: sum(other not in region.shown for other in side) for noun, side in sides.items()}
    hidden = [plural(number, noun) for noun, number in counts.items() if number]
    return f"+ {' and '.join(hidden)} not drawn" if hidden else ""


def _elements_label(paths: Collection[tuple[int, ...]]) -> dict[str, str]:
    if not any(paths):
        return {}
    if all(len(path) == 1 for path in paths):
        return {"label": f"< #{id_ranges((path[0] for path in paths), 4)} >"}
    names = [f"#{'.'.join(map(str, path))}" if path else "whole" for path in sorted(paths)]
    return {"label": f"< {escaped(listed(names, 3))} >"}


def _cyclic_edges(region: Region) -> set[tuple[Instruction, Instruction]]:
    computation = region.graph.computation
    if computation.in_order:
        return set()
    components = map(set, dependence_graph(computation).cyclic_components())
    return {(source, inst) for members in components for inst in members for source in inst.inputs if source in members}


class _Drawing:
    def __init__(self, top: graphviz.Digraph, focus: Collection[Instruction], page: Page | None) -> None:
        self._top = top  # edges go here, since an edge in a cluster would pull both of its ends into it
        self._focus = focus
        self._page = page
        self._numbers = count()

    def region(
        self, canvas: graphviz.Digraph, region: Region, passed: Mapping[Instruction, str]
    ) -> dict[Instruction, str]:
        """Draws it, and returns the node that each value comes from. `passed` are remarks on its parameters."""
        outlets: dict[Instruction, str] = {}
        inlets: dict[Instruction, list[_Inlet]] = {}
        for inst in sorted(region.shown, key=lambda inst: inst.start):
            if inst in region.bodies:
                outlets[inst], inlets[inst] = self._cluster(canvas, region, inst)
            else:
                outlets[inst] = self._node(canvas, region, inst, passed.get(inst, ""))
                inlets[inst] = [_Inlet(outlets[inst], inst.operands)]
        cyclic = _cyclic_edges(region)
        for inst, own in inlets.items():
            for source, node, style in self._edges(region, inst, own):
                if (source, inst) in cyclic:
                    style |= {"color": palette.ERROR.border, "penwidth": "2"}
                self._top.edge(outlets[source], node, **style)
        return outlets

    def _node(self, canvas: graphviz.Digraph, region: Region, inst: Instruction, remark: str) -> str:
        said = region.shown[inst]
        constants = _constants_text(region.graph.constants(inst.operands))
        card = said.card(region.graph.index.site(inst))
        place = card.details[len(said.details) :]
        details = [*said.details, constants, remark, *place, _undrawn_text(region, inst)]
        rest = self._page.rest(card) if self._page else card.rest
        style = card_style(card.name, rest, details, colours=palette.TONES[said.tone], width=_WIDTH)
        if inst in self._focus and said.tone is not Tone.ERROR:
            style |= {"color": palette.INK, "penwidth": "3"}
        node = f"n{next(self._numbers)}"
        canvas.node(node, tooltip=tooltip(said.text), **style, **leading_to(card._replace(details=details), self._page))
        return node

    def _cluster(self, canvas: graphviz.Digraph, region: Region, inst: Instruction) -> tuple[str, list[_Inlet]]:
        """Draws its body, and returns the node of the result and those of the parameters."""
        said, body = region.shown[inst], region.bodies[inst]
        computation = body.graph.computation
        operands = dict(zip(computation.parameters, inst.operands))
        passed = {}
        for parameter, operand in operands.items():
            source = region.graph.link(operand).source
            if source not in region.shown:
                passed[parameter] = _constants_text(region.graph.constants([operand])) or f"from {source.name}"
        colours = palette.FRAME._replace(border=palette.EDGE)
        caption = list(said.place)
        if said.tone is Tone.ERROR:
            colours = colours._replace(border=palette.ERROR.border, weight=palette.ERROR.weight)
            caption.insert(0, said.details[0])
        style = cluster_style(said.title, " · ".join(caption), colours=colours) | {"penwidth": str(colours.weight)}
        cluster = graphviz.Digraph(f"cluster{next(self._numbers)}", graph_attr=style | {"tooltip": tooltip(said.text)})
        nodes = self.region(cluster, body, passed)
        canvas.subgraph(cluster)
        result = nodes[computation.root]
        inlets = [_Inlet(nodes[parameter], [operand]) for parameter, operand in operands.items() if parameter in nodes]
        if inst.opcode == "while" and inlets:
            self._top.edge(inlets[0].node, result, label=" repeat ", style="dotted", dir="back")
        return result, inlets or [_Inlet(result, ())]

    @staticmethod
    def _edges(
        region: Region, inst: Instruction, inlets: Sequence[_Inlet]
    ) -> Iterator[tuple[Instruction, str, dict[str, str]]]:
        """The source, the node that it leads to, and the style of each edge into `inst`."""
        for inlet in inlets:
            taken: dict[Instruction, set[tuple[int, ...]]] = {}
            for source, path in map(region.graph.link, inlet.operands):
                if source in region.shown:
                    taken.setdefault(source, set()).add(path)
            rows = 1 + (len(taken) - 1) // _ROW
            for position, (source, paths) in enumerate(taken.items()):
                style = _elements_label(paths)
                if rows > 1:
                    style["minlen"] = str(1 + position % rows)
                if region.shown[source].tone is Tone.TRAFFIC:
                    style |= {"color": palette.TRAFFIC.border, "penwidth": "1.8"}
                yield source, inlet.node, style
        for source in inst.control_predecessors:
            if source in region.shown:
                yield source, inlets[0].node, {"style": "dashed", "label": " runs before"}


def draw_instructions(picture: InstructionGraph, page: Page | None = None) -> str:
    """The result is DOT."""
    graph = new_graph(
        picture.title, map(sentence, picture.notes) if page else picture.notes, [], picture.headline, page
    )
    _Drawing(graph, picture.focus, page).region(graph, picture.region, {})
    return str(graph.source)
