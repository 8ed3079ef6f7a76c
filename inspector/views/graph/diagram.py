"""The picture of a whole model. That of its devices is the same, with tiles and groups, and open as far as fits."""

from collections.abc import Hashable, Mapping, Sequence
from math import prod
from textwrap import wrap
from typing import NamedTuple

from inspector.analysis.collectives.collectives import Collective, Traffic, step_bytes, total_of
from inspector.analysis.collectives.forecast import kind_name
from inspector.analysis.memory.argument_names import named_arguments
from inspector.analysis.outline.parts import Part
from inspector.base.errors import HloError
from inspector.base.formatting import dot_separated, format_flops, format_seconds, plural, sentence
from inspector.index.devices.backend import why_predicted
from inspector.index.module_index import cached
from inspector.ir.module import Instruction
from inspector.program.inline import inlined
from inspector.program.ops import Program
from inspector.session.document import Document
from inspector.verify.diagnostics import Severity
from inspector.views.findings import ADVICE_SIGN, Finding, findings_by_instruction, findings_of
from inspector.views.graph.boxes import Box, Cluster, Kind, route_key
from inspector.views.graph.captions import Captions, amount, over
from inspector.views.graph.cards import Card, Tone
from inspector.views.graph.folding import Folded, fold, largest_groups
from inspector.views.graph.nodes import Graph, Group, Node, graph_of
from inspector.views.graph.passes import Passes, passes_of
from inspector.views.report import Hint
from inspector.views.topics.step_time import headline_lines

_OPEN_SHARE = 0.14  # of the limit on nodes, for matmuls and collectives: a card takes the room of several instructions
_FEW_BOXES = 20
_MAX_LISTED = 12
_NOTICED_SHARE = 0.02
_MAX_ERRORS = 3
_MAX_ADVICE = 3
_ADVICE_WIDTH = 130
_ERROR_WIDTH = 42  # characters


class AxisTraffic(NamedTuple):
    axes: str
    bytes: int
    amount: str
    kinds: str


class Model(NamedTuple):
    graph: Graph
    passes: Passes
    forecast: Traffic | None
    caveats: Sequence[str]  # of the forecast, or of its lack


class Diagram(NamedTuple):
    title: str
    lines: Sequence[str]  # under the title
    shows_devices: bool
    traffic: Sequence[AxisTraffic]  # the most bytes first
    loose_cards: Sequence[Card]  # that no edge joins, such as errors
    folded: Folded = Folded([], [], [])
    cards: Mapping[Box | Cluster, Card] = {}
    notes: Sequence[str] = ()  # what was left out or folded
    hints: Sequence[Hint] = ()
    headline: Sequence[str] = ()  # the time of a step


def _traffic_by_axis(collectives: list[Collective]) -> list[AxisTraffic]:
    by_axes: dict[str, dict[str, list[Collective]]] = {}
    for one in sorted(collectives, key=lambda one: -step_bytes(one)):
        by_axes.setdefault(over(one), {}).setdefault(kind_name(one), []).append(one)
    rows = []
    for axes, by_kind in by_axes.items():
        members = [one for group in by_kind.values() for one in group]
        kinds = dot_separated(*(f"{kind} {amount(group)}" for kind, group in by_kind.items()))
        rows.append(AxisTraffic(axes, sum(map(step_bytes, members)), amount(members), kinds))
    return sorted(rows, key=lambda row: -row.bytes)


def _forecast(document: Document) -> tuple[Traffic | None, list[str]]:
    """The result has the forecast if one is called for and can be made, and what to say of it."""
    if not document.needs_forecast or document.devices < 2:
        return None, []
    notes = ["Not partitioned yet: sizes are of whole arrays, and collectives are a forecast."]
    if why := why_predicted(document.index):
        notes = [sentence(why), "Arrays are shown whole."]
    try:
        return document.forecast, notes
    except HloError as error:
        return None, [f"Not partitioned yet, and the collectives to come cannot be forecast: {error}"]


@cached
def _model(program: Program, document: Document) -> Model:
    forecast, caveats = _forecast(document)
    graph = graph_of(program, document.outline.root, forecast)
    return Model(graph, passes_of(graph), forecast, caveats)


