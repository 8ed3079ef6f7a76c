"""Protos of other builders and of other years."""

import re

import pytest
from building_protos import SUM, array, computation, entry_with, instruction, module, tuple_of
from google.protobuf import text_format
from helpers import module_of, names, rules_of

import inspector
from inspector.formats.protos import instructions
from inspector.formats.protos.constant_limit import MAX_ELEMENTS

NEGATE = instruction(2, "negate", 1)
UNKNOWN_FIELD = b"\xb8\x3e\x01"  # number 999


@pytest.fixture
def loaded(saved):
    def load(proto):
        found = inspector.load(saved(proto.SerializeToString(), "m.pb"))
        assert not rules_of(found)
        return found

    return load


def root_line(found):
    return found.source.text.rpartition("ROOT ")[2].partition(" = ")[2].partition("\n")[0]


def test_the_least_that_a_builder_can_write(loaded):
    first, second = instruction(0, "parameter", name=""), instruction(1, "negate", 0, name="")
    found = loaded(module(computation(0, "", first, second), name=""))
    assert not inspector.diff(found, inspector.parse("ENTRY e { x = f32[4] parameter(0)  ROOT y = f32[4] negate(x) }"))


@pytest.mark.parametrize(
    "name", ["x", "", "1st", "a b/c:d", "é", "ROOT", "f32", "__x", "nan", 'a"\n}', "%x", "x" * 200]
)
def test_any_name_will_do_anywhere(loaded, name):
    callee = computation(3, name, instruction(1, "parameter", name=name), instruction(2, "negate", 1, name=name))
    call = instruction(2, "call", 1, name=name, called_computation_ids=[3])
    found = loaded(module(callee, computation(4, name, instruction(1, "parameter", name=name), call), name=name))
    assert [one.root.opcode for one in found.computations] == ["negate", "call"]
    assert all(len(set(names(one.instructions))) == 2 for one in found.computations)


@pytest.mark.parametrize("left_out", ["entry_computation_id", "entry_computation_name"])
def test_the_entry_is_found_by_name_or_by_id(loaded, left_out):
    proto = entry_with(NEGATE)
    proto.computations.add(**SUM | {"id": 0})
    proto.ClearField(left_out)
    assert loaded(proto).entry.name == "main"


def test_a_folder_finds_a_proto_whose_fields_come_in_the_order_of_their_declaration(cli, saved):
    proto = entry_with(NEGATE)
    fields = ("name", "entry_computation_name", "entry_computation_id", "computations")
    saved(b"".join(type(proto)(**{field: getattr(proto, field)}).SerializeToString() for field in fields), "graph.pb")
    assert cli("summary", ".").status == 0


def test_the_order_of_the_lists_does_not_matter(loaded):
    reduce = instruction(2, "all-reduce", 1, called_computation_ids=[5])
    entry = computation(9, "main", reduce, instruction(1, "parameter"), root_id=2)
    found = loaded(module(entry, SUM, entry_computation_id=9))
    assert [one.name for one in found.computations] == ["sum", "main"]
    assert names(found.entry.instructions) == ["parameter.1", "all-reduce.2"]


def test_the_schedule_gives_the_order(loaded):
    schedule = {"sequences": [{"key": 9, "value": {"instruction_ids": [1, 3, 2, 4]}}]}
    found = loaded(entry_with(NEGATE, instruction(3, "abs", 1), instruction(4, "add", 2, 3), schedule=schedule))
    assert found.is_scheduled and names(found.entry.instructions) == ["x", "abs.3", "negate.2", "add.4"]


def test_an_operand_may_give_only_the_low_half_of_an_id(loaded):
    high = 9 << 32
    entry = computation(9, "main", instruction(high, "parameter", name="x"), instruction(high + 1, "negate", 0))
    assert names(loaded(module(entry)).entry.root.operands) == ["x"]


PREDICATES = array(4, element="PRED")
IOTA = {"num_replica_groups": 4, "num_devices_per_group": 2, "iota_reshape_dims": [8]}
MAXIMAL = [{"type": "MAXIMAL", "tile_assignment_devices": [device]} for device in (0, 1)]


