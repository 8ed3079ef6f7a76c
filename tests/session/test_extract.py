import pytest
from helpers import module_of, names, rules_of, sample, text_of

import inspector

CHAIN = """x = f32[4] parameter(0)  y = f32[4] parameter(1)  a = f32[4] negate(y)  b = f32[4] tanh(a)
    c = f32[4] add(b, a)  d = f32[4] multiply(c, x)"""

pytestmark = pytest.mark.filterwarnings(
    "ignore:widened the extract:inspector.HloWarning", "ignore:the extract breaks the rule:inspector.HloWarning"
)


def outline(module):
    return " ".join(f"{inst.name}:{inst.opcode}" for inst in module.entry.instructions)


def extracted(body, name, header="", callees="", **options):
    module = inspector.extract(module_of(body, header, callees), f"main/{name}", **options)
    assert rules_of(module) == []
    return module


@pytest.mark.parametrize(
    ("depth", "expected"),
    [
        (0, "a:parameter b:parameter c:add"),
        (1, "y:parameter a:negate b:tanh c:add"),
        (9, "y:parameter a:negate b:tanh c:add"),
    ],
)
def test_operands_are_kept_to_a_depth(depth, expected):
    module = extracted(CHAIN, "c", depth=depth)
    assert (outline(module), module.entry.root.name) == (expected, "c")


def test_the_default_is_one_step():
    assert outline(extracted(CHAIN, "d")) == "x:parameter a:parameter b:parameter c:add d:multiply"


@pytest.mark.parametrize(("length", "opcode"), [(200, "constant"), (201, "parameter")])
def test_a_long_constant_at_the_edge_becomes_a_parameter(length, opcode):
    body = f"k = f32[] constant({'1.'.ljust(length, '0')})  r = f32[] negate(k)"
    assert outline(extracted(body, "r", depth=0)) == f"k:{opcode} r:negate"
    assert outline(extracted(body, "r", depth=1)) == "k:constant r:negate"


def test_an_elided_constant_at_the_edge_becomes_a_parameter():
    assert (
        outline(extracted("k = f32[64] constant({...})  r = f32[64] negate(k)", "r", depth=0)) == "k:parameter r:negate"
    )


def test_a_token_at_the_edge_is_made_afresh():
    body = "x = f32[4] parameter(0)  t = token[] after-all()  u = token[] outfeed(x, t)  v = token[] outfeed(x, u)"
    assert outline(extracted(body, "v", depth=0)) == "x:parameter u:after-all v:outfeed"


@pytest.mark.parametrize("name", ["s", "d"])
def test_a_start_comes_with_its_done(name):
    body = """x = f32[4] parameter(0)  a = f32[4] negate(x)  s = f32[4] all-reduce-start(a), to_apply=sum
        d = f32[4] all-reduce-done(s)  r = f32[4] tanh(d)"""
    module = extracted(body, name, depth=0)
    assert (outline(module), module.entry.root.name) == ("a:parameter s:all-reduce-start d:all-reduce-done", "d")


@pytest.mark.parametrize("name", ["s", "u", "d"])
def test_all_the_steps_of_a_wrapper_come_together(name):
    handle = "((f32[4]), f32[4])"
    body = f"""x = f32[4] parameter(0)  s = {handle} async-start(x), calls=f  u = {handle} async-update(s)
        d = f32[4] async-done(u)"""
    module = extracted(body, name, callees="f { p = f32[4] parameter(0)  ROOT n = f32[4] negate(p) }", depth=0)
    assert (outline(module), module.entry.root.name) == ("x:parameter s:async-start u:async-update d:async-done", "d")


def test_the_done_of_another_start_is_not_the_root():
    body = """x = f32[4] parameter(0)  s = f32[4] all-reduce-start(x), to_apply=sum  d = f32[4] all-reduce-done(s)
        t = f32[4] all-reduce-start(d), to_apply=sum  e = f32[4] all-reduce-done(t)"""
    assert extracted(body, "t").entry.root.name == "e"


