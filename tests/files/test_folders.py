import os
from pathlib import Path

import pytest
from building_protos import entry_with, instruction
from helpers import sample, text_of

from inspector.files.dump_folder import dumped_modules
from inspector.files.find_files import hlo_files

GOOD = text_of("x = f32[8] parameter(0)\n ROOT y = f32[8] negate(x)")
LARGER = text_of("x = f32[8] parameter(0)\n t = f32[8] tanh(x)\n ROOT y = f32[8] negate(t)")
BROKEN = GOOD.replace("y = f32[8]", "y = f32[9]")
YESTERDAY = 1_700_000_000
TODAY = YESTERDAY + 86_400


@pytest.fixture
def dumped(saved):
    def dump(name, when=TODAY, text=GOOD):
        os.utime(saved(text, f"d/{name}.txt"), (when, when))

    return dump


def stages_of(folder="d"):
    return [[stage.name for stage in module.stages] for module in dumped_modules(folder)]


@pytest.mark.parametrize(
    ("name", "content", "status"),
    [
        ("comment.txt", "/* licence */\n" + BROKEN, 1),
        ("long.txt", "// licence\n" * 5000 + BROKEN, 1),
        ("bare.txt", BROKEN[BROKEN.index("ENTRY") :], 1),
        ("train.log", "step 1\n" * 5000 + BROKEN, 1),
        ("wide.txt", BROKEN.encode("utf-16"), 2),
        ("wide.log", f"step 1\n{BROKEN}".encode("utf-16"), 2),
        ("module_0001.m.after_optimizations.txt", "", 2),
        ("module_0001.m.0003.p.after_a.before_b.txt", "", 2),
    ],
    ids=lambda value: str(value)[:20],
)
def test_whatever_holds_a_module_is_checked(cli, saved, name, content, status):
    saved(GOOD, "d/good.hlo")
    saved(content, f"d/{name}")
    outcome = cli("verify", "d")
    assert (outcome.status, name in outcome.out) == (status, True)


@pytest.mark.parametrize("format_", ["text", "concise", "json", "sarif", "github", "junit"])
def test_what_is_left_out_is_named(cli, saved, format_):
    saved(GOOD, "d/good.hlo")
    saved(f'TEXT = """{BROKEN}"""', "d/quoting.py")
    saved(b"BZh", "d/packed.hlo.bz2")
    saved("An HloModule is a program.\n", "d/prose.txt")
    outcome = cli("verify", "d", "--format", format_, "--deny-warnings")
    named = [name for name in ("quoting.py", "packed.hlo.bz2", "prose.txt") if name in outcome.out]
    assert (outcome.status, named) == (0, ["quoting.py", "packed.hlo.bz2"])


def test_the_newest_timestamp_is_read(cli, dumped):
    dumped("1766700000000000.module_0003.f.after_optimizations", TODAY, LARGER)
    dumped("1766700500000000.module_0003.f.after_optimizations", YESTERDAY)
    outcome = cli("summary", "d", "--format", "json")
    assert (outcome.data["instructions"], "1766700000000000" in outcome.err) == (5, True)
    assert cli("summary", "d", "--module", "1766700000000000", "--format", "json").data["instructions"] == 6
    assert len(cli("passes", "d", "--format", "json").data["steps"]) == 1


def test_the_newest_of_one_name_is_read(cli, dumped):
    dumped("module_0005.f.after_optimizations", YESTERDAY, LARGER)
    dumped("module_0003.f.after_optimizations")
    for flags in ([], ["--module", "f"]):
        outcome = cli("summary", "d", "--format", "json", *flags)
        assert (outcome.data["instructions"], "module_0005" in outcome.err) == (5, True)


def test_a_module_whose_number_was_used_again_is_not_the_default(cli, dumped):
    dumped("module_0003.old_name.after_optimizations", YESTERDAY, LARGER)
    dumped("module_0003.new_name.after_optimizations")
    assert [module.name for module in dumped_modules("d")] == ["new_name", "old_name"]


