"""The model as a tree."""

import pytest
from helpers import COMPILED, SAMPLES, module_of, text_of
from hypothesis import given, strategies as st
from random_modules import random_module

import inspector

DOT = "lhs_contracting_dims={1}, rhs_contracting_dims={0}"
FIGURES = ("instructions", "matmul_flops", "attention_flops", "bytes_accessed", "bytes_sent")

pytestmark = pytest.mark.filterwarnings("ignore::inspector.HloWarning")  # few of these modules are compiled


def chain(*layers):
    """A matmul for each (name or None, width), each on the result of the last. One from 8 to 8 has 128 flops."""
    lines, width = ["v0 = f32[1,8] parameter(0)"], 8
    for n, (name, new_width) in enumerate(layers):
        metadata = f', metadata={{op_name="jit(f)/{name}/dot_general"}}' if name else ""
        lines.append(f"w{n} = f32[{width},{new_width}] parameter({n + 1})")
        lines.append(f"v{n + 1} = f32[1,{new_width}] dot(v{n}, w{n}), {DOT}{metadata}")
        width = new_width
    return "  ".join(lines)


def scopes(module):
    return [
        (part.path, part.repeats, part.matmul_flops) for part in inspector.outline(module).root.walk() if part.is_scope
    ]


def test_scopes_nest_in_the_order_that_they_run():
    module = module_of(chain(("jvp(Model)/mlp/up", 16), ("jvp(Model)/mlp/down", 8), ("jvp(Model)/head", 4)))
    assert inspector.outline(module).basis == "scopes"
    assert scopes(module) == [("mlp", 1, 512), ("mlp/up", 1, 256), ("mlp/down", 1, 256), ("head", 1, 64)]


def test_alike_scopes_that_differ_by_a_number_fold():
    layers = [(f"layer_{n}/{inner}", 8) for n in range(3) for inner in ("attn", f"norm_{n}")]
    assert scopes(module_of(chain(*layers))) == [
        ("layer_{0-2}", 3, 768),
        ("layer_{0-2}/attn", 1, 384),
        ("layer_{0-2}/norm", 1, 384),
    ]


def test_unlike_scopes_and_a_pair_of_leaves_keep_their_names():
    unlike = chain(("stage_0/a", 8), ("stage_1/a", 8), ("stage_2/a", 64))
    assert [one[:2] for one in scopes(module_of(unlike)) if "/" not in one[0]] == [("stage_{0-1}", 2), ("stage_2", 1)]
    assert [path for path, _, _ in scopes(module_of(chain(("wi_0", 8), ("wi_1", 8))))] == ["wi_0", "wi_1"]


def loop(names, trips='backend_config={"known_trip_count":{"n":"32"}}', outer=""):
    dots = [
        f"v{n + 1} = f32[8,8] dot(v{n}, v{n}), {DOT}"
        + (f', metadata={{op_name="jit(f)/{outer}while/body/{name}/dot"}}' if name else "")
        for n, name in enumerate(names)
    ]
    callees = (
        "cond { p = f32[8,8] parameter(0)  ROOT go = pred[] constant(true) }"
        f"  body {{ v0 = f32[8,8] parameter(0)  {'  '.join(dots)}  ROOT c = f32[8,8] copy(v{len(names)}) }}"
    )
    body = "x = f32[8,8] parameter(0)  ROOT w = f32[8,8] while(x), condition=cond, body=body,"
    body += f' metadata={{op_name="jit(f)/{outer}while"}}'
    return module_of(f"{body}, {trips}" if trips else body, callees=callees)


@pytest.mark.parametrize(
    ("module", "expected"),
    [
        (
            loop(["layers/a", "layers/b"], outer="decoder/"),
            {"decoder": 1, "decoder/layers": 32, "decoder/layers/a": 1, "decoder/layers/b": 1},
        ),
        (loop(["a", "b"], outer="layers/"), {"layers": 32, "layers/a": 1, "layers/b": 1}),
        (loop(["a", "b"]), {"a": 32, "b": 32}),
        (loop(["step"], trips=""), {"step": None}),
    ],
    ids=["scope inside", "scope outside", "several inside", "unknown length"],
)
def test_a_loop_is_told_on_the_scope_that_it_repeats(module, expected):
    assert {path: repeats for path, repeats, _ in scopes(module)} == expected


def test_a_loops_figures_count_every_trip_and_its_plumbing_is_the_layers():
    layers = inspector.outline(loop(["layers"])).find("layers")
    assert (layers.matmul_flops, layers.bytes_accessed) == (32 * 1024, 32 * 4 * 256)


def test_without_names_a_loop_is_named_for_what_it_holds():
    outline = inspector.outline(loop([None, None]))
    assert (outline.basis, outline.root.children[0].name, outline.root.children[0].repeats) == (
        "structure",
        "loop of 2 matmuls",
        32,
    )


def blocks(*widths):
    parts = inspector.outline(module_of(chain(*((None, width) for width in widths)))).root.children
    return [(part.name, part.repeats) for part in parts if part.matmul_flops]


def test_without_names_blocks_that_repeat_are_found():
    assert blocks(*[32, 8] * 12, 4) == [("block of 2 matmuls", 12), ("1 matmul [8] × [8,4]", 1)]
    assert blocks(*[8, 8, 32, 8] * 6) == [("block of 4 matmuls", 6)]


def test_a_first_layer_that_lacks_a_matmul_is_still_one_of_the_block():
    assert blocks(32, 8, *[8, 32, 8] * 15) == [("block of 3 matmuls", 16)]


def test_two_stacks_of_different_depths_are_two_blocks():
    assert [repeats for _, repeats in blocks(*[32, 8] * 12, *[48, 8] * 7)] == [12, 7]


