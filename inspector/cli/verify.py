"""`verify` and `rules`."""

import os
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from inspector.base.errors import InputError
from inspector.base.gc_policy import collect_between_runs
from inspector.cli import options as shared
from inspector.cli.load import files_at
from inspector.cli.output import (
    FAILED,
    FINDINGS,
    legible,
    paint,
    print_json,
    print_lines,
    print_report,
    print_verbatim,
    tell,
    with_progress,
)
from inspector.verify.diagnostics import Severity

if TYPE_CHECKING:
    from inspector.verify.batch import Reader, Result
    from inspector.verify.context import Options


def verifier_options(
    profile: str,
    layout_sensitive: bool,
    no_mixed_precision: bool,
    devices: int | None,
    ignore: Sequence[str],
    select: Sequence[str],
) -> "Options":
    from inspector.verify.engine import options_from

    return options_from(profile, layout_sensitive, not no_mixed_precision, devices, ignore, select)


def _budgeted_files(folder: str) -> list[str]:
    """Of a dump folder, the file that `summary --write-budget` reads. Of any other, all but the compiler's inputs."""
    from inspector.files.dump_folder import choose_file
    from inspector.files.find_files import folder_contents
    from inspector.session.open import notes_on_runs

    files = folder_contents(folder).files
    if not any(map(os.path.isfile, files)):
        return files
    selected = choose_file(folder)
    if any(module.number is not None for module in selected.modules):
        tell(f"the budget is checked on {selected.path}, and on no other file of {folder}")
        for note in notes_on_runs(selected):
            tell(note)
        return [selected.path]
    for module in selected.modules:
        first = module.stages[0]
        if first.rank == 0 and module.has_optimized_stage:
            tell(f"the budget is checked on {module.final.path}, and not on {first.path}")
            files.remove(first.path)
    return files


def _outside_budget(paths: Sequence[str], files: Sequence[str]) -> frozenset[str]:
    from inspector.files.find_files import is_folder

    budgeted = list(paths)
    for folder in filter(is_folder, paths):
        budgeted += _budgeted_files(folder)
    return frozenset(files).difference(budgeted)


def _superseded(files: Sequence[str]) -> frozenset[str]:
    """Returns the earlier stages of each module whose compiled stage is among the files too."""
    from inspector.files.dump_folder import SelectedFile, earliest_stage

    first = {path: earliest_stage(SelectedFile(path)) or path for path in files}
    compiled = {path for path in files if "after_optimizations" in os.path.basename(path)}
    covered = {first[path] for path in compiled}
    return frozenset(path for path in files if first[path] in covered) - compiled


def _reader(options: "Options") -> "Reader":
    """Returns the quicker way to read a file, unless advice or a budget needs the rest of its dump."""
    from inspector.files.read import read_modules

    if not options.select and not options.budget:
        return read_modules
    from inspector.session.open import open_modules

    return open_modules


def _results(paths: Sequence[str], options: "Options", ranks: bool) -> list["Result"]:
    from inspector.verify.batch import skipped, verify_file, verify_ranks

    files, reasons = files_at(paths)
    unchecked = [skipped(path, reason, options) for path, reason in reasons.items()]
    read = _reader(options)
    if ranks:
        return verify_ranks(files, read, options) + unchecked
    outside_budget = _outside_budget(paths, files) if options.budget else frozenset()
    superseded = _superseded(files) if options.select else frozenset()
    work = partial(verify_file, read=read, options=options, outside_budget=outside_budget, superseded=superseded)
    if len(files) == 1:
        return work(files[0]) + unchecked
    from inspector.files.worker_pool import map_files

    done = with_progress(map_files(work, files), len(files), "verifying")
    return [result for results in done for result in results] + unchecked


