"""How often a loop runs, seen as the executions of a collective in its body."""

import operator

import pytest
from helpers import module_of
from hypothesis import given, strategies as st

import inspector

HOLDS = {
    "LT": operator.lt,
    "LE": operator.le,
    "GT": operator.gt,
    "GE": operator.ge,
    "NE": operator.ne,
    "EQ": operator.eq,
}
STATE = "(s32[], s32[], f32[])"
UNPACK = f"""p = {STATE} parameter(0)  i = s32[] get-tuple-element(p), index=0
    n = s32[] get-tuple-element(p), index=1  v = f32[] get-tuple-element(p), index=2"""
HELPERS = """
plus { a = s32[] parameter(0)  b = s32[] parameter(1)  ROOT c = s32[] add(a, b) }
less { a = s32[] parameter(0)  b = s32[] parameter(1)  ROOT c = pred[] compare(a, b), direction=LT }
"""

pytestmark = pytest.mark.filterwarnings(
    "ignore:a trip count or a size is unknown:inspector.HloWarning",
    "ignore:collectives in the branches:inspector.HloWarning",
)


def loop_module(
    start="start = s32[] constant(0)",
    limit="limit = s32[] constant(5)",
    condition="ROOT go = pred[] compare(i, n), direction=LT",
    update="next = s32[] add(i, one)",
    state="next, n, r",
    config="",
    counter="s32",
    helpers=HELPERS,
):
    """By default `for (i = 0; i < 5; i++)`, with the limit in the state."""
    callees = f"""{helpers}
    cond {{ {UNPACK}  {condition} }}
    body {{ {UNPACK}  one = s32[] constant(1)  {update}
        r = f32[] all-reduce(v), to_apply=sum  ROOT t = {STATE} tuple({state}) }}"""
    body = f"""x = f32[] parameter(0)  {start}  {limit}  init = {STATE} tuple(start, limit, x)
        ROOT w = {STATE} while(init), condition=cond, body=body{config}"""
    return module_of(body.replace("s32", counter), "replica_count=2", callees.replace("s32", counter))


def executions(module):
    return {one.instruction: one.executions for one in inspector.collectives(module)}


def trips(**parts):
    return executions(loop_module(**parts))["r"]


@pytest.mark.parametrize(
    ("operands", "direction", "start", "step", "expected"),
    [
        ("i, n", "LT", 0, 1, 5),
        ("n, i", "GT", 0, 1, 5),
        ("i, n", "LE", 0, 1, 6),
        ("n, i", "GE", 0, 1, 6),
        ("i, n", "GT", 9, -1, 4),
        ("n, i", "LT", 9, -1, 4),
        ("i, n", "GE", 9, -1, 5),
        ("n, i", "LE", 9, -1, 5),
        ("i, n", "LT", 0, 2, 3),
        ("i, n", "LT", 5, 1, 0),
        ("n, i", "NE", 1, 2, 2),
        ("n, i", "EQ", 5, 1, 1),
        ("i, n", "NE", 0, 2, None),
        ("i, n", "LT", 0, -1, None),
        ("i, n", "LT", 0, 0, None),
    ],
)
def test_each_comparison_with_five(operands, direction, start, step, expected):
    count = trips(
        start=f"start = s32[] constant({start})",
        condition=f"ROOT go = pred[] compare({operands}), direction={direction}",
        update=f"step = s32[] constant({step})  next = s32[] add(i, step)",
    )
    assert count == expected


@given(
    start=st.integers(-9, 9),
    limit=st.integers(-9, 9),
    step=st.integers(-4, 4).filter(bool),
    direction=st.sampled_from(sorted(HOLDS)),
    operands=st.permutations("in"),
)
def test_the_count_is_that_of_running_the_loop(start, limit, step, direction, operands):
    def holds(count):
        values = {"i": start + count * step, "n": limit}
        return HOLDS[direction](*(values[name] for name in operands))

    count = trips(
        start=f"start = s32[] constant({start})",
        limit=f"limit = s32[] constant({limit})",
        condition=f"ROOT go = pred[] compare({', '.join(operands)}), direction={direction}",
        update=f"step = s32[] constant({step})  next = s32[] add(i, step)",
    )
    assert count == next((count for count in range(50) if not holds(count)), None)


