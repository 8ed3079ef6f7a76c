"""What a row stands for, in the view data that the terminal and the report share."""

from collections import Counter

import pytest
from helpers import ROOT, sample

import inspector
from inspector.api.arguments import document_of
from inspector.ir.module import Frame
from inspector.session.python_lines import Lead, leads_of
from inspector.views.table import depth_first, subject_of
from inspector.views.topics.collectives import collectives_report
from inspector.views.topics.cost import cost_report
from inspector.views.topics.memory import memory_report
from inspector.views.topics.outline import outline_report

TINY_LM = ROOT / "sample_modules/tiny_lm"


def test_a_row_leads_to_an_instruction_that_has_its_line():
    document = document_of(inspector.load(TINY_LM))
    reports = [build(document) for build in (memory_report, cost_report, outline_report, collectives_report)]
    tables = [table for report in reports for table in report.tables]
    subjects = [subject_of(table.columns, row) for table in tables for _, row in depth_first(table.rows)]
    with_lines = [subject for subject in subjects if subject.source]
    assert len(with_lines) > 60
    for subject in with_lines:
        lines = [str(lead.frame) for lead in leads_of(document, subject.target.instruction)]
        assert any(line.endswith(subject.source) for line in lines), subject.name


@pytest.mark.parametrize(
    ("stack", "callers"),
    [
        ([70, 76, 79, 70, 76, 79, 99], [76, 79, 99]),
        ([51, 60, 51, 60, 70, 76, 70, 76, 99], [60, 70, 76, 99]),
        ([40, 59, 70, 76, 51, 60, 70, 76, 99], [59, 70, 76, 99]),
        ([40], []),
    ],
)
def test_frames_that_inlining_repeats_are_no_callers(stack, callers):
    frames = [Frame("model.py", line) for line in stack]
    assert [frame.line for frame in Lead("", frames[0], frames).callers] == callers


def test_every_forecast_collective_has_a_cause(cli):
    forecast = cli("collectives", next(TINY_LM.glob("*before_optimizations.txt")), "--format", "json").data["forecast"]
    kinds = Counter((one["kind"], one["cause"]["kind"]) for one in forecast)
    assert (kinds["all-gather", "constraint"], kinds["reduce-scatter", "gradient-sum"]) == (2, 5)
    assert kinds["all-gather", "weight-gather"] == kinds["all-reduce", "partial-sum"] + 1 == 12
    (halo,) = cli("collectives", sample("halo_convolution"), "--format", "json").data["forecast"]
    assert halo["cause"]["kind"] == "halo"
    assert "weight-gather" in cli("collectives", sample("sharded_mlp")).out
