"""The cost of whole steps: totals, bounds, the report, and budgets of flops."""

import pytest
from helpers import module_of, sample, text_of
from pytest import approx

import inspector

pytestmark = pytest.mark.filterwarnings("ignore::inspector.HloWarning")

SQUARE = "bf16[4096,4096]"
FLOPS = 2 * 4096**3
BYTES = 2 * 4096**2
PARAMETER = f"x = {SQUARE} parameter(0)"


def dot(name, operand="x", op_name=""):
    text = f"{name} = {SQUARE} dot({operand}, {operand}), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}}"
    if op_name:
        text += f', metadata={{op_name="jit(f)/{op_name}/dot_general" source_file="/a/model.py" source_line=7}}'
    return text


def loop(config=""):
    callees = f"body {{ {PARAMETER}  ROOT {dot('d')} }}\nmore {{ {PARAMETER}  ROOT p = pred[] constant(true) }}"
    return module_of(f"{PARAMETER}  w = {SQUARE} while(x), condition=more, body=body{config}", callees=callees)


BRANCHES = module_of(
    f"{PARAMETER}  p = pred[] parameter(1)  c = {SQUARE} conditional(p, x, x), true_computation=yes,"
    " false_computation=no",
    callees=f"yes {{ {PARAMETER}  ROOT {dot('d')} }}\nno {{ {PARAMETER}  ROOT {dot('e')} }}",
)
UNPARTITIONED = module_of(f"{PARAMETER}, sharding={{devices=[4,1]<=[4]}}  {dot('d')}")
LAYERS = text_of(
    "  ".join(
        [
            PARAMETER,
            dot("a", "x", "jvp(layer_0)"),
            dot("b", "a", "jvp(layer_1)"),
            dot("c", "b", "transpose(jvp(head))"),
            dot("d", "c"),
        ]
    )
)


def test_the_bound_is_the_largest_of_three():
    cost = inspector.cost(loop(', backend_config={"known_trip_count":{"n":"10"}}'), chip="h100")
    assert (cost.matmul_flops, cost.bytes_accessed, cost.unknown) == (10 * FLOPS, 20 * BYTES, [])
    seconds = cost.seconds
    assert (seconds.compute, seconds.memory, seconds.network) == approx((10 * FLOPS / 989e12, 20 * BYTES / 3352e9, 0))
    assert (seconds.bound, seconds.bound_by) == (seconds.compute, "compute")
    (one,) = cost.instructions
    assert (one.executions, one.matmul_flops, one.bound) == (10, FLOPS, "compute")
    assert one.bound_seconds == approx(FLOPS / 989e12)


def test_a_loop_of_unknown_length_counts_once_and_warns():
    with pytest.warns(inspector.HloWarning, match="a loop of unknown length"):
        cost = inspector.cost(loop())
    assert (cost.matmul_flops, cost.at_least, cost.instructions[0].executions) == (FLOPS, True, None)


def test_branches_count_in_the_totals_but_not_in_the_bound():
    cost = inspector.cost(BRANCHES, chip="h100")
    assert (cost.matmul_flops, cost.at_most, cost.at_least, cost.seconds.bound) == (2 * FLOPS, True, False, None)
    assert [one.instruction for one in cost.unknown] == ["c"]


