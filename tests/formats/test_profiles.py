import gzip
import subprocess
import sys

import pytest
from building_profiles import Plane, gpu_profile, program, space_with, tpu_profile
from pytest import approx

import inspector
from inspector.api.arguments import document_of
from inspector.files.read import read_profile
from inspector.formats.profiles import planes
from inspector.formats.protos.schema import decoded
from widgets.rows.gutter import weights_of

MICROSECOND = 1e-6
PRODUCT_BOUND = 2 * 1024**3 / 197e12  # on a TPU v5e


@pytest.fixture
def tpu(saved):
    return saved(tpu_profile(), "host.xplane.pb")


def times_of(cost):
    return {one.instruction: one.measured.seconds / MICROSECOND for one in cost.instructions if one.measured}


def test_a_profile_opens_on_the_module_that_took_longest(cli, tpu):
    outcome = cli("cost", tpu, "--format", "json")
    assert "reading jit_step (7), which took most time" in outcome.err
    assert outcome.data["chip"] == "tpu-v5e"
    assert outcome.data["seconds"]["measured"] == approx(50 * MICROSECOND)
    first = outcome.data["instructions"][0]
    assert first["instruction"] == "product"
    assert first["measured"]["seconds"] == approx(40 * MICROSECOND)
    assert first["measured"]["total_seconds"] == approx(240 * MICROSECOND)


@pytest.mark.parametrize("wanted", ["8", "jit_small"])
def test_a_module_is_chosen_by_name_or_id(tpu, wanted):
    assert times_of(inspector.cost(inspector.load(tpu, module=wanted))) == approx({"product": 2})


def test_a_module_that_did_not_run_has_no_times(cli, tpu):
    outcome = cli("cost", tpu, "--module", "jit_unused", "--format", "json")
    assert outcome.data["seconds"]["measured"] is None
    assert "did not run" in outcome.err


def test_a_tpus_waits_are_apart_from_its_transfers_and_its_idle_time(tpu):
    step = inspector.cost(inspector.load(tpu)).measured
    assert (step.devices, step.runs) == (2, 6)
    figures = step.seconds, step.exposed_seconds, step.overlapped_seconds, step.between_seconds
    assert [seconds / MICROSECOND for seconds in figures] == approx([50, 10, 40, 10])


def test_a_gpus_kernels_add_up_by_instruction_and_overlap_is_counted_once(saved):
    cost = inspector.cost(inspector.load(saved(gpu_profile())))
    assert times_of(cost) == approx({"product": 40, "start": 25})
    step = cost.measured
    assert step.runs == 3
    figures = step.seconds, step.self_seconds, step.exposed_seconds, step.overlapped_seconds, step.unattributed_seconds
    assert [seconds / MICROSECOND for seconds in figures] == approx([55, 65, 15, 10, 4])


@pytest.mark.filterwarnings("ignore:the module is not fused yet:inspector.HloWarning")
def test_a_wait_counts_for_the_scope_that_started_the_transfer(tpu):
    module = inspector.load(tpu)
    outline = inspector.outline(module)
    took = {part.name: part.measured_seconds / MICROSECOND for part in outline.root.children if part.measured_seconds}
    assert took == approx({"mlp": 40, "sync": 10})
    assert inspector.cost(module).by_scope["sync"].measured_seconds == approx(10 * MICROSECOND)


def test_measured_time_stands_beside_the_bound(cli, drawn, tpu):
    beside = f"40 µs, {PRODUCT_BOUND / (40 * MICROSECOND):.0%} of the roofline"
    assert f"took {beside}" in cli("show", tpu, "product").out
    assert "start to done: 50 µs" in cli("show", tpu, "start").out
    assert beside in cli("outline", tpu, "--scope", "mlp").out
    assert beside in drawn(tpu)[0]
    assert beside in drawn(tpu, "--overview")[0]
    assert "A step took 50 µs" in cli("cost", tpu).out
    assert "50 µs" in cli("summary", tpu).out


