"""Takes the steps of a flat module one at a time, and gives each device its part."""

from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import NamedTuple

from inspector.analysis.graph.module_index import ModuleIndex
from inspector.analysis.sharding.dim_mapping import Links, links_of
from inspector.analysis.sharding.dim_sharding import cuts_of
from inspector.analysis.sharding.inlined_graph import Step, Tree, Value, values_in
from inspector.ir.module import Instruction, Site
from inspector.ir.opcodes import OPCODES, START_OF, Family
from inspector.ir.shape import ArrayShape, TupleShape, ceil_div
from inspector.ir.sharding import Placement
from inspector.partition.boxes import Box, Interval, is_empty, sizes, volume, whole, with_interval
from inspector.partition.exchange import Exchange, Purpose, TilePlacement
from inspector.partition.op_rules import Job, carried_attributes, compute
from inspector.partition.partial_sums import SplitSum, split_sum
from inspector.partition.text_builder import ComputationBuilder, Local
from inspector.text.printer import literal_text

_STATEFUL = frozenset({"rng", "rng-get-and-update-state", "after-all", "add-dependency"})


class Fallback(NamedTuple):
    site: Site
    reason: str
    bytes: int  # that it moves


def _whole_box(value: Value) -> Box:
    return whole(value.shape.dims) if isinstance(value.shape, ArrayShape) else ()


def _has_side_effect(inst: Instruction) -> bool:
    row = OPCODES.get(inst.opcode)
    is_async = inst.opcode in START_OF or inst.opcode.endswith(("-start", "-update", "-done"))
    return (
        inst.opcode in _STATEFUL
        or is_async
        or (row and row.family) is Family.COMMUNICATION
        or bool(inst.attributes.get("custom_call_has_side_effect"))
    )


