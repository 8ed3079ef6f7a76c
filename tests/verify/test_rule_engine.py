"""The engine: its caches never change an answer, and no rule reads what they leave out."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
from helpers import DATA, SAMPLES, module_of
from hypothesis import example, given, strategies as st

import inspector
from inspector.index.module_index import ModuleIndex
from inspector.ir.attributes import Attribute, Attributes
from inspector.ir.module import UNREADABLE
from inspector.ir.source import Span
from inspector.text.editing import edited
from inspector.verify import checks, instruction_cache
from inspector.verify.checks import Phase, Schedule, Scope, instruction_rule, module_rule, run_checks
from inspector.verify.context import Options, RuleContext
from inspector.verify.engine import Verifier, register_advice
from inspector.verify.registry import RULES, Category, Finding, Level


@pytest.fixture
def scratch_rules(monkeypatch):
    """Forgets the rules that a test registers."""
    register_advice()  # it happens only once, so it must not be forgotten
    monkeypatch.setattr(checks, "CHECKS", list(checks.CHECKS))
    known = set(RULES)
    yield
    for name in RULES.keys() - known:
        del RULES[name]


def test_a_rule_that_breaks_is_no_pass(cli, scratch_rules):
    module_rule("fragile", Level.ERROR, Phase.SYNTAX)(lambda context: 1 / 0)
    outcome = cli("verify", DATA / "convnet-before.hlo")
    assert (outcome.status, "error[internal-error]: the rule fragile failed" in outcome.out) == (2, True)


def test_the_order_of_imports_does_not_order_the_rules(monkeypatch):
    def order():
        schedule = Schedule()
        return schedule.module, schedule.computation, schedule.for_opcode("all-gather")

    before = order()
    monkeypatch.setattr(checks, "CHECKS", checks.CHECKS[::-1])
    assert order() == before
    assert [check.rule for check in Schedule().module[-2:]] == ["deadlock", "budget"]


@pytest.mark.parametrize(("select", "found"), [((), []), (("performance",), ["slow"]), (("slow",), ["slow"])])
def test_a_performance_rule_is_off_unless_selected(scratch_rules, select, found):
    module_rule("slow", Level.NOTE, Phase.PERFORMANCE, category=Category.PERFORMANCE)(lambda _: [Finding("slow")])
    result = Verifier(Options(select=frozenset(select))).verify(module_of("x = f32[] parameter(0)"))
    assert [diagnostic.rule for diagnostic in result.diagnostics] == found


def test_the_list_of_rules_gives_their_categories(cli):
    categories = {rule["rule"]: rule["category"] for rule in cli("rules", "--format", "json").data["rules"]}
    assert (categories["cycle"], categories["dubious-type"]) == ("correctness", "suspicious")


def test_a_rule_cannot_take_a_used_name_or_declare_an_unknown_read(scratch_rules):
    with pytest.raises(ValueError, match="two rules named cycle"):
        module_rule("cycle", Level.ERROR, Phase.SYNTAX)(lambda context: ())
    with pytest.raises(ValueError, match="metdata"):
        instruction_rule("typo", Level.ERROR, Phase.SHAPES, reads={"metdata"})


@pytest.mark.parametrize("tags", ["bad ok ok", "ok bad ok", "ok ok bad", "bad ok bad"])
def test_a_declared_read_joins_the_key_of_that_rule_alone(scratch_rules, tags):
    runs = []

    @instruction_rule("tagged", Level.ERROR, Phase.SUSPICIOUS, opcodes={"negate"}, reads={"metadata"})
    def tagged(inst, context):
        if "bad" in inst.attributes.metadata:
            yield Finding("tagged")

    @instruction_rule("counted", Level.ERROR, Phase.SUSPICIOUS, opcodes={"negate"})
    def counted(inst, context):
        runs.append(inst.name)
        return ()

    tags = ["first", *tags.split()]
    body = "  ".join(f'y{n} = f32[4] negate(x), metadata={{op_name="{tag}"}}' for n, tag in enumerate(tags))
    found = inspector.verify_module(module_of(f"x = f32[4] parameter(0)  {body}"))
    assert [d.instruction for d in found] == [f"y{n}" for n, tag in enumerate(tags) if tag == "bad"]
    assert runs == ["y0"]


# Undeclared reads. Each rule is run on stand-ins that hold only what its cache key holds.


class UndeclaredRead(Exception):
    pass


def refuse(*arguments):
    raise UndeclaredRead


class Unreadable:
    """What is not refused here, such as a regular expression's search, raises `TypeError`."""

    __getattr__ = __bool__ = __eq__ = __hash__ = __str__ = refuse


