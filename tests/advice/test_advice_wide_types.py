"""The CPU backend widens bf16, so advice on wide types comes from the first stage of its dumps."""

import pytest
from helpers import text_of

import inspector

NARROW, WIDE = "bf16[1024,1024]", "f32[1024,1024]"
DOT = "lhs_contracting_dims={1}, rhs_contracting_dims={0}"
GATHER = "channel_id=1, replica_groups={{0,1,2,3}}, use_global_device_ids=true, dimensions={0}"


def at(line, operation):
    return f'metadata={{op_name="jit(f)/{operation}" source_file="m.py" source_line={line}}}'


def advice_on(folder, before, after):
    stem = "module_0001.m"
    (folder / f"{stem}.before_optimizations.txt").write_text(before)
    (folder / f"{stem}.cpu_after_optimizations.txt").write_text(text_of(after, "is_scheduled=true, num_partitions=4"))
    found = [advice for advice in inspector.advise(inspector.load(folder)) if advice.rule.startswith("wide-")]
    return [(one.rule, one.source, one.bytes >> 20, [inst.name for inst in one.instructions]) for one in found]


def first_stage(body):
    return text_of(body, "num_partitions=4")


WIDE_DOT = f"x = {NARROW} parameter(0)  w = {WIDE} convert(x)  ROOT y = {WIDE} dot(w, w), {DOT}, {at(4, 'dot_general')}"
NARROW_DOT = f"x = {NARROW} parameter(0)  ROOT y = {WIDE} dot(x, x), {DOT}, {at(4, 'dot_general')}"


@pytest.mark.parametrize(
    ("before", "expected"),
    [
        (first_stage(WIDE_DOT), [("wide-matmul", "m.py:4", 6, ["compiled"])]),
        (first_stage(NARROW_DOT), []),
        (first_stage(WIDE_DOT.replace("dot(w, w)", "dot(w, lost)")), []),
    ],
    ids=["written wide", "widened by the compiler", "damaged"],
)
@pytest.mark.filterwarnings("ignore:the rule wide-matmul could not be checked:inspector.HloWarning")
def test_a_matmul_is_checked_as_it_was_written(tmp_path, before, expected):
    assert advice_on(tmp_path, before, WIDE_DOT.replace("ROOT y", "ROOT compiled")) == expected


CAST_AFTER = f"ROOT y = bf16[4096,1024] convert(all), {at(3, 'convert_element_type')}"
WIDE_GATHER = (
    f"w = {WIDE} parameter(0)  all = f32[4096,1024] all-gather(w), {GATHER}, {at(2, 'all_gather')}  {CAST_AFTER}"
)
NARROW_GATHER = f"w = {NARROW} parameter(0)  ROOT all = bf16[4096,1024] all-gather(w), {GATHER}, {at(2, 'all_gather')}"
CONSTRAINT = (
    "w = f32[4096,1024] parameter(0), sharding={devices=[4,1]<=[4]}  all = f32[4096,1024] custom-call(w),"
    f' custom_call_target="Sharding", sharding={{replicated}}, {at(7, "sharding_constraint")}  {CAST_AFTER}'
)


@pytest.mark.parametrize(
    ("before", "expected"),
    [
        (WIDE_GATHER, [("wide-collective", "m.py:2", 6, ["all"])]),
        (CONSTRAINT, [("wide-collective", "m.py:7", 6, ["all"])]),
        (NARROW_GATHER, []),
    ],
    ids=["written wide", "made for a wide constraint", "widened by the compiler"],
)
@pytest.mark.filterwarnings("ignore:the module was compiled for the CPU:inspector.HloWarning")
def test_a_collective_is_checked_as_it_was_written(tmp_path, before, expected):
    assert advice_on(tmp_path, first_stage(before), WIDE_GATHER) == expected