def model_graph(document: Document) -> Model:
    """The graph is that of one device's program. All the pictures of a document share it."""
    document.require_valid("The outline")
    forecast, _ = _forecast(document)
    return _model(document.partitioning.local if forecast else inlined(document.index), document)


@cached
def _folded(program: Program, document: Document, focus: Part, is_open: bool) -> Folded:
    """The pictures of the model and of the devices mostly have the same boxes."""
    graph, passes, *_ = model_graph(document)
    opened = graph.groups.keys() if is_open else largest_groups(graph, passes, focus)
    return fold(graph, passes, opened, focus, named_arguments(program.index))


def _totals(document: Document, traffic: Traffic) -> str:
    root = document.outline.root
    figures = [plural(root.instructions, "instruction")]
    if root.flops:
        figures.append(format_flops(root.flops))
    if traffic.collectives:
        figures.append(f"each device sends {amount(traffic.collectives)}")
    if document.outline.per_device and document.total_devices > 1:
        figures.append("flops are one device's" if document.index.compiled else "flops and arrays are one device's")
    if not all(call.runs.known for call in inlined(document.index).calls):
        figures.append("a loop of unknown length counts once")
    if "conditional" in document.index.by_opcode:
        figures.append("every branch counts as taken")
    return " · ".join(figures)


def _time_outside(boxes: Sequence[Box], part: Part) -> list[str]:
    """The result says how much of the predicted time no box shows, if that is enough to be missed."""
    whole = part.predicted_seconds if part.measured_seconds is None else None
    shown = sum(item.predicted_seconds for item in {item for box in boxes if not box.is_outside for item in box.items})
    if not whole or whole - shown < _NOTICED_SHARE * whole:
        return []
    return [f"Operations that have no box take {format_seconds(whole - shown)} of the time."]


def _devices_title(traffic: Traffic, device: int | None) -> str:
    mesh = traffic.mesh
    title = f" on {plural(mesh.devices.size, 'device')}"
    if axes := [f"{axis.name}={axis.size}" for axis in mesh.axes if axis.size > 1]:
        title += f", mesh {' × '.join(axes)}"
    return title if device is None else f"{title}, seen from device {device}"


def _errors(document: Document) -> tuple[list[Card], list[str]]:
    """The result has cards for the first errors, and a note if there are more."""
    errors = [one for one in document.verification.diagnostics if one.severity is Severity.ERROR]
    cards = [
        Card(f"error at line {one.line}", one.rule, wrap(one.message, _ERROR_WIDTH, max_lines=4), Tone.ERROR)
        for one in errors[:_MAX_ERRORS]
    ]
    return cards, [f"the first {len(cards)} of {len(errors):,} errors are shown"] if len(errors) > len(cards) else []


def _marked(card: Card, box: Box, by_instruction: Mapping[Instruction, Finding]) -> Card:
    """The card names the advice about any of the box's instructions."""
    held = [node.op.inst for node in box.nodes if box.kind is not Kind.RESULTS]
    held += [] if box.communicates else [item.inst for item in box.items]
    found = (by_instruction[inst] for inst in held if inst in by_instruction)
    rules = dict.fromkeys(f"{one.sign} {one.rule}" for one in found if one.advice)
    return (
        card._replace(name=f"{ADVICE_SIGN} {card.name}", details=[*card.details, *rules], tone=Tone.FINDING)
        if rules
        else card
    )


def _advice_lines(findings: Sequence[Finding]) -> list[str]:
    texts = [f"{one.sign} {one.rule}: {one.message}" for one in findings if one.advice]
    lines = [line for text in texts[:_MAX_ADVICE] for line in wrap(text, _ADVICE_WIDTH, max_lines=2, placeholder=" …")]
    return [*lines, f"{ADVICE_SIGN} and {len(texts) - _MAX_ADVICE:,} more"] if texts[_MAX_ADVICE:] else lines


def _copies(node: Node) -> int:
    """The result is how many unrolled layers share the node's box."""
    counts = []
    group: Group | None = node.parent
    while group:
        counts.append(group.part.copies if group.part else 1)
        group = group.parent
    return prod(counts)


def _fits_open(graph: Graph, max_nodes: int) -> bool:
    return (
        sum(1 / _copies(node) for node in graph.nodes if node.is_matmul or node.collective) <= _OPEN_SHARE * max_nodes
    )