def test_a_pair_among_other_matmuls_is_no_block():
    assert all(repeats == 1 for _, repeats in blocks(8, 8, 16, 32, 4))


def test_a_collective_inside_a_fusion_counts_in_its_own_scope():
    fused = (
        "f { p = f32[4,8] parameter(0)  g = f32[8,8] all-gather(p), replica_groups={{0,1}}, dimensions={0},"
        f' metadata={{op_name="jit(f)/gather/x"}}'
        f'  ROOT d = f32[8,8] dot(g, g), {DOT}, metadata={{op_name="jit(f)/up/x"}} }}'
    )
    outline = inspector.outline(
        module_of("x = f32[4,8] parameter(0)  ROOT y = f32[8,8] fusion(x), kind=kCustom, calls=f", callees=fused)
    )
    assert [(outline.find(path).bytes_sent, outline.find(path).matmul_flops) for path in ("gather", "up")] == [
        (128, 0),
        (0, 1024),
    ]


def test_a_computation_that_two_scopes_call_counts_in_both_and_its_instructions_once():
    callee = (
        f'dense {{ p = f32[8,8] parameter(0)  ROOT d = f32[8,8] dot(p, p), {DOT}, metadata={{op_name="dot_general"}} }}'
    )
    calls = (
        f'{new} = f32[8,8] call({old}), to_apply=dense, metadata={{op_name="jit(f)/{new}/closed_call"}}'
        for old, new in ("xa", "ab")
    )
    outline = inspector.outline(module_of(f"x = f32[8,8] parameter(0)  {'  '.join(calls)}", callees=callee))
    assert [(outline.find(path).matmul_flops, outline.find(path).instructions) for path in "ab"] == [
        (1024, 3),
        (1024, 1),
    ]


def assert_adds_up(module):
    root = inspector.outline(module, chip="h100").root
    for part in root.walk():
        if part.children:
            assert all(getattr(part, name) == sum(getattr(child, name) for child in part.children) for name in FIGURES)
    assert root.instructions == module.instruction_count
    assert len({part.path for part in root.walk()}) == len(list(root.walk()))
    cost = inspector.cost(module)
    known = [name for name in FIGURES[1:] if getattr(cost, name) is not None]  # no bytes sent before partitioning
    assert [getattr(root, name) for name in known] == [getattr(cost, name) for name in known]


@pytest.mark.parametrize(
    "path", [p for p in (*SAMPLES, *COMPILED) if "broken" not in p.name], ids=lambda path: path.name
)
def test_the_parts_add_up_to_the_cost_of_the_whole(path):
    assert_adds_up(inspector.load(path))


@given(st.integers(0, 10_000))
def test_the_parts_of_any_module_add_up(seed):
    assert_adds_up(inspector.parse(random_module(seed, steps=4)))


def test_the_default_outline_fits_forty_lines_and_says_what_it_left_out(cli, saved):
    layers = [(f"{a}{b}/{c}", 8) for a in "abcdefgh" for b in "abcdefgh" for c in "xy"]
    path = saved(text_of(chain(*layers)))
    lines = cli("outline", path).out.splitlines()
    assert len(lines) <= 40
    assert "35 more: " in lines[-1]
    assert len(cli("outline", path, "--all").out.splitlines()) > 3 * 64


def test_scope_and_depth_choose_a_part_of_the_tree(cli, saved):
    path = saved(text_of(chain(*((f"layer_{n}/mlp/{inner}", 8) for n in range(3) for inner in ("up", "down")))))
    root = cli("outline", path, "--scope", "layer_1/mlp", "--format", "json").data["root"]
    assert (root["path"], [child["name"] for child in root["children"]]) == ("layer_{0-2}/mlp", ["up", "down"])
    top = cli("outline", path, "--depth", 1, "--format", "json").data["root"]["children"][0]
    assert (top["repeats"], top["children"], top["seconds"]) == (3, [], None)
    missing = cli("outline", path, "--scope", "mpl/up")
    assert (missing.status, "has no part mpl/up" in missing.err) == (2, True)


def test_with_a_chip_each_part_has_its_least_time():
    big = f"x = bf16[8192,8192] parameter(0)  ROOT d = bf16[8192,8192] dot(x, x), {DOT}"
    assert inspector.outline(module_of(big), chip="h100").root.seconds == pytest.approx(2 * 8192**3 / 989e12)


def test_the_summary_has_the_flops_and_the_top_of_the_outline(cli, saved):
    path = saved(text_of(chain(("encoder", 16), ("head", 8))))
    assert all(words in cli("summary", path).out for words in ("512 FLOP of matmuls", "encoder"))
    data = cli("summary", path, "--format", "json").data
    assert (data["matmul_flops"], data["outline"]["children"][0]["name"]) == (512, "encoder")


def test_unnamed_light_work_comes_last_even_if_it_runs_first():
    gather = "g = f32[2,8] all-gather(v0), dimensions={0}, replica_groups={{0,1}}"
    body = chain((None, 4)).replace("  w0 =", f"  n = f32[1,8] negate(v0)  {gather}  w0 =")
    parts = inspector.outline(module_of(body, "replica_count=2")).root.children
    assert [(bool(part.flops), bool(part.bytes_sent)) for part in parts] == [
        (True, False),
        (False, True),
        (False, False),
    ]


def test_a_library_call_is_named_and_other_light_work_is_not():
    body = chain((None, 4)) + '  n = f32[1,4] negate(v1)  c = f32[1,4] custom-call(n), custom_call_target="kernel"'
    names = [part.name for part in inspector.outline(module_of(body)).root.children]
    assert names[1:] == ["1 kernel call", "other operations"]