def test_only_the_computations_that_it_calls_are_kept():
    callees = "f { p = f32[] parameter(0)  ROOT q = f32[] call(p, p), to_apply=sum }\ng { p = f32[] parameter(0) }"
    body = "x = f32[] parameter(0)  a = f32[] call(x), to_apply=g  b = f32[] call(a), to_apply=f"
    assert names(extracted(body, "b", callees=callees, depth=0).computations) == ["sum", "f", "main"]


@pytest.mark.parametrize(("depth", "kept"), [(0, []), (1, ["a"])])
def test_control_edges_are_kept_only_within_the_extract(depth, kept):
    body = (
        "x = f32[] parameter(0)  a = f32[] negate(x)  b = f32[] tanh(x)  c = f32[] abs(a), control-predecessors={a, b}"
    )
    assert names(extracted(body, "c", depth=depth).entry.root.control_predecessors) == kept


def test_the_edge_of_a_manual_region_is_not_crossed():
    body = """x = f32[4] parameter(0), sharding={devices=[2]<=[2]}
        m = f32[2] custom-call(x), custom_call_target="SPMDFullToShardShape", sharding={manual}
        r = f32[2] negate(m), sharding={manual}"""
    module = extracted(body, "r", depth=5)
    assert (outline(module), str(module.entry.parameters[0].sharding)) == ("m:parameter r:negate", "{manual}")


@pytest.mark.parametrize(("strip", "count"), [(False, 3), (True, 0)])
def test_metadata_is_kept_or_stripped_everywhere(strip, count):
    body = """x = f32[4] parameter(0), metadata={op_name="secret"}
        r = f32[4] negate(x), metadata={op_name="secret"}, sharding={replicated metadata={op_name="secret"}}"""
    module = extracted(body, "r", strip_metadata=strip)
    assert inspector.to_text(module).count("secret") == count
    assert module.entry.root.sharding.is_replicated


def test_the_header_keeps_device_counts_and_gets_the_new_signature():
    header = "is_scheduled=true, num_partitions=2, entry_computation_layout={(f32[4]{0}, f32[4]{0})->f32[4]{0}}"
    module = extracted(CHAIN, "b", header, depth=0)
    assert (module.is_scheduled, module.topology.partitions) == (False, 2)
    assert len(module.attributes["entry_computation_layout"].parameters) == 1
    assert "entry_computation_layout" not in extracted(CHAIN, "b").attributes


def test_an_extract_of_a_broken_module():
    module = module_of("x = f32[4] parameter(0)  bad = f32[4] negate(x, ,)  r = f32[4] add(bad, f32[4] missing)")
    assert outline(inspector.extract(module, "r", depth=3)) == "missing:parameter bad:parameter r:add"
    with pytest.raises(inspector.HloError, match="could not be read"):
        inspector.extract(module, "bad")


def test_every_extract_of_a_sample_is_valid():
    module = inspector.load(sample("train_step"))
    for inst in module.entry.instructions:
        assert rules_of(inspector.extract(module, f"{module.entry.name}/{inst.name}")) == []


ALIASED = "output_to_operand_aliasing={{}: (0, {})}"
HANDLE = "(f32[4], u32[], token[])"
PIPELINE = f"""never {{ state = ({HANDLE}) parameter(0)  ROOT no = pred[] constant(false) }}
step {{ state = ({HANDLE}) parameter(0)  open = {HANDLE} get-tuple-element(state), index=0
  got = (f32[4], token[]) recv-done(open), channel_id=1  tok = token[] after-all()
  again = {HANDLE} recv(tok), channel_id=1  ROOT next = ({HANDLE}) tuple(again) }}"""
PIPELINED = f"""tok = token[] after-all()  first = {HANDLE} recv(tok), channel_id=1  init = ({HANDLE}) tuple(first)
    loop = ({HANDLE}) while(init), condition=never, body=step  open = {HANDLE} get-tuple-element(loop), index=0
    last = (f32[4], token[]) recv-done(open), channel_id=1"""


