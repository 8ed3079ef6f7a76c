import re
from dataclasses import replace
from functools import cache

import pytest
from helpers import COMPILED, module_of, names, sample
from hypothesis import given, settings, strategies as st
from random_modules import random_module

import inspector
from inspector.ir.attributes import Attributes
from inspector.ir.shape import ArrayShape
from inspector.text.attribute_reader import read_attribute
from inspector.text.printer import attributes_text, computation_text, join_sections

compiled_modules = st.sampled_from(COMPILED).map(cache(inspector.load))
generated_modules = st.builds(random_module, st.integers(0, 999), st.integers(1, 12)).map(inspector.parse)
modules = compiled_modules | generated_modules
shufflers = st.randoms(use_true_random=True)  # a real module has too many lines to draw their order one by one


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
    callees = "|".join(map(re.escape, module.by_name))
    text = re.sub(rf"(?<=[={{,])({callees})(?=[,}}\n])", r"%\1", text)  # attributes may name them without a %
    text = re.sub(
        r"%([A-Za-z_][\w.-]*)",
        lambda found: renamed.setdefault(found[1], f"%n{rng.getrandbits(40)}"),
        text,
    )
    text = re.sub(r", metadata=\{[^}]*\}", "", re.sub(r"channel_id=(\d+)", r"channel_id=1\1", text))
    other = inspector.parse(text)
    assert all(name in other.by_name for _, inst in other.sites() for name in inst.attributes.callees)
    return other, {old: new[1:] for old, new in renamed.items()}


@settings(max_examples=20)
@given(modules, shufflers)
def test_renaming_and_reordering_make_no_difference(module, rng):
    assert not inspector.diff(module, disguised(module, rng)[0])


def one_edit(draw, computation, inst):
    kind = draw(st.sampled_from(["opcode", "shape", "sharding", "operands"]))
    if kind == "opcode" and inst.operands and not inst.attributes.callees:
        return kind, replace(inst, opcode="atan2")
    if kind == "shape" and isinstance(inst.shape, ArrayShape):
        return kind, replace(inst, shape=inst.shape.with_dims([*inst.shape.dims, 77]))
    others = [p for p in computation.parameters if p not in inst.operands]
    if kind == "operands" and inst.operands and others:
        return kind, replace(inst, operands=(draw(st.sampled_from(others)), *inst.operands[1:]))
    written = [a for a in inst.attributes.written if a.key != "sharding"]
    return "sharding", replace(
        inst, attributes=Attributes([*written, read_attribute("sharding", "{maximal device=77}")])
    )


@given(modules, shufflers, st.data())
def test_one_edit_is_reported_as_that_edit(module, rng, data):
    computation, target = data.draw(st.sampled_from(list(module.sites())))
    kind, changed = one_edit(data.draw, computation, target)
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


def differences(old, new, old_callees="", new_callees=""):
    """What was added, what was removed, and the kinds of change by new name."""
    diff = inspector.diff(module_of(old, callees=old_callees), module_of(new, callees=new_callees))
    changed = {one.new.instruction.name: [change.kind for change in one.changes] for one in diff.changed}
    assert bool(diff) == any([diff.added, diff.removed, changed])
    return names(diff.added), names(diff.removed), changed


X = "x = f32[4] parameter(0)  "
CUSTOM = 'f32[4] custom-call(x), custom_call_target="f"'
SORT = "f32[4] sort(x), dimensions={0}, to_apply=sum"
REDUCTION = "f32[4] all-reduce(x), to_apply=sum"


