import copy
import dataclasses
import pickle
import re
from dataclasses import asdict
from enum import Enum

import pytest
from helpers import COMPILED, SAMPLES, module_of, names, rules_of, text_of

import inspector
from inspector.ir.attributes import PHRASE_OF
from inspector.ir.source import Source, Span
from inspector.text.attribute_reader import AttributeReader
from inspector.text.editing import edited
from inspector.text.metadata import Metadata, metadata_of
from inspector.text.parser import parse_source
from inspector.text.phrases import parse_phrase
from inspector.text.strings import STRING


@pytest.mark.parametrize("path", [*SAMPLES, *COMPILED], ids=lambda path: path.name)
def test_printing_and_parsing_again_gives_an_equal_module(path):
    module = inspector.load(path)
    again = inspector.parse(inspector.to_text(module))
    assert not inspector.diff(module, again)
    assert list(map(str, again.sites())) == list(map(str, module.sites()))
    assert inspector.to_text(again) == inspector.to_text(module)


@pytest.mark.parametrize("path", COMPILED, ids=lambda path: path.name)
def test_line_breaks_mean_nothing(path):
    """On one line, nothing looks as a compiler prints it, so the general reader does all the work."""
    assert not inspector.diff(inspector.load(path), inspector.parse(" ".join(path.read_text().split("\n"))))


@pytest.mark.parametrize(
    ("text", "logical", "padded"),
    [
        ("f32[3,200]{1,0:T(8,128)}", 2400, 8192),
        ("bf16[5,20,130]{1,2,0:T(8,128)(2,1)S(1)}", 26000, 174080),
        ("s32[]{:T(256)}", 4, 1024),
        ("f32[10]{0:T(4)L(16)}", 40, 64),
        ("s4[7]{0:E(4)}", 4, 4),
        ("f32[<=8,3]", 96, 96),
    ],
)
def test_shapes_print_back_and_have_their_sizes(text, logical, padded):
    shape = inspector.parse_shape(text)
    assert (str(shape), shape.bytes, shape.padded_bytes) == (text, logical, padded)


def test_nested_tuples_keep_their_layouts():
    text = "(f32[2,3]{0,1:T(2,2)}, (s32[], ()), b(f32[4]{0}), token[], pred[1]{0})"
    assert str(inspector.parse_shape(text.replace("token", "/*index=3*/ token"))) == text


@pytest.mark.parametrize(
    "damage", ["add(x x)", "add(x, x", "add(x, x), sharding={devices=[2", 'add(x, x), metadata={op_name="a}', "@@@"]
)
def test_an_unreadable_instruction_gives_one_located_error(damage):
    module = module_of(f"x = f32[4] parameter(0)  y = f32[4] {damage}  ROOT z = f32[4] negate(y)")
    assert [(d.line, d.instruction) for d in inspector.verify_module(module)] == [(6, "y")]
    assert names(module.entry.instructions) == ["x", "y", "z"]


def test_omitted_shapes_nested_operands_and_anonymous_bodies():
    module = module_of(
        "x = f32[2,3] parameter(0)  t = transpose(x), dimensions={1,0}"
        "  ROOT r = reduce(t, f32[] constant(0)), dimensions={1}, to_apply={ a = f32[] parameter(0)"
        " b = f32[] parameter(1) ROOT c = maximum(a, b) }"
    )
    assert (module.entry.root.shape.plain, rules_of(module)) == ("f32[3]", [])


def test_retired_spellings_read_as_todays():
    old = module_of("x = f32[] parameter(0)  token = token[] generate-token()  ROOT r = pred[] less-than(x, x)")
    new = module_of("x = f32[] parameter(0)  t = token[] after-all()  ROOT r = pred[] compare(x, x), direction=LT")
    assert not inspector.diff(old, new)
    assert (rules_of(old), set(rules_of(old, "note"))) == ([], {"retired-spelling"})


def test_an_edit_rereads_one_computation():
    text = text_of("x = f32[] parameter(0)  ROOT y = f32[] call(x, x), to_apply=sum")
    module, at = inspector.parse(text), text.index("add")
    changed = edited(module, Span(at, at + 3), "multiply")
    assert changed.entry is module.entry
    assert changed.by_name["sum"].root.opcode == "multiply"
    assert changed.source.text[slice(*changed.span_of(changed.find("y")))].startswith("ROOT y")


def test_a_long_chain_needs_no_recursion():
    chain = "  ".join(f"x{n + 1} = f32[] negate(x{n})" for n in range(5000))
    module = module_of(f"x0 = f32[] negate(x5000)  {chain}")
    assert rules_of(module) == ["cycle"]
    assert len(inspector.Reachability(module.entry).cycles()[0]) == 5001


def test_unknown_and_ambiguous_names_get_suggestions():
    module = module_of("a = f32[] parameter(0)  ROOT result = f32[] negate(a)")
    assert module.find("main/%a").computation is module.entry
    with pytest.raises(inspector.HloError, match="sum/a, main/a"):
        module.find("a")
    with pytest.raises(inspector.HloError, match="did you mean result"):
        module.find("resutl")


