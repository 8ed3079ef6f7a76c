"""What differs between two modules, apart from names, channel numbers, metadata and harmless reordering."""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from inspector.analysis.diff.fingerprints import Fingerprints, Numbering, callees_by_role, layouts_of
from inspector.analysis.diff.matching import match_instructions
from inspector.analysis.diff.order import communicating, swapped
from inspector.analysis.diff.printing import Reduced, omissions_of
from inspector.base.formatting import listed
from inspector.index.module_index import ModuleIndex
from inspector.ir.aliases import Alias, Donor
from inspector.ir.attributes import Attributes
from inspector.ir.module import UNREADABLE, Computation, Instruction, Module, Site

_ALIAS_KEYS = ("input_output_alias", "buffer_donor", "output_to_operand_aliasing")
_KIND_OF_KEY = {"sharding": "sharding", **dict.fromkeys(_ALIAS_KEYS, "aliases")}
_NONE = "none"
ORDER = "order"


class Change(NamedTuple):
    """One way in which an instruction or the header differs between two modules."""

    kind: str  # opcode, shape, layout, sharding, operands, attributes, aliases or order
    old: str
    new: str


class Changed(NamedTuple):
    """An instruction that both modules have, and the ways in which it differs."""

    old: Site
    new: Site
    changes: list[Change]


@dataclass(frozen=True)
class Diff:
    """What differs between two modules. It is true if there is any difference."""

    added: list[Site]
    removed: list[Site]
    changed: list[Changed]
    header: list[Change]
    counterparts: dict[Instruction, Instruction] = field(repr=False)  # old to new

    def __bool__(self) -> bool:
        return bool(self.added or self.removed or self.changed or self.header)


def _names(instructions: Sequence[Instruction | Computation]) -> str:
    return ", ".join(one.name for one in instructions) or _NONE


def _entries(attributes: Attributes, key: str) -> set[Alias | Donor]:
    entries = attributes.get(key)
    return set(entries) if isinstance(entries, tuple) else set()


def _unknown_header(old: Module, new: Module) -> set[str]:
    """The attributes that a file's format cannot hold, unless both have them all the same."""
    keys = {key for module in (old, new) if module.conversion for key in module.conversion.unknown_header}
    return {key for key in keys if key not in old.attributes or key not in new.attributes}


def _sites_outside(module: Module, paired: Container[Instruction]) -> list[Site]:
    return [Site(c, inst) for c in module.computations for inst in c.instructions if inst not in paired]


