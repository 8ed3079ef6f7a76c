"""What a user asks `graph` to draw, on the command line or in Python."""

from collections.abc import Sequence
from typing import NamedTuple

from inspector.session.document import Document
from inspector.views.graph.cards import MAX_NODES
from inspector.views.graph.diagram import of_model
from inspector.views.graph.instructions import of_computation, of_neighbourhood, of_paths
from inspector.views.lanes.picture import of_lanes, of_ranks
from inspector.views.pictures import Picture, default_picture, of_devices

_DEPTH = 2


class PictureChoice(NamedTuple):
    overview: bool = False
    scope: str | None = None
    computation: str | None = None
    around: str | None = None
    depth: int | None = None
    between: Sequence[str] | None = None
    expand: Sequence[str] = ()
    device_graph: bool = False
    device: int | None = None
    lanes: bool = False
    ranks: bool = False
    max_nodes: int | None = None

    @property
    def wants_model(self) -> bool:
        return self.overview or self.scope is not None

    @property
    def wants_devices(self) -> bool:
        return self.device_graph or self.lanes or self.ranks or self.device is not None

    @property
    def is_about_text(self) -> bool:
        """Whether it names instructions of the stage that was loaded, so that no other stage may stand in."""
        return bool(self.computation or self.around or self.between or self.expand or self.ranks)

    @property
    def conflict(self) -> str:
        """Why the options do not go together, in terms of flags, or nothing if they do."""
        wants_whole = self.wants_model or self.wants_devices
        if sum(map(bool, (self.computation, self.around, self.between, wants_whole))) > 1:
            return "give only one of --scope, --computation, --around, --between and --device-graph"
        if self.wants_model and (self.lanes or self.ranks or self.device is not None):
            return "--scope and --overview do not go with --lanes, --ranks or --device"
        if self.expand and wants_whole:
            return "--expand is for pictures of instructions, and not of the model or the devices"
        if self.depth is not None and not self.around:
            return "--depth goes with --around"
        if self.ranks and self.device is not None:
            return "--device does not go with --ranks"
        return ""

    def picture_of(self, documents: Sequence[Document]) -> Picture:
        """Returns the picture of the first document or, with `ranks`, of them all."""
        document = documents[0]
        module, max_nodes = document.module, self.max_nodes or MAX_NODES
        expanded = [module.find(name) for name in self.expand]
        if self.wants_model:
            return of_model(document, self.scope, with_devices=self.device_graph)
        if self.ranks:
            return of_ranks(documents, max_nodes)
        if self.lanes:
            return of_lanes(document, self.device, max_nodes)
        if self.wants_devices:
            return of_devices(document, self.device, max_nodes)
        if self.around:
            steps = _DEPTH if self.depth is None else self.depth
            return of_neighbourhood(document, module.find(self.around), steps, max_nodes, expand=expanded)
        if self.between:
            source, target = module.find_together(*self.between)
            return of_paths(document, source, target, max_nodes, expand=expanded)
        if self.computation:
            return of_computation(document, module.computation(self.computation), max_nodes, expand=expanded)
        if expanded:
            return of_computation(document, expanded[0].computation, max_nodes, expand=expanded)
        return default_picture(document, max_nodes)
