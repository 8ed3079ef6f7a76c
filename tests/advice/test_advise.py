"""`advise`, `verify --select` and the summary's advice. Each rule has its own fixture in `rules/`."""

import shutil
import subprocess
import sys

import pytest
from helpers import ROOT, sample

import inspector

MIB = 1 << 20
SLOW = """HloModule m
body {
  state = (s32[], f32[8]) parameter(0)
  i = s32[] get-tuple-element(state), index=0
  x = f32[8] get-tuple-element(state), index=1
  print = () custom-call(i), custom_call_target="xla_ffi_python_cpu_callback", custom_call_has_side_effect=true,
    metadata={op_name="jit(f)/debug_print" source_file="/work/loop.py" source_line=9}
  one = s32[] constant(1)
  next = s32[] add(i, one)
  ROOT again = (s32[], f32[8]) tuple(next, x)
}
condition {
  state = (s32[], f32[8]) parameter(0)
  i = s32[] get-tuple-element(state), index=0
  trips = s32[] constant(100)
  ROOT more = pred[] compare(i, trips), direction=LT
}
ENTRY main {
  weights = f32[4096,4096] parameter(0), metadata={op_name="weights"}
  moments = f32[2048,4096] parameter(1), metadata={op_name="moments"}
  x = f32[8] parameter(2), metadata={op_name="x"}
  zero = s32[] constant(0)
  start = (s32[], f32[8]) tuple(zero, x)
  loop = (s32[], f32[8]) while(start), condition=condition, body=body
  new_moments = f32[2048,4096] negate(moments)
  new_weights = f32[4096,4096] negate(weights)
  ROOT result = (f32[2048,4096], f32[4096,4096], (s32[], f32[8])) tuple(new_moments, new_weights, loop)
}
"""


def test_known_savings_come_first_and_undonated_arguments_are_one_entry(cli, saved):
    advice = cli("advise", saved(SLOW), "--format", "json").data["advice"]
    assert [(one["rule"], one["bytes"], one["instruction"], one["source"]) for one in advice] == [
        ("missed-donation", 96 * MIB, "weights", None),
        ("host-callback", 400, "print", "/work/loop.py:9"),
    ]


def test_an_entry_says_what_happens_where_and_what_to_change(cli, saved):
    result = cli("advise", saved(SLOW))
    assert result.status == 0
    assert "host-callback · 400 B · loop.py:9" in result.out
    assert "weights, moments (96 MiB) are not donated" in result.out
    assert "change: Pass donate_argnames=('weights', 'moments')" in result.out


def test_the_summary_ends_with_advice(cli, saved):
    assert cli("summary", saved(SLOW)).out.split("\n\n")[-1].startswith("advice\nmissed-donation")


def test_verify_is_silent_unless_a_rule_is_selected_and_then_only_warns(cli, saved):
    def found(*flags):
        result = cli("verify", saved(SLOW), "--format", "json", *flags)
        return result.status, [(d["rule"], d["severity"]) for d in result.data["files"][0]["diagnostics"]]

    assert found("--deny-warnings") == (0, [])
    assert found("--select", "host-callback") == (0, [("host-callback", "warning")])
    assert found("--select", "performance", "--ignore", "host-callback", "--deny-warnings") == (
        1,
        [("not-checked", "warning"), ("missed-donation", "warning")],
    )


@pytest.mark.filterwarnings("ignore:the rule large-copy could not be checked:inspector.HloWarning")
def test_python_gives_the_same_and_takes_ignore():
    module = inspector.parse(SLOW)
    assert [one.bytes for one in inspector.advise(module, ignore=["host-callback"])] == [96 * MIB]
    assert [d.rule for d in inspector.verify_module(module, select=["host-callback"])] == ["host-callback"]
    with pytest.raises(inspector.HloError, match="did you mean large-copy"):
        inspector.advise(module, ignore=["large-cpy"])


def test_a_module_with_errors_gets_no_advice_but_the_reason(cli):
    result = cli("advise", sample("broken_cycle"))
    assert result.status == 2
    assert "Advice needs a module without errors" in result.err


def test_a_selected_rule_does_not_pass_on_a_module_whose_errors_are_ignored(cli):
    flags = ["--ignore", "cycle", "--select", "large-copy", "--deny-warnings"]
    result = cli("verify", sample("broken_cycle"), *flags)
    assert result.status == 1
    assert "could not be checked" in result.out


def test_verify_does_not_import_the_advice():
    program = "import sys; from inspector.cli.main import run; run(sys.argv[1:]); print(*sys.modules)"
    out = subprocess.check_output([sys.executable, "-c", program, "verify", sample("train_step")], text=True)
    assert "inspector.verify.engine" in out
    assert "inspector.advice" not in out


def test_the_flax_sample_is_blamed_on_its_constraint_and_its_fixed_twin_is_clean():
    lines = (ROOT / "sample_modules/tiny_lm.py").read_text().splitlines()
    options = {"chip": "h100", "ignore": ["exposed-collective", "unfused-attention"]}
    (advice,) = inspector.advise(inspector.load(ROOT / "sample_modules/tiny_lm"), **options)
    assert advice.rule == "forced-reshard"
    assert "with_sharding_constraint(hidden" in lines[int(advice.source.rpartition(":")[2]) - 1]
    assert inspector.advise(inspector.load(ROOT / "sample_modules/tiny_lm_fixed"), **options) == []


def test_it_says_when_the_constraints_could_not_be_seen(cli):
    folder = ROOT / "tests/data/cpu_dump"
    assert cli("advise", folder, "--format", "json").data["unchecked"] == {}
    alone = shutil.copy(next(folder.glob("*after_optimizations.txt.gz")), "step.hlo.gz")
    assert "forced-reshard could not be checked" in cli("advise", alone).out
    assert "rules of advice; `advise` says why" in cli("summary", alone).out
    data = cli("advise", alone, "--format", "json").data
    assert {"forced-reshard", "wide-matmul"} <= data["unchecked"].keys()
    assert "erases sharding constraints" in data["caveats"][0]


@pytest.mark.parametrize("form", ["text", "concise", "json", "sarif", "github", "junit"])
def test_a_rule_that_could_not_run_fails_deny_warnings_in_every_format(cli, form):
    alone = shutil.copy(next((ROOT / "sample_modules/tiny_lm").glob("*after_optimizations.txt")), "step.hlo")
    result = cli("verify", alone, "--select", "forced-reshard", "--deny-warnings", "--format", form)
    assert result.status == 1
    assert "forced-reshard could not be checked" in result.out


def test_the_compiled_stage_answers_for_the_earlier_one(cli):
    folder = ROOT / "sample_modules/tiny_lm_fixed"
    flags = ["--select", "performance", "--ignore", "exposed-collective,unfused-attention", "--deny-warnings"]
    assert cli("verify", folder, *flags).status == 0
    assert cli("verify", next(folder.glob("*before_optimizations.txt.gz")), *flags).status == 1


def test_figures_that_the_cpu_backend_doubled_say_so(cli):
    caveats = cli("advise", ROOT / "tests/data/cpu_dump", "--format", "json").data["caveats"]
    assert any("CPU" in caveat for caveat in caveats)
