import pytest
from helpers import module_of

from inspector.analysis.cost.work import work_of
from inspector.index.alike import first_alike, form_of
from inspector.index.module_index import ModuleIndex

BODY = """{
  a = f32[4,4] parameter(0)
  b = f32[4,4] parameter(1)
  d = f32[4,4] dot(a, b), lhs_contracting_dims={1}, rhs_contracting_dims={0}, metadata={op_name="first"}
  ROOT r = f32[4,4] add(d, a)
}
"""
ENTRY = """
x = f32[4,4] parameter(0)
y = f32[4,4] parameter(1)
f = f32[4,4] fusion(x, y), kind=kOutput, calls=body.1
g = f32[4,4] fusion(f, y), kind=kOutput, calls=body.2
ROOT h = f32[4,4] fusion(g, g), kind=kOutput, calls=body.3
"""


def index_with(second):
    return ModuleIndex(module_of(ENTRY, callees=f"body.1 {BODY}body.2 {second}body.3 {BODY}"))


@pytest.mark.parametrize(
    "old, new, is_alike",
    [
        ('"first"}', '"second"}', True),
        ("add(d, a)", "add(d, b)", False),
        ("add(d, a)", "multiply(d, a)", False),
        ("lhs_contracting_dims={1}", "lhs_contracting_dims={0}", False),
        ("d = f32[4,4]", "d = f32[4,4]{0,1}", False),
    ],
)
def test_bodies_are_alike_if_only_names_and_metadata_differ(old, new, is_alike):
    firsts = [first.name for first in first_alike(index_with(BODY.replace(old, new))).values()]
    assert firsts == ["body.1", "body.1" if is_alike else "body.2", "body.1"]


def test_alike_fusions_keep_their_own_matmuls_and_read_a_repeated_operand_once():
    index = index_with(BODY)
    f, g, h = index.module.entry.instructions[2:]
    assert form_of(f) == form_of(g) != form_of(h)
    works = [work_of(index)[one] for one in (f, g, h)]
    assert [index.parent[work.matmuls[0].inst].name for work in works] == ["body.1", "body.2", "body.3"]
    assert [work.bytes_accessed for work in works] == [192, 192, 128]