def test_the_gutter_shows_measured_time(tpu):
    weights = weights_of(document_of(inspector.load(tpu)))
    assert weights.measure == "the measured time"
    assert {inst.name: weight / weights.total for inst, weight in weights.of.items()} == approx(
        {"product": 0.8, "done": 0.18, "start": 0.02}
    )


def test_advice_says_what_its_instructions_took(cli, saved):
    text = """HloModule jit_f, is_scheduled=true
    ENTRY main {
      x = f32[4096,4096]{1,0} parameter(0)
      moved = f32[4096,4096]{0,1} copy(x)
      ROOT out = f32[] custom-call(moved), custom_call_target="use"
    }"""
    space = space_with({})
    of_copy = {"program_id": 1, "hlo_module": "jit_f", "hlo_op": "moved"}
    Plane(space, "/device:GPU:0").line("Stream #1", [("copy", 0, 70, of_copy)])
    trace = saved(space.SerializeToString(), "host.xplane.pb")
    (advice,) = cli("advise", saved(text), "--trace", trace, "--format", "json").data["advice"]
    assert (advice["rule"], advice["measured_seconds"]) == ("large-copy", approx(70 * MICROSECOND))


def test_a_profile_is_laid_over_the_text_of_its_module(cli, saved, tpu):
    text = saved(cli("convert", tpu).out)
    assert times_of(inspector.cost(inspector.load(text, trace=tpu))) == approx({"start": 1, "product": 40, "done": 9})


@pytest.mark.parametrize(
    ("module", "why"), [(program("jit_other"), "did not run"), (program(size=512), "other shapes or opcodes")]
)
def test_a_profile_of_another_module_is_refused(cli, saved, tpu, module, why):
    outcome = cli("cost", saved(module.SerializeToString(), "other.pb"), "--trace", tpu)
    assert outcome.status == 2
    assert "does not match" in outcome.err
    assert why in outcome.err


def test_the_hosts_in_a_folder_are_added_up(saved, tmp_path):
    saved(tpu_profile(), "trace/plugins/profile/today/a.xplane.pb")
    saved(gzip.compress(tpu_profile()), "trace/plugins/profile/today/b.xplane.pb.gz")
    step = inspector.cost(inspector.load(tmp_path / "trace")).measured
    assert (step.devices, step.seconds) == (4, approx(50 * MICROSECOND))


@pytest.mark.parametrize("share", [0.1, 0.5, 0.99])
def test_a_cut_off_profile_is_refused(cli, saved, share):
    data = tpu_profile()
    outcome = cli("cost", saved(data[: int(len(data) * share)], "host.xplane.pb"))
    assert outcome.status == 2
    assert "cut off" in outcome.err


RECORD_A_LOOP = """
import sys, jax, jax.numpy as jnp
step = jax.jit(lambda x: jax.lax.fori_loop(0, 5, lambda _, x: jnp.tanh(x @ x), x))
x = jnp.ones((256, 256))
step(x).block_until_ready()
with jax.profiler.trace(sys.argv[1]):
    for _ in range(2):
        step(x).block_until_ready()
"""


def test_jaxs_own_trace_of_a_loop_counts_its_body_once(tmp_path, monkeypatch):
    pytest.importorskip("jax")
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    subprocess.run([sys.executable, "-c", RECORD_A_LOOP, tmp_path], check=True, capture_output=True)
    cost = inspector.cost(inspector.load(tmp_path))
    assert cost.measured.runs == 2
    product = next(one for one in cost.instructions if one.matmul_flops)
    assert product.measured.step_seconds == approx(5 * product.measured.seconds)
    assert sum(one.measured_seconds for one in cost.instructions) == approx(cost.seconds.measured)


