"""The form that every answer takes: tables for people, and the same facts as data for programs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple, TypeAlias

from inspector.ir.module import Site
from inspector.views.figures import DeviceMatrix, MemoryPlot, StepLanes, TileGrids
from inspector.views.limiting import limited
from inspector.views.table import Subject, Table, Target

JsonObject: TypeAlias = dict[str, object]


class Piece(NamedTuple):
    text: str
    role: str = ""
    target: Target = None


Line: TypeAlias = Sequence[Piece]


class Fact(NamedTuple):
    label: str
    text: str


class Entry(NamedTuple):
    """A finding that takes sentences, and so is wrapped rather than set in columns."""

    heading: str
    text: str
    details: Sequence[tuple[str, str]] = ()  # each with its label
    target: Target = None
    source: str | None = None  # the Python line that it blames
    members: Sequence[Subject] = ()  # of a group, the largest first
    role: str = ""  # "better" or "worse", in a comparison


class Section(NamedTuple):
    title: str
    lines: Sequence[Line]
    has_more: bool = False  # than the lines given


@dataclass(frozen=True)
class Sections:
    """Lines with links and styles, grouped under titles."""

    opening: Sequence[Line]
    sections: Sequence[Section]


Figure: TypeAlias = MemoryPlot | DeviceMatrix | TileGrids | StepLanes | Sections | Sequence[Line]


class Hint(Enum):
    """Something more that the reader could ask for. Each front end says how in its own terms, or says nothing."""

    ALL_COLLECTIVES = auto()
    ANOTHER_COMPUTATION = auto()
    ANOTHER_DEVICE = auto()
    ANOTHER_PART = auto()
    AXES_CAN_BE_NAMED = auto()
    CHIP_CAN_BE_CHOSEN = auto()
    CHIP_GIVES_SECONDS = auto()
    MORE_NODES = auto()
    MORE_ROWS = auto()
    MORE_TILES = auto()
    PARTS_CAN_BE_OPENED = auto()


class Report(NamedTuple):
    """Shown in this order: lines, facts, hints, figure, tables, entries, code."""

    lines: Sequence[str] = ()  # what to know first
    tables: Sequence[Table] = ()
    data: Callable[[], JsonObject] = dict  # built only if JSON is asked for
    figure: Figure = ()
    facts: Sequence[Fact] = ()
    hints: Sequence[Hint] = ()
    entries: Sequence[Entry] = ()
    entries_title: str = ""
    code: Sequence[tuple[str, str]] = ()  # each with its title; it is to be copied, so is never cut or wrapped
    below: Sequence["Report"] = ()
    answer: Sequence[str] = ()  # if given, a panel begins with it and the main tables, and puts the lines below them
    caveats: Sequence[str] = ()  # those of the lines that qualify the answer

    def limited_data(self, limit: int | None) -> JsonObject:
        """Returns the data with at most `limit` rows in each list, and how many are `omitted`."""
        return self.data() if limit is None else limited(self.data(), limit)


def site_data(site: Site) -> JsonObject:
    return {"computation": site.computation.name, "instruction": site.instruction.name}
