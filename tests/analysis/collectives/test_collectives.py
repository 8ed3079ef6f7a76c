from itertools import product
from math import prod

import pytest
from helpers import DATA, module_of, sample, text_of
from hypothesis import given, strategies as st

import inspector
from inspector.analysis.collectives.collectives import bytes_between

GLOBAL = "channel_id=1, use_global_device_ids=true"
X = "x = f32[1024,1024] parameter(0)  "


def rows(module, *fields, **options):
    return [tuple(getattr(c, field) for field in fields) for c in inspector.collectives(module, **options)]


@pytest.mark.parametrize(
    ("line", "sent"),
    [
        ("f32[1024,1024] all-reduce(x), to_apply=sum", 6_291_456),
        ("f32[256,1024] reduce-scatter(x), dimensions={0}, to_apply=sum", 3_145_728),
        ("f32[1024,1024] all-to-all(x), dimensions={0}", 3_145_728),
        ("f32[4096,1024] all-gather(x), dimensions={0}", 12_582_912),
        ("f32[1024,1024] collective-permute(x), source_target_pairs={{0,1}}", 4_194_304),
        ("f32[1024,1024] collective-permute(x), source_target_pairs={{1,1}}", 0),
    ],
)
def test_bytes_by_the_ring_model(line, sent):
    assert rows(module_of(f"{X}r = {line}", "replica_count=4"), "bytes_sent") == [(sent,)]


def test_the_sample_has_trip_counts_sources_and_overlap():
    found = rows(
        inspector.load(sample("train_step")),
        "opcode",
        "axes",
        "executions",
        "source",
        "overlap",
        mesh={"data": 2, "model": 4},
    )
    assert found == [
        ("all-reduce", ("model",), 12, "model.py:18", (0, 0)),
        ("all-gather", ("data",), 1, "model.py:12", (1, 128 * 512 * 4)),
        ("reduce-scatter", ("data",), 1, "train.py:30", (0, 0)),
    ]


def test_real_asynchronous_permutes_in_loops():
    found = rows(inspector.load(DATA / "gpu-pipeline.hlo"), "opcode", "result_bytes", "executions", "source")
    assert found == [("collective-permute", 32768, 16, "make_corpus.py:131")] * 2


def test_one_axis_spelled_three_ways_and_an_irregular_one():
    spellings = [
        "{{0,4},{1,5},{2,6},{3,7}}",
        "[4,2]<=[2,4]T(1,0)",
        "mesh['axis_0'=2,'axis_1'=4] {'axis_0'}",
        "{{0,1},{2,7},{3,4},{5,6}}",
    ]
    lines = (
        f"r{n} = f32[1024,1024] all-reduce(x), {GLOBAL}, replica_groups={groups}, to_apply=sum"
        for n, groups in enumerate(spellings)
    )
    module = module_of(X + "  ".join(lines), "num_partitions=8")
    assert rows(module, "axes", mesh={"data": 2, "model": 4}) == [(("data",),)] * 3 + [(None,)]
    with pytest.raises(inspector.HloError, match="not those of any axes"):
        inspector.collectives(module, mesh={"data": 2, "model": 4}, axis="model")
    with pytest.raises(inspector.HloError, match="has 4 devices"):
        inspector.collectives(module, mesh={"data": 4})


@pytest.mark.parametrize(
    ("chain", "count"), [(', frontend_attributes={chain_id="0"}', 1), ("", 2)], ids=["one chain", "unrelated"]
)
def test_fusions_repeat_a_collective_or_only_share_its_id(chain, count):
    bodies = (
        f"f{n} {{ p = f32[4] parameter(0)  ROOT g = f32[8] all-gather(p),"
        f" dimensions={{0}}, {GLOBAL}, replica_groups={{{{0,1}}}}{chain} }}"
        for n in (1, 2)
    )
    calls = "".join(f"  r{n} = f32[8] fusion(x), kind=kCustom, calls=f{n}" for n in (1, 2))
    assert len(rows(module_of(f"x = f32[4] parameter(0){calls}", "num_partitions=2", "\n".join(bodies)))) == count


