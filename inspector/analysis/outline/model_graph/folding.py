"""Merges boxes until a picture can hold them."""

from collections.abc import Callable, Hashable

from inspector.analysis.outline.model_graph.boxes import Box, Kind
from inspector.analysis.outline.model_graph.edges import Edge, Reach, combined, without_cycles

_MAX_BOXES = 44
_MAX_OF_A_FAMILY = 3


class Folding:
    def __init__(self, boxes: list[Box], edges: list[Edge]) -> None:
        self.boxes = boxes
        self.edges = edges

    def _merge(self, kept: Box, gone: Box) -> None:
        kept.items += gone.items
        kept.communications += gone.communications
        self.boxes.remove(gone)
        self.edges = combined(
            edge._replace(
                source=kept if edge.source is gone else edge.source, target=kept if edge.target is gone else edge.target
            )
            for edge in self.edges
        )

    def _families(self, key: Callable[[Box], Hashable]) -> list[list[Box]]:
        families: dict[Hashable, list[Box]] = {}
        for box in self.boxes:
            if key(box):
                families.setdefault(key(box), []).append(box)
        return sorted(families.values(), key=lambda family: family[0].kind is Kind.COLLECTIVES)

    def merge_families(self) -> None:
        """Two of a family stay apart if another box comes between them, as attention does between projections."""
        reach = Reach(without_cycles(self.edges))
        for family in self._families(lambda box: box.family):
            apart: list[Box] = []
            for box in family:
                free = (
                    other for other in apart if not reach.has_detour(other, box) and not reach.has_detour(box, other)
                )
                if partner := next(free, None):
                    self._merge(partner, box)
                    reach.merge(partner, box)
                elif len(apart) == _MAX_OF_A_FAMILY:
                    self._merge(apart[-1], box)
                    reach = Reach(without_cycles(self.edges))
                else:
                    apart.append(box)

    def merge_to_fit(self) -> None:
        """First the largest families, and then the lightest neighbouring matmuls."""
        for family in sorted(self._families(lambda box: box.family), key=len, reverse=True):
            if len(self.boxes) > _MAX_BOXES and family[0].kind is Kind.COLLECTIVES:
                for box in family[1:]:
                    self._merge(family[0], box)
        while len(self.boxes) > _MAX_BOXES:
            runs = self._families(lambda box: box.kind in (Kind.MATMULS, Kind.LOOP) and (box.clusters, box.phase))
            pairs = [pair for run in runs for pair in zip(run, run[1:])]
            if not pairs:
                return
            first, second = min(pairs, key=lambda pair: pair[0].flops + pair[1].flops)
            if first.name != second.name:
                first.name = f"{first.name.partition(' … ')[0]} … {second.name.rpartition(' … ')[2]}"
            self._merge(first, second)
