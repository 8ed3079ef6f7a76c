"""What a rule is, and the table that the rules are entered in. A rule's docstring is its manual page."""

from collections.abc import Callable, Iterable, Sequence
from enum import Enum, StrEnum
from inspect import cleandoc
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from inspector.inference.operation import Mismatch
from inspector.ir.diagnostics import Part, Severity
from inspector.ir.errors import HloError
from inspector.ir.formatting import did_you_mean
from inspector.ir.module import Computation, Instruction
from inspector.ir.source import Span

if TYPE_CHECKING:
    from inspector.verify.context import RuleContext


class Profile(StrEnum):
    STRICT = "strict"
    COMPILER = "compiler"
    XLA = "xla"


_ERROR, _WARNING, _NOTE = Severity


class Level(Enum):
    """The severity under `strict`, `compiler` and `xla`."""

    ERROR = (_ERROR, _ERROR, _ERROR)
    DROPPED = (_ERROR, _NOTE, _NOTE)  # XLA once enforced it
    NOVEL = (_ERROR, _WARNING, _ERROR)  # a newer compiler, or a pass half done, may have written it
    MISSED = (_ERROR, _ERROR, _WARNING)  # a true fault that XLA accepts
    WARNING = (_WARNING, _WARNING, _WARNING)
    NOTE = (_NOTE, _NOTE, _NOTE)

    def under(self, profile: Profile) -> Severity:
        return self.value[list(Profile).index(profile)]


Place: TypeAlias = Instruction | Computation | None  # None is the module's header


class Finding(NamedTuple):
    message: str
    part: Part = None
    help: str = ""
    at: Place = None  # an instruction rule leaves this out
    related: Sequence[tuple[str, Instruction | Computation]] = ()
    rule: str = ""  # if not the rule that yields it
    level: Level | None = None  # if not the rule's own
    offset: int | None = None  # into the value of the attribute `part`
    span: Span | None = None  # from the start of the computation or module, in place of `part`
    once: str = ""  # of those that share this and are not errors, only the first is told

    @staticmethod
    def of(mismatch: Mismatch, rule: str = "") -> "Finding":
        return Finding(mismatch.message, mismatch.part, mismatch.help, rule=mismatch.rule or rule)


Findings: TypeAlias = Iterable[Finding]
InstructionCheck: TypeAlias = Callable[[Instruction, "RuleContext"], Findings]
ComputationCheck: TypeAlias = Callable[[Computation, "RuleContext"], Findings]
ModuleCheck: TypeAlias = Callable[["RuleContext"], Findings]


class Rule(NamedTuple):
    name: str
    level: Level
    doc: str

    @property
    def summary(self) -> str:
        return " ".join(cleandoc(self.doc).partition("\n\n")[0].split())

    @property
    def explanation(self) -> str:
        return cleandoc(self.doc).partition("\n\nExample:\n")[0]

    @property
    def example(self) -> str:
        return cleandoc("\n" + cleandoc(self.doc).partition("\n\nExample:\n")[2])


UNFINISHED_RULES = frozenset({"input", "limit", "internal-error"})  # the check itself failed
RULES: dict[str, Rule] = {}
FORM_CHECKS: list[tuple[str, InstructionCheck]] = []
INSTRUCTION_CHECKS: list[tuple[str, InstructionCheck, frozenset[str]]] = []
COMPUTATION_CHECKS: list[tuple[str, ComputationCheck]] = []
MODULE_CHECKS: list[tuple[str, ModuleCheck]] = []


def rule_named(name: str) -> Rule:
    if name not in RULES:
        raise HloError(f"there is no rule {name}; {did_you_mean(name, RULES) or '`hlo-inspect rules` lists them'}")
    return RULES[name]


def describe(name: str, level: Level, doc: str | None) -> str:
    """Enters a rule. Called directly for those that the parser or another rule's check reports."""
    RULES[name] = Rule(name, level, doc or "")
    return name


def form_rule(name: str, level: Level) -> Callable[[InstructionCheck], None]:
    """An instruction rule that may assume nothing. If it finds anything, no other kind sees the instruction."""
    return lambda check: FORM_CHECKS.append((describe(name, level, check.__doc__), check))


def instruction_rule(name: str, level: Level, opcodes: Iterable[str] = ()) -> Callable[[InstructionCheck], None]:
    """The check may read only the opcode, shapes, attributes, literal and callees' signatures.

    Instructions that are alike in these are checked once.
    """
    return lambda check: INSTRUCTION_CHECKS.append((describe(name, level, check.__doc__), check, frozenset(opcodes)))


def computation_rule(name: str, level: Level) -> Callable[[ComputationCheck], None]:
    """The check may read only the computation, so an edit elsewhere leaves its findings standing."""
    return lambda check: COMPUTATION_CHECKS.append((describe(name, level, check.__doc__), check))


def module_rule(name: str, level: Level) -> Callable[[ModuleCheck], None]:
    return lambda check: MODULE_CHECKS.append((describe(name, level, check.__doc__), check))
