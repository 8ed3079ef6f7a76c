import pytest

import inspector
from inspector.analysis.memory.origins import copied_argument
from inspector.api.arguments import document_of
from inspector.program.alike_names import beginning, ending
from inspector.program.scopes import place_of
from inspector.render.terminal.table_layout import fit_text
from inspector.views.table import Keep

LABELS = ["params['decoder']['layers'][12]['mlp']", "f32[1024,4096,128256,16]", "encoder/layer_{0-31}/attention"]


@pytest.mark.parametrize("label", LABELS)
@pytest.mark.parametrize("width", range(8, 40))
def test_no_label_leaves_a_bracket_open(label, width):
    for text in (beginning(label, width), fit_text(label, width, Keep.START)):
        assert len(text) <= width
        assert (text.count("["), text.count("{")) == (text.count("]"), text.count("}"))


def test_the_end_of_a_path_starts_between_brackets():
    assert ending(LABELS[0], 16) == "…[12]['mlp']"


def test_a_line_stays_whole_before_a_long_scope():
    assert fit_text("attention_op.py:3529 Layer/Attention/AttentionOp/flash forward", 45, None).startswith(
        "attention_op.py:3529…"
    )


@pytest.mark.parametrize("own", ["", ', metadata={op_name="jit(f)/route/rem"}'])
def test_a_fusion_is_named_for_its_data_and_not_its_indices(own):
    module = inspector.parse(f"""HloModule m
    body {{
      x = f32[64,128] parameter(0)
      i = s32[] parameter(1)
      a = s32[] remainder(i, i), metadata={{op_name="jit(f)/route/rem"}}
      b = s32[] subtract(i, a), metadata={{op_name="jit(f)/route/rem"}}
      rows = f32[8,128] dynamic-slice(x, a, b), dynamic_slice_sizes={{8,128}}, metadata={{op_name="jit(f)/take/slice"}}
      ROOT y = f32[8,128] negate(rows)
    }}
    ENTRY main {{
      p = f32[64,128] parameter(0)
      q = s32[] parameter(1)
      ROOT f = f32[8,128] fusion(p, q), kind=kLoop, calls=body{own}
    }}""")
    assert place_of(document_of(module).index, module.entry.root).path == "take"


@pytest.mark.parametrize(
    ("operation", "expected"),
    [
        ("f32[4,8]{1,0} copy(w)", "copy of params.up"),
        ("f32[4,8]{0,1} copy(w)", "transpose of params.up"),
        ("f32[8,4]{1,0} transpose(w), dimensions={1,0}", "transpose of params.up"),
        ("f32[2,8]{1,0} copy(part)", "copy of a slice of params.up"),
        ("f32[4,8]{1,0} copy(computed)", ""),
    ],
)
def test_a_copy_names_its_argument_and_says_when_it_transposes(operation, expected):
    module = inspector.parse(f"""HloModule m
    ENTRY main {{
      w = f32[4,8]{{1,0}} parameter(0), metadata={{op_name="params['up']"}}
      part = f32[2,8]{{1,0}} slice(w), slice={{[0:2], [0:8]}}
      computed = f32[4,8]{{1,0}} negate(w)
      ROOT c = {operation}
    }}""")
    assert copied_argument(document_of(module).index, module.entry.root) == expected
