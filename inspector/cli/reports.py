"""The commands that answer a question about one module."""

import os
from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from inspector.base.errors import HloError
from inspector.base.formatting import plural
from inspector.cli import options as shared
from inspector.cli.load import document_at, input_at
from inspector.cli.output import print_report, tell

if TYPE_CHECKING:
    from inspector.session.document import Document
    from inspector.views.report import Report

_LOADING_FLAGS = ("module", "stage", "profile", "devices", "mesh", "shapes", "chip", "trace", "ignore")
_report_options = shared.together(shared.path, shared.loading, shared.text_or_json, shared.all_rows)


def _reporting(build: Callable[..., "Report"]) -> click.Command:
    """Makes a command of a function that is given the document and its own options."""

    @wraps(build)
    def command(path: str, format_: str, all_: bool, **flags: Any) -> None:
        loading = {key: flags.pop(key) for key in _LOADING_FLAGS if key in flags}
        document = document_at(path, is_about_text="name" in flags, **loading)  # a name is of the compiled text
        print_report(build(document, **flags), format_, all_, document)

    return click.command()(_report_options(command))


def _refuse_unless_budget(path: str) -> None:
    """`summary --write-budget A B` is easily typed with a module in the budget's place."""
    from inspector.files.atomic_write import open_descriptor
    from inspector.verify.budget.file_format import read_budget

    if path.lower().endswith(".gz"):
        raise HloError(f"cannot write {path}: a budget is plain TOML, so give a name without .gz")
    if open_descriptor(path) is None and os.path.isfile(path) and os.path.getsize(path):
        try:
            read_budget(path)
        except HloError:
            raise HloError(f"cannot write {path}: it exists and is not a valid budget; remove it first") from None


@_reporting
@shared.together(shared.chip, shared.mesh, shared.trace)
@click.option(
    "--write-budget",
    type=shared.OUTPUT,
    metavar="FILE",
    help="Write a budget of exactly what this module uses. With --chip, it also limits the time.",
)
def summary(document: "Document", write_budget: str | None) -> "Report":
    """The main figures, the costliest parts and the top advice."""
    from inspector.views.topics.summary import summary_report

    if write_budget:
        from inspector.chips.chip_files import shipped_chips
        from inspector.files.atomic_write import write_whole
        from inspector.verify.budget.file_format import budget_text
        from inspector.verify.budget.usage import Spending

        _refuse_unless_budget(write_budget)
        chosen = document.load_options.chip
        named = chosen if chosen in shipped_chips().values() else None
        index = document.with_options(document.load_options._replace(chip=None)).require_valid("A budget")
        budget, doubts = Spending(index.compiled or index, document.mesh, named).as_budget()
        if chosen and not named:
            doubts.append("to limit the time, name the chip's file in the budget by hand")
        data = budget_text(budget).encode(errors="replace")  # TOML cannot hold a broken byte of an axis name
        write_whole(write_budget, data, keep=document.module.source.path)
        tell(f"wrote {plural(len(budget.limits), 'limit')} to {write_budget}")
        for doubt in doubts:
            tell(f"some limits are left out: {doubt}")
    return summary_report(document)


@_reporting
@click.argument("name")
@shared.together(shared.chip, shared.trace, shared.mesh)
def show(document: "Document", name: str) -> "Report":
    """Everything about one instruction.

    NAME may be written as name, %name or computation/name, here and in every other command.
    """
    from inspector.views.topics.instruction import show_report

    return show_report(document, document.module.find(name), shared.row_limit())


@_reporting
def channels(document: "Document") -> "Report":
    """Channel ids, the devices at each end, and the next free id."""
    from inspector.views.topics.channels import channels_report

    return channels_report(document)


@_reporting
def aliases(document: "Document") -> "Report":
    """Which inputs are donated, and which could be."""
    from inspector.views.topics.aliases import aliases_report

    return aliases_report(document)


@_reporting
@click.option("--instruction", metavar="NAME", help="Show the tiles of this instruction.")
@click.option("--device", type=shared.NUMBER, help="Show only what this device holds.")
@shared.together(shared.devices, shared.mesh, shared.shapes)
def shardings(document: "Document", instruction: str | None, device: int | None) -> "Report":
    """How arrays are laid out over devices."""
    from inspector.views.topics.shardings import device_report, shardings_report, tiles_report

    if instruction is not None:
        return tiles_report(document, document.module.find(instruction), device)
    return shardings_report(document) if device is None else device_report(document, device)


@_reporting
@click.argument("a")
@click.argument("b")
@click.option(
    "--channel-edges", is_flag=True, help="Also follow a send to its recv, and join all-reduces that share an id."
)
def reach(document: "Document", a: str, b: str, channel_edges: bool) -> "Report":
    """Whether instruction B depends on instruction A.

    It also says whether fusing the two would make a cycle.
    """
    from inspector.views.topics.reach import reach_report

    return reach_report(document, *document.module.find_together(a, b), channel_edges)


@_reporting
@click.option(
    "--max-parallelism", type=shared.COUNT, default=16, show_default=True, help="The most tasks for one instruction."
)
@click.option(
    "--host-cores", type=shared.COUNT, default=16, show_default=True, help="The cores of the machine that would run it."
)
def tasks(document: "Document", max_parallelism: int, host_cores: int) -> "Report":
    """How XLA's CPU backend would split instructions into tasks."""
    from inspector.views.topics.tasks import tasks_report

    return tasks_report(document, max_parallelism, host_cores)


@_reporting
@shared.together(shared.chip, shared.mesh)
def collectives(document: "Document") -> "Report":
    """What is sent, over which axes, and because of which line.

    Before partitioning, the collectives are a forecast. Alike ones share a row unless you give --all.
    """
    from inspector.views.topics.collectives import collectives_report

    return collectives_report(document, is_folded=not click.get_current_context().params["all_"])


@click.command()
@_report_options
@shared.together(shared.chip, shared.trace)
def memory(path: str, format_: str, all_: bool, **flags: Any) -> None:
    """Peak memory, and the buffers that are live at the peak.

    Under the plot, > marks the forward pass and < the backward pass. PATH may also hold an out-of-memory message.
    """
    from inspector.session.document import Document
    from inspector.views.topics.memory import memory_report

    opened = input_at(path, **flags)
    if isinstance(opened, Document):
        print_report(memory_report(opened), format_, all_, opened)
    else:
        from inspector.views.topics.out_of_memory import out_of_memory_report

        print_report(out_of_memory_report(opened), format_, all_)


@_reporting
@shared.together(shared.chip, shared.trace, shared.mesh)
def cost(document: "Document") -> "Report":
    """A step's flops and bytes, and its time on a chip.

    With a profile, it also lists the instructions that are furthest from their prediction. A part whose transfers are
    overlapped can exceed 100% of its roofline. On a CPU, a collective's measured time includes waiting for other
    threads.
    """
    from inspector.views.topics.cost import cost_report

    all_rows = click.get_current_context().params["all_"] or shared.row_limit() is not None
    return cost_report(document, all_rows, with_bound=True)


@_reporting
@shared.together(shared.chip, shared.trace, shared.mesh, shared.ignore)
def advise(document: "Document") -> "Report":
    """What to change to save time or memory, and on which line.

    The largest saving comes first, and --all adds what saves under 2%. Some rules need the module both before and after
    compiling, so give the whole dump folder.
    """
    from inspector.views.topics.advice import advice_report

    return advice_report(document, with_minor=click.get_current_context().params["all_"])
