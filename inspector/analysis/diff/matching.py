"""Pairs the instructions of two versions of a computation, by the surest evidence first."""

from collections import Counter
from collections.abc import Callable, Hashable
from typing import TypeAlias

from inspector.analysis.diff.fingerprints import Fingerprints
from inspector.index.dependence import execution_order
from inspector.ir.module import Computation, Instruction
from inspector.text.metadata import metadata_of

_Key: TypeAlias = Callable[[Instruction], Hashable]


def _provenance(inst: Instruction) -> Hashable:
    """Returns what a compiler's clone of an instruction keeps, or the instruction itself if nothing marks it."""
    marks = inst.attributes.get("channel_id"), metadata_of(inst).op_name
    return (inst.opcode, *marks) if any(marks) else inst


def _by_unique_key(instructions: list[Instruction], key: _Key) -> dict[Hashable, Instruction]:
    keys = list(map(key, instructions))
    found = dict(zip(keys, instructions))
    if len(found) < len(keys):
        for value, count in Counter(keys).items():
            if count > 1:
                del found[value]
    return found


class _Matcher:
    def __init__(self, old: Computation, new: Computation, prints: tuple[Fingerprints, Fingerprints]) -> None:
        self._old, self._new = old, new
        self._value = prints[0].constant_value
        self._own = {inst: side.own[inst] for side, c in zip(prints, (old, new)) for inst in c.instructions}
        self._up = {inst: side.upward[inst] for side, c in zip(prints, (old, new)) for inst in c.instructions}
        self._down = prints[0].downward(old) | prints[1].downward(new)
        self._left = list(execution_order(old)), list(execution_order(new))
        self.pairs: dict[Instruction, Instruction] = {}
        self._taken: set[Instruction] = set()

    def _pair(self, old: Instruction, new: Instruction) -> None:
        self.pairs[old] = new
        self._taken.add(new)

    def _unpaired(self) -> tuple[list[Instruction], list[Instruction]]:
        self._left = (
            [i for i in self._left[0] if i not in self.pairs],
            [i for i in self._left[1] if i not in self._taken],
        )
        return self._left

    def _are_unlike_constants(self, old: Instruction, new: Instruction) -> bool:
        """Pairing these says that a value changed, which only the same place under the same user can show."""
        return old.opcode == new.opcode == "constant" and self._value(old) != self._value(new)

    def _by_key(self, key: _Key) -> None:
        """Pairs those whose key no other on either side has."""
        olds, news = (_by_unique_key(instructions, key) for instructions in self._unpaired())
        for value, old in olds.items():
            if (new := news.get(value)) and not self._are_unlike_constants(old, new):
                self._pair(old, new)

    def _resembles(self, old: Instruction, new: Instruction) -> bool:
        """One edit leaves two of these three alone."""
        operands = [[self._own.get(operand) for operand in inst.operands] for inst in (old, new)]
        same_operands = operands[0] == operands[1] or [self.pairs.get(o) for o in old.operands] == list(new.operands)
        return [old.opcode == new.opcode, old.shape.plain == new.shape.plain, same_operands].count(True) >= 2

    def _by_users(self, is_alike: Callable[[Instruction, Instruction], bool]) -> None:
        """An operand of a pair is paired with whatever most often stands in its place."""
        if not all(self._unpaired()):
            return
        votes: dict[Instruction, Counter[Instruction]] = {self._old.root: Counter([self._new.root])}
        unpaired = set(self._left[0])
        for inst in reversed(execution_order(self._old)):
            if inst not in unpaired and unpaired.isdisjoint(inst.operands) and not inst.control_predecessors:
                continue
            if inst not in self.pairs and inst in votes:
                free = (new for new, _ in votes[inst].most_common() if new in self._own and new not in self._taken)
                if chosen := next((new for new in free if is_alike(inst, new)), None):
                    self._pair(inst, chosen)
            if inst in self.pairs:
                is_same_user = self._own[inst] == self._own[self.pairs[inst]]
                for old, new in zip(inst.inputs, self.pairs[inst].inputs):
                    if old in self.pairs:
                        continue
                    if is_same_user or old.name == new.name or not self._are_unlike_constants(old, new):
                        votes.setdefault(old, Counter())[new] += 1

    def _by_operands(self, key: _Key) -> None:
        olds, news = self._unpaired()

        def full_key(inst: Instruction, operands: Hashable) -> Hashable:
            return key(inst), operands, self._value(inst)

        waiting: dict[Hashable, list[Instruction]] = {}
        for new in reversed(news):
            waiting.setdefault(full_key(new, new.operands), []).append(new)
        for old in olds:
            if found := waiting.get(full_key(old, tuple(map(self.pairs.get, old.operands)))):
                self._pair(old, found.pop())

    def run(self) -> dict[Instruction, Instruction]:
        own, up, down = self._own, self._up, self._down
        self._by_key(lambda inst: (up[inst], down[inst]))
        self._by_key(up.get)
        self._by_key(lambda inst: (up[inst], inst.name))
        self._by_key(down.get)
        self._by_users(lambda old, new: up[old] == up[new])
        self._by_key(lambda inst: (inst.literal, inst.opcode) if inst.opcode == "parameter" else inst)
        self._by_users(lambda old, new: old.opcode == "constant" and self._value(old) == self._value(new))
        self._by_key(lambda inst: self._value(inst) or inst)
        for _ in range(2):
            self._by_users(lambda old, new: own[old] == own[new])
            self._by_users(self._resembles)
            self._by_operands(own.get)
        self._by_key(lambda inst: (own[inst], inst.name))
        self._by_operands(lambda inst: (inst.opcode, inst.shape.plain))
        self._by_operands(lambda inst: inst.opcode if inst.operands else inst.name)
        self._by_operands(lambda inst: inst.shape.plain if inst.operands else inst)
        self._by_key(own.get)
        self._by_key(_provenance)
        # A pass that widens a loop's state changes the names, shapes and operands of the loop and its tuple at once.
        self._by_users(lambda old, new: old.opcode == new.opcode and old.opcode in ("while", "tuple"))
        self._by_key(lambda inst: (inst.opcode, inst.name))
        self._by_users(self._are_unlike_constants)
        return self.pairs


def match_instructions(
    old: Computation, new: Computation, prints: tuple[Fingerprints, Fingerprints]
) -> dict[Instruction, Instruction]:
    if prints[1].twins.get(new) is old:
        return dict(zip(old.instructions, new.instructions))
    if prints[0].of(old) == prints[1].of(new):
        return dict(zip(*(sorted(c.instructions, key=side.upward.__getitem__) for side, c in zip(prints, (old, new)))))
    return _Matcher(old, new, prints).run()