@pytest.mark.parametrize(
    "parts",
    [
        {"update": "next = s32[] add(one, i)"},
        {"update": "back = s32[] constant(-1)  next = s32[] subtract(i, back)"},
        {"update": "j = s32[] copy(i)  k = s32[] add(j, one)  next = s32[] opt-barrier(k)"},
        {"update": "j = s32[] bitcast(i)  next = s32[] add(j, one)"},
        {"update": "next = s32[] fusion(i, one), kind=kLoop, calls=plus"},
        {"update": "unused = s32[] call(n, n), to_apply=plus  next = s32[] call(i, one), to_apply=plus"},
        {"condition": "ROOT go = pred[] fusion(i, n), kind=kLoop, calls=less"},
        {"condition": "five = s32[] constant(5)  ROOT go = pred[] compare(i, five), direction=LT"},
        {"start": "zero = s32[] constant(0)  start = s32[] copy(zero)"},
    ],
    ids=str,
)
def test_other_spellings_of_five_trips(parts):
    assert trips(**parts) == 5


@pytest.mark.parametrize(
    "parts",
    [
        {"start": "start = s32[] parameter(1)"},
        {"limit": "limit = s32[] parameter(1)"},
        {"state": "next, next, r"},
        {"update": "next = s32[] add(i, i)"},
        {"update": "next = s32[] add(n, one)", "limit": "limit = s32[] constant(5)", "state": "next, i, r"},
        {"update": "next = s32[] subtract(one, i)"},
        {"update": "next = s32[] multiply(i, one)"},
        {"update": "next = s32[] convert(v)"},
        {"condition": "ROOT go = pred[] convert(v)"},
        {"condition": "j = s32[] convert(v)  ROOT go = pred[] compare(j, n), direction=LT"},
    ],
    ids=str,
)
def test_loops_of_unknown_length(parts):
    assert trips(**parts) is None


@pytest.mark.parametrize(
    "parts",
    [
        {"condition": "ROOT go = pred[] compare(i), direction=LT"},
        {"condition": "ROOT go = pred[] compare(i, n), direction=SIDEWAYS"},
        {"update": "next = s32[] add(i)"},
        {"update": "next = s32[] copy(next)"},
        {"update": "next = s32[] get-tuple-element(p)"},
        {"update": "next = s32[] call(i), to_apply=plus"},
        {"update": "next = s32[] call(i, one), to_apply=missing"},
        {"update": "both = (s32[], s32[]) tuple(i, one)  next = s32[] get-tuple-element(both), index=2"},
        {"limit": "limit = s32[2] constant({5, 6})"},
        {"limit": "limit = s32[] constant()"},
        {"limit": "limit = s32[] copy()"},
    ],
    ids=str,
)
def test_a_broken_loop_has_no_count(parts):
    assert trips(**parts) is None


@pytest.mark.parametrize(
    ("counter", "limit", "expected"), [("s8", 126, 127), ("s8", 127, None), ("u8", 254, 255), ("u8", 255, None)]
)
def test_a_counter_that_overflows_never_passes_its_limit(counter, limit, expected):
    condition = "ROOT go = pred[] compare(i, n), direction=LE"
    assert trips(counter=counter, limit=f"limit = s32[] constant({limit})", condition=condition) == expected


@pytest.mark.parametrize(
    ("known", "expected"),
    [('{"n":"7"}', 7), ("{}", 0), ('{"n":"many"}', 5), (f'{{"n":"{10**18}"}}', 10**18), (f'{{"n":"{10**19}"}}', 5)],
)
def test_the_compilers_own_count_comes_first(known, expected):
    assert trips(config=f', backend_config={{"known_trip_count":{known}}}') == expected


def test_the_condition_runs_once_more_than_the_body():
    module = loop_module(
        condition="c = f32[] all-reduce(v), to_apply=sum  ROOT go = pred[] compare(i, n), direction=LT"
    )
    assert executions(module) == {"c": 6, "r": 5}


def counted_loop(body, count):
    loop = f"f32[] while(p), condition=again, body={body}"
    if count is None:
        return loop
    return f'{loop}, backend_config={{"known_trip_count":{{"n":"{count}"}}}}'


