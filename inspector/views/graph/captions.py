"""What the cards of boxes and clusters say, in the picture of the model and in that of the devices."""

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from os.path import commonprefix

from inspector.analysis.collectives.causes import CauseKind
from inspector.analysis.collectives.collectives import Collective, step_bytes, total_of
from inspector.analysis.collectives.forecast import kind_name
from inspector.analysis.memory.argument_names import dotted
from inspector.analysis.outline.items import Item
from inspector.analysis.outline.operations import contents, matmul_sizes
from inspector.base.formatting import (
    dot_separated,
    format_bytes,
    format_measured,
    format_seconds,
    format_share,
    id_ranges,
    listed,
    plural,
)
from inspector.index.devices.annotations import sharding_of
from inspector.index.devices.sharded_arrays import global_shape, partition_spec
from inspector.ir.custom_calls import custom_call_target
from inspector.ir.devices import Mesh
from inspector.ir.module import Instruction, Module
from inspector.ir.shape import ArrayShape, arrays, byte_size, subshape
from inspector.ir.sharding import Placement, Sharding
from inspector.program.alike_names import beginning, ending, folded_name, without_numbers
from inspector.program.op_name import Phase
from inspector.program.ops import Value
from inspector.program.scopes import scopes_of
from inspector.program.sources import short_source
from inspector.session.document import Document
from inspector.sharding.grids import axis_names, sharding_from
from inspector.text.frames import is_telling
from inspector.text.metadata import source_line
from inspector.views.graph.boxes import Box, Cluster, Kind, computing
from inspector.views.graph.cards import Card, Groups, Share, Tiles, Tone
from inspector.views.graph.members import array_members, collective_members, work_members
from inspector.views.graph.nodes import local_size
from inspector.views.topics.collectives import cause_in

_NAME_WIDTH = 30  # characters
_LINE_WIDTH = 42
_MAX_MEMBERS = 4  # of a group, that are listed
_MINOR_SHARE, _MINOR_SHARE_IF_CROWDED = 0.0001, 0.002  # of all traffic
_FRAME_TONES = {Phase.FORWARD: Tone.FORWARD_FRAME, Phase.BACKWARD: Tone.BACKWARD_FRAME}


def repeats_text(count: int | None) -> str:
    return "×?" if count is None else f"×{count:,}"


def wrapped(first: str, second: str) -> list[str]:
    """The two share a line if that is short."""
    together = dot_separated(first, second)
    return [together] if len(together) <= _LINE_WIDTH else [first, second]


def _short_name(box: Box) -> str:
    """The ends of a long path say the most. Flax names a method after its module: `attn/attn.query`."""
    names = box.name.split("/")
    names[1:] = [name.removeprefix(f"{parent}.") for parent, name in zip(names, names[1:])]
    if len(names) > 1 and len(names[-1]) > _NAME_WIDTH // 2 and len("/".join(names)) > _NAME_WIDTH - 4:
        return names[-1]
    if len(names) > 2 and len("/".join(names)) > _NAME_WIDTH:
        names[1:-1] = ["…"]
    return "/".join(names)


def _pass_name(box: Box) -> str:
    """The name is empty where the box's cluster says it."""
    if box.phase is Phase.RECOMPUTE:
        return "recomputed"
    return "backward" if box.phase is Phase.BACKWARD and not box.clusters else ""


def _control_flow(box: Box) -> str:
    """The text names the branches around its work, and the loops that no cluster stands for."""
    work = [item for item in box.items if item.matmul] or box.items
    drawn = {cluster.part.repeats for cluster in box.clusters if cluster.part.copies != cluster.part.repeats}
    hidden = [
        {loop.trips for loop in loops} - drawn for loops in {id(item.loops): item.loops for item in work}.values()
    ]
    counts = sorted(map(repeats_text, set().union(*hidden)))
    branch = "in a branch" if box.nodes and all(node.op.runs.in_branch for node in box.nodes) else ""
    if not counts:
        return branch
    loops = f"a loop {counts[0]}" if len(counts) == 1 else f"loops {listed(counts, 2)}"
    return dot_separated(f"in {loops}" if all(hidden) else f"partly in {loops}", branch)


