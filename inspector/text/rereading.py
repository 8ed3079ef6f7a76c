"""Reads a computation after an edit. The instructions above it are shared, and most of those below are copied."""

from bisect import bisect_left, bisect_right
from operator import attrgetter, lt

from inspector.ir.module import UNREADABLE, Computation, Instruction
from inspector.ir.source import Span
from inspector.text.computations import RESERVED_NAMES, ComputationReader
from inspector.text.parse_state import ParseState

_NAME, _START, _END = attrgetter("name"), attrgetter("start"), attrgetter("end")


def reader_after_edit(
    state: ParseState, start: int, old: Computation, edit: Span, growth: int
) -> "CopyingReader | None":
    """Returns None if nothing can be copied.

    `edit` is the part of `old` that was replaced, and counts from its start. The text has no retired spelling.
    """
    instructions = old.instructions
    starts = list(map(_START, instructions))
    has_nested = not all(map(lt, starts, starts[1:]))  # an inner one comes first, though it starts later
    if has_nested or not old.in_order or any(problem.rule == "duplicate-name" for problem in old.faults):
        return None  # an operand may not be the instruction above that has its name
    in_doubt = {len(starts)}
    for span in (edit, *(problem.span for problem in old.faults)):
        # Neighbours too, since where an instruction ends depends on what follows it.
        in_doubt.update(range(bisect_left(instructions, span.start, key=_END) - 1, bisect_right(starts, span.end) + 1))
    return CopyingReader(state, start, old, _Unchanged(old, sorted(in_doubt), edit, growth))


class _Unchanged:
    """The runs of old instructions whose text had no problem, and is as it was."""

    def __init__(self, old: Computation, in_doubt: list[int], edit: Span, growth: int) -> None:
        self._old = old
        self._in_doubt = in_doubt  # the numbers of those that end a run, ascending
        self._edit = edit
        self._growth = growth

    def run_from(self, offset: int) -> tuple[range, int]:
        """The numbers of those that come next at `offset` of the new text, and how far the edit has moved them."""
        shift = 0
        if offset >= self._edit.start:
            shift = self._growth
            if offset - shift < self._edit.end:
                return range(0), 0
        instructions = self._old.instructions
        first = bisect_right(instructions, offset - shift, key=_END)
        if offset - shift != (instructions[first - 1].end if first else self._old.header_end):
            return range(0), 0
        return range(first, self._in_doubt[bisect_left(self._in_doubt, first)]), shift


class CopyingReader(ComputationReader):
    def __init__(self, state: ParseState, start: int, old: Computation, unchanged: _Unchanged) -> None:
        super().__init__(state, start)
        self._old = old
        self._unchanged = unchanged
        self.read_again: list[Instruction] = []  # all the others are copies, whose operands have the shapes they had
        self._successors: dict[Instruction, Instruction] = {}  # what has an old one's name now, if it has its shape too

    def _read_instruction(self, start: int) -> int:
        known = len(self._builder.instructions)
        end = super()._read_instruction(start)
        for inst in self._builder.instructions[known:]:
            self.read_again.append(inst)
            if old := self._old.by_name.get(inst.name):
                self._successors.pop(old, None)
                if inst.shape == old.shape:
                    self._successors[old] = inst
        return end

    def _can_share(self) -> bool:
        """Whether all that is odd about the instructions above the edit has a fault, which ends their run."""
        return self._old.fully_parsed and self._old.by_name.keys().isdisjoint(RESERVED_NAMES)

    def _share(self, above: list[Instruction]) -> int:
        """Takes the first instructions as they are, since nothing in them has moved. Returns where they end."""
        builder, old = self._builder, self._old
        builder.instructions += above
        builder.scope.update(zip(map(_NAME, above), above))
        self._successors.update(zip(above, above))
        builder.parameters += sorted((one for one in old.parameters if one in self._successors), key=_START)
        if old.root in self._successors and self._scanner.keyword("ROOT", self._start + old.root.start):
            builder.root = old.root
        return self._start + above[-1].end

    def _read_printed_lines(self, at: int) -> int:
        """Copies in place of reading. Returns the offset of the first instruction that has to be read."""
        builder, successors, old = self._builder, self._successors, self._old
        define, append, successor = builder.scope.setdefault, builder.instructions.append, successors.__getitem__
        run, shift = self._unchanged.run_from(at - self._start)
        if run and not builder.instructions and not run.start and not shift and self._can_share():
            return self._share(old.instructions[: run.stop])
        new, root = object.__new__, old.root
        last = None
        for inst in map(old.instructions.__getitem__, run):
            name, opcode, operands, after = inst.name, inst.opcode, inst.operands, inst.control_predecessors
            is_root = inst is root and self._scanner.keyword("ROOT", self._start + inst.start + shift)
            if name in RESERVED_NAMES or opcode == UNREADABLE or (is_root and builder.root):
                break
            copy = new(Instruction)  # calling the class would add a third to the time of this loop
            try:
                copy.operands = (successors[operands[0]],) if len(operands) == 1 else tuple(map(successor, operands))
                copy.control_predecessors = after and tuple(map(successor, after))
            except KeyError:
                break
            copy.name = name
            copy.opcode = opcode
            copy.shape = inst.shape
            copy.attributes = inst.attributes
            copy.start = inst.start + shift if shift else inst.start
            copy.length = inst.length
            copy.literal = inst.literal
            if define(name, copy) is not copy:
                break
            if opcode == "parameter":
                builder.parameters.append(copy)
            if is_root:
                builder.root = copy
            last = successors[inst] = copy
            append(copy)
        return self._start + last.end if last else at
