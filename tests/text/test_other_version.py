"""A text that is read beside another version of it shares what has not changed, and means what it does alone."""

import pytest

from inspector.analysis.diff.changes import diff_of
from inspector.files.read import parse_text
from inspector.index.module_index import ModuleIndex

F = "f {\n  ROOT k = s32[4] iota(), iota_dimension=0\n}\n"
G = "g {\n  x = s32[4] parameter(0)\n  ROOT y = s32[4] negate(x)\n}\n"
MAIN = "ENTRY main {\n  c = call(), to_apply=f\n  ROOT d = s32[4] call(c), to_apply=g\n}\n"
OLD = f"HloModule m, replica_count=2\n{F}{G}{MAIN}"


def meaning(module):
    return (
        dict(module.attributes),
        [(c.name, start, c.length, dict(c.attributes), len(c.faults)) for c, start in module.starts.items()],
        [(inst.name, inst.opcode, inst.shape) for _, inst in module.sites()],
    )


@pytest.mark.parametrize(
    ("old", "new", "shared"),
    [
        ("negate", "abs", "f main"),
        ("replica_count=2", "replica_count=40", "f g main"),
        (F + G, G + F, "g f main"),
        ("s32[4] iota", "s32[8] iota", "g"),
        (F, "", "g"),
        (G, G + ', execution_thread="host"\n', "f main"),
    ],
)
def test_only_what_reads_alike_is_shared(old, new, shared):
    (before,) = parse_text(OLD)
    text = OLD.replace(old, new)
    (after,) = parse_text(text, like=before)
    assert [c.name for c in after.computations if c in before.starts] == shared.split()
    assert meaning(after) == meaning(parse_text(text)[0])


def test_a_change_below_a_shared_caller_is_found():
    (before,) = parse_text(OLD)
    (after,) = parse_text(OLD.replace("negate", "abs"), like=before)
    found = diff_of(ModuleIndex(before), ModuleIndex(after))
    assert [(str(one.new), one.changes) for one in found.changed] == [("g/y", [("opcode", "negate", "abs")])]
    assert not found.added and not found.removed
