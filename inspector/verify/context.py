"""What the user asked for, and what a rule is given."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from inspector.analysis.graph.module_index import ModuleIndex
from inspector.inference import Setting
from inspector.ir.module import Instruction, Module
from inspector.ir.shape import Shape
from inspector.verify.registry import Finding, Profile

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

    def profile_for(self, module: Module) -> Profile:
        if self.profile != "auto":
            return Profile(self.profile)
        compiled = module.attributes.text_of("entry_computation_layout") is not None
        return Profile.COMPILER if compiled else Profile.STRICT


class RuleContext:
    def __init__(
        self, index: ModuleIndex, options: Options, judge: Callable[[Instruction, "RuleContext"], list[Finding]]
    ) -> None:
        self.index, self.module, self.options = index, index.module, options
        self.profile = options.profile_for(self.module)
        self.setting = Setting(
            self.module.by_name, self.module.topology, options.layout_sensitive, options.mixed_precision
        )
        self.faulty: set[Instruction] = set()  # with an error of their own, or past judging
        self.misdeclared: dict[Instruction, Shape] = {}  # and the shape that each should have
        self.has_errors = False
        self._judge = judge

    @property
    def devices(self) -> int | None:
        """How many a sharding has to use, if that is known."""
        partitions = self.module.topology.partitions
        return self.options.devices or (partitions if partitions > 1 else None)

    def sound(self, *opcodes: str) -> list[Instruction]:
        """Those of these opcodes that the instruction rules have passed."""
        found = self.index.instructions(*opcodes)
        return [inst for inst in found if inst not in self.faulty] if self.faulty else found

    def is_whole(self, inst: Instruction) -> bool:
        """Whether all of its computation could be read and linked, so that its users are known."""
        computation = self.index.parent[inst]
        return computation.fully_parsed and not any(
            f.rule in ("undefined-operand", "duplicate-name") for f in computation.faults
        )

    def judge(self, inst: Instruction) -> list[Finding]:
        """What the instruction rules say of one that the text only implies."""
        return self._judge(inst, self)
