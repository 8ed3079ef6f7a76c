"""What the user asked for, and what a rule is given."""

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, NamedTuple

from inspector.index.module_index import ModuleIndex
from inspector.inference import Setting
from inspector.ir.module import Computation, Instruction, Module
from inspector.ir.replica_groups import Topology
from inspector.ir.shape import Shape
from inspector.verify.diagnostics import Diagnostic
from inspector.verify.provenance import is_compiler_output
from inspector.verify.registry import Finding, Strictness

if TYPE_CHECKING:
    from inspector.verify.budget.file_format import Budget


class Options(NamedTuple):
    profile: str = "auto"
    layout_sensitive: bool = False
    mixed_precision: bool = True
    devices: int | None = None
    ignore: frozenset[str] = frozenset()
    budget: "Budget | None" = None
    alone: bool = True  # False for one of several ranks, whose peers run other modules
    select: frozenset[str] = frozenset()  # rules or categories to run although they are off by default
    has_later_stage: bool = False  # which is verified too, and so answers for the rules that need a compiled module

    def profile_for(self, module: Module) -> Strictness:
        if self.profile != "auto":
            return Strictness(self.profile)
        return Strictness.COMPILER if is_compiler_output(module) else Strictness.STRICT


class RuleContext:
    """One run of the verifier over one module. The engine passes in the two services that call back into it."""

    def __init__(
        self,
        index: ModuleIndex,
        options: Options,
        *,
        check_instruction: Callable[[Instruction, "RuleContext"], list[Finding]],
        verify_embedded: Callable[[Module, Options], list[Diagnostic]],
    ) -> None:
        self.index = index
        self.module = index.module
        self.options = options
        self.profile = options.profile_for(self.module)
        topology_is_known = self.module.attributes.unreadable.isdisjoint({"replica_count", "num_partitions"})
        self.setting = Setting(
            computations=self.module.by_name,
            topology=self.module.topology if topology_is_known else Topology(),
            topology_is_known=topology_is_known,
            layout_sensitive=options.layout_sensitive,
            mixed_precision=options.mixed_precision,
        )
        self.invalid: set[Instruction] = set()  # with an error of their own, or too malformed to check
        self.misdeclared: dict[Instruction, Shape] = {}  # and the shape that each should have
        self.shapes: Collection[Shape] = ()  # of all instructions, with few repeats, and some that edits have removed
        self.broken_rules: set[str] = set()  # whose errors stop further analysis, among the checks that have run
        self.verify_embedded = verify_embedded  # for a module that is written inside an attribute
        self._check_instruction = check_instruction

    @property
    def has_errors(self) -> bool:
        return bool(self.broken_rules)

    @property
    def has_only_ignored_errors(self) -> bool:
        """Whether it has errors and none is shown, so that a check that is skipped for them has to say so."""
        return self.has_errors and self.broken_rules <= self.options.ignore

    @property
    def devices(self) -> int | None:
        """How many a sharding has to use, if that is known."""
        if self.options.devices:
            return self.options.devices
        partitions = self.module.topology.partitions
        return partitions if partitions > 1 else None

    def valid_instructions(self, *opcodes: str) -> list[Instruction]:
        """Those of these opcodes that the instruction rules have passed."""
        return [inst for inst in self.index.instructions(*opcodes) if inst not in self.invalid]

    def is_unreadable_anywhere(self, *keys: str) -> bool:
        """Whether an instruction or a computation has one of these attributes, with a value that could not be read."""
        owners: list[Instruction | Computation] = [*self.invalid, *self.module.computations]
        return any(owner.attributes.written and owner.attributes.unreadable.intersection(keys) for owner in owners)

    def users_are_known(self, inst: Instruction) -> bool:
        """Whether all of its computation could be read and linked."""
        computation = self.index.parent[inst]
        return computation.fully_parsed and not any(
            error.rule in ("undefined-operand", "duplicate-name") for error in computation.faults
        )

    def check_implied(self, inst: Instruction) -> list[Finding]:
        """The findings of the instruction rules on one that the text only implies."""
        return self._check_instruction(inst, self)