class CalleeName(str):
    """Good for looking up a signature, and for a message."""

    __contains__ = __getitem__ = __iter__ = __eq__ = __ne__ = refuse

    def __hash__(self):
        return id(self)

    def __getattribute__(self, name):
        return CalleeName if name == "__class__" else refuse()


class PositiveId:
    """Good for telling that a channel id is above 0."""

    __eq__ = __hash__ = refuse

    def __gt__(self, other):
        return True if other <= 0 else refuse()

    def __lt__(self, other):
        return False if other <= 1 else refuse()


def shape_only(inst):
    return SimpleNamespace(name="stand_in", shape=inst.shape)


def signature_only(computation):
    return SimpleNamespace(
        name="stand_in",
        fully_parsed=computation.fully_parsed,
        program_shape=computation.program_shape,
        parameters=list(map(shape_only, computation.parameters)),
        root=shape_only(computation.root),
    )


def context_of(module, profile="auto"):
    return RuleContext(ModuleIndex(module), Options(profile), check_instruction=refuse, verify_embedded=refuse)


def as_keyed(inst, module, reads):
    """The instruction and a context, less all that the cache key and `reads` leave out."""
    callees = {}

    def hidden_name(name):
        hidden = CalleeName("callee")
        if name in module.by_name:
            callees[hidden] = signature_only(module.by_name[name])
        return hidden

    written = {attribute.key: attribute for attribute in inst.attributes.written}
    for key in {"metadata", "backend_config", "control-predecessors"} - set(reads):
        written[key] = Attribute(key, Unreadable(), Unreadable())
    for key, names in inst.attributes.callees_by_key().items():
        if key in reads:
            callees |= {name: signature_only(module.by_name[name]) for name in names if name in module.by_name}
        elif isinstance(inst.attributes[key], str):
            written[key] = Attribute(key, Unreadable(), hidden_name(names[0]))
        else:
            written[key] = Attribute(key, Unreadable(), tuple(map(hidden_name, names)))
    if (inst.channel_id or 0) > 0 and "channel_id" not in reads:
        written["channel_id"] = Attribute("channel_id", Unreadable(), PositiveId())
    stand_in = replace(
        inst,
        name="stand_in",
        operands=tuple(map(shape_only, inst.operands)),
        attributes=Attributes(written.values(), inst.attributes.retired),
        literal=inst.literal if inst.opcode == "constant" else Unreadable(),
        control_predecessors=inst.control_predecessors if "control-predecessors" in reads else Unreadable(),
    )
    header = replace(module, starts=Unreadable(), source=Unreadable())
    header.by_name = callees
    context = context_of(header, Options().profile_for(module))
    context.index = context.invalid = context.broken_rules = Unreadable()
    return stand_in, context


def undeclared_reads(modules):
    """The rules that pass an instruction but not its stand-in, and all the rules that passed one."""
    schedule = Schedule(select=list(Category))
    offenders = set()
    tried = set()
    for module in modules:
        context = context_of(module)
        for _, inst in module.sites():
            for_opcode = schedule.for_opcode(inst.opcode)
            if inst.opcode == UNREADABLE or any(run_checks([check], inst, context) for check in for_opcode.form):
                continue
            stand_ins = {(): as_keyed(inst, module, ())}
            for check in (*for_opcode.form, *for_opcode.instruction):
                if run_checks([check], inst, context):
                    continue  # only a pass is cached
                tried.add(check.rule)
                if run_checks([check], *(stand_ins.get(check.reads) or as_keyed(inst, module, check.reads))):
                    offenders.add(check.rule)
    return offenders, tried


