"""The cause of each collective."""

import json

import pytest

from inspector import collectives, load, parse
from inspector.analysis.collectives.causes import cause_of
from inspector.api.arguments import document_of

GROUPS = "replica_groups={{0,1}}, channel_id=1, use_global_device_ids=true"
DOT = "lhs_contracting_dims={1}, rhs_contracting_dims={0}"
GRADIENT = "lhs_contracting_dims={0}, rhs_contracting_dims={0}"
PAIRS = "source_target_pairs={{0,1}}, channel_id=1"


def at(name, line):
    return f'metadata={{op_name="jit(f)/{name}" source_file="m.py" source_line={line}}}'


def partitioned(body):
    return f"""HloModule jit_f, num_partitions=2
    sum {{ a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }}
    ENTRY main_spmd {{
      w = f32[4,8] parameter(0), metadata={{op_name="w"}}
      x = f32[8,4] parameter(1), metadata={{op_name="x"}}
      h = f32[8,4] tanh(x), {at("tanh", 1)}
      {body}
    }}"""


def cause_in(module, name="c"):
    return cause_of(document_of(module).index, module.find(f"main_spmd/{name}").instruction)


GATHERED = f"""c = f32[8,8] all-gather(h), dimensions={{1}}, {GROUPS}, {at("tanh", 1)}
    ROOT y = f32[8,8] dot(c, c), {DOT}, {at("dot_general", 3)}"""
CASES = {
    "weight": (
        f"""s = (f32[4,8], f32[8,8]) all-gather-start(w), dimensions={{0}}, {GROUPS}
        c = f32[8,8] all-gather-done(s)
        ROOT y = f32[8,8] dot(c, c), {DOT}, {at("dot_general", 2)}""",
        ("weight-gather", "m.py:2"),
    ),
    "operand": (GATHERED, ("operand-gather", "m.py:3")),
    "activation's gradient": (
        f"""d = f32[8,8] dot(h, w), {DOT}, {at("transpose(jvp())/dot_general", 2)}
        c = f32[8,8] all-reduce(d), {GROUPS}, to_apply=sum
        ROOT y = f32[8,8] dot(c, c), {DOT}, {at("transpose(jvp())/dot_general", 3)}""",
        ("partial-sum", "m.py:2"),
    ),
    "argument's gradient": (
        f"""d = f32[4,4] dot(h, h), {GRADIENT}, {at("transpose(jvp())/dot_general", 2)}
        ROOT c = f32[4,4] all-reduce(d), {GROUPS}, to_apply=sum""",
        ("gradient-sum", "m.py:2"),
    ),
    "inference": (
        f"""d = f32[4,4] dot(h, h), {GRADIENT}, {at("dot_general", 2)}
        ROOT c = f32[4,4] all-reduce(d), {GROUPS}, to_apply=sum""",
        ("partial-sum", "m.py:2"),
    ),
    "psum": (
        f"ROOT c = f32[8,4] all-reduce(h), {GROUPS}, to_apply=sum, {at('shard_map/psum_invariant', 2)}",
        ("explicit", "m.py:2"),
    ),
    "halo": (
        f"""edge = f32[1,4] slice(h), slice={{[7:8], [0:4]}}
        c = f32[1,4] collective-permute(edge), {PAIRS}, {at("conv_general_dilated", 2)}
        ROOT y = f32[9,4] concatenate(c, h), dimensions={{0}}""",
        ("halo", "m.py:2"),
    ),
    "reshard": (
        f"""c = f32[8,4] collective-permute(h), {PAIRS}, {at("tanh", 1)}
        ROOT y = f32[8,4] add(c, x), {at("add", 2)}""",
        ("reshard", "m.py:2"),
    ),
    "sum of nothing known": (f"ROOT c = f32[8,4] all-reduce(h), {GROUPS}, to_apply=sum", ("unknown", None)),
}


@pytest.mark.parametrize(("body", "expected"), CASES.values(), ids=CASES)
def test_kind_and_line(body, expected):
    cause = cause_in(parse(partitioned(body)))
    assert (cause.kind, cause.source) == expected


@pytest.mark.parametrize(
    ("spec", "text"),
    [
        ("[{}, {}]", "P(None, 'model') → P(None, None), forced by with_sharding_constraint at m.py:2"),
        (
            "[{}, {'model'}]",
            "the result of the tanh at m.py:1 is sharded over model, and the dot at m.py:3 needs it whole",
        ),
    ],
)
def test_a_constraint_is_blamed_only_if_it_asks_for_the_gather(tmp_path, spec, text):
    (tmp_path / "module_0001.jit_f.cpu_after_optimizations.txt").write_text(partitioned(GATHERED))
    (tmp_path / "module_0001.jit_f.before_optimizations.txt").write_text(f"""HloModule jit_f, num_partitions=2
    ENTRY main {{
      w = f32[8,8] parameter(0)
      x = f32[8,8] parameter(1)
      h = f32[8,8] tanh(x), {at("tanh", 1)}
      k = f32[8,8] custom-call(h), custom_call_target="Sharding", sharding={{mesh['model'=2], {spec}}},
        {at("sharding_constraint", 2)}
      ROOT y = f32[8,8] dot(k, k), {DOT}, {at("dot_general", 3)}
    }}""")
    assert cause_in(load(tmp_path)).text == text


