"""A quick form of `benchmarks/fuzz.py`."""

import random

import pytest
from damaging_protos import damaged_proto, seed_protos
from exercising import damaged, exercise, seed_texts
from hypothesis import given, settings, strategies as st

SEED_TEXTS = seed_texts()
SEED_PROTOS = seed_protos()

pytestmark = pytest.mark.filterwarnings("ignore::inspector.HloWarning")  # damaged input earns many


@settings(max_examples=160)
@given(number=st.integers(0, len(SEED_TEXTS) - 1), edits=st.integers(1, 3), seed=st.integers(0, 2**32))
def test_damaged_text_never_breaks_anything(number, edits, seed):
    rng = random.Random(seed)  # the edits have to fall evenly over the text, which hypothesis's own draws do not
    text = SEED_TEXTS[number]
    for _ in range(edits):
        text = damaged(rng, text)
    exercise(text.encode())


@settings(max_examples=40)
@given(number=st.integers(0, len(SEED_PROTOS) - 1), seed=st.integers(0, 2**32))
def test_a_damaged_proto_or_profile_never_breaks_anything(number, seed):
    rng = random.Random(seed)
    exercise(damaged_proto(rng, damaged_proto(rng, SEED_PROTOS[number])))