@pytest.mark.parametrize(
    ("root", "expected"),
    [
        (instruction(2, "less-than", 1, 1, shape=PREDICATES), "pred[4] compare(%x, %x), direction=LT"),
        (
            instruction(2, "compare", 1, 1, shape=PREDICATES, comparison_direction="GE", comparison_type="FLOAT"),
            "pred[4] compare(%x, %x), direction=GE",
        ),
        (
            instruction(2, "cross-replica-sum", 1, all_reduce_id=3, called_computation_ids=[5]),
            "f32[4] all-reduce(%x), replica_groups={}, channel_id=3, to_apply=%sum",
        ),
        (
            instruction(2, "all-reduce", 1, collective_device_list={"iota_replica_group_list": IOTA})
            | {"called_computation_ids": [5]},
            "f32[4] all-reduce(%x), replica_groups=[4,2]<=[8], to_apply=%sum",
        ),
        (
            instruction(2, "all-to-all", 1, shape=tuple_of(array(4))),
            "(f32[4]) all-to-all(%x), replica_groups={}",
        ),
        (
            instruction(2, "custom-call", 1, custom_call_target="f", custom_call_opaque=b"\xff\n"),
            'f32[4] custom-call(%x), custom_call_target="f", backend_config="\\377\\n"',
        ),
        (
            instruction(2, "negate", 1, shape=array(4, layout={"minor_to_major": [0], "format": "DENSE"}))
            | {"metadata": {"op_type": "aten__neg", "source_file": "a.py", "source_line": 3, "creation_pass_id": 1}},
            'f32[4]{0} negate(%x), metadata={op_type="aten__neg" source_file="a.py" source_line=3}',
        ),
        (
            instruction(2, "exponential", 1, result_accuracy={"tolerance": {"atol": 1e-6, "ulps": 2}}),
            "f32[4] exponential(%x), result_accuracy={tolerance={atol=1e-06,rtol=0,ulps=2}}",
        ),
        (
            instruction(2, "domain", 1, domain_entry_sharding=MAXIMAL[0], domain_exit_sharding=MAXIMAL[1]),
            'f32[4] domain(%x), domain={kind="sharding", entry={maximal device=1}, exit={maximal device=0}}',
        ),
        (instruction(2, "negate", 1, sharding={}), "f32[4] negate(%x), sharding={replicated}"),
        (
            instruction(2, "tuple", 1, 1, shape=tuple_of(array(4), array(4)))
            | {"original_value": {"elements": [{"shape_index": [1], "original_array": {"instruction_name": "a"}}]}},
            '(f32[4], f32[4]) tuple(%x, %x), origin={({}, {"a"})}',
        ),
        (
            instruction(2, "negate", 1, statistics_viz={"statistics": [{"stat_name": "mean", "stat_val": 0.5}]}),
            "f32[4] negate(%x), statistics={visualizing_index=0,mean=0.5}",
        ),
    ],
)
def test_old_and_rare_fields(loaded, root, expected):
    found = loaded(entry_with(root, callees=[SUM]))
    assert (root_line(found), found.conversion.notes) == (expected, ())


def test_groups_that_span_the_partitions_give_their_number(loaded):
    groups = [{"replica_ids": [0, 1]}]
    gather = instruction(2, "all-gather", 1, shape=array(32), dimensions=[0], channel_id=1, replica_groups=groups)
    assert loaded(entry_with(gather)).topology == (2, 4)
    assert loaded(entry_with(gather | {"shape": array(8)})).topology == (1, 1)


@pytest.mark.filterwarnings("ignore::inspector.HloWarning")
def test_an_unknown_field_is_noted_if_an_instruction_had_it(loaded):
    proto = entry_with(NEGATE)
    proto.MergeFromString(UNKNOWN_FIELD)
    assert loaded(proto).conversion.notes == ()
    proto.computations[0].instructions[1].MergeFromString(UNKNOWN_FIELD)
    assert loaded(proto).conversion.notes == ("fields that this release does not know were left out of negate.2",)


@pytest.mark.filterwarnings("ignore::inspector.HloWarning")
def test_an_unknown_field_in_text_format_is_noted(saved):
    text = text_format.MessageToString(entry_with(NEGATE)).replace("opcode:", "novel { a: 1 } opcode:")
    found = inspector.load(saved(text))
    assert found.entry.root.opcode == "negate" and "such as novel" in found.conversion.notes[0]


@pytest.mark.filterwarnings("ignore::inspector.HloWarning")
def test_an_unknown_opcode_loads_and_its_lost_attributes_are_noted(loaded):
    assert loaded(entry_with(instruction(2, "novel", 1))).conversion.notes == ()
    (note,) = loaded(entry_with(instruction(2, "novel", 1, dimensions=[0]))).conversion.notes
    assert note.endswith("left out of novel.2")


