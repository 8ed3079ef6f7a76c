"""What panels show in their first rows, at a width, and under a scope."""

import pytest
from helpers import DATA, ROOT, sample, text_of

import inspector
from inspector.api.arguments import document_of
from inspector.base.formatting import format_bytes
from inspector.render.terminal.panel_rows import Arrangement, Page
from inspector.views.report import Report
from inspector.views.table import BYTES, Column, Row, Table
from inspector.views.topics.advice import advice_report
from inspector.views.topics.collectives import collectives_report
from inspector.views.topics.cost import cost_report, part_line
from inspector.views.topics.devices import devices_report
from inspector.views.topics.memory import memory_report
from inspector.views.topics.narrowing import narrowed
from inspector.views.topics.shardings import tiles_report
from inspector.views.topics.summary import summary_report
from inspector.views.topics.tasks import tasks_report
from widgets.row_list import target_of
from widgets.styles import colourless_style_of, style_of

FLAX = ROOT / "tests/data/cpu_dump/module_0004.jit_train_step.cpu_after_optimizations.txt.gz"
TWO_SCOPES = """
HloModule m, is_scheduled=true, num_partitions=2
ENTRY main {
  x = f32[64,64] parameter(0)
  w = f32[64,128] parameter(1)
  whole = f32[128,64] all-gather(x), dimensions={0}, replica_groups={{0,1}}, channel_id=1, use_global_device_ids=true,
    metadata={op_name="jit(f)/up/dot_general"}
  up = f32[128,128] dot(whole, w), lhs_contracting_dims={1}, rhs_contracting_dims={0},
    metadata={op_name="jit(f)/up/dot_general"}
  wide = f32[256,128] all-gather(up), dimensions={0}, replica_groups={{0,1}}, channel_id=2, use_global_device_ids=true,
    metadata={op_name="jit(f)/down/dot_general"}
  ROOT down = f32[256,128] dot(wide, up), lhs_contracting_dims={1}, rhs_contracting_dims={0},
    metadata={op_name="jit(f)/down/dot_general"}
}
"""
SHARDED_LOOP = """
HloModule m
more { s = f32[8] parameter(0)  ROOT p = pred[] constant(false) }
step { t = f32[8] parameter(0)  ROOT n = f32[8] negate(t) }
ENTRY main {
  x = f32[8] parameter(0), sharding={devices=[2]<=[2]}
  ROOT loop = f32[8] while(x), condition=more, body=step
}
"""
WIDE = Report(
    tables=[
        Table(
            [Column("name"), Column("shape", optional=1), Column("size", BYTES)],
            [Row([f"{'long_' * 8}name.{number}", "f32[8,128]", 4096]) for number in range(3)],
        )
    ]
)


def shown(report, width=77, **how):
    return ["".join(piece.text for piece in line).rstrip() for line in Page(report, Arrangement(**how), width)]


def opened(path):
    return document_of(inspector.load(path))


@pytest.fixture
def two_scopes(saved):
    return opened(saved(TWO_SCOPES))


@pytest.fixture(scope="module")
def model():
    return opened(FLAX)


def test_an_optional_column_goes_before_a_name_loses_its_middle():
    assert shown(WIDE, 80)[1] == f"{'long_' * 8}name.0  f32[8,128]  4 KiB"
    assert shown(WIDE, 33)[:2] == ["name                       size …", "long_long…ng_long_name.0  4 KiB"]
    assert shown(WIDE, 33, is_fitted=False) == shown(WIDE, 80)


def test_the_column_that_is_sorted_by_is_kept():
    assert "shape↓" in shown(WIDE, 33, column="shape")[0]


def test_only_a_tables_rows_have_its_heading_over_them():
    page = Page(WIDE._replace(lines=["first"], below=[Report(["last"])]), Arrangement(), 80)
    assert [row for row in range(len(page)) if page.heading_over(row) == page[1]] == [2, 3, 4]


def test_a_filter_reaches_what_is_below_and_says_when_nothing_matches():
    report = Report(["first"], below=[WIDE])
    assert [line.split()[0][-6:] for line in shown(report, text="name.1") if line] == ["first", "name", "name.1"]
    assert shown(report, text="zebra") == ["first", "No row holds zebra"]


@pytest.mark.parametrize("view", [summary_report, advice_report, cost_report, collectives_report])
def test_a_row_that_leads_somewhere_is_among_the_first_four(model, view):
    assert any(target_of(line) for line in Page(view(model), Arrangement(), 77)[:4])


