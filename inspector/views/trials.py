"""A change that is being tried, and the other plans that are offered beside it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

from inspector.base.errors import HloError
from inspector.planning.answers import best_plans, compared
from inspector.planning.change import Change, change_from
from inspector.planning.outcome import Outcome, Predictor
from inspector.views.sharding_sheet import Kind, Reading, Setting, reading_of, with_mesh
from inspector.views.topics.what_if import Difference, changed_collectives, mesh_text

_MOST_MESHES = 4
_MOST_PLANS = 5


class Offer(NamedTuple):
    """A row of the forecast."""

    name: str
    change: Change
    outcome: Outcome
    reason: str = ""


class Tried(NamedTuple):
    change: Change
    base: Outcome
    changed: Outcome
    readings: dict[Setting, Reading]
    collectives: Sequence[Difference]  # that come, go or change in size
    code: str
    caveats: Sequence[str]
    batch_growth: float


def tried(predictor: Predictor, settings: Iterable[Setting], change: Change) -> Tried:
    """Raises `HloError` with the cause if the change cannot work."""
    answer = compared(predictor, change)
    readings = {one: reading_of(predictor.model, one, change, answer.changed) for one in settings}
    collectives = changed_collectives(answer) if change else []
    batch = next((one for one in readings if one.kind is Kind.BATCH), None)
    growth = (
        int(readings[batch].text) / int(reading_of(predictor.model, batch, Change(), answer.base).text) if batch else 1
    )
    return Tried(change, answer.base, answer.changed, readings, collectives, answer.code, answer.caveats, growth)


def _reshaped(sizes: dict[str, int]) -> Iterator[dict[str, int]]:
    """Yields the meshes that trade devices between the outermost and the innermost axis, the nearest first."""
    names = [name for name, size in sizes.items() if size > 1]
    names = names if len(names) > 1 else list(sizes)
    if not 1 < len(names) <= len(sizes) or (len(sizes) > 2 and min(map(sizes.__getitem__, names)) == 1):
        return
    for power in range(1, max(sizes.values()).bit_length()):
        for giver, taker in ((names[-1], names[0]), (names[0], names[-1])):
            if sizes[giver] % 2**power == 0:
                yield sizes | {giver: sizes[giver] >> power, taker: sizes[taker] << power}


def other_meshes(predictor: Predictor, now: Tried, check: Callable[[], None]) -> list[Offer]:
    """Returns the change on other meshes of as many devices. `check` is called before each, and may raise."""
    offers = []
    for sizes in islice(_reshaped(dict(now.changed.mesh)), _MOST_MESHES):
        check()
        change = with_mesh(predictor.model, now.change, sizes)
        with suppress(HloError):
            offers.append(Offer("another mesh", change, predictor.outcome(change).lean()))
    return offers


def searched(predictor: Predictor, change: Change, devices: int, on_trial: Callable[[str], None]) -> list[Offer]:
    """Returns the best plans. They keep all of the change but its mesh and its arguments' shardings."""
    kept = replace(change, mesh={}, order=(), shard={}, resize={})
    found = best_plans(
        predictor.keeping(kept), devices, change.resize, None, _MOST_PLANS, lambda one: on_trial(one.title)
    )
    offers = []
    for number, plan in enumerate(found.plans, 1):
        keywords: dict[str, Any] = dict(plan.change)
        reason = f"Plan {number}, {plan.description} with {mesh_text(plan.mesh)}: {plan.reason}"
        offers.append(Offer(f"{number}. {plan.description}", change_from(**keywords), plan.lean(), reason))
    return offers