def test_before_partitioning_flops_are_whole_and_times_are_those_of_one_device():
    cost = inspector.cost(UNPARTITIONED, chip="h100")
    assert (cost.matmul_flops, cost.per_device, cost.bytes_sent) == (FLOPS, False, BYTES * 3 // 4)
    assert cost.seconds.network == approx(cost.bytes_sent / 450e9)
    assert cost.seconds.compute == approx(FLOPS / 4 / 989e12)


def test_a_manual_region_is_run_by_every_device():
    whole = "bf16[16384,4096]"
    body = (
        f"w = {whole} parameter(0), sharding={{devices=[4,1]<=[4]}}"
        f'  x = {SQUARE} custom-call(w), custom_call_target="SPMDFullToShardShape", sharding={{manual}}'
        f"  {dot('d')}, sharding={{manual}}"
        f'  r = {whole} custom-call(d), custom_call_target="SPMDShardToFullShape", sharding={{devices=[4,1]<=[4]}}'
    )
    cost = inspector.cost(module_of(body), chip="h100")
    assert (cost.matmul_flops, cost.seconds.compute) == (4 * FLOPS, approx(FLOPS / 989e12))


def test_a_missing_peak_is_unknown_and_not_zero():
    cost = inspector.cost(inspector.parse(LAYERS.replace("bf16", "f64")), chip="tpu-v5e")
    assert (cost.seconds.compute, cost.by_operand_type["f64"].seconds) == (None, None)


@pytest.mark.parametrize(
    ("body", "unfused", "fused"),
    [
        (f"a = {SQUARE} negate(x)  b = {SQUARE} tanh(a)  c = {SQUARE} add(b, x)", 7, 2),
        (f"{dot('a')}  b = {SQUARE} tanh(a)  c = {SQUARE} negate(b)  {dot('d', 'c')}", 8, 4),
        (f"a = {SQUARE} transpose(x), dimensions={{1,0}}  {dot('d', 'a')}", 4, 2),
        (f"a = {SQUARE} transpose(x), dimensions={{1,0}}", 2, 2),
        (f"a = {SQUARE} negate(x)  t = ({SQUARE}, {SQUARE}) tuple(a, x)", 2, 2),
    ],
)
def test_a_module_that_is_not_fused_is_timed_as_if_it_were(body, unfused, fused):
    cost = inspector.cost(module_of(f"{PARAMETER}  {body}"), chip="h100")
    assert (cost.bytes_accessed, cost.fused_bytes) == (unfused * BYTES, fused * BYTES)
    assert cost.seconds.memory == approx(fused * BYTES / 3352e9)
    assert inspector.cost(module_of(f"{PARAMETER}  {body}", "is_scheduled=true")).fused_bytes == unfused * BYTES


GIGABYTE = "f32[250000000]"


def all_reduce(groups, name="r"):
    return f"{name} = {GIGABYTE} all-reduce(x), replica_groups={groups}, to_apply=sum"


def network_seconds(chip, devices, body):
    module = module_of(f"x = {GIGABYTE} parameter(0)  {body}", f"replica_count={devices}")
    return inspector.cost(module, chip=chip).seconds.network


@pytest.mark.parametrize(
    ("chip", "devices", "body", "seconds"),
    [
        ("tpu-v5e", 16, all_reduce("[4,4]<=[16]"), 1.5 / 100),  # two of four links
        ("tpu-v5e", 16, all_reduce("[1,16]<=[16]"), 1.875 / 200),  # longer than a side
        ("tpu-v5p", 64, all_reduce("[16,4]<=[64]"), 1.5 / 200),
        ("tpu-v7", 128, all_reduce("[32,4]<=[4,32]T(1,0)"), 1.5 / 100),  # half of two links
        ("tpu-v7", 128, all_reduce("[16,8]<=[128]"), 1.5 / 200),  # both devices of four chips
        ("h100", 8, all_reduce("[4,2]<=[8]"), 1 / 450),
        ("h100", 16, all_reduce("[8,2]<=[2,8]T(1,0)"), 1 / 50),  # one member in each node
        ("h100", 32, all_reduce("[1,32]<=[32]"), (1.9375 - 1.5 / 8) / 450),
        ("h100", 32, all_reduce("[4,8]<=[4,4,2]T(1,0,2)"), 1.5 / 100),  # two in each node share their cards
        ("h100", 16, f"r = {GIGABYTE} all-to-all(x), dimensions={{0}}, replica_groups=[1,16]<=[16]", 0.5 / 50),
        ("h100", 16, f"r = {GIGABYTE} collective-permute(x), source_target_pairs={{{{7,8}}}}", 1 / 50),
        ("mi300x", 8, all_reduce("[4,2]<=[8]"), 1 / 64),
        ("mi300x", 8, all_reduce("[1,8]<=[8]"), 1.75 / 448),
        ("mi300x", 16, all_reduce("[1,16]<=[16]"), None),
        ("h100", 8, all_reduce("[8,1]<=[8]"), 0),
    ],
)
def test_network_time(chip, devices, body, seconds):
    assert network_seconds(chip, devices, body) == approx(seconds)


def test_axes_of_a_torus_run_at_once_and_those_of_a_switch_take_turns():
    body = f"{all_reduce('[2,2]<=[4]', 'a')}  {all_reduce('[2,2]<=[2,2]T(1,0)', 'b')}"
    assert network_seconds("tpu-v5e", 4, body) == approx(1 / 100)
    assert network_seconds("h100", 4, body) == approx(2 / 450)


def test_permutes_between_different_devices_run_at_once():
    permutes = (f"p{n} = {GIGABYTE} collective-permute(x), source_target_pairs={{{{{n},{n + 1}}}}}" for n in range(3))
    assert network_seconds("h100", 4, "  ".join(permutes)) == approx(1 / 450)


def test_permutes_from_one_device_take_turns_unless_they_have_their_own_links():
    permutes = "  ".join(f"p{n} = {GIGABYTE} collective-permute(x), source_target_pairs={{{{0,{n}}}}}" for n in (1, 2))
    assert network_seconds("h100", 4, permutes) == approx(2 / 450)
    assert network_seconds("mi300x", 4, permutes) == approx(1 / 64)


def test_totals_by_phase_and_scope(cli, saved):
    data = cli("cost", saved(LAYERS), "--format", "json").data
    phases = {phase: total["matmul_flops"] / FLOPS for phase, total in data["by_phase"].items()}
    assert phases == {"forward": 2, "backward": 1, "recompute": 0, "other": 1}
    assert list(data["by_scope"]) == ["layer_0", "layer_1", "head", ""]
    assert (data["chip"], set(data["seconds"].values())) == (None, {None})
    assert [(one["instruction"], one["source"], one["measured"]) for one in data["instructions"]] == [
        *((name, "/a/model.py:7", None) for name in "abc"),
        ("d", None, None),
    ]


def test_the_text_leads_with_the_answer_and_folds_alike_rows(cli, saved):
    lines = cli("cost", saved(LAYERS), "--chip", "h100").out.splitlines()
    assert lines[0] == "On h100 a step takes a predicted 739 µs, at 75% of peak flops."
    assert "Lower bound 556 µs bound by compute" in " ".join(" ".join(lines).split())
    assert "a +1 2 370 µs compute model.py:7 layer_* forward" in [" ".join(line.split()) for line in lines]


def test_the_text_says_what_is_not_known(cli, saved):
    out = cli("cost", saved(inspector.to_text(loop())), "--chip", "h100").out
    for words in (
        "as far as is known",
        "no op_name",
        "the trip count is not known",
    ):
        assert words in out


def test_all_lists_the_instructions_that_are_left_out(cli, saved):
    body = "  ".join(f"i{size} = s32[{size}] iota(), iota_dimension=0" for size in range(1, 15))
    path = saved(text_of(body, "is_scheduled=true"))
    assert cli("cost", path).out.splitlines()[-1].split() == ["(2", "more)", "2", "12", "B"]
    assert cli("cost", path, "--all").out.splitlines()[-1].startswith("i1 ")


def test_a_mixed_fusion_is_flagged_and_each_matmul_keeps_its_phase(cli, saved):
    fused = f"fused {{ {PARAMETER}  {dot('a', 'x', 'jvp(up)')}  ROOT {dot('b', 'a', 'transpose(jvp(down))')} }}"
    path = saved(text_of(f"{PARAMETER}  f = {SQUARE} fusion(x), kind=kOutput, calls=fused", callees=fused))
    data = cli("cost", path, "--format", "json").data
    assert data["instructions"][0]["mixes"] == ["scopes", "phases"]
    assert [data["by_phase"][phase]["matmul_flops"] for phase in ("forward", "backward")] == [FLOPS, FLOPS]
    assert cli("cost", path).out.endswith("forward +\n")


@pytest.mark.parametrize(("gib", "fits"), [(1, True), (0.001, False)])
def test_whether_the_peak_fits(cli, saved, gib, fits):
    chip = saved(f"version = 1\nbase = 'h100'\nmemory_gib = {gib}", "chip.toml")
    assert cli("cost", sample("train_step"), "--chip", chip, "--format", "json").data["peak_memory"]["fits"] is fits


def test_bad_input_is_refused(cli):
    assert cli("cost", sample("train_step"), "--chip", "h1000").status == 2
    outcome = cli("cost", sample("broken_cycle"))
    assert (outcome.status, "needs a module without errors" in outcome.err) == (2, True)


def test_a_written_budget_limits_flops(cli, saved):
    cli("summary", saved(text_of(f"{PARAMETER}  {dot('a')}")), "--write-budget", "budget.toml")
    assert cli("verify", "module.hlo", "--budget", "budget.toml").status == 0
    with pytest.raises(AssertionError) as failure:
        inspector.assert_budget(inspector.parse(LAYERS), "budget.toml")
    first, second, *_ = str(failure.value).splitlines()
    assert first == "compute.matmul_flops is 550 GFLOP, over the budget of 137 GFLOP by 412 GFLOP"
    assert second == "  line 6, a: 137 GFLOP, from model.py:7"


@pytest.mark.parametrize("module", [loop(), BRANCHES, UNPARTITIONED, inspector.load(sample("broken_cycle"))])
def test_a_limit_that_cannot_be_checked_fails(module):
    with pytest.raises(AssertionError, match="cannot be checked"):
        inspector.assert_budget(module, {"compute": {"matmul_flops": 1e18}})


def test_a_dict_is_a_budget_and_is_left_as_it_was():
    budget = {"version": 1, "compute": {"matmul_flops": 4 * FLOPS}}
    inspector.assert_budget(inspector.parse(LAYERS), budget)
    assert "version" in budget


@pytest.mark.parametrize(
    "budget", [{}, {"compute": {"flops": 1}}, *({"compute": {"matmul_flops": bad}} for bad in (-1, 0.5, "1 GB", True))]
)
def test_a_bad_budget_is_an_error_and_no_failed_assertion(budget):
    with pytest.raises(inspector.HloError, match="in the budget"):
        inspector.assert_budget(inspector.parse(LAYERS), budget)