def test_an_asynchronous_wrapper_counts_once():
    wrapped = "wrapped { p = f32[4] parameter(0)  ROOT r = f32[2] reduce-scatter(p), dimensions={0}, to_apply=sum }"
    body = (
        "x = f32[4] parameter(0)  s = ((f32[4]), f32[2]) async-start(x),"
        " calls=wrapped  d = f32[2] async-done(s), calls=wrapped"
    )
    assert rows(module_of(body, "replica_count=2", wrapped), "result_bytes", "executions") == [(8, 1)]


def test_an_unknown_trip_count_makes_totals_lower_bounds(cli, saved):
    path = saved(
        sample("train_step")
        .read_text()
        .replace("zero = s32[] constant(0)", "zero = s32[] rng-get-and-update-state(), delta=1")
    )
    data = cli("collectives", path, "--format", "json").data
    assert (data["collectives"][0]["executions"], data["total"]["at_least"]) == (None, True)
    assert "lower bounds" in cli("collectives", path).out
    assert "no collective" in cli("collectives", saved(text_of(X))).out


class Compiled:
    def as_text(self):
        return sample("train_step").read_text()


class Lowered:
    compile = Compiled

    def as_text(self, dialect="stablehlo"):
        return sample("sharded_mlp").read_text() if dialect == "hlo" else "module @jit_f {}"


def test_jaxs_objects_are_loaded_by_their_methods():
    assert [inspector.load(source).name for source in (Compiled(), Lowered())] == ["train_step", "sharded_mlp"]
    with pytest.raises(inspector.HloError, match="not partitioned yet"):
        inspector.collectives(inspector.load(Lowered()), axis="data")
    with pytest.raises(inspector.HloError, match="has no axis data"):
        inspector.collectives(inspector.load(Compiled()), axis="data")


def test_an_in_place_permute_sends_only_its_slices():
    body = (
        "x = f32[8,8] parameter(0)  i = s32[] constant(0)  at = (s32[], s32[]) tuple(i, i)"
        "  r = f32[8,8] collective-permute(x, x, at, at), source_target_pairs={{0,1}}, slice_sizes={{2,8}}"
    )
    assert rows(module_of(body), "bytes_sent") == [(64,)]


def written(groups):
    return str([list(group) for group in groups]).replace("[", "{").replace("]", "}")


def reduction_over(*groupings, devices=8, header=""):
    lines = (
        f"r{n} = f32[1024,1024] all-reduce(x), {GLOBAL}, replica_groups={groups}, to_apply=sum"
        for n, groups in enumerate(groupings)
    )
    return text_of(X + "  ".join(lines), f"num_partitions={devices}{header}")


@given(st.lists(st.integers(2, 4), min_size=1, max_size=3), st.data())
def test_the_axes_that_groups_were_made_from_are_found(sizes, data):
    mesh = dict(zip("abc", sizes))
    axes = data.draw(st.lists(st.sampled_from(list(mesh)), min_size=1, unique=True))
    strides = {name: prod(sizes[number + 1 :]) for number, name in enumerate(mesh)}

    def offsets(names):
        steps = ([position * strides[name] for position in range(mesh[name])] for name in names)
        return [sum(parts) for parts in product(*steps)]

    groups = [[first + offset for offset in offsets(axes)] for first in offsets([n for n in mesh if n not in axes])]
    module = inspector.parse(reduction_over(written(groups), devices=prod(sizes)))
    assert rows(module, "axes", "group_size", mesh=mesh) == [(tuple(axes), len(groups[0]))]


