"""Input as it arrives from other people: cut off, packed, or passed through a Mac."""

import bz2
import gzip
import lzma
import shutil
from pathlib import Path

import pytest
from building_profiles import tpu_profile
from driving import opened
from helpers import sample, text_of

import inspector
from inspector.api.arguments import document_of
from inspector.edit.open_file import read_document, rescue, save
from inspector.files.dump_folder import SelectedFile
from inspector.session.document import LoadOptions

BROKEN = (
    sample("train_step").read_bytes().replace(b"model.py", b"mod\xe9l.py").replace(b'op_name="', b'op_name="a\xe2\x96/')
    + b"// 45%|\xe2\x96\n"
)
APPLE_DOUBLE = b"\0\5\26\7\0\2\0\0Mac OS X        \0\2"


@pytest.mark.parametrize(
    "command",
    [
        *"verify summary collectives memory cost advise outline aliases shardings convert".split(),
        "collectives --format json",
        "verify --format sarif",
        "report -o out.html",
        "report -o out.md",
        "graph -o out.dot",
        "graph --computation main_spmd -o out.dot",
        "summary --write-budget out.toml",
    ],
)
def test_a_broken_byte_stops_no_command(cli, saved, command):
    name, *flags = command.split()
    outcome = cli(name, saved(BROKEN), *flags)
    assert outcome.status == 0
    assert outcome.out or next(Path().glob("out.*")).read_text("utf-8")


def test_a_broken_byte_is_saved_as_it_was(cli, saved):
    path = saved(BROKEN)
    document, file = read_document(SelectedFile(str(path)), LoadOptions())
    text = document.module.source.text
    save(text + "\n", file, str(path))
    assert path.read_bytes() == BROKEN + b"\n"
    assert Path(rescue(text, file)).read_bytes() == BROKEN
    assert "mod\\351l.py" in inspector.to_text(document.module)
    cli("convert", path, "-o", "out.hlo")
    assert b"mod\xe9l.py" in Path("out.hlo").read_bytes()


def test_a_broken_byte_in_a_name_is_an_error_at_its_line(cli, saved):
    text = text_of("x = f32[] parameter(0)  ROOT y = f32[] negate(x)").encode().replace(b"ROOT y", b"ROOT y\xe9")
    outcome = cli("verify", saved(text))
    assert outcome.status == 1
    assert "module.hlo:6:" in outcome.out


def test_what_macos_adds_to_a_folder_is_skipped(cli, saved):
    for file in sample("tiny_lm").with_suffix("").iterdir():
        saved(file.read_bytes(), f"dump/{file.name}")
        saved(APPLE_DOUBLE, f"dump/._{file.name}")
    for name in ("._other.hlo", "._host.xplane.pb", "._other.hlo.pb", "__MACOSX/other.hlo"):
        saved(APPLE_DOUBLE, f"dump/{name}")
    for outcome in (cli("verify", "dump"), cli("cost", "dump")):
        assert outcome.status == 0
        assert [word for word in ("._", "other", "profile in") if word in outcome.err] == []


@pytest.mark.parametrize("kind", ["tar", "gztar", "bztar", "xztar", "zip"])
def test_an_archive_has_to_be_unpacked(cli, saved, kind):
    saved(sample("train_step").read_bytes(), "dump/step.hlo")
    archive = shutil.make_archive("inbox/sent", kind, base_dir="dump")
    for path in (archive, "inbox"):
        outcome = cli("summary", path)
        assert (outcome.status, "unpack it" in outcome.err) == (2, True)


def test_only_gzip_is_decompressed(cli, saved):
    text = sample("train_step").read_bytes()
    outcomes = [cli("summary", saved(library.compress(text))) for library in (gzip, bz2, lzma)]
    assert [(one.status, "unpack it" in one.err) for one in outcomes] == [(0, False), (2, True), (2, True)]


def test_a_memory_usage_report_leads_to_its_module(cli, saved):
    stem = "module_0001.jit_step.cpu_after_optimizations"
    report = saved("Total bytes used: 3221225472 (3.00GiB)\n", f"{stem}-memory-usage-report.txt")
    alone = cli("memory", report)
    assert (alone.status, "3 GiB" in alone.err, "dump folder" in alone.err) == (2, True, True)
    module = saved(sample("train_step").read_bytes(), f"{stem}.txt")
    assert cli("memory", report, "--format", "json").data["file"] == str(module)


def test_a_profile_among_the_modules_gives_their_times(cli, saved):
    saved(cli("convert", saved(tpu_profile(), "run/plugins/profile/1/host.xplane.pb")).out, "run/step.hlo")
    saved(APPLE_DOUBLE, "run/plugins/profile/1/._host.xplane.pb")
    assert cli("cost", "run", "--format", "json").data["seconds"]["measured"] == pytest.approx(50e-6)
    assert document_of(inspector.load("run")).index.measured.program_id == "7"
    saved(sample("channels").read_bytes(), "run/step.hlo")
    other = cli("cost", "run")
    assert (other.status, "has no times for" in other.err) == (0, True)


async def test_the_ui_shows_edits_and_saves_around_a_broken_byte(saved):
    content = sample("reachability").read_bytes().replace(b"sine(", b"sine(/*\xe9*/")
    path = saved(content)
    async with opened(path, (120, 24)) as ui:
        await ui.press("j", "i", "ctrl+u")
        await ui.type("first = f32[16] tanh(x)", "enter", "ctrl+s")
        assert "/*\ufffd*/" in ui.screen
        await ui.type("/sine", "enter", "do:Copy the")
        assert "/*\ufffd*/" in ui.app.clipboard
    assert path.read_bytes() == content.replace(b"exponential", b"tanh")
