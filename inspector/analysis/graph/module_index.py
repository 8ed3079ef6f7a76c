"""What the IR leaves out because it can be derived: parents, users and callers."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from functools import cached_property

from inspector.analysis.graph.digraph import Digraph
from inspector.inference import is_well_formed
from inspector.ir.attributes import Attributes
from inspector.ir.module import Computation, Instruction, Module, Site


class ModuleIndex:
    """Each part is built when first asked for."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.results: dict[Hashable, object] = {}  # of the analyses under `@cached`
        self._users: dict[Computation, dict[Instruction, list[Instruction]]] = {}
        self._well_formed: dict[tuple[str, int, str], bool] = {}

    @cached_property
    def earliest(self) -> "ModuleIndex | None":
        """The stage that the compiler was given, if that is another file of the same dump and has no errors."""
        module = self.module.read_earliest and self.module.read_earliest()
        return ModuleIndex(module) if module else None

    @cached_property
    def parent(self) -> dict[Instruction, Computation]:
        return {inst: computation for computation in self.module.computations for inst in computation.instructions}

    @cached_property
    def by_opcode(self) -> dict[str, list[Instruction]]:
        found = defaultdict(list)
        for computation in self.module.computations:
            for inst in computation.instructions:
                found[inst.opcode].append(inst)
        return dict(found)

    @cached_property
    def distinct_attributes(self) -> list[Attributes]:
        """Instructions that spell theirs alike share one object, so these are far fewer than the instructions."""
        return list({id(i.attributes): i.attributes for c in self.module.computations for i in c.instructions}.values())

    @cached_property
    def calls(self) -> dict[Computation, list[Instruction]]:
        """The instructions of each computation that name other computations."""
        return {c: [inst for inst in c.instructions if inst.attributes.callees] for c in self.module.computations}

    @cached_property
    def _callers(self) -> dict[str, list[Instruction]]:
        found = defaultdict(list)
        for calling in self.calls.values():
            for inst in calling:
                for name in inst.attributes.callees:
                    found[name].append(inst)
        return dict(found)

    @cached_property
    def callees_first(self) -> list[Computation]:
        """Every computation, after those that it calls wherever no cycle forbids it."""
        return Digraph(self.module.computations, self.callees).in_order()

    @cached_property
    def malformed(self) -> set[Instruction]:
        """Those with an unknown opcode, or with operands or attributes that cannot be relied on."""
        return {inst for c in self.module.computations for inst in c.instructions if not self.is_well_formed(inst)}

    @cached_property
    def fused(self) -> set[Computation]:
        fusions = [*self.by_opcode.get("fusion", ()), *self.by_opcode.get("fusion-start", ())]
        return {callee for fusion in fusions for callee in self.module.callees(fusion)}

    def site(self, inst: Instruction) -> Site:
        return Site(self.parent[inst], inst)

    def offset(self, inst: Instruction) -> int:
        return self.module.starts[self.parent[inst]] + inst.start

    def is_well_formed(self, inst: Instruction) -> bool:
        key = inst.opcode, len(inst.operands), inst.attributes.cache_key
        if key not in self._well_formed:
            self._well_formed[key] = is_well_formed(inst.opcode, len(inst.operands), inst.attributes)
        return self._well_formed[key]

    def instructions(self, *opcodes: str) -> list[Instruction]:
        """The well-formed ones of these opcodes, in the order of the text."""
        lists = [self.by_opcode[opcode] for opcode in self.by_opcode.keys() & opcodes]
        found = [inst for instructions in lists for inst in instructions if self.is_well_formed(inst)]
        return sorted(found, key=self.offset) if len(lists) > 1 else found

    def users(self, inst: Instruction) -> list[Instruction]:
        """Those that have `inst` as an operand, once each."""
        computation = self.parent[inst]
        if computation not in self._users:
            self._users[computation] = users_in(computation)
        return self._users[computation].get(inst, [])

    def callers(self, computation: Computation) -> list[Instruction]:
        return self._callers.get(computation.name, [])

    def callees(self, computation: Computation) -> list[Computation]:
        return list(dict.fromkeys(callee for inst in self.calls[computation] for callee in self.module.callees(inst)))

    def transitive_callees(self, tops: Iterable[Computation]) -> list[Computation]:
        """`tops` and all that they call, however indirectly."""
        found = list(dict.fromkeys(tops))
        seen = set(found)
        for computation in found:
            found += [callee for callee in self.callees(computation) if callee not in seen]
            seen.update(found[len(seen) :])
        return found

    def transitive_callers(self, instructions: Iterable[Instruction]) -> set[Instruction]:
        """`instructions` and every instruction whose running runs one of them."""
        found = set(instructions)
        entered = set()
        waiting = list(found)
        while waiting:
            computation = self.parent[waiting.pop()]
            if computation not in entered:
                entered.add(computation)
                found.update(self.callers(computation))
                waiting += self.callers(computation)
        return found


def users_in(computation: Computation) -> dict[Instruction, list[Instruction]]:
    users: dict[Instruction, list[Instruction]] = {}
    for inst in computation.instructions:
        for operand in inst.operands:
            known = users.get(operand)
            if known is None:
                users[operand] = [inst]
            elif known[-1] is not inst:
                known.append(inst)
    return users
