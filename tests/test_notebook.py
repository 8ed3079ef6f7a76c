"""Every result of the API has a short `repr`, and shows in a notebook without touching the page around it."""

import base64
import enum
import gc
import inspect
import json
import os
import pickle
import re
import subprocess
import sys
import weakref
from functools import cache
from html import unescape
from html.parser import HTMLParser
from importlib.util import find_spec

import pytest
from helpers import ROOT, sample, text_of
from IPython.lib.pretty import pretty

import inspector
from inspector.views.topics.records import fields_of

pytestmark = pytest.mark.filterwarnings("ignore::inspector.HloWarning")

HOME = "/home/alice/secret"
MARKUP = "<img src=x onerror=alert(1)>"
STEP_TEXT = sample("train_step").read_text().replace('"model.py"', f'"{HOME}/model.py"')
STEP = inspector.parse(STEP_TEXT)
MLP, ALIASES = inspector.load(sample("sharded_mlp")), inspector.load(sample("aliases"))
UNCOUNTED = inspector.parse(text_of('x = f32[8] parameter(0)  ROOT y = f32[8] custom-call(x), custom_call_target="a"'))
UNDONATED = inspector.parse(text_of("x = f32[8192,8192] parameter(0)  ROOT y = f32[8192,8192] negate(x)"))
CALLS = {
    "advise": lambda: inspector.advise(UNDONATED, chip="h100"),
    "assign_tasks": lambda: inspector.assign_tasks(STEP),
    "channels": lambda: inspector.channels(STEP),
    "collectives": lambda: inspector.collectives(STEP),
    "cost": lambda: inspector.cost(STEP, chip="h100"),
    "diff": lambda: inspector.diff(MLP, STEP),
    "donation_audit": lambda: inspector.donation_audit(STEP),
    "extract": lambda: inspector.extract(STEP, STEP.entry.root.name),
    "graph": lambda: inspector.graph(STEP_TEXT),
    "load": lambda: inspector.load(STEP_TEXT),
    "memory": lambda: inspector.memory(STEP),
    "outline": lambda: inspector.outline(STEP),
    "parse": lambda: inspector.parse(STEP_TEXT),
    "parse_shape": lambda: inspector.parse_shape("(f32[8], s32[])"),
    "parse_sharding": lambda: inspector.parse_sharding("{devices=[2,1]0,1}"),
    "partition_module": lambda: inspector.partition_module(inspector.load(sample("halo_convolution"))),
    "plan": lambda: inspector.plan(MLP, chip="h100"),
    "report": lambda: inspector.report(STEP),
    "shardings": lambda: inspector.shardings(MLP),
    "summary": lambda: inspector.summary(STEP, chip="h100"),
    "timeline": lambda: inspector.timeline(STEP, chip="h100"),
    "verify_module": lambda: inspector.verify_module(inspector.load(sample("broken_channels"))),
    "what_if": lambda: inspector.what_if(MLP, chip="h100", mesh={"data": 4, "model": 2}),
    "with_sharding": lambda: inspector.with_sharding(MLP, "w_in", None),
}
PLAIN = {"assert_budget", "next_channel_id", "to_text", "view"}  # they return a number, a text or nothing
PUBLIC = {name: getattr(inspector, name) for name in inspector.__all__}


@cache
def result_of(name):
    return CALLS[name]()


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = [], {}, ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= dict(attributes)

    def handle_data(self, data):
        self.text += data


def check_display(result):
    html = result._repr_html_()
    page = Page(html)
    assert {"table", "img", "b"} & set(page.tags) and not {"style", "script", "link"} & set(page.tags)
    assert "id" not in page.attributes and page.tags.count("tr") < 80
    assert len(repr(result)) < 1000 and len(pretty(result)) < 1000
    image = base64.b64decode(page.attributes.get("src", ",").partition(",")[2]).decode()
    assert "alice" not in html + image + pretty(result)


def test_no_function_is_forgotten():
    assert {name for name, value in PUBLIC.items() if inspect.isfunction(value)} == {*CALLS, *PLAIN}


@pytest.mark.parametrize("name", CALLS)
def test_every_result_shows_briefly(name):
    assert "alice" in STEP_TEXT
    check_display(result_of(name))


def test_every_class_shows_briefly():
    kinds = {one for one in PUBLIC.values() if isinstance(one, type) and not issubclass(one, enum.Enum | Exception)}
    step = result_of("cost")
    waiting = [
        *map(result_of, CALLS),
        *(result_of("timeline").events, result_of("partition_module").transfers, result_of("outline").root),
        *(step.instructions, step.by_axes, list(step.by_kind.values()), inspector.cost(UNCOUNTED).unknown),
        *(inspector.AliasConfig.of(ALIASES), inspector.DonorConfig.of(ALIASES), inspector.Reachability(STEP.entry)),
        *(STEP.attributes, result_of("parse_sharding").tile(inspector.parse_shape("f32[8,8]"), 0)),
        inspector.diff(MLP, result_of("with_sharding")),
        inspector.InstructionTime(seconds=1.0, step_seconds=1.0, total_seconds=2.0, transfer_seconds=None),
        inspector.StepTime(**dict.fromkeys(inspector.StepTime.__dataclass_fields__, 1.0)),
        inspector.Overlap(2, 1024),
    ]
    found, seen = {}, {}
    while waiting:
        value = waiting.pop()
        if id(value) in seen:
            continue
        seen[id(value)] = value
        if type(value) in kinds:
            found[type(value)] = value
        if not isinstance(value, inspector.Instruction):
            waiting += fields_of(value).values() or (value[:8] if isinstance(value, list | tuple) else ())
    assert kinds - set(found) == set()
    for value in found.values():
        check_display(value)