def of_model(
    document: Document,
    scope: str | None = None,
    *,
    with_devices: bool = False,
    device: int | None = None,
    max_nodes: int = 0,
) -> Diagram:
    """The picture shows the outline as boxes, or the part of it at `scope`. Raises `Unsound` if the module has errors.

    Every group is open if that leaves room within `max_nodes`, and otherwise the largest are.
    """
    outline = document.outline
    focus = outline.find(scope) if scope else outline.root
    is_whole = focus is outline.root
    graph, passes, forecast, (*caveats,) = model_graph(document)
    traffic = forecast or document.traffic
    is_open = bool(max_nodes) and _fits_open(graph, max_nodes)
    folded = _folded(graph.program, document, focus, is_open)

    captions = Captions(
        document=document,
        mesh=traffic.mesh if with_devices else None,
        device=device,
        bytes_sent=total_of(traffic.collectives).bytes_sent,
        is_forecast=forecast is not None,
        is_crowded=len(folded.boxes) > _FEW_BOXES,
        names=named_arguments(document.index),
        results=graph.program.entry.results,
    )
    findings = findings_of(document, document.advice)
    by_instruction = findings_by_instruction(findings)
    cards: dict[Box | Cluster, Card] = {box: _marked(captions.box(box), box, by_instruction) for box in folded.boxes}
    for cluster in {cluster for box in folded.boxes for cluster in box.clusters}:
        cards[cluster] = captions.cluster(
            cluster, [box for box in folded.boxes if is_whole and cluster in box.clusters]
        )

    title = document.module.name + (f": {focus.path}" if focus.path else "")
    if traffic.unread:
        unread = plural(len(traffic.unread), "instruction")
        caveats.append(f"Not counted: {unread} that may communicate in a way that cannot be read.")
    elif with_devices and not traffic.collectives and not caveats:
        caveats.append("No device sends anything.")
    if not is_whole:
        caveats.append("Totals and shares are of the whole program.")
    caveats += _time_outside(folded.boxes, focus)
    if passes.is_inferred:
        caveats.append("No names tell the passes apart, so forward is what a scalar result, the loss, depends on.")
    errors, more_errors = _errors(document)
    boxes = plural(len(folded.boxes), "box", "boxes")
    return Diagram(
        title=title + _devices_title(traffic, device) if with_devices else title,
        headline=[*headline_lines(document), *_advice_lines(findings)],
        lines=[_totals(document, traffic), *caveats, *map(sentence, more_errors)],
        shows_devices=with_devices,
        traffic=_traffic_by_axis(traffic.collectives) if with_devices and is_whole else [],
        loose_cards=errors,
        folded=folded,
        cards=cards,
        notes=[f"the picture has {boxes} for {plural(focus.instructions, 'instruction')}"],
        hints=[] if is_open else [Hint.PARTS_CAN_BE_OPENED, Hint.ANOTHER_COMPUTATION],
    )


def of_collectives(document: Document, device: int | None) -> Diagram:
    """The picture shows the errors of a module that has no program, and the collectives in its text."""
    traffic = document.traffic
    by_route: dict[Hashable, list[Collective]] = {}
    for collective in traffic.collectives:
        by_route.setdefault(route_key(collective), []).append(collective)
    routes = sorted(by_route.values(), key=lambda members: -sum(map(step_bytes, members)))
    errors, more_errors = _errors(document)
    notes = ["only the collectives in the text are drawn, since the module has errors or is incomplete", *more_errors]
    if len(routes) > _MAX_LISTED:
        notes.append(f"{plural(len(routes) - _MAX_LISTED, 'lighter kind')} of traffic left out")
    if not routes:
        notes.append("the text has no collective")
    sent = total_of(traffic.collectives).bytes_sent
    captions = Captions(document=document, mesh=traffic.mesh, device=device, bytes_sent=sent)
    return Diagram(
        title=document.module.name + _devices_title(traffic, device),
        lines=list(map(sentence, notes)),
        shows_devices=True,
        traffic=_traffic_by_axis(traffic.collectives),
        loose_cards=[*errors, *map(captions.collectives, routes[:_MAX_LISTED])],
        notes=notes,
        hints=[Hint.ALL_COLLECTIVES] if len(routes) > _MAX_LISTED else [],
    )
