import gzip
import json
import os
import shutil
import signal
import subprocess
import sys
from xml.etree import ElementTree

import jsonschema
import pytest
from helpers import DATA, ROOT, SAMPLES, sample, text_of

COMMAND = [sys.executable, "-m", "inspector"]
NASTY = text_of(
    "x = f32[4] parameter(0)  y = f32[5] negate(x),"
    ' metadata={source_file="<b>&\\033[2J%0A\\n::error::x.py" source_line=1}'
)


def test_a_diagnostic_shows_both_places_and_what_to_do(cli, saved):
    saved(text_of("x = f32[4] parameter(0)  x = f32[4] negate(x)"))
    assert cli("verify", "module.hlo").out.splitlines() == [
        "error[duplicate-name]: x is defined twice in this computation",
        " --> module.hlo:6:3",
        "5 |   x = f32[4] parameter(0)",
        "  |   - defined here",
        "6 |   x = f32[4] negate(x)",
        "  |   ^",
        "  = help: rename one of them",
        "",
        "module.hlo: 1 error (m, 5 instructions, profile strict)",
    ]


def test_a_long_line_is_windowed(cli, saved):
    out = cli("verify", saved(text_of(f"x = f32[] parameter(0)  t = tuple({'x, ' * 20_000}missing)"))).out
    assert "missing" in out.splitlines()[2]
    assert max(map(len, out.splitlines()[2:4])) < 130


def test_exit_statuses(cli, saved):
    warned = saved(text_of("x = f32[4] parameter(0)  y = bf16[4] parameter(1)  z = f32[4] add(x, y)"))
    assert [cli("verify", warned, *flags).status for flags in ([], ["--deny-warnings"])] == [0, 1]
    assert [cli("verify", sample("broken_cycle"), "--ignore", rule).status for rule in ("cycle", "root", "cylce")] == [
        0,
        1,
        2,
    ]
    batch = cli("verify", sample("broken_cycle"), "absent.hlo", sample("aliases"), "--format", "json")
    assert (batch.status, [len(one["diagnostics"]) for one in batch.data["files"]]) == (2, [1, 1, 0])


def test_with_no_terminal_opening_verifies(cli):
    assert cli(sample("broken_cycle")) == cli("verify", sample("broken_cycle"))


def test_many_files_in_worker_processes(cli, monkeypatch):
    alone = cli("verify", ROOT / "sample_modules", "--format", "json")
    monkeypatch.setattr("inspector.files.worker_pool._BYTES_WORTH_A_POOL", 0)
    assert cli("verify", ROOT / "sample_modules", "--format", "json") == alone
    assert len(alone.data["files"]) == len(SAMPLES) + 4  # and two dumps of two stages


def test_sarif_meets_its_schema(cli, saved):
    log = json.loads(
        cli("verify", ROOT / "sample_modules", saved(NASTY, "a b.hlo"), "absent.hlo", "--format", "sarif").out
    )
    jsonschema.validate(log, json.loads(gzip.decompress((DATA / "sarif-2.1.0.schema.json.gz").read_bytes())))
    assert {"cycle", "deadlock", "input"} <= {result["ruleId"] for result in log["runs"][0]["results"]}


def test_text_from_a_file_stays_text(cli, saved):
    path = saved(NASTY)
    assert "<b>&" in "".join(
        ElementTree.fromstring(cli("verify", path, "--format", "junit").out).find(".//failure").itertext()
    )
    annotations = [line for line in cli("verify", path, "--format", "github").out.splitlines() if line.startswith("::")]
    assert len(annotations) == 1
    assert "%250A" in annotations[0]
    assert not any(
        "\x1b" in cli(*command).out for command in (["verify", path], ["show", path, "y"], ["summary", path])
    )


def test_rules_are_listed_and_explained(cli):
    assert "This breaks it" in cli("rules", "cycle").out
    assert "did you mean cycle" in cli("rules", "cycl").err
    assert "deadlock" in [rule["rule"] for rule in cli("rules", "--format", "json").data["rules"]]


def test_watching_checks_again_and_ends_cleanly(saved):
    path = saved(sample("aliases").read_text())
    with subprocess.Popen(
        [*COMMAND, "verify", "--watch", "--format", "concise", path],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # An ignored SIGINT is inherited, as under nohup, and Python then installs no handler for it.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert "no problems" in process.stdout.readline()
            shutil.copy(sample("broken_cycle"), path)
            assert "error[cycle]" in process.stdout.readline()
            process.send_signal(signal.SIGINT)
            _, errors = process.communicate(timeout=60)
        finally:
            process.kill()
    assert (process.returncode, "Traceback" in errors) == (130, False)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_and_a_closed_pipe_end_cleanly():
    reading, writing = os.pipe()
    os.close(reading)
    with open("/dev/full", "w") as full, open(writing, "w") as closed:
        ends = [
            subprocess.run([*COMMAND, "rules"], stdout=out, stderr=subprocess.PIPE, text=True) for out in (full, closed)
        ]
    assert [(end.returncode, end.stderr.count("\n")) for end in ends] == [(2, 1), (141, 0)]


def test_verifying_imports_no_heavy_library():
    script = "import sys; from inspector.cli.main import run; run(sys.argv[1:]); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script, "verify", sample("train_step")], capture_output=True, text=True
    ).stdout.split()
    assert "lark" in loaded
    assert not {"textual", "numpy", "graphviz", "rich", "google"} & set(loaded)
    for_other_runs = ("render.palette", "files.worker_pool", "verify.budget.file_format")
    assert not {f"inspector.{name}" for name in for_other_runs} & set(loaded)


def test_shell_completion_offers_commands():
    words = {"_HLO_INSPECT_COMPLETE": "bash_complete", "COMP_WORDS": "hlo-inspect col", "COMP_CWORD": "1"}
    assert "plain,collectives" in subprocess.run(COMMAND, env=os.environ | words, capture_output=True, text=True).stdout


def test_a_limit_is_refused_where_it_would_be_ignored(cli):
    assert "--limit goes with" in cli("verify", sample("train_step"), "--limit", "1", "--format", "sarif").err
