"""Broken limits, with one finding for all that have the same cause."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from inspector.advice.ranking import all_advice_of
from inspector.advice.registry import Advice
from inspector.base.formatting import format_bytes, format_flops, format_seconds, plural
from inspector.chips.choice import chip_for
from inspector.ir.module import Instruction
from inspector.verify.budget.culprits import Culprit, costliest_lines, likely_culprits
from inspector.verify.budget.file_format import Budget, Limit
from inspector.verify.budget.usage import Spending, Usage
from inspector.verify.registry import Finding, Findings

_MAX_SHOWN = 5
_ON_SHARDING = ("lost-sharding", "sharded-scan", "forced-reshard", "unshardable-op")
_TELLING_ADVICE = {  # the rules whose findings raise each kind of figure
    "collectives": (*_ON_SHARDING, "reduce-in-loop", "invariant-collective", "wide-collective"),
    "compute": ("dense-ragged-dot",),
    "memory": (*_ON_SHARDING, "replicated-array", "missed-donation", "large-copy", "tile-padding"),
    "donation": ("missed-donation",),
}


class Breach(NamedTuple):
    limit: Limit
    usage: Usage
    culprits: list[Culprit]  # likeliest first


def _telling(limit: Limit, advice: Sequence[Advice]) -> list[Advice]:
    return [one for one in advice if one.rule in _TELLING_ADVICE.get(limit.key[0], ())]


def _advice_on(breach: Breach, advice: Sequence[Advice]) -> Advice | None:
    """Returns the advice that is about the likeliest culprit, or that explains it."""
    if not breach.culprits:
        return None
    inst = breach.culprits[0].inst
    if breach.limit.key[0] == "donation":
        return next(iter(_telling(breach.limit, advice)), None)
    return next((one for one in _telling(breach.limit, advice) if inst in (*one.instructions, *one.explains)), None)


def _accounts_for(advice: Advice, breach: Breach) -> bool:
    """Whether its fix saves most of what a limit on flops, memory or time is broken by."""
    saves = advice.saves
    figures = {"compute": saves.matmul_flops, "memory": saves.peak_bytes, "time": (saves.seconds or 0) * 1e9}
    return 2 * (figures.get(breach.limit.key[0]) or 0) >= breach.usage.amount - breach.limit.maximum


def _by_cause(breaches: list[Breach], advice: Sequence[Advice]) -> list[tuple[Advice | None, list[Breach]]]:
    """Returns the breaches of each cause, with the advice on it if there is any.

    Advice that a good module gets too would often save as much as a limit is broken by. So a saving ties a limit
    only to advice that the culprit of another limit points to.
    """
    pointed_at = [_advice_on(breach, advice) for breach in breaches]
    suspects = {id(one): one for one in pointed_at if one}
    groups: dict[Hashable, list[Breach]] = {}
    for breach, own in zip(breaches, pointed_at):
        key: Hashable = id(own) if own else next((n for n, one in suspects.items() if _accounts_for(one, breach)), None)
        if key is None:
            first = breach.culprits[0] if breach.culprits else None
            key = breach.limit.key[0], first and (first.reason or first.inst)
        groups.setdefault(key, []).append(breach)
    return [(suspects.get(key) if isinstance(key, int) else None, group) for key, group in groups.items()]


def _formatted(amount: int, limit: Limit) -> str:
    if limit.is_count:
        return f"{amount:,}"
    if limit.is_time:
        return format_seconds(amount / 1e9)
    return format_bytes(amount) if limit.is_size else format_flops(amount)


def _amount(breach: Breach) -> str:
    return ("at least " if breach.usage.uncertainty else "") + _formatted(breach.usage.amount, breach.limit)


def _message(first: Breach, others: list[Breach]) -> str:
    limit, usage, _ = first
    excess = _formatted(usage.amount - limit.maximum, limit)
    message = f"{limit} is {_amount(first)}, over the budget of {_formatted(limit.maximum, limit)} by {excess}"
    each = [f"{one.limit} is {_amount(one)} against {_formatted(one.limit.maximum, one.limit)}" for one in others]
    if others:
        message += f"; the same cause breaks {plural(len(others), 'more limit')}: {', '.join(each)}"
    return message


def _finding(spending: Spending, advice: Advice | None, breaches: list[Breach]) -> Finding:
    first = next((one for one in breaches if one.limit.is_size), breaches[0])
    limit, usage, culprits = first
    message = _message(first, [one for one in breaches if one is not first])
    fix = f"{advice.message}; {advice.help}" if advice else ""
    help = "; ".join(filter(None, [fix, spending.caveat(limit)]))
    if spending.is_predicted and limit.key[0] != "donation":
        lines = costliest_lines(spending.index, usage)[:_MAX_SHOWN]
        most = ", ".join(f"{line} ({_formatted(share, limit)})" for line, share in lines)
        return Finding(message, help=help + (most and f"; most comes from {most}"))
    labelled: list[tuple[str, Instruction]] = []
    for at, culprit in enumerate(culprits[:_MAX_SHOWN]):
        reason = culprit.reason
        if at and advice and reason == culprits[0].reason == advice.message:  # a long sentence is said once
            reason = f"also {advice.rule}"
        labelled.append((", ".join(filter(None, [_formatted(culprit.share, limit), reason])), culprit.inst))
    return Finding(
        message,
        help=help or "fix the program, or raise the limit",
        at=culprits[0].inst,
        related=labelled[1:] if limit.is_count and not culprits[0].reason else labelled,
    )


def findings_for(spending: Spending, budget: Budget, broken: Mapping[Limit, Usage]) -> Findings:
    """Yields a finding for each cause of the broken limits."""
    index, mesh = spending.index, budget.mesh
    advice = all_advice_of(index, budget.chip and chip_for(index, budget.chip), mesh)
    breaches = []
    for limit, usage in broken.items():
        telling = reversed(_telling(limit, advice))
        advised = {inst: one.message for one in telling for inst in (*one.explains, *one.instructions)}
        if spending.is_predicted and limit.key[0] != "donation":  # its instructions are in another file
            shares = sorted(usage.shares, key=lambda one: (one[1] not in advised, -one[0]))
            culprits = [Culprit(inst, share, "") for share, inst in shares]
        else:
            culprits = likely_culprits(index.compiled or index, mesh, limit, usage, advised)
        breaches.append(Breach(limit, usage, culprits))
    for cause, group in _by_cause(breaches, advice):
        yield _finding(spending, cause, group)
