"""Collectives that are written as something else, and the mesh and backend behind them."""

import pytest
from helpers import DATA, module_of, rules_of

import inspector
from inspector.analysis.collectives.collectives import total_of, traffic_of
from inspector.index.devices.backend import backend_of
from inspector.index.module_index import ModuleIndex

GLOBAL = "channel_id=1, use_global_device_ids=true"


def between_slices(attributes):
    return inspector.collectives(
        module_of(
            "g = f32[1024] parameter(0)  t = token[] after-all()  s = (f32[1024], u32[], token[]) send(g, t),"
            f" channel_id=1, is_host_transfer=true, frontend_attributes={{{attributes}}}"
            "  ROOT d = token[] send-done(s), channel_id=1, is_host_transfer=true"
        )
    )


@pytest.mark.parametrize(
    ("kind", "target", "expected"),
    [
        ("ALL_REDUCE", "{0,1,2,3}x{0:3}", ("all-reduce", 6144)),
        ("ALL_GATHER", "{0,1,2}x{0:3}", ("all-gather", 8192)),
        ("ALL_REDUCE", "somewhere", ("all-reduce", None)),
        ("ONE_TO_ONE", "{0}x{0:3}->{1}x{0:3}", ("collective-permute", 4096)),
        ("NEW_KIND", "{0,1}x{0:3}", ("send", 4096)),
    ],
)
@pytest.mark.filterwarnings("ignore::inspector.HloWarning")
def test_a_host_transfer_for_megascale_is_a_collective_between_slices(kind, target, expected):
    (found,) = between_slices(
        '_xla_host_transfer_handler_name="xla_megascale_runtime",'
        f'_xla_megascale_target="{target}",_xla_megascale_transfer_type="{kind}"'
    )
    assert (found.opcode, found.bytes_sent) == expected
    assert (found.between_slices, found.axes) == (True, None)


def test_any_other_host_transfer_is_no_collective():
    assert between_slices('_xla_host_transfer_handler_name="pjrt_rendezvous"') == []


@pytest.mark.parametrize(
    ("name", "expected"), [("all-reduce-scatter.1", ("reduce-scatter", 3072, 1024)), ("f", ("all-reduce", 6144, 4096))]
)
def test_a_tpus_all_reduce_scatter_fusion_is_a_reduce_scatter(name, expected):
    fused = (
        f"{name} {{ p = f32[1024] parameter(0)  i = u32[] partition-id()"
        f"  r = f32[1024] all-reduce(p), {GLOBAL}, replica_groups={{{{0,1,2,3}}}}, to_apply=sum"
        "  ROOT s = f32[256] dynamic-slice(r, i), dynamic_slice_sizes={256} }"
    )
    body = f"x = f32[1024] parameter(0)  ROOT y = f32[256] fusion(x), kind=kCustom, calls={name}"
    (found,) = inspector.collectives(module_of(body, "num_partitions=4", fused))
    assert (found.opcode, found.bytes_sent, found.result_bytes) == expected


@pytest.mark.filterwarnings("ignore:a ragged-all-to-all is counted:inspector.HloWarning")
def test_a_ragged_all_to_all_sends_at_most_its_buffer():
    body = (
        "x = f32[64] parameter(0)  n = s32[2] parameter(1)"
        "  ROOT r = f32[64] ragged-all-to-all(x, x, n, n, n, n), replica_groups={{0,1}}"
    )
    total = total_of(inspector.collectives(module_of(body)))
    assert (total.bound, total.bytes_sent) == ("at most ", 256)


def test_a_collective_inside_an_asynchronous_call_overlaps_with_what_precedes_the_done():
    callees = (
        f"inner {{ p = f32[4] parameter(0)  ROOT g = f32[8] all-gather(p), {GLOBAL}, replica_groups={{{{0,1}}}},"
        " dimensions={0} }  outer { p = f32[4] parameter(0)  ROOT c = f32[8] call(p), to_apply=inner }"
    )
    body = (
        "x = f32[4] parameter(0)  s = ((f32[4]), f32[8]) call-start(x), to_apply=outer"
        "  work = f32[4] negate(x)  ROOT d = f32[8] call-done(s)"
    )
    (found,) = inspector.collectives(module_of(body, "is_scheduled=true, num_partitions=2", callees))
    assert found.overlap == (1, 16)