@pytest.mark.parametrize(
    ("groups", "mesh", "axes"),
    [
        ("{{3,2,1,0},{7,6,5,4}}", "a=2,b=4", ("b",)),
        ("{{0,1},{2,3},{4,5},{6,7}}", "a=2,b=4", ("b:(2)2",)),
        ("{{0,2},{1,3},{4,6},{5,7}}", "a=2,b=4", ("b:(1)2",)),
        ("{{0},{1},{2},{3}}", "a=2,b=2", ()),
        ("{{0,1,2},{3,4,5}}", "a=3,b=2", None),
        ("{{0,3},{1,4},{2,5}}", "a=3,b=2", None),
        ("{{0,1},{2,3},{4,5}}", "a=2,b=3", None),
        ("{{0,1,3},{2,4,5}}", "a=2,b=3", None),
        ("{{0,0},{1,1}}", "a=2,b=2", None),
    ],
)
def test_parts_of_axes_and_groups_that_fit_none(groups, mesh, axes):
    assert rows(inspector.parse(reduction_over(groups, devices=groups.count(",") + 1)), "axes", mesh=mesh) == [(axes,)]


@pytest.mark.parametrize("mesh", ["a", "a=", "=2", "a=two", "a=2,", "a=100000000000"])
def test_a_mesh_that_cannot_be_read(mesh):
    with pytest.raises(inspector.HloError, match="data=2,model=4"):
        inspector.collectives(module_of(X), mesh=mesh)


@pytest.mark.parametrize(
    ("groupings", "devices", "sizes"),
    [
        (["[2,4]<=[8]"], 8, [2, 4]),
        (["[4,2]<=[2,4]T(1,0)"], 8, [2, 4]),
        (["[1,8]<=[8]"], 8, [8]),
        (["{{3,2,1,0},{7,6,5,4}}"], 8, [2, 4]),
        (["[2,3]<=[6]", "[3,2]<=[6]"], 6, [2, 3]),
        (["{{0,1,3},{2,4,5}}"], 6, [6]),
    ],
)
def test_a_mesh_is_recovered_from_the_groups(cli, saved, groupings, devices, sizes):
    data = cli("collectives", saved(reduction_over(*groupings, devices=devices)), "--format", "json").data
    assert list(data["mesh"].values()) == sizes


@pytest.mark.parametrize(
    ("groups", "header"),
    [
        ("mesh['a'=2,'b'=4] {'b'}", ""),
        ("[2,4]<=[8]", ', frontend_attributes={xla.sdy.meshes={mesh = #sdy.mesh<["a"=2, "b"=4]>}}'),
        (
            "{{7,6,5,4},{3,2,1,0}}",
            ', frontend_attributes={xla.sdy.meshes={m = #sdy.mesh<["a"=2, "b"=4], device_ids=[7,6,5,4,3,2,1,0]>}}',
        ),
        (
            "{{0,2,4,6},{1,3,5,7}}",
            ', frontend_attributes={xla.sdy.meshes={m = #sdy.mesh<["a"=2, "b"=4], device_ids=[0,2,4,6,1,3,5,7]>}}',
        ),
    ],
)
def test_the_modules_own_axis_names_are_used(groups, header):
    module = inspector.parse(reduction_over(groups, header=header + ", is_scheduled=true"))
    assert rows(module, "axes") == [(("b",),)]
    assert [len(inspector.collectives(module, axis=axis)) for axis in "ab"] == [0, 1]


@pytest.mark.parametrize(
    ("attributes", "size", "axes"),
    [
        ("", 2, ("replica",)),
        (", channel_id=1", 6, ("replica", "model")),
        (", channel_id=1, replica_groups={{0},{1}}", 3, ("model",)),
        (f", {GLOBAL}, replica_groups={{{{0,3}},{{1,4}},{{2,5}}}}", 2, ("replica",)),
    ],
)
def test_group_modes_with_replicas_and_partitions(attributes, size, axes):
    module = module_of(
        f"{X}r = f32[1024,1024] all-reduce(x), to_apply=sum{attributes}", "replica_count=2, num_partitions=3"
    )
    assert rows(module, "group_size", "axes", mesh={"model": 3}) == [(size, axes)]


