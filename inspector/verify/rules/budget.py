"""The limits of a budget file."""

from inspector.verify.checks import (
    Phase,
    module_rule,
)
from inspector.verify.context import RuleContext
from inspector.verify.registry import Category, Finding, Findings, Level, describe

_UNDECIDED = describe(
    "budget-undecided",
    Level.ERROR,
    """With `--budget`, each limit must be one that the text can decide.

    It cannot if a trip count is unknown, an axis has no such name, or the module is not yet partitioned or scheduled.
    Nor can it if `cost` lists an instruction as not counted, or a limit by axis meets irregular replica groups.
    `reserved_bytes` needs XLA's own total, from the proto or the files beside the module. For a chip of another backend
    than the dump's, a count over a limit other than 0 is undecided, since that chip's compiler may combine collectives.
    """,
    category=Category.BUDGET,
)


@module_rule("budget", Level.ERROR, Phase.BUDGET, category=Category.BUDGET)
def within_budget(context: RuleContext) -> Findings:
    """With `--budget`, the module must keep to each limit of the file.

    Limits that one cause breaks make one diagnostic, which shows the likeliest culprits.
    `summary --write-budget` starts a file from a good module. A size is a number of bytes, or a string in B, KB, KiB
    and so on up to TiB. In a dump folder, the budget is checked on the newest optimized stage of the largest module;
    for another module, give its file. In other folders it applies to every file but a first stage that has a later one.
    """
    budget = context.options.budget
    if budget is None:
        return
    if context.has_errors:
        yield Finding("the budget cannot be checked until the errors are fixed", rule=_UNDECIDED)
        return
    from inspector.verify.budget.usage import Spending  # slow to import, and seldom needed

    spending = Spending(context.index, budget.mesh, budget.chip)
    usages = {limit: spending.of(limit.key) for limit in budget.limits}
    for limit, usage in list(usages.items()):
        if spending.is_predicted and limit.is_count and 0 < limit.maximum < usage.amount:
            del usages[limit]
            reason = f"{usage.amount:,} are forecast for the chip, and its compiler may combine some; limit the bytes"
            yield Finding(f"{limit} cannot be checked: {reason}", rule=_UNDECIDED)
    if broken := {limit: usage for limit, usage in usages.items() if usage.amount > limit.maximum}:
        from inspector.verify.budget.breaches import findings_for

        yield from findings_for(spending, budget, broken)
    for limit, usage in usages.items():
        if usage.uncertainty and limit not in broken:
            yield Finding(f"{limit} cannot be checked: {usage.uncertainty}", rule=_UNDECIDED)
