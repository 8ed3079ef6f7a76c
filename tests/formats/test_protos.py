"""XLA's own protos, in each of their forms, against the text that it dumped beside them."""

import gzip
import shutil
from pathlib import Path

import pytest
from building_protos import PROTOS
from driving import opened
from google.protobuf import text_format
from helpers import rules_of

import inspector
from inspector.api.arguments import document_of
from inspector.formats.protos.schema import message_class
from inspector.text.metadata import source_line

STEM = "module_0000.jit_literals"
BEFORE, AFTER = f"{STEM}.before_optimizations", f"{STEM}.cpu_after_optimizations"
SNAPSHOT = f"{STEM}.snapshot.-1208416409.pb"


def hlo_proto(name):
    return message_class("HloProto").FromString(gzip.decompress((PROTOS / f"{name}.hlo.pb.gz").read_bytes()))


def lines_by_name(module):
    return {site.instruction.name: source_line(module, site.instruction) for site in module.sites()}


@pytest.mark.parametrize("name", ["pipeline-before", "experts-after", "convnet-after", BEFORE, AFTER])
def test_a_proto_equals_its_text(name):
    (path,) = PROTOS.glob(f"{name}*.txt*")
    text, proto = inspector.load(path), inspector.load(PROTOS / f"{name}.hlo.pb.gz")
    assert not inspector.diff(text, proto) and not inspector.diff(proto, text)
    assert not rules_of(proto) and not proto.conversion.notes
    expected = {name: line for name, line in lines_by_name(text).items() if line}
    assert expected and expected.items() <= lines_by_name(proto).items()


@pytest.mark.parametrize("outer", ["HloModuleProto", "HloProto", "HloSnapshot"])
@pytest.mark.parametrize("form", ["binary", "gzip", "text", "one line", "windows"])
def test_every_message_in_every_form_gives_one_text(cli, saved, outer, form):
    proto = hlo_proto(AFTER)
    message = {"HloModuleProto": proto.hlo_module, "HloProto": proto}.get(outer) or message_class(outer)(hlo=proto)
    content = {
        "binary": message.SerializeToString(),
        "gzip": gzip.compress(message.SerializeToString()),
        "text": text_format.MessageToString(message),
        "one line": text_format.MessageToString(message, as_one_line=True),
        "windows": "\ufeff# a comment\r\n" + text_format.MessageToString(message).replace("\n", "\r\n"),
    }[form]
    path = saved(content, "no-suffix")
    assert cli("convert", path)[:2] == (0, cli("convert", PROTOS / f"{AFTER}.hlo.pb.gz").out)
    assert (document_of(inspector.load(path)).index.reserved is None) == (outer == "HloModuleProto")


def test_xlas_own_snapshot_holds_the_optimized_module():
    assert not inspector.diff(inspector.load(PROTOS / SNAPSHOT), inspector.load(PROTOS / f"{AFTER}.txt"))


def test_the_device_assignment_gives_the_counts_and_without_it_they_are_unknown(saved):
    proto = hlo_proto("experts-after")
    text = inspector.load(PROTOS / "experts-after.hlo.txt.gz")
    assert inspector.load(saved(proto.SerializeToString())).topology.partitions == 8
    proto.hlo_module.ClearField("device_assignment")
    without = inspector.load(saved(proto.SerializeToString()))
    assert not inspector.diff(text, without) and not rules_of(without)


def test_a_real_change_shows_through_what_the_text_leaves_out(saved):
    proto = hlo_proto("pipeline-before")
    instructions = [inst for one in proto.hlo_module.computations for inst in one.instructions]
    next(inst for inst in instructions if inst.name == "get-tuple-element.14").tuple_index = 5
    changed = inspector.load(saved(proto.SerializeToString()))
    found = inspector.diff(inspector.load(PROTOS / "pipeline-before.hlo.txt.gz"), changed)
    assert "jit_dynamic_index_in_dim_.1" in [one.new.instruction.name for one in found.changed]
    assert {one.new for one in found.changed} <= set(changed.sites())


@pytest.fixture(params=[("*.pb*",), ("*.pb*", "*.txt")], ids=["protos", "both"])
def dump(request, tmp_path):
    folder = tmp_path / "dump"
    folder.mkdir()
    for pattern in request.param:
        for path in PROTOS.glob(f"{STEM}{pattern}"):
            shutil.copy(path, folder)
    (folder / f"{AFTER}-memory-usage-report.pb").write_bytes(b"\n\x04\x08\x01\x10\x02")
    return folder


def test_a_folder_has_each_module_once_and_as_text_if_it_can(cli, dump):
    suffix = ".txt" if any(dump.glob("*.txt")) else ".hlo.pb.gz"
    files = cli("verify", dump, "--format", "json").data["files"]
    assert [Path(file["path"]).name for file in files] == [BEFORE + suffix, AFTER + suffix]
    assert inspector.load(dump).is_scheduled
    assert not inspector.load(dump, stage="before_optimizations").is_scheduled


def test_passes_has_each_stage_once(cli, dump):
    result = cli("passes", dump, "--format", "json")
    assert result.status == 0
    assert [step["pass"] for step in result.data["steps"]] == ["before_optimizations", "cpu_after_optimizations"]


async def test_the_ui_steps_between_the_stages(dump):
    async with opened(dump, (140, 24)) as ui:
        assert "compiled" in ui.lines[0]
        await ui.press("[")
        assert "before compiling" in ui.lines[0]
        await ui.press("]")
        assert "compiled" in ui.lines[0]


def test_a_snapshot_alone_stands_for_the_optimized_module(tmp_path):
    for name in (SNAPSHOT, f"{BEFORE}.txt"):
        shutil.copy(PROTOS / name, tmp_path)
    assert inspector.load(tmp_path).is_scheduled