def _time(items: Iterable[Item], document: Document, verb: str = "takes") -> str:
    """The text gives the measured time if there is a profile, and otherwise the share of the predicted time."""
    distinct = dict.fromkeys(items)
    if document.index.measured is None:
        predicted = sum(item.predicted_seconds for item in distinct)
        return f"{verb} {format_seconds(predicted)}" if predicted else ""
    seconds = sum(item.measured_seconds for item in distinct)
    return f"took {format_measured(seconds, sum(item.seconds for item in distinct))}" if seconds else ""


def inputs_text(sources: Sequence[Box]) -> str:
    """The text stands in for edges from these boxes that are not drawn."""
    names = [box.name or "arguments" for box in sources if box.kind is Kind.ARGUMENTS]
    if len(names) < len(sources):
        names.append("saved activations" if any(box.phase is Phase.FORWARD for box in sources) else "earlier results")
    return f"reads {listed(list(dict.fromkeys(names)), 2)}" if names else ""


def amount(collectives: list[Collective]) -> str:
    """The text gives what one device sends over all runs."""
    if collectives and all(one.bytes_sent is None for one in collectives):
        return "unknown bytes"
    total = total_of(collectives)
    return total.bound + format_bytes(total.bytes_sent)


def over(collective: Collective) -> str:
    if collective.between_slices:
        return "between slices"
    if collective.axes is None:
        return "in irregular groups"
    return f"over {', '.join(collective.axes)}" if collective.axes else "on no axis"


def _runs_text(collectives: list[Collective]) -> str:
    if any(one.executions is None for one in collectives):
        return ", in a loop ×?"
    runs = total_of(collectives).executions
    return "" if runs == 1 else f" in {runs:,} runs"


def _arrays_text(collective: Collective) -> str:
    parts = [array for _, array in arrays(collective.shape)]
    if len(parts) > 1:
        return f"{max(parts, key=lambda array: array.bytes).plain} and {len(parts) - 1:,} more"
    return collective.shape.plain


def _own_scope(collective: Collective) -> str:
    """The result is the innermost scope that is not one of JAX's helpers, such as `_take`."""
    return next((name for name in reversed((collective.scope or "").split("/")) if not name.startswith("_")), "")


def _folded_names(names: Iterable[str]) -> list[str]:
    """The result has one name for those that differ only in their numbers."""
    groups: dict[str, list[str]] = {}
    for name in filter(None, names):
        groups.setdefault(without_numbers(name), []).append(name)
    return list(map(folded_name, groups.values()))


def _written_sharding(module: Module, inst: Instruction, value: Value) -> Sharding | None:
    sharding = sharding_of(module, inst)
    return (
        next((part for at, _, part in sharding.for_leaves(inst.shape) if at == value.index), None) if sharding else None
    )


def argument_sharding(document: Document, value: Value) -> Sharding | None:
    """The compiler may drop it. That of the earliest stage is then taken, if it gives the shape that is left."""
    module, inst = document.module, value.producer.inst
    if sharding := _written_sharding(module, inst, value):
        return sharding
    earliest = document.earliest.module if document.earliest else None
    if not earliest or len(earliest.entry.parameters) != len(module.entry.parameters):
        return None
    original = earliest.entry.parameters[int(inst.literal)]
    sharding, whole = _written_sharding(earliest, original, value), subshape(original.shape, value.index)
    if sharding and whole and isinstance(value.shape, ArrayShape):
        return sharding if global_shape(value.shape, sharding).plain == whole.plain else None
    return None


