"""`what-if -o` and `plan -o`."""

import re
from html import unescape
from pathlib import Path

import pytest
from helpers import ROOT, sample
from pytest import approx

import inspector
from inspector.planning.calibrated import calibrated_timeline

TINY_LM = ROOT / "sample_modules" / "tiny_lm"
FIX = ("--chip", "h100", "--drop-constraint", "tiny_lm.py:52")


def section(html, key):
    return html.partition(f'<section id="{key}"')[2].partition("</section>")[0]


def test_what_if_writes_what_it_prints_with_both_timelines_on_one_scale(cli):
    data = cli("what-if", TINY_LM, *FIX, "--format", "json", "-o", "fix.html").data
    html = Path("fix.html").read_text()
    assert re.search(r'<tr class="better"[^\n]*step time', html) and 'class="unavailable"' not in html
    assert "constraint in layers/mlp tiny_lm.py:52" in section(html, "shardings")
    assert "all-gather over model" in section(html, "collectives")
    assert data["code"] in unescape(section(html, "code")) and "calibrated" in section(html, "caveats")
    ends = []
    for side in ("base", "changed"):
        step = html.partition(f'id="timelines-{side}-0"')[2].partition('class="axis"')[0]
        ends.append(max(float(x) + float(width) for x, width in re.findall(r'<rect x="(.+?)%" width="(.+?)%"', step)))
    assert ends == approx([100, 100 * data["changed"]["seconds"] / data["base"]["seconds"]], abs=0.2)
    assert 'class="python"' not in html and str(ROOT) not in html


def test_a_calibrated_timeline_has_the_outcomes_times():
    answer = inspector.what_if(inspector.load(TINY_LM), chip="h100", drop_constraint=["tiny_lm.py:52"])
    for outcome in (answer.base, answer.changed):
        timeline = calibrated_timeline(outcome)
        assert timeline.seconds == approx(outcome.seconds) != outcome.working.prediction.seconds
        assert timeline.parts.compute == approx(outcome.parts.compute)
        assert timeline.parts.waiting == approx(outcome.parts.waiting)


def test_plan_writes_markdown_with_whole_code(cli):
    outcome = cli("plan", sample("sharded_mlp"), "--chip", "h100", "-o", "-")
    assert outcome.out.startswith("## HLO report: Plans: ") and "| matmuls |" in outcome.out
    code = cli("plan", sample("sharded_mlp"), "--chip", "h100", "--format", "json").data["plans"][0]["code"]
    assert f"```\n{code}\n```" in outcome.out


def test_a_step_of_another_size_is_judged_only_by_its_memory(cli):
    cli("what-if", TINY_LM, "--chip", "h100", "--resize", "tokens:0=32", "-o", "larger.html")
    roles = {
        name: role
        for role, name in re.findall(
            r'<tr class="(\w*)"[^\n]*?>(step time|peak memory)<', Path("larger.html").read_text()
        )
    }
    assert roles == {"step time": "", "peak memory": "worse"}


@pytest.mark.parametrize("flags", [("-o", "out.txt"), ("-o", "-", "--format", "json")])
def test_an_output_that_cannot_be_written_fails_before_any_work(cli, flags):
    outcome = cli("plan", "missing.hlo", *flags)
    assert outcome.status == 2 and "missing.hlo" not in outcome.err