@pytest.fixture(scope="module")
def varied_modules():
    modules = [inspector.load(path) for path in SAMPLES]
    modules += [inspector.parse(rule.example) for rule in RULES.values() if rule.example]
    for line in (DATA / "verdicts.txt").read_text().splitlines():
        if not line.startswith("#"):
            header, _, body = line.split(maxsplit=1)[1].rpartition(" | ")
            modules.append(module_of(body, header))
    return modules


def test_no_instruction_rule_reads_what_it_has_not_declared(varied_modules):
    offenders, tried = undeclared_reads(varied_modules)
    assert offenders == set()
    assert tried == {check.rule for check in checks.CHECKS if check.scope in (Scope.FORM, Scope.INSTRUCTION)}


@pytest.mark.parametrize(
    ("key", "read"),
    [
        ("metadata", lambda inst, context: "bad" in inst.attributes.metadata),
        ("backend_config", lambda inst, context: inst.attributes.text_of("backend_config") == "bad"),
        ("channel_id", lambda inst, context: inst.channel_id == 7),
        ("to_apply", lambda inst, context: inst.attributes.to_apply.startswith("bad")),
        ("control-predecessors", lambda inst, context: len(inst.control_predecessors) > 7),
        (None, lambda inst, context: inst.operands[0].opcode == "bad"),
        (None, lambda inst, context: len(context.index.users(inst)) > 7),
        (None, lambda inst, context: len(context.module.callees(inst)[0].instructions) > 7),
    ],
)
def test_an_undeclared_read_is_noticed(scratch_rules, key, read):
    def check(inst, context):
        if read(inst, context):
            yield Finding("bad")

    instruction_rule("undeclared", Level.ERROR, Phase.SUSPICIOUS, opcodes={"all-reduce"})(check)
    if key:
        instruction_rule("declared", Level.ERROR, Phase.SUSPICIOUS, opcodes={"all-reduce"}, reads={key})(check)
    module = module_of("x = f32[8] parameter(0)  r = f32[8] all-reduce(x), channel_id=1, to_apply=sum")
    assert undeclared_reads([module])[0] == {"undeclared"}


def test_computation_rules_read_nothing_of_other_computations(varied_modules):
    for module in varied_modules:
        for computation in module.computations:
            for check in Schedule(select=list(Category)).computation:
                isolated = SimpleNamespace(misdeclared={})
                assert run_checks([check], computation, isolated) == run_checks(
                    [check], computation, context_of(module)
                )


@pytest.mark.parametrize(
    ("change", "rule"),
    [
        (("-> f32[]", "-> f32[2]"), "signature"),
        (("b: f32[]", "b: s32[]"), "signature"),
        (("parameter(1)", "parameter(2)"), "parameter-number"),
        (("parameter(1)", "parameter(0)"), "parameter-number"),
        (("add(a, b)", "add(a, c)"), "cycle"),
        (("}", "}, execution_thread=3"), "attribute-value"),
    ],
)
def test_a_computation_is_checked_after_one_like_it_has_passed(change, rule):
    rest = """ (a: f32[], b: f32[]) -> f32[] {
      a = f32[] parameter(0)
      b = f32[] parameter(1)
      ROOT c = f32[] add(a, b)
    }
    """
    module = inspector.parse(f"right{rest}wrong{rest.replace(*change)}ENTRY main{rest}")
    assert [(found.rule, found.computation) for found in Verifier().verify(module).diagnostics] == [(rule, "wrong")]


# Cached, uncached and after an edit. A module is a template and one choice for each of its holes.

