"""What `diff` says first, and whom a broken budget blames."""

import pytest
from helpers import ROOT, text_of

GROUPS = "replica_groups={{0,1}}, channel_id=1, use_global_device_ids=true"  # as the partitioner writes them


def meta(name, line):
    return f'metadata={{op_name="jit(f)/{name}" source_file="/p/lm.py" source_line={line}}}'


def model(shift=0, extra=""):
    return text_of(
        "w = f32[32,64] parameter(0)  x = f32[8,64] parameter(1)"
        f"  g = f32[64,64] all-gather(w), dimensions={{0}}, {GROUPS}, {meta('up/dot_general', 3 + shift)}"
        "  d = f32[8,64] dot(x, g), lhs_contracting_dims={1}, rhs_contracting_dims={0},"
        f" {meta('up/dot_general', 3 + shift)}  {extra}",
        "num_partitions=2",
    )


GATHER = f"h = f32[16,64] all-gather(d), dimensions={{0}}, {GROUPS}, {meta('mlp/sharding_constraint', 9)}"
DOT = f"e = f32[8,8] dot(d, d), lhs_contracting_dims={{1}}, rhs_contracting_dims={{1}}, {meta('head/dot_general', 9)}"


@pytest.fixture
def causes(cli, saved):
    return lambda old, new: cli("diff", saved(old, "a.hlo"), saved(new, "b.hlo"), "--format", "json").data["causes"]


def test_shifted_lines_are_no_change(causes):
    assert causes(model(), model(shift=2)) == []


def test_only_the_new_collective_is_told(causes):
    [found] = [cause for cause in causes(model(), model(2, GATHER)) if "all-gather" in cause["text"]]
    assert found["text"].startswith("+1 all-gather")
    assert "+2 KiB, mlp, lm.py:9" in found["text"]
    assert (found["scope"], found["source"]) == ("mlp", "/p/lm.py:9")
    assert causes(model(2, GATHER), model())[0]["text"].startswith("-1 all-gather")


def test_flops_are_told_by_scope(causes):
    assert causes(model(), model(2, DOT))[0]["text"] == "+8.19 kFLOP of matmuls, head, lm.py:9"


def test_a_module_with_errors_still_has_its_collectives_compared(causes):
    [found] = causes(model(), model(extra=f"{GATHER}  bad = f32[3] negate(h)"))
    assert found["text"].startswith("+1 all-gather")


def test_a_fusion_has_one_row_unless_all_are_asked_for(cli, saved):
    def fused(length):
        chain = "\n".join(f"v{n + 1} = f32[4] negate(v{n})" for n in range(length))
        body = f"inner {{\nv0 = f32[4] parameter(0)\n{chain}\n}}"
        return saved(
            text_of("x = f32[4] parameter(0)  f = f32[4] fusion(x), kind=kLoop, calls=inner", "", body), f"{length}.hlo"
        )

    brief = cli("diff", fused(1), fused(30)).out
    assert "differences inside" in brief
    assert "inner/v" not in brief
    assert cli("diff", fused(1), fused(30), "--all").out.count("inner/v") >= 29


def test_a_budget_blames_a_constraint_and_not_a_larger_weight_gather(cli, saved):
    budget = saved('[collectives.all-gather]\nbytes = "8 KiB"', "budget.toml")
    out = cli("verify", saved(model(extra=GATHER)), "--budget", budget).out
    assert "lm.py:9" in out
    assert "all-gather(w)" not in out


def test_advice_is_not_called_gone_where_its_rule_could_not_run(cli, saved):
    folder = ROOT / "sample_modules" / "tiny_lm"
    compiled = next(folder.glob("*after_optimizations.txt")).read_text()
    alone = saved(compiled.replace(" maximum(", " minimum(", 1), "alone.hlo")
    data = cli("diff", str(folder), alone, "--format", "json").data
    assert not [cause for cause in data["causes"] if "forced-reshard" in cause["text"]]
    assert any(caveat.startswith("in the new module, the rule forced-reshard") for caveat in data["caveats"])


def test_memory_goes_by_what_xla_reserves_if_both_dumps_tell(cli):
    old, new = (ROOT / "sample_modules" / name for name in ("tiny_lm", "tiny_lm_fixed"))
    data = cli("diff", old, new, "--format", "json").data
    reserved = data["summary"]["reserved_bytes"]
    assert round((reserved["old"] - reserved["new"]) / 2**20) == 147
    assert any(one["text"].startswith("-147 MiB of memory that XLA reserves, 2.17 GiB") for one in data["causes"])


def test_without_both_totals_nothing_is_said_of_what_xla_reserves(cli, saved):
    outcome = cli("diff", saved(model()), ROOT / "sample_modules" / "tiny_lm", "--format", "json")
    assert "reserved_bytes" not in outcome.data["summary"]
    assert any("of peak memory" in one["text"] for one in outcome.data["causes"])
