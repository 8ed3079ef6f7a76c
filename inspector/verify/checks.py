"""The decorators that make a function a rule's check, and the order that checks run in."""

from collections.abc import Callable, Collection, Iterable
from enum import Enum, IntEnum, auto
from typing import NamedTuple, TypeAlias

from inspector.base.errors import HloError
from inspector.ir.attributes import UNKEYED
from inspector.ir.module import Computation, Instruction
from inspector.verify.context import RuleContext
from inspector.verify.registry import RULES, Category, Finding, Findings, Level, describe

InstructionCheck: TypeAlias = Callable[[Instruction, RuleContext], Findings]
ComputationCheck: TypeAlias = Callable[[Computation, RuleContext], Findings]
ModuleCheck: TypeAlias = Callable[[RuleContext], Findings]

DECLARABLE_READS = UNKEYED | {"channel_id"}  # the attributes whose values `Attributes.cache_key` leaves out


class Scope(Enum):
    """What a check is given. Narrower scopes run first."""

    FORM = auto()
    INSTRUCTION = auto()
    COMPUTATION = auto()
    MODULE = auto()


class Phase(IntEnum):
    """The order of the checks of one scope. Within a phase they run by file name, and then from the top down."""

    SYNTAX = auto()
    STRUCTURE = auto()
    SHAPES = auto()
    ENTRY = auto()
    CALLS = auto()
    COLLECTIVES = auto()
    CHANNELS = auto()
    ASYNC = auto()
    BUFFERS = auto()
    ALIASES = auto()
    SHARDINGS = auto()
    PARTITIONING = auto()
    SUSPICIOUS = auto()
    # These run analyses that need a valid module, so they come after all that can set `RuleContext.has_errors`.
    DEADLOCK = auto()
    BUDGET = auto()
    PERFORMANCE = auto()


class Check(NamedTuple):
    rule: str  # of the findings that name no other
    function: Callable[..., Findings]
    scope: Scope
    phase: Phase
    opcodes: frozenset[str] | None = None  # None for every opcode
    reads: tuple[str, ...] = ()

    def named(self, finding: Finding) -> Finding:
        return finding if finding.rule else finding._replace(rule=self.rule)

    def failure(self, error: Exception) -> Finding:
        """A rule that breaks must not pass the module, nor hide the other rules."""
        if isinstance(error, HloError):
            return Finding(f"the rule {self.rule} could not be checked: {error}", rule="limit")
        return Finding(f"the rule {self.rule} failed: {type(error).__name__}: {error}", rule="internal-error")


def run_checks(checks: Iterable[Check], *arguments: object) -> list[Finding]:
    """Returns the findings of each check in turn, each with its rule. If a check raises, that is a finding too."""
    findings = []
    for check in checks:
        try:
            for finding in check.function(*arguments):
                findings.append(check.named(finding))
        except Exception as error:
            findings.append(check.failure(error))
    return findings


CHECKS: list[Check] = []  # in the order of imports, which means nothing; `Schedule` orders them


class OpcodeChecks(NamedTuple):
    form: list[Check]
    instruction: list[Check]
    with_reads: list[Check]  # those of `instruction` that read more than the cache key


class Schedule:
    """The checks that are switched on, in the order that they run."""

    def __init__(self, select: Collection[str] = ()) -> None:
        enabled = [check for check in CHECKS if RULES[check.rule].is_enabled(select)]
        self._checks = sorted(enabled, key=_position)
        self._by_opcode: dict[str, OpcodeChecks] = {}
        self.computation = self._of_scope(Scope.COMPUTATION)
        self.module = self._of_scope(Scope.MODULE)

    def _of_scope(self, scope: Scope, opcode: str = "") -> list[Check]:
        return [
            check
            for check in self._checks
            if check.scope is scope and (check.opcodes is None or opcode in check.opcodes)
        ]

    def for_opcode(self, opcode: str) -> OpcodeChecks:
        if opcode not in self._by_opcode:
            checks = self._of_scope(Scope.INSTRUCTION, opcode)
            self._by_opcode[opcode] = OpcodeChecks(
                form=self._of_scope(Scope.FORM, opcode),
                instruction=checks,
                with_reads=[check for check in checks if check.reads],
            )
        return self._by_opcode[opcode]


def _position(check: Check) -> tuple[Phase, str, int]:
    return check.phase, check.function.__module__, check.function.__code__.co_firstlineno


def _registering(
    name: str,
    level: Level,
    scope: Scope,
    phase: Phase,
    category: Category,
    opcodes: Iterable[str] | None = None,
    reads: Collection[str] = (),
) -> Callable[[Callable[..., Findings]], None]:
    def register(function: Callable[..., Findings]) -> None:
        describe(name, level, function.__doc__, category=category)
        CHECKS.append(
            Check(
                rule=name,
                function=function,
                scope=scope,
                phase=phase,
                opcodes=None if opcodes is None else frozenset(opcodes),
                reads=tuple(sorted(reads)),
            )
        )

    return register


def form_rule(name: str, level: Level, *, opcodes: Iterable[str] | None = None) -> Callable[[InstructionCheck], None]:
    """An instruction rule that may assume nothing. If it finds anything, no other kind sees the instruction.

    Whether it passes may depend only on the opcode, the number of operands and `Attributes.cache_key`.
    """
    return _registering(name, level, Scope.FORM, Phase.SYNTAX, Category.CORRECTNESS, opcodes)


def instruction_rule(
    name: str,
    level: Level,
    phase: Phase,
    *,
    opcodes: Iterable[str] | None = None,
    reads: Collection[str] = (),
    category: Category = Category.CORRECTNESS,
) -> Callable[[InstructionCheck], None]:
    """Once an instruction has passed, those with the same signature are not checked.

    The signature is the opcode, the shapes of the result and operands, a constant's literal, the callees' signatures
    and `Attributes.cache_key`. Whether the check passes may depend only on that, the header and the options, unless
    it lists in `reads` the other attributes whose values it needs. A message may mention anything.
    """
    if unknown := set(reads) - DECLARABLE_READS:
        raise ValueError(f"{name} declares {sorted(unknown)}, but `reads` takes only {sorted(DECLARABLE_READS)}")
    return _registering(name, level, Scope.INSTRUCTION, phase, category, opcodes, reads)


def computation_rule(
    name: str, level: Level, phase: Phase, *, category: Category = Category.CORRECTNESS
) -> Callable[[ComputationCheck], None]:
    """The check may read only the computation, because its findings are kept after an edit elsewhere.

    If that is in order and has no attributes, whether it passes may depend only on its declared signature, the numbers
    and shapes of its parameters, the shape of its root and whether it could all be read. Others that agree in those
    are not checked.
    """
    return _registering(name, level, Scope.COMPUTATION, phase, category)


def module_rule(
    name: str, level: Level, phase: Phase, *, category: Category = Category.CORRECTNESS
) -> Callable[[ModuleCheck], None]:
    """The check may read anything, and runs again after every edit."""
    return _registering(name, level, Scope.MODULE, phase, category)
