import pytest
from helpers import module_of, sample

import inspector
from inspector import AliasConfig, AliasKind, DonorConfig, HloError

MODULE = module_of(
    "a = (f32[2], f32[4]) parameter(0)  b = f32[8] parameter(1)  c = s32[4] parameter(2)"
    '  ROOT r = (f32[4], (f32[4], f32[8])) custom-call(a, b, c), custom_call_target="f"',
    "input_output_alias={ {1,1}: (1, {}, may-alias), {0}: (0, {1}, must-alias) }, buffer_donor={ (0, {0}), (2, {}) }",
)
OUTPUT = MODULE.entry.root.shape
# Fields 8 and 18 of a module with that header, as jaxlib 0.10.2 serializes it.
ALIAS_BYTES, DONOR_BYTES = (
    bytes.fromhex("0a080a01001a010120020a080a02010110012001"),
    bytes.fromhex("0a031201000a020802"),
)


def test_queries_in_both_directions():
    config = AliasConfig.of(MODULE)
    assert [alias.output_index for alias in config] == [(0,), (1, 1)]
    assert [config.output_has_alias(index) for index in ([0], [1, 0], [])] == [True, False, False]
    assert config.aliased_parameter([0])[1:] == (0, (1,), AliasKind.USER)
    assert (config.aliased_output(1), config.aliased_output(2)) == ((1, 1), None)
    assert (config.parameter_alias_kind(1), config.parameter_alias_kind(0, [0])) == (AliasKind.SYSTEM, None)
    assert str(config).splitlines() == [
        "HloInputOutputAliasConfig",
        "  OutputIndex {0} is aliased (kind=USER) with parameter 0 at {1}:",
        "  OutputIndex {1,1} is aliased (kind=SYSTEM) with parameter 1 at {}:",
    ]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (([1, 0], 0, [], "none"), "may-alias"),
        (([2], 0), "no index"),
        (([1, 0], -1), "cannot be -1"),
        (([0], 1), "already aliased"),
    ],
)
def test_setting_up_refuses(arguments, words):
    with pytest.raises(HloError, match=words):
        AliasConfig.of(MODULE).set_up_alias(*arguments)


@pytest.mark.parametrize(
    ("aliases", "words"),
    [
        ([([0], 3, [])], "no parameter 3"),
        ([([0], 0, [2])], "no index"),
        ([([0], 0, [])], "not an array"),
        ([([1], 2, [])], "not an array"),
        ([([0], 1, [])], "16 bytes.*32 bytes"),
        ([([0], 2, []), ([1, 0], 2, [])], "more than one output"),
    ],
)
def test_verifying_refuses(aliases, words):
    config = AliasConfig(OUTPUT)
    for alias in aliases:
        config.set_up_alias(*alias)
    with pytest.raises(HloError, match=words):
        config.verify(MODULE)


def test_the_caller_says_what_a_size_is():
    config = AliasConfig(OUTPUT)
    config.set_up_alias([0], 2)
    config.verify(MODULE)
    with pytest.raises(HloError, match="bytes"):
        config.verify(MODULE, lambda array: array.bytes * array.element.is_float)


def test_the_protos_are_jaxlibs_bytes():
    assert (AliasConfig.of(MODULE).to_proto(), DonorConfig.of(MODULE).to_proto()) == (ALIAS_BYTES, DONOR_BYTES)
    assert AliasConfig.from_proto(OUTPUT, ALIAS_BYTES) == AliasConfig.of(MODULE)
    assert list(DonorConfig.from_proto(DONOR_BYTES)) == [(0, (0,)), (2, ())]
    assert [alias.kind for alias in AliasConfig.from_proto(OUTPUT, ALIAS_BYTES, legacy_kinds=True)] == [
        AliasKind.SYSTEM,
        AliasKind.USER,
    ]
    with pytest.raises(HloError, match="not this proto"):
        AliasConfig.from_proto(OUTPUT, ALIAS_BYTES[:-3])


def test_a_donor_cannot_be_aliased_too():
    donors = DonorConfig.of(MODULE)
    donors.verify(MODULE)
    donors.add(1)
    with pytest.raises(HloError, match="both a donor and aliased"):
        donors.verify(MODULE)


def test_the_audit_uses_the_callers_names(cli):
    audit = [(one.name, one.status.name) for one in inspector.donation_audit(inspector.load(sample("aliases")))]
    assert audit == [
        ("state.cache", "ALIASED"),
        ("row", "KEPT"),
        ("state.position", "OFFERED"),
        ("state.table", "MISSED"),
    ]
    data = cli("aliases", sample("aliases"), "--format", "json").data
    assert data["aliases"] == [{"output_index": [0], "parameter": 0, "parameter_index": [], "kind": "must-alias"}]
    assert [(one["parameter"], one["bytes"]) for one in data["unaliased"]] == [(1, 256), (2, 4), (3, 16384)]