@dataclass(kw_only=True)
class Captions:
    document: Document
    mesh: Mesh | None  # None if devices are not drawn
    device: int | None  # that the picture is seen from
    bytes_sent: int  # by each device, in the whole program
    is_forecast: bool = False
    is_crowded: bool = False  # then more collectives get a small card
    names: Mapping[Instruction, str] = field(default_factory=dict)  # of the arguments
    results: Sequence[Value] = ()  # of the program

    def _sharding(self, value: Value) -> Sharding | None:
        """Only a program that we have partitioned knows it, and only outside manual regions."""
        tiling = value.tiling
        return sharding_from(tiling, self.document.devices) if tiling and not tiling.manual else None

    def _spec(self, sharding: Sharding | None) -> str:
        return (partition_spec(sharding, self.mesh) or "") if sharding and self.mesh else ""

    def _array(
        self, value: Value | None, is_argument: bool = False, is_largest: bool = False
    ) -> tuple[list[str], Tiles | None]:
        """The result has lines about how the array lies on the devices, and its tiles."""
        mesh = self.mesh
        if mesh is None or value is None or not isinstance(shape := value.shape, ArrayShape):
            return [], None
        which = "largest " if is_largest else ""
        if mesh.devices.size == 1:
            return [which + shape.plain], None
        if value.tiling and value.tiling.partial:
            axes = axis_names(mesh, value.tiling.partial, value.tiling.grid)
            return [dot_separated(shape.plain, f"partial over {', '.join(axes)}" if axes else "partial")], None
        sharding = self._sharding(value)
        if is_argument and not value.tiling and (sharding := argument_sharding(self.document, value)):
            shape = global_shape(shape, sharding) if self.document.shapes_are_local else shape
        if sharding is None:
            is_local = value.tiling or not self.document.needs_forecast
            return [which + (f"{value.local_shape.plain} on each device" if is_local else shape.plain)], None
        lines = wrapped(which + shape.plain, self._spec(sharding))
        if sharding.placement is Placement.TILED and len(sharding.counts) == shape.rank:
            if self.device is not None and sharding.uses_device(self.device):
                tile = sharding.tile(shape, self.device)
                ranges = ", ".join(f"{low}:{high}" for low, high in zip(tile.offset, tile.limit))
                lines.append(f"device {self.device} holds [{ranges}]")
            elif is_argument and not is_largest:
                lines.append(f"{format_bytes(shape.with_dims(sharding.tile_dims(shape)).bytes)} per device")
        return lines, Tiles(sharding, mesh)

    def _argument_name(self, box: Box) -> str:
        names = _folded_names(dotted(self.names.get(node.op.inst, "")) for node in box.nodes)
        if len(names) == 1:
            return names[0]
        if stem := re.sub(r"[^.\[]*$", "", commonprefix(names)):
            return f"{stem}*"
        if len(box.nodes) == 1:
            return box.nodes[0].op.inst.name
        types = {array.element.name for node in box.nodes if node.value for _, array in arrays(node.value.shape)}
        return listed(names, 1) if names else f"{listed(sorted(types), 2)} arguments"

    def _arrays(self, box: Box) -> Card:
        """The card is that of arguments or of the results."""
        is_argument = box.kind is Kind.ARGUMENTS
        values = [node.value for node in box.nodes if node.value] if is_argument else self.results
        sizes = [byte_size(value.shape) or 0 for value in values]
        name = box.name or ending(self._argument_name(box), _NAME_WIDTH + 4)
        if not values:
            return Card(name, tone=Tone.ARRAY)
        largest = values[sizes.index(max(sizes))]
        lines, tiles = self._array(largest, is_argument, is_largest=len(values) > 1)
        if len(values) > 1:
            total = format_bytes(sum(sizes))
            if tiles and (largest.tiling or self.document.shapes_are_local):
                total = f"{format_bytes(sum(map(local_size, values)))} per device"
            lines = [dot_separated(plural(len(values), "array"), total), *(lines or [f"largest {largest.shape.plain}"])]
        elif not lines:
            lines = [dot_separated(largest.shape.plain, format_bytes(sizes[0]))]
        index = self.document.index
        site = largest.producer.site if is_argument else index.site(index.module.entry.root)
        members = array_members(index, values, self.names) if len(values) > 1 else ()
        return Card(name, "", lines, Tone.ARRAY, tiles, site=site, members=members)

    def _operations(self, box: Box) -> str:
        inside = (one for item in box.items for one in computing(self.document.index, item.inst))
        by_size = sorted(inside, key=lambda one: -(byte_size(one.shape) or 0))
        names = list(dict.fromkeys(custom_call_target(one) or one.opcode for one in by_size))
        return ", ".join(names[:3]) + (", …" if len(names) > 3 else "")

    def _work(self, box: Box) -> Card:
        index, root = self.document.index, self.document.outline.root
        # A fusion that updates a weight and also sums its norm is named for the norm.
        telling = [item for item in box.items if "optimizer" in item.scope] if box.kind is Kind.UPDATE else []
        costliest = max(telling or box.items, key=lambda item: (item.flops, item.bytes_accessed))
        frame = source_line(index.module, scopes_of(index).naming(costliest.inst))
        source = short_source(index, str(frame)) if frame and is_telling(frame) else ""
        lead = next((node.value for node in box.nodes if node.item is costliest), None)
        shows_array = box.kind is Kind.STRETCH or (box.kind is Kind.MATMULS and self.is_forecast)
        array, tiles = self._array(lead if shows_array else None)
        name, tone = _short_name(box), Tone.PLAIN
        aside: Share | Tiles | None = tiles
        if box.kind is Kind.MATMULS:
            tone = Tone.RECOMPUTE if box.phase is Phase.RECOMPUTE else Tone.COMPUTE
            share = box.flops / max(1, root.flops)
            aside = tiles or Share(share, f"{format_share(share)} of flops")
            held, sizes = contents(box.items, box.copies), matmul_sizes(box.items)
            is_terse = bool(array) or (bool(name) and sizes.startswith("such as") and not self.mesh)
            details = [dot_separated(held if name else "", source), "" if is_terse else sizes]
        elif box.kind is Kind.STRETCH:
            held = self._operations(box)
            details = wrapped(held if name else "", source)
        else:
            held = plural(sum(item.instructions for item in box.items), "instruction")
            moved = f"{format_share(box.bytes_accessed / max(1, root.bytes_accessed))} of bytes moved"
            details = [dot_separated(moved, source)]
        details += [*array, _time(box.items, self.document), _control_flow(box)]
        tone = Tone.PLAIN if box.is_outside else tone
        part = next((node.parent for node in box.nodes if node.item is costliest), None)
        while part and part.part and not part.part.is_scope:
            part = part.parent
        return Card(
            name=name or held,
            rest=_pass_name(box),
            details=details,
            tone=tone,
            aside=aside,
            site=index.site(costliest.inst),
            source=source,
            members=work_members(index, box.items),
            key=box,
            drawn_by=("--scope", part.id) if part else ("--around", costliest.inst.name),
        )

    def _members(self, collective: Collective) -> str:
        groups, pairs = collective.route.groups, collective.route.pairs
        if pairs is not None:
            if self.device is None:
                return plural(len(pairs), "pair")
            targets = [target for source, target in pairs if source == self.device]
            return f"device {self.device} sends to {id_ranges(targets, 3) or 'none'}"
        if self.device is not None:
            own = next((group for group in groups if self.device in group), ())
            if len(own) > _MAX_MEMBERS:
                return f"its group of {len(own):,} devices"
            return f"among devices {id_ranges(own)}" if own else f"without device {self.device}"
        if not groups or collective.between_slices:
            return ""
        return f"{plural(len(groups), 'group')} of {plural(max(map(len, groups)), 'device')}"

    def _change(self, collective: Collective) -> str:
        """The text gives the sharding before and after if we chose them, and else the largest array."""
        op = collective.op
        if op and op.exchange:
            before, after = (self._spec(self._sharding(value)) for value in (op.operands[0], op.results[0]))
            if after and op.kind in ("all-reduce", "reduce-scatter"):
                return f"partial results → {after}"
            if before and after and before != after:
                return f"{before} → {after}"
        return _arrays_text(collective)

    def _why(self, heaviest_first: list[Collective]) -> tuple[list[str], str]:
        """The lines give the scopes, and the cause of the heaviest with the line to blame, which comes with them."""
        index = self.document.index
        names = _folded_names(map(_own_scope, heaviest_first))
        scopes = beginning(
            min(listed(names, 2), listed(names, 1), key=lambda text: len(text) > _NAME_WIDTH), _LINE_WIDTH
        )
        distinct: dict[Hashable, Collective] = {}  # a search for a cause is slow, and each layer repeats the others
        for one in heaviest_first:
            distinct.setdefault((one.shape.plain, without_numbers(one.scope or ""), one.source), one)
        causes = (cause_in(self.document, one) for one in distinct.values())
        if self.is_forecast or (first := next(causes)).kind is CauseKind.UNKNOWN:
            source = short_source(index, heaviest_first[0].source)
            return wrapped(scopes, source), source
        source = short_source(index, first.source or heaviest_first[0].source)
        text = f"{first.kind} at {source}" if source else str(first.kind)
        if all(cause.kind is first.kind for cause in causes):
            return [scopes, text], source
        together = f"{text}, and others"
        return [scopes, together] if len(together) <= _LINE_WIDTH else [scopes, text, "and other causes"], source

    def collectives(self, collectives: list[Collective], took: str = "") -> Card:
        heaviest_first = sorted(collectives, key=lambda one: -step_bytes(one))
        first = heaviest_first[0]
        kind = kind_name(first) if self.is_forecast else first.opcode
        members = collective_members(self.document, heaviest_first)
        card = Card(kind, is_forecast=self.is_forecast, site=first.site, members=members)
        total = total_of(collectives)
        share = total.bytes_sent / max(1, self.bytes_sent)
        if (
            share < (_MINOR_SHARE_IF_CROWDED if self.is_crowded else _MINOR_SHARE)
            and total.bytes_sent
            and not total.at_least
        ):
            return card._replace(rest=f"{over(first)} · {amount(collectives)}", tone=Tone.MINOR_TRAFFIC)
        aside: Share | Groups
        if self.mesh:
            details = [f"{amount(collectives)} per device{_runs_text(collectives)}"]
            changes = set(map(self._change, collectives))
            details.append(changes.pop() if len(changes) == 1 else f"largest {_arrays_text(first)}")
            groups = [group for group in first.route.groups if self.device is None or self.device in group]
            aside = Groups(
                kind, self.mesh, [] if first.between_slices else groups, first.route.pairs, self._members(first)
            )
        else:
            details = [amount(collectives) + _runs_text(collectives) + (" · forecast" if self.is_forecast else "")]
            aside = Share(share, f"{format_share(share)} of sent")
        why, source = self._why(heaviest_first)
        details += [took, *why]
        return card._replace(rest=over(first), details=details, tone=Tone.TRAFFIC, aside=aside, source=source)

    def box(self, box: Box) -> Card:
        if box.kind in (Kind.ARGUMENTS, Kind.RESULTS):
            return self._arrays(box)
        if not box.communicates:
            return self._work(box)
        time = "" if self.is_forecast else _time(box.items, self.document, "the step waits")
        card = self.collectives(box.collectives, time)
        return card._replace(name=f"{card.name} of scalars") if box.kind is Kind.SCALAR_COLLECTIVES else card

    def cluster(self, cluster: Cluster, boxes: Sequence[Box]) -> Card:
        """The card has the share of flops of `boxes`, if they have any."""
        part, phase = cluster
        name = part.label
        if not part.is_scope:
            name = "block" if name.startswith("block") else "loop"
        flops = sum(box.flops for box in boxes)
        share = f"{format_share(flops / self.document.outline.root.flops)} of flops" if flops else ""
        tone = _FRAME_TONES[phase] if phase else Tone.FRAME
        return Card(
            f"{name} {repeats_text(part.repeats)}", " · ".join([phase or "", *filter(None, [share])]), tone=tone
        )
