"""The savings of the rules about wasted arithmetic and memory. What each one reports is in `rules/`."""

import pytest
from helpers import text_of

import inspector
from inspector.verify.engine import register_advice
from inspector.verify.registry import RULES

register_advice()

MIB = 1 << 20
RAGGED = text_of("""rows = bf16[4096,512] parameter(0)  w = bf16[8,512,512] parameter(1)  sizes = s32[8] parameter(2)
    ROOT y = bf16[4096,512] ragged-dot(rows, w, sizes), lhs_contracting_dims={1}, rhs_contracting_dims={1},
      lhs_ragged_dims={0}, rhs_group_dims={0}""")

pytestmark = pytest.mark.filterwarnings("ignore:the rule large-copy could not be checked:inspector.HloWarning")


def advised(rule, text=None, **options):
    module = inspector.parse(text or RULES[rule].example)
    return [one for one in inspector.advise(module, **options) if one.rule == rule]


def test_a_masked_matmul_saves_all_but_one_groups_flops_and_rows():
    (advice,) = advised("dense-ragged-dot")
    assert (advice.saves.matmul_flops, advice.saves.peak_bytes) == (7 * 2 * 4096 * 512 * 512, 56 * MIB)


def test_before_compiling_a_ragged_dot_is_dense_on_a_gpu_alone(cli, saved):
    (advice,) = advised("dense-ragged-dot", RAGGED, chip="h100")
    assert advice.saves.matmul_flops == 7 * 2 * 4096 * 512 * 512
    assert advised("dense-ragged-dot", RAGGED, chip="tpu-v5e") == []
    assert "dense-ragged-dot" in cli("advise", saved(RAGGED), "--format", "json").data["unchecked"]


def test_summing_in_the_matmul_saves_all_but_one_examples_gradient():
    (advice,) = advised("per-example-gradient")
    assert advice.saves.peak_bytes == 255 * MIB
    assert "jax.grad outside jax.vmap" in advice.help


def test_clipped_gradients_are_taken_in_pieces():
    norms = "norms = f32[256] reduce(each, zero), dimensions={1,2}, to_apply=sum\n  all ="
    text = RULES["per-example-gradient"].example.replace("ROOT all =", norms).replace("256", "65536")
    text = text.rstrip().removesuffix("}") + "ROOT both = (f32[512,512], f32[65536]) tuple(all, norms) }"
    (advice,) = advised("per-example-gradient", text)
    assert advice.trades_time
    assert advice.saves.peak_bytes == 56 << 30


@pytest.mark.parametrize("rule", ["promoted-matmul", "widened-fp8"])
def test_a_narrower_matmul_saves_time_and_no_flops(rule):
    (advice,) = advised(rule, chip="h100")
    assert advice.saves.seconds > 0
    assert advice.saves.matmul_flops == 0


def test_fp8_is_not_asked_of_a_chip_without_it():
    assert advised("widened-fp8", chip="a100") == []


@pytest.mark.parametrize(
    ("trips", "shape", "file", "is_reported"),
    [
        (60, "f32[64]", "model.py", True),
        (60, "f32[]", "model.py", True),
        (12, "f32[64]", "model.py", False),
        (60, "u32[64]", "model.py", False),
        (60, "f32[]", "/env/site-packages/solver/steps.py", False),
    ],
)
def test_only_a_long_loop_that_the_user_can_roll_up_is_reported(trips, shape, file, is_reported):
    where = f'metadata={{source_file="{file}" source_line=7}}'
    body = "\n".join(f"x{trip + 1} = {shape} add(x{trip}, x{trip}), {where}" for trip in range(trips))
    found = advised("unrolled-loop", text_of(f"x0 = {shape} parameter(0)\n{body}"))
    assert [one.source for one in found] == ([f"{file}:7"] if is_reported else [])
