"""The commands that compare versions of a module: `diff` and `passes`."""

import sys

import click

from inspector.base.errors import HloError
from inspector.cli import options as shared
from inspector.cli.load import document_at
from inspector.cli.output import FINDINGS, print_report, tell, with_progress


@click.command()
@click.argument("old", type=shared.PATH)
@click.argument("new", type=shared.PATH)
@shared.together(shared.loading, shared.text_or_json, shared.all_rows)
@click.option("--old-module", metavar="NAME", help="As --module, for OLD alone.")
@click.option("--new-module", metavar="NAME", help="As --module, for NEW alone.")
@click.option("--ui", is_flag=True, help="Show the two side by side in the terminal UI.")
def diff(
    old: str,
    new: str,
    module: str | None,
    old_module: str | None,
    new_module: str | None,
    stage: str | None,
    profile: str,
    format_: str,
    all_: bool,
    ui: bool,
) -> None:
    """Compare the structure of two modules.

    The effects come first, and then the changed instructions, without tuples and the insides of fusions unless you give
    --all. The exit status is 1 if the modules differ.
    """
    if old == new == "-":
        raise click.UsageError("standard input can be only one of the two")
    old_module = old_module or module
    new_module = new_module or module
    if ui:
        from inspector.session.document import LoadOptions
        from inspector.session.open import resolve
        from inspector.verify.context import Options
        from widgets.launch import launch

        launch(
            resolve(new, new_module, stage, finds_profile=False),
            LoadOptions(Options(profile=profile)),
            "diff",
            resolve(old, old_module, stage, finds_profile=False),
        )
        return
    from inspector.analysis.diff.changes import diff_of
    from inspector.views.topics.diff import diff_report
    from inspector.views.topics.diff_sides import Side

    before = document_at(old, module=old_module, stage=stage, profile=profile)
    with Side(before, works_ahead=True) as old_side:
        after = document_at(new, module=new_module, stage=stage, profile=profile, like=before)
        with Side(after, works_ahead=True) as new_side:
            found = diff_of(before.index, after.index)
            report = diff_report(old_side, new_side, found, folds_fusions=not all_, limit=shared.row_limit())
    print_report(report, format_, all_, after)
    sys.exit(FINDINGS if found else 0)


@click.command()
@click.argument("folder", type=shared.PATH)
@click.option("--first", metavar="OPCODE", help="Name the pass that introduced this opcode.")
@click.option("--instruction", metavar="NAME", help="Name the pass that made this instruction.")
@shared.together(shared.module, shared.profile, shared.text_or_json, shared.all_rows)
def passes(
    folder: str, module: str | None, profile: str, first: str | None, instruction: str | None, format_: str, all_: bool
) -> None:
    """What each compiler pass in a dump folder did.

    Dump with --xla_dump_hlo_pass_re=.* to get a file after each pass that changes something.
    """
    from inspector.base.formatting import did_you_mean
    from inspector.ir.opcodes import OPCODES
    from inspector.session.open import notes_on_runs, resolve
    from inspector.verify.pass_timeline import first_with, pass_steps
    from inspector.views.topics.passes import passes_report

    if first is not None and instruction is not None:
        raise click.UsageError("give either --first or --instruction")
    selected = resolve(folder, module, finds_profile=False)
    if selected.dumped is None:
        raise HloError(f"{folder} is not a folder; give the one that --xla_dump_to wrote")
    for note in notes_on_runs(selected):
        tell(note)
    stages = selected.dumped.stages
    steps = pass_steps(stages, lambda censuses: with_progress(censuses, len(stages), "reading the passes"), profile)
    if first is not None and first not in OPCODES and not first_with(steps, first):
        raise HloError(f"there is no opcode {first}; {did_you_mean(first, OPCODES) or 'give one such as all-gather'}")
    report = passes_report(selected._replace(path=""), steps, first, folded=not all_, instruction=instruction)
    print_report(report, format_, all_rows=True)