@pytest.mark.filterwarnings("ignore::inspector.HloWarning")
def test_a_file_that_lost_its_entry_keeps_its_collectives_but_not_their_counts():
    gather = "p = f32[4] parameter(0)\n ROOT g = f32[8] all-gather(p), replica_groups={{0,1}}, dimensions={0}"
    kept = f"HloModule m\nlayer {{\n {gather}\n}}\n"
    assert [c.executions for c in inspector.collectives(inspector.parse(kept + "next {\n p = f32[4] param"))] == [None]
    assert inspector.collectives(inspector.parse(kept + "ENTRY main {\n p = f32[4] parameter(0)\n}")) == []


def recovered(sharding, *groups):
    reduces = (
        f"r{n} = f32[4,4] all-reduce(x), {GLOBAL}, replica_groups={g}, to_apply=sum" for n, g in enumerate(groups)
    )
    module = module_of(f"x = f32[4,4] parameter(0){sharding}  {'  '.join(reduces)}", "num_partitions=8")
    traffic = traffic_of(ModuleIndex(module))
    return [axis.size for axis in traffic.mesh.axes], traffic.collectives[0].axes


TWO_BY_FOUR = ", sharding={devices=[2,4]<=[8]}"
MIDDLE, MINOR = "[4,2]<=[2,2,2]T(0,2,1)", "[4,2]<=[8]"


def test_groups_over_part_of_an_axis_do_not_split_the_mesh_that_the_module_spells():
    assert recovered(TWO_BY_FOUR, MIDDLE) == ([2, 4], ("axis1:(1)2",))
    assert recovered("", MIDDLE, "mesh['axis_0'=2,'axis_1'=4] {'axis_1'}") == ([2, 4], ("axis1:(1)2",))
    assert recovered("", MIDDLE) == ([2, 2, 2], ("axis1",))


def test_groups_on_both_sides_of_a_split_show_two_axes():
    assert recovered(TWO_BY_FOUR, MIDDLE, MINOR) == ([2, 2, 2], ("axis1",))
    assert recovered(", sharding={devices=[8,1]<=[8]}", "[2,4]<=[8]") == ([2, 4], ("axis1",))


def test_the_backend_is_told_by_its_marks_or_by_the_name_of_the_file(saved):
    plain = "HloModule m\nENTRY e { x = f32[] parameter(0) }"
    paths = [
        DATA / "tpu-convnet.hlo",
        DATA / "gpu-pipeline.hlo",
        saved(plain, "m.cpu_after_optimizations.txt"),
        saved(plain),
    ]
    assert [backend_of(ModuleIndex(inspector.load(path))) for path in paths] == ["tpu", "gpu", "cpu", None]


def loop_until(predicate, parameter=""):
    callees = (
        f"cond {{ x = f32[] parameter(0)  k = f32[] constant(9)  {predicate}  ROOT go = pred[] compare(v, k),"
        " direction=LT }  body { x = f32[] parameter(0)  ROOT y = f32[] all-reduce(x), channel_id=2,"
        " use_global_device_ids=true, replica_groups={{0,1},{2,3}}, to_apply=sum }"
    )
    body = f"x = f32[] parameter(0){parameter}  ROOT w = f32[] while(x), condition=cond, body=body"
    return rules_of(module_of(body, "num_partitions=4", callees), "note")


def test_devices_agree_on_a_predicate_only_if_it_is_reduced_over_all_of_them():
    reduced = f"r = f32[] all-reduce(x), {GLOBAL}, to_apply=sum, replica_groups="
    assert loop_until(reduced + "{{0,1,2,3}}  v = f32[] sqrt(r)") == []
    assert loop_until(reduced + "{{0,1},{2,3}}  v = f32[] sqrt(r)") == ["deadlock-undecided"]
    assert loop_until(reduced + "{{0,1,2,3}}  v = f32[] add(r, x)") == ["deadlock-undecided"]


def test_a_loop_whose_state_repeats_is_said_never_to_end():
    pairs = 'channel_id=1, frontend_attributes={_xla_send_recv_source_target_pairs="{{0,1}}"}'
    callees = (
        "always { x = f32[] parameter(0)  ROOT yes = pred[] constant(true) }"
        "  step { ROOT x = f32[] parameter(0)  t = token[] after-all()"
        f"  s = (f32[], u32[], token[]) send(x, t), {pairs}  sent = token[] send-done(s), channel_id=1"
        f"  r = (f32[], u32[], token[]) recv(t), {pairs}  got = (f32[], token[]) recv-done(r), channel_id=1 }}"
    )
    body = "x = f32[] parameter(0)  ROOT loop = f32[] while(x), condition=always, body=step"
    (note,) = inspector.verify_module(module_of(body, "num_partitions=2", callees))
    assert (note.rule, "never ends" in note.message) == ("deadlock-undecided", True)