def test_values_over_several_lines_print_on_one():
    module = inspector.parse("ENTRY e {\n  c = s32[2,1] constant({\n    {1},  // first\n    {2}\n  })\n}")
    assert "constant({ {1}, {2} })" in inspector.to_text(module)


def test_an_error_in_an_instruction_that_turns_out_unreadable_is_dropped():
    assert rules_of(module_of("x = f32[4] parameter(0)  y = f32[4] add(f32[5] x, f32[4,4]{0} x)")) == ["syntax"]


def test_metadata_is_a_record_with_defaults():
    module = module_of(
        'x = f32[] parameter(0), metadata={op_name="jit(f)/x" source_line=7 profile_type={1}}  ROOT y = f32[] negate(x)'
    )
    assert metadata_of(module.find("x").instruction) == Metadata(op_name="jit(f)/x", source_line=7)
    assert metadata_of(module.find("y").instruction) == Metadata()


PHRASES = [
    ("accuracy", "{tolerance={atol=0.5,ulps=1}}"),
    ("aliases", "{ {0}: (1, {2}, may-alias) }"),
    ("array", "f32[<=4,8]{1,0:T(8,128)SC(0:2)}"),
    ("block_scaling", "{lhs={scale_idx=2 strides=1x32}}"),
    ("boolean", "true"),
    ("booleans", "{true,false}"),
    ("constant", "({ {1, 2}, {3, 4} }, {(1, 2)}, 5, {...})"),
    ("debugging", '{{"a"}:{partitioned=true}}'),
    ("dictionary", '{a="1",b={2}}'),
    ("domain", '{kind="sharding", entry={replicated}, exit={maximal device=0}}'),
    ("donors", "{ (0, {1}) }"),
    ("groups", "{{0,1},{2,3}}"),
    ("groups", "[2,2]<=[2,2]T(1,0)"),
    ("groups", "mesh['x'=2,'y'=2] {'x'}"),
    ("integer", "1"),
    ("integers", "{0,1}"),
    ("labels", "b0f_0io->b0f"),
    ("metadata", '{op_name="a" profile_type={1} preserve_layout=true}'),
    ("name", "%a"),
    ("names", "{%a, %b}"),
    ("number", "0.5"),
    ("origin", '{({"a"}, {"b"})}'),
    ("padding", "1_1x0_2"),
    ("pairs", "{{0,1}}"),
    ("program", "{(f32[2], b(f32[2]))->f32[]}"),
    ("ranges", "{[0:2]}"),
    ("record", "{lhs={sparsity=2x4 mode=fast}}"),
    ("recovery", '{{"a"}:{"b"},"text"}'),
    ("shape", "(f32[2], (token[]))"),
    ("shapes", "{f32[2]}"),
    ("sharding", "{{replicated}, {devices=[2,1,2]3,1,2,0 last_tile_dim_replicate}}"),
    ("sharding", "{mesh['x'=2,'y'=2], [{'x'}, {}], unreduced={'y'}}"),
    ("shardy", '#sdy.sharding<@mesh, [{"x"}, {}], replicated={"y"}>'),
    ("shardy_axes", '#sdy<manual_axes{"x"}>'),
    ("shardy_meshes", '{mesh = #sdy.mesh<["x"=2], device_ids=[1,0]>}'),
    ("sizes", "{{1,2}}"),
    ("sparsity", "{rhs={sparsity=1x4 dimension=1}}"),
    ("statistics", "{visualizing_index=0,nans=3}"),
    ("string", '"a"'),
    ("typed_literal", "(s32[2,1] { {1}, {2} }, f32[] 1)"),
    ("window", "{size=3 pad=1_1}"),
    ("word", "a"),
    ("words", "{a,b}"),
]


def assert_frozen(value):
    """Tries to change `value`, and everything inside it."""
    if isinstance(value, dict):
        with pytest.raises(TypeError):
            value["key"] = "changed"
        parts = value.values()
    elif dataclasses.is_dataclass(value):
        with pytest.raises((dataclasses.FrozenInstanceError, TypeError)):
            value.changed = True
        parts = [getattr(value, field.name) for field in dataclasses.fields(value)]
    elif isinstance(value, tuple):
        parts = value
    else:
        assert isinstance(value, str | int | float | Enum | None)
        if not isinstance(value, Enum):
            with pytest.raises(AttributeError):
                value.value = "changed"  # as a token of Lark's would allow
        parts = ()
    for part in parts:
        assert_frozen(part)


def test_every_kind_of_attribute_has_an_example():
    assert set(PHRASE_OF.values()) - {rule for rule, _ in PHRASES} == {"opaque"}  # which stays text


