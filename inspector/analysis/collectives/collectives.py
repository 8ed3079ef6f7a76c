"""What a module communicates: each collective once, however it is spelled."""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from inspector.analysis.collectives.between_slices import slice_collective
from inspector.analysis.collectives.cause import Cause
from inspector.analysis.collectives.collective_axes import Route, routes_of
from inspector.analysis.collectives.collective_places import CollectivePlaces
from inspector.analysis.collectives.overlap import Overlap, Overlaps, collective_markers
from inspector.base.gc_policy import collector_paused
from inspector.index.devices.mesh_axes import named_mesh
from inspector.index.devices.participants import (
    begins_collective,
    collective_kind,
    communication,
    groups_of,
    implied_topology,
    payload,
    ring_bytes,
)
from inspector.index.execution_counts import Runs, computation_runs
from inspector.index.module_index import ModuleIndex, cached
from inspector.ir.control_flow import wrapped_computation
from inspector.ir.custom_calls import Role
from inspector.ir.devices import Mesh
from inspector.ir.module import Instruction, Site
from inspector.ir.opcodes import COLLECTIVE_KIND, OPCODES
from inspector.ir.shape import UNKNOWN, ArrayShape, Shape, arrays, byte_size, one_or_tuple, subshape
from inspector.ir.traits import meant_opcode, result_index
from inspector.program.op_name import Phase
from inspector.program.ops import Op

_COMMUNICATION_KEYS = ("replica_groups", "source_target_pairs", "channel_id")
_MAX_LINKS = 1 << 20  # past it, an all-to-all is shown as a ring


@dataclass(frozen=True)
class Collective:
    """One collective or send. Bytes are for one device and one execution, and None if they are unknown."""

    computation: str
    instruction: str
    opcode: str  # without `-start`
    shape: Shape  # of the result
    group_size: int
    axes: tuple[str, ...] | None  # major first; None for irregular groups
    result_bytes: int | None
    bytes_sent: int | None  # by the ring model
    executions: int | None  # None if a trip count is unknown
    conditional: bool  # in a branch, and counted as if that were taken
    source: str | None  # `file:line`
    overlap: Overlap | None  # None without a schedule
    site: Site = field(repr=False)
    route: Route = field(repr=False)
    runs: Runs = field(repr=False)
    between_slices: bool = False  # over the data-centre network, along axes that the module does not show
    scope: str | None = None  # in the user's model, such as `layers/mlp/up`
    phase: Phase | None = None
    copies: tuple[Instruction, ...] = field(default=(), repr=False)  # a TPU repeats it in each fusion that advances it
    op: Op | None = field(default=None, repr=False, compare=False)  # in a forecast, its operation of the local program
    cause: Cause | None = None  # `traffic_of` leaves it out, since most of its callers need none

    @property
    def is_upper_bound(self) -> bool:
        """A branch may not be taken, only some devices may send, and data decides how much a ragged one does."""
        return self.conditional or self.opcode in ("send", "ragged-all-to-all")


class Total(NamedTuple):
    transfers: int = 0  # how many collectives and sends
    executions: int = 0
    result_bytes: int = 0
    bytes_sent: int = 0
    at_least: bool = False  # a trip count or a size is unknown
    at_most: bool = False  # see `Collective.is_upper_bound`

    @property
    def bound(self) -> str:
        """The words to put before a figure."""
        if self.at_least and self.at_most:
            return "about "
        if self.at_least:
            return "at least "
        return "at most " if self.at_most else ""


class Traffic(NamedTuple):
    mesh: Mesh
    is_named: bool  # whether the axes are the user's own
    collectives: list[Collective]
    unread: list[Instruction]  # that seem to communicate, in a way that this release cannot read


def step_bytes(collective: Collective) -> int:
    """Returns what one device sends over all executions, with a loop of unknown length taken once."""
    return collective.runs.times * (collective.bytes_sent or 0)


def total_of(collectives: list[Collective]) -> Total:
    return Total(
        transfers=len(collectives),
        executions=sum(c.runs.times for c in collectives),
        result_bytes=sum(c.runs.times * (c.result_bytes or 0) for c in collectives),
        bytes_sent=sum(step_bytes(c) for c in collectives),
        at_least=any(None in (c.executions, c.result_bytes, c.bytes_sent) for c in collectives),
        at_most=any(c.is_upper_bound for c in collectives),
    )


