"""A script: lays out the DOT on standard input, and writes the picture in the format that its argument names."""

import sys
from collections.abc import Iterator

import pygraphviz

_MAX_PNG_INCHES = 80  # a larger picture is scaled down to what viewers open


def _titled_clusters(graph: pygraphviz.AGraph) -> Iterator[pygraphviz.AGraph]:
    for inner in graph.subgraphs():
        if (inner.name or "").startswith("cluster") and inner.graph_attr.get("label"):
            yield inner
        yield from _titled_clusters(inner)


def _raise_titles(graph: pygraphviz.AGraph) -> None:
    """Graphviz draws edges across a cluster's title. As a node, the title is drawn over them."""
    for cluster in list(_titled_clusters(graph)):
        looks = cluster.graph_attr
        graph.add_node(
            f"title of {cluster.name}",
            label=f"<{looks['label']}>",
            pos=looks["lp"],
            fontsize=looks["fontsize"],
            fillcolor=looks["fillcolor"],
            shape="plain",
            style="filled",
        )
        looks["label"] = ""
    graph.graph_attr["outputorder"] = "edgesfirst"


def _drawn(dot: str, format_: str) -> bytes:
    graph = pygraphviz.AGraph(string=dot)
    if format_ == "png":
        graph.graph_attr["size"] = _MAX_PNG_INCHES
    if any(_titled_clusters(graph)):
        graph.layout(prog="dot")
        _raise_titles(graph)
        picture: bytes = graph.draw(format=format_)
    else:
        picture = graph.draw(format=format_, prog="dot")
    return picture


if __name__ == "__main__":
    sources = sys.stdin.buffer.read().decode().split("\0")
    sys.stdout.buffer.write(b"\0".join(_drawn(dot, sys.argv[1]) for dot in sources))
