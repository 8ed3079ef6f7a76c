"""Outputs are lent to temporaries as a plain search would lend them."""

import random

import pytest

from inspector.analysis.memory.reservation import Span, _not_lent


def searched(temporaries, outputs):
    outputs = sorted(((size, list(uses)) for size, uses in outputs), key=lambda output: output[0])
    for span in temporaries:
        for size, uses in outputs:
            if size >= span.bytes and all(use.end < span.start or span.end < use.start for use in uses):
                uses.append(span)
                break
        else:
            yield span


@pytest.mark.parametrize("steps", [1, 2, 7, 16, 37])
def test_each_temporary_takes_the_smallest_output_that_is_idle_for_its_whole_life(steps):
    chance = random.Random(steps)

    def span():
        start = chance.randrange(steps)
        return Span(chance.randrange(1, 9), start, min(steps - 1, start + chance.choice([0, 1, 3, steps])), [])

    for _ in range(20):
        outputs = [(chance.randrange(1, 8), [span() for _ in range(chance.randrange(3))]) for _ in range(6)]
        temporaries = [span() for _ in range(30)]
        assert list(_not_lent(temporaries, outputs, steps)) == list(searched(temporaries, outputs))