def pinned(writes):
    lines = [
        "x = f32[4] parameter(0)  y = f32[4] negate(x)",
        f'b0 = b(f32[4]) custom-call(y), custom_call_target="Pin", {ALIASED}',
        *(f'b{n + 1} = b(f32[4]) custom-call(b{n}), custom_call_target="bump", {ALIASED}' for n in range(writes)),
        f'freed = f32[4] custom-call(b{writes}), custom_call_target="Unpin", {ALIASED}',
    ]
    return "\n".join(lines)


@pytest.mark.parametrize("writes", [1, 200])
def test_a_buffer_comes_with_its_pin_and_no_more(writes):
    module = extracted(pinned(writes), "freed")
    assert names(module.entry.instructions) == ["y", *(f"b{n}" for n in range(writes + 1)), "freed"]
    assert names(module.entry.parameters) == ["y"]


@pytest.mark.parametrize("name", ["main/first", "main/init", "step/again", "step/next"])
def test_a_start_keeps_its_done_through_a_loop(name):
    module = inspector.extract(module_of(PIPELINED, callees=PIPELINE), name)
    found = inspector.verify_module(module, profile="xla")
    assert [d for d in found if d.severity == "error" or d.rule == "unfinished-start"] == []
    assert {"recv", "while", "recv-done"} <= {site.instruction.opcode for site in module.sites()}


def test_a_buffer_in_a_loop_body_brings_the_loop():
    callees = f"""never {{ b = b(f32[4]) parameter(0)  ROOT no = pred[] constant(false) }}
        step {{ b = b(f32[4]) parameter(0)
          ROOT bumped = b(f32[4]) custom-call(b), custom_call_target="bump", {ALIASED} }}"""
    body = f"{pinned(0).rpartition('freed')[0]}  loop = b(f32[4]) while(b0), condition=never, body=step"
    module = inspector.extract(module_of(body, callees=callees), "bumped")
    assert (outline(module), rules_of(module)) == ("y:parameter b0:custom-call loop:while", [])


@pytest.mark.parametrize("name", ["inside", "outside"])
def test_the_edge_of_a_shardy_region_brings_the_other_edge(name):
    axes = 'frontend_attributes={xla.sdy.manual_axes="#sdy<manual_axes{\\"x\\"}>"}'
    body = f"""x = f32[4] parameter(0)
        inside = f32[2] custom-call(x), custom_call_target="xla.sdy.GlobalToLocalShape", {axes}
        work = f32[2] negate(inside)
        outside = f32[4] custom-call(work), custom_call_target="xla.sdy.LocalToGlobalShape", {axes}
        after = f32[4] tanh(outside)"""
    assert names(extracted(body, name).entry.instructions) == ["x", "inside", "work", "outside"]


def test_the_user_is_told_only_of_an_extract_that_was_widened(cli, saved):
    path = saved(text_of(pinned(1)))
    outcome = cli("extract", path, "freed", "--format", "json")
    assert outcome.data["note"].startswith("widened the extract by 1 instruction")
    assert outcome.data["note"] in outcome.err and outcome.data["note"] in outcome.data["text"]
    outcome = cli("extract", path, "y", "--format", "json")
    assert (outcome.data["note"], outcome.err) == (None, "")


def test_an_error_of_the_original_is_kept_and_widens_nothing():
    module = inspector.extract(module_of(f"{CHAIN}  bad = f32[5] negate(d)"), "bad", depth=0)
    assert (outline(module), rules_of(module) != []) == ("d:parameter bad:negate", True)


def test_stripping_takes_metadata_out_of_a_sharding_and_leaves_other_attributes_alone():
    body = """x = f32[4] parameter(0)
        y = f32[4] negate(x), sharding={replicated metadata={op_name="secret"}}, frontend_attributes={a="metadata="}"""
    text = inspector.to_text(extracted(body, "y", strip_metadata=True))
    assert "sharding={replicated}" in text
    assert 'frontend_attributes={a="metadata="}' in text