class _Differ:
    def __init__(self, old: ModuleIndex, new: ModuleIndex, compares_text: bool) -> None:
        self._old, self._new = old.module, new.module
        self._numbering = Numbering()
        before = Fingerprints(old, self._numbering)
        self._prints = before, Fingerprints(new, self._numbering, before if compares_text else None)
        self._computations: dict[Computation, Computation] = {}
        self._taken: set[Computation] = set()
        self._pairs: dict[Instruction, Instruction] = {}
        self._retargeted: set[Instruction] = set()
        self._surplus = Counter[int]()  # how many more of each computation the new module has
        self._indexes = old, new

    @cached_property
    def _communicating(self) -> set[Instruction]:
        return communicating(self._indexes[0]) | communicating(self._indexes[1])

    def _callees(self, old: Instruction, new: Instruction) -> tuple[list[Computation], list[Computation]]:
        return callees_by_role(self._old.by_name, old), callees_by_role(self._new.by_name, new)

    def _is_same(self, old: Computation, new: Computation) -> bool:
        before, after = self._prints
        return after.copies.get(new) is old or before.of(old) == after.of(new)

    @cached_property
    def _uncounted(self) -> dict[int, list[tuple[int, Computation]]]:
        """The computations that `_surplus` does not have yet, with their sides, by their number of instructions."""
        copies = self._prints[1].copies  # they cancel out
        found: dict[int, list[tuple[int, Computation]]] = {}
        for side, (module, left_out) in enumerate(((self._old, set(copies.values())), (self._new, set(copies)))):
            for computation in module.computations:
                if computation not in left_out:
                    found.setdefault(len(computation.instructions), []).append((side, computation))
        return found

    def _may_be_versions(self, old: Computation, new: Computation) -> bool:
        """Not if each is as common in one module as in the other: then the caller was pointed elsewhere."""
        before, after = self._prints
        if after.twins.get(new) is old or self._is_same(old, new):
            return True
        for size in (len(old.instructions), len(new.instructions)):
            for side, computation in self._uncounted.pop(size, ()):
                self._surplus[self._prints[side].of(computation)] += 1 if side else -1
        return self._surplus[before.of(old)] < 0 or self._surplus[after.of(new)] > 0

    def _pair(self, first: Computation, second: Computation) -> None:
        waiting: list[tuple[Instruction | None, Computation, Computation]] = [(None, first, second)]
        for caller, old, new in waiting:
            if old in self._computations or new in self._taken or (caller and not self._may_be_versions(old, new)):
                if caller and self._computations.get(old) is not new and not self._is_same(old, new):
                    self._retargeted.add(caller)
                continue
            self._computations[old] = new
            self._taken.add(new)
            pairs = match_instructions(old, new, self._prints)
            self._pairs.update(pairs)
            waiting += [
                (a, *callees) for a, b in pairs.items() if a.attributes.callees for callees in zip(*self._callees(a, b))
            ]

    def _pair_the_rest(self) -> None:
        before, after = self._prints
        for old_key, new_key in ((before.of, after.of), (lambda c: c.name,) * 2):
            free: dict[object, list[Computation]] = {}
            for new in self._new.computations:
                if new not in self._taken:
                    free.setdefault(new_key(new), []).append(new)
            for old in reversed(self._old.computations):
                while old not in self._computations and (candidates := free.get(old_key(old))):
                    self._pair(old, candidates.pop())
        olds = [c for c in self._old.computations if c not in self._computations]
        news = [c for c in self._new.computations if c not in self._taken]
        if len(olds) == len(news) == 1 and len(olds[0].instructions) == len(news[0].instructions):
            self._pair(olds[0], news[0])

    def _attribute_changes(self, old: Attributes, new: Attributes, unknown: Container[str] = ()) -> Iterator[Change]:
        before, after = self._numbering.meanings(old), self._numbering.meanings(new)
        for key in before | after:
            if before.get(key) != after.get(key) and key not in unknown:
                texts = [f"{key}={side.text_of(key)}" if side.text_of(key) else _NONE for side in (old, new)]
                if key in _ALIAS_KEYS:  # a long list, of which only the entries that differ are told
                    was, now = _entries(old, key), _entries(new, key)
                    texts = [listed(sorted(only)) or _NONE for only in (was - now, now - was)]
                yield Change(_KIND_OF_KEY.get(key, "attributes"), *texts)

    def _is_same_input(self, old: Instruction, new: Instruction) -> bool:
        """An equal value will do in place of one that was merged away."""
        if old in self._pairs:
            return self._pairs[old] is new
        return self._prints[0].upward.get(old, old.name) == self._prints[1].upward.get(new, new.name)

    @cached_property
    def _origins(self) -> dict[Instruction, Instruction]:
        return {new: old for old, new in self._pairs.items()}

    def _inputs_change(self, old: Sequence[Instruction], new: Sequence[Instruction], prefix: str = "") -> Change:
        """Returns both lists of names. A name that has passed to another instruction is said to have."""
        namesakes = {inst.name: inst for inst in old}

        def described(inst: Instruction) -> str:
            if inst.name not in namesakes or self._pairs.get(namesakes[inst.name]) is inst:
                return inst.name
            origin = self._origins.get(inst)
            return f"{inst.name} ({f'formerly {origin.name}' if origin else 'new'})"

        return Change("operands", prefix + _names(old), prefix + (", ".join(map(described, new)) or _NONE))

    def _changes(self, a: Instruction, b: Instruction) -> Iterator[Change]:
        if self._prints[0].own[a] != self._prints[1].own[b]:
            if a.opcode != b.opcode:
                yield Change("opcode", a.opcode, b.opcode)
            if a.shape.plain != b.shape.plain:
                yield Change("shape", a.shape.plain, b.shape.plain)
            elif layouts_of(a.shape) != layouts_of(b.shape):
                yield Change("layout", str(a.shape), str(b.shape))
            if "".join(a.literal.split()) != "".join(b.literal.split()) or a.opcode == b.opcode == UNREADABLE:
                yield Change("attributes", f"{a.opcode}({a.literal})", f"{b.opcode}({b.literal})")
            yield from self._attribute_changes(a.attributes, b.attributes)
        if len(a.operands) != len(b.operands) or not all(map(self._is_same_input, a.operands, b.operands)):
            yield self._inputs_change(a.operands, b.operands)
        if a.control_predecessors or b.control_predecessors:
            if set(map(self._pairs.get, a.control_predecessors)) != set(b.control_predecessors):
                yield self._inputs_change(a.control_predecessors, b.control_predecessors, "after ")
        if a in self._retargeted:
            yield self._callees_change(a, b)

    def _callees_change(self, a: Instruction, b: Instruction) -> Change:
        was, now = (f"calls {_names(callees)}" for callees in self._callees(a, b))
        return Change("attributes", was, now if now != was else f"{now}, with other contents")

    def _changed_in(self, old: Computation, new: Computation) -> Iterator[Changed]:
        if self._prints[1].twins.get(new) is old:
            for a in filter(self._retargeted.__contains__, self._indexes[0].calls[old]):
                yield Changed(Site(old, a), Site(new, self._pairs[a]), [self._callees_change(a, self._pairs[a])])
            return
        is_same = self._is_same(old, new)
        shared = [self._pairs[a] for a in old.instructions if a in self._communicating and a in self._pairs]
        overtaken = swapped([b for b in shared if b in self._communicating], new, self._prints[1].upward)
        if is_same and not overtaken:
            return
        for inst in old.instructions:
            if counterpart := self._pairs.get(inst):
                changes = [] if is_same else list(self._changes(inst, counterpart))
                if counterpart is new.root and inst is not old.root and not is_same:
                    changes.append(Change("attributes", "not the root", "the root"))
                if other := overtaken.get(counterpart):
                    changes.append(Change(ORDER, f"after {other.name}", f"before {other.name}"))
                if changes:
                    yield Changed(Site(old, inst), Site(new, counterpart), changes)

    def run(self) -> Diff:
        if self._old.computations and self._new.computations:
            self._pair(self._old.entry, self._new.entry)
        self._pair_the_rest()
        changed = [one for old, new in self._computations.items() for one in self._changed_in(old, new)]
        kept = set(self._pairs.values())
        unknown = _unknown_header(self._old, self._new)
        return Diff(
            added=_sites_outside(self._new, kept),
            removed=_sites_outside(self._old, self._pairs),
            changed=sorted(changed, key=lambda one: self._new.span_of(one.new)),
            header=list(self._attribute_changes(self._old.attributes, self._new.attributes, unknown)),
            counterparts=self._pairs,
        )


def _diff_of_reduced(old: Module, new: Module) -> Diff:
    omissions = omissions_of([old, new])
    before, after = Reduced(old, omissions), Reduced(new, omissions)
    found = _Differ(ModuleIndex(before.module), ModuleIndex(after.module), compares_text=False).run()
    was, now = before.original_of, after.original_of
    return Diff(
        added=[now[site.instruction] for site in found.added],
        removed=[was[site.instruction] for site in found.removed],
        changed=[Changed(was[a.instruction], now[b.instruction], changes) for a, b, changes in found.changed],
        header=found.header,
        counterparts={was[a].instruction: now[b].instruction for a, b in found.counterparts.items()},
    )


def diff_of(old: ModuleIndex, new: ModuleIndex) -> Diff:
    if old.module.conversion or new.module.conversion:
        return _diff_of_reduced(old.module, new.module)
    before, after = old.module, new.module
    compares_text = before.is_as_written and after.is_as_written
    if compares_text and before.span == after.span and before.source.text == after.source.text:
        return Diff([], [], [], [], dict(zip(old.parent, new.parent, strict=True)))
    return _Differ(old, new, compares_text).run()