def test_every_front_end_shows_the_cause(cli, saved):
    path = saved(partitioned(GATHERED))
    text = "the result of the tanh at m.py:1 is sharded over axis0, and the dot at m.py:3 needs it whole"
    assert text in " ".join(cli("collectives", path).out.split())
    assert text in " ".join(cli("show", path, "main_spmd/c").out.split())
    (row,) = json.loads(cli("collectives", path, "--format", "json").out)["collectives"]
    assert row["cause"] == {"kind": "operand-gather", "source": "m.py:3", "text": text}
    assert collectives(load(path))[0].cause.text == text


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("jvp()/shard_map/psum_invariant", "is written at m.py:2"),
        ("transpose(jvp())/shard_map/checkpoint/rematted_computation/psum", "is written at m.py:2"),
        ("transpose(jvp())/shard_map/psum", "backward pass of the code at m.py:2: with check_vma=False, JAX adds"),
        ("shard_map/transpose(jvp())/psum_invariant", "JAX adds one to sum the gradient"),
        ("transpose(jvp())/shard_map/reduce_scatter", "JAX adds one as the gradient of each all_gather"),
    ],
)
def test_only_a_collective_of_the_forward_pass_is_called_written(name, words):
    text = cause_in(parse(partitioned(f"ROOT c = f32[8,4] all-reduce(h), {GROUPS}, to_apply=sum, {at(name, 2)}"))).text
    assert words in text
    assert ("written" in text) == ("written" in words)


@pytest.mark.parametrize(
    ("free", "width", "kind", "words"),
    [
        ("true,false", 8, "constraint", "out_shardings"),
        ("false,true", 8, "reshard", "before the program returns it"),
        ("false,true", 7, "reshard", "dimension of 7 does not divide among 2 devices"),
    ],
)
def test_out_shardings_is_blamed_only_for_a_result_that_it_fixes(free, width, kind, words):
    body = f"""c = f32[8,8] all-gather(h), dimensions={{1}}, {GROUPS}
    cut = f32[8,{width}] slice(c), slice={{[0:8], [0:{width}]}}
    ROOT both = (f32[4,8], f32[8,{width}]) tuple(w, cut)"""
    header = f"num_partitions=2, allow_spmd_sharding_propagation_to_output={{{free}}}"
    cause = cause_in(parse(partitioned(body).replace("num_partitions=2", header)))
    assert cause.kind == kind
    assert words in cause.text


@pytest.mark.parametrize(
    ("name", "use", "kind"),
    [
        ("params['head']", f"dot(c, c), {DOT}", "weight-gather"),
        ("batch_norm_scale", "multiply(c, c)", "weight-gather"),
        ("state[0]", f"dot(c, c), {DOT}", "weight-gather"),
        ("images", f"dot(c, c), {DOT}", "operand-gather"),
        ("batch['embeddings']", f"dot(c, c), {DOT}", "operand-gather"),
        ("u", 'custom-call(c), custom_call_target="xla_ffi_python_cpu_callback"', "operand-gather"),
    ],
)
def test_input_data_is_not_called_a_weight(name, use, kind):
    body = f"c = f32[8,8] all-gather(w), dimensions={{0}}, {GROUPS}  ROOT y = f32[8,8] {use}"
    assert cause_in(parse(partitioned(body).replace('op_name="w"', f'op_name="{name}"'))).kind == kind


def test_a_callback_is_not_said_to_reduce():
    body = f"""p = f32[8,4] custom-call(h), custom_call_target="xla_ffi_python_cpu_callback", {at("pure_callback", 2)}
    ROOT c = f32[8,4] all-reduce(p), {GROUPS}, to_apply=sum"""
    cause = cause_in(parse(partitioned(body)))
    assert (cause.kind, cause.source) == ("reshard", "m.py:2")
    assert "runs on one device" in cause.text


def negated(name, shape, steps, metadata=""):
    """A chain of elementwise steps from `name`0 to `name` and the number of steps."""
    return "\n".join(f"{name}{n + 1} = {shape} negate({name}{n}){metadata}" for n in range(steps))


@pytest.mark.parametrize(("steps", "kind"), [(47, "partial-sum"), (48, "unknown")])
def test_a_sum_is_looked_for_among_48_values_before_a_reduction(steps, kind):
    body = f"""v0 = f32[4,4] dot(h, h), {GRADIENT}, {at("dot_general", 2)}
    {negated("v", "f32[4,4]", steps)}
    ROOT c = f32[4,4] all-reduce(v{steps}), {GROUPS}, to_apply=sum"""
    assert cause_in(parse(partitioned(body))).kind == kind


