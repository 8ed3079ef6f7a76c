"""Cuts a small module out of a large one, round one instruction."""

from dataclasses import replace

from inspector.analysis.graph.dependence import execution_order
from inspector.analysis.graph.module_index import ModuleIndex
from inspector.analysis.sharding.manual_regions import is_manual_boundary
from inspector.ir.attributes import NO_ATTRIBUTES, Attribute, Attributes
from inspector.ir.errors import HloError
from inspector.ir.formatting import braced
from inspector.ir.module import UNDEFINED, UNREADABLE, Computation, Instruction, Site
from inspector.ir.opcodes import DONE_OF, START_OF
from inspector.ir.shape import TOKEN, ProgramShape
from inspector.ir.traits import async_step
from inspector.text.literals import is_elided
from inspector.text.printer import attributes_text, computation_text, join_sections

_HEADER_KEYS = ("num_partitions", "replica_count", "frontend_attributes")
_LONGEST_CONSTANT = 200  # characters; a longer one at the cut becomes a parameter


def _awaits_more(inst: Instruction) -> bool:
    return inst.opcode in DONE_OF or async_step(inst) in ("start", "update")


def _continues(inst: Instruction) -> bool:
    return inst.opcode in START_OF or async_step(inst) in ("update", "done")


def _selection(index: ModuleIndex, target: Instruction, depth: int) -> set[Instruction]:
    """The steps of an asynchronous operation are taken together, and the edge of a manual region is not crossed."""
    distance, waiting = {target: 0}, [target]
    for inst in waiting:
        same = [
            *inst.operands[: _continues(inst)],
            *(filter(_continues, index.users(inst)) if _awaits_more(inst) else ()),
        ]
        for other, steps in (*((other, 0) for other in same), *((operand, 1) for operand in inst.operands)):
            if (
                other in index.parent
                and other.opcode != UNREADABLE
                and not is_manual_boundary(other)
                and distance[inst] + steps < distance.get(other, depth + 1)
            ):
                distance[other] = distance[inst] + steps
                waiting.append(other)
    return set(distance)


def _stripped(inst: Instruction) -> Instruction:
    kept = (a for a in inst.attributes.written if a.key not in ("metadata", "origin"))
    plain = (
        a._replace(text=str(a.value)) if a.key == "sharding" and a.value and "metadata=" in a.text else a for a in kept
    )
    return replace(inst, attributes=Attributes(plain))


def _entry(name: str, computation: Computation, target: Instruction, selected: set[Instruction]) -> Computation:
    copies: dict[Instruction, Instruction] = {}
    parameters: list[Instruction] = []
    needed = selected.union(*(inst.operands for inst in selected))
    undefined = sorted((inst for inst in needed if inst.opcode == UNDEFINED), key=lambda inst: inst.start)
    for inst in (*undefined, *(inst for inst in execution_order(computation) if inst in needed)):
        is_small = inst.opcode == "constant" and len(inst.literal) <= _LONGEST_CONSTANT and not is_elided(inst.literal)
        if inst.opcode != "parameter" and (inst in selected or is_small):
            earlier = tuple(p for p in inst.control_predecessors if p in selected)
            written = [a for a in inst.attributes.written if a.key != "control-predecessors"]
            written += [Attribute("control-predecessors", braced(p.name for p in earlier), ())] if earlier else []
            copies[inst] = replace(inst, attributes=Attributes(written), control_predecessors=earlier)
        elif inst.shape is TOKEN:
            copies[inst] = Instruction(inst.name, "after-all", TOKEN, (), NO_ATTRIBUTES, 0, 0)
        else:
            kept = Attributes(a for a in inst.attributes.written if a.key in ("sharding", "metadata"))
            copies[inst] = Instruction(inst.name, "parameter", inst.shape, (), kept, 0, 0, str(len(parameters)))
            parameters.append(copies[inst])
    root = target
    for inst in copies:
        root = inst if _awaits_more(root) and _continues(inst) and inst.operands[:1] == (root,) else root
    return Computation(name, list(copies.values()), copies[root], parameters, 0, is_entry=True)


def extract_text(index: ModuleIndex, site: Site, depth: int, strip_metadata: bool) -> str:
    module, target = index.module, site.instruction
    if target.opcode == UNREADABLE:
        raise HloError(f"{target.name} could not be read, so it cannot be extracted")
    entry = _entry(module.entry.name, site.computation, target, _selection(index, target, depth))
    called = set(index.transitive_callees(callee for inst in entry.instructions for callee in module.callees(inst)))
    header = [a for a in module.attributes.written if a.key in _HEADER_KEYS]
    if "entry_computation_layout" in module.attributes:  # it marks the text as a compiler's
        signature = ProgramShape(tuple(parameter.shape for parameter in entry.parameters), entry.root.shape)
        header.insert(0, Attribute("entry_computation_layout", f"{{{signature}}}", signature))
    computations = [*(c for c in module.computations if c in called and c is not module.entry), entry]
    bodies = (computation_text(module, c, c is entry, _stripped if strip_metadata else None) for c in computations)
    return join_sections(
        [
            f"HloModule extract{attributes_text(Attributes(header))}",
            "" if strip_metadata else module.tables.text,
            *bodies,
        ]
    )
