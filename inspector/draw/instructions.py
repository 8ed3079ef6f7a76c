"""A picture of some instructions of one computation."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from inspector.analysis.graph.dependence import dependence_graph
from inspector.analysis.graph.module_index import ModuleIndex
from inspector.draw.rendering import FAINT, PALETTE, RED, Picture, label, new_graph, swatch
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


def fill_of(opcode: str) -> str:
    return FILLS[OPCODES[opcode].family] if opcode in OPCODES else "white"


def _details(index: ModuleIndex, inst: Instruction) -> list[str]:
    shape, callees = inst.shape, index.module.callees(inst)
    is_long = isinstance(shape, TupleShape) and len(shape.elements) > 3
    what = inst.attributes.get("custom_call_target") or inst.attributes.get("kind") or shortened(inst.literal, 16)
    lines = [
        f"{inst.opcode} {what}".strip(),
        f"tuple of {len(shape.elements):,}" if is_long and isinstance(shape, TupleShape) else shape.plain,
    ]
    if inst.opcode == "fusion" and callees:
        inside = Counter(
            i.opcode
            for i in callees[0].instructions
            if i.opcode not in ("parameter", "constant", "bitcast", "broadcast", "tuple")
        )
        lines.append(
            (
                f"{len(callees[0].instructions):,} folded: {', '.join(opcode for opcode, _ in inside.most_common(3))}"
            ).rstrip(": ")
        )
    elif callees:
        lines.append(f"calls {', '.join(callee.name for callee in callees[:2])}")
    lines += [f"channel {inst.channel_id}"] * (inst.channel_id is not None)
    return lines + [shortened(inst.sharding, 44)] * (inst.sharding is not None)


def draw_instructions(
    index: ModuleIndex,
    computation: Computation,
    shown: Sequence[Instruction],
    faults: Mapping[Instruction, str],
    title: str,
    notes: Sequence[str],
    focus: Collection[Instruction] = (),
) -> Picture:
    ids = {inst: f"n{number}" for number, inst in enumerate(sorted(shown, key=lambda inst: inst.start))}
    cycles = None if computation.in_order else dependence_graph(computation)
    tangled = {inst for component in cycles.cyclic_components() for inst in component} if cycles else set()
    families = {OPCODES[inst.opcode].family for inst in ids if inst.opcode in OPCODES}
    legend = [swatch(family, fill) for family, fill in FILLS.items() if family in families]
    legend += [swatch("fault or cycle", ink=RED)] * any(inst in faults or inst in tangled for inst in ids)
    legend += [swatch("- - runs after")] * any(inst.control_predecessors for inst in ids)
    graph = new_graph(title, notes, legend, ranksep="0.35", nodesep="0.25")
    for inst, node in ids.items():
        lines, style = _details(index, inst), {"penwidth": "2.5", "color": "black"} if inst in focus else {}
        hidden = [
            sum(other not in ids and other in index.parent for other in set(side))
            for side in (inst.operands, index.users(inst))
        ]
        lines += [f"+ {plural(count, noun)} not drawn" for count, noun in zip(hidden, ("operand", "user")) if count]
        if inst in faults or inst in tangled:
            lines, style = [*lines, faults.get(inst, "on a cycle")], {"penwidth": "2.5", "color": RED, "fontcolor": RED}
        graph.node(
            node,
            label("ROOT " * (inst is computation.root) + inst.name, *lines),
            fillcolor=fill_of(inst.opcode),
            **style,
        )
        for source in dict.fromkeys(inst.inputs):
            if source in ids:
                is_cyclic = cycles and inst in tangled and cycles.together(source, inst)
                line = "solid" if source in inst.operands else "dashed"
                graph.edge(
                    ids[source], node, style=line, color=RED if is_cyclic else FAINT, penwidth="2" if is_cyclic else "1"
                )
    return Picture(graph.source, notes)
