"""What qualifies the figures of a step's cost."""

from collections.abc import Iterator

from inspector.analysis.devices.backend import Backend, backend_of
from inspector.analysis.graph.module_index import ModuleIndex
from inspector.analysis.performance.chip import Chip
from inspector.analysis.step.cost import Cost
from inspector.analysis.step.executions import executions_of
from inspector.analysis.step.roofline import sharing_devices
from inspector.ir.formatting import listed, plural


def _unknown_loops(index: ModuleIndex) -> Iterator[str]:
    if any(not one.runs.known for one in executions_of(index)):
        yield "a loop of unknown length is counted once"


def work_caveats(index: ModuleIndex) -> Iterator[str]:
    """For a count of flops that is shown without the rest of the cost."""
    executions = executions_of(index)
    yield from _unknown_loops(index)
    if any(one.runs.in_branch for one in executions):
        yield "every branch of a conditional is counted as if it were taken"
    if unknown := list(dict.fromkeys(one.work.unknown for one in executions if one.work.unknown)):
        yield f"some flops are left out: {listed(unknown, 2)}"


def _missing_figures(cost: Cost, chip: Chip) -> Iterator[str]:
    if types := [name for name, total in cost.by_operand_type.items() if total.seconds is None]:
        yield f"{chip.name} has no peak for {listed(types)}, so the time of those matmuls is left out"
    if chip.memory_gb_per_second is None:
        yield f"{chip.name} has no figure for memory_gb_per_second"
    if cost.per_device and (axes := [axis.axes for axis in cost.by_axes if axis.seconds is None]):
        yield f"a size or a bandwidth is not known, so time is left out for {listed([f'({name})' for name in axes], 3)}"


def cost_caveats(index: ModuleIndex, cost: Cost) -> Iterator[str]:
    module = index.module
    if cost.chip and cost.chip.note:
        yield cost.chip.note
    if cost.chip and module.measured and module.measured.device.platform == "CPU":
        yield f"the profile was recorded on a CPU, so its times say little about the roofline of {cost.chip.name}"
    if not cost.per_device:
        caveat = "not partitioned yet: figures are of whole arrays"
        yield f"{caveat}, and times are divided by {plural(sharing_devices(index), 'device')}" if cost.chip else caveat
    if backend_of(index) is Backend.CPU:
        if module.source.text.find("bf16[", *module.span) >= 0:
            yield "compiled for the CPU, which fuses less and widens bf16: an accelerator may need half as much"
        elif cost.chip:
            yield "compiled for the CPU: an accelerator's compiler fuses more, and may move fewer bytes"
    yield from _unknown_loops(index)
    if cost.at_most:
        yield "flops and bytes count every branch as taken, and times count none"
    if cost.instructions and not any(one.phase for one in cost.instructions):
        yield "the module has no op_name metadata, so scopes and phases are not known"
    if cost.chip:
        yield from _missing_figures(cost, cost.chip)