def _print(results: Sequence["Result"], format_: str, failing: Sequence[Severity]) -> None:
    from inspector.render.terminal import diagnostics as terminal

    limit = shared.row_limit()
    if format_ == "json":
        print_json(terminal.as_data(results, limit))
    elif format_ == "text":
        print_lines(legible(terminal.as_text(results, paint(), limit)))
    elif format_ == "concise":
        print_lines(legible(terminal.as_concise(results, paint(), limit)))
    else:
        from inspector.render.ci import formats as ci_formats

        if format_ == "github":
            print_verbatim(ci_formats.as_github(results))
        elif format_ == "sarif":
            print_verbatim([ci_formats.as_sarif(results)])
        else:
            print_verbatim([ci_formats.as_junit(results, failing)])


def run_verify(
    paths: Sequence[str], options: "Options", format_: str = "text", deny_warnings: bool = False, ranks: bool = False
) -> int:
    failing = [Severity.ERROR, Severity.WARNING] if deny_warnings else [Severity.ERROR]
    results = _results(paths, options, ranks)
    _print(results, format_, failing)
    diagnostics = [diagnostic for result in results for diagnostic in result.diagnostics]
    if any(result.is_unfinished for result in results):
        return FAILED
    return FINDINGS if any(diagnostic.severity in failing for diagnostic in diagnostics) else 0


def _watch(paths: Sequence[str], run: Callable[[], int]) -> None:
    from inspector.files.file_stamp import POLL_SECONDS, stamp_of

    if "-" in paths:
        raise InputError("standard input cannot be watched; give a file")
    checked = previous = None
    while True:
        files, _ = files_at(paths)
        stamps = [(path, stamp_of(path)) for path in files]
        if stamps != checked and previous in (None, stamps):  # a file that is still growing is left to finish
            click.clear()
            run()
            collect_between_runs()
            tell("watching for changes; Ctrl-C stops")
            checked = stamps
        previous = stamps
        time.sleep(POLL_SECONDS)


@click.command()
@click.argument("paths", nargs=-1, required=True, type=shared.PATH)
@shared.together(shared.verifier, shared.limit)
@click.option("--deny-warnings", is_flag=True, help="Fail on warnings too.")
@click.option(
    "--ranks",
    is_flag=True,
    help="Take each module as one rank's or host's, and find where their communication disagrees.",
)
@click.option(
    "--budget",
    type=shared.FILE,
    metavar="FILE",
    help="Fail if a limit in this TOML file is exceeded, or cannot be checked.",
)
@click.option("--watch", is_flag=True, help="Check again whenever a file changes.")
@click.option(
    "--format",
    "format_",
    type=click.Choice(["text", "concise", "json", "sarif", "github", "junit"]),
    default="text",
    help="The default, text, quotes the source, and concise has a line for each diagnostic. The others are JSON, SARIF"
    " 2.1.0 for code scanning, annotations for GitHub Actions, and a JUnit test case for each module.",
)
def verify(
    paths: Sequence[str], deny_warnings: bool, ranks: bool, watch: bool, budget: str | None, format_: str, **flags: Any
) -> None:
    """Check modules, and report every error.

    A path is a file, a folder or -. In a folder, modules in .txt, .log, .out and .err files are checked too, hidden
    folders are skipped, and any other file that seems to hold HLO gets a note. The exit status is 1 for errors, and 2
    if a file could not be checked.
    """
    if shared.row_limit() is not None and format_ in ("sarif", "github", "junit"):
        raise click.UsageError("--limit goes with the formats text, concise and json")
    options = verifier_options(**flags)
    if budget is not None:
        from inspector.verify.budget.file_format import read_budget

        limits = read_budget(budget)
        if not limits.limits:
            tell(f"{budget} has no limit, so the budget checks nothing")
        options = options._replace(budget=limits)
    run = partial(run_verify, paths, options, format_, deny_warnings, ranks)
    if watch:
        _watch(paths, run)
    sys.exit(run())


@click.command()
@click.argument("rule", required=False)
@shared.together(shared.text_or_json, shared.limit)
def rules(rule: str | None, format_: str) -> None:
    """List the verifier's rules, or explain one."""
    from inspector.views.topics.rules import rule_report, rules_report

    print_report(rule_report(rule) if rule else rules_report(), format_, all_rows=True)