class Lowering:
    def __init__(self, index: ModuleIndex, entry: ComputationBuilder, exchange: Exchange) -> None:
        self._module, self._entry, self._exchange, self._programs = index.module, entry, exchange, exchange.programs
        self._on_one_device = index.transitive_callers(inst for inst in index.parent if _has_side_effect(inst))
        self._last: dict[tuple[Instruction, int], Local] = {}
        self.spreads: dict[Value, TilePlacement] = {}
        self.fallbacks: list[Fallback] = []

    def _tiles(self, value: Value) -> list[tuple[int, Box]]:
        assert value.sharding
        shape = value.shape if isinstance(value.shape, ArrayShape) else None
        if shape is None:
            maximal = value.sharding.placement is Placement.MAXIMAL
            return [
                (device, ()) for device in ([value.sharding.unique_device()] if maximal else range(len(self._programs)))
            ]
        boxes = (
            (tile.device, tuple(zip(tile.offset, tile.limit)))
            for tile in value.sharding.tiles(shape, len(self._programs))
        )
        return sorted((device, box) for device, box in boxes if not is_empty(box))

    def lower(self, step: Step) -> None:
        for value in values_in(step.result):
            self.spreads[value] = TilePlacement(value.shape, step)
        links = None if step.site.instruction in self._on_one_device and step.kind in OPCODES else links_of(step)
        moved_before, reason = len(self._exchange.transfers), ""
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
            self.fallbacks.append(
                Fallback(step.site, reason, sum(t.bytes for t in self._exchange.transfers[moved_before:]))
            )

    def _parameter(self, step: Step) -> None:
        inst, entry = step.site.instruction, self._entry
        attributes = carried_attributes(inst)
        for value, given in self._unpacked(
            entry, step.result, entry.add(inst.name, inst.shape, "parameter", inst.literal, attributes)
        ):
            parts: dict[Box, Local] = {}
            for device, box in self._tiles(value):
                parts[box] = parts.get(box) or entry.part(given, _whole_box(value), box)
                self.spreads[value].hold(
                    device, box, self._programs[device].parameter(inst.name, parts[box], attributes)
                )

    def _unpacked(self, program: ComputationBuilder, tree: Tree, local: Local) -> Iterator[tuple[Value, Local]]:
        if isinstance(tree, Value):
            yield tree, local
        else:
            for position, element in enumerate(tree):
                yield from self._unpacked(program, element, program.element(local, position))

    def _whole(self, step: Step) -> str:
        """Each device that holds any of the result gathers the operands and computes all of it."""
        inst = step.site.instruction
        tiles = {value: dict(self._tiles(value)) for value in values_in(step.result)}
        devices = sorted({device for held in tiles.values() for device in held})
        if is_pinned := inst in self._on_one_device:
            handles = (self.spreads[value] for value in values_in(step.operands) if isinstance(value.shape, TupleShape))
            devices = [next((min(handle.at_hand) for handle in handles), min(devices, default=0))]

        def gathered(tree: Tree, device: int) -> Local:
            if isinstance(tree, Value):
                return self._exchange.fetch(self.spreads[tree], _whole_box(tree), device, step, Purpose.GATHER)
            return self._programs[device].tuple([gathered(element, device) for element in tree])

        for device in devices:
            program, operands = self._programs[device], [gathered(tree, device) for tree in step.operands]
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
                    self.spreads[value].hold(device, _whole_box(value), part)
                elif (box := tiles[value].get(device)) is not None:
                    self.spreads[value].hold(device, box, program.part(part, _whole_box(value), box))
        for value in tiles if is_pinned else ():
            if isinstance(value.shape, ArrayShape):
                self._deliver(step, value, self.spreads[value], Purpose.RESHARD)
        return (
            "it has a side effect, and runs on one device" if is_pinned else f"there is no rule for this {inst.opcode}"
        )

    def _deliver(self, step: Step, value: Value, computed: TilePlacement, purpose: Purpose) -> None:
        self.spreads[value] = TilePlacement(value.shape, step)
        for device, box in self._tiles(value):
            self.spreads[value].hold(device, box, self._exchange.fetch(computed, box, device, step, purpose))

    def _fetcher(
        self, step: Step, device: int, first_purpose: Purpose, purpose: Purpose
    ) -> Callable[[int, Box], Local]:
        spreads = [self.spreads[value] for value in values_in(step.operands)]
        return lambda n, box: self._exchange.fetch(spreads[n], box, device, step, purpose if n else first_purpose)

    def _is_cut_alike(self, step: Step, result: Value, links: Links) -> bool:
        """Whether the first operand's tiles lie as the result's do, so that only their edges have to move."""
        source = next(values_in(step.operands))
        assert source.sharding and result.sharding
        given, made = (cuts_of(sharding, len(self._programs)) for sharding in (source.sharding, result.sharding))
        return bool(given and made) and all(
            cut == (made[label] if made and isinstance(label, int) else None)
            for cut, label in zip(given or (), links.operands[0])
        )

    def _tiled(self, step: Step, result: Value, links: Links) -> str:
        full, tiles = _whole_box(result), self._tiles(result)
        widened = {
            box: tuple(all_ if label is None else own for own, all_, label in zip(box, full, links.result))
            for _, box in tiles
        }
        unlinked = [axis for axis in range(len(full)) if any(box[axis] != wide[axis] for box, wide in widened.items())]
        reason = f"there is no rule for cutting dimension {unlinked[0]} of this {step.kind}" if unlinked else ""
        if step.kind == "reduce" and (source := next(values_in(step.operands)).sharding):
            is_cut = any(count > 1 and isinstance(label, str) for count, label in zip(source.counts, links.operands[0]))
            reason = "its reducer is not one whose partial results can be combined" * is_cut
        purpose = Purpose.GATHER if reason else Purpose.RESHARD
        has_halo = step.kind in ("convolution", "reduce-window") and self._is_cut_alike(step, result, links)
        for device, box in tiles:
            program, fetch = (
                self._programs[device],
                self._fetcher(step, device, Purpose.HALO if has_halo else purpose, purpose),
            )
            local = compute(Job(step, links, widened[box], program, fetch, {}))
            self.spreads[result].hold(device, box, program.part(local, widened[box], box))
        return reason

    def _split(self, step: Step, result: Value, links: Links, split: SplitSum) -> None:
        parts: dict[Hashable, TilePlacement] = {}
        for device, program in enumerate(self._programs):
            box, summed = split.work(len(links.result), device)
            if is_empty((*box, *summed.values())):
                continue
            fetch = self._fetcher(step, device, Purpose.RESHARD, Purpose.RESHARD)
            job = Job(step, links, box, program, fetch, summed)
            if step.kind == "reduce" and split.neutral is not None and any(low for low, _ in summed.values()):
                local = job.compute(
                    [fetch(0, job.linked_box(0)), program.scalar(job.operands[1].element, split.neutral)]
                )
            else:
                local = compute(job)
            parts.setdefault(tuple(summed.values()), TilePlacement(result.shape, step)).hold(device, box, local)
        tiles, summed_up = self._tiles(result), TilePlacement(result.shape, step)
        for device, box in _shared_out(tiles) if len(parts) > 2 else tiles:
            program, fetch = (
                self._programs[device],
                partial(self._exchange.fetch, box=box, device=device, consumer=step, purpose=Purpose.PARTIAL_SUM),
            )
            total, *others = (fetch(parts[key]) for key in sorted(parts))  # type: ignore[type-var]
            for other in others:
                total = program.add("combined", total.shape, split.combiner, [total, other])
            summed_up.hold(device, box, total)
        self._deliver(step, result, summed_up, Purpose.PARTIAL_SUM)


def _shared_out(tiles: list[tuple[int, Box]]) -> list[tuple[int, Box]]:
    """The holders of a tile each combine a slice of it and then swap those, as a ring all-reduce does."""
    holders: dict[Box, list[int]] = {}
    for device, box in tiles:
        holders.setdefault(box, []).append(device)
    largest = sizes(max(holders, key=volume, default=()))
    if not largest:
        return tiles[:1]
    axis, shares = largest.index(max(largest)), []
    for box, devices in holders.items():
        (low, high), share = box[axis], ceil_div(largest[axis], len(devices))
        intervals: list[Interval] = [(start, min(high, start + share)) for start in range(low, high, share)]
        shares += [(device, with_interval(box, axis, interval)) for device, interval in zip(devices, intervals)]
    return shares
