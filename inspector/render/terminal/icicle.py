"""A tree of sizes as rows of boxes, each as wide as its size and under the box that holds it."""

from collections.abc import Callable

from inspector.base.formatting import printable, shortened
from inspector.render.terminal.table_layout import fit_text
from inspector.views.blocks import Block, BlockPath, Box, box_rows
from inspector.views.report import Line, Piece
from inspector.views.table import Keep

_MIN_NAME = 3  # letters of a shortened name
_MIN_DOTTED = 8
_SHADES = {"argument": "█", "saved": "▓", "finding": "▒", "network": "▓", "compute": "█"}  # seen only without colour


def _label(block: Block, size: str, room: int, rows: int) -> list[str]:
    """Returns a text for each row of a box. The size is dropped before the name is cut short."""
    name = printable(f"{block.mark} {block.name}".strip())
    if len(name) > room and "/" in name and len(first := name.partition("/")[0]) <= room:
        name = shortened(name, room) if len(first) + _MIN_NAME < room else first
    elif len(name) > room > _MIN_DOTTED and "." in name and not block.mark:  # such as state.optimizer.mu
        name = fit_text(name, room, Keep.END)
    if rows == 1 and len(name) + 1 + len(size) <= room:
        return [f"{name} {size}"]
    name = shortened(name, room) if room > _MIN_NAME or len(name) <= room else block.mark[:room]
    return [name, size if name and len(size) <= room else "", *[""] * rows][:rows]


class Icicle:
    """The boxes of what is inside the block at `zoom`, which fills the width and is not itself drawn."""

    def __init__(self, root: Block, width: int, depth: int, zoom: BlockPath = ()) -> None:
        self.rows = box_rows(root, width, depth, zoom)
        self._zoom = zoom
        self._boxes = {box.path: box for row in self.rows for box in row}

    def nearest(self, path: BlockPath) -> Box | None:
        """Returns the box of the path, or of the nearest block around it that is drawn, or else the first box."""
        around = (self._boxes.get(path[:length]) for length in range(len(path), 0, -1))
        return next(filter(None, around), self.rows[0][0] if self.rows else None)

    def box_at(self, column: int, row: int) -> Box | None:
        boxes = self.rows[row] if 0 <= row < len(self.rows) else ()
        return next((box for box in boxes if box.start <= column < box.end), None)

    def moved(self, path: BlockPath, right: int, down: int) -> Box | None:
        """Returns the box that an arrow leads to: a neighbour, the parent or the largest child. It may have none."""
        box = self.nearest(path)
        if box is None:
            return None
        if down < 0:
            return self._boxes.get(box.path[:-1])
        if down > 0:
            drawn = (inner for inner in box.inside() if inner.path in self._boxes)
            return max(drawn, key=lambda inner: inner.block.size, default=None)
        row = self.rows[len(box.path) - len(self._zoom) - 1]
        position = row.index(box) + right
        return row[position] if 0 <= position < len(row) else None

    def lines(self, format_size: Callable[[float], str], chosen: BlockPath | None = None, tall: int = 1) -> list[Line]:
        """Returns `tall` lines for each row of boxes. Each piece has its block's target."""
        lines: list[Line] = []
        for depth, row in enumerate(self.rows):
            drawn: list[list[Piece]] = [[] for _ in range(tall)]
            column = 0
            for path, block, start, end in row:
                room = end - start - 1
                colour = block.meaning + ("_deeper" if depth % 2 else "")
                fill, shade = f"fill_{colour}", f"shade_{colour}"
                padding = _SHADES.get(block.meaning, "░")
                if path == chosen:
                    fill, shade, padding = "fill_chosen", "fill_chosen", " "
                for line, text in zip(drawn, _label(block, format_size(block.size), room, tall)):
                    text = f"{text} "[:room] if text else ""
                    line += [
                        Piece(" " * (start - column)),
                        Piece(f"▏{text}", fill, block.target),
                        Piece(padding * (room - len(text)), shade, block.target),
                    ]
                column = end
            lines += ([piece for piece in line if piece.text] for line in drawn)
        return lines
