"""Which instructions depend on which, on any graph, cycles included."""

from collections import defaultdict
from collections.abc import Iterable
from typing import TypeAlias

from inspector.base.argument_types import checked
from inspector.base.errors import HloError
from inspector.index.dependence import dependence_graph
from inspector.index.digraph import Digraph
from inspector.ir.attributes import NO_ATTRIBUTES
from inspector.ir.module import UNDEFINED, Computation, Instruction
from inspector.ir.shape import UNKNOWN

Named: TypeAlias = Instruction | str


def _hidden() -> Instruction:
    return Instruction(
        name="", opcode=UNDEFINED, shape=UNKNOWN, operands=(), attributes=NO_ATTRIBUTES, start=0, length=0
    )


def _graph_with_channels(computation: Computation) -> Digraph[Instruction]:
    """A hidden node before and one after the members of a channel keep the edges linear in number."""
    members = defaultdict(list)
    for inst in computation.instructions:
        if inst.channel_id is not None:
            kind = "reduce" if inst.opcode in ("all-reduce", "reduce-scatter") else inst.opcode
            members[kind, inst.channel_id].append(inst)
    hidden: dict[Instruction, Iterable[Instruction]] = {}
    before: dict[Instruction, Instruction] = {}
    after: dict[Instruction, Instruction] = {}
    for (kind, channel), group in members.items():
        if kind == "recv-done":
            sent = _hidden()
            hidden[sent] = members.get(("send", channel), ())
            before.update(dict.fromkeys(group, sent))
        elif kind == "reduce" and len(group) > 1:
            ready, finished = _hidden(), _hidden()
            hidden[ready] = [source for member in group for source in member.inputs]
            hidden[finished] = group
            before.update(dict.fromkeys(group, ready))
            after.update(dict.fromkeys(group, finished))

    def inputs(inst: Instruction) -> Iterable[Instruction]:
        if inst in hidden:
            return hidden[inst]
        found = [*inst.inputs, *(after[source] for source in inst.inputs if source in after)]
        if inst in before:
            found.append(before[inst])
        return found

    return Digraph([*computation.instructions, *hidden], inputs)


class Reachability:
    """Queries on one computation, by instruction or by name. Edges run from operands and control predecessors.

    With `channel_edges`, a send also leads to each recv-done of its channel, and all-reduces and reduce-scatters
    that share an id act as one. They are off by default because JAX gives unrelated collectives one id.
    """

    @checked
    def __init__(self, computation: Computation, *, channel_edges: bool = False) -> None:
        self.computation = computation
        self._graph = _graph_with_channels(computation) if channel_edges else dependence_graph(computation)

    def reachable(self, source: Named, target: Named) -> bool:
        """Whether they are the same, or `target` depends on `source`."""
        return self._graph.together(self._find(source), self._find(target)) or bool(self.path(source, target))

    def path(self, source: Named, target: Named) -> list[Instruction]:
        """A shortest path with both its ends, or an empty list."""
        return _visible(self._graph.path_to_any(self._find(source), [self._find(target)]))

    def dependencies(self, instruction: Named) -> list[Instruction]:
        """Everything else that it depends on, nearest first."""
        return _visible(self._graph.upstream([self._find(instruction)])[1:])

    def dependents(self, instruction: Named) -> list[Instruction]:
        """Everything else that depends on it, nearest first."""
        return _visible(self._graph.downstream([self._find(instruction)])[1:])

    def cycle_through(self, instruction: Named) -> list[Instruction]:
        """A shortest cycle that starts at it, or an empty list."""
        return _visible(self._graph.cycle_through(self._find(instruction)))

    def cycles(self) -> list[list[Instruction]]:
        """One cycle for each set of instructions that all depend on one another."""
        return [_visible(self._graph.cycle_through(component[0])) for component in self._graph.cyclic_components()]

    def fusion_cycle(self, *instructions: Named) -> list[Instruction]:
        """A path that leaves these instructions and comes back, which fusing them would close. Empty if none."""
        fused = dict.fromkeys(map(self._find, instructions))
        reached = self._graph.downstream(fused)
        reaching = set(self._graph.upstream(fused))
        outsider = next(
            (inst for inst in reached if inst in reaching and inst not in fused and inst.opcode != UNDEFINED), None
        )
        if outsider is None:
            return []
        leaving = min(filter(None, (self._graph.path_to_any(member, [outsider]) for member in fused)), key=len)
        return _visible(leaving + self._graph.path_to_any(outsider, fused)[1:])

    def fusion_creates_cycle(self, *instructions: Named) -> bool:
        """Returns whether making one instruction of these would close a cycle."""
        return bool(self.fusion_cycle(*instructions))

    def _find(self, named: Named) -> Instruction:
        inst = self.computation.by_name.get(named.removeprefix("%")) if isinstance(named, str) else named
        if inst is None or inst not in self._graph:
            raise HloError(
                f"{self.computation.name} has no instruction {named if isinstance(named, str) else named.name}"
            )
        return inst


def _visible(instructions: list[Instruction]) -> list[Instruction]:
    return [inst for inst in instructions if inst.opcode != UNDEFINED]
