import pytest
from helpers import DATA, module_of, sample

import inspector
from inspector.analysis.memory.live_ranges import timeline_of
from inspector.analysis.memory.liveness import memory_of
from inspector.analysis.memory.reservation import Reservation, most_reserved_bytes, predicted_reservation
from inspector.index.module_index import ModuleIndex
from inspector.program.inline import inlined

UNIT = 256 * 256 * 4
PARAMETERS = "x = f32[256,256] parameter(0)  w = f32[256,256] parameter(1)  "
DOT = "f32[256,256] dot({}, w), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}}".format
DONATED = ", input_output_alias={ {}: (0, {}) }"

pytestmark = pytest.mark.filterwarnings("ignore::inspector.HloWarning")  # the caveats are also in the result


@pytest.mark.parametrize(
    ("body", "header", "units"),
    [
        (f"a = {DOT('x')}  b = {DOT('a')}  c = {DOT('b')}", "", 4),
        ("a = f32[256,256] add(x, w)  b = f32[256,256] tanh(a)  c = f32[256,256] negate(b)", "", 3),
        ("a = f32[256,256] add(x, w)  b = f32[256,256] tanh(a)  c = f32[256,256] add(a, b)", "", 4),
        ("i = s32[] constant(0)  u = f32[256,256] dynamic-update-slice(x, w, i, i)", "", 3),
        ("i = s32[] constant(0)  u = f32[256,256] dynamic-update-slice(x, w, i, i)", DONATED, 2),
        ("r = f32[256,256] reverse(x), dimensions={0}", DONATED, 3),
        (
            "t = (f32[256,256]) tuple(x)  g = f32[256,256] get-tuple-element(t), index=0  b = f32[65536] bitcast(g)",
            "",
            2,
        ),
    ],
    ids=["dots", "reused", "read later", "not donated", "donated", "not in place", "forwarded"],
)
def test_peaks(body, header, units):
    assert (
        inspector.memory(module_of(PARAMETERS + body, "is_scheduled=true" + header)).spaces[0].peak_bytes
        == units * UNIT
    )


def test_spaces_are_apart_and_padding_counts():
    spaces = inspector.memory(
        module_of("x = bf16[3,130]{1,0:T(8,128)(2,1)} parameter(0)  y = bf16[3,130]{1,0:S(1)} copy(x)")
    ).spaces
    assert [(space.space, space.peak_bytes, space.live[0].padding_bytes) for space in spaces] == [
        (0, 4096, 3316),
        (1, 780, 0),
    ]


def test_before_partitioning_tiles_and_their_halos_are_counted():
    live = inspector.memory(inspector.load(sample("halo_convolution"))).spaces[0].live
    assert [(buffer.instruction, buffer.shape.dims) for buffer in live] == [
        ("features", (1, 8, 16, 8)),
        ("image", (1, 10, 16, 4)),
        ("image", (1, 8, 16, 4)),
        ("kernel", (3, 3, 4, 8)),
    ]


SPLIT = "sharding={devices=[4,1]<=[4]}"