@pytest.mark.parametrize(("rule", "text"), PHRASES, ids=[rule for rule, _ in PHRASES])
def test_cached_values_cannot_be_changed(rule, text):
    assert_frozen(parse_phrase(rule, text))


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda module: pickle.loads(pickle.dumps(module))])
def test_a_module_with_frozen_attributes_can_be_copied(clone):
    module = module_of(
        'x = f32[4] parameter(0), frontend_attributes={a="1"}, sharding={devices=[2]<=[2]}'
        "  ROOT y = f32[4] exponential(x), result_accuracy={mode=highest}"
    )
    copied = clone(module)
    assert inspector.to_text(copied) == inspector.to_text(module)
    assert copied.entry.root.attributes.result_accuracy == {"mode": "highest"}
    with pytest.raises(TypeError):
        copied.entry.parameters[0].attributes["frontend_attributes"]["a"] = "2"


DOT = "dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}"
GATHER = "gather(x, i), offset_dims={0,1}, collapsed_slice_dims={}, start_index_map={0}, index_vector_dim=0"


@pytest.mark.parametrize(
    ("written", "rule"),
    [
        (DOT + ", sparsity_config={lhs=3}", "attribute-value"),
        (DOT + ", sparsity_config={lhs={sparsity=3}}", "attribute-value"),
        (DOT + ", sparsity_config={lhs={sparsity=2x4 dimension=x}}", "attribute-value"),
        (GATHER + ", slice_sizes={{4},{4}}", "data-movement"),
    ],
)
def test_an_attribute_of_the_wrong_form_is_one_error(written, rule):
    assert rules_of(module_of(f"x = f32[4,4] parameter(0)  i = s32[1] parameter(1)  y = f32[4,4] {written}")) == [rule]


def test_a_shape_survives_pickling_and_has_only_its_own_fields():
    shape = inspector.parse_shape("(f32[2,3]{0,1}, token[])")
    copy = pickle.loads(pickle.dumps(shape))
    assert copy == shape
    assert copy.identity is not shape.identity
    assert asdict(copy) == asdict(shape)


@pytest.mark.parametrize("quote", "\"'")
def test_an_escaped_quote_opens_no_string(quote):
    assert re.findall(STRING, f"\\{quote}a\\{quote} {quote}b\\{quote}{quote}") == [f"{quote}b\\{quote}{quote}"]


@pytest.mark.parametrize(
    "form",
    [
        ", channel_id={n}, dimensions={{0}}, to_apply=%f{n}",
        ', kind=kLoop, calls=%f{n}, metadata={{op_name="x"}}',
        ', metadata={{op_name="%f{n}"}}',
        ', metadata={{op_name="%f{n}"}}, calls=%f1',
        ", condition=%f{n}, body=g",
        ", called_computations={{%f{n}}}",
        ", channel_id={n}, channel_id=1",
        ", channel_id={n}x",
        ", kind=%f{n}, calls=f1",
        ', channel_id={n}, frontend_attributes={{chain_id="{n}"}}, metadata={{op_name="x"}}',
        ', dimensions={{0}}, metadata={{op_name="x" scheduling_name="y.{n}"}}, backend_config={{"a":"1"}}',
        ', channel_id={n}, to_apply=%f{n}, metadata={{op_name="x{n}"}}',
        ', metadata={{op_name="}}{n}"}}',
        ", metadata={{source_line={n}}}",
        ", metadata={{source_line={n}}}, metadata={{source_line=1}}",
        ', custom_call_target=", metadata={{source_line={n}}}",metadata={{source_line=1}}',
        ', custom_call_target=", metadata={{source_line={n}}}"',
    ],
)
def test_attributes_read_the_same_after_others_like_them(form):
    def facts(attributes):
        return attributes and (dict(attributes), *(getattr(attributes, slot) for slot in type(attributes).__slots__))

    reader = AttributeReader()
    for tail in (form.format(n=n) for n in (1, 2, 0, 1 << 64)):
        assert facts(reader.tail(tail)) == facts(AttributeReader().tail(tail))


@pytest.mark.parametrize(
    "line",
    [
        "%y = f32[4]{0} add(%x, %x)",
        "%y = (f32[4], f32[4], f32[4]) tuple(%x, %x, %x)",
        "%y = (f32[4], f32[4], f32[4]) tuple(%x, %x, /*index=2*/%x)",
        "%y = (f32[4], f32[4], f32[4]) tuple(%x, x, %missing)",
        "%y = f32[4]{0} negate(%f32[4] x)",
        "%y = f32[4]{0} add(%f32[4] x, %x)",
        '%y = f32[4]{0:"(1)} negate(%x)',
        "%x = f32[4]{0} parameter(1)",
        "%y = f32[4]{0} parameter(%x)",
    ],
)
def test_a_printed_line_is_read_as_the_scanner_would(line):
    def facts(equals):
        lines = ["%x = f32[4]{0} parameter(0)", line, "ROOT %z = f32[4]{0} negate(%x)"]
        body = "".join(f"  {one.replace(' = ', equals)}\n" for one in lines)
        (module,) = parse_source(Source(f"ENTRY %main {{\n{body}}}\n"))
        entry = module.entry
        read = [(i.name, i.opcode, i.shape, i.start, i.end, names(i.operands)) for i in entry.instructions]
        return read, names(entry.parameters), [(fault.rule, fault.span) for fault in entry.faults]

    assert facts(" = ") == facts("\t= ")  # a tab leaves the line to the scanner
