"""`timeline`: its events, its lanes and its trace."""

import json
from itertools import pairwise
from pathlib import Path

import pytest
from building_profiles import TPU_V5E, Plane, gpu_profile, space_with, tpu_profile
from driving import opened
from helpers import ROOT, sample, text_of
from pytest import approx

import inspector
from inspector.base.formatting import format_seconds
from inspector.render import chrome_trace

TINY_LM = ROOT / "sample_modules" / "tiny_lm"
DOT = "lhs_contracting_dims={1}, rhs_contracting_dims={0}"
SQUARE = "bf16[4096,4096]"
STATE = f"(s32[], {SQUARE})"
SUM = "sum { a = bf16[] parameter(0)  b = bf16[] parameter(1)  ROOT c = bf16[] add(a, b) }"
REDUCED = "channel_id={}, replica_groups={{{{0,1}}}}, use_global_device_ids=true, to_apply=sum"
COMPILED = "is_scheduled=true, num_partitions=2"
FLAGS = ("--chip", "h100", "--mesh", "model=2")
RANDOM = "rng(trip, trip), distribution=rng_uniform"


def named(scope):
    return f'metadata={{op_name="jit(f)/{scope}/op" source_file="model.py" source_line=7}}'


def looped(limit="constant(12)"):
    """A loop of a product and an all-reduce that nothing hides, and then another product."""
    return f"""HloModule m, {COMPILED}
    {SUM}
    body {{
      state = {STATE} parameter(0)
      i = s32[] get-tuple-element(state), index=0
      x = {SQUARE} get-tuple-element(state), index=1
      product = {SQUARE} dot(x, x), {DOT}, {named("layers/mlp")}
      summed = {SQUARE} all-reduce(product), {REDUCED.format(1)}, {named("layers/sync")}
      one = s32[] constant(1)
      next = s32[] add(i, one)
      ROOT new = {STATE} tuple(next, summed)
    }}
    condition {{
      old = {STATE} parameter(0)
      trip = s32[] get-tuple-element(old), index=0
      trips = s32[] {limit}
      ROOT more = pred[] compare(trip, trips), direction=LT
    }}
    ENTRY main {{
      p = {SQUARE} parameter(0)
      zero = s32[] constant(0)
      first = {STATE} tuple(zero, p)
      loop = {STATE} while(first), condition=condition, body=body
      h = {SQUARE} get-tuple-element(loop), index=1
      ROOT head = {SQUARE} dot(h, h), {DOT}, {named("head")}
    }}"""


def unrolled(layers):
    lines = [f"x0 = {SQUARE} parameter(0)", "w = bf16[4096,8192] parameter(1)", "v = bf16[8192,4096] parameter(2)"]
    for n in range(layers):
        lines += [
            f"up{n} = bf16[4096,8192] dot(x{n}, w), {DOT}, {named(f'layer_{n}/up')}",
            f"down{n} = {SQUARE} dot(up{n}, v), {DOT}, {named(f'layer_{n}/down')}",
            f"x{n + 1} = {SQUARE} all-reduce(down{n}), {REDUCED.format(n + 1)}, {named(f'layer_{n}/down')}",
        ]
    return text_of("  ".join(lines), COMPILED)


def cells_of(out, lane):
    return next(line for line in out.splitlines() if line.startswith(f"{lane} ")).split("│")[1]


def area_of(cells):
    return sum(" ▁▂▃▄▅▆▇".index(cell) for cell in cells.replace("─", " ")) / 7 / len(cells)


def test_a_loops_body_is_listed_once_and_the_events_add_up_to_the_predicted_time(cli, saved):
    path = saved(looped())
    data = cli("timeline", path, *FLAGS, "--format", "json").data
    events = {one["instruction"]: one for one in data["events"]}
    assert [(events[name]["lane"], events[name]["repeats"]) for name in ("product", "summed", "head")] == [
        ("compute", 12),
        ("model", 12),
        ("compute", 1),
    ]
    assert (events["product"]["scope"], events["product"]["source"]) == ("layers/mlp", "model.py:7")
    assert events["summed"]["start"] == approx(events["product"]["start"] + events["product"]["seconds"])
    assert data["measured"] is False
    assert data["seconds"] == approx(sum(one["seconds"] * one["repeats"] for one in data["events"]))
    cost = cli("cost", path, *FLAGS, "--format", "json").data
    assert data["seconds"] == cost["seconds"]["predicted"]
    assert data["parts"]["waiting"] == approx(cost["predicted"]["waiting"])


