"""What the file names of a dump folder say: which modules it holds, and at which stages."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from inspector.ir.errors import HloError, InputError
from inspector.ir.formatting import listed
from inspector.loading.file_stamp import stamp_of
from inspector.loading.find_files import hlo_files, module_name_in

Choice = TypeVar("Choice")

_PASS_STAGE = r"(?P<step>[0-9]{4,9})\.(?P<pipeline>.+?)\.after_(?P<after>.+?)(?:\.before_(?P<before>.+?))?"
_DUMP_NAME = re.compile(
    r"(?:[0-9]+\.)?module_(?P<number>[0-9]{1,9})\.(?P<name>.+?)(?:\.cl_[0-9]+)?"
    rf"\.(?P<stage>{_PASS_STAGE}|sm_[0-9]+\.[^.]+|[^.]+)\.(?:txt|hlo)(?:\.gz)?"
)
INPUT_STAGE = "before_optimizations"
PIPELINE_START = "pipeline-start"
# Stages without a number, in the order that XLA writes them. Numbered ones come after the first.
_ORDER = (
    "before(_optimizations)?",
    ".*before_spmd.*",
    ".*spmd.*",
    ".*before_buffer_assignment",
    ".*after_buffer_assignment",
    "(.*_)?after(_optimizations)?",
    ".*",
)
_FINAL = 5


class Stage(NamedTuple):
    path: str
    name: str
    bytes: int
    step: int | None = None  # these four only for a file written between passes
    pipeline: str = ""
    after: str = ""
    before: str = ""

    @property
    def rank(self) -> float:
        if self.step is not None:
            return 0.5
        return next(n for n, pattern in enumerate(_ORDER) if re.fullmatch(pattern, self.name))


class DumpedModule(NamedTuple):
    number: int | None
    name: str
    stages: list[Stage]  # earliest first

    def __str__(self) -> str:
        return self.name if self.number is None else f"{self.name} ({self.number})"

    @property
    def final(self) -> Stage:
        """The optimized module if it is there, and else the latest stage."""
        return next((stage for stage in self.stages if stage.rank == _FINAL), self.stages[-1])

    def stage(self, wanted: str | None) -> Stage:
        if wanted is None:
            return self.final
        if wanted == "before_optimizations" and self.stages[0].rank == 0:
            return self.stages[0]
        if wanted in ("after", "after_optimizations") and self.final.rank == _FINAL:
            return self.final
        tests: list[Callable[[Stage], bool]] = [
            lambda stage: wanted == stage.name or _spells(wanted, stage.step),
            lambda stage: wanted == stage.after or stage.name.startswith(wanted),
            lambda stage: wanted in stage.name,
        ]
        found = _best(self.stages, tests)
        if len(found) != 1:
            names = listed(
                [stage.name for stage in found or sorted(self.stages, key=lambda stage: stage.step is not None)]
            )
            raise HloError(f"{self} has {'several stages like' if found else 'no stage'} {wanted}; choose from {names}")
        return found[0]


def _spells(text: str, number: int | None) -> bool:
    """Whether `text` is `number`, leading zeros aside."""
    return text.isdecimal() and str(number) == (text.lstrip("0") or "0")


def _best(choices: Sequence[Choice], tests: Sequence[Callable[[Choice], bool]]) -> list[Choice]:
    """The choices that pass the first test that any passes."""
    return next(filter(None, (list(filter(test, choices)) for test in tests)), [])


def dumped_modules(folder: str) -> list[DumpedModule]:
    """The folder's modules, largest first. A file that XLA did not name is a stage of the module in its header."""
    modules: dict[tuple[Path, int | None, str], list[Stage]] = {}
    for path in map(Path, hlo_files(folder)):
        _, size, _ = stamp_of(str(path)) or (0, 0, 0)
        if found := _DUMP_NAME.fullmatch(path.name):
            stage = Stage(
                path=str(path),
                name=found["stage"],
                bytes=size,
                step=int(found["step"]) if found["step"] else None,
                pipeline=found["pipeline"] or "",
                after=found["after"] or "",
                before=found["before"] or "",
            )
            modules.setdefault((path.parent, int(found["number"]), found["name"]), []).append(stage)
        else:
            stem = Path(path.name.removesuffix(".gz")).stem
            stage = Stage(path=str(path), name=stem, bytes=size)
            modules.setdefault((path.parent, None, module_name_in(path) or stem), []).append(stage)
    if not modules:
        raise InputError("there is no HLO file in this folder")
    ordered = (
        DumpedModule(number, name, sorted(stages, key=lambda s: (s.rank, s.step or 0)))
        for (_, number, name), stages in modules.items()
    )
    return sorted(ordered, key=lambda module: -max(stage.bytes for stage in module.stages))


def choose_module(modules: Sequence[DumpedModule], wanted: str | None) -> DumpedModule:
    """The module with that number, name or part of a name. Of several with one name, the largest."""
    if wanted is None:
        return modules[0]
    digits = wanted.removeprefix("module_")
    tests: list[Callable[[DumpedModule], bool]] = [
        lambda module: _spells(digits, module.number),
        lambda module: wanted == module.name,
        lambda module: wanted in module.name,
    ]
    found = _best(modules, tests)
    if len({module.name for module in found}) != 1:
        raise HloError(
            f"there {'are several modules like' if found else 'is no module'} {wanted};"
            f" choose from {listed(found or modules)}"
        )
    return found[0]


class SelectedFile(NamedTuple):
    """The file that a path stands for."""

    path: str
    module_name: str | None = None  # within that file
    modules: Sequence[DumpedModule] = ()  # of the folder, if the path is one
    dumped: DumpedModule | None = None

    @property
    def stage_name(self) -> str:
        """A short name for the stage, for a title."""
        stages = self.dumped.stages if self.dumped else []
        stage = next((stage for stage in stages if stage.path == self.path), None)
        if stage is None:
            return Path(self.path).name
        if stage.step is None:
            return stage.name
        return f"step {stage.step}, after {stage.after}"

    def at(self, dumped: DumpedModule, stage: Stage) -> "SelectedFile":
        return SelectedFile(stage.path, modules=self.modules, dumped=dumped)


def choose_file(path: str, module: str | None = None, stage: str | None = None, earliest: bool = False) -> SelectedFile:
    """With no `stage`, a folder gives the optimized module, or with `earliest` the one that the compiler was given."""
    if not Path(path).is_dir():
        if stage is not None:
            raise HloError("--stage chooses among the files of a dump folder, and this is no folder")
        return SelectedFile(path, module)
    modules = dumped_modules(path)
    dumped = choose_module(modules, module)
    chosen = dumped.stages[0] if earliest and stage is None else dumped.stage(stage)
    return SelectedFile(chosen.path, modules=modules, dumped=dumped)


def earliest_stage(chosen: SelectedFile) -> str | None:
    """The file that the compiler was given, if it is another one and lies beside the chosen."""
    if chosen.dumped:
        earliest = chosen.dumped.stages[0].path
    elif found := _DUMP_NAME.fullmatch(Path(chosen.path).name):
        earliest = str(Path(chosen.path).with_name(f"{found.string[: found.start('stage')]}{INPUT_STAGE}.txt"))
    else:
        return None
    return earliest if earliest != chosen.path and Path(earliest).is_file() else None
