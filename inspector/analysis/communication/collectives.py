"""What a module communicates: each transfer once, however it is spelled."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from inspector.analysis.communication.collective_axes import Route, routes_of
from inspector.analysis.communication.overlap import BEGINS_IN_FUSION, ENDS_IN_FUSION, Overlap, Overlaps, markers_in
from inspector.analysis.dataflow.execution_counts import Runs, computation_runs
from inspector.analysis.devices.mesh_axes import named_mesh
from inspector.analysis.devices.participants import communication, groups_of, implied_topology, payload
from inspector.analysis.graph.module_index import ModuleIndex
from inspector.ir.devices import Mesh
from inspector.ir.module import Instruction, Site
from inspector.ir.opcodes import COLLECTIVE_KIND
from inspector.ir.shape import UNKNOWN, ArrayShape, Shape, byte_size, subshape
from inspector.text.metadata import source_line

_WRAPPERS = ("fusion", "fusion-start", "async-start")
_MAX_LINKS = 1 << 20  # past it, an all-to-all is shown as a ring


@dataclass(frozen=True)
class Collective:
    """One transfer. Bytes are for one device and one execution, and None if they are unknown."""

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


class Total(NamedTuple):
    transfers: int = 0
    executions: int = 0
    result_bytes: int = 0
    bytes_sent: int = 0
    at_least: bool = False  # a trip count or a size is unknown
    at_most: bool = False  # a branch may not be taken, or a send is made by only some of the devices

    @property
    def bound(self) -> str:
        """The words to put before a figure."""
        return (("", "at most "), ("at least ", "about "))[self.at_least][self.at_most]


class Traffic(NamedTuple):
    mesh: Mesh
    is_named: bool  # whether the axes are the user's own
    collectives: list[Collective]


def total_of(collectives: list[Collective]) -> Total:
    return Total(
        len(collectives),
        sum(c.runs.times for c in collectives),
        sum(c.runs.times * (c.result_bytes or 0) for c in collectives),
        sum(c.runs.times * (c.bytes_sent or 0) for c in collectives),
        any(None in (c.executions, c.result_bytes, c.bytes_sent) for c in collectives),
        any(c.conditional or c.opcode == "send" for c in collectives),
    )


def _result_shape(inst: Instruction) -> Shape:
    if inst.opcode == "send":
        return payload(inst)
    is_bundled = inst.opcode.endswith("-start") and inst.opcode != "all-reduce-start"
    return (subshape(inst.shape, [1]) or UNKNOWN) if is_bundled else inst.shape


def _bytes_sent(kind: str, inst: Instruction, route: Route) -> int | None:
    size = byte_size(inst.operands[0].shape if kind == "ragged-all-to-all" else payload(inst))
    if slices := inst.attributes.get("slice_sizes"):  # an in-place permute sends only these parts of its operand
        source, parts = inst.operands[0].shape, slices if isinstance(slices[0], tuple) else [slices]
        size = sum(source.with_dims(dims).bytes for dims in parts) if isinstance(source, ArrayShape) else None
    if size is None:
        return None
    others = route.group_size - 1
    if kind in ("all-reduce", "reduce-scatter", "all-to-all"):
        return size * others * (2 if kind == "all-reduce" else 1) // (others + 1)
    return size * others if kind == "all-gather" else size * (others > 0)


def _outermost(index: ModuleIndex, inst: Instruction) -> Instruction:
    """The fusion or asynchronous wrapper that stands for `inst` in a schedule, or else `inst`."""
    seen = {inst}
    while outer := next(
        (c for c in index.callers(index.parent[inst]) if c.opcode in _WRAPPERS and c not in seen), None
    ):
        seen.add(inst := outer)
    return inst


def _distinct(index: ModuleIndex, found: list[Instruction]) -> Iterator[list[tuple[Instruction, Instruction]]]:
    """Each transfer's copies with their wrappers: a TPU repeats a collective in each fusion that advances it."""
    chains: dict[Hashable, list[tuple[Instruction, Instruction]]] = {}
    for inst, outer in sorted(
        ((inst, _outermost(index, inst)) for inst in found), key=lambda pair: index.offset(pair[1])
    ):
        if outer.opcode != "fusion" or inst.channel_id is None:
            yield [(inst, outer)]
            continue
        chain, markers = inst.attributes.frontend("chain_id"), markers_in(index.parent[inst])
        key = index.parent[outer], inst.opcode, inst.channel_id, chain, inst.shape.plain, groups_of(inst)
        copies = chains.get(key)
        if copies and BEGINS_IN_FUSION not in markers and (chain or _carries_on(outer, copies[-1][1])):
            copies.append((inst, outer))
        else:
            chains[key] = [(inst, outer)]
            yield chains[key]
        if ENDS_IN_FUSION in markers:
            del chains[key]


