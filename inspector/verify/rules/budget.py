"""The limits of a budget file."""

from inspector.analysis.model.sources import short_source_of
from inspector.ir.formatting import format_bytes, format_flops
from inspector.ir.module import Instruction
from inspector.verify.budget.file_format import Limit
from inspector.verify.checks import (
    Phase,
    module_rule,
)
from inspector.verify.context import RuleContext
from inspector.verify.registry import Category, Finding, Findings, Level, describe

_MAX_SHOWN = 5

_UNDECIDED = describe(
    "budget-undecided",
    Level.ERROR,
    """With `--budget`, each limit must be one that the text can decide.

    It cannot if a trip count is unknown, an axis has no such name, or the module is not yet partitioned or scheduled.
    """,
    category=Category.BUDGET,
)


@module_rule("budget", Level.ERROR, Phase.BUDGET, category=Category.BUDGET)
def within_budget(context: RuleContext) -> Findings:
    """With `--budget`, the module must keep to each limit of the file.

    The diagnostic shows the largest contributors. `summary --write-budget` starts a file from a good module.
    """
    budget = context.options.budget
    if budget is None:
        return
    if context.has_errors:
        yield Finding("the budget cannot be checked until the errors are fixed", rule=_UNDECIDED)
        return
    from inspector.verify.budget.usage import Spending  # slow to import, and seldom needed

    spending = Spending(context.index, budget.mesh)
    for limit in budget.limits:
        usage = spending.of(limit.key)
        if usage.amount > limit.maximum:
            amount = _formatted(usage.amount, limit)
            if usage.uncertainty:
                amount = f"at least {amount}"
            excess = _formatted(usage.amount - limit.maximum, limit)
            largest = _largest_shares(usage.shares, limit, context)
            yield Finding(
                f"{limit} is {amount}, over the budget of {_formatted(limit.maximum, limit)} by {excess}",
                help=spending.caveat(limit) or "fix the program, or raise the limit",
                at=largest[0][1],
                related=largest[1:] if limit.is_count else largest,
            )
        elif usage.uncertainty:
            yield Finding(f"{limit} cannot be checked: {usage.uncertainty}", rule=_UNDECIDED)


def _formatted(amount: int, limit: Limit) -> str:
    if limit.is_count:
        return f"{amount:,}"
    return format_bytes(amount) if limit.is_size else format_flops(amount)


def _largest_shares(
    shares: list[tuple[int, Instruction]], limit: Limit, context: RuleContext
) -> list[tuple[str, Instruction]]:
    """The instructions that use most, each labelled with its share and its source line."""
    labelled = []
    for share, inst in sorted(shares, key=lambda share: -share[0])[:_MAX_SHOWN]:
        label = _formatted(share, limit)
        if source := short_source_of(context.index, inst):
            label += f", from {source}"
        labelled.append((label, inst))
    return labelled
