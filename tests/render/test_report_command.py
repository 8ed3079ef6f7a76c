"""`report`: what it writes, and what it refuses."""

import shutil
from pathlib import Path

import pytest
from building_profiles import tpu_profile
from helpers import ROOT, SAMPLES, text_of
from shared_inputs import TPU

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


@pytest.mark.parametrize("suffix", ["html", "md"])
@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.stem)
def test_every_sample_has_a_whole_report(cli, path, suffix):
    outcome = cli("report", path, "-o", f"step.{suffix}")
    assert outcome.status == 0
    assert "internal error" not in outcome.err
    assert path.name in Path(f"step.{suffix}").read_text().replace("\\", "")


@pytest.mark.parametrize("suffix", ["html", "md"])
@pytest.mark.parametrize(
    ("content", "expected"), [(tpu_profile(), "50 µs"), (TPU, "Out of memory")], ids=["profile", "oom"]
)
def test_other_inputs_have_a_report(cli, saved, content, expected, suffix):
    assert cli("report", saved(content), "-o", f"step.{suffix}").status == 0
    assert expected in Path(f"step.{suffix}").read_text()


def test_against_leads_with_what_changed(cli):
    text = cli("report", FIXED, "--against", TINY_LM, "-o", "-").out
    assert text.index("What changed") < text.index("all-gather over model") < text.index("What to change")


def test_only_instructions_that_are_mentioned_are_included(cli, saved):
    chain = "  ".join(f"step{number + 1} = f32[8] negate(step{number})" for number in range(3000))
    cli("report", saved(text_of(f"step0 = f32[8] parameter(0)  {chain}")), "-o", "step.html")
    assert 0 < Path("step.html").read_text().count("<aside") < 1000


def test_python_is_quoted_only_if_the_user_asks(cli, saved):
    saved("y = secret(x)\n", "model.py")
    path = saved(
        text_of('x = f32[8] parameter(0)  y = f32[8] negate(x), metadata={source_file="model.py" source_line=1}')
    )
    assert "quotes single lines of model.py" in cli("report", path, "-o", "with.html", "--python").err
    cli("report", path, "-o", "without.html", "--no-python")
    cli("report", path, "-o", "plain.html")
    quotes = ["secret" in Path(name).read_text() for name in ("with.html", "without.html", "plain.html")]
    assert quotes == [True, False, False]


def test_markup_in_a_module_stays_text_in_markdown(cli, saved):
    metadata = 'metadata={op_name="jit(f)/<img src=x>|[a](b)/dot" source_file="<b>.py" source_line=1}'
    dot = f"y = f32[8,8] dot(x, x), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}}, {metadata}"
    text = cli("report", saved(text_of(f"x = f32[8,8] parameter(0)  {dot}")), "-o", "-").out
    assert r"\<img src=x\>\|" in text
    assert "<img src=x>" not in text
    assert "<b>" not in text


@pytest.mark.parametrize("suffix", ["html", "md"])
def test_a_mesh_of_the_wrong_size_is_refused_and_nothing_is_written(cli, suffix):
    outcome = cli("report", TINY_LM, "--mesh", "data=4,model=4", "-o", f"step.{suffix}")
    assert (outcome.status, Path(f"step.{suffix}").exists()) == (2, False)


def headline(cli, *arguments):
    """Returns what comes before the first chapter, in each format."""
    cli("report", *arguments, "-o", "step.html")
    page = Path("step.html").read_text().partition("<header")[2].partition("</header>")[0]
    return page, cli("report", *arguments, "-o", "-").out.partition("###")[0]


def test_the_headline_qualifies_the_time_and_the_advice(cli):
    compiled = shutil.copy(next((ROOT / "tests/data/cpu_dump").glob("*after_optimizations.txt.gz")), "step.hlo.gz")
    for text in headline(cli, compiled, "--chip", "h100"):
        assert "Compiled for the CPU" in text
        assert "by the rules that could be checked" in text
        assert "forced-reshard" in text
        assert "None" not in text


@pytest.mark.parametrize(("gib", "words"), [(1, ["yes"]), (70, ["yes", "FRACTION=0.89"]), (90, ["no"])])
def test_the_headline_says_whether_the_step_fits(cli, saved, gib, words):
    path = saved(f"HloModule m, is_scheduled=true ENTRY e {{ ROOT x = u8[{gib << 30}] parameter(0) }}")
    page, markdown = headline(cli, path, "--chip", "h100")
    assert f"<strong>{words[0]}<" in page
    assert f"Fits: {words[0]}" in markdown
    assert all(word in page and word in markdown for word in words)


def test_peak_memory_is_xlas_own_total_and_is_judged_only_against_another(cli):
    def peak_line(old):
        text = cli("report", FIXED, "--against", old, "-o", "-").out
        return next(line for line in text.splitlines() if "**Peak memory" in line)

    assert "2.03 GiB** (better: was 2.17 GiB), reserved by XLA; an estimated 1.98 GiB" in peak_line(TINY_LM)
    alone = Path("alone.hlo")
    alone.write_text(next(TINY_LM.glob("*after_optimizations.txt")).read_text())
    assert "2.03 GiB** (was 2.16 GiB)" in peak_line(alone)


def test_before_partitioning_the_headline_has_the_forecast(cli):
    sent = cli("summary", TINY_LM, "--stage", "before_optimizations", "--format", "json").data["forecast_bytes_sent"]
    text = cli("report", TINY_LM, "--stage", "before_optimizations", "-o", "-").out
    assert f"**Communication: {sent / 2**30:.2f} GiB**, a forecast: sent by each device" in text
