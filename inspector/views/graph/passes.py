"""Which work is the forward pass and which the backward: by names, or else by what the loss depends on."""

from typing import NamedTuple

from inspector.analysis.outline.items import Item
from inspector.program.op_name import Phase
from inspector.views.graph.nodes import Graph, Node, downstream, upstream

_SCALAR_BYTES = 8
_MAX_LOSSES = 24
# Of the flops. A forward pass has a third, or a quarter if it is recomputed.
_LEAST_FORWARD, _MOST_FORWARD = 0.2, 0.45


class Passes(NamedTuple):
    phases: dict[Item, Phase]  # empty unless there is a backward pass
    is_inferred: bool = False


def _before_loss(graph: Graph, total_flops: int) -> set[Item]:
    """The result is what a scalar result depends on if that is as much work as a forward pass, and else empty."""
    scalars = [result for result in dict.fromkeys(graph.results) if result.size <= _SCALAR_BYTES]
    best: set[Item] = set()
    best_flops = _LEAST_FORWARD * total_flops
    for scalar in scalars[-_MAX_LOSSES:]:
        items = {node.item for node in upstream([scalar]) if node.item}
        flops = sum(item.flops for item in items)
        if best_flops < flops <= _MOST_FORWARD * total_flops:
            best, best_flops = items, flops
    return best


def _recomputed(graph: Graph, forward: set[Item]) -> set[Item]:
    """The result has the backward matmuls that are like a forward one, and do not depend on the last of those."""
    matmuls = [(one, one.item, one.item.matmul.flops) for one in graph.nodes if one.item and one.item.matmul]
    sizes = {flops for _, item, flops in matmuls if item in forward}
    last = [node for node, item, _ in matmuls if item in forward][-1]
    after_last = downstream(graph.nodes, lambda node: node is last)
    return {item for one, item, flops in matmuls if item not in forward and flops in sizes and one not in after_last}


def _named_phases(graph: Graph, items: list[Item]) -> dict[Item, Phase]:
    """PyTorch names only its backward pass. Then the forward pass is what the other matmuls depend on."""
    phases: dict[Item, Phase] = {item: item.phase for item in items if item.phase and item.phase is not Phase.OTHER}
    if Phase.FORWARD in phases.values():
        return phases
    after_backward = downstream(graph.nodes, lambda node: node.item in phases)
    matmuls = [one for one in graph.nodes if one.item and one.item.matmul]
    forward = upstream(one for one in matmuls if one not in after_backward)
    backward = upstream(matmuls) & after_backward
    found = {one.item: Phase.FORWARD for one in forward if one.item}
    return found | {one.item: Phase.BACKWARD for one in backward if one.item} | phases


def _between_passes(graph: Graph, phases: dict[Item, Phase]) -> list[Node]:
    """The nodes follow a matmul of the forward pass and none of the backward pass, so no gradient has reached them."""
    matmuls = {node: phases.get(node.item) for node in graph.nodes if node.is_matmul and node.item}
    forward = downstream(graph.nodes, lambda node: matmuls.get(node) is Phase.FORWARD)
    backward = downstream(graph.nodes, lambda node: matmuls.get(node) in (Phase.BACKWARD, Phase.RECOMPUTE))
    return [node for node in graph.nodes if node in forward and node not in backward]


def _with_unnamed_loss(graph: Graph, phases: dict[Item, Phase]) -> dict[Item, Phase]:
    """JAX names no pass in a loss with a derivative of its own, nor in metrics, which would seem to be the update."""
    between = _between_passes(graph, phases)
    derivative = downstream(between, lambda node: node.item is not None and phases.get(node.item) is Phase.BACKWARD)
    return {one.item: Phase.BACKWARD if one in derivative else Phase.FORWARD for one in between if one.item} | phases


def passes_of(graph: Graph) -> Passes:
    items = graph.root.items()
    if any(item.phase is Phase.BACKWARD for item in items):
        return Passes(_with_unnamed_loss(graph, _named_phases(graph, items)))
    forward = _before_loss(graph, sum(item.flops for item in items))
    if not forward:
        return Passes({})
    forward_loops = {item.loops[0] for item in forward if item.loops and item.matmul}
    forward.update(item for item in items if item.loops and item.loops[0] in forward_loops)
    phases = dict.fromkeys(items, Phase.BACKWARD) | dict.fromkeys(_recomputed(graph, forward), Phase.RECOMPUTE)
    phases |= dict.fromkeys(forward, Phase.FORWARD)
    feeding = upstream(node for node in graph.nodes if node.is_matmul)
    metrics = (node.item for node in _between_passes(graph, phases) if node.item and node not in feeding)
    return Passes(phases | dict.fromkeys(metrics, Phase.FORWARD), is_inferred=True)
