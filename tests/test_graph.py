import os
import re
from pathlib import Path

import pytest
from helpers import DATA, sample

from inspector.ir import limits


@pytest.fixture
def drawn(cli):
    def draw(path, *flags):
        outcome = cli("graph", path, "-o", "out.dot", *flags)
        assert outcome.status == 0
        return Path("out.dot").read_text(), outcome.err

    return draw


@pytest.mark.parametrize(("suffix", "start"), [("svg", b"<?xml"), ("png", b"\x89PNG"), ("pdf", b"%PDF")])
def test_formats_need_no_system_graphviz(cli, monkeypatch, suffix, start):
    monkeypatch.setenv("PATH", "")
    assert cli("graph", sample("train_step"), "-o", f"out.{suffix}").status == 0
    assert Path(f"out.{suffix}").read_bytes().startswith(start)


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
