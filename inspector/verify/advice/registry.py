"""What a piece of advice is, and the decorator that makes a function a rule of advice."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from inspector.analysis.model.sources import short_source
from inspector.ir.module import Instruction
from inspector.verify.advice.context import AdviceContext
from inspector.verify.checks import CHECKS, Check, Phase, Scope
from inspector.verify.context import RuleContext
from inspector.verify.registry import Category, Finding, Findings, Level, describe


@dataclass(frozen=True, kw_only=True)
class Advice:
    """One thing to change. Alike findings, such as those of every layer, are one."""

    rule: str = ""  # filled in from the rule that yields it
    message: str  # what happens
    help: str  # the change to make in JAX
    instructions: Sequence[Instruction] = field(repr=False)  # of the module asked about, the most telling first
    source: str | None  # `file:line` to change; None if the message names an argument instead
    bytes: int  # at stake on one device, over one run
    seconds: float | None = None  # None without a chip, or if it is memory that is at stake rather than time
    measured_seconds: float | None = None  # what its instructions took in one run of the profile
    latency: float = field(default=0.0, repr=False)  # seconds of waiting, so rough that they serve only to rank it


AdviceRule: TypeAlias = Callable[[AdviceContext], Iterable[Advice]]

ADVICE_RULES: dict[str, AdviceRule] = {}


def _as_findings(rule: AdviceRule, context: RuleContext) -> Findings:
    if context.has_errors:
        if context.options.ignore:  # the errors may be among those, and then nothing else would show
            yield Finding("this rule cannot be checked on a module with errors, ignored or not")
        return
    for advice in rule(AdviceContext(context.index)):
        source = short_source(context.index, advice.source)
        message = advice.message
        if source not in message:
            message += f" ({source})"
        yield Finding(message, help=advice.help, at=next(iter(advice.instructions), None))


def advice_rule(name: str) -> Callable[[AdviceRule], None]:
    """`advise` runs the function, and so does `verify` if the rule is selected. Its docstring is its manual page."""

    def register(rule: AdviceRule) -> None:
        def check(context: RuleContext) -> Findings:
            return _as_findings(rule, context)

        describe(name, Level.WARNING, rule.__doc__, category=Category.PERFORMANCE)
        ADVICE_RULES[name] = rule
        CHECKS.append(Check(rule=name, function=check, scope=Scope.MODULE, phase=Phase.PERFORMANCE))

    return register
