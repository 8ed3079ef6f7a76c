"""What a picture says of one thing. A renderer chooses the colours and the sizes."""

from collections.abc import Hashable, Sequence
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

from inspector.base.formatting import dot_separated
from inspector.ir.devices import Mesh
from inspector.ir.module import Site
from inspector.ir.sharding import Sharding

if TYPE_CHECKING:
    from inspector.views.table import Subject

MAX_NODES = 150  # in a picture, unless the user asks for more


class Tone(Enum):
    """What a colour means."""

    PLAIN = auto()
    ARRAY = auto()
    COMPUTE = auto()
    RECOMPUTE = auto()
    CONTROL_FLOW = auto()
    TRAFFIC = auto()
    MINOR_TRAFFIC = auto()
    FINDING = auto()
    ERROR = auto()
    HEADING = auto()
    FRAME = auto()
    FORWARD_FRAME = auto()
    BACKWARD_FRAME = auto()


TONES = {  # of the palette's meanings
    "compute": Tone.COMPUTE,
    "recompute": Tone.RECOMPUTE,
    "network": Tone.TRAFFIC,
    "argument": Tone.ARRAY,
    "finding": Tone.FINDING,
    "error": Tone.ERROR,
}


class Share(NamedTuple):
    fraction: float
    caption: str


class Tiles(NamedTuple):
    """Which devices hold each tile of an array."""

    sharding: Sharding
    mesh: Mesh


class Groups(NamedTuple):
    """Which devices take part in a collective together."""

    kind: str
    mesh: Mesh
    groups: Sequence[tuple[int, ...]]
    pairs: Sequence[tuple[int, ...]] | None
    caption: str


class Card(NamedTuple):
    name: str
    rest: str = ""  # of its title
    details: Sequence[str] = ()  # an empty one is left out
    tone: Tone = Tone.PLAIN
    aside: Share | Tiles | Groups | None = None
    is_forecast: bool = False
    site: Site | None = None  # its main instruction
    source: str = ""  # the Python line among its details
    members: "Sequence[Subject]" = ()  # the largest first
    key: Hashable = None  # what it is the card of, if that may have an inside
    drawn_by: Sequence[str] = ()  # the flags of `graph` that draw that inside

    @property
    def summary(self) -> str:
        """All that it says besides its name."""
        caption = self.aside.caption if isinstance(self.aside, Share | Groups) else ""
        return dot_separated(self.rest, caption, *self.details)