@pytest.mark.parametrize("text", [looped(), unrolled(12)], ids=["loop", "unrolled"])
@pytest.mark.parametrize("columns", [60, 80, 140])
def test_layers_are_drawn_once_and_each_lane_is_as_full_as_its_share(cli, saved, monkeypatch, text, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    path = saved(text)
    out, data = cli("timeline", path, *FLAGS).out, cli("timeline", path, *FLAGS, "--format", "json").data
    assert "layer" in next(line for line in out.splitlines() if "×12" in line)
    assert len(cells_of(out, "model").split()) == 1
    assert area_of(cells_of(out, "model")) == approx(data["parts"]["waiting"]["model"] / data["seconds"], abs=0.02)
    assert area_of(cells_of(out, "compute")) == approx(data["parts"]["compute"] / data["seconds"], abs=0.02)
    assert columns - 3 <= max(len(line) for line in out.splitlines() if "│" in line) < columns
    assert out.splitlines()[-1].split()[:3] == ["all-reduce", "model", "12"] and "model.py:7" in out


@pytest.mark.parametrize(("scopes", "is_block"), [("0 1 2 3", True), ("query key value out", False)])
def test_matmuls_of_one_shape_are_a_block_only_if_their_scopes_are_alike(cli, saved, scopes, is_block):
    dots = (
        f'x{n + 1} = {SQUARE} dot(x{n}, x0), {DOT}, metadata={{op_name="jit(f)/part_{scope}/dot_general"}}'
        for n, scope in enumerate(scopes.split())
    )
    path = saved(text_of("  ".join([f"x0 = {SQUARE} parameter(0)", *dots]), COMPILED))
    assert ("×4" in cli("timeline", path, *FLAGS).out) == is_block


@pytest.mark.parametrize(("width", "is_block"), [(1, True), (1 << 20, False)])
def test_blocks_are_not_overlaid_if_one_takes_most_of_their_time(cli, saved, width, is_block):
    lines = [f"x0 = {SQUARE} parameter(0)", f"wide = f32[4096,{width}] parameter(1)"]
    lines += [f"x{n + 1} = {SQUARE} dot(x{n}, x0), {DOT}" for n in range(5)]
    lines.insert(4, f"between = f32[4096,{width}] negate(wide)")
    assert ("×5" in cli("timeline", saved(text_of("  ".join(lines), COMPILED)), *FLAGS).out) == is_block


def test_a_hidden_transfer_takes_none_of_the_time(cli, saved):
    body = f"""x = bf16[8192,8192] parameter(0)  g = {SQUARE} parameter(1)
      start = {SQUARE} all-reduce-start(g), {REDUCED.format(1)}  product = bf16[8192,8192] dot(x, x), {DOT}
      ROOT done = {SQUARE} all-reduce-done(start)"""
    out = cli("timeline", saved(text_of(body, COMPILED)), *FLAGS).out
    assert "It is limited by compute: 100% of its time." in out
    assert set(cells_of(out, "model")) == {"─", " "} and "Longest waits" not in out


def test_a_scope_is_drawn_alone(cli, saved):
    path = saved(looped())
    out = cli("timeline", path, *FLAGS, "--scope", "sync").out
    assert "This part is limited by waiting for model: 100% of its time." in out
    assert set(cells_of(out, "model")) == {"▇"}
    data = cli("timeline", path, *FLAGS, "--scope", "sync", "--format", "json").data
    assert [one["instruction"] for one in data["events"]] == ["summed"]
    assert "no part nope" in cli("timeline", path, *FLAGS, "--scope", "nope").err


def test_a_limit_shortens_the_lists_and_not_the_lanes(cli):
    out = cli("timeline", TINY_LM, "--chip", "h100", "--limit", 1).out
    assert "memory in use" in out and out.splitlines()[-3].startswith("for ")
    data = cli("timeline", TINY_LM, "--chip", "h100", "--limit", 2, "--format", "json").data
    assert len(data["events"]) == 2 and data["omitted"] > 100


def test_the_sample_has_its_phases_its_parts_and_its_peak(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "140")
    out = cli("timeline", TINY_LM, "--chip", "h100").out
    assert out.count("layers ×12") == 2 and all(f"{name}·" in out for name in ("forward", "backward", "attention"))
    module = inspector.load(TINY_LM)
    in_use = inspector.timeline(module, chip="h100").bytes_in_use
    assert max(in_use.values()) == inspector.memory(module).spaces[0].peak_bytes


def test_a_collective_has_the_line_of_its_cause_in_every_form(cli):
    name = "all-gather-start.3"
    rows = [line for command in ("timeline", "collectives") for line in cli(command, TINY_LM).out.splitlines()]
    assert [("tiny_lm.py:52" in row) for row in rows if f"{name} " in row][:2] == [True, True]
    timeline = inspector.timeline(inspector.load(TINY_LM), chip="h100")
    sources = {one.source for one in timeline.events + timeline.waits if one.instruction == name}
    trace = json.loads(chrome_trace.chrome_trace(timeline, lambda op: op.inst.name == name))["traceEvents"]
    sources.update(one["args"]["source"] for one in trace if name in one["name"])
    assert len(sources) == 1 and sources.pop().endswith("tiny_lm.py:52")


def test_what_cannot_be_timed_gets_a_clear_answer(cli, saved):
    assert (outcome := cli("timeline", saved(looped()))).status == 2 and "--chip h100" in outcome.err
    assert (outcome := cli("timeline", sample("broken_cycle"), "--chip", "h100")).status == 2
    assert "needs a module without errors" in outcome.err
    out = cli("timeline", saved(looped(RANDOM)), *FLAGS).out
    assert "×?" in out and "A loop of unknown length is counted once." in out
    assert "Not partitioned yet" in cli("timeline", sample("sharded_mlp"), "--chip", "h100").out
    assert cli("timeline", saved(text_of("ROOT x = f32[8] parameter(0)")), "--chip", "h100", "-o", "t.json").status == 0
    with pytest.raises(inspector.HloError, match="needs a chip"):
        inspector.timeline(inspector.parse(looped()))


@pytest.mark.parametrize(
    ("profile", "events", "wait"),
    [
        (tpu_profile, {"product": (0, 40), "start": (0, 50)}, (40, 10)),
        (gpu_profile, {"product": (0, 40), "start": (30, 25)}, (40, 15)),
    ],
)
def test_a_profile_gives_measured_times(cli, saved, profile, events, wait):
    data = cli("timeline", saved(profile(), "p.xplane.pb"), "--format", "json").data

    def microseconds(one):
        return round(one["start"] * 1e6), round(one["seconds"] * 1e6)

    assert data["measured"] is True and data["seconds"] == approx(sum(wait) / 1e6)
    assert {one["instruction"]: microseconds(one) for one in data["events"]} == events
    assert list(map(microseconds, data["waits"])) == [wait]


def slices_in(path):
    events = json.loads(Path(path).read_text())["traceEvents"]
    threads = {one["tid"]: one["args"]["name"] for one in events if one["name"] == "thread_name"}
    return [one | {"track": threads[one["tid"]]} for one in events if one["ph"] == "X"], events


def test_the_trace_has_every_trip_with_its_line_and_a_counter(cli, saved):
    path = saved(looped())
    seconds = cli("timeline", path, *FLAGS, "-o", "trace.json", "--format", "json").data["seconds"]
    slices, events = slices_in("trace.json")
    products = [one for one in slices if one["name"] == "product"]
    assert len(products) == 12 and products[0]["track"] == "compute"
    assert (products[0]["args"]["scope"], products[0]["args"]["source"]) == ("layers/mlp", "model.py:7")
    assert {one["track"] for one in slices if one["name"] == "summed"} == {"model", "waiting"}
    assert max(one["ts"] + one["dur"] for one in slices) == approx(seconds * 1e6)
    assert all(a["ts"] + a["dur"] <= b["ts"] + 1e-6 for a, b in pairwise(slices) if a["tid"] == b["tid"])
    assert max(one["args"]["bytes"] for one in events if one["ph"] == "C") >= 2 * 4096 * 4096 * 2
    assert cli("timeline", path, *FLAGS, "-o", path).status == 2 and path.read_text() == looped()


def test_the_trace_of_a_very_long_loop_has_its_first_trips(cli, saved, monkeypatch):
    monkeypatch.setattr(chrome_trace, "_MAX_SLICES", 100)
    cli("timeline", saved(looped("constant(1000000)")), *FLAGS, "-o", "trace.json")
    slices, _ = slices_in("trace.json")
    written = sum(one["name"] == "product" for one in slices)
    assert 1 < written < 100 and f"{1_000_000 - written:,} more trips" in [one["name"] for one in slices]


def test_cost_lists_what_is_furthest_from_its_prediction(cli, saved):
    path = saved(tpu_profile(), "p.xplane.pb")
    data = cli("cost", path, "--format", "json").data
    product = next(one for one in data["instructions"] if one["instruction"] == "product")
    first = data["furthest"][0]
    assert (first["instruction"], first["source"]) == ("product", "model.py:7")
    assert (first["measured_seconds"], first["predicted_seconds"]) == approx((40e-6, product["predicted_seconds"]))
    assert "Furthest from their prediction" in cli("cost", path).out
    assert cli("cost", saved(looped()), *FLAGS, "--format", "json").data["furthest"] == []


@pytest.mark.parametrize("flags", [("--overview",), ("--computation", "body")])
def test_a_picture_is_headed_by_the_predicted_time_and_its_parts(cli, saved, drawn, flags):
    path = saved(looped())
    cost = cli("cost", path, *FLAGS, "--format", "json").data
    dot, _ = drawn(path, *FLAGS, *flags)
    assert f"a predicted {format_seconds(cost['seconds']['predicted'])}, at " in dot
    assert f"{format_seconds(cost['predicted']['waiting']['model'])} waiting for model" in dot
    assert format_seconds(cost["seconds"]["bound"]) not in dot
    assert "predicted" not in drawn(path, *flags)[0]


@pytest.mark.parametrize("name", ["step.html", "step.md"])
def test_a_report_has_the_predicted_time_with_its_parts_and_no_second_total(cli, name):
    cost = cli("cost", TINY_LM, "--chip", "h100", "--format", "json").data
    cli("report", TINY_LM, "--chip", "h100", "-o", name)
    text = Path(name).read_text()
    assert format_seconds(cost["seconds"]["predicted"]) in text.partition("Step time")[2][:80]
    assert f"of peak flops: {format_seconds(cost['predicted']['compute'])} compute + " in text
    assert "Lower bound" not in text and "Lower bound" in cli("cost", TINY_LM, "--chip", "h100").out


@pytest.mark.parametrize("width", [80, 140])
async def test_the_uis_title_has_the_time_once_a_chip_is_set(cli, width):
    seconds = cli("timeline", TINY_LM, "--chip", "h100", "--format", "json").data["seconds"]
    async with opened(TINY_LM, (width, 30)) as ui:
        await ui.press("do:the chip", *"h100", "enter")
        title = ui.screen.splitlines()[1]
        assert format_seconds(seconds) in title and ("predicted on h100, at " in title) == (width == 140)


def test_a_profile_tells_the_trips_of_a_loop_of_unknown_length(cli, saved):
    space = space_with({})
    plane = Plane(space, "/device:TPU:0", TPU_V5E)
    steps = [
        (name, at + start, took) for at in (0, 30, 60) for name, start, took in (("product", 0, 10), ("summed", 10, 20))
    ]
    plane.line("XLA Ops", [(f"%{name} = …", at, took, {"program_id": 7}) for name, at, took in steps])
    plane.line("XLA Modules", [("m(7)", 0, 90, {})])
    arguments = saved(looped(RANDOM)), "--trace", saved(space.SerializeToString(), "p.xplane.pb")
    events = cli("timeline", *arguments, "--format", "json").data["events"]
    assert [(one["repeats"], round(one["seconds"] * 1e6)) for one in events] == [(3, 10), (3, 20)]
    assert "×3" in cli("timeline", *arguments).out


def test_layers_that_are_only_numbered_are_named_with_their_list(cli, saved, drawn):
    path = saved(unrolled(4).replace("layer_", "blocks/"))
    assert "blocks/{0-3} ×4" in cli("timeline", path, *FLAGS).out
    assert "blocks/{0-3} ×4" in drawn(path, "--overview")[0]