def test_a_given_mesh_says_how_many_devices_there_are_if_nothing_else_does():
    module = module_of(f"{X}r = f32[1024,1024] all-to-all(x), dimensions={{0}}, channel_id=1")
    assert rows(module, "group_size", "bytes_sent") == [(1, 0)]
    assert rows(module, "group_size", "axes", mesh={"a": 4}) == [(4, ("a",))]


def transfer(opcode, pairs, channel=1):
    route = f"channel_id={channel}, frontend_attributes={{_xla_send_recv_source_target_pairs={pairs}}}"
    operands = {"send": "x, t", "recv": "t"}[opcode]
    return f"  {opcode}ing = (f32[4], u32[], token[]) {opcode}({operands}), {route}"


SMALL = "x = f32[4] parameter(0)  t = token[] after-all()"


@pytest.mark.parametrize(
    ("pairs", "size", "axes"),
    [("{{0,1},{2,3}}", 2, ("b",)), ("{{0,2},{3,1}}", 2, ("a",)), ("{{0,1},{1,2},{2,3}}", 4, ("a", "b"))],
)
def test_the_axes_that_pairs_cross(pairs, size, axes):
    permute = f"  r = f32[4] collective-permute(x), channel_id=1, source_target_pairs={pairs}"
    module = module_of(SMALL + permute + transfer("send", pairs) + transfer("recv", pairs), "num_partitions=4")
    found = rows(module, "opcode", "group_size", "axes", "result_bytes", "bytes_sent", mesh="a=2,b=2")
    assert found == [("collective-permute", size, axes, 16, 16), ("send", size, axes, 16, 16)]


@pytest.mark.parametrize(("channel", "axes"), [(0, ("replica",)), (1, ("model",))])
def test_a_send_on_channel_zero_is_between_replicas(channel, axes):
    module = module_of(SMALL + transfer("send", "{{0,1}}", channel), "replica_count=2, num_partitions=2")
    assert rows(module, "axes", mesh="model=2") == [(axes,)]


def test_a_send_without_pairs_has_one_peer():
    module = module_of(f"{SMALL}  s = (f32[4], u32[], token[]) send(x, t), channel_id=1", "num_partitions=4")
    assert rows(module, "group_size", "axes", "bytes_sent") == [(2, None, 16)]


@pytest.mark.parametrize(
    ("line", "result", "sent"),
    [
        ("f32[4] all-reduce-start(x), to_apply=sum", 16, 24),
        ("(f32[4], f32[16]) all-gather-start(x), dimensions={0}", 64, 48),
        ("(f32[4], f32[4]) collective-permute-start(x), source_target_pairs={{0,1}}", 16, 16),
        ("(f32[4], f32[4]) all-reduce(x, x), to_apply=sum", 32, 48),
        ("f32[4] collective-broadcast(x)", 16, 16),
        ("f32[4] all-reduce(missing), to_apply=sum", 16, None),
    ],
)
@pytest.mark.filterwarnings("ignore:a trip count or a size is unknown:inspector.HloWarning")
def test_result_and_sent_bytes_of_other_forms(line, result, sent):
    assert rows(module_of(f"{SMALL}  r = {line}", "replica_count=4"), "result_bytes", "bytes_sent") == [(result, sent)]


