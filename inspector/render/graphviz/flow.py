"""A flow as DOT, with the blocks, the frames and the wires that the terminal shows."""

from collections.abc import Mapping, Sequence
from itertools import cycle, pairwise

import graphviz

from inspector.analysis.outline.operations import grouped
from inspector.base.formatting import format_bytes, format_share
from inspector.render import palette
from inspector.render.graphviz.cards import Page, cluster_style, escaped, new_graph, pen_width
from inspector.render.graphviz.diagram import card_node, rows_of
from inspector.views.graph.cards import TONES, Card, Share, Tone
from inspector.views.graph.flow import Block, Flow
from inspector.views.report import Line

_ROW = 3  # blocks side by side on a page


def _title(line: Line) -> tuple[str, str]:
    """The result has the name with its signs, and the faint remarks that follow it."""
    end = 1 + max(number for number, piece in enumerate(line) if piece.role != "faint")
    return "".join(piece.text for piece in line[:end]).strip(), "".join(piece.text for piece in line[end:])


def _card(block: Block) -> Card:
    share = Share(block.share, format_share(block.share)) if block.share else None
    return Card(*_title(block.lines[0]), tone=TONES.get(block.meaning, Tone.PLAIN), aside=share)


def _narrow_rows(graph: graphviz.Digraph, flow: Flow, numbers: Mapping[str, int]) -> dict[str, int]:
    """Each block gets a row. Unseen edges hold those in theirs that no wire holds."""
    links = [(wire.source, wire.target) for wire in flow.wires if numbers[wire.source] < numbers[wire.target]]
    linked, held = {id for link in links for id in link}, {lower for _, lower in links}
    rows = rows_of(links, _ROW, (id for id in numbers if id not in linked))
    by_row = grouped(numbers, rows.__getitem__)
    for upper, lower in pairwise(by_row[row] for row in sorted(by_row)):
        for above, id in zip(cycle(upper), lower):
            if id not in held:
                graph.edge(f"n{numbers[above]}", f"n{numbers[id]}", style="invis")
    return rows


def draw_flow(
    flow: Flow, title: str, notes: Sequence[str], cards: Mapping[str, Card] = {}, page: Page | None = None
) -> str:
    """The result is DOT. A block that is not among `cards` shows its label."""
    graph = new_graph(title, notes, [], (), page, newrank="true")
    numbers = {block.id: number for number, block in enumerate(flow.blocks)}

    def add(parent: graphviz.Digraph, blocks: Sequence[Block], depth: int) -> None:
        for block in (block for block in blocks if len(block.frames) == depth):
            parent.node(f"n{numbers[block.id]}", **card_node(cards.get(block.id) or _card(block), page))
        for frame in dict.fromkeys(block.frames[depth] for block in blocks if len(block.frames) > depth):
            members = [block for block in blocks if frame in block.frames]
            cluster = graphviz.Digraph(f"cluster_{depth}_{numbers[members[0].id]}")
            cluster.attr(**cluster_style(*_title(flow.titles[frame]), colours=palette.FRAME))
            add(cluster, members, depth + 1)
            parent.subgraph(cluster)

    add(graph, flow.blocks, 0)
    rows = _narrow_rows(graph, flow, numbers) if page else {}
    largest = max((wire.size for wire in flow.wires), default=0)
    for wire in flow.wires:
        red = palette.ERROR.border
        graph.edge(
            f"n{numbers[wire.source]}",
            f"n{numbers[wire.target]}",
            label=f"< {escaped(wire.label)}>" if wire.label else None,
            color=f"{red}:white:{red}" if wire.is_on_cycle else palette.EDGE,
            penwidth="1.2" if wire.is_on_cycle or not largest else pen_width(wire.size, largest),
            tooltip=None if page else format_bytes(wire.size),
            minlen=str(max(1, rows[wire.target] - rows[wire.source])) if page else None,
        )
    return str(graph.source)
