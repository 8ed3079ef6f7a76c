"""Numbers that are equal exactly when instructions or computations are the same but for names and metadata."""

from collections.abc import Hashable, Sequence
from functools import cached_property

from inspector.base import limits
from inspector.base.errors import HloError
from inspector.index.dependence import execution_order
from inspector.index.module_index import ModuleIndex
from inspector.ir.attributes import CALLEE_KEYS, Attribute, Attributes
from inspector.ir.module import UNREADABLE, Computation, Instruction, Module, Site
from inspector.ir.replica_groups import ReplicaGroups
from inspector.ir.shape import ArrayShape, Shape, TupleShape
from inspector.text.literals import literal_values
from inspector.text.metadata import config_text

_IGNORED = frozenset(
    {"metadata", "origin", "statistics", "control-predecessors", "origin_recovery_table", "debug_attributes"}
)
_TRUE_BY_DEFAULT = frozenset({"largest", "is_stable", "is_associative"})
_LONGEST_READ = 200  # characters of a literal that is compared by its values


def _meaning(attribute: Attribute) -> Hashable:
    key, text, value, _ = attribute
    if key == "channel_id" or key in CALLEE_KEYS:
        return True
    if key == "backend_config":
        return config_text(text) if value else text
    if isinstance(value, ReplicaGroups) and value.members <= limits.DEVICES_EXPANDED:
        return frozenset(value.expand())
    if key in ("input_output_alias", "buffer_donor") and isinstance(value, tuple):
        return frozenset(value)
    if isinstance(value, dict):
        return repr(sorted(value.items()))
    return text if value is None else value


def layouts_of(shape: Shape) -> Hashable:
    if isinstance(shape, TupleShape):
        return tuple(map(layouts_of, shape.elements))
    return shape.layout if isinstance(shape, ArrayShape) else None


