"""However much an edit reuses, the outcome is that of reading and verifying the new text afresh."""

import gc
import random
import re
import weakref
from dataclasses import fields

import pytest
from helpers import ROOT, SAMPLES, module_of
from hypothesis import given, strategies as st

from inspector.base.errors import HloError
from inspector.ir.module import Instruction, Site
from inspector.ir.source import Lines, Source, Span
from inspector.session.document import Document
from inspector.text.parser import parse_source
from inspector.verify.instruction_cache import InstructionCache

FILES = [*SAMPLES, *sorted((ROOT / "tests" / "rules").glob("*.hlo"))]
NEXT_CASE = re.compile(r"^(?=// ----)", re.MULTILINE)
SCRAPS = [
    *',(){}"%#\n ',
    *("", "/*", "*/", "//", "...", "ROOT ", "#0", "f32[3] ", "negate(", "\r\n", "token", "%inf", "cross-replica-sum"),
    *(", channel_id=1", ", sharding={maximal device=1}", ", control-predecessors={x}", "\n, metadata={}"),
]


def random_edit(rng, module):
    """A span within one computation, and a text for it. Most are the kind that a person makes."""
    text = module.source.text
    computation = rng.choice(module.computations + [module.entry] * 2)
    first, second = (module.span_of(Site(computation, rng.choice(computation.instructions))) for _ in range(2))
    if rng.random() < 0.5:
        first, second = sorted([first, second])
    line, other = text[slice(*first)], text[slice(*second)]
    pattern = rng.choice([r"[\w.-]+", r"\w+\[[\d,]*\]", r"[\w-]+(?=\()", r"[\w.-]+(?=[,)]| =)", r"\d+"])
    words = [Span(*word.span()).shifted(first.start) for word in re.finditer(pattern, line)] or [first]
    at = rng.randint(first.start, first.end)
    edits = [
        (rng.choice(words), rng.choice(re.findall(pattern, other) or SCRAPS)),
        (rng.choice(words), rng.choice(re.findall(pattern, text) or SCRAPS)),
        (rng.choice(words), rng.choice(SCRAPS)),
        (Span(at, min(len(text), at + rng.randrange(3))), rng.choice(SCRAPS)),
        (Span(first.end, first.end), rng.choice(SCRAPS)),
        (Span(first.start, first.start), rng.choice(SCRAPS)),
        (Span(first.start, first.start), other.removeprefix("ROOT ").replace(" =", ".new =", 1) + "\n  "),
        (first, rng.choice(["", other, line + " "])),
    ]
    if first.end < second.start:
        edits.append((Span(first.start, second.end), other + text[first.end : second.start] + line))
    return rng.choice(edits)


def as_data(document):
    """All that was read and found, with each instruction replaced by its place."""
    module, index = document.module, document.index
    places = {inst: (c.name, n) for c in module.computations for n, inst in enumerate(c.instructions)}

    def plain(value):
        if isinstance(value, Instruction):
            return places.get(value, (value.name, value.opcode, value.start))
        if isinstance(value, (list, tuple)):
            return list(map(plain, value))
        return getattr(value, "written", value)

    def record(node):
        return {field.name: plain(getattr(node, field.name)) for field in fields(node) if field.name[0] != "_"}

    return {
        "module": (module.span, module.faults, module.fully_parsed, list(module.starts.values())),
        "lines": module.source.file_lines.starts,
        "computations": list(map(record, module.computations)),
        "instructions": list(map(record, places)),
        "users": [plain(index.users(inst)) for inst in places],
        "calls": (plain(list(index.calls.values())), index.calls_only_above),
        "opcodes": {key: plain([found, index.instructions(key)]) for key, found in index.by_opcode.items()},
        "parents": {places[inst]: computation.name for inst, computation in index.parent.items()},
        "verdict": (document.verification.diagnostics, document.verification.is_broken, document.mesh),
    }


def check_random_edits(text, seed, count):
    rng = random.Random(seed)
    history = [Document(module) for module in parse_source(Source(text)) if module.computations]
    for _ in range(count if history else 0):
        before = rng.choice([history[-1], rng.choice(history)])  # as after an undo
        before.prepare()
        span, replacement = random_edit(rng, before.module)
        try:
            after = before.with_text(span, replacement)
        except HloError:
            continue
        fresh = [m for m in parse_source(Source(after.module.source.text)) if m.span.start == after.module.span.start]
        if after.module.computations:
            assert as_data(after) == as_data(Document(*fresh)), (before.module.source.text, span, replacement)
            history.append(after)


