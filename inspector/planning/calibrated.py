"""An outcome's timeline, stretched so that its kernels and its waits add up to the outcome's calibrated times."""

from bisect import bisect_right
from collections.abc import Callable, Mapping
from itertools import accumulate

from inspector.analysis.timing.schedule import Event, Run, nested
from inspector.analysis.timing.tasks import COMPUTE, MEMORY
from inspector.analysis.timing.timeline import Timeline
from inspector.planning.outcome import Outcome


def _stretched(run: Run, factor_of: Callable[[str], float], done: Mapping[int, Run]) -> Run:
    """Returns the run with each lane's time multiplied. `done` has its inner runs, stretched, by their old ids."""
    inner = [one for one in run.inner if one.repeats]
    pieces = [(one.start, one.seconds, factor_of(one.lane)) for one in run.kernels + run.waits]
    pieces += [
        (one.start, one.run.seconds * one.repeats, done[id(one.run)].seconds / one.run.seconds)
        for one in inner
        if one.run.seconds and not one.is_hidden
    ]
    pieces = sorted(pieces) or [(0.0, 0.0, 1.0)]
    starts = [start for start, _, _ in pieces]
    before = [0.0, *accumulate(seconds * factor for _, seconds, factor in pieces)]

    def moved(time: float) -> float:
        at = max(0, bisect_right(starts, time) - 1)
        return before[at] + (time - starts[at]) * pieces[at][2]

    def events(given: list[Event]) -> list[Event]:
        return [
            one._replace(start=moved(one.start), seconds=moved(one.start + one.seconds) - moved(one.start))
            for one in given
        ]

    inner = [one._replace(run=done[id(one.run)], start=moved(one.start)) for one in inner]
    return Run(run.region, before[-1], events(run.kernels), events(run.transfers), events(run.waits), inner)


def calibrated_timeline(outcome: Outcome) -> Timeline:
    """Returns the timeline of an outcome that has a chip."""
    assert outcome.working and outcome.working.prediction and outcome.parts
    prediction, parts = outcome.working.prediction, outcome.parts
    kernels = (parts.compute + parts.memory) / (prediction.parts.compute + prediction.parts.memory or 1)
    waits = sum(parts.waiting.values()) / (prediction.exposed or 1) or kernels
    done: dict[int, Run] = {}
    for one in reversed(list(nested(prediction.run))):  # inner runs first
        done[id(one.run)] = _stretched(one.run, lambda lane: kernels if lane in (COMPUTE, MEMORY) else waits, done)
    run = done[id(prediction.run)]
    return Timeline(run.seconds, False, run, outcome.working.variant.program.index)