def _result_shape(inst: Instruction) -> Shape:
    if inst.opcode == "send":
        return payload(inst)
    return subshape(inst.shape, result_index(inst)) or UNKNOWN


def _payload_bytes(kind: str, inst: Instruction) -> int | None:
    if slices := inst.attributes.slice_sizes:  # an in-place permute sends only these parts of its operand
        source = inst.operands[0].shape
        if not isinstance(source, ArrayShape):
            return None
        parts = [dims for dims in slices if isinstance(dims, tuple)] or [tuple(n for n in slices if isinstance(n, int))]
        return sum(source.with_dims(dims).bytes for dims in parts)
    return byte_size(inst.operands[0].shape if kind == "ragged-all-to-all" else payload(inst))


def _at_own_widths(index: ModuleIndex, inst: Instruction) -> Shape:
    """Returns the shape of a CPU's collective, with the types that its arrays had before they were widened."""
    parts = arrays(_result_shape(inst))
    return one_or_tuple(array.with_element(index.own_types.get((inst, at), array.element)) for at, array in parts)


class _Copy(NamedTuple):
    """A collective where it is written. A TPU repeats one in each fusion that advances it."""

    inst: Instruction
    scheduled: Instruction  # the outermost fusion or asynchronous wrapper around it, or else itself


def _outermost(index: ModuleIndex, inst: Instruction) -> Instruction:
    """The fusion or asynchronous wrapper that stands for `inst` in a schedule, or else `inst`."""
    outermost = inst
    seen = {inst}
    while True:
        wrappers = [c for c in index.callers(index.parent[inst]) if wrapped_computation(index.module, c)]
        if not wrappers or wrappers[0] in seen or (len(wrappers) > 1 and wrappers[0].opcode == "call"):
            return outermost
        wrapper = wrappers[0]
        seen.add(wrapper)
        inst = wrapper
        if wrapper.opcode != "call":  # a plain call has a schedule of its own, unless it is wrapped in turn
            outermost = wrapper


def _distinct(index: ModuleIndex, found: list[Instruction]) -> list[list[_Copy]]:
    """The copies of each collective, in the order of the schedule."""
    collectives: list[list[_Copy]] = []
    unfinished: dict[Hashable, list[_Copy]] = {}
    marked = collective_markers(index)
    every_copy = [_Copy(inst, _outermost(index, inst)) for inst in found]
    for copy in sorted(every_copy, key=lambda copy: index.offset(copy.scheduled)):
        inst, fusion = copy
        if fusion.opcode != "fusion" or inst.channel_id is None:
            collectives.append([copy])
            continue
        chain = inst.attributes.frontend("chain_id")
        markers = marked.get(index.parent[inst], ())
        key = index.parent[fusion], inst.opcode, inst.channel_id, chain, inst.shape.plain, groups_of(inst)
        copies = unfinished.get(key)
        if copies and Role.BEGIN_COLLECTIVE not in markers and (chain or _carries_on(fusion, copies[-1].scheduled)):
            copies.append(copy)
        else:
            unfinished[key] = [copy]
            collectives.append(unfinished[key])
        if Role.END_COLLECTIVE in markers:
            del unfinished[key]
    return collectives


def _carries_on(fusion: Instruction, earlier: Instruction) -> bool:
    """Equal ids say nothing, but a fusion that advances a collective takes the state that the last one left."""
    elements = (operand for operand in fusion.operands if operand.opcode == "get-tuple-element")
    return fusion.attributes.kind != "kLoop" and any(element.operands[:1] == (earlier,) for element in elements)


def _scattering_fusion(index: ModuleIndex, inst: Instruction) -> Instruction | None:
    """A TPU writes a reduce-scatter as a fusion in which each device slices its part from an all-reduce."""
    computation = index.parent[inst]
    if inst.opcode != "all-reduce" or computation not in index.fused:
        return None
    fusion = index.callers(computation)[0]
    if (
        computation.name.startswith("all-reduce-scatter")
        or "AllReduceScatterFusion" in fusion.attributes.backend_config
    ):
        return fusion
    return None