def constant(shape, **values):
    return entry_with(instruction(2, "constant", shape=shape, literal={"shape": shape, **values}))


def test_a_constant_follows_its_layout(loaded):
    found = loaded(constant(array(2, 3, element="S32", layout={"minor_to_major": [0, 1]}), s32s=range(6)))
    assert found.entry.root.literal == "{{0, 2, 4}, {1, 3, 5}}"


@pytest.mark.filterwarnings("ignore::inspector.HloWarning")
def test_only_convert_writes_a_large_constant_out(cli, saved):
    count = MAX_ELEMENTS + 1
    path = saved(constant(array(count, element="S32"), s32s=range(count)).SerializeToString())
    result = cli("convert", path)
    assert f"{count - 2}, {count - 1}}})" in result.out and result.err == ""
    found = inspector.load(path)
    assert found.entry.root.literal == "{...}" and "constant.2" in found.conversion.notes[0]


def test_an_elided_constant_is_no_difference_from_a_proto_but_is_from_a_text(loaded):
    def text(literal):
        return inspector.parse(f"ENTRY e {{ x = f32[4] parameter(0)  ROOT c = f32[2] constant({literal}) }}")

    proto = loaded(constant(array(2), f32s=[1, 2]))
    assert not inspector.diff(text("{...}"), proto) and not inspector.diff(text("{1, 2}"), proto)
    assert inspector.diff(text("{1, 3}"), proto) and inspector.diff(text("{...}"), text("{1, 2}"))


def asynchronous(**fields):
    wrapper = computation(3, "wrapper", instruction(1, "parameter"), NEGATE | fields)
    start = instruction(2, "async-start", 1, shape=tuple_of(tuple_of(array(4)), array(4)), called_computation_ids=[3])
    done = instruction(3, "async-done", 2, called_computation_ids=[3])
    return entry_with(start, done, callees=[SUM, wrapper])


def test_async_equals_both_of_its_spellings(loaded):
    body = "x = f32[4] parameter(0)  s = ((f32[4]), f32[4]) {}  ROOT d = f32[4] {}-done(s)"
    wrapper = "w { p = f32[4] parameter(0)  ROOT n = f32[4] negate(p) }"
    short = module_of(body.format("negate-start(x)", "negate"))
    spelled_out = module_of(body.format("async-start(x), calls=w", "async"), callees=wrapper)
    proto = loaded(asynchronous())
    assert proto.entry.root.opcode == "negate-done"
    assert not inspector.diff(short, proto) and not inspector.diff(spelled_out, proto)
    assert inspector.diff(spelled_out, loaded(asynchronous(opcode="abs")))


def test_async_is_spelled_out_if_the_short_form_would_lose_something(loaded):
    found = loaded(asynchronous(backend_config=b'{"a":1}'))
    assert found.entry.root.opcode == "async-done"
    assert found.by_name["wrapper"].root.attributes.backend_config == '{"a":1}'


def test_fields_that_only_some_instructions_have_stay_with_their_own(loaded, monkeypatch):
    monkeypatch.setattr(instructions, "_INSTRUCTIONS_AT_ONCE", 3)
    negations = [instruction(at, "negate", at - 1, name="" if at == 3 else f"n{at}") for at in range(1, 5)]
    negations[1]["metadata"] = {"op_name": "second"}
    found = loaded(module(computation(9, "main", instruction(0, "parameter", name="x"), *negations)))
    assert found.source.text.splitlines()[-5:-1] == [
        "  %n1 = f32[4] negate(%x)",
        '  %n2 = f32[4] negate(%n1), metadata={op_name="second"}',
        "  %negate = f32[4] negate(%n2)",
        "  ROOT %n4 = f32[4] negate(%negate)",
    ]


def test_alike_collectives_keep_their_own_channels(loaded):
    sums = [
        instruction(at, "all-reduce", at - 1, channel_id=channel, called_computation_ids=[5])
        for at, channel in enumerate((7, 0, 1), 2)
    ]
    entry = loaded(entry_with(*sums, callees=[SUM])).source.text.partition("ENTRY")[2]
    assert re.findall(r"all-reduce\(.*?\), (?:channel_id=(\d+))?", entry) == ["7", "", "1"]
