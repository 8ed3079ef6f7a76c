"""How much of each thing that a budget can limit a module uses."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from inspector.analysis.communication.collectives import Collective, Traffic, total_of, traffic_of
from inspector.analysis.graph.module_index import ModuleIndex
from inspector.analysis.memory.donation import Donation, donation_audit
from inspector.analysis.memory.liveness import MemoryEstimate, memory_of
from inspector.analysis.sharding.annotations import awaits_partitioning
from inspector.ir.devices import Mesh
from inspector.ir.errors import HloError
from inspector.ir.module import Instruction
from inspector.verify.budget.file_format import EVERY_KIND, MEASURES, Budget, Limit

_USUAL_KINDS = ("all-gather", "all-reduce", "all-to-all", "collective-permute", "reduce-scatter")


class Spent(NamedTuple):
    amount: int
    shares: list[tuple[int, Instruction]]  # who spends it
    doubt: str = ""  # why it may be more


def _whole_axes(collective: Collective) -> set[str]:
    return {axis.partition(":(")[0] for axis in collective.axes or ()}


class Spending:
    """For a module without errors."""

    def __init__(self, index: ModuleIndex, mesh: Mesh | None) -> None:
        self._index, self._mesh = index, mesh

    @cached_property
    def _traffic(self) -> Traffic:
        return traffic_of(self._index, self._mesh)

    @cached_property
    def _memory(self) -> MemoryEstimate:
        return memory_of(self._index)

    def of(self, key: tuple[str, ...]) -> Spent:
        try:
            if key[0] == "collectives":
                return self._communicated(key[1], key[3] if len(key) > 3 else None, MEASURES[key[-1]])
            return self._held(int(key[2]) if len(key) > 2 else 0) if key[0] == "memory" else self._not_donated()
        except HloError as error:
            return Spent(0, [], str(error))

    def crossing(self, kind: str, axis: str | None) -> tuple[list[Collective], str]:
        """Those of a kind that cross an axis, and why there may be others."""
        of_kind = [c for c in self._traffic.collectives if kind in (EVERY_KIND, c.opcode)]
        counted, doubt = [c for c in of_kind if axis is None or axis in _whole_axes(c)], ""
        if awaits_partitioning(self._index.module):
            doubt = (
                "the module is not partitioned yet, so most of its collectives"
                " are still to come; check the compiled one"
            )
        elif (
            axis
            and (of_kind or self._traffic.is_named)
            and axis not in (known.name for known in self._traffic.mesh.axes)
        ):
            doubt = f"the mesh ({self._traffic.mesh}) has no axis {axis}; give the mesh with its names"
        elif axis and (irregular := next((c for c in of_kind if c.axes is None), None)):
            doubt = f"the groups of {irregular.instruction} are not those of any axes"
        return counted, doubt

    def _communicated(self, kind: str, axis: str | None, measure: str) -> Spent:
        counted, doubt = self.crossing(kind, axis)
        if not doubt and measure != "transfers" and total_of(counted).at_least:
            doubt = "a trip count or a size is unknown"
        shares = [(getattr(total_of([c]), measure), c.site.instruction) for c in counted]
        return Spent(sum(share for share, _ in shares), shares, doubt)

    def _held(self, number: int) -> Spent:
        live = [buffer for space in self._memory.spaces if space.space == number for buffer in space.live]
        shares = [(b.bytes, self._index.module.by_name[b.computation].by_name[b.instruction]) for b in live]
        if not self._memory.is_scheduled:
            return Spent(0, [], "the module has no schedule, so its peak is only a guess; check the compiled one")
        return Spent(
            sum(buffer.bytes for buffer in live), shares, "" if self._memory.is_complete else "a size is unknown"
        )

    def _not_donated(self) -> Spent:
        module = self._index.module
        missed = [
            (one.bytes or 0, module.entry.parameters[one.parameter])
            for one in donation_audit(module)
            if one.status is Donation.MISSED
        ]
        return Spent(sum(size for size, _ in missed), missed)

    def _keys(self) -> Iterator[tuple[str, ...]]:
        collectives, axes = self._traffic.collectives, self._traffic.mesh.axes if self._traffic.is_named else ()
        for kind in sorted({*_USUAL_KINDS, *(c.opcode for c in collectives)}):
            tables = [
                ("collectives", kind),
                *(
                    ("collectives", kind, "axes", axis.name)
                    for axis in axes
                    if any(c.opcode == kind for c in collectives)
                ),
            ]
            yield from ((*table, measure) for table in tables for measure in ("count", "bytes"))
        yield "memory", "peak_bytes"
        yield from (("memory", "spaces", str(space.space)) for space in self._memory.spaces[1:])
        yield "donation", "missed_bytes"

    def as_budget(self) -> tuple[Budget, list[str]]:
        """Exactly what is spent now, and the reasons for leaving out whatever could not be judged."""
        spent = {key: self.of(key) for key in self._keys()}
        limits = tuple(Limit(key, one.amount) for key, one in spent.items() if not one.doubt)
        doubts = list(dict.fromkeys(one.doubt for one in spent.values() if one.doubt))
        return Budget(limits, self._traffic.mesh if self._traffic.is_named else None), doubts
