"""The functions of the API that give an analysis of a module."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Literal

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
from inspector.api.arguments import AnyMesh, document_of, document_with, name_list, warn
from inspector.base.argument_types import checked
from inspector.base.errors import HloError
from inspector.base.gc_policy import collector_paused
from inspector.display import Results, shown, shown_list, with_tables
from inspector.index.devices.sharded_arrays import ArraySharding
from inspector.ir.module import Module
from inspector.outputs import FilePath
from inspector.session.document import Document, LoadOptions
from inspector.verify.budget.usage import Spending
from inspector.verify.context import Options
from inspector.verify.engine import rule_names
from inspector.views.report import Report
from inspector.views.topics.advice import advice_caveats, advice_report
from inspector.views.topics.aliases import aliases_report
from inspector.views.topics.channels import channels_report
from inspector.views.topics.collectives import collectives_report
from inspector.views.topics.cost import cost_report
from inspector.views.topics.diff import diff_digest
from inspector.views.topics.memory import memory_report
from inspector.views.topics.outline import outline_report
from inspector.views.topics.shardings import shardings_report
from inspector.views.topics.tasks import tasks_report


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
    document = document_with(module, mesh, chip)
    index, given = document.index, document.load_options.mesh
    traffic = expected_traffic(index, given) if index.compiled else document.traffic
    found = traffic.collectives
    if axis is not None:
        found, uncertainty = Spending(index, given).crossing("all", axis)
        if uncertainty:
            raise HloError(uncertainty)
    warn(traffic_caveats(index, traffic))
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
    document = document_with(module, mesh, chip)
    found = document.cost
    warn(found.caveats)
    return shown(found, partial(cost_report, document), document)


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
    document = document_with(module, mesh, chip, Options(ignore=rule_names(name_list(ignore))))
    found = document.all_advice if with_minor else document.advice
    warn(advice_caveats(document))
    return shown_list(found, partial(advice_report, document, with_minor=with_minor), document)


@checked
def memory(module: Module, *, chip: FilePath | Chip | None = None) -> MemoryEstimate:
    """The peak of live bytes on one device, for each memory space.

    Warns of each of its `caveats`. Raises `HloError` if the module has errors.
    """
    document = document_with(module, chip=chip)
    found = described_memory(document.require_valid("The memory estimate"))
    warn(found.caveats)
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
def outline(module: Module, *, chip: FilePath | Chip | None = None, mesh: AnyMesh | None = None) -> Outline:
    """The model as a tree, with each part's figures.

    `find("layers/mlp")` on the result gives one part, and `root.walk()` gives them all.
    Warns of each of its `caveats`. Raises `HloError` if the module has errors.
    """
    document = document_with(module, mesh, chip)
    found = document.outline
    warn(found.caveats)
    return shown(found, partial(outline_report, document), document)
