"""A quick, seeded form of `benchmarks/fuzz.py`."""

import random

import pytest
from exercising import damaged, exercise, seed_texts

SEEDS = seed_texts()


@pytest.mark.parametrize("seed", range(10))
def test_damaged_text_never_breaks_anything(seed):
    rng = random.Random(seed)
    for _ in range(60):
        text = rng.choice(SEEDS)
        for _ in range(rng.randint(1, 3)):
            text = damaged(rng, text)
        exercise(text.encode())
