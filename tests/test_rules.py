"""The verifier's verdicts."""

import re

import pytest
from helpers import COMPILED, DATA, SAMPLES, module_of, rules_of

import inspector
from inspector.verify.registry import RULES

VERDICTS = [line for line in (DATA / "verdicts.txt").read_text().splitlines() if not line.startswith("#")]
WITHOUT_EXAMPLE = {"input", "limit", "internal-error", "budget", "budget-undecided", "rank-mismatch"}


@pytest.mark.parametrize("name", sorted(RULES.keys() - WITHOUT_EXAMPLE))
def test_each_rule_is_broken_by_its_example(cli, saved, name):
    example = RULES[name].example
    flags = re.findall(r"^// verify (.*)", example)
    found = cli("verify", saved(example), "--format", "json", *" ".join(flags).split()).data["files"][0]["diagnostics"]
    assert name in [d["rule"] for d in found]
    assert {d["rule"] for d in found if d["severity"] == "error"} <= {name}


@pytest.mark.parametrize("line", VERDICTS, ids=range(len(VERDICTS)))
def test_the_xla_profile_gives_xlas_verdict(line):
    verdict, rest = line.split(maxsplit=1)
    header, _, body = rest.rpartition(" | ")
    errors = rules_of(module_of(body, header), profile="xla")
    assert "internal-error" not in errors
    assert bool(errors) == (verdict == "refused"), line


@pytest.mark.parametrize("path", [*SAMPLES, *COMPILED], ids=lambda path: path.name)
def test_marked_lines_are_reported_and_no_others(path):
    marked = enumerate((line.partition("// expect: ")[2] for line in path.read_text().splitlines()), 1)
    found = [(d.line, d.rule) for d in inspector.verify_module(inspector.load(path)) if d.severity != "note"]
    assert found == [(number, rule) for number, rules in marked for rule in rules.split()]


ALL_REDUCE = "x = f32[8] parameter(0)  ROOT r = f32[8] all-reduce(x), channel_id=1, to_apply=sum"
SEND = (
    "t = token[] after-all()  s{0} = (f32[8], u32[], token[]) send(x, t),"
    " channel_id=1{1}  d{0} = token[] send-done(s{0}), channel_id=1{1}"
)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (f"{ALL_REDUCE}  {SEND.format('_a', '')}", "different types of channel instructions"),
        (
            f"{ALL_REDUCE}  p = f32[8] collective-permute(x), source_target_pairs={{{{0,1}}}}, channel_id=1",
            "different types",
        ),
        (f"x = f32[8] parameter(0)  {SEND.format('_a', '')}  {SEND.format('_b', '')[25:]}", "multiple send/recv"),
        (
            f"x = f32[8] parameter(0)  {SEND.format('_a', ', is_host_transfer=true')}"
            f"  {SEND.format('_b', ', is_host_transfer=true')[25:]}",
            "multiple host send/recv",
        ),
    ],
)
def test_a_reused_channel_is_an_error_only_in_hand_written_text(body, words):
    module = module_of(body)
    assert [words in d.message for d in inspector.verify_module(module) if d.severity == "error"] == [True]
    for profile in ("compiler", "xla"):
        assert rules_of(module, profile=profile) == []
        assert "channel-reuse" in rules_of(module, "note", profile=profile)


def test_a_new_opcode_in_compiler_output_is_one_warning():
    body = "x = f32[4] parameter(0)  y = f32[9] frobnicate(x)  ROOT z = f32[4] frobnicate(y)"
    compiled = module_of(body, "entry_computation_layout={(f32[4]{0})->f32[4]{0}}")
    assert (rules_of(compiled), rules_of(compiled, "warning")) == ([], ["unknown-opcode"])
    assert rules_of(module_of(body)) == ["unknown-opcode"] * 2


def test_one_wrong_shape_is_one_diagnostic():
    module = module_of(
        "x = f32[4] parameter(0)  y = f32[5] negate(x)  z = f32[4] add(x, y)  ROOT t = (f32[4]) tuple(y)"
    )
    assert [(d.rule, d.instruction) for d in inspector.verify_module(module)] == [("result-shape", "y")]


def test_a_broken_done_does_not_leave_its_start_unfinished():
    module = module_of(
        "x = f32[4] parameter(0)  s = ((f32[4]), f32[4]) negate-start(x)  u = ((f32[4]), f32[4]) negate-update(s)"
        "  ROOT d = f32[4] negate-done(u), async_execution_thread=3"
    )
    assert rules_of(module) == ["attribute-value"]


def test_a_mismatch_in_a_tuple_names_the_element():
    (found,) = inspector.verify_module(module_of("x = f32[4] parameter(0)  ROOT t = (f32[4], s32[4]) tuple(x, x)"))
    assert "element {1}" in found.message


def test_flags_make_the_verifier_stricter():
    mixed = module_of("x = f32[4] parameter(0)  y = bf16[4] parameter(1)  ROOT z = f32[4] add(x, y)")
    assert (rules_of(mixed), rules_of(mixed, mixed_precision=False)) == ([], ["mixed-precision"])
    laid_out = module_of("x = f32[2,3]{0,1} parameter(0)  ROOT t = (f32[2,3]{1,0}) tuple(x)")
    assert (rules_of(laid_out), rules_of(laid_out, layout_sensitive=True)) == ([], ["result-shape"])


def test_xla_expects_row_major_entry_layouts_once_the_header_has_counts():
    found = [
        rules_of(module_of("ROOT x = f32[2,3]{0,1} parameter(0)", header), profile="xla", layout_sensitive=True)
        for header in ("", "num_partitions=2")
    ]
    assert [set(rules) for rules in found] == [set(), {"entry-layout"}]


def test_many_devices_are_never_listed(monkeypatch):
    monkeypatch.setattr("inspector.ir.devices._expand", None)
    body = (
        "x = f32[128,128] parameter(0), sharding={devices=[128,128]<=[128,128]T(1,0)}"
        "  ROOT r = f32[128,128] all-reduce(x),"
        " channel_id=1, replica_groups=[128,128]<=[128,128]T(1,0), use_global_device_ids=true, to_apply=sum"
    )
    assert inspector.verify_module(module_of(body, "num_partitions=16384")) == []
