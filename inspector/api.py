"""The functions of the public API that join several layers."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal

from inspector.analysis.causes import explained
from inspector.analysis.caveats import why_bytes_are_doubled, why_collectives_are_missing
from inspector.analysis.communication.collectives import Collective
from inspector.analysis.devices.mesh_axes import parse_mesh
from inspector.analysis.diff.changes import Diff, diff_of
from inspector.analysis.graph.module_index import ModuleIndex
from inspector.analysis.memory.contents import described_memory
from inspector.analysis.memory.liveness import MemoryEstimate
from inspector.analysis.outline.tree import Outline
from inspector.analysis.performance import cpu_tasks
from inspector.analysis.performance.chip import Chip
from inspector.analysis.sharding.sharded_arrays import ArraySharding
from inspector.analysis.step.cost import Cost
from inspector.ir.devices import Mesh
from inspector.ir.diagnostics import Diagnostic, Severity
from inspector.ir.errors import HloError, HloWarning
from inspector.ir.formatting import listed
from inspector.ir.module import Module
from inspector.loading.dump_folder import choose_file
from inspector.loading.read import modules_in_text, pick_module
from inspector.session.chips import load_chip
from inspector.session.document import Document, LoadOptions
from inspector.session.extraction import extract_around
from inspector.session.from_jax import module_from_jax
from inspector.session.opening import open_module, with_trace
from inspector.verify.advice.registry import Advice
from inspector.verify.budget.file_format import budget_of_table, read_budget
from inspector.verify.budget.usage import Spending
from inspector.verify.context import Options
from inspector.verify.engine import Verifier, options_from, rule_names


def parse(text: str, *, module: str | None = None) -> Module:
    """The module in `text`, valid or not; of several, the one named or the largest.

    Raises `HloError` if it is not HLO.
    """
    return pick_module(modules_in_text(text), module)


def load(
    source: object, *, module: str | None = None, stage: str | None = None, trace: str | os.PathLike[str] | None = None
) -> Module:
    """From a file, a dump folder, a profile, HLO text, or JAX's `Lowered` or `Compiled`. Raises `HloError`.

    `trace` is a profile of this module, or its folder. `cost`, `outline` and `advise` then give measured times too.
    """
    loaded = _load(source, module, stage)
    return loaded if trace is None else with_trace(loaded, os.fspath(trace))


def _load(source: object, module: str | None, stage: str | None) -> Module:
    if isinstance(source, Module):
        return source
    if isinstance(source, str) and ("\n" in source or ("{" in source and not os.path.exists(source))):
        return parse(source, module=module)
    if isinstance(source, str | os.PathLike):
        try:
            selected = choose_file(os.fspath(source), module, stage)
        except HloError as error:
            raise type(error)(f"{source}: {error}") from None
        return open_module(selected).module
    if not hasattr(source, "as_text"):
        raise HloError(f"cannot load a {type(source).__name__}; give a path, HLO text, or JAX's Lowered or Compiled")
    return module_from_jax(source)


def view(source: object, *, panel: str | None = None) -> None:
    """Opens the terminal UI on anything that `load` takes, and returns when the user quits."""
    from widgets import launch

    is_path = isinstance(source, os.PathLike) or (isinstance(source, str) and os.path.exists(source))
    launch.view(str(source) if is_path else load(source), panel)


def verify_module(
    module: Module,
    *,
    profile: str = "auto",
    layout_sensitive: bool = False,
    mixed_precision: bool = True,
    devices: int | None = None,
    ignore: Iterable[str] = (),
    budget: str | os.PathLike[str] | None = None,
    select: Iterable[str] = (),
) -> list[Diagnostic]:
    """Every error, warning and note, in the order of the text."""
    options = options_from(profile, layout_sensitive, mixed_precision, devices, ignore, select)
    if budget:
        options = options._replace(budget=read_budget(os.fspath(budget)))
    return Verifier(options).verify(module).diagnostics


def _mesh_from(mesh: dict[str, int] | str | None) -> Mesh | None:
    if isinstance(mesh, str):
        return parse_mesh(mesh)
    return Mesh.of(mesh.items()) if mesh else None


def collectives(
    module: Module, *, mesh: dict[str, int] | str | None = None, axis: str | None = None
) -> list[Collective]:
    """Each collective once. `mesh` gives the axes, major first.

    Warns if there will be others, as before partitioning, or if the CPU backend has doubled their bytes. With `axis`,
    only those that cross it, and it raises `HloError` where that cannot be told, so that no test passes wrongly.
    """
    document = Document(module, LoadOptions(mesh=_mesh_from(mesh)))
    index, traffic = document.index, document.traffic
    found = traffic.collectives
    if axis is not None:
        found, uncertainty = Spending(index, document.load_options.mesh).crossing("all", axis)
        if uncertainty:
            raise HloError(uncertainty)
    for caveat in filter(None, (why_collectives_are_missing(index, traffic), why_bytes_are_doubled(index, traffic))):
        warnings.warn(caveat, HloWarning, stacklevel=2)
    return [explained(index, collective, document.load_options.mesh) for collective in found]


def _chip_from(chip: str | os.PathLike[str] | Chip | None) -> Chip | None:
    return chip if chip is None or isinstance(chip, Chip) else load_chip(chip)


def cost(
    module: Module, *, chip: str | os.PathLike[str] | Chip | None = None, mesh: dict[str, int] | str | None = None
) -> Cost:
    """The flops and bytes of one run and, with a chip's name or file, its least time.

    Warns if something could not be counted. Raises `HloError` if the module has errors.
    """
    found = Document(module, LoadOptions(mesh=_mesh_from(mesh), chip=_chip_from(chip))).cost
    if found.unknown:
        names = listed([one.instruction for one in found.unknown], 3)
        warnings.warn(f"the cost of {names} is not known; `unknown` says why", HloWarning, stacklevel=2)
    return found


def advise(
    module: Module,
    *,
    chip: str | os.PathLike[str] | Chip | None = None,
    mesh: dict[str, int] | str | None = None,
    ignore: Iterable[str] = (),
) -> list[Advice]:
    """What to change, costliest first; with a chip, also in seconds. Raises `HloError` if the module has errors."""
    options = LoadOptions(options=Options(ignore=rule_names(ignore)), mesh=_mesh_from(mesh), chip=_chip_from(chip))
    return list(Document(module, options).advice)


def _failure_lines(diagnostic: Diagnostic) -> Iterator[str]:
    yield diagnostic.message
    spenders = {related.start.line: f"{related.instruction}: {related.message}" for related in diagnostic.related}
    if diagnostic.instruction:
        spenders = {diagnostic.line: diagnostic.instruction} | spenders
    yield from (f"  line {line}, {spender}" for line, spender in spenders.items())


def assert_budget(module: Module, budget: str | os.PathLike[str] | Mapping[str, object]) -> None:
    """Raises `AssertionError`, naming what spends most, if the module breaks a limit or one cannot be checked.

    `budget` is a file, or a dict with a file's keys. Raises `HloError` if it is not a valid budget.
    """
    __tracebackhide__ = True  # pytest then shows the caller's line
    if isinstance(budget, Mapping):
        try:
            limits = budget_of_table(budget)
        except HloError as error:
            raise HloError(f"in the budget, {error}") from None
    else:
        limits = read_budget(os.fspath(budget))
    diagnostics = Verifier(Options(budget=limits)).verify(module).diagnostics
    if errors := [one for one in diagnostics if one.severity is Severity.ERROR]:
        raise AssertionError("\n".join(line for error in errors for line in _failure_lines(error)))


def memory(module: Module) -> MemoryEstimate:
    """The peak of live bytes on one device, for each memory space. Raises `HloError` if the module has errors."""
    return described_memory(Document(module).sound_index("The memory estimate"))


def shardings(module: Module, *, shapes: Literal["global", "local"] | None = None) -> list[ArraySharding]:
    """Each annotated array. `shapes` says whether the printed shapes are of whole arrays or of one device's part."""
    return [array for _, array in Document(module, LoadOptions(shapes=shapes)).sharded_arrays]


