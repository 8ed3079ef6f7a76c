"""A tree of sizes, such as bytes or seconds, and the boxes of an icicle that draws it."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple, TypeAlias, TypeVar

from inspector.program.alike_names import folded_name, without_numbers
from inspector.views.table import Target, group_by

Item = TypeVar("Item")

BlockPath: TypeAlias = tuple[int, ...]  # the position among its siblings of each block on the way down from the root


class Block(NamedTuple):
    name: str
    size: float  # at least the sum of its children's
    meaning: str = "plain"  # a key of the palette's `FILLS`
    target: Target = None
    children: Sequence["Block"] = ()
    mark: str = ""  # ◆ if it holds a finding

    def along(self, path: BlockPath) -> list["Block"]:
        """Returns this block and each one on the path."""
        blocks = [self]
        for position in path:
            blocks.append(blocks[-1].children[position])
        return blocks

    def at(self, path: BlockPath) -> "Block":
        return self.along(path)[-1]

    def names_on(self, path: BlockPath) -> list[str]:
        return [block.name for block in self.along(path)[1:]]

    def path_named(self, names: Sequence[str]) -> BlockPath:
        """Returns the path that follows these names as far as it can, so that a choice outlasts a change of tree."""
        path: list[int] = []
        block = self
        for name in names:
            position = next((at for at, child in enumerate(block.children) if child.name == name), None)
            if position is None:
                break
            path.append(position)
            block = block.children[position]
        return tuple(path)


class Box(NamedTuple):
    """A block, and the columns that it takes."""

    path: BlockPath
    block: Block
    start: int
    end: int

    def inside(self) -> Iterator["Box"]:
        """Yields the boxes of its children. One that would be narrower than a column is left out."""
        columns_per_unit = (self.end - self.start) / self.block.size if self.block.size else 0
        before = 0.0
        for position, child in enumerate(self.block.children):
            start = self.start + round(before * columns_per_unit)
            before += child.size
            end = min(self.end, self.start + round(before * columns_per_unit))
            if end > start:
                yield Box((*self.path, position), child, start, end)


def box_rows(root: Block, columns: int, depth: int, zoom: BlockPath = ()) -> list[list[Box]]:
    """Returns the boxes of each level inside the block at `zoom`, which takes all the columns."""
    rows: list[list[Box]] = []
    row = [Box(zoom, root.at(zoom), 0, columns)]
    while len(rows) < depth and (row := [inner for box in row for inner in box.inside()]):
        rows.append(row)
    return rows


class Exact(str):
    """A name whose numbers matter, such as a shape or a line of a file."""


def grouped(
    items: Sequence[Item], levels: Callable[[Item], Sequence[str]], block_of: Callable[[str, list[Item]], Block]
) -> list[Block]:
    """Returns a tree of the items, the largest first at each level, where each item gives the names on its path.

    Names that differ only in their numbers are one block, and so are a block below the top and its only child.
    """

    unnumbered = cache(without_numbers)

    def alike(name: str) -> str:
        return name if isinstance(name, Exact) else unnumbered(name)

    def below(paths: list[tuple[Sequence[str], Item]], depth: int) -> list[Block]:
        blocks = []
        for group in group_by((one for one in paths if len(one[0]) > depth), lambda one: alike(one[0][depth])):
            block = block_of(folded_name(names[depth] for names, _ in group), [item for _, item in group])
            children = below(group, depth + 1)
            if depth and len(children) == 1 and children[0].size == block.size:
                blocks.append(children[0]._replace(name=f"{block.name}/{children[0].name}"))
            else:
                blocks.append(block._replace(children=children))
        return sorted(blocks, key=lambda block: -block.size)

    return below([(levels(item), item) for item in items], 0)