def test_a_tip_leads_to_its_instruction(model):
    page = Page(summary_report(model), Arrangement(), 77)
    assert page[1][0].text.startswith("advice") and page[2][0].text.startswith(model.advice[0].rule)
    assert target_of(page[2]).instruction is model.advice[0].instructions[0]


@pytest.mark.parametrize("view", [summary_report, cost_report, collectives_report])
def test_a_figure_with_a_caveat_refers_to_it(model, view):
    first, *rest = shown(view(model), 200)
    assert first.endswith(" *")
    assert any(line.lstrip().startswith("*") and "CPU" in line for line in rest)


def test_collectives_are_totalled_for_the_scope(two_scopes):
    lines = shown(collectives_report(two_scopes, two_scopes.outline.find("up")))
    assert lines[0] == "In up: 1 of 2 collectives; each device sends 16 KiB"
    assert "wide" not in " ".join(lines)
    assert any(line.startswith("Whole module: 2 collectives; each device sends 80 KiB") for line in lines)


def test_cost_is_totalled_for_the_scope(two_scopes):
    first, _, *rows = shown(cost_report(two_scopes, part=two_scopes.outline.find("up")), 200)
    assert first.startswith("In up: 2.1 MFLOP (20%), ") and "16 KiB sent per device" in first
    assert {row.split()[0] for row in rows[: rows.index("")]} == {"up", "whole"}


def test_a_parts_bytes_are_counted_as_the_steps_are_before_fusion():
    document = opened(DATA / "convnet-before.hlo")
    cost = document.cost
    assert cost.fused_bytes < cost.bytes_accessed
    assert f" {format_bytes(cost.fused_bytes)} moved" in part_line(document, document.outline.root)


def test_memory_is_the_scopes_part_of_the_peak(two_scopes):
    # A gathered value belongs to the scope that computed it, as in the table by scope.
    for name, size in (("up", "192 KiB"), ("down", "128 KiB")):
        lines = shown(memory_report(two_scopes, two_scopes.outline.find(name)))
        assert lines[0].startswith(f"In {name}: {size} of the module's 368 KiB peak")


def test_a_narrowed_table_says_whose_its_totals_are(two_scopes):
    first, *_, last = shown(narrowed(tasks_report(two_scopes), two_scopes.outline.find("up")), 200)
    assert first.startswith("In up: 2 of ") and last.startswith("Whole module: ")


def test_devices_says_who_waits_for_whom():
    assert shown(devices_report(opened(sample("broken_deadlock"))))[:4] == [
        "The devices deadlock.",
        "device  is blocked at  line  waits for",
        "0       received          8  device 1",
        "1       received          8  device 0",
    ]


def test_devices_names_the_collectives_that_one_joins(two_scopes):
    assert shown(devices_report(two_scopes, 1))[2].split() == ["all-gather", "axis0", "0", "2", "2", "80", "KiB"]


def test_a_devices_program_has_its_own_loop_bodies(saved):
    lines = shown(devices_report(opened(saved(SHARDED_LOOP)), 1), 200)
    assert sum("f32[4] negate" in line for line in lines) == 1
    assert not any("device_0" in line for line in lines)


def test_a_forecast_alone_writes_no_program(saved):
    document = opened(saved(SHARDED_LOOP))
    assert shown(devices_report(document, writes_programs=False))[0].startswith("Forecast")
    assert "partitioned" not in vars(document)


def test_tiles_name_their_dimension_and_fit_the_width(saved):
    document = opened(saved(text_of("x = f32[4,8] parameter(0), sharding={devices=[2,2]<=[4]}")))
    assert shown(tiles_report(document, document.index.site(document.module.entry.root), device=1), 30)[1:4] == [
        "dim 1 ▸      0:4       4:8",
        "dim 0 0:2 [ dev 0 ] [▶dev 1◀]",
        "      2:4 [ dev 2 ] [ dev 3 ]",
    ]


def test_roles_combine_and_have_a_look_without_colour():
    both = style_of("opcode added", True)
    assert (both.color, both.bgcolor) == (style_of("opcode", True).color, style_of("added", True).bgcolor)
    plain = colourless_style_of("opcode added_token")
    assert (plain.color, plain.bgcolor, plain.underline) == (None, None, True)
