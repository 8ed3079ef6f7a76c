"""The edges between boxes: found from the dataflow, freed of cycles, and pruned to those that tell the most."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Generic, NamedTuple, TypeVar

from inspector.views.graph.boxes import Box, Kind
from inspector.views.graph.nodes import Node

Vertex = TypeVar("Vertex")

_LIGHT = 1 / 200  # of the heaviest edge at each of its ends
_MAX_INPUTS = 3
_MAX_SHORTCUTS = 4
_MAX_SOURCES = 24  # that are followed through one value


class Edge(NamedTuple):
    source: Box
    target: Box
    size: int  # of the largest array that gets all the way, in bytes
    rank: tuple[bool, int]  # whether it leads to a loop's next trip, and how many boxes come before its first use
    returns: bool = False  # whether data also goes the other way


class Reach(Generic[Vertex]):
    """Which boxes lead to which, as edges are added."""

    def __init__(self, edges: Iterable[tuple[Vertex, Vertex, *tuple[object, ...]]] = ()) -> None:
        self._below: dict[Vertex, set[Vertex]] = {}
        for edge in edges:
            self.add(edge[0], edge[1])

    def below(self, box: Vertex) -> set[Vertex]:
        return self._below.setdefault(box, set())

    def add(self, source: Vertex, target: Vertex) -> None:
        if target not in self.below(source):
            gained = {target, *self.below(target)}
            for box, below in self._below.items():
                if box is source or source in below:
                    below |= gained

    def merge(self, kept: Vertex, gone: Vertex) -> None:
        """Makes one box of two that have no detour between them."""
        gained = (self.below(kept) | self._below.pop(gone, set())) - {kept, gone}
        for below in self._below.values():
            if kept in below or gone in below:
                below |= {kept, *gained}
                below.discard(gone)
        self._below[kept] = gained

    def can_merge(self, first: Vertex, second: Vertex) -> bool:
        """Whether that makes no cycle."""
        return not self.has_detour(first, second) and not self.has_detour(second, first)

    def has_detour(self, source: Vertex, target: Vertex) -> bool:
        """Whether a path between them goes through a third box."""
        return any(target in self.below(box) for box in self.below(source) if box not in (source, target))


def _arriving(inputs: Iterable[Node], leaving: Mapping[Node, dict[Box, int]]) -> dict[Box, int]:
    """The result may be one of `leaving`, since sharing them saves time and memory."""
    sizes: dict[Box, int] = {}
    for node in inputs:
        given = leaving.get(node)
        if not given or given is sizes:
            continue
        if max(given.values()) > node.size:
            given = {box: min(size, node.size) for box, size in given.items()}
        if not sizes:
            sizes = given
        elif larger := {box: size for box, size in given.items() if size > sizes.get(box, -1)}:
            sizes = sizes | larger
    if len(sizes) > _MAX_SOURCES:  # a residual stream sums all that came before, and the latest tell the most
        return dict(sorted(sizes.items(), key=lambda pair: pair[1])[-_MAX_SOURCES:])
    return sizes


def combined(edges: Iterable[Edge]) -> list[Edge]:
    """The result has one edge for each pair of distinct boxes."""
    found: dict[tuple[Box, Box], Edge] = {}
    for edge in edges:
        if edge.source is not edge.target:
            known = found.setdefault(edge[:2], edge)
            if known is not edge:
                found[edge[:2]] = edge._replace(size=max(edge.size, known.size), rank=min(edge.rank, known.rank))
    return list(found.values())


def traced_edges(nodes: list[Node], box_of: Mapping[Node, Box], results: Box) -> list[Edge]:
    """Data passes through a node that is in no box."""
    leaving: dict[Node, dict[Box, int]] = {}
    depth: dict[Node, int] = {}
    found: dict[tuple[Box, Box], tuple[int, tuple[bool, int]]] = {}

    def join(sizes: Mapping[Box, int], target: Box, rank: tuple[bool, int]) -> None:
        for source, size in sizes.items():
            most, first = found.setdefault((source, target), (size, rank))
            if size > most or rank < first:
                found[source, target] = max(size, most), min(rank, first)

    for is_next_trip in (False, True) if any(node.carried for node in nodes) else (False,):
        for node in nodes:
            sizes = _arriving((*node.inputs, *node.carried), leaving)
            depth[node] = max(map(depth.__getitem__, node.inputs)) if node.inputs else 0
            if box := box_of.get(node):
                depth[node] += 1
                join(sizes, box, (is_next_trip, depth[node]))
                sizes = {box: node.size}
            leaving[node] = sizes
        rank = is_next_trip, 1 + max((depth[node] for node in results.nodes), default=0)
        join(_arriving(results.nodes, leaving), results, rank)
    return [Edge(*ends, size, rank) for ends, (size, rank) in found.items() if ends[0] is not ends[1]]


def scalar_edges(boxes: list[Box]) -> Iterator[Edge]:
    """Sums of scalars would tie everything together. So each box of them has one edge, from the nearest of its sources.

    If no box gives it anything, the edge leads to the results.
    """
    sums = [box for box in boxes if box.kind is Kind.SCALAR_COLLECTIVES]
    sources = [box for box in boxes if box.kind not in (Kind.SCALAR_COLLECTIVES, Kind.RESULTS)]
    box_of = {node: box for box in sources for node in box.nodes} if sums else {}
    for box in sums:
        seen, waiting = set(box.nodes), deque(box.nodes)
        while waiting and waiting[0] not in box_of:
            found = [node for node in dict.fromkeys(waiting.popleft().inputs) if node not in seen]
            seen.update(found)
            waiting += found
        ends = (box_of[waiting[0]], box) if waiting else (box, next(one for one in boxes if one.kind is Kind.RESULTS))
        yield Edge(*ends, size=max(node.size for node in box.nodes), rank=(False, 0))


def without_light(edges: list[Edge]) -> list[Edge]:
    """A norm or a loss ties everything to everything. Each box keeps its heaviest input and output."""
    most_out: dict[Box, int] = {}
    most_in: dict[Box, int] = {}
    for edge in edges:
        most_out[edge.source] = max(most_out.get(edge.source, 0), edge.size)
        most_in[edge.target] = max(most_in.get(edge.target, 0), edge.size)
    return [edge for edge in edges if edge.size >= _LIGHT * min(most_out[edge.source], most_in[edge.target])]


def within_a_trip(edges: list[Edge]) -> list[Edge]:
    """Edges from one trip, or one unrolled layer, to the next are dropped, unless a box has no other."""
    first_use: dict[Box, tuple[bool, int]] = {}
    for edge in edges:
        first_use[edge.target] = min(first_use.get(edge.target, edge.rank), edge.rank)

    def leads_to_next(edge: Edge) -> bool:
        is_in_block = edge.target.copies > 1 and not edge.target.name
        is_late = edge.target.kind is Kind.MATMULS and edge.rank > first_use[edge.target]
        return edge.source.clusters == edge.target.clusters and (edge.rank[0] or (is_in_block and is_late))

    kept = [edge for edge in edges if not leads_to_next(edge)]
    sources, targets = {edge.source for edge in kept}, {edge.target for edge in kept}
    return kept + [
        edge for edge in edges if leads_to_next(edge) and (edge.source not in sources or edge.target not in targets)
    ]


def without_cycles(edges: list[Edge]) -> list[Edge]:
    """The edge that closes a cycle is the one that is used last: from one layer, or one trip, to the next."""
    reach = Reach[Box]()
    kept = []
    for edge in sorted(edges, key=lambda edge: (edge.rank, -edge.size)):
        if edge.source not in reach.below(edge.target):
            reach.add(edge.source, edge.target)
            kept.append(edge)
    return kept


def pruned(edges: list[Edge], keeps_shortcuts: bool) -> list[Edge]:
    """The result has no cycle and few edges into any box. An edge beside a longer path stays only among few."""
    pairs = {(edge.source, edge.target) for edge in edges}
    acyclic = without_cycles(edges)
    reach = Reach(acyclic)
    kept = [edge for edge in acyclic if not reach.has_detour(edge.source, edge.target)]
    if keeps_shortcuts and len(acyclic) - len(kept) <= _MAX_SHORTCUTS:
        kept = acyclic
    for edge in sorted(kept, key=lambda edge: edge.size):
        inputs = sum(other.target is edge.target for other in kept)
        if inputs > _MAX_INPUTS and sum(other.source is edge.source for other in kept) > 1:
            kept.remove(edge)
    return [
        edge._replace(
            returns=(edge.target, edge.source) in pairs and Kind.COLLECTIVES in (edge.source.kind, edge.target.kind)
        )
        for edge in kept
    ]


def next_trip_edges(traced: list[Edge], drawn: list[Edge]) -> list[Edge]:
    """The result has, for each cluster, the heaviest traced edge that leads back against the drawn ones."""
    reach = Reach(drawn)
    back = (edge for edge in traced if edge.source in reach.below(edge.target))
    within = (edge for edge in back if edge.source.clusters == edge.target.clusters != ())
    by_merit = sorted(within, key=lambda edge: (edge.size, len(reach.below(edge.target) - reach.below(edge.source))))
    return list({edge.source.clusters: edge for edge in by_merit}.values())
