"""Memory of asynchronous operations, pinned and offloaded buffers, donations and call trees."""

import pytest
from helpers import module_of

import inspector

MiB = 1 << 20
SCHEDULED = "is_scheduled=true"
SQUARE = "f32[1024,1024]"  # 4 MiB
SCALAR = "x = f32[] parameter(0)  "
WORK = (
    "work { p = f32[] parameter(0)  big = f32[2048,1024] broadcast(p), dimensions={}"
    "  ROOT r = f32[] reduce(big, p), dimensions={0,1}, to_apply=sum }"
)

pytestmark = pytest.mark.filterwarnings("ignore::inspector.HloWarning")  # the caveats are also in the result


def peaks(body, header=SCHEDULED, callees=""):
    """In whole MiB, by memory space."""
    return {space.space: space.peak_bytes // MiB for space in inspector.memory(module_of(body, header, callees)).spaces}


@pytest.mark.parametrize(
    ("start", "done"),
    [("call-start(x), to_apply=work", "call-done(s)"), ("async-start(x), calls=work", "async-done(s)")],
)
def test_what_an_asynchronous_call_needs_is_live_until_its_done(start, done):
    callee = (
        WORK
        if "call-" in start
        else WORK.replace("work", "inner")
        + ("  work { p = f32[] parameter(0)  ROOT c = f32[] call(p), to_apply=inner }")
    )
    meanwhile = f"b = {SQUARE} broadcast(x), dimensions={{}}  c = f32[] reduce(b, x), dimensions={{0,1}}, to_apply=sum"
    begin, end = f"s = ((f32[]), f32[]) {start}", f"d = f32[] {done}"
    assert peaks(f"{SCALAR}{begin}  {meanwhile}  {end}  ROOT o = f32[] add(c, d)", callees=callee) == {0: 12}
    assert peaks(f"{SCALAR}{begin}  {end}  {meanwhile}  ROOT o = f32[] add(c, d)", callees=callee) == {0: 8}


UPDATE = (
    f"update {{ a = {SQUARE} parameter(0)  u = f32[1,1] parameter(1)  i = s32[] parameter(2)  j = s32[] parameter(3)"
    f"  ROOT r = {SQUARE} dynamic-update-slice(a, u, i, j) }}"
)


@pytest.mark.parametrize(
    ("start", "done"),
    [
        ("dynamic-update-slice-start(a, u, i, i)", "dynamic-update-slice-done"),
        ("async-start(a, u, i, i), calls=update", "async-done"),
        ("fusion-start(a, u, i, i), kind=kLoop, calls=update", "fusion-done"),
    ],
)
def test_an_asynchronous_update_is_in_place_unless_its_operand_is_read_later(start, done):
    body = (
        f"{SCALAR}u = f32[1,1] parameter(1)  i = s32[] parameter(2)  a = {SQUARE} broadcast(x), dimensions={{}}"
        f"  s = (({SQUARE}, f32[1,1], s32[], s32[]), {SQUARE}) {start}  d = {SQUARE} {done}(s)"
    )
    assert peaks(body, callees=UPDATE) == {0: 4}
    assert peaks(f"{body}  ROOT t = ({SQUARE}, {SQUARE}) tuple(a, d)", callees=UPDATE) == {0: 8}


def test_a_pinned_buffer_takes_memory_once():
    alias = "output_to_operand_aliasing={{}: (0, {})}"
    body = (
        f"{SCALAR}a = {SQUARE} broadcast(x), dimensions={{}}"
        f'  b = b({SQUARE}) custom-call(a), custom_call_target="Pin", {alias}'
        "  other = f32[256,1024] broadcast(x), dimensions={}"
        f'  k = b({SQUARE}) custom-call(b, other), custom_call_target="kernel", {alias}'
        f'  ROOT r = {SQUARE} custom-call(k), custom_call_target="Unpin", {alias}'
    )
    assert peaks(body) == {0: 5}


@pytest.mark.parametrize(
    "move",
    ['"MoveToHost"', '"annotate_device_placement", frontend_attributes={_xla_buffer_placement="pinned_host"}'],
)
def test_a_stack_of_offloaded_values_is_the_hosts(move):
    body = (
        f"{SCALAR}i = s32[] parameter(1)  stack = f32[8,1024,1024] broadcast(x), dimensions={{}}"
        f"  a = {SQUARE} broadcast(x), dimensions={{}}  away = {SQUARE} custom-call(a), custom_call_target={move}"
        "  row = f32[1,1024,1024] reshape(away)  full = f32[8,1024,1024] dynamic-update-slice(stack, row, i, i, i)"
        "  one = f32[1,1024,1024] dynamic-slice(full, i, i, i), dynamic_slice_sizes={1,1024,1024}"
        '  ROOT back = f32[1,1024,1024] custom-call(one), custom_call_target="MoveToDevice"'
    )
    assert peaks(body) == {0: 4, 5: 40}


@pytest.mark.parametrize(("columns", "peak"), [(1024, 4), (1280, 9)], ids=["an output takes it", "none does"])
def test_a_donation_frees_its_input_only_if_an_output_takes_it(columns, peak):
    body = (
        f"x = {SQUARE} parameter(0)  zero = f32[] constant(0)  rows = f32[1024] reduce(x, zero), dimensions={{1}},"
        f" to_apply=sum  ROOT wide = f32[1024,{columns}] broadcast(rows), dimensions={{0}}"
    )
    assert peaks(body, f"{SCHEDULED}, buffer_donor={{ (0, {{}}) }}") == {0: peak}


@pytest.mark.parametrize(("tile", "expected"), [("", {0: 8, 1: 4}), ("T(8,128)", {0: 4, 1: 4})], ids=["GPU", "TPU"])
def test_space_1_is_main_memory_except_on_a_tpu(tile, expected):
    assert peaks(f"x = {SQUARE}{{1,0}} parameter(0)  ROOT c = {SQUARE}{{1,0:{tile}S(1)}} copy(x)") == expected


def call_tree(depth):
    callees = [f"f0 {{ p = {SQUARE} parameter(0)  ROOT r = {SQUARE} transpose(p), dimensions={{1,0}} }}"]
    callees += [
        f"f{n} {{ p = {SQUARE} parameter(0)  a = {SQUARE} call(p), to_apply=f{n - 1}"
        f"  ROOT b = {SQUARE} call(a), to_apply=f{n - 1} }}"
        for n in range(1, depth + 1)
    ]
    body = f"p = {SQUARE} parameter(0)  ROOT r = {SQUARE} call(p), to_apply=f{depth}"
    return inspector.memory(module_of(body, SCHEDULED, "\n".join(callees)))


def test_a_call_tree_is_summarised_with_the_peak_of_a_walked_one():
    walked, summarised = call_tree(4), call_tree(40)
    assert (walked.has_summarised_calls, walked.spaces[0].peak_bytes) == (False, 12 * MiB)
    assert summarised.has_summarised_calls
    assert len(summarised.schedule) < 300
    assert summarised.spaces[0].peak_bytes == 12 * MiB


def test_an_operand_may_arrive_with_an_update():
    module = module_of(
        "x = f32[5] parameter(0)  begin = ((), (), s32[]) call-start(), to_apply=work"
        "  feed = ((f32[5]), f32[5], s32[]) call-update(begin, x)  ROOT end = f32[5] call-done(feed)",
        callees="work { v = f32[5] parameter(0)  ROOT w = f32[5] sqrt(v) }",
    )
    assert inspector.memory(module).spaces[0].peak_bytes == 40


def test_a_summarised_call_is_sharded_as_the_first_one():
    def peak(depth):
        callees = [f"f0 {{ p = {SQUARE} parameter(0)  ROOT r = {SQUARE} reverse(p), dimensions={{1}} }}"]
        for n in range(depth):
            calls = f"a = {SQUARE} call(p), to_apply=f{n}  ROOT b = {SQUARE} call(a), to_apply=f{n}"
            callees.append(f"f{n + 1} {{ p = {SQUARE} parameter(0)  {calls} }}")
        body = f"p = {SQUARE} parameter(0), sharding={{devices=[2,1]<=[2]}}  r = {SQUARE} call(p), to_apply=f{depth}"
        return inspector.memory(module_of(body, "num_partitions=2", "\n".join(callees))).spaces[0]

    assert {buffer.bytes for buffer in peak(40).live} == {2 * MiB}
