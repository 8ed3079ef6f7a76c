"""The report's timeline and memory chart: their figures and budgets."""

import pytest
from helpers import ROOT, module_of
from pytest import approx

import inspector
from inspector.api.arguments import document_of
from inspector.chips.chip_files import load_chip
from inspector.render.html import memory, timeline
from inspector.session.document import LoadOptions
from inspector.views.table import Subject


def on_h100(module):
    return document_of(module).with_options(LoadOptions(chip=load_chip("h100")))


@pytest.fixture(scope="module")
def sample():
    return on_h100(inspector.load(ROOT / "sample_modules" / "tiny_lm"))


@pytest.fixture(scope="module")
def unlike():
    """A chain of 1,500 kernels of which no two are alike, and which all stay live."""
    lines = [f"x{n} = f32[{n + 1},512] iota(), iota_dimension=0" for n in range(1500)]
    operands = ", ".join(f"x{n}" for n in range(1500))
    root = f"ROOT all = f32[{1500 * 1501 // 2},512] concatenate({operands}), dimensions={{0}}"
    return on_h100(module_of("  ".join([*lines, root]), "is_scheduled=true"))


def bars_in(stretch):
    return [bar for lane in stretch.lanes for bar in lane.bars]


def test_the_bars_of_the_step_and_of_each_trip_fill_its_width(sample):
    step, forward, backward = timeline.timeline_page(sample).stretches
    assert [crumb[1:] for crumb in forward.crumbs] == [("The step", ""), ("layers", "×12")]
    assert "forward" in forward.caption and "backward" in backward.caption
    assert [bar.opens for bar in step.loops[0]] == [forward.crumbs[-1].id, backward.crumbs[-1].id]
    for stretch in (step, forward, backward):
        assert sum(bar.width * bar.height / 100 for bar in bars_in(stretch)) == approx(100, abs=1)


def test_a_wait_has_one_time_and_its_causes_line_in_the_step_and_in_a_trip(sample):
    step, forward, _ = timeline.timeline_page(sample).stretches
    whole, once = (next(bar for bar in bars_in(one) if bar.name == "all-gather-start.3") for one in (step, forward))
    assert (whole.times, once.times, whole.figure, whole.opens) == (12, 1, once.figure, once.opens)
    assert (once.meaning, once.mark, once.opens.source) == ("network", "◆", "tiny_lm.py:52")


def test_a_row_of_alike_waits_has_its_line_and_its_members(sample):
    row = timeline.timeline_page(sample).report.tables[0].rows[0]
    assert row.source.endswith("tiny_lm.py:52")
    assert [(one.name, one.figures[1]) for one in row.members] == [("all-gather-start.3", ("times", "12"))]


def test_narrow_kernels_share_bars_and_none_is_lost(unlike):
    (step,) = timeline.timeline_page(unlike).stretches
    bars = bars_in(step)
    names = [one.name for bar in bars for one in bar.opens.members or [bar.opens]]
    assert len(bars) <= timeline.STEP_BARS and len(names) == len(set(names)) == 1501
    assert all(bar.name == f"{len(bar.opens.members)} kernels" for bar in bars if bar.opens.members)


def test_each_box_opens_on_its_own_name_and_size(sample):
    page = memory.memory_page(sample)
    states = {one.crumbs[-1].id: one for one in page.insides}
    assert next(iter(states)) == "memory-peak" and 1 < len(page.curve.zones) <= memory.MAX_MOMENTS
    bars = [bar for one in page.insides for row in one.rows for bar in row]
    assert memory.MAX_BOXES / 4 < len(bars) < 1.2 * memory.MAX_BOXES
    for bar in bars + [zone for zone, _ in page.curve.zones]:
        if isinstance(bar.opens, Subject):
            assert (bar.opens.name, bar.opens.figures[0][1]) == (bar.name, bar.figure)
        else:
            inside = states[bar.opens]
            assert inside.crumbs[-1].name == bar.name and inside.caption.startswith(f"{bar.figure} in ")
    assert all(one.up in states for one in page.insides[1:])


@pytest.mark.parametrize("line", ["ROOT x = f32[0] parameter(0)", "ROOT x = f32[8] parameter(0)"])
def test_a_module_that_does_nothing_has_no_timeline_and_at_most_one_moment(line):
    document = on_h100(module_of(line))
    assert len(memory.memory_page(document).insides) <= 2 * ("8" in line)
    assert timeline.timeline_page(document).stretches == []


def six_blocks(extra):
    """Returns the states of six matmuls, of which the first is followed by a kernel that writes that shape."""
    dims = "lhs_contracting_dims={1}, rhs_contracting_dims={0}"
    lines = [f"x{n + 1} = bf16[4096,4096] dot(x{n}, x{n}), {dims}" for n in range(6)]
    lines.insert(1, f"extra = {extra} iota(), iota_dimension=0")
    lines = ["x0 = bf16[4096,4096] parameter(0)", *lines, f"ROOT all = (bf16[4096,4096], {extra}) tuple(x6, extra)"]
    return timeline.timeline_page(on_h100(module_of("  ".join(lines), "is_scheduled=true"))).stretches


def test_of_alike_blocks_one_of_the_usual_length_is_drawn():
    step, block = six_blocks("f32[8192,8192]")
    assert [(bar.meaning, bar.times) for bar in bars_in(step)] == [("compute", 6)]
    assert block.caption.startswith("One of 6 alike blocks")


def test_blocks_of_very_unlike_lengths_are_each_drawn():
    (step,) = six_blocks("f32[65536,65536]")
    assert [bar.times for bar in bars_in(step)] == [1] * 7