class Numbering:
    """Share one between the modules that are compared."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._by_text: dict[tuple[str, str], int] = {}
        self._by_spelling: dict[Hashable, int] = {}

    def number(self, key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers))

    def meanings(self, attributes: Attributes) -> dict[str, int]:
        found = {}
        for attribute in attributes.written:
            is_default = attribute.value in ((), {}) or (
                attribute.value is False and attribute.key not in _TRUE_BY_DEFAULT
            )
            if attribute.key not in _IGNORED and not is_default:
                if attribute[:2] not in self._by_text:
                    self._by_text[attribute[:2]] = self.number(("attribute", _meaning(attribute)))
                found[attribute.key] = self._by_text[attribute[:2]]
        return found

    def of_instruction(self, inst: Instruction) -> int:
        """Returns the number of its opcode, shape, literal and attributes."""
        attributes = inst.attributes
        key: Hashable = inst.opcode, inst.shape.identity, inst.literal, attributes.cache_key
        if attributes:  # what `cache_key` leaves out, as far as it counts here
            key = key, attributes.get("backend_config"), attributes.get("frontend_attributes"), len(attributes.callees)
        if (number := self._by_spelling.get(key)) is None:
            literal = self.of_literal(inst) if inst.literal else None
            parts = inst.opcode, self.of_shape(inst.shape), self.of_attributes(attributes), literal
            number = self._by_spelling[key] = self.number(parts)
        return number

    def of_attributes(self, attributes: Attributes) -> int:
        return self.number(frozenset(self.meanings(attributes).items()))

    def of_shape(self, shape: Shape) -> int:
        if shape.identity not in self._by_spelling:
            parts = (
                tuple(map(self.of_shape, shape.elements))
                if isinstance(shape, TupleShape)
                else (shape.plain, layouts_of(shape))
            )
            self._by_spelling[shape.identity] = self.number(("shape", parts))
        return self._by_spelling[shape.identity]

    def of_literal(self, inst: Instruction) -> int:
        key = inst.literal, inst.opcode if inst.opcode != "constant" else inst.shape.plain
        if key not in self._by_text:
            meaning = "".join(inst.literal.split())
            try:
                if inst.opcode == "constant" and len(meaning) <= _LONGEST_READ:
                    meaning = repr(literal_values(inst.literal, inst.shape))
            except HloError:
                pass  # compared as text
            self._by_text[key] = self.number(("literal", meaning))
        return self._by_text[key]


class Fingerprints:
    """A computation's are worked out when it is first asked for, since most of an edited module is never compared."""

    def __init__(self, index: ModuleIndex, numbering: Numbering, other: "Fingerprints | None" = None) -> None:
        """The numbers of a computation that `other` has letter for letter, with equal callees, are taken from it."""
        self.module = index.module
        self._index = index
        self._numbering = numbering
        self._other = other
        self.own: dict[Instruction, int] = {}  # opcode, shape and attributes
        self.upward: dict[Instruction, int] = {}  # with all that it is computed from
        self._of_computation: dict[Computation, int] = {}
        self.twins: dict[Computation, Computation] = {}  # to those of `other` that have the same text
        self.copies: dict[Computation, Computation] = {}  # the twins that call only copies
        if other:
            self._find_twins(other.module)

    def _find_twins(self, other: Module) -> None:
        for computation in self._index.callees_first:
            if twin := self._twin_in(other, computation):
                self.twins[computation] = twin
                names = (name for inst in self._index.calls[computation] for name in inst.attributes.callees)
                if all(self.module.by_name.get(name) in self.copies for name in names):
                    self.copies[computation] = twin

    def _twin_in(self, other: Module, computation: Computation) -> Computation | None:
        twin = other.by_name.get(computation.name)
        if twin is computation:
            return twin
        if twin is None or twin.length != computation.length or len(twin.instructions) != len(computation.instructions):
            return None
        start = self.module.starts[computation]
        text = self.module.source.text[start : start + computation.length]
        return twin if other.source.text.startswith(text, other.starts[twin]) else None

    @cached_property
    def _ranks(self) -> dict[Computation, int]:
        return {computation: rank for rank, computation in enumerate(self._index.callees_first)}

    def of(self, computation: Computation) -> int:
        """Returns the computation's number. From then on, `own` and `upward` have its instructions."""
        if computation not in self._of_computation:
            # Around a cycle of calls, the numbers would depend on where one began.
            waiting = [computation] if self._index.calls_only_above else list(self.module.computations)
            needed = set()
            for one in waiting:
                if one not in needed and one not in self._of_computation:
                    needed.add(one)
                    waiting += self._index.callees(one)
            for one in sorted(needed, key=self._ranks.__getitem__):
                if self._other and one in self.copies:
                    self._take(one, self._other)
                else:
                    self._add(one)
        return self._of_computation[computation]

    def _take(self, copy: Computation, other: "Fingerprints") -> None:
        original = self.copies[copy]
        self._of_computation[copy] = other.of(original)
        for ours, theirs in ((self.own, other.own), (self.upward, other.upward)):
            ours.update(zip(copy.instructions, map(theirs.__getitem__, original.instructions)))

    def _add(self, computation: Computation) -> None:
        number, of_instruction = self._numbering.number, self._numbering.of_instruction
        own, upward = self.own, self.upward
        uses = dict.fromkeys(computation.instructions, 0)
        for inst in execution_order(computation):
            itself = of_instruction(inst)
            if inst.opcode == UNREADABLE:
                itself = number((itself, self.module.source.text[slice(*self.module.span_of(Site(computation, inst)))]))
            own[inst] = itself
            key: list[Hashable] = [itself]
            for operand in inst.operands:
                key.append(upward.get(operand))
                if operand in uses:
                    uses[operand] += 1
            if inst.attributes.callees or inst.control_predecessors:
                called = map(self._of_computation.get, callees_by_role(self.module.by_name, inst))
                key += tuple(called), frozenset(map(upward.get, inst.control_predecessors))
            upward[inst] = number(tuple(key))
        members = sorted(zip(map(upward.__getitem__, uses), uses.values()))
        self._of_computation[computation] = number(("computation", upward[computation.root], *members))

    def downward(self, computation: Computation) -> dict[Instruction, int]:
        """Each instruction with all that is computed from it."""
        found: dict[Instruction, int] = {}
        uses: dict[Instruction, list[tuple[int, int]]] = {computation.root: [(-1, -1)]}
        for inst in reversed(execution_order(computation)):
            found[inst] = itself = self._numbering.number(("down", self.own[inst], *sorted(uses.get(inst, ()))))
            for position, operand in enumerate(inst.operands):
                uses.setdefault(operand, []).append((itself, position))
        return found

    def constant_value(self, inst: Instruction) -> Hashable:
        """Equal for constants of one type and value, whatever their attributes. None for any other instruction."""
        return (inst.shape.plain, self._numbering.of_literal(inst)) if inst.opcode == "constant" else None


def callees_by_role(by_name: dict[str, Computation], inst: Instruction) -> list[Computation]:
    """In an order that does not depend on that of the attributes."""
    names: Sequence[str] = inst.attributes.callees
    if len(names) > 1:
        by_key = inst.attributes.callees_by_key()
        names = [name for key in sorted(by_key) for name in by_key[key]]
    return [by_name[name] for name in names if name in by_name]
