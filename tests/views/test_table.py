"""Tables as data, and how the terminal fits them."""

import pytest
from helpers import ROOT

from inspector.render.html.tables import page_table
from inspector.render.terminal.table_layout import TableLayout, fit_text
from inspector.views.table import SHARE, TREE, Column, Keep, Row, Table, group_by, open_largest, tabulate

FLAX = ROOT / "sample_modules/tiny_lm"
SHARES = {"a": 0.6, "b": 0.37, "c": 0.03}
INSIDE = {"a": ["a1", "a2", "a3"], "b": ["b1"], "c": ["c1"]}


def test_groups_and_their_members_come_largest_first():
    assert group_by([1, 8, 3, 5, 7], lambda number: number % 2, float) == [[7, 5, 3, 1], [8]]
    assert group_by(["b1", "a1", "b2"], lambda name: name[0]) == [["b1", "b2"], ["a1"]]


@pytest.mark.parametrize(("rows", "opened"), [(3, []), (4, ["b"]), (6, ["a"]), (7, ["a", "b"]), (50, ["a", "b"])])
def test_the_largest_nodes_that_fit_are_opened_and_a_tiny_one_never(rows, opened):
    assert (
        open_largest(list(SHARES), lambda node: INSIDE.get(node, []), lambda node: SHARES.get(node, 0), rows) == opened
    )


def test_a_page_opens_a_large_row_and_not_a_tiny_one():
    rows = [Row([name, share], children=[Row(["inner", share])]) for name, share in SHARES.items()]
    page = page_table(Table([Column("part", TREE), Column("flops", SHARE)], rows), 100)
    assert [row.cells[0][1] for row in page.rows if row.is_open] == ["a", "b"]


def test_a_blank_column_is_left_out_but_not_an_unknown_or_a_zero():
    cells = {Column("blank"): lambda _: "", Column("unknown"): lambda _: None, Column("zero"): lambda _: 0}
    assert [column.title for column in tabulate([1], cells).columns] == ["unknown", "zero"]


@pytest.mark.parametrize(
    ("keep", "expected"),
    [(Keep.START, "model/layers/attention/…"), (Keep.END, "…/attention/query/kernel"), (None, "model…/query/kernel")],
)
def test_a_column_says_which_part_of_a_name_stays(keep, expected):
    assert fit_text("model/layers/attention/query/kernel", 24, keep) == expected


@pytest.mark.parametrize("keep", [Keep.END, Keep.BOTH_ENDS])
@pytest.mark.parametrize("width", range(14, 44, 3))
def test_a_name_is_never_cut_inside_a_bracket(keep, width):
    text = fit_text("state['params']['decoder']['layers']['kernel']", width, keep)
    assert len(text) <= width and text.endswith("['kernel']")
    assert all(side.count("[") == side.count("]") for side in text.split("…"))


def test_the_renderer_draws_a_bar_and_puts_notes_on_one_line_if_they_fit():
    columns = [Column("part"), Column("flops", SHARE, has_bar=True)]
    row = Row(["mlp", 0.5], notes=["a first long phrase", "and a second phrase"])
    assert TableLayout(columns, [row]).line(row) == "mlp     50%  █████"
    assert TableLayout(columns, [row], 80).note_lines(row) == ["  a first long phrase · and a second phrase"]
    assert TableLayout(columns, [row], 30).note_lines(row) == ["  a first long phrase", "  and a second phrase"]


def test_all_brings_back_the_columns_that_a_page_has_no_room_for(cli):
    def heading(*flags):
        return next(
            line for line in cli("collectives", FLAX, *flags).out.splitlines() if line.startswith("instruction")
        )

    assert heading().endswith("…") and "scope" not in heading()
    assert "scope" in heading("--all")
