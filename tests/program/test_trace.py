"""Following a program's values through loops, branches, asynchronous operations and fusions."""

from inspector import parse
from inspector.index.module_index import ModuleIndex
from inspector.program.inline import inlined
from inspector.program.trace import back, first_way_back, forward, forward_from, moves, moves_or_fuses

TEXT = """HloModule m, replica_count=2
sum { x = f32[] parameter(0)  y = f32[] parameter(1)  ROOT s = f32[] add(x, y) }
fused { f = f32[8] parameter(0)  cast = bf16[8] convert(f)  ROOT inner = bf16[8] negate(cast) }
wrapped { w = f32[8] parameter(0)  ROOT turned = f32[8] reverse(w), dimensions={0} }
test { t = (f32[8], f32[8], pred[]) parameter(0)  ROOT go = pred[] get-tuple-element(t), index=2 }
body {
  state = (f32[8], f32[8], pred[]) parameter(0)
  kept = f32[8] get-tuple-element(state), index=0
  carried = f32[8] get-tuple-element(state), index=1
  flag = pred[] get-tuple-element(state), index=2
  next = f32[8] multiply(kept, carried)
  ROOT out = (f32[8], f32[8], pred[]) tuple(kept, next, flag)
}
yes { ROOT same = f32[8] parameter(0) }
no { n = f32[8] parameter(0)  ROOT other = f32[8] exponential(n) }
ENTRY main {
  a = f32[8] parameter(0)
  b = f32[8] parameter(1)
  p = pred[] parameter(2)
  start = (f32[8], f32[8]) all-reduce-start(a, b), replica_groups={}, to_apply=sum
  done = (f32[8], f32[8]) all-reduce-done(start)
  first = f32[8] get-tuple-element(done), index=0
  second = f32[8] get-tuple-element(done), index=1
  initial = (f32[8], f32[8], pred[]) tuple(first, second, p)
  loop = (f32[8], f32[8], pred[]) while(initial), condition=test, body=body
  last = f32[8] get-tuple-element(loop), index=1
  chosen = f32[8] conditional(p, last, last), true_computation=yes, false_computation=no
  begun = ((f32[8]), f32[8]) async-start(chosen), calls=wrapped
  ended = f32[8] async-done(begun)
  fusion = bf16[8] fusion(ended), kind=kLoop, calls=fused
  ROOT result = (bf16[8], f32[8]) tuple(fusion, ended)
}
"""


def program_and_values(text):
    program = inlined(ModuleIndex(parse(text)))
    return program, {inst.name: program.array_of(inst) for inst in program.index.module.entry.instructions}


def names(values):
    return [value.producer.inst.name for value in values]


def test_the_way_back_forks_at_branches_and_loops_and_keeps_to_its_part_of_a_handle():
    program, values = program_and_values(TEXT)
    assert names(back(program, values["ended"]).ends) == ["turned"]
    assert names(back(program, values["ended"], moves).ends) == ["next", "b", "other"]
    assert names(first_way_back(program, values["second"], moves)) == ["done", "start", "b"]


def test_a_fusion_is_opened_on_demand():
    program, values = program_and_values(TEXT)
    assert names(back(program, values["fusion"], moves).ends) == ["fusion"]
    (inner,) = back(program, values["fusion"], moves_or_fuses).ends
    assert inner.producer.id == "fusion/inner"
    assert forward(program, inner).is_output
    assert [op.id for op in forward(program, values["ended"], moves).ops] == ["fusion"]
    uses = forward(program, values["ended"], moves_or_fuses)
    assert names(uses.chain_to(*uses.ops)) == ["ended", "f", "cast"]


def test_only_the_part_that_changes_leaves_a_loop():
    program, values = program_and_values(TEXT)
    kept, carried = (forward(program, values[name], moves) for name in "ab")
    assert ([op.inst.name for op in kept.ops], kept.is_output) == (["next"], False)
    assert ([op.inst.name for op in carried.ops], carried.is_output) == (["next", "other", "fusion"], True)


def test_a_way_may_be_of_any_length():
    copies = "\n".join(f"v{n + 1} = f32[2] copy(v{n})" for n in range(3000))
    program, values = program_and_values(f"HloModule m\nENTRY main {{\nv0 = f32[2] parameter(0)\n{copies}\n}}")
    assert back(program, values["v3000"]).ends == [values["v0"]]
    assert forward(program, values["v0"]).is_output


def test_the_results_of_a_start_are_those_of_its_done_and_one_that_is_missing_has_no_uses():
    program, values = program_and_values(TEXT)
    start, fusion = values["start"].producer, values["fusion"].producer
    assert [op.inst.name for op in forward_from(program, start, 1).ops] == ["next", "other", "turned"]
    assert (forward_from(program, fusion, 0).is_output, forward_from(program, fusion, 1).is_output) == (True, False)
