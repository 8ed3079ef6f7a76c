"""What advice saves, the order that it comes in, and what is left out."""

import pytest
from helpers import ROOT, module_of, text_of

import inspector

pytestmark = pytest.mark.filterwarnings("ignore::inspector.HloWarning")

MIB = 1 << 20
FAULTY, FIXED = (ROOT / "sample_modules" / name for name in ("tiny_lm", "tiny_lm_fixed"))

# The cache is copied in a blink beside the matmul.
SMALL_COPY = text_of(
    "cache = f32[4096,2048]{1,0} parameter(0)  moved = f32[4096,2048]{0,1} copy(cache)"
    "  image = f32[1,512,512,16] constant({...})  kernel = f32[127,127,16,16] constant({...})"
    "  slow = f32[1,512,512,16] convolution(image, kernel), window={size=127x127 pad=63_63x63_63},"
    " dim_labels=b01f_01io->b01f"
    '  ROOT y = f32[8] custom-call(moved, slow), custom_call_target="attend"',
    "is_scheduled=true",
)


@pytest.fixture(scope="module")
def advice():
    return inspector.advise(inspector.load(FAULTY), chip="h100")


def test_the_saving_is_that_of_the_fixed_twin(advice):
    now, fixed = (inspector.cost(inspector.load(path), chip="h100") for path in (FAULTY, FIXED))
    saves = advice[0].saves
    assert isinstance(saves, inspector.Saving)
    assert saves.matmul_flops == pytest.approx(now.matmul_flops - fixed.matmul_flops, rel=0.01)
    assert saves.bytes_sent == pytest.approx(now.bytes_sent - fixed.bytes_sent, rel=0.3)
    assert saves.seconds == pytest.approx(now.seconds.predicted - fixed.seconds.predicted, rel=0.3)


def test_the_largest_share_comes_first_and_no_instruction_is_blamed_twice(advice):
    assert [one.rule for one in advice] == ["forced-reshard", "unfused-attention", "exposed-collective"]
    shares = [max(one.step_share, one.peak_share or 0) for one in advice]
    assert shares == sorted(shares, reverse=True)
    blamed = [inst for one in advice for inst in one.instructions]
    assert len(blamed) == len(set(blamed))


def test_what_saves_little_is_given_only_when_asked_for(cli, saved):
    flags = [saved(SMALL_COPY), "--chip", "h100", "--ignore", "large-constant"]
    assert "Nothing large to change. `advise --all` lists 1 smaller thing" in cli("advise", *flags).out
    (found,) = cli("advise", *flags, "--all", "--format", "json").data["advice"]
    assert found["rule"] == "large-copy" and 0 < found["step_share"] < 0.02


def test_python_gives_minor_advice_last_and_keeps_savings_of_other_kinds():
    def rules(**options):
        return [one.rule for one in inspector.advise(inspector.parse(SMALL_COPY), chip="h100", **options)]

    assert set(rules()) == {"large-constant"}
    assert rules(with_minor=True) == [*rules(), "large-copy"]


def test_with_no_chip_copies_that_take_most_of_the_step_outrank_a_donation():
    module = module_of(
        "cache = f32[4096,2048]{1,0} parameter(0)  state = f32[2048,1024] parameter(1)"
        "  moved = f32[4096,2048]{0,1} copy(cache)  new = f32[2048,1024] negate(state)"
        '  y = f32[8] custom-call(moved), custom_call_target="attend"  ROOT r = (f32[2048,1024], f32[8]) tuple(new, y)',
        "is_scheduled=true",
    )
    assert [one.rule for one in inspector.advise(module)] == ["large-copy", "missed-donation"]


def test_a_pytree_is_one_glob_even_if_its_name_begins_another(cli, saved):
    path = saved(
        text_of(
            'a = f32[2048,1024] parameter(0), metadata={op_name="state.a"}'
            '  b = f32[1024,1024] parameter(1), metadata={op_name="state.b"}'
            '  c = f32[8] parameter(2), metadata={op_name="stateless"}'
            "  x = f32[2048,1024] negate(a)  y = f32[1024,1024] negate(b)"
            "  ROOT r = (f32[2048,1024], f32[1024,1024]) tuple(x, y)"
        )
    )
    assert "try: what-if --donate 'state.*'\n" in cli("advise", path).out
    (found,) = inspector.advise(inspector.load(path))
    tried = inspector.what_if(path, donate=found.change.donate)
    assert found.saves.peak_bytes == tried.base.peak_bytes - tried.changed.peak_bytes == 12 * MIB


def test_limits_that_one_cause_breaks_make_one_diagnostic(cli):
    cli("summary", FIXED, "--write-budget", "budget.toml")
    result = cli("verify", FAULTY, "--budget", "budget.toml", "--format", "json")
    (found,) = [one for file in result.data["files"] for one in file["diagnostics"]]
    assert result.status == 1
    assert all(key in found["message"] for key in ("all-gather.bytes", "compute.matmul_flops", "memory.peak_bytes"))
    assert "the sharding constraint at tiny_lm.py:52" in found["help"]


def test_limits_with_other_causes_stay_apart(cli, saved):
    budget = saved("collectives.all-gather.count = 0\ndonation.missed_bytes = 0\n", "budget.toml")
    result = cli("verify", ROOT / "sample_modules/train_step.hlo", "--budget", budget, "--format", "json")
    keys = [one["message"].split()[0] for one in result.data["files"][0]["diagnostics"]]
    assert sorted(keys) == ["collectives.all-gather.count", "donation.missed_bytes"]


def test_a_budget_gives_the_advice_on_several_culprits_once():
    arguments = "  ".join(f"x{n} = f32[1024,1024] parameter({n})  y{n} = f32[1024,1024] negate(x{n})" for n in range(3))
    results = ", ".join(["f32[1024,1024]"] * 3)
    module = inspector.parse(text_of(f"{arguments}  ROOT out = ({results}) tuple(y0, y1, y2)", "is_scheduled=true"))
    (error,) = inspector.verify_module(module, budget={"donation": {"missed_bytes": 0}})
    first, *others = (one.message for one in error.related)
    assert "are not donated" in first and others == ["4 MiB, also missed-donation"] * 2
