"""What the devices run: a lane for each, or the one program that they share."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from inspector.base.errors import HloError
from inspector.ir.module import Instruction, Site
from inspector.render.terminal.device_lines import device_graph, device_lane_lines
from inspector.render.terminal.flow_lines import Drawing
from inspector.render.terminal.sheet_lines import paragraph
from inspector.session.document import Document
from inspector.views.device_flow import DeviceFlow, device_flow
from inspector.views.findings import findings_by_instruction
from inspector.views.graph.cards import MAX_NODES, Tone
from inspector.views.lanes.cells import At, Lanes, LinkKind
from inspector.views.lanes.picture import of_lanes
from inspector.views.report import Line, Piece
from inspector.views.table import Spot, Target
from widgets.flow_picture import FlowPicture
from widgets.picture import Picture


class _Drawn(NamedTuple):
    lanes: Lanes
    sites: Mapping[At, Site]
    lines: Sequence[Line]


def _drawn(document: Document, device: int | None, width: int) -> _Drawn:
    lanes = of_lanes(document, device, MAX_NODES)
    sites = {at: cell.site for at, cell in lanes.cells.items() if cell.site}
    is_hung = any(link.kind is LinkKind.WAIT for link in lanes.links)
    first, *others = [*lanes.captions, *lanes.notes] or [""]
    above = paragraph(first, width, "error" if is_hung else "")
    below = [line for text in others for line in paragraph(text, width, "faint")]
    return _Drawn(lanes, sites, [*above, *device_lane_lines(lanes, width), *below])


def _svg(lanes: Lanes) -> bytes:
    from inspector.render.graphviz.rendering import render

    return render(lanes, "svg")


class DeviceLanes(Picture[_Drawn]):
    TITLE = "Lanes"

    def inputs(self) -> Hashable:
        return self.state.device, self.size.width

    def builder(self) -> Callable[[], _Drawn]:
        return partial(_drawn, self.state.document, self.state.device, self.size.width)

    @property
    def _at(self) -> At | None:
        key = self.chosen.key if isinstance(self.chosen, Spot) else None
        return key if isinstance(key, At) and self.data and key in self.data.lanes.cells else None

    def follow(self, data: _Drawn) -> None:
        at, cells = self._at, data.lanes.cells
        if at and data.sites.get(at) in (None, self.state.site):
            return
        selected = (one for one, site in data.sites.items() if site == self.state.site)
        stuck = (one for one, cell in cells.items() if cell.tone is Tone.ERROR)
        self.chosen = Spot(next(selected, None) or at or next(stuck, None) or next(iter(cells), None))

    def draw(self, data: _Drawn, width: int, height: int) -> Sequence[Line]:
        self.label("", data.lanes.title)

        def marked(line: Line) -> Line:
            return [one._replace(role="fill_chosen") if one.target == self.chosen else one for one in line]

        return list(map(marked, data.lines)) if self._at else data.lines

    def move(self, across: int, down: int) -> None:
        if not (self.data and (at := self._at)):
            return
        devices = list(self.data.lanes.lanes)
        device = devices[max(0, min(devices.index(at.device) + across, len(devices) - 1))]
        cells = [
            one for one in self.data.lanes.cells if one.device == device and (across or (one.row - at.row) * down > 0)
        ]
        if cells:
            self.pick(Spot(min(cells, key=lambda one: abs(one.row - at.row))))
        elif down:
            self.scroll_relative(y=down, animate=False, immediate=True)

    def pick(self, target: Target) -> None:
        self.chosen = target
        if self.data and (at := self._at) and at in self.data.sites:
            self.lead_to(self.data.sites[at], is_jump=False)

    def _onward(self) -> tuple[At, str] | None:
        """Returns where Enter leads: along a wire, or from what a device never reaches to what stops it."""
        if not (self.data and (at := self._at)):
            return None
        lanes = self.data.lanes
        links = [link for link in lanes.links if link.source in lanes.cells and link.target in lanes.cells]
        waits = [link for link in links if link.kind is LinkKind.WAIT]
        ways = [
            *((link.target, "what it waits for") for link in waits if link.source == at),
            *((link.source, "what holds it up") for link in waits if link.source.device == at.device),
            *((link.target, "the receiver") for link in links if link.source == at),
            *((link.source, "the sender") for link in links if link.target == at),
        ]
        return next(iter(ways), None)

    def open(self) -> None:
        if onward := self._onward():
            self.pick(Spot(onward[0]))

    def hints(self) -> str:
        onward = self._onward()
        return "  ".join(["↑↓←→ move", *([f"⏎ {onward[1]}"] if onward else []), "i edit", "x export"])

    def own_commands(self) -> Mapping[str, Callable[[], object]]:
        return {"export": partial(self.export, "devices", partial(_svg, self.data.lanes))} if self.data else {}


class _Program(NamedTuple):
    flow: DeviceFlow
    drawing: Drawing


def _program(document: Document, shown_pass: str, marked: Collection[Instruction], width: int) -> _Program:
    flow = device_flow(document, shown_pass)
    if not flow.stages:
        raise HloError("the module has no collective and no matmul; the Graph view has its instructions")
    return _Program(flow, device_graph(flow, marked, width))


def _flow_svg(program: _Program, title: str) -> bytes:
    from inspector.render.graphviz.flow import draw_flow
    from inspector.render.graphviz.rendering import laid_out

    flow = program.drawing.flow
    blocks = [one._replace(lines=[[*one.lines[0], Piece("  ", "faint"), *one.lines[1]]]) for one in flow.blocks]
    return laid_out(draw_flow(flow._replace(blocks=blocks), title, [program.flow.note]), "svg")


class DeviceGraph(FlowPicture[_Program]):
    TITLE = "Device graph"
    TAKES_TURNS = True

    _pass = ""

    def inputs(self) -> Hashable:
        return self._pass, len(self.state.findings), self.size.width

    def builder(self) -> Callable[[], _Program]:
        marked = findings_by_instruction(self.state.findings)
        return partial(_program, self.state.document, self._pass, marked, self.size.width)

    def follow(self, data: _Program) -> None:
        stages = data.flow.stages
        own = [name for name, stage in stages.items() if self.state.site in stage.sites]
        if self.block not in (own or stages):
            self.block = next(iter(own or stages))

    def draw(self, data: _Program, width: int, height: int) -> list[Line]:
        flow = data.flow
        self.label([Piece(f"{flow.shown_pass} ▾", "link", Spot("pass"))] if len(flow.passes) > 1 else "", flow.note)
        return super().draw(data, width, height)

    def choose(self, block: str) -> None:
        self.block = block
        if self.data:
            self.lead_to(self.data.flow.stages[block].sites[0], is_jump=False)

    def _other_pass(self) -> str:
        flow = self.data.flow if self.data else None
        return next((name for name in flow.passes if name != flow.shown_pass), "") if flow else ""

    def _turn_pass(self) -> None:
        self._pass = self._other_pass()
        self.run_command("present")

    def title_clicked(self, piece: Piece) -> None:
        self._turn_pass()

    def open(self) -> None:
        self.run_command("graph")

    def close(self) -> bool:
        if other := self._other_pass():
            self._turn_pass()
        return bool(other)

    def hints(self) -> str:
        other = self._other_pass()
        return f"↑↓ follow the wires  ⏎ open in the graph{f'  ⌫ {other} pass' if other else ''}  x export"

    def own_commands(self) -> Mapping[str, Callable[[], object]]:
        if not self.data:
            return {}
        title = f"{self.state.document.module.name} {self.data.flow.shown_pass}"
        return {"export": partial(self.export, "devices", partial(_flow_svg, self.data, title))}
