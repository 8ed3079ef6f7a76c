"""An edit that changes a computation's signature reaches the shapes inferred from it."""

import pytest
from helpers import module_of

import inspector
from inspector.index.module_index import ModuleIndex
from inspector.ir.source import Span
from inspector.text.editing import edited


def with_wider_callee(body):
    module = module_of(body, callees="f {\n  ROOT k = s32[4] iota(), iota_dimension=0\n}")
    at = module.source.text.index("s32[4]")
    return module, edited(module, Span(at, at + len("s32[4]")), "s32[8]")


def test_an_omitted_shape_follows_the_callee():
    _, after = with_wider_callee("c = call(), to_apply=f  ROOT n = negate(c)")
    assert after.entry.root.shape.plain == "s32[8]"


def test_a_caller_with_a_written_shape_is_not_read_again():
    before, after = with_wider_callee("c = s32[4] call(), to_apply=f")
    assert after.entry is before.entry


@pytest.mark.parametrize(("old", "new"), [(" add(", " minimum("), (" negate(", " add("), (" negate(", " abs(")])
def test_an_index_that_follows_an_edit_is_as_a_new_one(old, new):
    body = "{\n  x = f32[] parameter(0)\n  y = f32[] %s\n  ROOT z = f32[] abs(y)\n}\n"
    text = f"HloModule m\nf {body % 'abs(x)'}g {body % 'negate(x)'}ENTRY h {body % 'add(x, x)'}"
    index = ModuleIndex(inspector.parse(text))
    index.instructions("abs", "add", "negate")
    module = edited(index.module, Span(text.index(old), text.index(old) + len(old)), new)
    after, fresh = index.after_edit(module), ModuleIndex(module)
    assert (after.parent, after.by_opcode, after.malformed) == (fresh.parent, fresh.by_opcode, fresh.malformed)
    assert after.instructions("abs", "add") == fresh.instructions("abs", "add")
