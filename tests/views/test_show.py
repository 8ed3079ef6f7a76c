"""What `show` says that an instruction does, and where it says that its operands come from."""

import pytest
from helpers import COMPILED, text_of

import inspector
from inspector.analysis.cost.work import work_of
from inspector.api.arguments import document_of
from inspector.views.topics.instruction import details_of, show_report

LAYER = """layer {
  a = f32[2,8] parameter(0)
  b = f32[8,4] parameter(1)
  n = f32[2,8] negate(a)
  d = f32[2,4] dot(n, b), lhs_contracting_dims={1}, rhs_contracting_dims={0},
    metadata={op_name="jit(f)/jvp(mlp)/up/dot_general" source_file="model.py" source_line=41}
  s = f32[2,4] add(d, d)
  ROOT t = f32[2,4] tanh(s)
}"""
BODY = r"""x = f32[2,8] parameter(0)  up = f32[4,4] parameter(1), metadata={op_name="params[\'up\']"}
  c = f32[4,4] copy(up)  w = f32[8,4] all-gather(c), dimensions={0}
  ROOT y = f32[2,4] fusion(x, w), kind=kOutput, calls=layer"""
MODULE = text_of(BODY, "replica_count=2", LAYER)


def test_a_fusion_leads_with_its_matmul(cli, saved):
    lines = cli("show", saved(MODULE), "y").out.splitlines()
    assert lines[1:5] == [
        "dot f32[2,8] × [8,4], then add, tanh; also negate",
        "fusion that gives f32[2,4] · 32 B",
        "160 FLOP · 224 B read and written · runs once",
        "mlp/up · forward · model.py:41",
    ]
    assert "  %w f32[8,4] ← all-gather ← params['up']" in lines


def test_json_has_the_place_and_the_work(cli, saved):
    data = cli("show", saved(MODULE), "y", "--format", "json").data
    keys = "source scope phase matmul_flops bytes_accessed executions".split()
    assert [data[key] for key in keys] == ["model.py:41", "mlp/up", "forward", 2 * 2 * 8 * 4, 64 + 128 + 32, 1]


def test_json_has_the_origin(cli, saved):
    assert cli("show", saved(MODULE), "layer/b", "--format", "json").data["origin"] == [
        {"computation": "layer", "instruction": "b"},
        {"computation": "main", "instruction": "w"},
    ]


def test_a_module_with_errors_has_origins_but_no_figures(cli, saved):
    path = saved(MODULE.replace("fusion(x, w)", "fusion(missing, w)"))
    assert "← all-gather ← params['up']" in cli("show", path, "y").out
    assert cli("show", path, "y", "--format", "json").data["matmul_flops"] is None


@pytest.mark.parametrize(
    ("kernel", "result", "window", "expected"),
    [
        ("1,8,2", "4,3,2", "size=1", "matmul f32[4,3,8] × [1,8,2]"),
        ("4,8,2", "1,3,2", "size=4", "sums over dimension 2 (size 8), 0 (size 4) of the left"),
        ("4,8,2", "4,3,2", "size=4 stride=3 lhs_dilate=4", "is batched over dimension 0 (size 4) of the left"),
        ("3,8,2", "4,3,2", "size=3 pad=1_1", "convolution f32[4,3,8] × [3,8,2]"),
    ],
)
def test_a_tpu_convolution_reads_as_a_matmul_if_it_is_one(cli, saved, kernel, result, window, expected):
    body = f"""x = f32[4,3,8] parameter(0)  k = f32[{kernel}] parameter(1)
      y = f32[{result}]{{2,1,0:T(8,128)}} convolution(x, k), window={{{window}}}, dim_labels=0bf_0io->0bf"""
    assert expected in cli("show", saved(text_of(body)), "y").out


def test_long_lists_are_folded(cli, saved):
    sizes = range(1, 23)
    shape = f"({', '.join(f'f32[{size}]' for size in sizes)})"
    lines = [f"p{size} = f32[{size}] parameter({size - 1})" for size in sizes]
    lines.append(f"t = {shape} tuple({', '.join(f'p{size}' for size in sizes)})")
    lines += [f"e{size} = f32[{size}] get-tuple-element(t), index={size - 1}" for size in sizes]
    out = cli("show", saved(text_of("  ".join(lines))), "t").out
    for words in ("21: %p22 f32[22] ← argument 21", "… and 10 more: 10 parameter", "and 21 more get-tuple-elements"):
        assert words in out


@pytest.mark.parametrize("path", COMPILED, ids=lambda path: path.stem)
def test_one_instruction_is_counted_as_in_the_whole_module(path):
    document = document_of(inspector.load(path))
    works = work_of(document.index)
    for inst in sorted(works, key=lambda inst: -works[inst].bytes_accessed)[:10]:
        data = show_report(document, document.index.site(inst)).data()
        assert data["bytes_accessed"] == works[inst].bytes_accessed


def test_a_long_name_is_whole_in_a_narrow_pane():
    name = "params/decoder/layers/self_attention/query/kernel"
    document = document_of(inspector.parse(MODULE.replace(r"params[\'up\']", name)))
    sections = details_of(document, document.module.find("y"), width=30).sections
    lines = ["".join(piece.text for piece in line) for line in next(s for s in sections if s.title == "operands").lines]
    assert max(map(len, lines)) <= 28
    assert name in "".join(map(str.strip, lines))
