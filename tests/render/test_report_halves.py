"""The report of a large module, which two processes write."""

import re
from pathlib import Path

from helpers import ROOT

from inspector.render.html import html


def test_a_page_that_is_written_in_halves_has_every_chapter_and_no_dead_link(cli, monkeypatch):
    monkeypatch.setattr(html, "_INSTRUCTIONS_TO_HALVE", 0)
    outcome = cli("report", ROOT / "sample_modules" / "train_step.hlo", "-o", "step.html")
    text = Path("step.html").read_text()
    assert outcome.status == 0 and "internal error" not in outcome.err
    assert re.findall(r'<section id="(\w+)"', text)[:5] == ["advice", "outline", "model", "cost", "memory"]
    ids, links = re.findall(' id="([^"]+)"', text), set(re.findall('href="#(x?[pb][0-9]+)"', text))
    assert len(ids) == len(set(ids))
    assert {"p0", "xp0"} <= links <= set(ids)
