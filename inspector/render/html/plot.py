"""What the page's charts are made of. Positions are in percent, so that a chart takes the width of any window."""

from collections.abc import Sequence
from typing import NamedTuple

from inspector.base.formatting import dot_separated
from inspector.render.palette import FILLS, INK
from inspector.views.figures import name_runs
from inspector.views.table import Subject


class Bar(NamedTuple):
    left: float
    width: float
    name: str
    figure: str = ""
    meaning: str = "plain"  # a key of the palette's `FILLS`
    opens: Subject | str = ""  # a panel, or the id of a state
    height: float = 100
    mark: str = ""  # the sign of a finding
    times: int = 1  # that the figure is repeated within it

    @property
    def fill(self) -> str:
        return FILLS[self.meaning][0]

    @property
    def ink(self) -> str:
        return INK

    @property
    def title(self) -> str:
        figure = f"{self.figure} ×{self.times:,}" if self.times > 1 else self.figure
        return dot_separated(self.name, figure, self.opens.source if isinstance(self.opens, Subject) else "")


class Tick(NamedTuple):
    at: float
    label: str


class Crumb(NamedTuple):
    """A state on the way to the one that shows."""

    id: str
    name: str
    trips: str = ""  # of a loop


def band(names: Sequence[str], width: float = 100) -> list[Bar]:
    """Returns a bar for each run of columns with one name, or nothing if there is only one name."""
    bars, left = [], 0.0
    for name, columns in name_runs(names):
        bars.append(Bar(left, width * columns / len(names), name))
        left += bars[-1].width
    return [bar for bar in bars if bar.name] if len({bar.name for bar in bars} - {""}) > 1 else []


def area_path(sizes: Sequence[int], most: float) -> str:
    """Returns the SVG path around columns of these sizes, in a box that is 100 high and has a unit for each."""
    steps = "".join(f"V{100 - 100 * size / most:.1f}h1" for size in sizes)
    return f"M0 100{steps}V100z"


def key_of(names: dict[str, str]) -> list[Bar]:
    """Returns a sample for each meaning, with its words."""
    return [Bar(0, 100, name, meaning=meaning) for meaning, name in names.items()]