@pytest.mark.parametrize(
    ("old", "new", "kinds"),
    [
        ("f32[4] negate(x)", "f32[4] tanh(x)", ["opcode"]),
        ("f32[4] convert(x)", "s32[4] convert(x)", ["shape"]),
        ("f32[2,2]{1,0} reshape(x)", "f32[2,2]{0,1} reshape(x)", ["layout"]),
        ("f32[2,2]{1,0} reshape(x)", "f32[2,2] reshape(x)", []),
        ("f32[] constant(1)", "f32[] constant(1.0)", []),
        ("f32[] constant(1)", "f32[] constant(2)", ["attributes"]),
        ("f32[2] constant({1,2})", "f32[2] constant({ 1, 2 }), sharding={replicated}", ["sharding"]),
        ("f32[4] concatenate(x)", "f32[4] concatenate(x, x)", ["operands"]),
        ("f32[4] negate(x)", "f32[4] negate(x), control-predecessors={x}", ["operands"]),
        ("f32[4] negate(x)", 'f32[4] negate(x), metadata={op_name="a"}', []),
        (CUSTOM, f"{CUSTOM}, custom_call_has_side_effect=false", []),
        (CUSTOM, f"{CUSTOM}, custom_call_has_side_effect=true", ["attributes"]),
        (CUSTOM, f"{CUSTOM}, output_to_operand_aliasing={{{{}}: (0, {{}})}}", ["aliases"]),
        (CUSTOM + ', backend_config={"a":1}', CUSTOM + r', backend_config="{\"a\":1}"', []),
        (CUSTOM + ', backend_config={"a":1}', CUSTOM + ', backend_config={"a":2}', ["attributes"]),
        (CUSTOM + ', frontend_attributes={a="1",b="2"}', CUSTOM + ', frontend_attributes={b="2",a="1"}', []),
        (CUSTOM + ", novel=1", CUSTOM + ", novel=2", ["attributes"]),
        ("f32[4] topk(x), k=1", "f32[4] topk(x), k=1, largest=false", ["attributes"]),
        (REDUCTION, f"{REDUCTION}, channel_id=1", ["attributes"]),
        (f"{REDUCTION}, channel_id=1", f"{REDUCTION}, channel_id=2", []),
        (REDUCTION + ", replica_groups={{0,1},{2,3}}", REDUCTION + ", replica_groups={{2,3},{0,1}}", []),
        (REDUCTION + ", replica_groups={{0,1},{2,3}}", REDUCTION + ", replica_groups={{0,2},{1,3}}", ["attributes"]),
    ],
)
def test_kinds_of_change(old, new, kinds):
    ending = "  ROOT t = () tuple(x, y)"
    assert differences(f"{X}y = {old}{ending}", f"{X}y = {new}{ending}") == ([], [], {"y": kinds} if kinds else {})


def test_each_kind_of_difference_counts_by_itself():
    rooted = "ROOT x = f32[4] parameter(0)"
    assert differences(rooted, f"{rooted}  y = f32[4] negate(x)") == (["y"], [], {})
    assert differences(f"{rooted}  y = f32[4] negate(x)", rooted) == ([], ["y"], {})
    assert differences(f"{rooted}  y = f32[4] negate(x)", f"{X}y = f32[4] negate(x)") == ([], [], {"y": ["attributes"]})
    diff = inspector.diff(module_of(X), module_of(X, "num_partitions=2"))
    assert (bool(diff), diff.header) == (True, [("attributes", "none", "num_partitions=2")])


def test_the_order_of_aliases_makes_no_difference():
    headers = ["input_output_alias={ {0}: (0, {}), {1}: (1, {}) }", "input_output_alias={ {1}: (1, {}), {0}: (0, {}) }"]
    assert not inspector.diff(*(module_of(X, header) for header in headers))


def test_swapped_operands_are_a_change():
    both = X + "y = f32[4] parameter(1)  "
    assert differences(both + "z = f32[4] subtract(x, y)", both + "z = f32[4] subtract(y, x)")[2] == {"z": ["operands"]}


def test_merging_equal_values_leaves_their_users_unchanged():
    added, removed, changed = differences(
        X + "a = f32[4] negate(x)  b = f32[4] negate(x)  r = f32[4] add(a, b)",
        X + "a = f32[4] negate(x)  r = f32[4] add(a, a)",
    )
    assert (added, removed, changed) == ([], ["b"], {})


def test_an_instruction_with_nothing_in_common_is_not_a_version_of_the_old():
    old = X + "a = f32[4] negate(x)  r = () tuple(a)"
    assert differences(old, X + "b = s32[8] iota(), iota_dimension=0  r = () tuple(b)") == (
        ["b"],
        ["a"],
        {"r": ["operands"]},
    )


