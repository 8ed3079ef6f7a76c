"""The least time that a program can take on a chip. Every figure is a lower bound, and one device's."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from typing import NamedTuple

from inspector.analysis.collectives.collectives import Collective, Traffic, traffic_of
from inspector.analysis.collectives.forecast import device_traffic
from inspector.analysis.cost.chip import Chip
from inspector.analysis.cost.network import LinkSeconds, network_of
from inspector.analysis.cost.op_work import OpWork
from inspector.index.module_index import ModuleIndex
from inspector.ir.module import Instruction
from inspector.program.matmuls import Matmul
from inspector.program.ops import Op


class Resource(StrEnum):
    """What can bound an instruction's time."""

    COMPUTE = "compute"
    MEMORY = "memory"
    NETWORK = "network"


@dataclass(frozen=True, slots=True)
class Seconds:
    """One device's times, of which the first three are lower bounds. None without a chip, or where nothing is known."""

    compute: float | None = None
    memory: float | None = None
    network: float | None = None
    measured: float | None = None  # what a step took in the profile
    predicted: float | None = None
    exposed: float | None = None  # the part of `predicted` that is spent waiting for transfers

    @property
    def bound_by(self) -> Resource | None:
        bound = self.bound
        if bound is None:
            return None
        if bound == self.compute:
            return Resource.COMPUTE
        return Resource.MEMORY if bound == self.memory else Resource.NETWORK

    @property
    def bound(self) -> float | None:
        """The largest of the three, or None exactly when `bound_by` is."""
        return max(self.compute or 0.0, self.memory or 0.0, self.network or 0.0) or None


class Bound(NamedTuple):
    """The least time of one run of an operation."""

    seconds: float
    resource: Resource | None  # None if it takes no time, or if the time of its collective is not known


class Roofline(NamedTuple):
    step: Seconds  # with everything overlapped
    by_op: dict[Op, Bound]


def _bound(compute: float, memory: float, network: float | None) -> Bound:
    seconds = Seconds(compute, memory, network)
    return Bound(seconds.bound or 0.0, None if network is None else seconds.bound_by)


def certain_runs(op: Op) -> int:
    """Returns the execution count, which is 0 inside a branch."""
    times, _, in_branch = op.call.runs
    return 0 if in_branch else times


def matmul_seconds(chip: Chip, matmul: Matmul) -> float | None:
    """Returns the time of one run, or None if the chip has no peak for its type."""
    peak = chip.flops_per_second(matmul.element, matmul.precision)
    return matmul.flops / peak if peak else None


def network_seconds(index: ModuleIndex, chip: Chip, traffic: Traffic, collectives: list[Collective]) -> float | None:
    """Returns the time of the busiest links over a step, or None if that of any of the collectives is not known."""
    network = network_of(index, chip, traffic.mesh.devices.size)
    timed = [(one, link) for one in collectives if (link := network.link_seconds(one))]
    return network.busiest_links_seconds(timed) if len(timed) == len(collectives) else None


def collective_seconds(index: ModuleIndex, chip: Chip, collective: Collective) -> float | None:
    """Returns its time over the whole step, or None if its size or a figure of the chip is not known."""
    traffic = device_traffic(index, None) if collective.op else traffic_of(index)
    seconds = network_of(index, chip, traffic.mesh.devices.size).link_seconds(collective)
    return None if seconds is None else max(seconds)


def _seconds_per_run(
    index: ModuleIndex, links: Iterable[tuple[Collective, LinkSeconds | None]]
) -> dict[Op | Instruction, float | None]:
    """Returns the times by operation for a forecast, and else by the collective or the fusion that holds it."""
    per_run: dict[Op | Instruction, float | None] = {}
    for collective, link in links:
        inst = collective.site.instruction
        while index.parent[inst] in index.fused:
            inst = index.callers(index.parent[inst])[0]
        key = collective.op or inst
        per_run[key] = max(max(link) / max(1, collective.runs.times), per_run.get(key) or 0.0) if link else None
    return per_run


def roofline(index: ModuleIndex, works: Iterable[OpWork], traffic: Traffic, chip: Chip) -> Roofline:
    """Returns the least times of a device's program, from its `work_by_op` and its traffic.

    A resource of which only a part is known has that part's time, which is still a lower bound.
    """
    network = network_of(index, chip, traffic.mesh.devices.size)
    links = [(one, network.link_seconds(one)) for one in traffic.collectives]
    sending = _seconds_per_run(index, links)
    bandwidth = chip.memory_bytes_per_second
    by_op, bound = {}, cache(_bound)
    all_compute = all_memory = 0.0
    lacks_a_peak = False
    for op, work, fused_bytes, _ in works:
        compute, memory = 0.0, fused_bytes / bandwidth if bandwidth else 0.0
        for matmul in work.matmuls:
            seconds = matmul_seconds(chip, matmul)
            lacks_a_peak |= seconds is None
            compute += seconds or 0.0
        by_op[op] = bound(compute, memory, sending.get(op, sending.get(op.inst, 0.0)))
        runs = certain_runs(op)
        all_compute += compute * runs
        all_memory += memory * runs
    timed = [(one, link) for one, link in links if link]
    busiest = network.busiest_links_seconds(timed)
    step = Seconds(
        compute=None if lacks_a_peak and not all_compute else all_compute,
        memory=all_memory if bandwidth else None,
        network=None if not busiest and (traffic.unread or len(timed) < len(links)) else busiest,
    )
    return Roofline(step, by_op)
