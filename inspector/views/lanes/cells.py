"""What a picture of lanes shows: a cell for what one device does in one row, and what joins the cells."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from inspector.ir.module import Site
from inspector.views.graph.cards import Tone
from inspector.views.report import Hint


class At(NamedTuple):
    row: int
    device: int


class Cell(NamedTuple):
    name: str
    details: Sequence[str]
    tone: Tone = Tone.PLAIN
    regions: tuple[int, ...] = ()  # the loops and branches around it, outermost first
    is_reached: bool = True
    site: Site | None = None


class LinkKind(Enum):
    DATA = auto()
    HALO = auto()
    WAIT = auto()


class Link(NamedTuple):
    source: At
    target: At
    kind: LinkKind
    bytes: int = 0


class Group(NamedTuple):
    """Devices that all exchange data with one another."""

    row: int
    devices: tuple[int, ...]
    bytes: int  # that each sends


class Lane(NamedTuple):
    title: str
    remark: str = ""


class Lanes(NamedTuple):
    lanes: dict[int, Lane]  # by device, from left to right
    cells: dict[At, Cell]
    links: list[Link]
    groups: list[Group]
    notes: list[str]  # what was folded
    title: str = ""
    captions: Sequence[str] = ()
    hints: Sequence[Hint] = ()
