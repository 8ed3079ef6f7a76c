"""What the IR leaves out because it can be derived: parents, users and callers, and the one cache of analyses."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import cached_property, wraps
from itertools import repeat
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from inspector.formats.artifacts import Artifacts, Measured, Reserved, Target
from inspector.inference import is_well_formed
from inspector.ir.attributes import Attributes
from inspector.ir.element_types import ElementType
from inspector.ir.module import Computation, Instruction, Module, Site
from inspector.ir.shape import ShapeIndex

Fact = TypeVar("Fact")


class ModuleIndex:
    """Each part is built when first asked for."""

    def __init__(
        self,
        module: Module,
        artifacts: Artifacts = Artifacts(),  # noqa: B008 (a tuple)
        compiled: "ModuleIndex | None" = None,
        own_types: Mapping[tuple[Instruction, ShapeIndex], ElementType] | None = None,
    ) -> None:
        self.module = module
        self.artifacts = artifacts
        self.compiled = compiled  # the stage that this first one stands in for, as it is for another backend
        self.own_types = own_types or {}  # of the arrays that the CPU has widened, if they are counted at those
        self.results: dict[Hashable, object] = {}  # of the analyses under `@cached`
        self._well_formed: dict[tuple[str, int, str], bool] = {}
        self._well_formed_by_opcode: dict[str, list[Instruction]] = {}
        self._facts: defaultdict[Hashable, dict[Computation, Any]] = defaultdict(dict)  # by function; see `fact_of`

    def after_edit(self, module: Module) -> "ModuleIndex":
        """An index of `module` that has what is known of the computations it shares, and no hold on this index."""
        index = ModuleIndex(module, self.artifacts.after_edit())
        replaced = self.module.starts.keys() - module.starts.keys()
        index._well_formed = self._well_formed  # which is true of any module
        for fact, known in self._facts.copy().items():  # copied first, since another thread may be adding to them
            kept = index._facts[fact] = known.copy()
            for computation in replaced:
                kept.pop(computation, None)
        if len(replaced) == 1 and len(module.starts) == len(self.module.starts):
            (old,) = replaced
            index._take_over(self, self.module.computations.index(old))
        return index

    def _take_over(self, earlier: "ModuleIndex", position: int) -> None:
        """Takes the tables of a module that differs only in one computation, which is quicker than building them."""
        old, new = earlier.module.computations[position], self.module.computations[position]
        both = range(min(len(old.instructions), len(new.instructions)))
        shared = bisect_left(both, True, key=lambda n: old.instructions[n] is not new.instructions[n])  # the first ones
        added = new.instructions[shared:]
        parent = self.parent = earlier.parent.copy()
        for inst in old.instructions[shared:]:
            del parent[inst]
        parent.update(zip(new.instructions, repeat(new)))

        def side(inst: Instruction) -> int:
            """Returns -1 above the instructions that were replaced, 0 among them and 1 below."""
            if inst not in parent:
                return 0
            return 1 if self.module.starts[parent[inst]] > self.module.starts[new] else -1

        def spliced(found: list[Instruction], replacements: list[Instruction]) -> list[Instruction]:
            first, end = bisect_left(found, 0, key=side), bisect_right(found, 0, key=side)
            return found[:first] + replacements + found[end:] if first < end or replacements else found

        added_by_opcode, (calling,) = _by_opcode_and_calling([added])
        self.by_opcode = {}
        for opcode in earlier.by_opcode | added_by_opcode:
            before, replacements = earlier.by_opcode.get(opcode, []), added_by_opcode.get(opcode, [])
            if found := spliced(before, replacements):
                self.by_opcode[opcode] = found
            if earlier._well_formed_by_opcode.get(opcode) is before and self._are_well_formed(replacements):
                self._well_formed_by_opcode[opcode] = found
        calls = list(earlier.calls.values())
        calls[position] = spliced(calls[position], calling)
        self.calls = dict(zip(self.module.computations, calls))
        if earlier.calls_only_above and new.name == old.name:
            above = {computation.name for computation in self.module.computations[:position]}
            self.calls_only_above = above.issuperset([name for inst in calling for name in inst.attributes.callees])

    def fact_of(self, computation: Computation, fact: Callable[[Computation], Fact]) -> Fact:
        """`fact(computation)`, worked out once. It may read nothing else, since it is kept after an edit elsewhere."""
        known: dict[Computation, Fact] = self._facts[fact]
        if computation not in known:
            known[computation] = fact(computation)
        return known[computation]

    def per_computation(self, fact: Callable[[Computation], Fact]) -> dict[Computation, Fact]:
        """As `fact_of`, for every computation in order."""
        known = self._facts[fact]
        found = self._facts[fact] = {c: known[c] if c in known else fact(c) for c in self.module.computations}
        return found

    @cached_property
    def earliest(self) -> "ModuleIndex | None":
        """The stage that the compiler was given, if that is another file of the same dump and has no errors."""
        module = self.artifacts.read_earliest and self.artifacts.read_earliest()
        return ModuleIndex(module, Artifacts(self.target)) if module else None

    @property
    def measured(self) -> Measured | None:
        """The times that a profile recorded."""
        return self.artifacts.measured

    @cached_property
    def reserved(self) -> Reserved | None:
        """XLA's buffer assignment. Raises `InputError` if its file is damaged."""
        return self.artifacts.read_reserved()

    @property
    def target(self) -> Target:
        """The hardware that the module was compiled for."""
        return self.artifacts.target

    @cached_property
    def parent(self) -> dict[Instruction, Computation]:
        return {inst: computation for computation in self.module.computations for inst in computation.instructions}

    @cached_property
    def _sorted(self) -> tuple[dict[str, list[Instruction]], list[list[Instruction]]]:
        return _by_opcode_and_calling([computation.instructions for computation in self.module.computations])

    @cached_property
    def by_opcode(self) -> dict[str, list[Instruction]]:
        return self._sorted[0]

    @cached_property
    def distinct_attributes(self) -> list[Attributes]:
        """Instructions that spell theirs alike share one object, so these are far fewer than the instructions."""
        return list({id(one): one for found in self.per_computation(_attributes_in).values() for one in found}.values())

    @cached_property
    def calls(self) -> dict[Computation, list[Instruction]]:
        """The instructions of each computation that name other computations."""
        return dict(zip(self.module.computations, self._sorted[1]))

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
        computations = self.module.computations
        if self.calls_only_above:
            return computations
        from inspector.index.digraph import Digraph

        return Digraph(computations, self.callees).in_order()

    @cached_property
    def calls_only_above(self) -> bool:
        """Whether every callee is defined above its caller, as XLA requires."""
        above: set[str] = set()
        for computation, calls in self.calls.items():
            for inst in calls:
                if not above.issuperset(inst.attributes.callees):
                    return False
            above.add(computation.name)
        return True

    @cached_property
    def malformed(self) -> set[Instruction]:
        """Those with an unknown opcode, or with operands or attributes that cannot be relied on."""
        found: set[Instruction] = set()
        for opcode, instructions in self.by_opcode.items():
            if len(well_formed := self._well_formed_of(opcode)) < len(instructions):
                found |= set(instructions).difference(well_formed)
        return found

    @cached_property
    def fused(self) -> set[Computation]:
        fusions = [*self.by_opcode.get("fusion", ()), *self.by_opcode.get("fusion-start", ())]
        by_name = self.module.by_name
        return {by_name[name] for fusion in fusions for name in fusion.attributes.callees if name in by_name}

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
        present = self.by_opcode.keys() & opcodes
        found = []
        for opcode in present:
            found += self._well_formed_of(opcode)
        return sorted(found, key=self.offset) if len(present) > 1 else found

    def _well_formed_of(self, opcode: str) -> list[Instruction]:
        if opcode not in self._well_formed_by_opcode:
            found = self.by_opcode[opcode]
            if not self._are_well_formed(found):
                found = list(filter(self.is_well_formed, found))
            self._well_formed_by_opcode[opcode] = found
        return self._well_formed_by_opcode[opcode]

    def _are_well_formed(self, of_one_opcode: list[Instruction]) -> bool:
        forms = {(len(inst.operands), inst.attributes.cache_key): inst for inst in of_one_opcode}
        return all(map(self.is_well_formed, forms.values()))

    def users(self, inst: Instruction) -> list[Instruction]:
        """Those that have `inst` as an operand, once each."""
        return self.fact_of(self.parent[inst], users_in).get(inst, [])

    def callers(self, computation: Computation) -> list[Instruction]:
        return self._callers.get(computation.name, [])

    def outermost_fusion(self, inst: Instruction) -> Instruction:
        """Returns the outermost fusion that holds the instruction, or itself if it is in none."""
        seen = set()
        while self.parent[inst] in self.fused and inst not in seen:
            seen.add(inst)
            inst = self.callers(self.parent[inst])[0]
        return inst

    def callees(self, computation: Computation) -> list[Computation]:
        calls, by_name = self.calls[computation], self.module.by_name
        if not calls:
            return []
        return list({by_name[name]: None for inst in calls for name in inst.attributes.callees if name in by_name})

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


