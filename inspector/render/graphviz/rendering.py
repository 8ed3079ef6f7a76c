"""From a picture to a file, with the Graphviz that pygraphviz carries."""

import subprocess
import sys
from pathlib import Path

from inspector.base import limits
from inspector.base.errors import HloError, LimitError
from inspector.files.atomic_write import write_whole
from inspector.render.graphviz.cards import Page
from inspector.render.graphviz.diagram import draw_diagram
from inspector.render.graphviz.instructions import draw_instructions
from inspector.render.graphviz.lanes.drawing import draw_lanes
from inspector.views.graph.diagram import Diagram
from inspector.views.lanes.cells import Lanes
from inspector.views.pictures import Picture

FORMATS = ("svg", "png", "pdf", "dot")

# In a process of its own, since a layout cannot be interrupted in any other way.
_LAY_OUT = Path(__file__).with_name("lay_out.py")


def dot_of(picture: Picture, page: Page | None = None) -> str:
    if isinstance(picture, Diagram):
        return draw_diagram(picture, page)
    return draw_lanes(picture, page) if isinstance(picture, Lanes) else draw_instructions(picture, page)


def format_of(path: str) -> str:
    suffix = Path(path).suffix.lower().lstrip(".")
    if suffix not in FORMATS:
        raise HloError(
            f"cannot tell what to write to {path}; end its name in {', '.join(f'.{name}' for name in FORMATS)}"
        )
    return suffix


def render(picture: Picture, format_: str) -> bytes:
    return laid_out(dot_of(picture), format_)


def laid_out(source: str, format_: str) -> bytes:
    """The result is the picture that the DOT describes. Several graphs, and then their pictures, are parted by NUL."""
    dot = source.encode()
    if format_ == "dot":
        return dot
    command = [sys.executable, "-P", str(_LAY_OUT), format_]
    try:
        done = subprocess.run(command, input=dot, capture_output=True, timeout=limits.LAYOUT_SECONDS)
    except subprocess.TimeoutExpired:
        advice = "draw less, with --around NAME or a lower --max-nodes, or write .dot and lay it out elsewhere"
        raise LimitError(f"the layout was stopped after {limits.LAYOUT_SECONDS} s; {advice}") from None
    if done.returncode or not done.stdout:
        reason = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise HloError(f"Graphviz failed: {reason or f'exit status {done.returncode}'}")
    return done.stdout


def save(picture: Picture, path: str, keep: str = "") -> None:
    """`keep` is an input, which must not be replaced."""
    write_whole(path, render(picture, format_of(path)), keep)
