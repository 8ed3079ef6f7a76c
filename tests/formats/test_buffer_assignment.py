"""XLA's own memory figures, beside our estimate."""

import gzip
import tomllib
from types import SimpleNamespace

import pytest

import inspector
from inspector.analysis.memory.contents import described_memory
from inspector.analysis.memory.xla_figures import xla_figures_of
from inspector.api.arguments import document_of
from inspector.files.buffer_assignment import reserved_by_analysis
from inspector.ir.source import Span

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
    from inspector.formats.protos.schema import message_class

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
    document = document_of(inspector.load(dumped()))
    assert document.memory.xla.total_bytes == 6668
    start = MODULE.index("exponential")
    edited = document.with_text(Span(start, start + len("exponential")), "negate")
    assert xla_figures_of(edited.index).memory is None


def test_python_has_xlas_figures(dumped):
    assert inspector.memory(inspector.load(dumped())).xla.spaces[1].temp_bytes == 512


def test_live_buffers_have_a_kind_and_a_scope(saved):
    live = described_memory(document_of(inspector.load(saved(MODULE))).index).spaces[0].live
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


REPORT = "-memory-usage-report.txt"
NEW_REPORT = """\
Memory Space: default (color=0)
Total bytes: 8192 (8.0KiB)
  cumulative_size;       size;       offset; used_by_n_values; shapes_list
  ------------------------------------------------------------
     1.0KiB(100%);     1.0KiB;            0;                2; 2×f32[256]

Memory Space: color_5 (color=5)
Total bytes: 2048 (2.0KiB)
"""
OLD_REPORT = """\
Total bytes used: 10240 (10.0KiB)

Allocations sorted by size:

cumulative_size; total_size - cumulative_size; allocation
------------------------------------------------------------------------------
    7.0KiB( 70%);     3.0KiB; allocation 0: size 7.0KiB, preallocated-temp:
    9.0KiB( 90%);     1.0KiB; allocation 1: size 2.0KiB, color 5, preallocated-temp:
   10.0KiB(100%);         0B; allocation 2: size 1.0KiB, parameter 0, shape |f32[256]| at ShapeIndex {}:
"""


@pytest.mark.parametrize("report", [NEW_REPORT, OLD_REPORT, NEW_REPORT.replace("\n", "\r\n")])
def test_a_usage_report_gives_totals_without_the_hosts_memory(cli, dumped, report):
    path = dumped(report, suffix=REPORT)
    xla = xla_of(cli, path)
    assert (xla["total_bytes"], xla["temp_bytes"], xla["source"]) == (8192, None, "memory-usage report")
    assert [(space["space"], space["total_bytes"]) for space in xla["spaces"]] == [(0, 8192), (5, 2048)]
    assert "exactly 8 KiB of device memory" in cli("memory", path).out


@pytest.mark.parametrize(
    ("report", "reason"),
    [(NEW_REPORT.replace("[256]", "[128]"), "has no f32[128]"), (NEW_REPORT[:47], "cut off"), ("", "no total")],
)
def test_a_damaged_or_stale_usage_report_is_not_used(cli, dumped, report, reason):
    data = cli("memory", dumped(report, suffix=REPORT), "--format", "json").data
    assert data["xla"] is None and reason in data["xla_unused"]


def test_a_usage_report_stands_in_only_for_a_damaged_assignment(cli, dumped):
    dumped(NEW_REPORT, suffix=REPORT)
    assert xla_of(cli, dumped())["total_bytes"] == 6668
    assert xla_of(cli, dumped(ASSIGNMENT[:-9]))["total_bytes"] == 8192


@pytest.mark.parametrize(("total", "limit", "status"), [(8192, 4096, 1), (8192, 8192, 0), (2048, 2048, 0)])
def test_a_budget_on_the_peak_goes_by_xlas_total(cli, dumped, saved, tmp_path, total, limit, status):
    path = dumped(NEW_REPORT.replace("8192", str(total)), suffix=REPORT)
    assert inspector.memory(inspector.load(path)).spaces[0].peak_bytes == 3072
    assert cli("verify", path, "--budget", saved(f"[memory]\npeak_bytes = {limit}\n", "b.toml")).status == status
    cli("summary", path, "--write-budget", "written.toml")
    assert tomllib.loads((tmp_path / "written.toml").read_text())["memory"]["peak_bytes"] == total


def test_jaxs_memory_analysis():
    sizes = {"argument": 100, "output": 40, "alias": 30, "temp": 7, "host_temp": 1000}
    reserved = reserved_by_analysis(SimpleNamespace(**{f"{part}_size_in_bytes": size for part, size in sizes.items()}))
    main = reserved.bytes_in([0])
    assert (main.total_bytes, main.argument_bytes, main.output_bytes, main.constant_bytes) == (117, 100, 40, None)
    assert reserved.bytes_in([5]).total_bytes == 1000
    assert reserved_by_analysis(None) is None
