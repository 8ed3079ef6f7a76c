"""The panels, in the order of their tabs."""

from widgets.panels.details import Details
from widgets.panels.devices import Devices
from widgets.panels.graph import Graph
from widgets.panels.history import Diff, Files, Passes
from widgets.panels.memory import Memory
from widgets.panels.overview import Advice, Cost, Summary
from widgets.panels.sharding import Sharding
from widgets.panels.tables import Aliases, Channels, Collectives, Problems, Tasks

PANELS = (
    Problems,
    Advice,
    Channels,
    Aliases,
    Sharding,
    Devices,
    Graph,
    Collectives,
    Memory,
    Cost,
    Summary,
    Details,
    Tasks,
    Files,
    Passes,
    Diff,
)