def test_a_result_shows_the_terminals_view(cli):
    shown = Page(result_of("cost")._repr_html_()).text
    assert cli("cost", sample("train_step"), "--chip", "h100").out.splitlines()[0] in shown
    assert result_of("summary").data["predicted_seconds"] == result_of("cost").seconds.predicted


def test_a_list_is_still_a_list_and_shows_what_it_now_holds():
    found = inspector.assign_tasks(STEP)
    assert isinstance(found, list) and found == list(found) == pickle.loads(pickle.dumps(found))
    assert repr(found).endswith(f"… and {len(found) - 5} more]") and repr(found[:0]) == "[]"
    assert Page(found[:2]._repr_html_()).tags.count("tr") == 3
    del found[1:]
    assert Page(found._repr_html_()).tags.count("tr") == 2
    over_model = inspector.collectives(STEP, mesh={"data": 2, "model": 4}, axis="model")
    assert Page(over_model._repr_html_()).tags.count("tr") == 2


def test_a_result_is_compared_and_pickled_without_its_view():
    estimate = result_of("memory")
    assert (
        estimate == inspector.memory(STEP)
        and pickle.loads(pickle.dumps(estimate)).spaces[0].live == estimate.spaces[0].live
    )
    assert len(repr(estimate.spaces[0].live)) < 1000


def test_a_result_outlives_its_module_and_then_lets_it_go():
    result = inspector.cost(inspector.parse(STEP_TEXT))
    gc.collect(0)
    assert "<table" in result._repr_html_()
    held = weakref.ref(result)
    del result
    assert held() is None


def test_text_from_a_file_stays_text():
    module = inspector.parse(STEP_TEXT.replace("model.py", f"{MARKUP}.py"))
    for result in (inspector.collectives(module), inspector.collectives(module)[:], inspector.memory(module)):
        page = Page(result._repr_html_())
        assert "img" not in page.tags and "onerror=alert(1)>" in page.text


def test_the_report_is_in_a_sandbox_and_quotes_python_only_if_asked(saved, tmp_path, monkeypatch):
    page = Page(result_of("report")._repr_html_())
    assert page.attributes["sandbox"] == "allow-scripts" and page.attributes["srcdoc"] == result_of("report").html
    monkeypatch.chdir(tmp_path)
    path = saved("private_line = 1\n" * 99, "model.py")
    module = inspector.parse(STEP_TEXT.replace(f"{HOME}/model.py", str(path)))
    assert "private_line" not in inspector.report(module)._repr_html_()
    assert "private_line" in unescape(inspector.report(module, python=True)._repr_html_())


@pytest.mark.parametrize(
    ("name", "suffix", "start"),
    [
        ("summary", "txt", "module"),
        ("summary", "json", '{"schema": 1'),
        ("summary", "html", "<!doctype html>"),
        ("graph", "dot", "digraph"),
        ("timeline", "json", "{"),
        ("timeline", "html", "<!doctype html>"),
        ("report", "html", "<!doctype html>"),
        ("report", "md", "#"),
    ],
)
def test_saving(tmp_path, name, suffix, start):
    result_of(name).save(path := tmp_path / f"saved.{suffix}")
    assert path.read_text().lower().startswith(start)
    with pytest.raises(inspector.HloError, match="cannot tell what to write"):
        result_of(name).save(tmp_path / "saved.xls")


def test_options_are_those_of_the_commands(cli, drawn, tmp_path):
    path, root = sample("train_step"), STEP.entry.root.name
    inspector.graph(path, around=root, depth=1).save(tmp_path / "api.dot")
    assert (tmp_path / "api.dot").read_text() == drawn(path, "--around", root, "--depth", 1)[0]
    with pytest.raises(inspector.HloError, match="`depth` goes with `around`"):
        inspector.graph(path, depth=1)
    scope = result_of("outline").root.children[0].path
    part = inspector.timeline(path, chip="h100", scope=scope)
    events = cli("timeline", path, "--chip", "h100", "--scope", scope, "--format", "json").data["events"]
    assert [event.instruction for event in part.events] == [event["instruction"] for event in events]
    assert len(events) < len(result_of("timeline").events)


def test_nothing_heavy_is_imported_until_a_result_is_displayed():
    code = f"import inspector, sys; repr(inspector.summary({str(sample('aliases'))!r})); print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {"jinja2", "graphviz", "rich", "textual", "IPython"}.isdisjoint(imported)


XLAS_FIGURES = """
compiled = training_step("model").compile()
analysis, loaded = compiled.memory_analysis(), inspector.load(compiled)
xla = inspector.memory(loaded).xla
assert (xla.temp_bytes, xla.argument_bytes) == (analysis.temp_size_in_bytes, analysis.argument_size_in_bytes)
assert xla.total_bytes > inspector.memory(loaded).spaces[0].peak_bytes
assert not inspector.verify_module(loaded, budget={"memory": {"peak_bytes": xla.total_bytes}})
assert inspector.verify_module(loaded, budget={"memory": {"peak_bytes": xla.total_bytes - 1}})
"""


@pytest.mark.skipif(not find_spec("jax"), reason="needs JAX")
def test_the_example_runs_in_a_kernel(monkeypatch, tmp_path):
    import nbclient
    import nbformat

    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = nbformat.read(ROOT / "examples/notebook.ipynb", 4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    notebook.cells.append(nbformat.v4.new_code_cell(XLAS_FIGURES))
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": str(tmp_path)}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    results = [output["data"] for output in outputs if "data" in output]
    assert len(results) == 7 and all("text/html" in data and len(data["text/plain"]) < 1000 for data in results)
    assert [output["name"] for output in outputs if "data" not in output] == ["stdout"]
    assert re.search(r"forced-reshard · saves [^<]* · cell_2\.py:12", json.dumps(results, ensure_ascii=False))
