"""Every example of the manual runs, and says what it prints."""

import os
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT

from inspector.chips.chip_files import load_chip
from inspector.verify.budget.file_format import read_budget

README, DOCS = ROOT / "README.md", ROOT / "docs"
PAGES = [README, *sorted(DOCS.glob("*.md"))]
MAKING_A_DUMP = "XLA_FLAGS=--xla_dump_to=dump python train.py"
A_MODEL = """
import jax, numpy
jax.config.update("jax_num_cpu_devices", 8)
mesh = jax.sharding.Mesh(numpy.array(jax.devices()).reshape(2, 4), ("data", "model"))
specs = jax.P("data"), jax.P(None, "model")
x, w = (jax.device_put(numpy.ones((8, 8)), jax.NamedSharding(mesh, spec)) for spec in specs)
step = lambda x, w: (x @ w).sum()
"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def pages_with(language):
    return pytest.mark.parametrize("page", [one for one in PAGES if blocks(one, language)], ids=lambda one: one.name)


def in_a_shell(line, folder="."):
    """Runs the line with this Python's programs, and returns what it printed."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "JAX_PLATFORMS": "cpu"}
    done = subprocess.run(["bash", "-ec", line], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def dump(tmp_path_factory):
    """The dump of a program that runs the Python examples which need JAX: the README's and the guide's."""
    pytest.importorskip("jaxlib")
    folder = tmp_path_factory.mktemp("project")
    (folder / "train.py").write_text(
        "".join([A_MODEL, *blocks(README, "python"), *blocks(DOCS / "guide.md", "python")])
    )
    in_a_shell(MAKING_A_DUMP, folder)
    return folder / "dump"


@pytest.fixture
def in_a_clone(cli):
    Path("sample_modules").symlink_to(ROOT / "sample_modules")


def test_every_example_is_of_a_kind_that_is_run():
    fences = [(page.name, fence) for page in PAGES for fence in re.findall(r"^ *```(.*)", page.read_text(), re.M)[::2]]
    run_elsewhere = {(name, "python") for name in ("README.md", "guide.md", "python.md")}
    run_elsewhere |= {("ci.md", "toml"), ("commands.md", "toml")}
    assert {one for one in fences if one[1] not in ("console", "sh")} == run_elsewhere


@pages_with("console")
def test_commands_print_what_is_shown(cli, in_a_clone, page):
    for example in "".join(blocks(page, "console")).split("$ hlo-inspect ")[1:]:
        command, *shown = example.splitlines()
        outcome = cli(*shlex.split(command))
        assert outcome.status == ("broken" in command or command.startswith("diff"))
        assert [line for line in shown if line not in outcome.out.splitlines()] == [], outcome.out


def test_lines_for_a_shell_work(cli, in_a_clone, dump):
    Path("dump").symlink_to(dump)
    for line in "".join(block for page in PAGES for block in blocks(page, "sh")).splitlines():
        program, *arguments = shlex.split(line, comments=True)
        if program == "hlo-inspect":
            assert cli(*arguments).status == 0, line
            assert "-o" not in arguments or Path(arguments[arguments.index("-o") + 1]).stat().st_size
        elif program == "make":  # one target opens the UI, and the other runs these tests
            assert in_a_shell(f"make --dry-run {arguments[0]}", ROOT)
        elif program == "pip":  # it needs the network
            assert f"pip {' '.join(arguments)}" in (ROOT / ".ci/run").read_text()
        elif program == "eval":
            assert "hlo-inspect" in in_a_shell(f"{line}\ncomplete -p hlo-inspect")
        else:
            assert line == MAKING_A_DUMP


def test_the_python_page_runs(monkeypatch):
    monkeypatch.chdir(ROOT)
    names = {}
    exec("\n".join(blocks(DOCS / "python.md", "python")), names)
    assert callable(names["check_constraints"])  # test_api_arguments.py runs it with JAX


def test_the_examples_of_files_are_read(saved):
    (budget,), (chip,) = blocks(DOCS / "ci.md", "toml"), blocks(DOCS / "commands.md", "toml")
    assert len(read_budget(saved(budget, "budget.toml")).limits) == 11
    assert load_chip(saved(chip, "chip.toml")).teraflops["bf16"] == 800


def test_the_reference_is_up_to_date():
    assert runpy.run_path(DOCS / "reference_page.py")["reference_text"]() == (DOCS / "reference.md").read_text()


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_links_lead_somewhere():
    for page in [*PAGES, ROOT / "CHANGELOG.md", ROOT / "benchmarks/README.md"]:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (page.name, name, anchor)