NESTED = """
again { p = f32[] parameter(0)  ROOT go = pred[] convert(p) }
keep { ROOT p = f32[] parameter(0) }
inner { p = f32[] parameter(0)  ROOT r = f32[] all-reduce(p), to_apply=sum }
"""
CALL = "f32[] call(p), to_apply={}".format
BRANCH = "f32[] conditional(which, p, p), true_computation={}, false_computation=keep".format


@pytest.mark.parametrize(
    ("outer", "middle", "expected"),
    [
        ([counted_loop("middle", 3)], counted_loop("inner", 4), (12, False)),
        ([counted_loop("middle", None)], counted_loop("inner", 4), (None, False)),
        ([counted_loop("middle", 3)], counted_loop("inner", None), (None, False)),
        ([counted_loop("middle", 2**32)], counted_loop("inner", 2**31), (None, False)),
        ([CALL("middle"), CALL("middle"), CALL("inner")], counted_loop("inner", 4), (9, False)),
        ([counted_loop("inner", None), CALL("middle")], CALL("inner"), (None, False)),
        ([BRANCH("middle")], counted_loop("inner", 4), (4, True)),
        ([counted_loop("middle", 3)], BRANCH("inner"), (3, True)),
        ([BRANCH("inner"), CALL("middle")], CALL("inner"), (2, True)),
    ],
)
def test_loops_multiply_and_calls_add(outer, middle, expected):
    opening = "p = f32[] parameter(0)  which = pred[] convert(p)"
    calls = "  ".join(f"c{number} = {call}" for number, call in enumerate(outer))
    module = module_of(f"{opening}  {calls}", "replica_count=2", f"{NESTED} middle {{ {opening}  m = {middle} }}")
    assert [(one.executions, one.conditional) for one in inspector.collectives(module)] == [expected]


def test_a_computation_that_nothing_calls_never_runs():
    assert executions(module_of("p = f32[] parameter(0)", "replica_count=2", NESTED)) == {}


def test_a_computation_that_is_both_branches_runs_once():
    body = """p = f32[] parameter(0)  which = pred[] parameter(1)
        c = f32[] conditional(which, p, p), true_computation=inner, false_computation=inner"""
    assert executions(module_of(body, "replica_count=2", NESTED)) == {"r": 1}


@pytest.mark.parametrize(
    "loop", ["while(p), body=inner", "while(p), condition=inner", "while(), condition=again, body=inner"]
)
def test_a_loop_with_a_part_missing_has_no_count(loop):
    assert executions(module_of(f"p = f32[] parameter(0)  w = f32[] {loop}", "replica_count=2", NESTED)) == {"r": None}


@pytest.mark.parametrize(("second", "expected"), [("copy(x)", 5), ("call(x, other), to_apply=run", None)])
def test_a_limit_is_followed_out_of_a_computation_only_if_it_has_one_caller(second, expected):
    callees = f"""cond {{ {UNPACK}  ROOT go = pred[] compare(i, n), direction=LT }}
        body {{ {UNPACK}  one = s32[] constant(1)  next = s32[] add(i, one)
            r = f32[] all-reduce(v), to_apply=sum  ROOT t = {STATE} tuple(next, n, r) }}
        run {{ x = f32[] parameter(0)  limit = s32[] parameter(1)  start = s32[] constant(0)
            init = {STATE} tuple(start, limit, x)  w = {STATE} while(init), condition=cond, body=body
            ROOT y = f32[] get-tuple-element(w), index=2 }}"""
    body = f"""x = f32[] parameter(0)  five = s32[] constant(5)  other = s32[] parameter(1)
        a = f32[] call(x, five), to_apply=run  b = f32[] {second}"""
    assert executions(module_of(body, "replica_count=2", callees)) == {"r": expected}


def test_a_limit_that_an_earlier_loop_computes_is_unknown():
    limit = "two = s32[] constant(2)  limit = s32[] while(two), condition=small, body=double"
    callees = """small { a = s32[] parameter(0)  b = s32[] constant(9)  ROOT c = pred[] compare(a, b), direction=LT }
        double { a = s32[] parameter(0)  ROOT b = s32[] add(a, a) }"""
    assert trips(limit=limit, helpers=callees) is None


def test_a_float_counter_is_not_followed():
    assert trips(counter="f16") is None