def test_stale_pass_files_are_an_earlier_run(cli, dumped):
    dumped("module_0003.f.0000.p.after_a.before_b", YESTERDAY, LARGER)
    dumped("module_0003.f.before_optimizations")
    dumped("module_0003.f.after_optimizations")
    assert stages_of() == [["before_optimizations", "after_optimizations"], ["0000.p.after_a.before_b"]]
    assert "earlier" in cli("passes", "d").err
    assert cli("summary", "d", "--module", "earlier", "--format", "json").data["instructions"] == 6


def test_two_files_for_one_step_are_two_runs_however_close(cli, dumped):
    dumped("module_0003.f.0000.p.after_a.before_b")
    dumped("module_0003.f.0001.p.after_old.before_c")
    dumped("module_0003.f.0001.p.after_new.before_c")
    assert "several runs" in cli("passes", "d").out
    dumped("module_0003.f.0001.p.after_old.before_c", TODAY - 0.1)
    assert stages_of()[0] == ["0000.p.after_a.before_b", "0001.p.after_new.before_c"]


def test_a_copied_folder_is_one_run(cli, dumped):
    names = [f"{step:04}.p.after_a.before_b" for step in range(9)] + ["before_optimizations", "cpu_after_optimizations"]
    for order, name in enumerate(names):
        dumped(f"module_0003.f.{name}", TODAY + order / 2)
    assert list(map(len, stages_of())) == [11]


def test_an_input_newer_than_its_result_is_pointed_out(cli, dumped):
    dumped("module_0003.f.before_optimizations")
    dumped("module_0003.f.after_optimizations", YESTERDAY)
    assert "newer than the later stages" in cli("summary", "d").err


def test_a_backends_own_stage_comes_before_the_optimized_one(cli, dumped):
    order = ["before_optimizations", "after_spmd_partitioner", "before_config_assignment", "gpu_after_optimizations"]
    for name in order:
        dumped(f"module_0001.m.{name}")
    assert stages_of() == [order]


def test_a_dump_folders_budget_is_that_of_its_compiled_module(cli, dumped):
    dumped("module_0003.f.before_optimizations")
    dumped("module_0003.f.after_optimizations", text=Path(sample("train_step")).read_text())
    dumped("module_0001.tiny.before_optimizations")
    cli("summary", "d", "--write-budget", "b.toml")
    outcome = cli("verify", "d", "--budget", "b.toml")
    assert (outcome.status, "checked on d/module_0003.f.after_optimizations.txt" in outcome.err) == (0, True)
    Path("b.toml").write_text("version = 1\n[memory]\npeak_bytes = 1")
    assert cli("verify", "d", "--budget", "b.toml", "--format", "concise").out.count("error[budget") == 1


def test_a_budget_fails_on_a_folder_with_nothing_compiled(cli, dumped, saved):
    dumped("module_0003.f.before_optimizations")
    outcome = cli("verify", "d", "--budget", saved('version = 1\n[memory]\npeak_bytes = "1 GiB"', "b.toml"))
    assert (outcome.status, "budget-undecided" in outcome.out) == (1, True)


def test_a_budget_holds_for_each_module_of_a_plain_folder(cli, saved):
    for name in ("a", "b"):
        saved(Path(sample("train_step")).read_text(), f"d/{name}.hlo")
    budget = saved("version = 1\n[memory]\npeak_bytes = 1", "b.toml")
    assert cli("verify", "d", "--budget", budget, "--format", "concise").out.count("error[budget]") == 2


def test_graph_ranks_reports_a_folder_with_no_hlo(cli, saved):
    saved(GOOD, "ranks/0.hlo")
    saved(GOOD, "ranks/1.hlo")
    saved("nothing", "empty/notes.txt")
    outcome = cli("graph", "--ranks", "ranks", "empty", "-o", "out.dot")
    assert outcome.status == 2
    assert "empty: there is no HLO file in this folder" in outcome.err


def test_snapshots_stand_in_only_for_an_optimized_module_that_is_not_there(tmp_path):
    proto = entry_with(instruction(2, "negate", 1)).SerializeToString()
    kept = ["module_0001.jit_f.cpu_after_optimizations.hlo.pb", "module_0002.jit_f.snapshot.1.pb"]
    for name in (*kept, "module_0001.jit_f.snapshot.1.pb", "module_0002.jit_f.snapshot.2.pb"):
        (tmp_path / name).write_bytes(proto)
    assert hlo_files(str(tmp_path)) == [str(tmp_path / name) for name in kept]
