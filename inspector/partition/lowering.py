"""Takes the steps of a flat module one at a time, and gives each device its part."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from inspector.analysis.graph.module_index import ModuleIndex
from inspector.analysis.sharding.dim_mapping import Links, links_of
from inspector.analysis.sharding.dim_sharding import dim_shardings_of
from inspector.analysis.sharding.inlined_graph import Step, Tree, Value, values_in
from inspector.analysis.sharding.side_effects import with_side_effects
from inspector.ir.module import Instruction, Site
from inspector.ir.opcodes import OPCODES
from inspector.ir.shape import ArrayShape, TupleShape, ceil_div
from inspector.ir.sharding import Placement
from inspector.partition.boxes import IndexRanges, Interval, is_empty, sizes, volume, whole, with_interval
from inspector.partition.exchange import Exchange, Purpose, TilePlacement
from inspector.partition.op_rules import Job, carried_attributes, compute
from inspector.partition.partial_sums import SplitSum, split_sum
from inspector.partition.text_builder import ComputationBuilder, Local
from inspector.text.printer import literal_text


class Fallback(NamedTuple):
    site: Site
    reason: str
    bytes: int  # that it moves


def _whole_ranges(value: Value) -> IndexRanges:
    return whole(value.shape.dims) if isinstance(value.shape, ArrayShape) else ()


def tiles_of(value: Value, devices: int) -> list[tuple[int, IndexRanges]]:
    """Each device that holds any of the value, with its tile."""
    assert value.sharding
    shape = value.shape
    if not isinstance(shape, ArrayShape):
        if value.sharding.placement is Placement.MAXIMAL:
            return [(value.sharding.unique_device(), ())]
        return [(device, ()) for device in range(devices)]
    slices = ((tile.device, tuple(zip(tile.offset, tile.limit))) for tile in value.sharding.tiles(shape, devices))
    return sorted((device, ranges) for device, ranges in slices if not is_empty(ranges))


class Lowering:
    def __init__(self, index: ModuleIndex, entry: ComputationBuilder, exchange: Exchange) -> None:
        self._module = index.module
        self._entry = entry
        self._exchange = exchange
        self._programs = exchange.programs
        self._on_one_device = with_side_effects(index)
        self._last: dict[tuple[Instruction, int], Local] = {}
        self.placements: dict[Value, TilePlacement] = {}
        self.fallbacks: list[Fallback] = []

    def _tiles(self, value: Value) -> list[tuple[int, IndexRanges]]:
        return tiles_of(value, len(self._programs))

    def runs_on_one_device(self, step: Step) -> bool:
        return step.site.instruction in self._on_one_device and step.kind in OPCODES

    def lower(self, step: Step) -> None:
        for value in values_in(step.result):
            self.placements[value] = TilePlacement(value.shape, step)
        links = None if self.runs_on_one_device(step) else links_of(step)
        moved_before = len(self._exchange.transfers)
        reason = ""
        if step.kind == "parameter":
            self._parameter(step)
        elif not links or not isinstance(step.result, Value):
            reason = self._whole(step)
        elif split := split_sum(self._module, step, links, len(self._programs)):
            self._split(step, step.result, links, split)
        else:
            reason = self._tiled(step, step.result, links)
        values = values_in((step.operands, () if step.kind == "constant" else step.result))
        if reason and any(value.sharding and not value.sharding.is_tile_maximal for value in values):
            moved = sum(transfer.bytes for transfer in self._exchange.transfers[moved_before:])
            self.fallbacks.append(Fallback(site=step.site, reason=reason, bytes=moved))

    def _parameter(self, step: Step) -> None:
        inst = step.site.instruction
        entry = self._entry
        attributes = carried_attributes(inst)
        parameter = entry.add(inst.name, inst.shape, "parameter", inst.literal, attributes)
        for value, given in self._unpacked(entry, step.result, parameter):
            parts: dict[IndexRanges, Local] = {}
            for device, ranges in self._tiles(value):
                parts[ranges] = parts.get(ranges) or entry.part(given, _whole_ranges(value), ranges)
                self.placements[value].hold(
                    device, ranges, self._programs[device].parameter(inst.name, parts[ranges], attributes)
                )

    def _unpacked(self, program: ComputationBuilder, tree: Tree, local: Local) -> Iterator[tuple[Value, Local]]:
        if isinstance(tree, Value):
            yield tree, local
        else:
            for position, element in enumerate(tree):
                yield from self._unpacked(program, element, program.element(local, position))

    def _whole(self, step: Step) -> str:
        """Each device that holds any of the result gathers the operands and computes all of it. Returns why."""
        inst = step.site.instruction
        tiles = {value: dict(self._tiles(value)) for value in values_in(step.result)}
        devices = sorted({device for held in tiles.values() for device in held})
        if is_pinned := inst in self._on_one_device:
            handles = (
                self.placements[value] for value in values_in(step.operands) if isinstance(value.shape, TupleShape)
            )
            devices = [next((min(handle.at_hand) for handle in handles), min(devices, default=0))]

        def gathered(tree: Tree, device: int) -> Local:
            if isinstance(tree, Value):
                return self._exchange.fetch(self.placements[tree], _whole_ranges(tree), device, step, Purpose.GATHER)
            return self._programs[device].tuple([gathered(element, device) for element in tree])

        for device in devices:
            program = self._programs[device]
            operands = [gathered(tree, device) for tree in step.operands]
            if inst.opcode == "bitcast":  # what it gives depends on the layout, which joining tiles has lost
                operands = [program.laid_out(operands[0], inst.operands[0].shape)]
            earlier = [f"%{self._last[p, device].name}" for p in inst.control_predecessors if (p, device) in self._last]
            attributes = carried_attributes(
                inst, {"control-predecessors": f"{{{', '.join(earlier)}}}"} if earlier else {}
            )
            local = self._last[inst, device] = program.add(
                inst.name, inst.shape, inst.opcode, literal_text(inst) or operands, attributes
            )
            for value, part in self._unpacked(program, step.result, local):
                if is_pinned:
                    self.placements[value].hold(device, _whole_ranges(value), part)
                elif (ranges := tiles[value].get(device)) is not None:
                    self.placements[value].hold(device, ranges, program.part(part, _whole_ranges(value), ranges))
        if not is_pinned:
            return f"there is no rule for this {inst.opcode}"
        for value in tiles:
            if isinstance(value.shape, ArrayShape):
                self._deliver(step, value, self.placements[value], Purpose.RESHARD)
        return "it has a side effect, and runs on one device"

    def _deliver(self, step: Step, value: Value, computed: TilePlacement, purpose: Purpose) -> None:
        self.placements[value] = TilePlacement(value.shape, step)
        for device, ranges in self._tiles(value):
            self.placements[value].hold(device, ranges, self._exchange.fetch(computed, ranges, device, step, purpose))

    def _fetcher(
        self, step: Step, device: int, first_purpose: Purpose, purpose: Purpose
    ) -> Callable[[int, IndexRanges], Local]:
        placements = [self.placements[value] for value in values_in(step.operands)]
        return lambda n, ranges: self._exchange.fetch(
            placements[n], ranges, device, step, purpose if n else first_purpose
        )

    def _is_sharded_alike(self, step: Step, result: Value, links: Links) -> bool:
        """Whether the first operand's tiles lie as the result's do, so that only their edges have to move."""
        source = next(values_in(step.operands))
        assert source.sharding and result.sharding
        given, made = (
            dim_shardings_of(sharding, len(self._programs)) for sharding in (source.sharding, result.sharding)
        )
        if not given or not made:
            return False
        return all(
            dim_sharding == (made[label] if isinstance(label, int) else None)
            for dim_sharding, label in zip(given, links.operands[0])
        )

    def _tiled(self, step: Step, result: Value, links: Links) -> str:
        """Each device computes its own tile. Returns why an operand had to be gathered, if one was."""
        full = _whole_ranges(result)
        tiles = self._tiles(result)
        widened = {
            ranges: tuple(all_ if label is None else own for own, all_, label in zip(ranges, full, links.result))
            for _, ranges in tiles
        }
        unlinked = [
            axis for axis in range(len(full)) if any(ranges[axis] != wide[axis] for ranges, wide in widened.items())
        ]
        reason = f"there is no rule for sharding dimension {unlinked[0]} of this {step.kind}" if unlinked else ""
        if step.kind == "reduce" and (source := next(values_in(step.operands)).sharding):
            is_sharded = any(
                count > 1 and isinstance(label, str) for count, label in zip(source.counts, links.operands[0])
            )
            reason = "its reducer is not one whose partial results can be combined" if is_sharded else ""
        purpose = Purpose.GATHER if reason else Purpose.RESHARD
        has_halo = step.kind in ("convolution", "reduce-window") and self._is_sharded_alike(step, result, links)
        for device, ranges in tiles:
            program = self._programs[device]
            fetch = self._fetcher(step, device, Purpose.HALO if has_halo else purpose, purpose)
            local = compute(
                Job(step=step, links=links, ranges=widened[ranges], program=program, fetch=fetch, summed={})
            )
            self.placements[result].hold(device, ranges, program.part(local, widened[ranges], ranges))
        return reason

    def _split(self, step: Step, result: Value, links: Links, split: SplitSum) -> None:
        parts: dict[tuple[Interval, ...], TilePlacement] = {}
        for device, program in enumerate(self._programs):
            ranges, summed = split.work(len(links.result), device)
            if is_empty((*ranges, *summed.values())):
                continue
            fetch = self._fetcher(step, device, Purpose.RESHARD, Purpose.RESHARD)
            job = Job(step=step, links=links, ranges=ranges, program=program, fetch=fetch, summed=summed)
            if step.kind == "reduce" and split.neutral is not None and any(low for low, _ in summed.values()):
                local = job.compute(
                    [fetch(0, job.linked_ranges(0)), program.scalar(job.operands[1].element, split.neutral)]
                )
            else:
                local = compute(job)
            parts.setdefault(tuple(summed.values()), TilePlacement(result.shape, step)).hold(device, ranges, local)
        tiles = self._tiles(result)
        if len(parts) > 2:
            tiles = _shared_out(tiles)
        summed_up = TilePlacement(result.shape, step)
        for device, ranges in tiles:
            program = self._programs[device]
            total, *others = (
                self._exchange.fetch(parts[key], ranges, device, step, Purpose.PARTIAL_SUM) for key in sorted(parts)
            )
            for other in others:
                total = program.add("combined", total.shape, split.combiner, [total, other])
            summed_up.hold(device, ranges, total)
        self._deliver(step, result, summed_up, Purpose.PARTIAL_SUM)


def _shared_out(tiles: list[tuple[int, IndexRanges]]) -> list[tuple[int, IndexRanges]]:
    """The holders of a tile each combine a slice of it and then swap those, as a ring all-reduce does."""
    holders: dict[IndexRanges, list[int]] = {}
    for device, ranges in tiles:
        holders.setdefault(ranges, []).append(device)
    largest = sizes(max(holders, key=volume, default=()))
    if not largest:
        return tiles[:1]
    axis = largest.index(max(largest))
    shares = []
    for ranges, devices in holders.items():
        low, high = ranges[axis]
        share = ceil_div(largest[axis], len(devices))
        intervals: list[Interval] = [(start, min(high, start + share)) for start in range(low, high, share)]
        shares += [(device, with_interval(ranges, axis, interval)) for device, interval in zip(devices, intervals)]
    return shares
