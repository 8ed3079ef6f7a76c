"""Runs the rules of advice, and puts what saves most first."""

from dataclasses import replace

from inspector.advice import rules  # noqa: F401  (importing the rules registers them)
from inspector.advice.context import AdviceContext, context_of
from inspector.advice.registry import ADVICE_RULES, Advice, Unchecked
from inspector.advice.weighing import in_order, one_for_each_cause, weighed
from inspector.analysis.cost.chip import Chip
from inspector.base.gc_policy import collector_paused
from inspector.index.module_index import ModuleIndex, cached
from inspector.ir.devices import Mesh
from inspector.program.widening import at_own_widths

_OF_ONE_BACKEND = ("exposed-collective", "tile-padding")  # they judge a schedule or layouts


def _verdicts_of(name: str, context: AdviceContext) -> list[Advice | Unchecked]:
    """Returns a rule's verdicts. What a first stage cannot tell is asked of the module that it stands in for."""
    rule, compiled = ADVICE_RULES[name], context.index.compiled
    verdicts = list(rule(context))
    if compiled is None or Unchecked.NOT_COMPILED not in verdicts:
        return verdicts
    if name in _OF_ONE_BACKEND or any(isinstance(one, Advice) for one in verdicts):
        return [Unchecked.OTHER_BACKEND if one is Unchecked.NOT_COMPILED else one for one in verdicts]
    found = rule(replace(context, index=at_own_widths(compiled)))
    return [replace(one, instructions=()) if isinstance(one, Advice) else one for one in found]


@cached
@collector_paused()
def _verdicts(
    index: ModuleIndex, chip: Chip | None, mesh: Mesh | None, ignore: frozenset[str]
) -> list[Advice | tuple[str, Unchecked]]:
    context = context_of(index, chip, mesh)
    return [
        replace(one, rule=name) if isinstance(one, Advice) else (name, one)
        for name in ADVICE_RULES
        if name not in ignore
        for one in _verdicts_of(name, context)
    ]


def unchecked_of(
    index: ModuleIndex, chip: Chip | None, mesh: Mesh | None, ignore: frozenset[str]
) -> dict[str, Unchecked]:
    """Returns the rules that could not judge the module, each with its reason."""
    return dict(one for one in _verdicts(index, chip, mesh, ignore) if not isinstance(one, Advice))


def _left_over(context: AdviceContext, generic: Advice, causes: list[Advice]) -> list[Advice]:
    """Returns generic advice as it stands once the causes are fixed."""
    explained = frozenset(inst for one in causes if not one.is_minor for inst in (*one.instructions, *one.explains))
    if explained.isdisjoint(generic.instructions):
        return [generic]
    again = _verdicts_of(generic.rule, replace(context, explained=explained))
    return [replace(one, rule=generic.rule) for one in again if isinstance(one, Advice)]


@cached
@collector_paused()
def all_advice_of(
    index: ModuleIndex, chip: Chip | None = None, mesh: Mesh | None = None, ignore: frozenset[str] = frozenset()
) -> list[Advice]:
    """Returns one entry for each cause in a module without errors, what saves most first and the minor ones last."""
    context = context_of(index, chip, mesh)
    found = [one for one in _verdicts(index, chip, mesh, ignore) if isinstance(one, Advice)]
    found = [one for one in found if not one.trades_time or context.is_short_of_memory]
    found.sort(key=lambda one: -one.bytes)  # only so many changes are predicted
    causes = one_for_each_cause(in_order(context, [weighed(context, one) for one in found if not one.is_generic]))
    generic = [weighed(context, left) for one in found if one.is_generic for left in _left_over(context, one, causes)]
    return in_order(context, causes + generic)
