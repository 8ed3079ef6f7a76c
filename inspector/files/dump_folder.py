"""What the file names of a dump folder say: which modules it holds, and at which stages."""

import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, TypeVar

from inspector.base.errors import HloError, InputError
from inspector.base.formatting import listed
from inspector.files.file_stamp import stamp_of
from inspector.files.find_files import (
    folder_contents,
    hlo_files,
    is_folder,
    module_name_in,
    profile_in_place_of_hlo,
)
from inspector.formats.memory_files import module_path_for

Choice = TypeVar("Choice")

_PASS_STAGE = r"(?P<step>[0-9]{4,9})\.(?P<pipeline>.+?)\.after_(?P<after>.+?)(?:\.before_(?P<before>.+?))?"
_DUMP_NAME = re.compile(
    r"(?:(?P<timestamp>[0-9]{1,20})\.)?module_(?P<number>[0-9]{1,9})\.(?P<name>.+?)(?:\.cl_[0-9]+)?"
    rf"\.(?P<stage>{_PASS_STAGE}|sm_[0-9]+\.[^.]+|snapshot\.-?[0-9]+|[^.]+)"
    r"\.(?:txt|hlo|(?:hlo\.)?pb(?:txt)?)(?:\.gz)?"
)
_SUFFIXES = (".txt", ".txt.gz", ".hlo", ".hlo.gz", ".hlo.pb", ".hlo.pb.gz", ".hlo.pbtxt")
INPUT_STAGE = "before_optimizations"
PIPELINE_START = "pipeline-start"
EARLIER_RUN = "earlier"
# The rank of each stage without a number, in the order that XLA writes them. Numbered ones come after the first.
_FINAL = 6
_RANKS = {
    "before(_optimizations)?": 0,
    ".*before_spmd.*": 1,
    ".*spmd.*": 2,
    ".*before_buffer_assignment": 4,
    ".*after_buffer_assignment": 5,
    r"(.*_)?after(_optimizations)?|snapshot\..*": _FINAL,
    ".*after_codegen": 7,
}
_OTHER_STAGE = 3  # a backend may write one from inside any pass
_SECONDS_BETWEEN_RUNS = 1.0
_SLOWEST_COPY = 1 << 20  # bytes a second


@lru_cache
def _rank(stage_name: str) -> int:
    return next((rank for pattern, rank in _RANKS.items() if re.fullmatch(pattern, stage_name)), _OTHER_STAGE)


class Stage(NamedTuple):
    path: str
    name: str
    bytes: int
    written: float = 0  # when, in seconds
    step: int | None = None  # these four only for a file written between passes
    pipeline: str = ""
    after: str = ""
    before: str = ""

    @property
    def rank(self) -> float:
        return _rank(self.name) if self.step is None else 0.5

    @property
    def is_amid_passes(self) -> bool:
        """Whether it has no number although passes run before and after it, so that its place among them is unknown."""
        return 1 <= self.rank <= _OTHER_STAGE

    def is_long_after(self, other: "Stage") -> bool:
        """Whether more time lies between the two than copying a folder would put there."""
        return self.written - other.written > _SECONDS_BETWEEN_RUNS + self.bytes / _SLOWEST_COPY


class DumpedModule(NamedTuple):
    number: int | None
    name: str
    stages: list[Stage]  # earliest first
    timestamp: str = ""  # in its files' names
    run: str = ""  # what tells it from another run's module of the same number: the timestamp, or EARLIER_RUN

    def __str__(self) -> str:
        if self.number is None:
            return self.name
        return f"{self.name} ({self.number}, run {self.run})" if self.run else f"{self.name} ({self.number})"

    @property
    def written(self) -> float:
        """When, in seconds. A timestamp counts microseconds, and survives copying."""
        return int(self.timestamp) / 1e6 if self.timestamp else max(stage.written for stage in self.stages)

    @property
    def has_optimized_stage(self) -> bool:
        return self.final.rank == _FINAL

    @property
    def has_mixed_runs(self) -> bool:
        """Whether two files claim one step. It stays so only if their times do not tell the runs apart."""
        steps = [stage.step for stage in self.stages if stage.step is not None]
        return len(set(steps)) < len(steps)

    @property
    def final(self) -> Stage:
        """The optimized module if it is there, and else the latest stage."""
        return next((stage for stage in self.stages if stage.rank == _FINAL), self.stages[-1])

    def stage(self, wanted: str | None) -> Stage:
        if wanted is None:
            return self.final
        if wanted == "before_optimizations" and self.stages[0].rank == 0:
            return self.stages[0]
        if wanted in ("after", "after_optimizations") and self.has_optimized_stage:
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


def _split_runs(module: DumpedModule) -> list[DumpedModule]:
    """The module's newest run, and any files that are left of earlier ones.

    A second run writes over the files of the same names, starting with the first stage. So what is older is stale.
    """
    opening = [stage for stage in module.stages if stage.rank == 0 or stage.step == 0]
    if module.number is None or module.timestamp or not opening:
        return [module]
    first = opening[0] if opening[0].rank == 0 else max(opening, key=lambda stage: stage.written)
    by_time = sorted(module.stages, key=lambda stage: stage.written)
    start = first.written
    if not module.has_mixed_runs:  # then only a pause shows that there were two runs
        after_pauses = [later.written for earlier, later in pairwise(by_time) if later.is_long_after(earlier)]
        start = max((time for time in after_pauses if time <= first.written), default=0)
    newest = module._replace(stages=[stage for stage in module.stages if stage.written >= start])
    stale = [stage for stage in module.stages if stage.written < start]
    if not stale or newest.has_mixed_runs or len(newest.stages) == 1:  # a first stage alone may only have been edited
        return [module]
    return [newest, module._replace(stages=stale, run=EARLIER_RUN)]