def _carries_on(fusion: Instruction, earlier: Instruction) -> bool:
    """Equal ids say nothing, but a fusion that advances a collective takes the state that the last one left."""
    state = (
        operand.operands[0] for operand in fusion.operands if operand.opcode == "get-tuple-element" and operand.operands
    )
    return fusion.attributes.get("kind") != "kLoop" and earlier in state


def traffic_of(index: ModuleIndex, mesh: Mesh | None = None) -> Traffic:
    """Raises `HloError` if `mesh` does not fit the module."""
    module, found = index.module, communication(index)
    topology = implied_topology(module.topology, found)
    runs = computation_runs(index, set(found)) if found else {}
    transfers = list(_distinct(index, [inst for inst in found if inst.opcode != "recv" and index.parent[inst] in runs]))
    named = named_mesh(index)
    if topology.devices == 1 and mesh:
        topology = topology._replace(partitions=mesh.devices.size)
    used, routes = routes_of([copies[0][0] for copies in transfers], topology, mesh, named)
    overlaps, collectives = Overlaps(index), []
    for copies, route in zip(transfers, routes):
        (inst, outer), site = copies[0], index.site(copies[0][0])
        kind, shape, count = COLLECTIVE_KIND.get(inst.opcode, inst.opcode), _result_shape(inst), runs[site.computation]
        frame = next(filter(None, (source_line(module, one) for copy in copies for one in copy)), None)
        collectives.append(
            Collective(
                site.computation.name, inst.name, kind, shape, route.group_size, route.axes,
                byte_size(shape), _bytes_sent(kind, inst, route), count.times if count.known else None, count.in_branch,
                str(frame) if frame else None, overlaps.of(outer, copies[-1][1] if len(copies) > 1 else None),
                site, route, count,
            )
        )  # fmt: skip
    given = mesh or named
    return Traffic(used, given is not None and set(given.axes) <= set(used.axes), collectives)


def bytes_between(collectives: list[Collective]) -> dict[tuple[int, int], int]:
    """By (source, target) device, over all executions. A ring sends to the next member, an all-to-all to each."""
    by_route: dict[tuple[int, bool], tuple[Route, int]] = {}
    for c in collectives:
        key = id(c.route), c.opcode.endswith("all-to-all")
        by_route[key] = c.route, by_route.get(key, (None, 0))[1] + c.runs.times * (c.bytes_sent or 0)
    sent: dict[tuple[int, int], int] = {}
    for (_, to_each), (route, size) in by_route.items():
        links = [(a, b, size) for a, b in route.pairs or ()]
        for group in route.groups if route.pairs is None and size else ():
            if to_each and len(group) * len(group) * len(route.groups) <= _MAX_LINKS:
                links += [(a, b, size // (len(group) - 1)) for a in group for b in group if a != b]
            else:
                links += [(a, b, size) for a, b in zip(group, group[1:] + group[:1])]
        for source, target, share in links:
            if source != target:
                sent[source, target] = sent.get((source, target), 0) + share
    return sent
