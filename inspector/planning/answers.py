"""The answers of `what-if` and `plan`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from inspector.analysis.cost.chip import Interconnect
from inspector.base.errors import HloError
from inspector.base.formatting import format_bytes, format_seconds, format_share, plural
from inspector.planning.change import Change, change_data, change_flags, combined
from inspector.planning.globs import as_globs
from inspector.planning.jax_code import jax_code
from inspector.planning.outcome import Outcome, Predictor
from inspector.planning.search import Search, Trial, largest_size
from inspector.planning.variant import changed_mesh

_MOST_OTHERS = 6
_LEAST_WAIT = 0.02  # of the step, to be worth a mention


@dataclass(frozen=True, kw_only=True)
class WhatIf:
    """What is predicted for a program as it is, and with a change."""

    base: Outcome
    changed: Outcome
    change: Mapping[str, object]  # as the keywords of `what_if`
    code: str  # in JAX
    caveats: list[str]


@dataclass(frozen=True, kw_only=True)
class Plan(Outcome):
    """A way to shard a program, with what is predicted for it."""

    description: str  # such as `FSDP and tensor parallel along model`
    reason: str
    change: Mapping[str, object]  # as the keywords of `what_if`
    code: str = field(repr=False)
    flags: list[str] = field(repr=False)  # of `what-if`


class Other(NamedTuple):
    """A plan that anyone might try, and that loses."""

    description: str
    mesh: Mapping[str, int]
    reason: str


class Largest(NamedTuple):
    description: str
    mesh: Mapping[str, int]
    size: int  # 0 if none fits


@dataclass(frozen=True, kw_only=True)
class Plans:
    """The result of a search for ways to shard a program."""

    plans: list[Plan]  # the fastest first among those that fit; if none does, the closest first
    others: list[Other]
    tried: int
    largest: int | None  # with `largest`, the size that `plans` have, or 0 if even the smallest does not fit
    largest_by_plan: list[Largest]
    checkpoint: Sequence[str] = ()  # with `largest`, what to checkpoint so that the size can be larger still
    largest_checkpointed: int | None = None  # that size
    caveats: list[str]


def _code(predictor: Predictor, change: Change) -> str:
    is_torus = bool(predictor.chip and predictor.chip.interconnect is Interconnect.TORUS)
    return jax_code(predictor.model, change, changed_mesh(predictor.model, change), is_torus)


def _caveats(predictor: Predictor, outcomes: list[Outcome]) -> list[str]:
    return list(dict.fromkeys([*(caveat for outcome in outcomes for caveat in outcome.caveats), *predictor.caveats]))


def compared(predictor: Predictor, change: Change) -> WhatIf:
    """Raises `HloError` with the cause if the change cannot work."""
    changed, base = predictor.outcome(change), predictor.outcome(Change())
    return WhatIf(
        base=base,
        changed=changed,
        change=change_data(change),
        code=_code(predictor, change),
        caveats=_caveats(predictor, [changed, base]),
    )


def _waiting(outcome: Outcome) -> float:
    return sum(outcome.parts.waiting.values()) if outcome.parts else 0.0


def _why_best(best: Outcome) -> str:
    assert best.parts and best.seconds is not None
    waits = [(axes, time) for axes, time in best.parts.waiting.items() if time > _LEAST_WAIT * best.seconds]
    if not waits:
        return "it hardly waits for collectives"
    axes, seconds = waits[0]
    return f"it waits longest for {axes}: {format_seconds(seconds)}, or {format_share(seconds / best.seconds)}"


def _reason(outcome: Outcome, best: Outcome) -> str:
    """Returns why it is the best, or why it is not."""
    if outcome.fit and not outcome.fits:
        capacity, arguments = outcome.fit.capacity_bytes, outcome.argument_bytes
        cause = f", and its arguments alone take {format_bytes(arguments)}" if 2 * arguments > capacity else ""
        limit = f"the chip's {format_bytes(capacity)}"
        over = f"past {limit}" if outcome.fits is False else f"too near {limit} to be sure that it fits"
        return f"it needs {format_bytes(outcome.needed_bytes)}, {over}{cause}"
    assert outcome.parts and best.parts and outcome.seconds is not None
    if outcome is best or not best.seconds:
        return _why_best(outcome)
    if outcome.seconds < (1 + _LEAST_WAIT / 2) * best.seconds:
        more = outcome.peak_bytes - best.peak_bytes
        return f"it is about as fast, with {format_bytes(abs(more))} {'more' if more > 0 else 'less'} memory"
    extra = _waiting(outcome) - _waiting(best)
    if 2 * extra > outcome.seconds - best.seconds:
        where = f"waiting, most of all for {next(iter(outcome.parts.waiting))}"
    else:
        extra = outcome.seconds - best.seconds - extra
        where = "in kernels" + (", as devices repeat work" if outcome.matmul_flops > 1.05 * best.matmul_flops else "")
    slower = outcome.seconds / best.seconds
    how = f"{format_share(slower - 1)} slower" if slower < 2 else f"{slower:.1f} times as slow"
    return f"it is {how}, with {format_seconds(extra)} more {where}"


def _others(trials: list[Trial], shown: list[Trial], best: Outcome) -> Iterator[Other]:
    """Yields the best of each kind of plan that is not shown, and the simplest mesh if it cannot work."""
    seen = {trial.description for trial in shown}
    sizes, weights = shown[0].strategy
    for trial in trials:
        is_reordered = sorted(trial.strategy.sizes) == sorted(sizes) and trial.strategy.weights is weights
        if trial not in shown and (trial.description not in seen or is_reordered):
            reason = _reason(trial.outcome, best) if trial.outcome else trial.refusal
            if trial.outcome or reason not in seen:
                yield Other(trial.description, dict(trial.strategy.sizes), reason)
            seen.update((trial.description, reason))


def _plan(predictor: Predictor, trial: Trial, best: Outcome) -> Plan:
    assert trial.outcome
    change = replace(trial.change, shard=as_globs(trial.change.shard, predictor.model.arguments))
    change = combined(predictor.kept, change)
    return Plan(
        **vars(trial.outcome.lean(partial(predictor.working, change))),
        description=trial.description + (", checkpointed" if change.checkpoint else ""),
        reason=_reason(trial.outcome, best),
        change=change_data(change),
        code=_code(predictor, change),
        flags=change_flags(change),
    )


def _searched(
    predictor: Predictor,
    devices: int | None,
    resize: Mapping[str, int],
    largest: str | None,
    top: int,
    on_trial: Callable[[Trial], None],
) -> Plans:
    if predictor.chip is None or not predictor.chip.memory_bytes:
        raise HloError("a plan needs a chip whose memory is known, such as h100")
    if largest in resize:
        raise HloError(f"the size {largest} cannot be both given and searched for")
    devices = devices or predictor.model.mesh.devices.size
    grown = largest_size(predictor, devices, resize, largest, on_trial) if largest else []
    if largest and grown:
        resize = {**resize, largest: grown[0].size or grown[0].unit}
    search = Search(predictor, devices, resize, on_trial)
    trials = search.trials([one.trial.strategy for one in grown])
    best = trials[0].outcome
    if best is None:
        raise HloError(f"no plan works on {plural(devices, 'device')}: {trials[0].refusal}")
    shown = [one for one in trials if one.outcome and (one.outcome.fits is not False or best.fits is False)][:top]
    plans = [_plan(predictor, trial, best) for trial in shown]
    return Plans(
        plans=plans,
        others=sorted(_others(trials, shown, best), key=lambda other: len(other.mesh))[:_MOST_OTHERS],
        tried=sum(bool(trial.outcome) for trial in trials),
        largest=grown[0].size if grown else None,
        largest_by_plan=[Largest(trial.description, dict(trial.strategy.sizes), size) for trial, size, _ in grown],
        caveats=_caveats(predictor, [*plans]),
    )


def best_plans(
    predictor: Predictor,
    devices: int | None,
    resize: Mapping[str, int],
    largest: str | None,
    top: int,
    on_trial: Callable[[Trial], None] = lambda trial: None,
) -> Plans:
    """Checkpoints layers only if no plan surely fits otherwise. Raises `HloError` with the cause if none can work."""
    answer = _searched(predictor, devices, resize, largest, top, on_trial)
    best = answer.plans[0]
    lean = predictor.with_checkpoints() if largest or not best.fits else None
    if lean is None:
        return answer
    if largest and answer.largest:
        grown = largest_size(lean, best.devices, resize, largest, on_trial)
        if grown and grown[0].size > answer.largest:
            return replace(answer, checkpoint=lean.kept.checkpoint, largest_checkpointed=grown[0].size)
        return answer
    other = _searched(lean, devices, resize, largest, top, on_trial)
    if other.plans[0].fits or (best.fits is False and other.plans[0].needed_bytes < best.needed_bytes):
        return replace(other, tried=answer.tried + other.tried)
    return answer