def _by_opcode_and_calling(
    runs: Iterable[list[Instruction]],
) -> tuple[dict[str, list[Instruction]], list[list[Instruction]]]:
    """Returns all the instructions by opcode, and those of each run that name computations, from one pass."""
    by_opcode = defaultdict(list)
    calling_by_run = []
    for run in runs:
        calling = []
        for inst in run:
            by_opcode[inst.opcode].append(inst)
            if inst.attributes.callees:
                calling.append(inst)
        calling_by_run.append(calling)
    return dict(by_opcode), calling_by_run


def _attributes_in(computation: Computation) -> tuple[Attributes, ...]:
    return tuple({id(inst.attributes): inst.attributes for inst in computation.instructions}.values())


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


class HasResults(Protocol):
    """A module's index, or a program."""

    results: dict[Any, Any]


Subject = TypeVar("Subject", bound=HasResults)
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def cached(
    analysis: Callable[Concatenate[Subject, Arguments], Result],
) -> Callable[Concatenate[Subject, Arguments], Result]:
    """Runs `analysis` once for each subject and further arguments. Its result is shared, so nobody may change it."""

    @wraps(analysis)
    def shared(subject: Subject, /, *arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        key = (shared, *arguments, *keywords.items()) if arguments or keywords else shared
        results: dict[Hashable, Result] = subject.results
        if key not in results:
            results[key] = analysis(subject, *arguments, **keywords)
        return results[key]

    return shared
