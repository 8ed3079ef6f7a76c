"""Searches meshes and strategies for the fastest plans that fit, and for the largest size that any can hold."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import permutations
from math import gcd, inf, isclose, lcm, prod
from typing import NamedTuple

from inspector.analysis.cost.fit import surely_fitting_bytes
from inspector.base.errors import HloError
from inspector.base.gc_policy import collect_newest
from inspector.planning.change import Change
from inspector.planning.lost_batch import pins_for
from inspector.planning.outcome import Outcome, Predictor
from inspector.planning.resizing import sizes_named, sizes_of
from inspector.planning.roles import roles_of
from inspector.planning.strategies import Strategies, Strategy, Weights

_MOST_PREDICTIONS = 32  # together they take about as long as one compile
_BEST_EXPANDED = 2  # the search ends once the neighbours of this many best plans have been tried
_ROUND_LENGTH = 128  # a length other than the batch grows in multiples of it, if it is one now
_MOST_GROWTH = 1 << 31  # past it, the size takes no memory to speak of
_FAR = 8  # times the size that the module has
_SAME = 0.002  # figures that differ by less are no reason to change a sharding
_USUAL = (Weights.AS_WRITTEN, Weights.FSDP, Weights.ZERO_1, Weights.REPLICATED)


class Trial(NamedTuple):
    strategy: Strategy
    description: str
    change: Change
    outcome: Outcome | None
    refusal: str = ""  # why there is no outcome

    @property
    def title(self) -> str:
        return ", ".join([self.description, *(f"{name}={size}" for name, size in self.strategy.sizes)])

    @property
    def rank(self) -> tuple[int, float, int]:
        """Orders those that fit by time, then those that may, and then the others by how close they come."""
        outcome = self.outcome
        if outcome is None:
            return 3, 0, 0
        if outcome.fits is False:
            return 2, outcome.needed_bytes, 0
        return int(outcome.fits is None), outcome.seconds or 0, outcome.needed_bytes


class Grown(NamedTuple):
    trial: Trial
    size: int  # the largest that fits, or 0
    unit: int  # of which it is a multiple


def _prime_factors(number: int) -> Iterator[int]:
    factor = 2
    while number > 1:
        factor = number if factor * factor > number else factor
        if number % factor == 0:
            yield factor
        while number % factor == 0:
            number //= factor
        factor += 1


class Search:
    """Starts from the usual plans, and then tries the neighbours of the best until none is better."""

    def __init__(
        self, predictor: Predictor, devices: int, resize: Mapping[str, int], on_trial: Callable[[Trial], None]
    ) -> None:
        assert predictor.chip
        self._predictor = predictor
        self._model = predictor.model
        self._devices = devices
        self._node = predictor.chip.chips_per_node * predictor.chip.devices_per_chip
        self._on_trial = on_trial
        self.strategies = Strategies(self._model, resize)
        self._tried: dict[Strategy, str] = {}  # the text of the change that each came to
        self._by_change: dict[str, Trial] = {}
        self._predictions = 0
        self._may_pin = True

    def _strategy(self, sizes: Mapping[str, int], weights: Weights) -> Strategy:
        """Returns the strategy with the axes that split the batch outermost, since the others are more talkative."""
        return Strategy(tuple((name, sizes[name]) for name in self.strategies.axes if sizes.get(name, 1) > 1), weights)

    def _predicted(self, strategy: Strategy) -> Trial:
        """Returns the trial with its working, unless an earlier strategy came to the same change."""
        change, description = self.strategies.change(strategy), self.strategies.description(strategy)
        if known := self._by_change.get(repr(change)):
            is_plain = strategy.weights is Weights.REPLICATED and len(strategy.sizes) == 1 and change.mesh
            if known.strategy.weights is Weights.AS_WRITTEN and (change.shard or is_plain):  # the usual name says more
                self._by_change[repr(change)] = known._replace(description=description)
            return self._by_change[repr(change)]
        try:
            trial = Trial(strategy, description, change, self._predictor.outcome(change))
        except HloError as error:
            trial = Trial(strategy, description, change, None, str(error))
        else:
            self._predictions += 1
            self._on_trial(trial)
        self._by_change[repr(change)] = trial._replace(outcome=trial.outcome and trial.outcome.lean())
        return trial

    def _with_constraints(self, strategy: Strategy, outcome: Outcome) -> Trial:
        """Pins the batch where sharded weights would make it whole, and keeps the pins that pay for all later plans."""

        def pinned_at(lines: list[str]) -> Trial:
            self.strategies.pinned = lines
            return self._predicted(strategy)

        parts = self.strategies.batch_devices(strategy)
        return pinned_at(pins_for(self._model, outcome, parts, lambda lines: pinned_at(lines).outcome).lines)

    def _attempt(self, strategy: Strategy) -> None:
        if strategy not in self._tried:
            trial = self._predicted(strategy)
            if self._may_pin and trial.outcome and trial.outcome.working:
                if strategy.weights is not Weights.REPLICATED and self.strategies.batch_devices(strategy) > 1:
                    trial = self._with_constraints(strategy, trial.outcome)
                    self._may_pin = strategy.weights is not Weights.FSDP and not self.strategies.pinned
            self._tried[strategy] = repr(trial.change)
            collect_newest()

    def _starts(self) -> Iterator[dict[str, int]]:
        """Yields the meshes that anyone would try: all on the batch, the user's own scaled up, and a node each."""
        first, *others = self.strategies.axes
        devices = self._devices
        yield {first: devices}
        own = {axis.name: axis.size for axis in self._model.mesh.axes if axis.name in others}
        if devices % prod(own.values()) == 0:
            yield {first: devices // prod(own.values()), **own}
        for name in others:
            for size in (gcd(devices, self._node), devices):
                yield {first: devices // size, name: size}

    def _neighbours(self, strategy: Strategy) -> Iterator[Strategy]:
        if strategy.weights is Weights.HYBRID:
            return
        yield from (strategy._replace(weights=weights) for weights in _USUAL)
        sizes = dict(strategy.sizes)
        for giver, taker in permutations(self.strategies.axes, 2):
            for factor in _prime_factors(sizes.get(giver, 1)):
                moved = {giver: sizes[giver] // factor, taker: sizes.get(taker, 1) * factor}
                yield self._strategy(sizes | moved, strategy.weights)
        for last in strategy.sizes[:-1] if self._devices > self._node else ():
            yield strategy._replace(sizes=(*(axis for axis in strategy.sizes if axis != last), last))

    def _is_needless(self, trial: Trial) -> bool:
        """Whether the user's own shardings do as well on the same mesh."""
        own = self._by_change.get(self._tried.get(trial.strategy._replace(weights=Weights.AS_WRITTEN), ""))
        if own is None or own is trial or own.outcome is None or trial.outcome is None:
            return False
        pairs = (
            (own.outcome.seconds or 0, trial.outcome.seconds or 0),
            (own.outcome.peak_bytes, trial.outcome.peak_bytes),
        )
        return own.outcome.fits == trial.outcome.fits and all(isclose(*pair, rel_tol=_SAME) for pair in pairs)

    def _ranked(self) -> list[Trial]:
        distinct = map(self._by_change.__getitem__, dict.fromkeys(self._tried.values()))
        return sorted((trial for trial in distinct if not self._is_needless(trial)), key=lambda one: one.rank)

    def trials(self, also: Iterable[Strategy] = ()) -> list[Trial]:
        """Returns all that were tried, the best first."""
        for number, sizes in enumerate(self._starts()):
            for weights in _USUAL[: 2 if number else None]:
                self._attempt(self._strategy(sizes, weights))
        if hybrid := self.strategies.hybrid(self._devices, self._node):
            self._attempt(hybrid)
        for known in also:
            self._attempt(known)
        expanded: set[Strategy] = set()
        while self._predictions < _MOST_PREDICTIONS:
            ranked = [trial.strategy for trial in self._ranked() if trial.outcome][:_BEST_EXPANDED] or [*self._tried]
            strategy = next((one for one in ranked if one not in expanded), None)
            if strategy is None:
                break
            expanded.add(strategy)
            for neighbour in self._neighbours(strategy):
                self._attempt(neighbour)
        return self._ranked()


def _largest_for(predictor: Predictor, trial: Trial, name: str, unit: int, on_trial: Callable[[Trial], None]) -> int:
    """Returns the largest multiple of `unit` at which the plan fits, or 0. Memory grows almost in a straight line."""
    assert predictor.chip and trial.outcome
    peaks: dict[int, int] = {}
    low, high = 0, inf  # in units: one that fits, and one that does not
    count = max(1, trial.change.resize[name] // unit)
    while high - low > 1 and low < _MOST_GROWTH:
        change = replace(trial.change, resize={**trial.change.resize, name: count * unit})
        try:
            outcome = predictor.outcome(change)
        except HloError:
            break
        on_trial(trial._replace(change=change, outcome=outcome))
        collect_newest()
        peaks[count] = outcome.needed_bytes
        low, high = (count, high) if outcome.fits else (low, count)
        guess = 2.0 * low if high == inf else (low + high) / 2
        if len(peaks) > 1 and len(peaks) % 6:
            (near, near_peak), (far, far_peak) = list(peaks.items())[-2:]
            if (slope := (far_peak - near_peak) / (far - near)) > 0:
                guess = far + (surely_fitting_bytes(predictor.chip) - far_peak) / slope
        count = int(min(max(guess, low + 1), high - 1, _MOST_GROWTH))
    return low * unit


def largest_size(
    predictor: Predictor, devices: int, resize: Mapping[str, int], name: str, on_trial: Callable[[Trial], None]
) -> list[Grown]:
    """Returns the most promising plans, each with the largest length of the named size that fits, the largest first."""
    sizes, named = sizes_of(predictor.model.index), sizes_named(predictor.model, name)
    old = max(sizes.old[size] for size in named)
    is_batch = roles_of(predictor.model.index).batch in {sizes.major.get(size, size) for size in named}
    step = devices if is_batch else lcm(devices, gcd(old, _ROUND_LENGTH))

    def grown_from(length: int, count: int) -> Iterator[Grown]:
        """Yields the fastest plan at about that length, and that many of the leanest."""
        search = Search(predictor, devices, {**resize, name: -(-length // step) * step}, on_trial)
        trials = [trial for trial in search.trials() if trial.outcome]
        leanest = sorted(trials, key=lambda trial: trial.outcome.needed_bytes if trial.outcome else 0)
        for trial in {id(trial): trial for trial in (*trials[:1], *leanest[:count])}.values():
            if trial.strategy not in found:
                unit = search.strategies.batch_devices(trial.strategy) if is_batch else step
                yield Grown(trial, _largest_for(predictor, trial, name, unit, on_trial), unit)

    found: dict[Strategy, Grown] = {}
    found |= {one.trial.strategy: one for one in grown_from(old, 2)}
    most = max((one.size for one in found.values()), default=0)
    if most > _FAR * old:  # activations have come to outweigh the weights, so other plans may be leaner
        found |= {one.trial.strategy: one for one in grown_from(most, 1)}
    return sorted(found.values(), key=lambda one: (-one.size, one.unit))
