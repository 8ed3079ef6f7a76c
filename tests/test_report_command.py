"""`report`: what it writes, and what it refuses."""

from pathlib import Path

from helpers import ROOT

TINY_LM = ROOT / "sample_modules" / "tiny_lm"
FIXED = ROOT / "sample_modules" / "tiny_lm_fixed"


def test_markdown_has_the_advice_and_goes_to_a_file_or_to_standard_output(cli):
    assert cli("report", TINY_LM, "-o", "step.md").status == 0
    text = Path("step.md").read_text()
    assert cli("advise", TINY_LM, "--format", "json").data["advice"][0]["rule"] in text
    assert cli("report", TINY_LM, "-o", "-").out == text


def test_a_wrong_suffix_is_refused_before_the_input_is_read(cli):
    outcome = cli("report", "missing.hlo", "-o", "step.pdf")
    assert outcome.status == 2
    assert "cannot tell what to write to step.pdf" in outcome.err
