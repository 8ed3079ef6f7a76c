"""The functions of the public API that join several layers."""

import os
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Literal, Protocol, runtime_checkable
from weakref import WeakKeyDictionary

from inspector.advice.registry import Advice
from inspector.analysis.caveats import expected_traffic, traffic_caveats
from inspector.analysis.collectives.causes import explained
from inspector.analysis.collectives.channels import Channel, channels_of
from inspector.analysis.collectives.collectives import Collective
from inspector.analysis.cost.chip import Chip
from inspector.analysis.cost.cost import Cost
from inspector.analysis.cpu_tasks import assignment as cpu_tasks
from inspector.analysis.diff.changes import Diff, diff_of
from inspector.analysis.memory import donation
from inspector.analysis.memory.contents import described_memory
from inspector.analysis.memory.liveness import MemoryEstimate
from inspector.analysis.outline.tree import Outline
from inspector.base.argument_types import checked
from inspector.base.errors import HloError, HloWarning
from inspector.base.gc_policy import collector_paused
from inspector.chips.chip_files import load_chip
from inspector.display import Results, shown, shown_list, with_tables
from inspector.files.read import contents_of_text, pick_module, require_modules
from inspector.formats.artifacts import LoadedModule
from inspector.index.devices.mesh_axes import parse_mesh
from inspector.index.devices.sharded_arrays import ArraySharding
from inspector.index.module_index import ModuleIndex
from inspector.ir.devices import Mesh
from inspector.ir.module import Module
from inspector.ir.sharding import Sharding
from inspector.outputs import FilePath, Graph, HtmlReport, Summary, Timeline
from inspector.partition.partitioner import Partitioned
from inspector.planning.answers import Plans, WhatIf, best_plans, compared
from inspector.planning.change import change_from
from inspector.session.document import Document, LoadOptions
from inspector.session.extraction import extract_around
from inspector.session.fitting import check_fit
from inspector.session.from_jax import module_from_jax
from inspector.session.open import open_for_checking, resolve
from inspector.session.planning import predictor_of
from inspector.text import editing
from inspector.verify.budget.file_format import Budget, budget_of_table, read_budget
from inspector.verify.budget.usage import Spending
from inspector.verify.context import Options
from inspector.verify.diagnostics import Diagnostic, Severity
from inspector.verify.engine import options_from, rule_names
from inspector.views.report import Report
from inspector.views.topics.advice import advice_caveats, advice_report
from inspector.views.topics.aliases import aliases_report
from inspector.views.topics.channels import channels_report
from inspector.views.topics.collectives import collectives_report
from inspector.views.topics.cost import cost_report
from inspector.views.topics.diff import diff_digest
from inspector.views.topics.memory import memory_report
from inspector.views.topics.outline import outline_report
from inspector.views.topics.partition import partition_report
from inspector.views.topics.plan import plan_report
from inspector.views.topics.problems import problems_report
from inspector.views.topics.shardings import shardings_report
from inspector.views.topics.summary import summary_report
from inspector.views.topics.tasks import tasks_report
from inspector.views.topics.timeline import timeline_caveats
from inspector.views.topics.what_if import what_if_report


@runtime_checkable
class JaxMesh(Protocol):
    @property
    def shape(self) -> Mapping[str, int]: ...


AnyMesh = Mapping[str, int] | str | JaxMesh


# A document holds a shallow copy of its key, since holding the key itself would keep both alive for ever.
_DOCUMENTS: WeakKeyDictionary[Module, Document] = WeakKeyDictionary()


def document_of(module: Module) -> Document:
    """Returns the one document that all calls on `module` share, which has what `load` found beside it."""
    if module not in _DOCUMENTS:
        _DOCUMENTS[module] = Document(copy(module))
    return _DOCUMENTS[module]


def _handed_out(index: ModuleIndex) -> Module:
    """Returns the module for the user to hold, by which `document_of` finds the index again."""
    module = copy(index.module)
    _DOCUMENTS[module] = Document(index.module, index=index)
    return module


def _warn(caveats: Iterable[str]) -> None:
    for caveat in filter(None, caveats):
        warnings.warn(caveat, HloWarning, stacklevel=4)  # past the public function and `checked`


def _as_text(choice: str | int | None) -> str | None:
    return None if choice is None else str(choice)


