"""The limits of a budget file."""

from inspector.ir.formatting import format_bytes
from inspector.text.metadata import source_line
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

    The diagnostic shows the largest spenders. `summary --write-budget` starts a file from a good module.
    """
    budget = context.options.budget
    if budget is None:
        return
    if context.has_errors:
        yield Finding("the budget cannot be judged until the errors are mended", rule=_UNDECIDED)
        return
    from inspector.verify.budget.usage import Spending

    spending = Spending(context.index, budget.mesh)
    for limit in budget.limits:
        amount, shares, doubt = spending.of(limit.key)
        show = format_bytes if limit.is_size else "{:,}".format
        if amount > limit.most:
            largest = sorted(shares, key=lambda share: -share[0])[:_MAX_SHOWN]
            frames = (source_line(context.module, inst) for _, inst in largest)
            related = [
                (show(share) + (f", from {frame}" if frame else ""), inst)
                for (share, inst), frame in zip(largest, frames)
            ]
            message = (
                f"{limit} is {'at least ' * bool(doubt)}{show(amount)}, over the budget"
                f" of {show(limit.most)} by {show(amount - limit.most)}"
            )
            yield Finding(
                message,
                None,
                "mend the program, or raise the limit",
                largest[0][1],
                related[0 if limit.is_size else 1 :],
            )
        elif doubt:
            yield Finding(f"{limit} cannot be judged: {doubt}", rule=_UNDECIDED)
