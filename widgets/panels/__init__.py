"""The panels, in the order of their tabs."""

from widgets.panels.details import Details
from widgets.panels.devices import Devices
from widgets.panels.graph import Graph
from widgets.panels.history import Diff, Files, Passes
from widgets.panels.memory import Memory
from widgets.panels.sharding import Sharding
from widgets.panels.tables import Aliases, Channels, Collectives, Problems, Summary, Tasks

PANELS = (
    Problems,
    Channels,
    Aliases,
    Sharding,
    Devices,
    Graph,
    Collectives,
    Memory,
    Tasks,
    Details,
    Summary,
    Files,
    Passes,
    Diff,
)
