"""`--limit` cuts every list, says what is left out, and changes nothing else."""

import re
from collections import Counter

import click
import pytest
from dump_folder import write_dump
from helpers import ROOT, sample, text_of

from inspector.cli.main import commands

STEP, MLP = sample("train_step"), sample("sharded_mlp")
ARGUMENTS = {
    "verify": [sample("broken_channels"), sample("broken_shardings")],
    "rules": [],
    "summary": [STEP],
    "advise": [ROOT / "sample_modules/tiny_lm"],
    "cost": [STEP, "--chip", "h100"],
    "show": [sample("reachability"), "first"],
    "collectives": [STEP],
    "memory": [STEP],
    "aliases": [sample("aliases")],
    "shardings": [sample("shardings")],
    "channels": [sample("channels")],
    "reach": [sample("reachability"), "first", "apart"],
    "tasks": [sample("cpu_tasks")],
    "outline": [STEP, "--all"],
    "timeline": [STEP, "--chip", "h100"],
    "what-if": [MLP, "--chip", "h100", "--mesh", "data=4,model=2"],
    "plan": [MLP, "--chip", "h100"],
    "partition": [sample("halo_convolution"), "-o", "out.hlo"],
    "diff": [STEP, MLP],
    "passes": ["dump"],
}


@pytest.fixture
def inputs(tmp_path):
    write_dump(tmp_path / "dump")


def left_out(whole, cut, path=""):
    """Counts the rows that `cut` lacks, and fails if it differs from `whole` in any other way."""
    if not isinstance(whole, dict | list):
        assert cut == whole, path
        return Counter()
    if isinstance(whole, dict):
        is_cut = path.endswith(("by_scope", "by_argument")) and "scope" not in whole  # a map, and not a row of a list
        assert list(cut) == list(whole)[: 1 if is_cut else None], path
        inside = [left_out(whole[key], cut[key], f"{path}.{key}".lstrip(".")) for key in cut]
    else:
        if whole and isinstance(whole[0], dict):
            assert len(cut) == (len(whole) if path.endswith("spaces") else 1), path
        inside = [left_out(one, kept, path) for one, kept in zip(whole, cut)]
    return sum(inside, Counter({path: len(whole) - len(cut)}))


def test_every_command_with_lists_takes_a_limit():
    context = click.Context(commands)
    options = {
        name: {one.name for one in commands.get_command(context, name).params}
        for name in commands.list_commands(context)
    }
    assert {name for name in options if "limit" in options[name]} == set(ARGUMENTS)
    assert {name for name in options if "format_" in options[name]} - set(ARGUMENTS) == {"extract"}


@pytest.mark.parametrize("command", ARGUMENTS)
def test_a_limit_keeps_the_first_rows_and_counts_the_rest(cli, inputs, command):
    arguments = command, *ARGUMENTS[command]
    whole, cut = cli(*arguments, "--format", "json"), cli(*arguments, "--format", "json", "--limit", 1)
    data = cut.data
    omitted, omitted_from = data.pop("omitted"), data.pop("omitted_from")
    if command == "verify":
        severities = Counter(one["severity"] for file in whole.data["files"] for one in file["diagnostics"])
        assert +Counter(data.pop("problems")) == severities
    assert omitted_from == left_out(whole.data, data) and omitted == sum(omitted_from.values()) > 0
    text = cli(*arguments, "--limit", 1)
    assert re.search(r"… and [\d,]+ more", text.out) and text.status == cut.status == whole.status


def test_text_says_how_many_rows_are_left_out(cli):
    count = len(cli("rules", "--format", "json").data["rules"])
    assert cli("rules", "--limit", 2).out.splitlines()[3:] == [f"… and {count - 2} more; --limit leaves them out"]


def test_verify_keeps_the_modules_with_errors(cli):
    paths = sample("aliases"), sample("channels"), sample("broken_cycle")
    assert [one["path"] for one in cli("verify", *paths, "--limit", 1, "--format", "json").data["files"]] == [
        str(paths[2])
    ]
    *_, more, total = cli("verify", *paths, "--limit", 1).out.splitlines()
    assert more.startswith("… and 2 more modules") and total == cli("verify", *paths).out.splitlines()[-1]


def test_show_counts_the_users_that_it_leaves_out(cli, saved):
    users = "  ".join(f"n{number} = f32[8] negate(x)" for number in range(40))
    out = cli("show", saved(text_of(f"x = f32[8] parameter(0)  {users}")), "x", "--limit", 2).out
    assert re.findall(r"%n\d+", out) == ["%n0", "%n1"] and "… and 38 more: 38 negate" in out


def test_a_plot_is_no_list(cli):
    def plot(*flags):
        return [line for line in cli("memory", STEP, *flags).out.splitlines() if "│" in line]

    assert plot("--limit", 1) == plot() != []


def test_the_page_of_questions_names_keys_that_exist(cli, inputs):
    rows = re.findall(r"^\|[^|]+\| `([a-z-]+)[^|]*\|([^|]+)\|$", (ROOT / "docs/questions.md").read_text(), re.MULTILINE)
    assert len(rows) == 15
    more = {"passes": ["--first", "add"], "memory": ["--chip", "h100"]}
    for command, keys in rows:
        out = cli(command, *ARGUMENTS[command], *more.get(command, ()), "--format", "json").out
        if command == "collectives":
            out += cli(command, MLP, "--format", "json").out
        names = re.findall(r"[a-z_]+", " ".join(re.findall(r"`([^`]+)`", keys)))
        assert [name for name in names if f'"{name}":' not in out] == [], command