def _names(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(map(str, names))


def _mesh_from(mesh: AnyMesh | None) -> Mesh | None:
    if mesh is None or isinstance(mesh, str):
        return None if mesh is None else parse_mesh(mesh)
    sizes = mesh if isinstance(mesh, Mapping) else mesh.shape
    if not isinstance(sizes, Mapping) or not all(isinstance(size, Integral) for size in sizes.values()):
        raise HloError('a mesh gives each axis a whole number, as in {"data": 2, "model": 4}')
    return Mesh.of((str(name), int(size)) for name, size in sizes.items()) if sizes else None


def _document(
    module: Module,
    mesh: AnyMesh | None = None,
    chip: FilePath | Chip | None = None,
    options: Options | None = None,
    is_about_text: bool = False,
) -> Document:
    """Returns the module's document. For a chip of another backend it is the first stage's, unless `is_about_text`."""
    chosen = chip if chip is None or isinstance(chip, Chip) else load_chip(chip)
    document = document_of(module).with_options(LoadOptions(options or Options(), _mesh_from(mesh), chip=chosen))
    check_fit(document)
    return document if is_about_text else document.for_chip


def _diagnostics(module: Module, options: Options) -> list[Diagnostic]:
    document = document_of(module).with_options(LoadOptions(options))
    return shown_list(document.verification.diagnostics, partial(problems_report, document), document)


def _parsed(text: str, wanted: str | None) -> LoadedModule:
    return pick_module(require_modules(contents_of_text(text)), wanted)


def _device_count(devices: int | None) -> int | None:
    if devices is not None and devices < 1:
        raise HloError(f"there cannot be {devices} devices")
    return devices and int(devices)


@checked
def parse(text: str, *, module: str | int | None = None) -> Module:
    """The module in `text`, valid or not; of several, the one with that name or number, or the largest.

    Raises `HloError` if it is not HLO.
    """
    return _handed_out(ModuleIndex(*_parsed(text, _as_text(module))))


@checked
def load(
    source: object, *, module: str | int | None = None, stage: str | int | None = None, trace: FilePath | None = None
) -> Module:
    """Returns the module of a file, a dump folder, a profile, HLO text, or JAX's `Lowered` or `Compiled`.

    With `stage="after_optimizations"` a `Lowered` is compiled, and keeps its first stage as a dump folder does.
    `trace` is a profile of this module, or its folder. `cost`, `outline` and `advise` then give measured times too.
    Raises `HloError` if it cannot be read.
    """
    module, stage, trace = _as_text(module), _as_text(stage), None if trace is None else os.fspath(trace)
    is_text = isinstance(source, str) and ("\n" in source or ("{" in source and not os.path.exists(source)))
    if isinstance(source, str | os.PathLike) and not is_text:
        index = open_for_checking(resolve(os.fsdecode(source), module, stage, trace)).index
        _warn(index.module.conversion.notes if index.module.conversion else ())
        return _handed_out(index)
    if isinstance(source, str | Module) and stage is not None:
        raise HloError("`stage` chooses among the stages of a dump folder or a Lowered, and this is neither")
    if isinstance(source, Module):
        if trace is None:
            return source
        index = document_of(source).index
        loaded = LoadedModule(index.module, index.artifacts)
    elif isinstance(source, str):
        loaded = _parsed(source, module)
    elif hasattr(source, "as_text"):
        loaded = module_from_jax(source, stage)
    else:
        raise HloError(f"cannot load a {type(source).__name__}; give a path, HLO text, or JAX's Lowered or Compiled")
    if trace is not None:
        from inspector.files.trace import with_trace

        loaded = with_trace(loaded._replace(artifacts=loaded.artifacts._replace(is_pinned=True)), trace)
    return _handed_out(ModuleIndex(*loaded))


@checked
def with_sharding(module: Module, instruction: str, sharding: Sharding | None) -> Module:
    """A new module in which the named instruction has that sharding, or none. Raises `HloError` if it does not suit."""
    index = document_of(module).index
    return _handed_out(index.after_edit(editing.with_sharding(index.module, instruction, sharding)))


@checked
def view(source: object, *, panel: str | None = None) -> None:
    """Opens the terminal UI on anything that `load` takes, and returns when the user quits."""
    from widgets import launch

    is_path = isinstance(source, os.PathLike) or (isinstance(source, str) and os.path.exists(source))
    launch.view(str(source) if is_path else document_of(load(source)), panel)


@checked
def verify_module(
    module: Module,
    *,
    profile: str = "auto",
    layout_sensitive: bool = False,
    mixed_precision: bool = True,
    devices: int | None = None,
    ignore: Iterable[str] = (),
    budget: FilePath | Mapping[str, object] | None = None,
    select: Iterable[str] = (),
) -> list[Diagnostic]:
    """Every error, warning and note, in the order of the text."""
    options = options_from(
        profile, layout_sensitive, mixed_precision, _device_count(devices), _names(ignore), _names(select)
    )
    if isinstance(budget, Mapping) or budget:
        options = options._replace(budget=_budget_from(budget))
    return _diagnostics(module, options)


def _collectives_view(document: Document) -> Report:
    view = collectives_report(document)
    if document.needs_forecast and not document.index.compiled:
        return view._replace(lines=[*view.lines, "The list holds only the collectives that are written in the module."])
    return view


@checked
def collectives(
    module: Module, *, mesh: AnyMesh | None = None, axis: str | None = None, chip: FilePath | Chip | None = None
) -> list[Collective]:
    """Each collective once, with a warning for each caveat.

    `mesh` is a dict, a string or JAX's `Mesh`. It names the axes, major first, if the module has lost their names.
    With `axis`, only those that cross it, and it raises `HloError` where that cannot be told, so that no test passes
    wrongly. For a chip of another backend than the dump's, they are the forecast, and have no `cause`.
    """
    document = _document(module, mesh, chip)
    index, given = document.index, document.load_options.mesh
    traffic = expected_traffic(index, given) if index.compiled else document.traffic
    found = traffic.collectives
    if axis is not None:
        found, uncertainty = Spending(index, given).crossing("all", axis)
        if uncertainty:
            raise HloError(uncertainty)
    _warn(traffic_caveats(index, traffic))
    with collector_paused():
        results = Results(one if one.op else explained(index, one, given) for one in found)
    return results if axis is not None else shown_list(results, partial(_collectives_view, document), document)


@checked
def channels(module: Module) -> list[Channel]:
    """Each channel id in use, in ascending order."""
    document = document_of(module)
    return shown_list(channels_of(document.index), partial(channels_report, document), document)


@checked
def donation_audit(module: Module) -> list[donation.Input]:
    """Returns each input array, with whether it is donated and which output could take its memory.

    That an output fits is only a hint, since only the caller knows whether it still needs the input.
    """
    document = document_of(module)
    return shown_list(donation.donation_audit(module), partial(aliases_report, document), document)


@checked
def cost(module: Module, *, chip: FilePath | Chip | None = None, mesh: AnyMesh | None = None) -> Cost:
    """The flops and bytes of one run and, with a chip's name or file, its predicted and its least time.

    Warns of each of its `caveats`. Raises `HloError` if the module has errors.
    """
    document = _document(module, mesh, chip)
    found = document.cost
    _warn(found.caveats)
    return shown(found, partial(cost_report, document), document)


@checked
def summary(
    source: object,
    *,
    chip: FilePath | Chip | None = None,
    mesh: AnyMesh | None = None,
    module: str | int | None = None,
    stage: str | int | None = None,
    trace: FilePath | None = None,
) -> Summary:
    """Returns what a module is, with the top of its outline and its advice, for anything that `load` takes."""
    document = _document(load(source, module=module, stage=stage, trace=trace), mesh, chip)
    return Summary(document, summary_report(document))


@checked
def graph(
    source: object,
    *,
    overview: bool = False,
    scope: str | None = None,
    computation: str | None = None,
    around: str | None = None,
    depth: int | None = None,
    between: Sequence[str] | None = None,
    expand: Iterable[str] = (),
    device_graph: bool = False,
    device: int | None = None,
    lanes: bool = False,
    max_nodes: int | None = None,
    devices: int | None = None,
    chip: FilePath | Chip | None = None,
    mesh: AnyMesh | None = None,
    module: str | int | None = None,
    stage: str | int | None = None,
    trace: FilePath | None = None,
) -> Graph:
    """Returns a picture of anything that `load` takes. The options are those of the `graph` command."""
    from inspector.views.picture_choice import PictureChoice

    if between is not None and len(between := _names(between)) != 2:
        raise HloError("`between` takes the names of two instructions")
    if min(depth or 0, device or 0) < 0 or (max_nodes is not None and max_nodes < 1):
        raise HloError("`depth` and `device` count from 0, and `max_nodes` from 1")
    choice = PictureChoice(
        overview=overview,
        scope=scope,
        computation=computation,
        around=around,
        depth=depth,
        between=between,
        expand=_names(expand),
        device_graph=device_graph,
        device=device,
        lanes=lanes,
        max_nodes=max_nodes,
    )
    if choice.conflict:
        raise HloError(re.sub(r"--([\w-]+)", lambda flag: f"`{flag[1].replace('-', '_')}`", choice.conflict))
    loaded = load(source, module=module, stage=stage, trace=trace)
    document = _document(loaded, mesh, chip, Options(devices=_device_count(devices)), choice.is_about_text)
    return Graph(document, choice.picture_of([document]))


@checked
def timeline(
    source: object,
    *,
    scope: str | None = None,
    chip: FilePath | Chip | None = None,
    mesh: AnyMesh | None = None,
    module: str | int | None = None,
    stage: str | int | None = None,
    trace: FilePath | None = None,
) -> Timeline:
    """Returns one device's step as events on lanes, for anything that `load` takes: measured, or else predicted.

    Warns of what qualifies the times. Raises `HloError` if the module has errors, or has neither chip nor profile.
    """
    document = _document(load(source, module=module, stage=stage, trace=trace), mesh, chip)
    document.require_valid("The timeline")
    found = Timeline(document, None if scope is None else document.outline.find(scope))
    _warn(timeline_caveats(document))
    return found


@checked
def report(
    source: object,
    *,
    against: object = None,
    python: bool = False,
    chip: FilePath | Chip | None = None,
    mesh: AnyMesh | None = None,
    module: str | int | None = None,
    stage: str | int | None = None,
    trace: FilePath | None = None,
) -> HtmlReport:
    """Returns the HTML report of anything that `load` takes. It leads with what changed since `against`, if given.

    It has no full paths, and quotes lines of Python files only with `python=True`.
    """
    document = _document(load(source, module=module, stage=stage, trace=trace), mesh, chip)
    old = None
    if against is not None:
        has_stages = not isinstance(against, Module)
        old = _document(load(against, module=module, stage=stage if has_stages else None), mesh, chip)
    found = HtmlReport(document, old, python)
    _warn(found.caveats)
    return found


@checked
def advise(
    module: Module,
    *,
    chip: FilePath | Chip | None = None,
    mesh: AnyMesh | None = None,
    ignore: Iterable[str] = (),
    with_minor: bool = False,
) -> list[Advice]:
    """Returns what to change, largest saving first. `with_minor` adds what saves under 2%.

    Warns of rules that could not run, and of what qualifies the figures. Raises `HloError` if the module has errors.
    """
    document = _document(module, mesh, chip, Options(ignore=rule_names(_names(ignore))))
    found = document.all_advice if with_minor else document.advice
    _warn(advice_caveats(document))
    return shown_list(found, partial(advice_report, document, with_minor=with_minor), document)


def _budget_from(budget: FilePath | Mapping[str, object]) -> Budget:
    if not isinstance(budget, Mapping):
        return read_budget(os.fspath(budget))
    try:
        return budget_of_table(budget)
    except HloError as error:
        raise HloError(f"in the budget, {error}") from None


def _failure_lines(diagnostic: Diagnostic) -> Iterator[str]:
    yield diagnostic.message
    spenders = {related.start.line: f"{related.instruction}: {related.message}" for related in diagnostic.related}
    if diagnostic.instruction:
        spenders = {diagnostic.line: diagnostic.instruction} | spenders
    yield from (f"  line {line}, {spender}" for line, spender in spenders.items())


@checked
def assert_budget(module: Module, budget: FilePath | Mapping[str, object]) -> None:
    """Raises `AssertionError`, naming what spends most, if the module breaks a limit or one cannot be checked.

    `budget` is a file, or a dict with a file's keys. Raises `HloError` if it is not a valid budget.
    """
    __tracebackhide__ = True  # pytest then shows the caller's line
    diagnostics = _diagnostics(module, Options(budget=_budget_from(budget)))
    if errors := [one for one in diagnostics if one.severity is Severity.ERROR]:
        raise AssertionError("\n".join(line for error in errors for line in _failure_lines(error)))


@checked
def memory(module: Module, *, chip: FilePath | Chip | None = None) -> MemoryEstimate:
    """The peak of live bytes on one device, for each memory space.

    Warns of each of its `caveats`. Raises `HloError` if the module has errors.
    """
    document = _document(module, chip=chip)
    found = described_memory(document.require_valid("The memory estimate"))
    _warn(found.caveats)
    found = replace(found, spaces=list(map(with_tables, found.spaces)))
    return shown(found, partial(memory_report, document), document)


@checked
def shardings(module: Module, *, shapes: Literal["global", "local"] | None = None) -> list[ArraySharding]:
    """Each annotated array. `shapes` says whether the printed shapes are of whole arrays or of one device's part."""
    document = document_of(module).with_options(LoadOptions(shapes=shapes))
    arrays = Results(array for _, array in document.sharded_arrays)
    # With none, the report would show those of the first stage.
    return shown_list(arrays, partial(shardings_report, document), document) if arrays else arrays


@checked
def assign_tasks(
    module: Module, *, max_parallelism: int = cpu_tasks.MAX_PARALLELISM, host_cores: int = cpu_tasks.HOST_CORES
) -> list[cpu_tasks.Assignment]:
    """How XLA's CPU backend would split each instruction. Raises `HloError` if the module has errors."""
    document = document_of(module)
    found = cpu_tasks.assign_tasks(document.require_valid("Task assignment"), max_parallelism, host_cores)
    return shown_list(found, partial(tasks_report, document, max_parallelism, host_cores), document)


def _diff_view(old: Document, new: Document, found: Diff) -> Report:
    digest = diff_digest(old, new, found)
    return digest.below[0]._replace(entries=digest.entries)


@checked
def diff(old: Module, new: Module) -> Diff:
    """What differs in structure. It is false if nothing does."""
    before, after = document_of(old), document_of(new)
    found = diff_of(before.index, after.index)
    return shown(found, partial(_diff_view, before, after, found), after, before)


@checked
def extract(module: Module, instruction: str, *, depth: int = 1, strip_metadata: bool = False) -> Module:
    """A small module with that instruction, its operands to `depth`, and parameters in place of the rest."""
    if depth < 0:
        raise HloError(f"a depth cannot be {depth}")
    text, note = extract_around(document_of(module).index, module.find(instruction), depth, strip_metadata)
    _warn([note])
    return parse(text)


@checked
def outline(module: Module, *, chip: FilePath | Chip | None = None, mesh: AnyMesh | None = None) -> Outline:
    """The model as a tree, with each part's figures.

    `find("layers/mlp")` on the result gives one part, and `root.walk()` gives them all.
    Warns of each of its `caveats`. Raises `HloError` if the module has errors.
    """
    document = _document(module, mesh, chip)
    found = document.outline
    _warn(found.caveats)
    return shown(found, partial(outline_report, document), document)


@checked
def partition_module(module: Module, devices: int | None = None) -> Partitioned:
    """A module with a computation for each device. Raises `HloError` with the reason if it cannot be made."""
    document = _document(module, options=Options(devices=_device_count(devices)))
    return shown(document.partitioned, partial(partition_report, document.partitioned), document)


@checked
def what_if(
    source: object,
    *,
    chip: FilePath | Chip | None = None,
    mesh: Mapping[str, int] | None = None,
    order: Iterable[str] = (),
    shard: Mapping[str, object] | None = None,
    constrain: Mapping[str, object] | None = None,
    drop_constraint: Iterable[str] = (),
    donate: Iterable[str] = (),
    resize: Mapping[int, int] | Mapping[str, int] | None = None,
    checkpoint: Iterable[str] = (),
) -> WhatIf:
    """Predicts a step before and after a change, for anything that `load` takes, without compiling.

    Raises `HloError` with the cause if the change cannot work. The result's `caveats` say how far to trust it.
    """
    change = change_from(mesh, order, shard, constrain, drop_constraint, donate, resize, checkpoint)
    document = _document(load(source), chip=chip)
    found = compared(predictor_of(document), change)
    name = document.chip.name if document.chip else None
    return shown(found, partial(what_if_report, found, name, all_rows=True), document)


@checked
def plan(
    source: object,
    *,
    chip: FilePath | Chip | None = None,
    devices: int | None = None,
    resize: Mapping[int, int] | Mapping[str, int] | None = None,
    largest: int | str | None = None,
    top: int = 3,
) -> Plans:
    """Searches for the fastest meshes and shardings that fit, for anything that `load` takes, without compiling.

    Raises `HloError` with the cause if no plan can work.
    """
    if top < 1:
        raise HloError(f"the best {top} plans cannot be listed")
    document, size = _document(load(source), chip=chip), _as_text(largest)
    found = best_plans(predictor_of(document), _device_count(devices), change_from(resize=resize).resize, size, top)
    assert document.chip  # without one there is no plan
    return shown(found, partial(plan_report, found, document.chip.name, size, all_rows=True), document)