def test_each_call_of_a_function_is_sized_by_its_own_sharding():
    body = f"""a = f32[256,256] parameter(0), {SPLIT}  b = f32[256,256] parameter(1), sharding={{replicated}}
        c = f32[256,256] call(a), to_apply=f  d = f32[256,256] call(b), to_apply=f
        t = (f32[256,256], f32[256,256]) tuple(c, d)"""
    module = module_of(body, "num_partitions=4", "f { p = f32[256,256] parameter(0)  e = f32[256,256] sine(p) }")
    assert inspector.memory(module).spaces[0].peak_bytes == 2 * (UNIT + UNIT // 4)


def test_a_gathered_weight_has_a_buffer_that_is_named_for_it():
    body = f"x = f32[256,256] parameter(0), {SPLIT}  w = f32[256,256] parameter(1), {SPLIT}  y = {DOT('x')}, {SPLIT}"
    (space,) = inspector.memory(module_of(body, "num_partitions=4")).spaces
    assert (space.peak_bytes, space.live[0].instruction, space.live[0].bytes) == (UNIT + 3 * UNIT // 4, "w", UNIT)


@pytest.mark.parametrize(("header", "units"), [("is_scheduled=true", 4), ("", 2)])
def test_before_compiling_what_will_be_fused_has_no_buffer(header, units):
    body = f"""{PARAMETERS}a = f32[256,256] add(x, w)  b = f32[256,256] multiply(x, w)  c = f32[256,256] divide(a, b)
        zero = f32[] constant(0)  r = f32[] reduce(c, zero), dimensions={{0,1}}, to_apply=sum"""
    assert inspector.memory(module_of(body, header)).spaces[0].peak_bytes // UNIT == units


def test_a_real_module_is_near_what_xla_reserves(cli):
    space = cli("memory", DATA / "gpu-pipeline.hlo", "--format", "json").data["spaces"][0]
    assert space["peak_bytes"] == sum(buffer["bytes"] for buffer in space["live"]) == pytest.approx(3_442_504, rel=0.02)


def test_the_report_says_how_far_to_trust_it(cli):
    assert "rough" in cli("memory", sample("cpu_tasks")).out
    assert "needs a module without errors" in cli("memory", sample("broken_cycle")).out


@pytest.mark.parametrize(("space", "name"), [(5, "host memory S(5)"), (6, "memory space S(6)")])
def test_only_space_5_is_called_host_memory(cli, saved, space, name):
    path = saved(f"HloModule m\nENTRY main {{\n  ROOT x = f32[4]{{0:S({space})}} parameter(0)\n}}\n")
    assert name in cli("memory", path).out


def estimate(body, header="", callees=""):
    return inspector.memory(module_of(body, f"is_scheduled=true{header}", callees))


def live_bytes(body, header="", callees=""):
    """Of the main memory, at each step."""
    return list(estimate(body, header, callees).spaces[0].live_bytes)


# `x` takes 16 bytes throughout, and `a` 16 more until something takes its place.
X_AND_A = "x = f32[4] parameter(0)  a = f32[4] reverse(x), dimensions={0}  "
COMPARE = "less { p = f32[] parameter(0)  q = f32[] parameter(1)  ROOT r = pred[] compare(p, q), direction=LT }"


@pytest.mark.parametrize(
    ("lines", "last"),
    [
        ("r = f32[4] negate(a)", 32),
        ("r = f32[4] add(x, a)", 32),
        ("r = f32[4] add(a, a)", 32),
        ("r = s32[4] convert(a)", 48),
        ("r = f32[4] reverse(a), dimensions={0}", 48),
        ("r = f32[4] copy(a)", 48),
        ("r = f32[4] sort(a), dimensions={0}, to_apply=less", 32),
        ("r = f32[4] all-reduce-start(a), to_apply=sum  d = f32[4] all-reduce-done(r)", 32),
        ("r = f32[4] collective-permute(a), source_target_pairs={{0,1}}", 48),
        ('r = f32[4] custom-call(a), custom_call_target="f"', 48),
        ('r = f32[4] custom-call(a), custom_call_target="f", output_to_operand_aliasing={{}: (0, {})}', 32),
        ('r = f32[4] custom-call(a), custom_call_target="Sharding", sharding={replicated}', 32),
        ("b = f32[2,2] bitcast(a)  r = f32[2,2] negate(b)", 32),
        ("t = (f32[4]) tuple(a)  r = (f32[4]) copy(t)", 32),
        ("r = f32[4] opt-barrier(a)", 32),
    ],
)
def test_what_may_take_the_place_of_its_operand(lines, last):
    assert max(live_bytes(X_AND_A + lines, callees=COMPARE)) == last


def test_a_value_lives_from_its_definition_to_its_last_use():
    body = """x = f32[4] parameter(0)  a = f32[8] concatenate(x, x), dimensions={0}  b = f32[2] slice(a), slice={[0:2]}
        late = f32[1] parameter(1)  c = f32[3] concatenate(b, late), dimensions={0}"""
    (space,) = estimate(body).spaces
    assert list(space.live_bytes) == [20, 20 + 32, 20 + 32 + 8, 20 + 8, 20 + 8 + 12]
    assert (space.peak_bytes, space.at.instruction.name) == (60, "b")
    assert [(one.instruction, one.bytes) for one in space.live] == [("a", 32), ("x", 16), ("b", 8), ("late", 4)]


def test_a_result_takes_the_place_of_only_one_operand():
    assert live_bytes(X_AND_A + "b = f32[4] reverse(x), dimensions={0}  r = f32[4] add(a, b)") == [16, 32, 48, 48]


def test_a_buffer_is_not_reused_across_memory_spaces():
    aliased = 'custom-call(a), custom_call_target="f", output_to_operand_aliasing={{}: (0, {})}'
    for result in ("negate(a)", aliased):
        spaces = estimate(f"{X_AND_A}r = f32[4]{{0:S(5)}} {result}").spaces
        assert {space.space: list(space.live_bytes) for space in spaces} == {0: [16, 32, 32], 5: [0, 0, 16]}


@pytest.mark.parametrize(("operands", "last"), [("a, i, x", 48), ("x, i, a", 64)])
def test_scatter_overwrites_its_data_and_not_its_updates(operands, last):
    dims = "update_window_dims={}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, index_vector_dim=1"
    body = f"{X_AND_A}i = s32[4] parameter(1)  r = f32[4] scatter({operands}), {dims}, to_apply=sum"
    assert live_bytes(body)[-1] == last


def test_an_in_place_permute_overwrites_its_second_operand():
    body = f"""{X_AND_A}i = s32[] constant(0)  at = (s32[]) tuple(i)
        r = f32[4] collective-permute(x, a, at, at), source_target_pairs={{{{0,1}}}}, slice_sizes={{{{2}}}}"""
    assert live_bytes(body)[-1] == 32


UPDATE = "i = s32[] constant(0)  u = f32[1] constant({1})  "


@pytest.mark.parametrize(
    ("kind", "fused", "is_reused"),
    [
        ("kLoop", "n = f32[4] negate(p)  r = f32[4] add(n, p)", True),
        ("kInput", "r = f32[4] negate(p)", True),
        ("kOutput", "r = f32[4] negate(p)", False),
        ("kLoop", "n = f32[4] reverse(p), dimensions={0}  r = f32[4] add(n, p)", False),
        ("kLoop", "n = f32[4] negate(p)  r = f32[4] reverse(n), dimensions={0}", False),
        ("kLoop", UPDATE + "r = f32[4] dynamic-update-slice(p, u, i)", True),
        ("kLoop", UPDATE + "d = f32[4] dynamic-update-slice(p, u, i)  r = f32[4] dynamic-update-slice(d, u, i)", True),
        (
            "kLoop",
            UPDATE + "b = f32[4] bitcast(p)  d = f32[4] dynamic-update-slice(b, u, i)  r = f32[4] bitcast(d)",
            True,
        ),
        ("kLoop", UPDATE + "b = f32[4] reverse(p), dimensions={0}  r = f32[4] dynamic-update-slice(b, u, i)", False),
    ],
)
@pytest.mark.parametrize("in_tuple", [False, True])
def test_which_fusions_overwrite_their_operand(kind, fused, is_reused, in_tuple):
    shape = "f32[4]"
    if in_tuple:
        shape = "(f32[4])"
        fused += "  t = (f32[4]) tuple(r)"
    callee = f"f {{ p = f32[4] parameter(0)  {fused} }}"
    last = live_bytes(f"{X_AND_A}r = {shape} fusion(a), kind={kind}, calls=f", callees=callee)[-1]
    assert last == (32 if is_reused else 48)


@pytest.mark.parametrize(
    ("result", "header", "expected"),
    [
        ("f32[4] negate(x)", "", [16, 32]),
        ("f32[4] negate(x)", DONATED, [16, 16]),
        ('f32[4] custom-call(x), custom_call_target="f"', DONATED, [16, 16]),
        ("f32[4] negate(x)", ", buffer_donor={ (0, {}) }", [16, 16]),
    ],
)
def test_only_a_donated_parameter_is_overwritten(result, header, expected):
    assert live_bytes(f"x = f32[4] parameter(0)  r = {result}", header) == expected


def test_a_donated_parameter_is_free_between_its_last_use_and_its_output():
    body = """x = f32[4] parameter(0)  a = f32[1] slice(x), slice={[0:1]}
        b = f32[] reshape(a)  r = f32[4] broadcast(b), dimensions={}"""
    assert live_bytes(body, DONATED) == [16, 20, 8, 20]


@pytest.mark.parametrize(
    ("start", "done", "result"),
    [
        ("(f32[4], f32[8]) all-gather-start(a), dimensions={0}", "f32[8] all-gather-done(s)", 32),
        (
            "(f32[4], f32[4]) collective-permute-start(a), source_target_pairs={{0,1}}",
            "f32[4] collective-permute-done(s)",
            16,
        ),
    ],
)
def test_an_asynchronous_operand_lives_until_the_done(start, done, result):
    body = f"{X_AND_A}s = {start}  c = f32[] constant(0)  d = {done}  t = ({done.split()[0]}) tuple(d)"
    assert live_bytes(body, ", replica_count=2") == [16, 32, 32 + result, 32 + result, 32 + result, 16 + result]


def test_copy_start_has_its_result_first():
    body = f"""{X_AND_A}s = (f32[4]{{0:S(5)}}, f32[4], u32[]) copy-start(a)
        d = f32[4]{{0:S(5)}} copy-done(s)  t = (f32[4]) tuple(d)"""
    assert [list(space.live_bytes) for space in estimate(body).spaces] == [[16, 32, 36, 36, 16], [0, 0, 16, 16, 16]]


def test_a_wrappers_result_is_handed_through_its_update_to_its_done():
    handle = "((f32[4]), f32[8])"
    callee = "f { p = f32[4] parameter(0)  ROOT g = f32[8] all-gather(p), dimensions={0} }"
    body = f"""{X_AND_A}s = {handle} async-start(a), calls=f  u = {handle} async-update(s)  d = f32[8] async-done(u)
        t = (f32[8]) tuple(d)"""
    steps = live_bytes(body, ", replica_count=2", callee)
    assert (max(steps), steps[-1]) == (16 + 16 + 32, 16 + 32)


def test_recv_allocates_and_its_done_forwards():
    body = """t = token[] after-all()  r = (f32[4], u32[], token[]) recv(t), channel_id=1, is_host_transfer=true
        d = (f32[4], token[]) recv-done(r), channel_id=1, is_host_transfer=true
        v = f32[4] get-tuple-element(d), index=0"""
    assert live_bytes(body) == [0, 20, 20, 16]


SMALL_AND_LARGE = """
small { p = f32[4] parameter(0)  ROOT n = f32[4] reverse(p), dimensions={0} }
large { p = f32[4] parameter(0)  wide = f32[8] concatenate(p, p), dimensions={0}
    ROOT n = f32[4] slice(wide), slice={[0:4]} }
again { p = f32[4] parameter(0)  ROOT go = pred[] constant(true) }
"""


@pytest.mark.parametrize(
    ("line", "inlined"),
    [
        ("call(x), to_apply=large", ["large"]),
        ("while(x), condition=again, body=large", ["again", "large"]),
        ("conditional(yes, x, x), true_computation=large, false_computation=small", ["large", "small"]),
        ("conditional(one, x, x), branch_computations={small, large}", ["small", "large"]),
    ],
)
def test_callees_are_inlined_once(line, inlined):
    body = f"x = f32[4] parameter(0)  yes = pred[] constant(true)  one = s32[] constant(1)  r = f32[4] {line}"
    found = estimate(body, callees=SMALL_AND_LARGE)
    assert list(dict.fromkeys(site.computation.name for site in found.schedule)) == ["main", *inlined]
    assert (found.spaces[0].peak_bytes, found.spaces[0].at.computation.name) == (16 + 32 + 16, "large")


def test_constants_are_listed_apart():
    found = estimate("k = f32[3] constant({1, 2, 3})  r = f32[3] negate(k)")
    assert (found.constant_bytes, found.spaces[0].peak_bytes, found.is_complete) == (12, 12, True)


def test_a_dynamic_dimension_counts_at_its_bound():
    assert live_bytes("x = f32[<=4] parameter(0)") == [16]


@pytest.mark.parametrize(
    ("header", "peak"), [("num_partitions=4", 8 + 16), ("is_scheduled=true, num_partitions=4", 64)]
)
def test_each_part_of_a_tuple_has_its_own_tiles_until_partitioning(header, peak):
    sharding = "{{devices=[4]<=[4]}, {devices=[2,2]<=[4] last_tile_dim_replicate}}"
    module = module_of(f"x = (f32[8], f32[8]) parameter(0), sharding={sharding}", header)
    assert inspector.memory(module).spaces[0].peak_bytes == peak


def test_a_predicate_lives_until_its_conditional():
    body = """x = f32[4] parameter(0)  p = pred[] custom-call(), custom_call_target="f"  c = f32[] constant(0)
        r = f32[4] conditional(p, x, x), true_computation=small, false_computation=small"""
    assert live_bytes(body, callees=SMALL_AND_LARGE)[:4] == [16, 17, 17, 17 + 16]


def test_the_estimate_of_a_bf16_model_compiled_for_the_cpu_says_that_an_accelerator_needs_less():
    text = """HloModule m, is_scheduled=true
ENTRY e {
  p = bf16[8] parameter(0)
  ROOT c = f32[8] convert(p), backend_config={"outer_dimension_partitions":["2"]}
}"""
    (caveat,) = inspector.memory(inspector.parse(text)).caveats
    assert "CPU" in caveat and "needs less" in caveat
    assert inspector.memory(inspector.parse(text.replace("bf16", "s32"))).caveats == ()


ROWS = "f32[256] reduce({}, zero), dimensions={{1}}, to_apply=sum".format


@pytest.mark.parametrize(
    ("fused", "output", "is_reused"),
    [
        (f"e = f32[256,256] exponential(p)  r = {ROWS('p')}", "f32[256,256]", True),
        (f"c = s32[256,256] convert(p)  e = s32[65536] bitcast(c)  r = {ROWS('p')}", "s32[65536]", True),
        (f"e = f32[256,256] transpose(p), dimensions={{1,0}}  r = {ROWS('p')}", "f32[256,256]", False),
        (f"e = f32[256,256] broadcast(zero), dimensions={{}}  r = {ROWS('p')}", "f32[256,256]", False),
    ],
    ids=["elementwise", "another type of the same width", "transposed", "unrelated"],
)
def test_a_gpus_reduction_may_write_another_output_over_its_operand(fused, output, is_reused):
    both = f"({output}, f32[256])"
    callees = f"f {{ p = f32[256,256] parameter(0)  zero = f32[] constant(0)  {fused}  t = {both} tuple(e, r) }}"
    body = f"{PARAMETERS}a = {DOT('x')}  b = {both} fusion(a), kind=kInput, calls=f"
    peak = inspector.memory(module_of(body, "is_scheduled=true", callees)).spaces[0].peak_bytes
    assert peak == (3 if is_reused else 4) * UNIT + 1024


@pytest.mark.parametrize("last", ["negate(sums)", "bitcast(sums)"])
def test_a_kernels_reduction_is_found_behind_what_follows_it(last):
    both = "(f32[256,256], f32[256])"
    fused = f"e = f32[256,256] exponential(p)  sums = {ROWS('p')}  r = f32[256] {last}"
    callees = f"f {{ p = f32[256,256] parameter(0)  zero = f32[] constant(0)  {fused}  t = {both} tuple(e, r) }}"
    body = f"{PARAMETERS}a = {DOT('x')}  b = {both} fusion(a), kind=kInput, calls=f"
    assert inspector.memory(module_of(body, "is_scheduled=true", callees)).spaces[0].peak_bytes == 3 * UNIT + 1024


@pytest.mark.parametrize(("last", "units"), [("", 3), ("s = f32[1] slice(n), slice={[0:1]}", 4)])
def test_only_an_output_takes_a_temporarys_place_through_a_bitcast(last, units):
    body = f"{PARAMETERS}a = {DOT('x')}  b = f32[65536] bitcast(a)  n = f32[65536] negate(b)  {last}"
    assert inspector.memory(module_of(body, "is_scheduled=true")).spaces[0].peak_bytes == units * UNIT


@pytest.mark.parametrize(("donated", "aliased", "temporaries"), [({}, 0, 1), ({0: 0}, 1, 2)])
def test_a_temporary_borrows_an_output_only_while_that_is_idle(donated, aliased, temporaries):
    body = f"{PARAMETERS}a = {DOT('w')}  b = {DOT('a')}  s = f32[1,1] slice(b), slice={{[0:1],[0:1]}}"
    body += "  i = u32[] partition-id()  u = f32[256,256] dynamic-update-slice(x, s, i, i)"
    reservation = predicted_reservation(inlined(ModuleIndex(module_of(body, "is_scheduled=true"))), donated)
    assert [size // UNIT for size in reservation] == [2, 1, aliased, temporaries, 0]


def test_xla_holds_outputs_that_are_too_small_to_lend_for_the_whole_step():
    halves = "  ".join(f"{name} = f32[128,256] slice(w), slice={{[0:128],[0:256]}}" for name in "pq")
    body = f"{PARAMETERS}a = {DOT('x')}  s = f32[1,1] slice(a), slice={{[0:1],[0:1]}}  {halves}"
    index = ModuleIndex(
        module_of(f"{body}  t = (f32[1,1], f32[128,256], f32[128,256]) tuple(s, p, q)", "is_scheduled=true")
    )
    assert memory_of(index).spaces[0].peak_bytes == 3 * UNIT + 4
    assert predicted_reservation(inlined(index), {}).total_bytes == 4 * UNIT + 4 < most_reserved_bytes(index)


@pytest.mark.parametrize(("temporaries", "left"), [(600, 600), (700, 665), (1000, 750)])
def test_xla_recomputes_to_get_under_its_limit_but_saves_only_so_much(temporaries, left):
    assert Reservation(100, 100, 100, temporaries, 0).after_recomputation(1000).temp_bytes == left


@pytest.mark.parametrize(("summed", "units"), [("w", 3), ("a", 4)])
def test_a_softmax_does_not_overwrite_its_operand(summed, units):
    body = f"""{PARAMETERS}a = {DOT("x")}  z = f32[] constant(0)
        s = f32[256] reduce({summed}, z), dimensions={{1}}, to_apply=plus
        b = f32[256,256] broadcast(s), dimensions={{0}}  n = f32[256,256] divide(a, b)"""
    plus = "plus { a = f32[] parameter(0)  b = f32[] parameter(1)  c = f32[] add(a, b) }"
    assert memory_of(ModuleIndex(module_of(body, "", plus))).spaces[0].peak_bytes // UNIT == units


def test_the_outputs_of_one_kernel_are_written_together():
    body = f"{PARAMETERS}a = f32[256,256] negate(x)  d = {DOT('x')}  b = f32[256,256] add(a, d)"
    timeline = timeline_of(ModuleIndex(module_of(f"{body}  t = (f32[256,256], f32[256,256]) tuple(a, b)")))
    assert [timeline.steps[buffer.start].id for buffer in timeline.outputs] == ["b", "b"]
