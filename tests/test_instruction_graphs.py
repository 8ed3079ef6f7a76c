import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from helpers import sample, text_of

from inspector.draw.palette import ERROR

CHAIN = "x0 = f32[4] parameter(0)  " + "  ".join(f"x{n + 1} = f32[4] negate(x{n})" for n in range(400))


@pytest.fixture
def drawn(cli):
    def draw(path, *flags):
        outcome = cli("graph", path, "-o", "out.dot", *flags)
        assert outcome.status == 0
        return Path("out.dot").read_text(), outcome.err

    return draw


def nodes(dot):
    return re.findall(r'^\t+n\d+ \[.* tooltip="(?:ROOT )?%?(\S+) =', dot, re.MULTILINE)


def test_choosing_what_to_draw(drawn):
    path = sample("reachability")
    assert nodes(drawn(path, "--around", "last", "--depth", 1)[0]) == ["first", "middle", "last", "result"]
    assert nodes(drawn(path, "--between", "apart", "first")[0]) == ["first", "middle", "apart"]
    assert nodes(drawn(sample("train_step"), "--computation", "descend")[0]) == ["old", "step", "new"]
    assert "fusion: subtract" in drawn(sample("train_step"))[0]


def test_a_cycle_is_red(drawn):
    assert len(re.findall(rf"->.*{ERROR.border}", drawn(sample("broken_cycle"))[0])) == 3


def test_past_the_cap_the_faults_or_else_the_root_are_kept(drawn, saved):
    dot, said = drawn(saved(text_of(CHAIN)), "--max-nodes", 5)
    assert (
        nodes(dot)[-1],
        "396 of 401 instructions are left out" in said,
        "--max-nodes" in said and "--max-nodes" not in dot,
    ) == (
        "x400",
        True,
        True,
    )
    assert "x90" in nodes(drawn(saved(text_of(CHAIN.replace("negate(x89)", "add(x89)"))), "--max-nodes", 5)[0])


def test_text_stays_text(cli, saved):
    target = r"</b><img src=\"x\"/>&amp; \\N \\G\033"
    cli("graph", saved(text_of(f'x = f32[] custom-call(), custom_call_target="{target}"')), "-o", "out.svg")
    assert '</b><img src="x"/>&amp; \\N \\G' in "".join(ElementTree.parse("out.svg").getroot().itertext())
