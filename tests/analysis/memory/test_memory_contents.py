"""What `memory` says that each buffer at the peak holds."""

import re
from pathlib import Path

import pytest
from helpers import module_of, text_of

from inspector.analysis.memory.argument_names import argument_group
from inspector.analysis.memory.contents import contents_of
from inspector.index.module_index import ModuleIndex
from inspector.render.terminal.table_layout import fit_text
from inspector.session.document import Document
from inspector.views.topics import memory_tables


def named(name, line):
    return f'metadata={{op_name="jit(step)/{name}" source_file="model.py" source_line={line}}}'


SCAN = 99  # the line that nothing may be blamed on
STATE = "(s32[], f32[256], f32[4,256])"
BACKWARD_STATE = "(s32[], f32[4,256], f32[256], f32[256])"
TRAINING = f"""HloModule step, is_scheduled=true, input_output_alias={{ {{0}}: (1, {{}}, may-alias) }}
write {{
  stack = f32[4,256] parameter(0)
  value = f32[256] parameter(1)
  at = s32[] parameter(2)
  first = s32[] constant(0)
  row = f32[1,256] reshape(value)
  ROOT written = f32[4,256] dynamic-update-slice(stack, row, at, first), {named("jvp()/while/body/update", SCAN)}
}}
forward {{
  state = {STATE} parameter(0)
  i = s32[] get-tuple-element(state), index=0
  h = f32[256] get-tuple-element(state), index=1
  hs = f32[4,256] get-tuple-element(state), index=2
  filled = f32[4,256] fusion(hs, h, i), kind=kLoop, calls=write, {named("jvp()/while/body/update", SCAN)}
  next = f32[256] tanh(h), {named("jvp()/while/body/layers/attn/tanh", 42)}
  ROOT out = {STATE} tuple(i, next, filled)
}}
backward {{
  state = {BACKWARD_STATE} parameter(0)
  i = s32[] get-tuple-element(state), index=0
  hs = f32[4,256] get-tuple-element(state), index=1
  sum = f32[256] get-tuple-element(state), index=2
  w = f32[256] get-tuple-element(state), index=3
  first = s32[] constant(0)
  sliced = f32[1,256] dynamic-slice(hs, i, first), dynamic_slice_sizes={{1,256}}
  flat = f32[256] bitcast(sliced)
  wide = f32[8,256] broadcast(flat), dimensions={{1}}, {named("transpose(jvp())/while/body/layers/mlp/spread", 50)}
  dw = f32[256] dot(wide, wide), lhs_batch_dims={{1}}, rhs_batch_dims={{1}}, lhs_contracting_dims={{0}},
    rhs_contracting_dims={{0}}, {named("transpose(jvp())/while/body/layers/mlp/dot_general", 51)}
  scaled = f32[256] multiply(dw, w), {named("transpose(jvp())/while/body/layers/mlp/mul", 52)}
  added = f32[256] add(sum, scaled), {named("transpose(jvp())/while/body/add_any", SCAN)}
  ROOT out = {BACKWARD_STATE} tuple(i, hs, added, w)
}}
go_on {{
  state = {STATE} parameter(0)
  ROOT yes = pred[] constant(true)
}}
go_back {{
  state = {BACKWARD_STATE} parameter(0)
  ROOT yes = pred[] constant(true)
}}
ENTRY main {{
  w = bf16[256] parameter(0), metadata={{op_name="params['mlp']['w']"}}
  mu = f32[256] parameter(1), metadata={{op_name="opt_state[0].mu['mlp']['w']"}}
  x = f32[256] parameter(2), metadata={{op_name="x"}}
  zero = f32[] constant(0)
  start = s32[] constant(0)
  new_mu = f32[256] negate(mu), {named("neg", 70)}
  zeros = f32[4,256] broadcast(zero), dimensions={{}}, {named("jvp()/broadcast_in_dim", SCAN)}
  before = {STATE} tuple(start, x, zeros)
  ran = {STATE} while(before), condition=go_on, body=forward, {named("jvp()/while", SCAN)}
  hs = f32[4,256] get-tuple-element(ran), index=2
  no_sum = f32[256] broadcast(zero), dimensions={{}}, {named("transpose(jvp())/broadcast_in_dim", SCAN)}
  cast = f32[256] convert(w)
  between = {BACKWARD_STATE} tuple(start, hs, no_sum, cast)
  back = {BACKWARD_STATE} while(between), condition=go_back, body=backward, {named("transpose(jvp())/while", SCAN)}
  gradient = f32[256] get-tuple-element(back), index=2
  step = bf16[256] convert(gradient), {named("convert_element_type", 71)}
  ROOT result = (f32[256], bf16[256]) tuple(new_mu, step)
}}
"""
FORWARD_PEAK = TRAINING.replace("  filled =", "  big = f32[64,256] broadcast(h), dimensions={1}\n  filled =")