def test_several_edits_in_a_renamed_chain():
    old = X + "a = f32[4] negate(x)  b = f32[4] tanh(a)  c = f32[4] sine(b)"
    new = "p = f32[8] parameter(0)  q = f32[8] negate(p)  r = f32[8] tanh(q)  s = f32[8] sine(r)"
    assert differences(old, new) == ([], [], dict.fromkeys("pqrs", ["shape"]))


def unary(name, opcode):
    return f"{name} {{ {name}_in = f32[4] parameter(0)  ROOT {name}_out = f32[4] {opcode}({name}_in) }}\n"


def calls(*callees):
    return X + "  ".join(
        f"c{n} = f32[4] call({f'c{n - 1}' if n else 'x'}), to_apply={name}" for n, name in enumerate(callees)
    )


F_AND_G = unary("f", "negate") + unary("g", "tanh")


@pytest.mark.parametrize(
    ("old", "new", "old_callees", "new_callees", "expected"),
    [
        ("f", "g", unary("f", "negate"), unary("g", "tanh"), ([], [], {"g_out": ["opcode"]})),
        ("f", "g", F_AND_G, F_AND_G, ([], [], {"c0": ["attributes"]})),
        ("fgg", "fgf", F_AND_G, F_AND_G, ([], [], {"c2": ["attributes"]})),
        ("ff", "gg", unary("f", "negate"), unary("g", "tanh"), ([], [], {"g_out": ["opcode"]})),
        ("ff", "fg", unary("f", "negate"), unary("f", "negate") + unary("g", "negate"), (["g_in", "g_out"], [], {})),
        ("", "", unary("f", "negate"), unary("g", "tanh"), ([], [], {"g_out": ["opcode"]})),
        ("", "", unary("f", "negate"), "g { only = f32[] parameter(0) }", (["only"], ["f_in", "f_out"], {})),
        ("", "", F_AND_G, unary("g", "abs") + unary("f", "sine"), ([], [], {"f_out": ["opcode"], "g_out": ["opcode"]})),
        ("", "", F_AND_G, unary("f", "tanh") + unary("g", "negate"), ([], [], {})),
    ],
    ids=["edited", "retargeted", "one retargeted", "shared", "cloned", "uncalled", "unlike", "by name", "by content"],
)
def test_which_computations_are_versions_of_one_another(old, new, old_callees, new_callees, expected):
    assert differences(calls(*old), calls(*new), old_callees, new_callees) == expected


def test_a_line_that_cannot_be_read_is_compared_as_text():
    old = X + "y = f32[4] negate(x, ,)  z = f32[4] negate(x)"
    assert differences(old, old) == ([], [], {})
    assert differences(old, old.replace("x, ,", ", x,")) == ([], [], {"y": ["attributes"]})


def test_parameters_are_paired_by_number_when_nothing_else_is_alike():
    old = "x = f32[4] parameter(0)  y = f32[8] parameter(1)  ROOT r = f32[] constant(0)"
    new = "y = s32[2] parameter(0)  x = s32[3] parameter(1)  ROOT r = f32[] constant(0)"
    assert differences(old, new) == ([], [], {"x": ["shape"], "y": ["shape"]})


def test_a_caller_pointed_at_a_new_computation_has_a_version_of_its_old_callee():
    found = differences(calls("f"), calls("g"), unary("f", "negate"), F_AND_G)
    assert found == (["f_in", "f_out"], [], {"g_out": ["opcode"]})


def test_a_new_opcode_is_recognised_by_its_users_although_its_operand_changed_too():
    old = X + "k = f32[4] negate(x)  a = f32[4] tanh(k)  ROOT r = () tuple(a)"
    new = X + "k = f32[4] negate(x)  again = f32[4] negate(k)  b = f32[4] sine(again)  ROOT r = () tuple(b)"
    assert differences(old, new) == (["again"], [], {"b": ["opcode", "operands"]})


def test_a_caller_with_the_same_text_is_not_taken_for_the_same():
    old, new = (
        module_of("x = f32[] parameter(0)  y = f32[] call(x), to_apply=f", callees=callees)
        for callees in (f"f {{\n  p = f32[] parameter(0)\n  ROOT q = f32[] {op}(p)\n}}" for op in ("tanh", "sign"))
    )
    assert [str(one.new) for one in inspector.diff(old, new).changed] == ["f/q"]
    assert not inspector.diff(old, old)
