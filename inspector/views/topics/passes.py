"""A dump folder: its modules, and the timeline of one module's passes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

from inspector.base.formatting import listed, plural
from inspector.files.dump_folder import SelectedFile, Stage
from inspector.verify.instruction_origin import Naming, Origin, origin_of
from inspector.verify.pass_timeline import Census, PassStep, first_with, pass_steps
from inspector.views.diagnostics import tally
from inspector.views.report import JsonObject, Report
from inspector.views.table import BYTES, COUNT, Cell, Column, Row, Table

_MODULE_COLUMNS = (Column(""), Column("module"), Column("size", BYTES), Column("stage"))
_STEP_COLUMNS = (
    Column(""),
    Column("step", COUNT),
    Column("pass"),
    Column("pipeline"),
    Column("instructions", COUNT),
    Column("change", COUNT),
    Column("collectives", COUNT),
    Column("problems"),
)


def _mark(selected: SelectedFile, stage: Stage) -> str:
    return "▶" if stage.path == selected.path else ""


def modules_report(selected: SelectedFile) -> Report:
    rows = []
    for module in selected.modules:
        between = sum(stage.step is not None for stage in module.stages)
        for stage in module.stages:
            if stage.step is not None and stage.path not in (module.final.path, selected.path):
                continue
            name = stage.name
            if between and stage is module.final:
                name += f" (and {plural(between, 'step')} between passes)"
            rows.append(Row([_mark(selected, stage), str(module), stage.bytes, name], selected.at(module, stage)))
    return Report(tables=[Table(_MODULE_COLUMNS, rows, empty="Open a dump folder to list its modules here.")])


_timelines: dict[tuple[Stage, ...], list[PassStep]] = {}  # the UI comes back to one at every step


def steps_of(selected: SelectedFile, count: Callable[[int, int], None] = lambda done, total: None) -> list[PassStep]:
    assert selected.dumped
    stages = tuple(selected.dumped.stages)

    def counted(censuses: Iterable[Census]) -> Iterator[Census]:
        for done, census in enumerate(censuses, 1):
            count(done, len(stages))
            yield census

    if stages not in _timelines:
        _timelines[stages] = pass_steps(stages, counted)
    return _timelines[stages]


def next_change(selected: SelectedFile, direction: int) -> SelectedFile:
    """The next stage, in either direction, past those that are known to have changed nothing."""
    assert selected.dumped
    stages = selected.dumped.stages[::direction]
    quiet = {step.stage.path for step in _timelines.get(tuple(selected.dumped.stages), ()) if not step.changed}
    onward = stages[[stage.path for stage in stages].index(selected.path) + 1 :]
    return selected.at(selected.dumped, next((stage for stage in onward if stage.path not in quiet), stages[-1]))


def _step_data(step: PassStep) -> JsonObject:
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


def _problems(step: PassStep) -> str:
    if step.broke:
        return f"first error: {step.broke}"
    if step.census.error_count or step.census.warnings:
        return tally(step.census.error_count, step.census.warnings)
    return ""


def _step_row(selected: SelectedFile, step: PassStep, growth: int) -> Row:
    stage = step.stage
    cells: list[Cell] = [
        _mark(selected, stage),
        "" if stage.step is None else str(stage.step),
        step.blamed,
        stage.pipeline,
        step.census.instructions,
        f"{growth:+,}" if growth else "",
        step.census.collectives,
        _problems(step),
    ]
    target = selected.at(selected.dumped, stage) if selected.dumped else None
    return Row(cells, target, "error" if step.broke else "")


def _rows(selected: SelectedFile, steps: Sequence[PassStep], folded: bool) -> Iterator[Row]:
    def is_folded(step: PassStep) -> bool:
        return folded and not step.changed and not step.broke and step.stage.path != selected.path

    before = steps[0].census.instructions
    for is_quiet, run in groupby(steps, is_folded):
        if is_quiet:
            yield Row(["", "", f"({plural(len(list(run)), 'step')} with no change)", "", "", "", "", ""], role="faint")
            continue
        for step in run:
            yield _step_row(selected, step, step.census.instructions - before)
            before = step.census.instructions


def _first_seen_line(opcode: str, first: PassStep | None, steps: Sequence[PassStep]) -> str:
    if first is None:
        return f"{opcode} never appears"
    how = "is in the input already" if first is steps[0] else f"is introduced by {first.blamed}"
    return f"{opcode} {how}, first seen in {Path(first.stage.path).name}"


def _naming_text(naming: Naming) -> str:
    return naming.names[0] if len(naming.names) == 1 else f"one of {listed(naming.names, 3)}"


def origin_lines(name: str, origin: Origin | None, steps: Sequence[PassStep]) -> list[str]:
    """Which pass made the instruction, and which renamed it."""
    if origin is None:
        return [f"No step has an instruction named {name}"]
    oldest, *renamings = origin.namings
    if origin.is_certain:
        line = _first_seen_line(name, origin.first, steps)
    else:
        line = f"{name} may be older, but can be followed back only to {Path(origin.first.stage.path).name}"
    if not renamings:
        return [line]
    return [
        f"{line}, as {_naming_text(oldest)}",
        *(f"  {naming.step.blamed} makes it {_naming_text(naming)}" for naming in renamings),
    ]


def _origin_data(origin: Origin) -> JsonObject:
    names = [
        {"file": Path(step.stage.path).name, "pass": step.blamed, "names": list(names)}
        for step, names in origin.namings
    ]
    return _step_data(origin.first) | {"certain": origin.is_certain, "history": names}


def passes_report(
    selected: SelectedFile,
    steps: Sequence[PassStep],
    opcode: str | None = None,
    folded: bool = True,
    instruction: str | None = None,
) -> Report:
    """It also says which pass introduced `opcode`, or made `instruction`."""
    first = first_with(steps, opcode) if opcode else None
    origin = origin_of(steps, instruction) if instruction else None
    lines = [
        f"{selected.dumped}: {plural(len(steps), 'step')},"
        f" of which {sum(step.changed for step in steps[1:]):,} changed the module"
    ]
    if selected.dumped and selected.dumped.has_mixed_runs:
        lines.append(
            "These steps are of several runs, which the files' times do not tell apart; dump to an empty folder"
        )
    if all(step.stage.step is None for step in steps):
        lines.append("For a file after each pass, add --xla_dump_hlo_pass_re=.* to XLA_FLAGS")
    if opcode:
        lines.append(_first_seen_line(opcode, first, steps))
    if instruction:
        lines += origin_lines(instruction, origin, steps)

    def data() -> JsonObject:
        result: JsonObject = {"steps": list(map(_step_data, steps))}
        if opcode:
            result["first"] = _step_data(first) if first else None
        if instruction:
            result["first"] = _origin_data(origin) if origin else None
        return result

    return Report(lines=lines, tables=[Table(_STEP_COLUMNS, list(_rows(selected, steps, folded)))], data=data)
