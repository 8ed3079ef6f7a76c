"""Instructions, computations and modules: what was written, valid or not.

Nothing points upwards (no `users`, no `parent`), so a computation can be shared between the
module before an edit and the one after it, and a dropped module is freed at once.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from inspector.base.errors import HloError
from inspector.base.formatting import did_you_mean, listed
from inspector.ir.aliases import Alias, Donor
from inspector.ir.attributes import NO_ATTRIBUTES, Attributes
from inspector.ir.devices import Mesh
from inspector.ir.replica_groups import Topology
from inspector.ir.shape import ProgramShape, Shape
from inspector.ir.sharding import Sharding
from inspector.ir.source import Conversion, Source, Span

UNREADABLE = "<unreadable>"  # the opcode of an instruction that could not be read
UNDEFINED = "<undefined>"  # the opcode of what an operand refers to when nothing has its name


@dataclass(slots=True, eq=False, repr=False)  # identity: ==, hash and repr never walk the graph
class Instruction:
    """One `name = shape opcode(operands), attributes`."""

    name: str
    opcode: str  # any spelling, so an opcode newer than this release still loads
    shape: Shape
    operands: tuple["Instruction", ...]
    attributes: Attributes
    start: int  # an offset from the computation's start
    length: int  # of its text
    literal: str = ""  # what the parentheses of a constant or a parameter hold
    control_predecessors: tuple["Instruction", ...] = ()

    def __repr__(self) -> str:
        return f"<Instruction {self.name} = {self.opcode}>"

    @property
    def end(self) -> int:
        return self.start + self.length

    @property
    def inputs(self) -> tuple["Instruction", ...]:
        """Everything that has to run first."""
        return self.operands + self.control_predecessors

    @property
    def sharding(self) -> Sharding | None:
        return self.attributes.sharding

    @property
    def channel_id(self) -> int | None:
        return self.attributes.channel_id


class ParseProblem(NamedTuple):
    """Something that the parser met and went past. `rule` decides how serious it is."""

    rule: str
    message: str
    span: Span  # from the start of the computation or module that holds it
    instruction: Instruction | None = None
    help: str = ""
    other: Instruction | None = None  # a second place, shown as "defined here"


@dataclass(slots=True, eq=False, repr=False)
class Computation:
    """A named list of instructions, with parameters and a root whose value it returns."""

    name: str
    instructions: list[Instruction]  # never empty
    root: Instruction
    parameters: list[Instruction]  # by number
    length: int  # of its text
    header_end: int = 0
    is_entry: bool = False  # as marked in the text; see `Module.entry`
    declared: ProgramShape | None = None
    attributes: Attributes = NO_ATTRIBUTES
    faults: tuple[ParseProblem, ...] = ()
    in_order: bool = True  # every input of every instruction is defined above it
    fully_parsed: bool = True  # every instruction could be read
    anonymous: bool = False  # written inside an attribute
    _by_name: dict[str, Instruction] | None = None

    def __repr__(self) -> str:
        return f"<Computation {self.name}>"

    @property
    def by_name(self) -> dict[str, Instruction]:
        if self._by_name is None:
            self._by_name = {inst.name: inst for inst in reversed(self.instructions)}
        return self._by_name

    @property
    def program_shape(self) -> ProgramShape | None:
        """None where an error leaves it in doubt."""
        if not self.fully_parsed:
            return None
        return ProgramShape(tuple([p.shape for p in self.parameters]), self.root.shape)


class Site(NamedTuple):
    """An instruction, and the computation that it is in."""

    computation: Computation
    instruction: Instruction

    def __str__(self) -> str:
        return f"{self.computation.name}/{self.instruction.name}"


class Frame(NamedTuple):
    """A line of the program that the module was traced from."""

    file: str
    line: int
    function: str = ""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


class SourceTables(NamedTuple):
    frames: tuple[tuple[Frame | None, int], ...] = ()  # by id - 1: the frame, and its caller's id
    text: str = ""

    def stack(self, frame_id: int) -> list[Frame]:
        """Innermost first. Empty if the tables do not lead from `frame_id` to an outermost frame."""
        stack: list[Frame] = []
        while 0 < frame_id <= len(self.frames) and len(stack) < len(self.frames):
            frame, frame_id = self.frames[frame_id - 1]
            if frame is None:
                return []
            stack.append(frame)
        return [] if frame_id > 0 else stack


@dataclass(eq=False, repr=False)
class Module:
    """An HLO module as it was written, valid or not: a header and its computations."""

    name: str
    attributes: Attributes
    starts: dict[Computation, int]  # each computation, callees first, and where its text starts
    source: Source
    span: Span
    header_end: int
    tables: SourceTables = SourceTables()
    faults: tuple[ParseProblem, ...] = ()
    fully_parsed: bool = True  # no computation was lost
    conversion: Conversion | None = None  # if the file held something other than HLO text
    # What compiling has dropped from the text.
    inherited_mesh: Mesh | None = None
    inherited_backend: str = ""

    def __repr__(self) -> str:
        return f"<Module {self.name}>"

    @cached_property
    def computations(self) -> list[Computation]:
        return list(self.starts)

    @cached_property
    def by_name(self) -> dict[str, Computation]:
        return {computation.name: computation for computation in reversed(self.computations)}

    @cached_property
    def entry(self) -> Computation:
        if not self.computations:
            raise HloError(f"module {self.name} has no computation")
        return next((c for c in self.computations if c.is_entry), self.computations[-1])

    @cached_property
    def instruction_count(self) -> int:
        return sum([len(computation.instructions) for computation in self.computations])

    @property
    def is_as_written(self) -> bool:
        """Whether each computation's own text says what it is, as it may not if there was a problem in reading it."""
        return self.fully_parsed and not any(c.faults or c.anonymous for c in self.computations)

    @property
    def is_scheduled(self) -> bool:
        return self.attributes.is_scheduled

    @cached_property
    def topology(self) -> Topology:
        """The counts in the header, which are 1 where it gives none."""
        return Topology(max(1, self.attributes.replica_count), max(1, self.attributes.num_partitions))

    @property
    def aliases(self) -> tuple[Alias, ...]:
        return self.attributes.input_output_alias

    @property
    def donors(self) -> tuple[Donor, ...]:
        return self.attributes.buffer_donor

    @property
    def entry_layout(self) -> ProgramShape | None:
        """The shapes that callers see, or None where an error leaves them in doubt."""
        if not self.fully_parsed or not self.computations:
            return None
        return self.attributes.entry_computation_layout or self.entry.program_shape

    def sites(self) -> Iterator[Site]:
        for computation in self.computations:
            for instruction in computation.instructions:
                yield Site(computation, instruction)

    def callees(self, instruction: Instruction) -> list[Computation]:
        by_name = self.by_name
        return [by_name[name] for name in instruction.attributes.callees if name in by_name]

    def callee(self, instruction: Instruction, key: str) -> Computation | None:
        name = instruction.attributes.get(key)
        return self.by_name.get(name) if isinstance(name, str) else None

    def span_of(self, site: Site) -> Span:
        start = self.starts[site.computation]
        return Span(start + site.instruction.start, start + site.instruction.end)

    def line_of(self, site: Site) -> int:
        return self.source.position(self.span_of(site).start).line

    def computation(self, name: str) -> Computation:
        """Raises `HloError`, with suggestions, if there is none of that name."""
        name = name.removeprefix("%")
        if name not in self.by_name:
            hint = did_you_mean(name, self.by_name)
            raise HloError(f"no computation is named {name}" + (hint and f"; {hint}"))
        return self.by_name[name]

    def find(self, name: str) -> Site:
        """The instruction `name` or `computation/name`. Raises `HloError` unless there is one."""
        scope, _, name = name.rpartition("/")
        name = name.removeprefix("%")
        scopes = [self.computation(scope)] if scope else self.computations
        found = [Site(c, i) for c in scopes for i in c.instructions if i.name == name]
        if not found:
            names = dict.fromkeys(i.name for c in reversed(scopes) for i in c.instructions)
            hint = did_you_mean(name, names)
            if not hint and name in self.by_name:
                hint = f"that is a computation, whose root is {name}/{self.by_name[name].root.name}"
            raise HloError(f"no instruction is named {name}" + (hint and f"; {hint}"))
        if found[0].computation is not found[-1].computation:
            raise HloError(f"{name} is ambiguous; choose one of {listed(found)}")
        return found[0]

    def find_together(self, first: str, second: str) -> tuple[Site, Site]:
        """Two instructions, of which one may be ambiguous if only one computation has both."""
        names = first.removeprefix("%"), second.removeprefix("%")
        shared = [c for c in self.computations if names[0] in c.by_name and names[1] in c.by_name]
        if len(shared) == 1:
            return Site(shared[0], shared[0].by_name[names[0]]), Site(shared[0], shared[0].by_name[names[1]])
        return self.find(first), self.find(second)
