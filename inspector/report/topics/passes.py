"""A dump folder: its modules, and the timeline of one module's passes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from inspector.ir.formatting import plural
from inspector.loading.dump_folder import SelectedFile, Stage
from inspector.report.diagnostics.terminal import tally
from inspector.report.render.model import Bytes, Cell, Report, Row, Table
from inspector.verify.pass_timeline import Census, PassStep, first_with, pass_steps


def modules_report(chosen: SelectedFile) -> Report:
    rows = []
    for module in chosen.modules:
        between = sum(stage.step is not None for stage in module.stages)
        for stage in (
            stage for stage in module.stages if stage.step is None or stage.path in (module.final.path, chosen.path)
        ):
            more = f" (and {plural(between, 'step')} between passes)" if between and stage is module.final else ""
            rows.append(
                Row(
                    ["▶" * (stage.path == chosen.path), str(module), Bytes(stage.bytes), stage.name + more],
                    chosen.at(module, stage),
                )
            )
    return Report(
        [], [Table("", ["", "module", ">size", "stage"], rows, "Open a dump folder to list its modules here.")]
    )


_timelines: dict[tuple[Stage, ...], list[PassStep]] = {}  # the UI comes back to one at every step


def steps_of(chosen: SelectedFile, count: Callable[[int, int], None] = lambda done, total: None) -> list[PassStep]:
    assert chosen.dumped
    stages = tuple(chosen.dumped.stages)

    def counted(censuses: Iterable[Census]) -> Iterator[Census]:
        for done, census in enumerate(censuses, 1):
            count(done, len(stages))
            yield census

    if stages not in _timelines:
        _timelines[stages] = pass_steps(stages, counted)
    return _timelines[stages]


def next_change(chosen: SelectedFile, direction: int) -> SelectedFile:
    """The next stage, in either direction, past those that are known to have changed nothing."""
    assert chosen.dumped
    stages = chosen.dumped.stages[::direction]
    quiet = {step.stage.path for step in _timelines.get(tuple(chosen.dumped.stages), ()) if not step.changed}
    onward = stages[[stage.path for stage in stages].index(chosen.path) + 1 :]
    return chosen.at(chosen.dumped, next((stage for stage in onward if stage.path not in quiet), stages[-1]))


def _step_data(step: PassStep) -> dict[str, Any]:
    return {
        "file": Path(step.stage.path).name,
        "path": step.stage.path,
        "pass": step.blamed,
        "pipeline": step.stage.pipeline or None,
        "instructions": step.census.instructions,
        "collectives": step.census.collectives,
        "errors": step.census.error_count,
        "warnings": step.census.warnings,
        "changed": step.changed,
        "introduces_error": step.broke or None,
    }


def _rows(chosen: SelectedFile, steps: Sequence[PassStep], folded: bool) -> Iterator[Row]:
    before = steps[0].census.instructions
    for is_quiet, run in groupby(
        steps, lambda step: folded and not step.changed and not step.broke and step.stage.path != chosen.path
    ):
        for step in [list(run)] if is_quiet else run:
            if isinstance(step, list):
                yield Row(["", "", f"({plural(len(step), 'step')} with no change)", "", "", "", "", ""], None, "faint")
                continue
            census, stage = step.census, step.stage
            problems = (
                f"first error: {step.broke}"
                if step.broke
                else tally(census.error_count, census.warnings)
                if census.error_count or census.warnings
                else ""
            )
            cells: list[Cell] = [
                "▶" * (stage.path == chosen.path),
                "" if stage.step is None else str(stage.step),
                step.blamed,
                stage.pipeline,
                census.instructions,
            ]
            growth = f"{census.instructions - before:+,}" if census.instructions != before else ""
            yield Row(
                [*cells, growth, census.collectives, problems],
                chosen.dumped and chosen.at(chosen.dumped, stage),
                "error" if step.broke else "",
            )
            before = census.instructions


def passes_report(
    chosen: SelectedFile, steps: Sequence[PassStep], opcode: str | None = None, folded: bool = True
) -> Report:
    first = first_with(steps, opcode) if opcode else None
    lines = [
        f"{chosen.dumped}: {plural(len(steps), 'step')},"
        f" of which {sum(step.changed for step in steps[1:]):,} changed the module"
    ]
    if all(step.stage.step is None for step in steps):
        lines.append("For a file after each pass, add --xla_dump_hlo_pass_re=.* to XLA_FLAGS")
    if opcode:
        how = (
            "is in the input already"
            if first is steps[0]
            else f"is introduced by {first.blamed}"
            if first
            else "never appears"
        )
        lines.append(f"{opcode} {how}" + (f", first seen in {Path(first.stage.path).name}" if first else ""))
    columns = ["", ">step", "pass", "pipeline", ">instructions", ">change", ">collectives", "problems"]
    return Report(
        lines,
        [Table("", columns, list(_rows(chosen, steps, folded)))],
        lambda: {"steps": list(map(_step_data, steps))} | ({"first": first and _step_data(first)} if opcode else {}),
    )