def test_a_loop_does_not_count_the_time_of_its_body(saved):
    space = space_with({7: program()})
    events = [
        (name, start, duration, {"program_id": 7, "hlo_module": "jit_step", "hlo_op": name, "run_id": 1})
        for name, start, duration in (("product", 5, 20), ("start", 0, 100), ("product", 30, 20), ("done", 100, 1))
    ]
    Plane(space, "/host:CPU").line("thread", [*events, ("end: start", 99, 1, {})])
    cost = inspector.cost(inspector.load(saved(space.SerializeToString())))
    assert times_of(cost) == approx({"start": 60, "product": 20, "done": 1})


def measured_in(space, progress=None):
    return read_profile(space.SerializeToString(), progress=progress).measured("7")


def of_op(name, **stats):
    return {"program_id": 7, "hlo_op": name, **stats}


def test_a_field_that_an_event_leaves_out_is_not_taken_from_its_neighbour():
    space = space_with({})
    events = [
        ("%a = …", 0, 0, {"program_id": 7}),
        ("%b = …", 1, 9, {"device_duration_ps": 2 * 10**6, "program_id": 7}),
        ("%b = …", 10, 3, {}),
        ("%c = …", 20, 4, {"program_id": 7}),
        ("%a = …", 30, 5, {"program_id": 7, "device_duration_ps": 0}),
    ]
    Plane(space, "/device:TPU:0").line("XLA Ops", events)
    measured = measured_in(space)
    times = {name: one.self_seconds / MICROSECOND for name, one in measured.instructions.items()}
    assert times == approx({"a": 0, "b": 2, "c": 4})
    assert measured.unattributed_seconds == approx(3 * MICROSECOND)


def test_a_stat_may_have_the_id_zero():
    space = space_with({})
    plane = Plane(space, "/device:GPU:0", first_stat_id=0)
    plane.line("Stream #1", [("k", 0, 2, of_op("a")), ("k", 2, 4, {}), ("k", 6, 8, of_op("b"))])
    times = {name: one.self_seconds / MICROSECOND for name, one in measured_in(space).instructions.items()}
    assert times == approx({"a": 2, "b": 8})


def test_a_long_line_is_read_in_batches_that_report_progress(monkeypatch):
    monkeypatch.setattr(planes, "_EVENTS_AT_ONCE", 4)
    space = space_with({})
    body = [("body", 1 + at, 1, of_op("body", run_id=at // 5)) for at in range(10)]
    Plane(space, "/host:CPU").line("thread", [*body, ("loop", 0, 13, of_op("loop")), ("python", 0, 99, {})])
    shares = []
    measured = measured_in(space, shares.append)
    assert shares == approx([1 / 3, 2 / 3, 1])
    assert (measured.runs, measured.instructions["body"].executions) == (2, 10)
    assert measured.instructions["loop"].self_seconds == approx(3 * MICROSECOND)


@pytest.mark.parametrize("position", [0, 1])
def test_an_event_that_is_cut_off_within_a_field_is_refused(position):
    space = space_with({})
    Plane(space, "/device:GPU:0").line("Stream #1", [("k", 1, 2, of_op("a")), ("k", 3, 4, of_op("b"))])
    events = space.planes[-1].lines[0].events
    whole = events[position]
    for length in range(len(whole)):
        events[position] = whole[:length]
        try:
            decoded("XEvent", whole[:length])
        except inspector.HloError:
            with pytest.raises(inspector.HloError, match="an event of /device:GPU:0 cannot be read"):
                measured_in(space)
        else:
            assert measured_in(space).instructions


@pytest.mark.parametrize(
    "stats", [{"device_duration_ps": "1"}, {"device_duration_ps": 2**63}, {"device_offset_ps": 2**62}]
)
def test_an_impossible_time_is_refused(stats):
    space = space_with({})
    Plane(space, "/device:TPU:0").line("XLA Ops", [("%a = …", 0, 1, stats)])
    with pytest.raises(inspector.HloError, match="impossible time"):
        measured_in(space)