def _collective(
    index: ModuleIndex, copies: list[_Copy], route: Route, overlaps: Overlaps, places: CollectivePlaces
) -> Collective:
    inst, scheduled = copies[0]
    site = index.site(inst)
    kind = collective_kind(inst)
    shape = _result_shape(inst)
    size = _payload_bytes(kind, inst)
    if index.own_types and kind != "send" and (narrowed := _at_own_widths(index, inst)) != shape:
        size = size and size * (byte_size(narrowed) or 0) // (byte_size(shape) or 1)
        shape = narrowed
    group_size = route.group_size
    if fusion := _scattering_fusion(index, inst):
        kind = "reduce-scatter"
        shape = fusion.shape if fusion.opcode == "fusion" else _result_shape(fusion)
    between_slices = slice_collective(inst)
    if between_slices:
        kind = between_slices.kind
        group_size = between_slices.slices or 2
        if between_slices.slices is None and kind not in ("send", "collective-permute"):
            size = None
    runs = computation_runs(index)[site.computation]
    place, frame = places.of([copy.inst for copy in copies], [copy.scheduled for copy in copies])
    return Collective(
        computation=site.computation.name,
        instruction=inst.name,
        opcode=kind,
        shape=shape,
        group_size=group_size,
        axes=route.axes,
        result_bytes=byte_size(shape),
        bytes_sent=None if size is None else ring_bytes(kind, size, group_size),
        executions=runs.times if runs.known else None,
        conditional=runs.in_branch,
        source=str(frame) if frame else None,
        overlap=overlaps.of(scheduled, copies[-1].scheduled if len(copies) > 1 else None),
        site=site,
        route=route,
        runs=runs,
        between_slices=between_slices is not None,
        scope=place.path,
        phase=place.phase,
        copies=tuple(copy.inst for copy in copies),
    )


def _unread(index: ModuleIndex) -> list[Instruction]:
    found = []
    for opcode, instructions in index.by_opcode.items():
        if opcode == "send" or opcode in COLLECTIVE_KIND:
            found += [inst for inst in instructions if not index.is_well_formed(inst)]
        elif opcode == "custom-call":
            starts = (inst for inst in instructions if meant_opcode(inst) in COLLECTIVE_KIND)
            found += [inst for inst in starts if not begins_collective(inst)]
        elif opcode not in OPCODES:
            found += [inst for inst in instructions if any(map(inst.attributes.text_of, _COMMUNICATION_KEYS))]
    return sorted(found, key=index.offset)


def traffic_of(index: ModuleIndex, mesh: Mesh | None = None) -> Traffic:
    """Raises `HloError` if `mesh` does not fit the module."""
    return _traffic(index, mesh)


@cached
@collector_paused()
def _traffic(index: ModuleIndex, mesh: Mesh | None) -> Traffic:
    found = communication(index)
    topology = implied_topology(index.module.topology, found)
    if topology.devices == 1 and mesh:
        topology = topology._replace(partitions=mesh.devices.size)
    sending = [inst for inst in found if inst.opcode != "recv"]
    sending += filter(slice_collective, index.instructions("send"))
    runs = computation_runs(index)
    distinct = _distinct(index, [inst for inst in sending if index.parent[inst] in runs])
    used, routes = routes_of(index, [copies[0].inst for copies in distinct], topology, mesh, named_mesh(index))
    overlaps = Overlaps(index)
    places = CollectivePlaces(index)
    named = mesh or named_mesh(index)
    return Traffic(
        mesh=used,
        is_named=named is not None and set(named.axes) <= set(used.axes),
        collectives=[_collective(index, copies, route, overlaps, places) for copies, route in zip(distinct, routes)],
        unread=_unread(index),
    )


def _links(route: Route, size: int, to_each: bool) -> Iterator[tuple[int, int, int]]:
    """(source, target, bytes) when each device of a route sends `size` bytes."""
    if route.pairs is not None:
        yield from ((source, target, size) for source, target in route.pairs)
    elif size:
        for group in route.groups:
            if to_each and len(group) * len(group) * len(route.groups) <= _MAX_LINKS:
                yield from ((a, b, size // (len(group) - 1)) for a in group for b in group if a != b)
            else:
                yield from ((a, b, size) for a, b in zip(group, group[1:] + group[:1]))


def bytes_between(collectives: list[Collective]) -> dict[tuple[int, int], int]:
    """By (source, target) device, over all executions. A ring sends to the next member, an all-to-all to each."""
    routes = {id(c.route): c.route for c in collectives}
    sizes: Counter[tuple[int, bool]] = Counter()
    for c in collectives:
        sizes[id(c.route), c.opcode.endswith("all-to-all")] += step_bytes(c)
    sent: Counter[tuple[int, int]] = Counter()
    for (route_id, to_each), size in sizes.items():
        for source, target, share in _links(routes[route_id], size, to_each):
            if source != target:
                sent[source, target] += share
    return dict(sent)