@pytest.mark.parametrize("path", [path for path in FILES if "ENTRY" in path.read_text()], ids=lambda path: path.stem)
def test_random_edits(path):
    cases = [case for case in NEXT_CASE.split(path.read_text()) if "ENTRY" in case]
    for case in random.Random(path.name).sample(cases, min(2, len(cases))):
        check_random_edits(case, seed=case, count=30 if path in SAMPLES else 5)


@pytest.mark.parametrize("line", ["f32[4] negate(%)", "f...[4] negate(y)", "f32[4] negate(y), ---=1"])
def test_a_line_is_read_alike_whether_or_not_its_opcode_has_been_met(line):
    texts = [f"x = f32[4] parameter(0)  y = f32[4] {first}(x)  z = {line}" for first in ("negate", "cosine")]
    met, new = ([problem.message for problem in module_of(text).entry.faults] for text in texts)
    assert met == new != []


@pytest.mark.parametrize("literal", ["{", "1}", "[1", "1 /*"])
def test_a_literal_that_is_left_open_is_a_syntax_error_in_any_constant(literal):
    module = module_of(f"x = f32[] constant(0)  y = f32[] constant({literal})  z = f32[] add(x, y)")
    assert module.entry.faults[0].instruction.name == "y"


def test_an_edit_may_turn_the_first_loose_line_into_a_comment():
    document = Document(*parse_source(Source("x = f32[4] parameter(0)\ny = f32[4] parameter(0)\n")))
    assert [inst.name for inst in replaced(document, "x", "// x").module.entry.instructions] == ["y"]


BREAKS = st.text("a\r\n", max_size=8)


@given(BREAKS, BREAKS, BREAKS, BREAKS)
def test_lines_follow_an_edit(above, old, new, below):
    moved = Lines(above + old + below).edited(Span(len(above), len(above + old)), above + new + below)
    assert moved.starts == Lines(above + new + below).starts


def replaced(document, old, new):
    at = document.module.source.text.index(old)
    return document.with_text(Span(at, at + len(old)), new)


def chain(length):
    lines = [f"v{n + 1} = f32[4] negate(v{n}), metadata={{source_line={n}}}" for n in range(length)]
    return Document(module_of("  ".join(["v0 = f32[4] parameter(0)", *lines])))


def test_lines_far_from_an_edit_are_not_read_again():
    before = chain(12)
    after = replaced(before, "negate(v5)", "cosine(v5)")
    pairs = zip(before.module.entry.instructions[1:], after.module.entry.instructions[1:])
    assert [new.name for old, new in pairs if new.attributes is not old.attributes] == ["v5", "v6", "v7"]


def test_an_edited_document_does_not_keep_the_earlier_ones_alive():
    document = chain(3)
    document.prepare()
    first = [weakref.ref(document.index), weakref.ref(document.module), weakref.ref(document.module.source)]
    document = replaced(document, "v1 = f32[4] negate(v0)", "only_here = f32[4] sine(v0)  v1 = f32[4] abs(only_here)")
    document.prepare()
    document = replaced(document, "only_here = f32[4] sine(v0)  v1 = f32[4] abs(only_here)", "v1 = f32[4] abs(v0)")
    document.prepare()
    assert [reference() for reference in first] == [None] * 3
    assert not any(type(one) is Instruction and one.name == "only_here" for one in gc.get_objects())


def test_only_the_lines_around_an_edit_and_those_that_had_failed_are_checked_again(monkeypatch):
    before = replaced(chain(12), "v11 = f32[4]", "v11 = f32[5]")
    before.prepare()
    checked, failures = [], InstructionCache.failures
    monkeypatch.setattr(
        InstructionCache, "failures", lambda cache, some, *rest: checked.extend(some) or failures(cache, some, *rest)
    )
    after = replaced(before, "negate(v3)", "cosine(v3)")
    assert [d.instruction for d in after.verification.diagnostics] == ["v11"]
    assert [inst.name for inst in checked] == ["v3", "v4", "v5", "v11", "v12"]
    assert after.module.entry.instructions[:3] == before.module.entry.instructions[:3]  # the very same objects