@pytest.mark.parametrize(
    ("line", "at_least", "at_most"),
    [
        ("  r = f32[4] all-reduce(x), to_apply=sum", False, False),
        ("  r = f32[4] all-reduce(missing), to_apply=sum", True, False),
        (transfer("send", "{{0,1}}"), False, True),
        (
            "  p = pred[] parameter(1)  r = f32[4] conditional(p, x, x), true_computation=f, false_computation=g",
            False,
            True,
        ),
    ],
)
def test_when_a_total_is_a_bound(cli, saved, line, at_least, at_most):
    callee = "f { a = f32[4] parameter(0)  ROOT b = f32[4] all-reduce(a), to_apply=sum }"
    callee += "\ng { a = f32[4] parameter(0) }"
    total = cli("collectives", saved(text_of(SMALL + line, "replica_count=2", callee)), "--format", "json").data[
        "total"
    ]
    assert (total["result_bytes"], total["at_least"], total["at_most"]) == (16, at_least, at_most)


def test_totals_count_every_execution(cli):
    total = cli("collectives", sample("train_step"), "--format", "json").data["total"]
    activations, weights = 128 * 512 * 4, 256 * 512 * 4
    assert (total["transfers"], total["executions"]) == (3, 12 + 1 + 1)
    assert total["result_bytes"] == 12 * activations + 2 * weights + weights
    assert total["bytes_sent"] == 12 * 2 * activations * 3 // 4 + weights + weights


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("r = f32[3] all-reduce(x), to_apply=sum", {(0, 1): 16, (1, 2): 16, (2, 0): 16}),
        ("r = f32[3] all-to-all(x), dimensions={0}", {(a, b): 4 for a in range(3) for b in range(3) if a != b}),
        ("r = f32[3] all-to-all(x), dimensions={0}, replica_groups={{0},{1},{2}}", {}),
        ("r = f32[3] collective-permute(x), source_target_pairs={{0,2},{1,1}}", {(0, 2): 12}),
        (
            "r = f32[9] all-gather(x), dimensions={0}  s = f32[3] all-reduce(x), to_apply=sum",
            {(0, 1): 40, (1, 2): 40, (2, 0): 40},
        ),
    ],
)
def test_bytes_between_devices(lines, expected):
    module = module_of(f"x = f32[3] parameter(0)  {lines}", "replica_count=3")
    assert bytes_between(inspector.collectives(module)) == expected


def test_a_send_and_a_collective_that_name_no_devices_have_their_own_groups():
    lines = "s = (f32[4], u32[], token[]) send(x, t), channel_id=1  r = f32[4] all-to-all(x), channel_id=2"
    module = module_of(f"{SMALL}  {lines}", "num_partitions=4")
    assert rows(module, "opcode", "group_size") == [("send", 2), ("all-to-all", 4)]


def test_a_given_mesh_comes_before_the_modules_own():
    module = inspector.parse(reduction_over("mesh['a'=2,'b'=4] {'b'}", header=", is_scheduled=true"))
    assert rows(module, "axes", mesh="data=2,model=4", axis="model") == [(("model",),)]


def test_axes_count_as_named_only_if_the_user_named_them(cli):
    hints = ["--mesh" in cli("collectives", sample("train_step"), *flags).out for flags in ([], ["--mesh", "a=2,b=4"])]
    assert hints == [True, False]


@pytest.mark.filterwarnings("ignore::inspector.HloWarning")
def test_a_sharding_names_the_axes():
    sharded = "parameter(0), sharding={mesh['a'=2,'b'=4], [{'a'}, {}]}"
    module = inspector.parse(
        reduction_over("[2,4]<=[8]").replace("f32[1024,1024] parameter(0)", f"f32[1024,1024] {sharded}")
    )
    assert rows(module, "axes") == [(("b",),)]


def test_groups_say_more_about_the_mesh_than_pairs(cli, saved):
    lines = f"""p = f32[4] collective-permute(x), channel_id=1, source_target_pairs={{{{0,1}}}}
        r = f32[4] all-reduce(x), {GLOBAL}, replica_groups=[2,3]<=[6], to_apply=sum"""
    data = cli("collectives", saved(text_of(f"{SMALL}  {lines}", "num_partitions=6")), "--format", "json").data
    assert list(data["mesh"].values()) == [2, 3]