def _in_order_of_choice(modules: Sequence[DumpedModule]) -> list[DumpedModule]:
    """Largest first, but the newest first among those of one name, and last those whose number a later run took."""
    largest: dict[str, int] = {}
    last_with_number: dict[tuple[str, int | None], float] = {}

    def slot(module: DumpedModule) -> tuple[str, int | None]:
        return os.path.dirname(module.stages[0].path), module.number

    for module in modules:
        largest[module.name] = max(largest.get(module.name, 0), *(stage.bytes for stage in module.stages))
        last_with_number[slot(module)] = max(last_with_number.get(slot(module), 0), module.written)

    def key(module: DumpedModule) -> tuple[bool, int, str, bool, float, int]:
        size = -largest[module.name]
        if module.number is None:  # such as an extract saved into the folder, which is no newer run
            return False, size, module.name, True, -max(stage.bytes for stage in module.stages), 0
        is_superseded = last_with_number[slot(module)] - module.written > _SECONDS_BETWEEN_RUNS
        return is_superseded, size, module.name, False, -module.written, -module.number

    return sorted(modules, key=key)


def dumped_modules(folder: str) -> list[DumpedModule]:
    """Its modules, the default first. A file that XLA did not name is a stage of the module in its header."""
    grouped: dict[tuple[str, int | None, str, str], list[Stage]] = {}
    for path in hlo_files(folder) or filter(os.path.isfile, folder_contents(folder).files):
        _, size, nanoseconds = stamp_of(path) or (0, 0, 0)
        parent, name = os.path.split(path)
        if found := _DUMP_NAME.fullmatch(name):
            stage = Stage(
                path=path,
                name=found["stage"],
                bytes=size,
                written=nanoseconds / 1e9,
                step=int(found["step"]) if found["step"] else None,
                pipeline=found["pipeline"] or "",
                after=found["after"] or "",
                before=found["before"] or "",
            )
            key = (parent, int(found["number"]), found["name"], found["timestamp"] or "")
            grouped.setdefault(key, []).append(stage)
        else:
            stem = Path(name.removesuffix(".gz")).stem.removesuffix(".hlo")
            stage = Stage(path=path, name=stem, bytes=size, written=nanoseconds / 1e9)
            grouped.setdefault((parent, None, module_name_in(Path(path)) or stem, ""), []).append(stage)
    if not grouped:
        raise InputError("there is no HLO file in this folder")
    modules = []
    uses = Counter(number for _, number, _, _ in grouped)
    for (_, number, name, timestamp), stages in grouped.items():
        run = timestamp if uses[number] > 1 else ""
        stages.sort(key=lambda stage: (stage.rank, stage.step or 0))
        modules += _split_runs(DumpedModule(number=number, name=name, stages=stages, timestamp=timestamp, run=run))
    return _in_order_of_choice(modules)


def choose_module(modules: Sequence[DumpedModule], wanted: str | None) -> DumpedModule:
    """The module with that number, name, run or part of a name. Of several with one name, the newest."""
    if wanted is None:
        return modules[0]
    digits = wanted.removeprefix("module_")
    tests: list[Callable[[DumpedModule], bool]] = [
        lambda module: _spells(digits, module.number),
        lambda module: wanted == module.name,
        lambda module: wanted == module.run,
        lambda module: wanted in module.name,
    ]
    found = _best(modules, tests)
    if found and wanted == found[0].run:
        return found[0]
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
    other_hosts: Sequence[str] = ()  # the rest of a profile's files, if the path is its folder
    trace: str | None = None  # a profile to lay over the module
    must_match_trace: bool = True  # or else a module that does not is opened without its times
    notes: Sequence[str] = ()  # what the user should know about the choice
    is_pinned: bool = False  # the user asked for this very stage, or gave its profile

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
        return SelectedFile(stage.path, modules=self.modules, dumped=dumped, trace=self.trace, must_match_trace=False)


def choose_file(path: str, module: str | None = None, stage: str | None = None, earliest: bool = False) -> SelectedFile:
    """With no `stage`, a folder gives the optimized module, or with `earliest` the one that the compiler was given."""
    if not is_folder(path):
        if stage is not None:
            raise HloError("--stage chooses among the files of a dump folder, and this is no folder")
        return SelectedFile(module_path_for(path), module)
    if hosts := profile_in_place_of_hlo(path):
        if stage is not None:
            raise HloError("--stage chooses among the files of a dump folder, and a profile has only the last stage")
        return SelectedFile(hosts[0], module, other_hosts=hosts[1:])
    modules = dumped_modules(path)
    dumped = choose_module(modules, module)
    chosen = dumped.stages[0] if earliest and stage is None else dumped.stage(stage)
    return SelectedFile(chosen.path, modules=modules, dumped=dumped)


def earliest_stage(chosen: SelectedFile) -> str | None:
    """The file that the compiler was given, if it is another one and lies beside the chosen."""
    if chosen.dumped:
        earliest = chosen.dumped.stages[0].path
    elif found := _DUMP_NAME.fullmatch(Path(chosen.path).name):
        if found["stage"] == INPUT_STAGE:
            return None
        stem = Path(chosen.path).with_name(found.string[: found.start("stage")] + INPUT_STAGE)
        earliest = next(filter(os.path.isfile, (f"{stem}{suffix}" for suffix in _SUFFIXES)), chosen.path)
    else:
        return None
    return earliest if earliest != chosen.path and Path(earliest).is_file() else None