@pytest.fixture
def memory(cli, saved):
    return lambda text, *flags: cli("memory", saved(text), *flags)


def described(data, space=0):
    keys = "kind", "argument", "operation", "scope", "phase", "source"
    return {one["instruction"]: tuple(one[key] for key in keys) for one in data["spaces"][space]["live"]}


def rows(text):
    return [re.split(r"  +", line.strip()) for line in text.splitlines()]


def test_buffers_are_named_for_what_computed_them(memory):
    live = described(memory(TRAINING, "--format", "json").data)
    assert live["filled"] == ("saved", None, "tanh", "layers/attn", "forward", "model.py:42")
    assert live["no_sum"] == ("temporary", None, "mul", "layers/mlp", "backward", "model.py:52")
    assert live["cast"] == ("temporary", "params['mlp']['w']", None, "layers/mlp", "backward", "model.py:52")
    assert live["new_mu"] == ("output", "opt_state[0].mu['mlp']['w']", "neg", None, "other", "model.py:70")
    assert live["x"] == ("argument", "x", None, None, None, None)


def test_zeros_are_named_for_what_a_loop_will_write(memory):
    live = described(memory(FORWARD_PEAK, "--format", "json").data)
    assert live["zeros"] == ("saved", None, "tanh", "layers/attn", "forward", "model.py:42")


def test_totals_add_up_to_the_peak(memory):
    data = memory(TRAINING, "--format", "json").data
    assert data["by_kind"] == {"argument": 1536, "saved": 4096, "temporary": 11264, "output": 1024}
    assert data["by_argument"] == {"x": 1024, "params": 512}
    assert data["by_scope"] == {"layers/mlp": 10240, "layers/attn": 4096 + 1024, "": 2560}  # the stack, and a slice
    assert (data["spaces"][0]["peak_bytes"], data["xla"]) == (17920, None)


def test_a_stack_is_shown_as_its_slices(memory):
    shown = rows(memory(TRAINING).out)
    assert ["layers/attn tanh", "saved", "4 KiB", "4 × 1 KiB", "f32[256]", "model.py:42"] in shown
    assert ["saved for backward", "4 KiB", "23%"] in shown


def test_the_plot_names_the_phases(memory):
    assert re.search(r"phase │·+ other ·+>+ forward >+<+ backward <+", memory(TRAINING).out)


def test_without_names_nothing_is_called_saved(memory):
    bare = re.sub(r", metadata=\{.*\}", "", TRAINING)
    text = memory(bare).out
    assert "saved activations cannot be told from temporaries" in text
    assert "phase" not in text
    assert memory(bare, "--format", "json").data["by_kind"]["saved"] == 0
    assert "cannot be told" not in memory(TRAINING).out


def test_layers_that_differ_by_a_number_share_a_row(memory):
    text = f"""HloModule m, is_scheduled=true
    ENTRY main {{
      x = f32[256] parameter(0)
      a = f32[256] exponential(x), {named("jvp(layer_0)/exp", 3)}
      b = f32[256] exponential(a), {named("jvp(layer_1)/exp", 3)}
      ROOT c = f32[512] concatenate(a, b), dimensions={{0}}, {named("transpose(jvp(head))/concatenate", 4)}
    }}"""
    assert ["layer_* exp", "saved", "2 KiB", "2 × 1 KiB", "f32[256]", "model.py:3"] in rows(memory(text).out)


def test_what_is_offloaded_is_saved_on_the_host(memory):
    text = f"""HloModule m, is_scheduled=true
    ENTRY main {{
      x = f32[256] parameter(0)
      a = f32[256] exponential(x), {named("jvp(mlp)/exp", 3)}
      leaving = (f32[256]{{0:S(5)}}, f32[256], u32[]) copy-start(a)
      away = f32[256]{{0:S(5)}} copy-done(leaving)
      returning = (f32[256], f32[256]{{0:S(5)}}, u32[]) copy-start(away)
      again = f32[256] copy-done(returning)
      ROOT c = f32[256] negate(again), {named("transpose(jvp(mlp))/neg", 4)}
    }}"""
    assert described(memory(text, "--format", "json").data, 1) == {
        "leaving": ("saved", None, "exp", "mlp", "forward", "model.py:3")
    }
    assert "The peak of host memory S(5), by kind" in memory(text).out


def test_a_shared_callee_has_the_scope_of_each_call(memory):
    text = f"""HloModule m
    helper {{
      p = f32[256] parameter(0)
      ROOT e = f32[256] exponential(p), metadata={{op_name="exp"}}
    }}
    ENTRY main {{
      x = f32[256] parameter(0)
      a = f32[256] call(x), to_apply=helper, {named("attn/jit(f)", 1)}
      b = f32[256] call(x), to_apply=helper, {named("mlp/jit(f)", 2)}
      ROOT both = (f32[256], f32[256]) tuple(a, b)
    }}"""
    assert memory(text, "--format", "json").data["by_scope"] == {"": 1024, "attn/f": 1024, "mlp/f": 1024}


