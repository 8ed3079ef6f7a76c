import pytest
from helpers import DATA, module_of, sample

import inspector

UNIT = 256 * 256 * 4
PARAMETERS = "x = f32[256,256] parameter(0)  w = f32[256,256] parameter(1)  "
DOT = "f32[256,256] dot({}, w), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}}".format
DONATED = ", input_output_alias={ {}: (0, {}) }"


@pytest.mark.parametrize(
    ("body", "header", "units"),
    [
        (f"a = {DOT('x')}  b = {DOT('a')}  c = {DOT('b')}", "", 4),
        ("a = f32[256,256] add(x, w)  b = f32[256,256] tanh(a)  c = f32[256,256] negate(b)", "", 3),
        ("a = f32[256,256] add(x, w)  b = f32[256,256] tanh(a)  c = f32[256,256] add(a, b)", "", 4),
        ("i = s32[] constant(0)  u = f32[256,256] dynamic-update-slice(x, w, i, i)", "", 3),
        ("i = s32[] constant(0)  u = f32[256,256] dynamic-update-slice(x, w, i, i)", DONATED, 2),
        ("r = f32[256,256] reverse(x), dimensions={0}", DONATED, 3),
        (
            "t = (f32[256,256]) tuple(x)  g = f32[256,256] get-tuple-element(t), index=0  b = f32[65536] bitcast(g)",
            "",
            2,
        ),
    ],
    ids=["dots", "reused", "read later", "not donated", "donated", "not in place", "forwarded"],
)
def test_peaks(body, header, units):
    assert (
        inspector.memory(module_of(PARAMETERS + body, "is_scheduled=true" + header)).spaces[0].peak_bytes
        == units * UNIT
    )


def test_spaces_are_apart_and_padding_counts():
    spaces = inspector.memory(
        module_of("x = bf16[3,130]{1,0:T(8,128)(2,1)} parameter(0)  y = bf16[3,130]{1,0:S(1)} copy(x)")
    ).spaces
    assert [(space.space, space.peak_bytes, space.live[0].padding_bytes) for space in spaces] == [
        (0, 4096, 3316),
        (1, 780, 0),
    ]


def test_before_partitioning_tiles_are_counted():
    assert inspector.memory(inspector.load(sample("halo_convolution"))).spaces[0].peak_bytes == 4 * (
        8 * 16 * 4 + 3 * 3 * 4 * 8 + 8 * 16 * 8
    )


def test_a_real_module_is_near_what_xla_reserves(cli):
    space = cli("memory", DATA / "gpu-pipeline.hlo", "--format", "json").data["spaces"][0]
    assert space["peak_bytes"] == sum(buffer["bytes"] for buffer in space["live"]) == pytest.approx(3_442_504, rel=0.02)


def test_the_report_says_how_far_to_trust_it(cli):
    assert "rough" in cli("memory", sample("cpu_tasks")).out
    assert "needs a module without errors" in cli("memory", sample("broken_cycle")).out


def test_calls_that_double_at_each_level_are_refused():
    levels = (
        f"c{n + 1} {{ p = f32[] parameter(0)  a = f32[] call(p), to_apply=c{n}  b = f32[] call(a), to_apply=c{n} }}"
        for n in range(60)
    )
    module = module_of(
        "x = f32[] parameter(0)  y = f32[] call(x), to_apply=c60",
        callees="\n".join(["c0 { p = f32[] parameter(0) }", *levels]),
    )
    with pytest.raises(inspector.HloError, match="past the limit"):
        inspector.memory(module)


@pytest.mark.parametrize(("space", "name"), [(5, "host memory S(5)"), (6, "memory space S(6)")])
def test_only_space_5_is_called_host_memory(cli, saved, space, name):
    path = saved(f"HloModule m\nENTRY main {{\n  ROOT x = f32[4]{{0:S({space})}} parameter(0)\n}}\n")
    assert name in cli("memory", path).out