TEMPLATE = """HloModule m
leaf {{
  p = {} parameter(0)
  {}
  ROOT r = {}
}}
twin {{
  p = f32[4] parameter(0)
  ROOT r = {}
}}
middle {{
  p = f32[4] parameter(0)
  ROOT r = {}
}}
ENTRY main {{
  x = f32[4] parameter(0)
  a = f32[4] call(x), to_apply=twin
  b = {}
  c = {}
  ROOT d = {}
}}
"""
ROOTS = [
    "f32[4] negate(p)",
    "f32[8] negate(p)",
    "f32[8] concatenate(p, p), dimensions={0}",
    "f32[4] concatenate(p, p), dimensions={0}",
    "f32[4] negate(r)",
    "f32[4] add(p p)",
]
USES = [
    "f32[4] call(x), to_apply=leaf",
    "f32[8] call(x), to_apply=leaf",
    "f32[4] call(x), to_apply=middle",
    "f32[4] fusion(x), kind=kLoop, calls=leaf",
    "f32[4] call(x), to_apply=missing",
    "f32[4] negate(b)",
    "f32[8] negate(a)",
    "f32[4] collective-permute(x), source_target_pairs={{0,1},{1,0}}, channel_id=1",
    "f32[2] constant({1, 2})",
    "f32[2] constant({1, 2, 3})",
]
HOLES = [
    ["f32[4]", "f32[8]", "s32[4]"],
    ["", "q = f32[4] parameter(1)", "q = f32[4] parameter(2)"],
    ROOTS,
    ROOTS,
    ["f32[4] call(p), to_apply=leaf", "f32[8] call(p), to_apply=twin", *ROOTS],
    USES,
    USES,
    USES,
]
VALID = tuple(hole[0] for hole in HOLES)
EDITS = st.sampled_from(range(len(HOLES))).flatmap(lambda n: st.tuples(st.just(n), st.sampled_from(HOLES[n])))


def uncached(text, options):
    def failures(cache, instructions, callees, context):
        for inst in instructions:
            if findings := instruction_cache.check_instruction(schedule, inst, context):
                yield inst, findings

    schedule = Schedule()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(instruction_cache.InstructionCache, "failures", failures)
        return Verifier(options).verify(inspector.parse(text))


@given(
    choices=st.just(VALID) | st.tuples(*map(st.sampled_from, HOLES)),
    edits=st.lists(EDITS, min_size=1, max_size=6),
    layout_sensitive=st.booleans(),
)
@example(choices=VALID, edits=[(0, "s32[4]"), (0, "f32[4]")], layout_sensitive=False)
@example(choices=VALID, edits=[(2, ROOTS[1]), (2, ROOTS[2]), (2, ROOTS[1])], layout_sensitive=False)
def test_cached_uncached_and_edited_verification_agree(choices, edits, layout_sensitive):
    options = Options(layout_sensitive=layout_sensitive)
    choices = list(choices)
    module = inspector.parse(TEMPLATE.format(*choices))
    verifier = Verifier(options)
    verifier.verify(module)
    for hole, choice in edits:
        start = TEMPLATE.format(*choices[:hole], "@", *choices[hole + 1 :]).index("@")
        module = edited(module, Span(start, start + len(choices[hole])), choice)
        choices[hole] = choice
        text = TEMPLATE.format(*choices)
        expected = uncached(text, options)
        for result in (Verifier(options).verify(inspector.parse(text)), verifier.verify(module)):
            assert (result.diagnostics, result.is_broken) == (expected.diagnostics, expected.is_broken)


def test_an_edit_rechecks_its_computation_and_only_the_callers_that_it_affects(monkeypatch):
    seen = []
    monkeypatch.setattr(
        instruction_cache.InstructionCache, "computation_findings", lambda self, c, context: seen.append(c.name) or []
    )
    text = TEMPLATE.format(*VALID)
    module = inspector.parse(text)
    verifier = Verifier()
    verifier.verify(module)
    for old, new, rechecked in [("negate", "cosine", ["leaf"]), ("f32", "s32", ["leaf", "middle", "main"])]:
        seen.clear()
        module = edited(module, Span(text.index(old), text.index(old) + len(old)), new)
        verifier.verify(module)
        assert seen == rechecked
