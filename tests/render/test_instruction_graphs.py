import html
import re
from xml.etree import ElementTree

import pytest
from helpers import module_of, sample, text_of

import inspector
from inspector.base.errors import HloError
from inspector.render.graphviz.rendering import dot_of, render
from inspector.render.palette import ERROR
from inspector.session.document import Document
from inspector.views.graph.instructions import of_computation, of_neighbourhood, of_paths

CHAIN = "x0 = f32[4] parameter(0)  " + "  ".join(f"x{n + 1} = f32[4] negate(x{n})" for n in range(400))


def nodes(dot):
    return re.findall(r'^\t+n\d+ \[.* tooltip="(?:ROOT )?%?(\S+) =', dot, re.MULTILINE)


def test_choosing_what_to_draw(drawn):
    path = sample("reachability")
    assert nodes(drawn(path, "--around", "last", "--depth", 1)[0]) == ["first", "middle", "last", "result"]
    assert nodes(drawn(path, "--between", "apart", "first")[0]) == ["first", "middle", "apart"]
    assert nodes(drawn(sample("train_step"), "--computation", "descend")[0]) == ["old", "step", "new"]
    assert "<b>subtract fusion</b>" in drawn(sample("train_step"), "--computation", "main_spmd")[0]


def test_a_cycle_is_red(drawn):
    assert len(re.findall(rf"->.*{ERROR.border}", drawn(sample("broken_cycle"))[0])) == 3


def test_past_the_cap_the_faults_or_else_the_root_are_kept(drawn, saved):
    dot, said = drawn(saved(text_of(CHAIN)), "--computation", "main", "--max-nodes", 5)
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


PLUMBING = """p = (f32[4], (f32[4], f32[4])) parameter(0)  inner = (f32[4], f32[4]) get-tuple-element(p), index=1
  x = f32[4] get-tuple-element(inner), index=0  c = f32[] constant(2.5)  b = f32[4] broadcast(c), dimensions={}
  y = f32[4] multiply(x, b)  ROOT z = f32[4] negate(y)"""


def edges(dot):
    name_of = dict(zip(re.findall(r"^\t+(n\d+) \[", dot, re.MULTILINE), nodes(dot)))
    return {(name_of[source], name_of[target]) for source, target in re.findall(r"(n\d+) -> (n\d+)", dot)}


def document_of(name):
    return Document(inspector.load(sample(name)))


def test_plumbing_is_folded_and_not_counted():
    document = Document(module_of(PLUMBING))
    whole = of_computation(document, None, 3)
    assert (edges(dot_of(whole)), list(whole.notes)) == ({("p", "y"), ("y", "z")}, [])
    assert "#1.0" in dot_of(whole) and "constant 2.5" in dot_of(whole)
    assert nodes(dot_of(of_neighbourhood(document, document.module.find("y"), 1))) == ["p", "y", "z"]


def test_plumbing_in_focus_is_drawn():
    document = Document(module_of(PLUMBING))
    find = document.module.find
    assert nodes(dot_of(of_neighbourhood(document, find("x"), 1))) == ["p", "x", "y"]
    assert edges(dot_of(of_paths(document, find("main/c"), find("y")))) == {("c", "b"), ("b", "y")}


@pytest.mark.parametrize(
    ("old", "new"),
    [("index=0", "index=7"), ("get-tuple-element(inner)", "get-tuple-element(x)"), ("(inner)", "(absent)")],
    ids=["error", "cycle", "undefined"],
)
def test_wrong_plumbing_is_drawn(old, new):
    assert "x" in nodes(dot_of(of_computation(Document(module_of(PLUMBING.replace(old, new))), None)))


def test_expanded_bodies_are_joined_to_operands_and_users():
    document = document_of("train_step")
    expand = [document.module.find(name) for name in ("loop", "updated")]
    dot = dot_of(of_computation(document, None, expand=expand))
    assert dot.count("subgraph cluster") == 2
    assert edges(dot) >= {("start", "carry"), ("carried", "gradient"), ("velocity", "step"), ("new", "result")}
    assert len(nodes(dot_of(of_computation(document, None, 8, expand=expand)))) <= 8


@pytest.mark.parametrize(("name", "reason"), [("gradient", "only a fusion"), ("loop", "not in the picture")])
def test_what_cannot_be_expanded(name, reason):
    document = document_of("train_step")
    with pytest.raises(HloError, match=f"cannot expand .*{name}.*{reason}"):
        of_neighbourhood(document, document.module.find("updated"), 1, expand=[document.module.find(name)])


def test_a_computation_that_calls_itself_is_expanded_once():
    again = "again { a = f32[] parameter(0)  ROOT inner = f32[] call(a), to_apply=again }"
    document = Document(module_of("x = f32[] parameter(0)  outer = f32[] call(x), to_apply=again", callees=again))
    expand = [document.module.find(name) for name in ("inner", "outer")]
    assert dot_of(of_computation(document, document.module.entry, expand=expand)).count("subgraph cluster") == 2


def test_nodes_say_what_they_do(drawn):
    dot, _ = drawn(sample("train_step"), "--computation", "main_spmd", "--mesh", "data=2,model=4")
    said = html.unescape(dot)
    expected = ("params['w']", "P('data', 'model')", "over data · sends 512 KiB", "train.py:30", "while ×")
    assert [words for words in expected if words not in said] == []


@pytest.mark.parametrize("target", [r"</b>&amp; &#65; & <i>", r"\\N \\G \n \\l \" \\\" é \\"])
def test_a_tooltip_is_the_instruction_as_written(target):
    line = f'x = f32[] custom-call(), custom_call_target="{target}"'
    svg = ElementTree.fromstring(render(of_computation(Document(module_of(line)), None), "svg"))
    assert [link.get("{http://www.w3.org/1999/xlink}title") for link in svg.findall(".//{*}a")] == [line]


def test_errors_that_are_on_no_instruction_are_named(drawn):
    assert "in the module's header: alias" in html.unescape(drawn(sample("broken_aliases"))[0])


def test_a_reused_channel_is_on_both_collectives(drawn):
    assert len(re.findall(r"· channel \d+<", drawn(sample("broken_channels"))[0])) == 2


def test_a_librarys_matmul_shows_its_result_and_not_its_workspace(drawn, saved):
    call = 'custom-call(x, x), custom_call_target="__cublas$gemm"'
    text = text_of(f"x = bf16[4096,4096] parameter(0)  ROOT y = (bf16[4096,4096], s8[33554432]) {call}")
    label = re.search(r'label=<(.*)> .*tooltip="(?:ROOT )?%?y =', drawn(saved(text))[0])[1]
    assert "bf16[4096,4096]" in label and "tuple" not in label and "s8" not in label
