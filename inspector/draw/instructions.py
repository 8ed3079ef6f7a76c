"""A picture of some instructions of one computation."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from inspector.analysis.graph.dependence import dependence_graph
from inspector.analysis.graph.module_index import ModuleIndex
from inspector.draw.palette import FAINT
from inspector.draw.rendering import PALETTE, RED, Picture, label, new_graph, swatch
from inspector.ir.formatting import plural, shortened
from inspector.ir.module import Computation, Instruction
from inspector.ir.opcodes import OPCODES, Family
from inspector.ir.shape import TupleShape

FILLS = {
    Family.SOURCE: PALETTE[4],
    Family.ELEMENTWISE: PALETTE[2],
    Family.MOVEMENT: PALETTE[5],
    Family.TUPLE: "#f1f2f4",
    Family.LINEAR_ALGEBRA: PALETTE[0],
    Family.REDUCTION: PALETTE[3],
    Family.CALL: PALETTE[7],
    Family.COMMUNICATION: PALETTE[1],
}
_UNINFORMATIVE = ("parameter", "constant", "bitcast", "broadcast", "tuple")  # as a summary of a fusion


def fill_of(opcode: str) -> str:
    return FILLS[OPCODES[opcode].family] if opcode in OPCODES else "white"


def _details(index: ModuleIndex, inst: Instruction) -> list[str]:
    shape = inst.shape
    callees = index.module.callees(inst)
    what = inst.attributes.custom_call_target or inst.attributes.kind or shortened(inst.literal, 16)
    lines = [f"{inst.opcode} {what}".strip()]
    if isinstance(shape, TupleShape) and len(shape.elements) > 3:
        lines.append(f"tuple of {len(shape.elements):,}")
    else:
        lines.append(shape.plain)
    if inst.opcode == "fusion" and callees:
        fused = callees[0].instructions
        counts = Counter(inner.opcode for inner in fused if inner.opcode not in _UNINFORMATIVE)
        commonest = ", ".join(opcode for opcode, _ in counts.most_common(3))
        lines.append(f"{len(fused):,} folded: {commonest}".rstrip(": "))
    elif callees:
        lines.append(f"calls {', '.join(callee.name for callee in callees[:2])}")
    if inst.channel_id is not None:
        lines.append(f"channel {inst.channel_id}")
    if inst.sharding is not None:
        lines.append(shortened(inst.sharding, 44))
    return lines


def draw_instructions(
    index: ModuleIndex,
    computation: Computation,
    shown: Sequence[Instruction],
    *,
    errors: Mapping[Instruction, str],
    title: str,
    notes: Sequence[str],
    focus: Collection[Instruction] = (),
) -> Picture:
    ids = {inst: f"n{number}" for number, inst in enumerate(sorted(shown, key=lambda inst: inst.start))}
    cycles = None if computation.in_order else dependence_graph(computation)
    on_cycles = {inst for component in cycles.cyclic_components() for inst in component} if cycles else set()
    families = {OPCODES[inst.opcode].family for inst in ids if inst.opcode in OPCODES}
    legend = [swatch(family, fill) for family, fill in FILLS.items() if family in families]
    if any(inst in errors or inst in on_cycles for inst in ids):
        legend.append(swatch("error or cycle", ink=RED))
    if any(inst.control_predecessors for inst in ids):
        legend.append(swatch("- - runs after"))
    graph = new_graph(title, notes, legend, ranksep="0.35", nodesep="0.25")
    for inst, node in ids.items():
        lines = _details(index, inst)
        style = {"penwidth": "2.5", "color": "black"} if inst in focus else {}
        hidden = [
            sum(other not in ids and other in index.parent for other in set(side))
            for side in (inst.operands, index.users(inst))
        ]
        lines += [f"+ {plural(count, noun)} not drawn" for count, noun in zip(hidden, ("operand", "user")) if count]
        if inst in errors or inst in on_cycles:
            lines.append(errors.get(inst, "on a cycle"))
            style = {"penwidth": "2.5", "color": RED, "fontcolor": RED}
        graph.node(
            node,
            label(f"ROOT {inst.name}" if inst is computation.root else inst.name, *lines),
            fillcolor=fill_of(inst.opcode),
            **style,
        )
        for source in dict.fromkeys(inst.inputs):
            if source in ids:
                is_cyclic = cycles and inst in on_cycles and cycles.together(source, inst)
                line = "solid" if source in inst.operands else "dashed"
                graph.edge(
                    ids[source], node, style=line, color=RED if is_cyclic else FAINT, penwidth="2" if is_cyclic else "1"
                )
    return Picture(graph.source, notes)
