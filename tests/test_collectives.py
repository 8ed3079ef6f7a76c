import pytest
from helpers import DATA, module_of, sample, text_of

import inspector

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