def test_argument_names_come_from_the_first_stage(cli, saved):
    text = "HloModule jit_f\nENTRY main {\n  p = f32[4] parameter(0)%s\n  ROOT n = f32[4] negate(p)\n}"
    saved(text % ', metadata={op_name="weights"}', "module_0000.jit_f.before_optimizations.txt")
    last = saved(text % "", "module_0000.jit_f.cpu_after_optimizations.txt")
    assert cli("memory", Path(last).parent, "--format", "json").data["by_argument"] == {"weights": 16}


@pytest.mark.parametrize(
    ("name", "group"),
    [
        ("params['params']['head']['kernel']", "params"),
        ("m['layers'][0]['up']", "m"),
        ("opt_state[0].mu['params']['head']", "opt_state[0].mu"),
        ("state.params['params']['head']", "state.params"),
        ("ts.tx[1].nu['head']", "ts.tx[1].nu"),
        ("state['opt_state'][0]['mu']['head']", "state['opt_state'][0]['mu']"),
        ("opt_state[0].nu.layers[3].weight", "opt_state[0].nu"),
        ("model.layers[3].weight", "model"),
        ("state[1][132]", "state[1]"),
        ("tokens", "tokens"),
    ],
)
def test_arguments_are_grouped_by_the_start_of_their_names(name, group):
    assert argument_group(name) == group


@pytest.mark.parametrize("width", range(32, 100, 7))
def test_a_long_argument_is_not_cut_inside_a_bracket(width):
    name = "state['a-long-key-of-the-first-level-of-the-tree']" + "['encoder/block-0/attention']" * 3 + "['w-1']"
    document = Document(module_of(f'x = f32[8] parameter(0), metadata={{op_name="{name}"}}'))
    label = fit_text(
        memory_tables.buffer_table(document, memory_tables.alike_buffers(contents_of(document.index, None)[0]), "")
        .rows[0]
        .cells[0],
        width,
        None,
    )
    assert label.endswith("['w-1']") and "…" in label
    assert all(part.count("[") == part.count("]") for part in label.split("…"))


def test_a_key_with_a_bracket_is_one_piece_of_a_group():
    assert argument_group("state['a[0]b']['kernel']") == "state['a[0]b']"


def test_alike_scopes_are_folded_once(monkeypatch):
    folded = []
    monkeypatch.setattr(memory_tables, "folded_name", lambda names: folded.append(set(names)) or "layer_*")
    layers = [f'a{n} = f32[8] iota(), iota_dimension=0, metadata={{op_name="jit(f)/layer_{n}/iota"}}' for n in range(3)]
    document = Document(module_of("  ".join([*layers, "t = (f32[8], f32[8], f32[8]) tuple(a0, a1, a2)"])))
    table = memory_tables.scope_table(document, contents_of(document.index, None)[0], "")
    assert [list(row.cells[:2]) for row in table.rows] == [["layer_*", 96]]
    assert folded == [{"layer_0", "layer_1", "layer_2"}]


@pytest.mark.parametrize("updates", [1, 2, 3])
def test_a_cache_is_still_its_argument_after_any_number_of_updates(memory, updates):
    body = "cache = f32[4096] parameter(0)  new = f32[8] parameter(1)  at = s32[] parameter(2)"
    body += "  key = f32[8] tanh(new)  v0 = f32[4096] copy(cache)"
    for n in range(updates):
        body += f"  v{n + 1} = f32[4096] dynamic-update-slice(v{n}, key, at)"
    body += f"  wide = f32[4,4096] broadcast(v{updates}), dimensions={{1}}"
    live = described(memory(text_of(body, "is_scheduled=true"), "--format", "json").data)
    assert live[f"v{updates}"][:3] == ("temporary", "cache", None)


@pytest.mark.parametrize(("written", "is_stack"), [("1,256", True), ("2,256", False), ("1,128", False)])
def test_only_an_array_that_is_filled_a_whole_row_at_a_time_is_a_stack(written, is_stack):
    body = f"x = f32[{written}] parameter(0)  at = s32[] parameter(1)  zero = f32[] constant(0)"
    body += f"  blank = f32[4,256] broadcast(zero), dimensions={{}}  part = f32[{written}] tanh(x)"
    body += "  filled = f32[4,256] dynamic-update-slice(blank, part, at, at)"
    contents = contents_of(ModuleIndex(module_of(body, "is_scheduled=true")), None)[0]
    assert max(contents, key=lambda content: content.buffer.bytes).is_stack is is_stack
