"""`summary` and `show`, and every report on every sample."""

import pytest
from helpers import DATA, SAMPLES, sample

import inspector


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.name)
@pytest.mark.parametrize("command", "summary channels aliases shardings tasks collectives memory".split())
def test_every_report_answers_even_on_a_broken_module(cli, command, path):
    text, data = cli(command, path), cli(command, path, "--format", "json")
    assert (text.status, bool(text.out.strip()), data.data["module"]) == (0, True, path.stem)
    assert ("error" in text.err) == path.name.startswith("broken")


@pytest.mark.parametrize("command", "summary channels aliases shardings tasks collectives memory".split())
def test_a_report_uses_the_profile_that_is_asked(cli, command):
    assert cli(command, sample("train_step"), "--profile", "xla", "--format", "json").data["profile"] == "xla"


@pytest.mark.parametrize(
    "arguments",
    [("graph", "-o", "out.dot"), ("extract", "x"), ("show", "x"), ("partition",), ("diff", sample("train_step"))],
)
def test_the_profile_decides_what_every_command_calls_an_error(cli, saved, arguments):
    command, *rest = arguments
    path = saved("x = f32[] parameter(0), novel_attribute=1")
    assert "`hlo-inspect verify --profile xla`" in cli(command, path, *rest, "--profile", "xla").err
    assert "(profile" not in cli(command, path, *rest, "--profile", "compiler").err


def test_summary(cli):
    data = cli("summary", sample("sharded_mlp"), "--format", "json").data
    assert (data["devices"], data["mesh"], data["opcodes"]["dot"], data["largest"][0]["bytes"]) == (
        8,
        {"data": 2, "model": 4},
        2,
        4 << 20,
    )


def test_show_explains_in_words(cli):
    convolution = cli("show", DATA / "convnet-before.hlo", "conv_general_dilated.3").out
    for words in (
        "a 3×3 window, moved by 2×2",
        "input: batch in dimension 0",
        "make_corpus.py:108 in convnet",
        "make_corpus.py:170 in <module>",
    ):
        assert words in convolution
    product = cli("show", sample("train_step"), "%gradient").out
    assert all(words in product for words in ("sums over dimension 0 (size 128)", '"stream": 0', "train.py:30"))
    assert "runs 12 times" in cli("show", sample("train_step"), "loop").out


def test_show_explains_a_tiled_layout(cli, saved):
    out = cli("show", saved("x = bf16[3,130]{1,0:T(8,128)(2,1)S(1)} parameter(0)"), "x").out
    assert all(
        words in out
        for words in ("row-major", "tiles of 8×128, packed as 2×1", "wastes 3.24 KiB of 4 KiB", "on-chip memory")
    )


@pytest.mark.parametrize("name", inspector.__all__)
def test_every_public_name_exists_and_is_explained(name):
    docstring = getattr(inspector, name).__doc__
    assert docstring
    assert not docstring.startswith(f"{name}("), "a dataclass or a named tuple has only its generated docstring"


def test_a_summary_only_counts_many_axes_of_size_one(cli):
    outcome = cli("summary", sample("train_step"), "--mesh", "a=1,data=2,b=1,model=4,c=1")
    assert "8, mesh data=2, model=4 and 3 axes of size 1\n" in outcome.out
