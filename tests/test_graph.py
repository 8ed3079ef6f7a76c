import os
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from helpers import DATA, sample, text_of

from inspector.draw.rendering import RED
from inspector.ir import limits

CHAIN = "x0 = f32[4] parameter(0)  " + "  ".join(f"x{n + 1} = f32[4] negate(x{n})" for n in range(400))


@pytest.fixture
def drawn(cli):
    def draw(path, *flags):
        outcome = cli("graph", path, "-o", "out.dot", *flags)
        assert outcome.status == 0
        return Path("out.dot").read_text(), outcome.err

    return draw


def nodes(dot):
    return re.findall(r"^\tn\d+ \[label=<<b>(?:ROOT )?([^<]*)", dot, re.MULTILINE)


@pytest.mark.parametrize(("suffix", "start"), [("svg", b"<?xml"), ("png", b"\x89PNG"), ("pdf", b"%PDF")])
def test_formats_need_no_system_graphviz(cli, monkeypatch, suffix, start):
    monkeypatch.setenv("PATH", "")
    assert cli("graph", sample("train_step"), "-o", f"out.{suffix}").status == 0
    assert Path(f"out.{suffix}").read_bytes().startswith(start)


def test_choosing_what_to_draw(drawn):
    path = sample("reachability")
    assert nodes(drawn(path, "--around", "last", "--depth", 1)[0]) == ["first", "middle", "last", "result"]
    assert nodes(drawn(path, "--between", "apart", "first")[0]) == ["first", "middle", "apart"]
    assert nodes(drawn(sample("train_step"), "--computation", "descend")[0]) == ["old", "step", "new"]
    assert "3 folded: subtract" in drawn(sample("train_step"))[0]


def test_a_cycle_is_red(drawn):
    assert len(re.findall(rf"->.*{RED}", drawn(sample("broken_cycle"))[0])) == 3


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


def test_devices_of_a_sharded_module(drawn):
    halos, moves = (drawn(path, "--device-graph")[0] for path in (sample("halo_convolution"), sample("sharded_mlp")))
    assert (halos.count("subgraph cluster"), moves.count("subgraph cluster")) == (2, 8)
    assert len(re.findall(r"d\d_\d -> d\d_\d .*256 B · ch \d.*dashed", halos)) == 2
    assert ("dashed" in moves, "partial sum" in moves) == (False, True)
    assert drawn(DATA / "convnet-before.hlo", "--device-graph", "--device", 0)[0].count("subgraph cluster") == 4


def test_many_devices_are_folded(drawn, saved):
    text = sample("halo_convolution").read_text().replace("=2", "=64").replace("[1,2,1,1]<=[2]", "[1,8,8,1]<=[64]")
    dot, said = drawn(saved(text), "--device-graph")
    assert (dot.count("subgraph cluster"), "and 35 like it" in dot, "3 kinds" in said) == (9, True, True)


def test_the_mesh_of_a_partitioned_module(cli):
    cli("graph", sample("train_step"), "--device-graph", "--mesh", "data=2,model=4", "-o", "out.svg")
    assert all(
        words in Path("out.svg").read_text() for words in ("reduce over model", "4.5 MiB sent per device", "rows: data")
    )


def test_failures_leave_no_file(cli, monkeypatch):
    assert "end its name in .svg" in cli("graph", sample("aliases"), "-o", "out.jpg").err
    assert "cannot write" in cli("graph", sample("aliases"), "-o", "absent/out.dot").err
    monkeypatch.setattr(limits, "LAYOUT_SECONDS", 0.001)
    outcome = cli("graph", sample("aliases"), "-o", "out.svg")
    assert (outcome.status, "--around" in outcome.err, os.listdir()) == (2, True, [])
