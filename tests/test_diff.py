import random
import re
from dataclasses import replace

import pytest
from helpers import COMPILED, module_of, names, sample
from random_modules import random_module

import inspector
from inspector.ir.attributes import Attributes
from inspector.ir.shape import ArrayShape
from inspector.text.attribute_reader import read_attribute
from inspector.text.printer import attributes_text, computation_text, join_sections


def module_for(seed):
    return inspector.load(COMPILED[seed % len(COMPILED)]) if seed % 2 else inspector.parse(random_module(seed, 12))


def disguised(module, rng, rewrite=None):
    """With other names, another order, other channel numbers and no metadata. Gives the new names too."""
    bodies = []
    for computation in module.computations:
        opening, *lines, closing = computation_text(module, computation, computation is module.entry, rewrite).split(
            "\n"
        )
        bodies.append("\n".join([opening, *rng.sample(lines, len(lines)), closing]))
    text, renamed = (
        join_sections([f"HloModule other{attributes_text(module.attributes)}", *rng.sample(bodies, len(bodies))]),
        {},
    )
    text = re.sub(
        r"(?:%|(?<=to_apply=)|(?<=condition=)|(?<=body=))([A-Za-z_][\w.-]*)",
        lambda found: renamed.setdefault(found[1], f"%n{rng.getrandbits(40)}"),
        text,
    )
    text = re.sub(r", metadata=\{[^}]*\}", "", re.sub(r"channel_id=(\d+)", r"channel_id=1\1", text))
    return inspector.parse(text), {old: new[1:] for old, new in renamed.items()}


@pytest.mark.parametrize("seed", range(20))
def test_renaming_and_reordering_make_no_difference(seed):
    module = module_for(seed)
    assert not inspector.diff(module, disguised(module, random.Random(seed))[0])


def one_edit(rng, computation, inst):
    kind = rng.choice(["opcode", "shape", "sharding", "operands"])
    if kind == "opcode" and inst.operands and not inst.attributes.callees:
        return kind, replace(inst, opcode="atan2")
    if kind == "shape" and isinstance(inst.shape, ArrayShape):
        return kind, replace(inst, shape=inst.shape.with_dims([*inst.shape.dims, 77]))
    others = [p for p in computation.parameters if p not in inst.operands]
    if kind == "operands" and inst.operands and others:
        return kind, replace(inst, operands=(rng.choice(others), *inst.operands[1:]))
    written = [a for a in inst.attributes.written if a.key != "sharding"]
    return "sharding", replace(
        inst, attributes=Attributes([*written, read_attribute("sharding", "{maximal device=77}")])
    )


@pytest.mark.parametrize("seed", range(80))
def test_one_edit_is_reported_as_that_edit(seed):
    rng, module = random.Random(seed), module_for(seed)
    computation, target = rng.choice(list(module.sites()))
    kind, changed = one_edit(rng, computation, target)
    other, renamed = disguised(module, rng, lambda inst: changed if inst is target else inst)
    diff = inspector.diff(module, other)
    assert (diff.added, diff.removed) == ([], [])
    assert [(one.new.instruction.name, [change.kind for change in one.changes]) for one in diff.changed] == [
        (renamed[target.name], [kind])
    ]


def test_an_inserted_instruction():
    old = module_of("x = f32[4] parameter(0)  y = f32[4] negate(x)  z = f32[4] tanh(y)  r = f32[4] add(z, x)")
    diff = inspector.diff(
        old,
        module_of(
            "x = f32[4] parameter(0)  y = f32[4] negate(x)  c = f32[4]"
            " copy(y)  z = f32[4] tanh(c)  r = f32[4] add(z, x)"
        ),
    )
    assert (names(diff.added), diff.removed, [one.new.instruction.name for one in diff.changed]) == (["c"], [], ["z"])


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("inputs = f32[128,512]{1,0}", "inputs = f32[128,512]{0,1}", "layout: f32[128,512]{1,0} → f32[128,512]{0,1}"),
        ("constant(12)", "constant(24)", "+4.5 MiB"),
        ("may-alias) }", "may-alias), {1}: (1, {}) }", "aliases: none → {1}: (1, {}, may-alias)"),
        ("{{0,4},{1,5},{2,6},{3,7}}", "[4,2]<=[2,4]T(1,0)", "No difference"),
    ],
)
def test_the_command(cli, saved, old, new, words):
    outcome = cli("diff", sample("train_step"), saved(sample("train_step").read_text().replace(old, new)))
    assert (outcome.status, words in outcome.out) == (int(words != "No difference"), True)
