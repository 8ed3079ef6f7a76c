"""XLA's own memory figures, beside our estimate."""

import gzip
import tomllib

import pytest

import inspector
from inspector.analysis.memory.contents import described_memory
from inspector.analysis.memory.xla_figures import xla_figures_of
from inspector.ir.source import Span
from inspector.session.document import Document

MODULE = """\
HloModule m, is_scheduled=true, input_output_alias={ {}: (0, {}, may-alias) }
ENTRY main {
  w = f32[256]{0} parameter(0)
  x = f32[256]{0} parameter(1)
  t = f32[256]{0} exponential(x), metadata={op_name="jit(f)/mlp/exp"}
  ROOT new = f32[256]{0} add(w, t)
}
"""
ASSIGNMENT = """\
BufferAssignment:
allocation 0: size 1024, parameter 0, shape |f32[256]| at ShapeIndex {}, output shape is |f32[256]|, maybe-live-out:
 value: <0 w @0> (size=1024,offset=0): f32[256]{0}
 value: <3 new @0> (size=1024,offset=0): f32[256]{0}
allocation 1: size 1024, page 0, parameter 1, shape |f32[256]| at ShapeIndex {}:
 value: <1 x @0> (size=1024,offset=0): f32[256]{0}
allocation 2: size 8, constant:
 value: <4 c @0> (size=8,offset=0): s32[2]{0}
allocation 3: size 4, thread-local:
 value: <5 a @0> (size=4,offset=0): f32[]
allocation 4: size 512, color 1, preallocated-temp:
 value: <6 s @1> (size=512,offset=0): f32[128]{0:S(1)}
allocation 5: size 4096, preallocated-temp:
 value: <2 t @0> (size=1024,offset=0): f32[256]{0}
"""
STEM = "dump/module_0000.m.after_optimizations"
MAIN = {"argument_bytes": 2048, "output_bytes": 1024, "alias_bytes": 1024, "constant_bytes": 8}


@pytest.fixture
def dumped(saved):
    def dump(assignment=ASSIGNMENT, module=MODULE, suffix="-buffer-assignment.txt"):
        saved(assignment, STEM + suffix)
        return saved(module, f"{STEM}.txt")

    return dump


def xla_of(cli, path, command="memory"):
    return cli(command, path, "--format", "json").data["xla"]


@pytest.mark.parametrize("command", ["memory", "summary"])
def test_a_gpus_second_space_is_part_of_main_memory(cli, dumped, command):
    path = dumped()
    assert xla_of(cli, path, command).items() >= (MAIN | {"temp_bytes": 4608, "total_bytes": 6668}).items()
    assert "exactly 6.51 KiB of device memory" in cli(command, path).out


def test_a_tpus_spaces_are_counted_apart(cli, dumped):
    xla = xla_of(cli, dumped(module=MODULE.replace("{0}", "{0:T(256)}")))
    assert (xla["temp_bytes"], xla["total_bytes"]) == (4096, 6156)
    assert [(space["space"], space["total_bytes"]) for space in xla["spaces"]] == [(0, 6156), (1, 512)]


@pytest.mark.parametrize(
    "text",
    [
        ASSIGNMENT.replace("\n", "\r\n"),
        ASSIGNMENT.replace(": size", ": 0x55d0, size") + "\nTotal bytes used: 6668 (6.5KiB)\n\nUsed values:\n<0 w",
    ],
)
def test_other_spellings(cli, dumped, text):
    assert xla_of(cli, dumped(text))["total_bytes"] == 6668


def test_a_proto_beside_the_text(cli, dumped):
    from inspector.loading.protos.schema import message_class

    proto = message_class("HloProto")()
    computation = proto.hlo_module.computations.add()
    for name in ("w", "x", "t", "new"):
        computation.instructions.add(name=name).shape.dimensions.append(256)
    proto.buffer_assignment.buffer_allocations.add(size=2048, is_entry_computation_parameter=True)
    proto.buffer_assignment.buffer_allocations.add(size=4096)
    xla = xla_of(cli, dumped(gzip.compress(proto.SerializeToString()), suffix=".hlo.pb.gz"))
    assert (xla["argument_bytes"], xla["temp_bytes"], xla["total_bytes"]) == (2048, 4096, 6144)


def test_another_stage_has_none(cli, dumped, saved):
    dumped()
    assert xla_of(cli, saved(MODULE, "dump/module_0000.m.before_optimizations.txt")) is None


@pytest.mark.parametrize(
    ("assignment", "reason"),
    [
        (ASSIGNMENT[:-9], "is cut off"),
        (ASSIGNMENT[: ASSIGNMENT.index("allocation 5")], "no buffer that fits t"),
        (ASSIGNMENT.replace("[256]", "[128]"), "no buffer that fits w"),
        (ASSIGNMENT.replace("size 8,", "size ?,"), "damaged at line 7"),
        ("", "lists no allocation"),
    ],
)
def test_a_damaged_or_stale_assignment_is_named_and_not_used(cli, dumped, assignment, reason):
    path = dumped(assignment)
    assert xla_of(cli, path) is None
    [line] = [line for line in cli("memory", path).out.split("\n\n") if "XLA reserves: unknown" in line]
    assert reason in " ".join(line.split())


def test_an_edit_drops_it(dumped):
    document = Document(inspector.load(dumped()))
    assert document.memory.xla.total_bytes == 6668
    start = MODULE.index("exponential")
    edited = document.with_text(Span(start, start + len("exponential")), "negate")
    assert xla_figures_of(edited.index).memory is None


def test_python_has_xlas_figures(dumped):
    assert inspector.memory(inspector.load(dumped())).xla.spaces[1].temp_bytes == 512


def test_live_buffers_have_a_kind_and_a_scope(saved):
    live = described_memory(Document(inspector.load(saved(MODULE))).index).spaces[0].live
    described = {buffer.instruction: (buffer.kind, buffer.scope) for buffer in live}
    assert described.items() >= {"w": ("argument", None), "t": ("temporary", "mlp")}.items()


def test_budget_on_reserved_bytes(cli, dumped, saved, tmp_path):
    path = dumped()
    cli("summary", path, "--write-budget", "written.toml")
    assert tomllib.loads((tmp_path / "written.toml").read_text())["memory"]["reserved_bytes"] == 6668
    assert cli("verify", path, "--budget", "written.toml").status == 0

    over = cli("verify", path, "--budget", saved("[memory]\nreserved_bytes = 6667\n", "tight.toml"))
    assert over.status == 1
    assert "memory.reserved_bytes is 6.51 KiB, over the budget" in over.out

    alone = saved(MODULE)
    undecided = cli("verify", alone, "--budget", "written.toml")
    assert undecided.status == 1
    assert "budget-undecided" in undecided.out
    cli("summary", alone, "--write-budget", "alone.toml")
    assert "reserved_bytes" not in (tmp_path / "alone.toml").read_text()