@pytest.mark.parametrize(("steps", "kind"), [(47, "gradient-sum"), (48, "partial-sum")])
def test_a_gradient_is_followed_through_48_values_to_the_result(steps, kind):
    backward = at("transpose(jvp())/dot_general", 2)
    body = f"""d = f32[4,4] dot(h, h), {GRADIENT}, {backward}
    v0 = f32[4,4] all-reduce(d), {GROUPS}, to_apply=sum
    {negated("v", "f32[4,4]", steps, ", " + backward)}"""
    assert cause_in(parse(partitioned(body)), "v0").kind == kind


@pytest.mark.parametrize(
    "assembly",
    [
        "f32[8,4] concatenate(c, c), dimensions={0}",
        "f32[8,4] dynamic-update-slice(h, c, i, i)",
        "f32[4,4] scatter(c, i, row), update_window_dims={0}, inserted_window_dims={0},"
        " scatter_dims_to_operand_dims={0}, index_vector_dim=0, to_apply=sum",
    ],
    ids=lambda assembly: assembly.split()[1].partition("(")[0],
)
def test_a_gradient_is_followed_into_the_array_that_it_becomes_part_of(assembly):
    backward = at("transpose(jvp())/dot_general", 2)
    body = f"""d = f32[4,4] dot(h, h), {GRADIENT}, {backward}
    c = f32[4,4] all-reduce(d), {GROUPS}, to_apply=sum
    i = s32[] constant(0)
    row = f32[4] iota(), iota_dimension=0
    ROOT whole = {assembly}, {backward}"""
    assert cause_in(parse(partitioned(body))).kind == "gradient-sum"


@pytest.mark.parametrize(("steps", "kind"), [(16, "operand-gather"), (17, "reshard")])
def test_an_operation_may_prepare_its_operand_in_16_steps(steps, kind):
    body = f"""v0 = f32[8,8] all-gather(h), dimensions={{1}}, {GROUPS}
    {negated("v", "f32[8,8]", steps, ", " + at("neg", 3))}
    ROOT y = f32[8,8] cholesky(v{steps}), {at("cholesky", 3)}"""
    assert cause_in(parse(partitioned(body)), "v0").kind == kind


@pytest.mark.parametrize(("element", "kind"), [("s8", "weight-gather"), ("s16", "operand-gather")])
def test_a_scaled_weight_counts_as_quantised_at_8_bits(element, kind):
    body = f"""two = f32[] constant(2)  scale = f32[4,8] broadcast(two), dimensions={{}}
    scaled = f32[4,8] multiply(w, scale)  cast = {element}[4,8] convert(scaled)
    c = {element}[8,8] all-gather(cast), dimensions={{0}}, {GROUPS}
    ROOT y = f32[8,8] dot(c, c), {DOT}"""
    assert cause_in(parse(partitioned(body))).kind == kind


@pytest.mark.parametrize(("steps", "kind"), [(7, "weight-gather"), (8, "operand-gather")])
def test_quantising_a_weight_may_take_7_steps(steps, kind):
    rounded = negated("v", "f32[4,8]", steps).replace("negate", "round-nearest-even")
    body = f"""v0 = f32[4,8] copy(w)  {rounded}  cast = s8[4,8] convert(v{steps})
    c = s8[8,8] all-gather(cast), dimensions={{0}}, {GROUPS}
    ROOT y = f32[8,8] dot(c, c), {DOT}"""
    assert cause_in(parse(partitioned(body))).kind == kind


@pytest.mark.parametrize(("element", "kind"), [("s8", "weight-gather"), ("s16", "operand-gather")])
def test_an_argument_of_integers_wider_than_8_bits_is_data(element, kind):
    body = f"""q = {element}[4,8] parameter(2)  c = {element}[8,8] all-gather(q), dimensions={{0}}, {GROUPS}
    ROOT y = f32[8,8] dot(c, c), {DOT}"""
    assert cause_in(parse(partitioned(body))).kind == kind


@pytest.mark.parametrize(("steps", "kind"), [(62, "constraint"), (63, "reshard")])
def test_a_constraint_spreads_back_over_64_values(tmp_path, steps, kind):
    gathered = f"""c = f32[8,8] all-gather(h), dimensions={{1}}, {GROUPS}, {at("tanh", 1)}
    ROOT y = f32[8,8] negate(c), {at("neg", 3)}"""
    (tmp_path / "module_0001.jit_f.cpu_after_optimizations.txt").write_text(partitioned(gathered))
    (tmp_path / "module_0001.jit_f.before_optimizations.txt").write_text(f"""HloModule jit_f, num_partitions=2
    ENTRY main {{
      x = f32[8,8] parameter(0)
      v0 = f32[8,8] tanh(x), {at("tanh", 1)}
      {negated("v", "f32[8,8]", steps)}
      ROOT k = f32[8,8] custom-call(v{steps}), custom_call_target="Sharding", sharding={{replicated}},
        {at("sharding_constraint", 2)}
    }}""")
    assert cause_in(load(tmp_path)).kind == kind