def assign_tasks(
    module: Module, *, max_parallelism: int = cpu_tasks.MAX_PARALLELISM, host_cores: int = cpu_tasks.HOST_CORES
) -> list[cpu_tasks.Assignment]:
    """How XLA's CPU backend would split each instruction. Raises `HloError` if the module has errors."""
    return cpu_tasks.assign_tasks(Document(module).sound_index("Task assignment"), max_parallelism, host_cores)


def diff(old: Module, new: Module) -> Diff:
    """What differs in structure. It is false if nothing does."""
    return diff_of(ModuleIndex(old), ModuleIndex(new))


def extract(module: Module, instruction: str, *, depth: int = 1, strip_metadata: bool = False) -> Module:
    """A small module with that instruction, its operands to `depth`, and parameters in place of the rest."""
    if depth < 0:
        raise HloError(f"a depth cannot be {depth}")
    return parse(extract_around(ModuleIndex(module), module.find(instruction), depth, strip_metadata).text)


def outline(
    module: Module, *, chip: str | os.PathLike[str] | Chip | None = None, mesh: dict[str, int] | str | None = None
) -> Outline:
    """The model as a tree, with each part's figures. Raises `HloError` if the module has errors."""
    return Document(module, LoadOptions(mesh=_mesh_from(mesh), chip=_chip_from(chip))).outline
