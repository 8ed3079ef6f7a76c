"""The flow of a tree of elements, given which of them are open."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from inspector.analysis.outline.parts import Part
from inspector.base.formatting import format_share
from inspector.ir.module import Instruction
from inspector.ir.shape import ArrayShape
from inspector.program.alike_names import beginning, ending
from inspector.views.graph.edges import Reach
from inspector.views.graph.elements import BACKWARD, FORWARD, MATMULS, Element, Step, Tree, holding
from inspector.views.graph.flow import Block, Flow, Wire
from inspector.views.graph.nodes import ARGUMENTS
from inspector.views.report import Line, Piece
from inspector.views.topics.operation_text import brief_text

MAX_BLOCKS = 35
_FIRST_BLOCKS = 17  # that a model opens with
_MAX_SHORTCUTS = 3
_MAX_OWN_ARGUMENTS = 2  # that are drawn beside the instruction that reads them
_LIGHT = 1 / 200  # of the heaviest wire into the same block
_NAME_WIDTH = 34
_REMARK_WIDTH = 22
_LEAST_SHARE = 0.005
_SIGNS = {"network": "⇄", "compute": "■", "recompute": "■"}


class Link(NamedTuple):
    source: Element
    target: Element
    size: int
    first_use: tuple[bool, int]  # whether it leads back in the text, and the position of the step that it reaches
    step: Step  # that the bytes come from
    is_direct: bool = True  # and not through closed glue
    is_on_cycle: bool = False


class Wish(NamedTuple):
    """What the user wants to see. Ids outlast an edit of the module."""

    opened: Sequence[str] | None  # the ids of the frames, the latest last; None at the start
    chosen: str | None  # the id of the block with the cursor; None if that goes to the selection
    selection: Part | Instruction
    reveals: bool = False  # whether the way to the selection is opened
    signs: Mapping[Instruction, Piece] = {}  # to show besides the tree's


class Opened(NamedTuple):
    flow: Flow
    elements: Mapping[str, Element]  # the blocks and the frames
    frames: tuple[str, ...]  # the latest last
    chosen: str


def _count(opened: Collection[Element], root: Element) -> int:
    return len(root.children) + sum(len(one.children) - 1 for one in opened)


def _first_opened(tree: Tree, wanted: Sequence[Element]) -> list[Element]:
    """The way to each of `wanted` is open while there is room. A model with none of those gets its costliest parts."""
    opened: dict[Element, None] = {}
    for element in wanted:
        more = opened | dict.fromkeys(element.path[:-1])
        if not opened or _count(more, tree.root) <= _FIRST_BLOCKS:
            opened = more
    waiting = list(tree.root.children) if tree.by_parts and not opened else []
    while parts := [one for one in waiting if not one.is_instruction and one.meaning != "argument"]:
        # The forward pass tells what a model is, though the backward pass costs more.
        part = max(parts, key=lambda one: (one.path[0].id == FORWARD, one.share))
        is_detail = 2 * sum(one.is_instruction for one in part.children) > len(part.children)
        if opened and (is_detail or _count([*opened, part], tree.root) > _FIRST_BLOCKS):
            break
        opened[part] = None
        waiting = part.children
    return list(opened)


def _fitted(root: Element, opened: Sequence[Element], chosen: Element | None) -> dict[Element, list[Element]]:
    """Maps each frame to what it shows. To make room the earliest are closed, and then distant neighbours joined."""
    way = chosen.path if chosen else []
    frames = [one for one in opened if all(outer in opened for outer in one.path)]
    for frame in list(frames):
        if frame not in way and _count(frames, root) > MAX_BLOCKS:
            frames = [one for one in frames if frame not in one.path]
    shown = {frame: frame.children for frame in (root, *frames)}
    for frame in (root, *(one for one in way[:-1] if one in shown)):
        if sum(map(len, shown.values())) - len(frames) > MAX_BLOCKS:
            shown[frame] = []
            for is_apart, group in groupby(frame.children, key=lambda one: one in shown or one in way):
                run = list(group)
                if not is_apart and len(run) > 2:
                    more = holding(f"{run[0].id}…", f"{len(run)} more", run)
                    more.parent, more.joined, run = frame, run, [more]
                shown[frame] += run
    return shown


def _links(shown: Mapping[Element, list[Element]]) -> list[Link]:
    """There is one for each pair of blocks that data passes between."""
    blocks = [one for members in shown.values() for one in members if one not in shown]
    block_of = {step: block for block in blocks for step in block.steps}
    readers = list(block_of.items())
    for frame in sorted((one for one in shown if one.is_instruction), key=lambda one: -len(one.path)):
        last = max(frame.children, key=lambda one: (one.site.instruction is one.site.computation.root, one.position))
        block_of |= dict.fromkeys(frame.steps, block_of[last.steps[-1]])
    links: dict[tuple[Element, Element], Link] = {}
    through: dict[Step, dict[Element, tuple[Step, int]]] = {}  # the latest step of each block that reaches glue
    for step, target in sorted(readers, key=lambda pair: pair[0].position):
        arriving: dict[Element, tuple[Step, int]] = {}
        for origin, size in step.inputs.items():
            for source, (far, most) in through.get(origin, {}).items():
                if source not in arriving or min(size, most) >= arriving[source][1]:
                    arriving[source] = far, min(size, most)
        arriving |= {
            block_of[one]: (one, size) for one, size in step.inputs.items() if one in block_of and one not in through
        }
        if target.is_glue:
            through[step] = arriving
            continue
        for source, (origin, size) in arriving.items():
            known = links.get((source, target))
            if (source is not target or origin is step) and (known is None or size > known.size):
                first_use = known.first_use if known else (origin.position >= step.position, step.position)
                links[source, target] = Link(source, target, size, first_use, origin, origin in step.inputs)
    return list(links.values())


def _in_order(tree: Tree, root: Element, shown: Mapping[Element, list[Element]], links: list[Link]) -> list[Element]:
    """The blocks come as they run. Where parts feed each other, their matmuls decide, or else the first use."""
    heaviest: dict[Element, int] = {}
    for link in links:
        heaviest[link.target] = max(heaviest.get(link.target, 0), link.size)
    reach = Reach[Element]()
    for members in shown.values() if tree.by_parts else ():
        for upper, lower in pairwise(one for one in members if one.meaning in MATMULS):
            reach.add(upper, lower)
    for link in sorted(links, key=lambda link: (link.size < _LIGHT * heaviest[link.target], link.first_use)):
        for upper, lower in zip(link.source.path, link.target.path):
            if upper is not lower:
                if upper not in reach.below(lower):
                    reach.add(upper, lower)
                break

    def blocks(frame: Element) -> Iterator[Element]:
        waiting = sorted(shown[frame], key=lambda one: one.is_glue and one not in shown)
        while waiting:
            first = next(one for one in waiting if not any(one in reach.below(other) for other in waiting))
            waiting.remove(first)
            yield from blocks(first) if first in shown else [first]

    return list(blocks(root))


def _main_links(links: list[Link], order: list[Element]) -> list[Link]:
    """Every link between the instructions of a pass stays. Of the rest, those go that a longer way stands for."""
    forward = [link for link in links if order.index(link.source) < order.index(link.target)]
    reach = Reach(forward)

    def is_exact(link: Link) -> bool:
        source, target = link.source, link.target
        is_apart = {source.path[0].id, target.path[0].id} == {FORWARD, BACKWARD}  # saved activations are too many
        return link.is_direct and source.is_instruction and target.is_instruction and not is_apart

    kept = [link for link in links if link.is_on_cycle or (link in forward and is_exact(link))]
    shortcuts = []
    others = (link for link in forward if link not in kept)
    for link in sorted(others, key=lambda link: (-link.size, order.index(link.target) - order.index(link.source))):
        source, target = link.source, link.target
        if source.id == ARGUMENTS:
            continue
        if reach.has_detour(source, target):
            shortcuts += [link] if source.parent in target.path and len(source.path) > 1 else []
        elif source.path[0] is target.path[0] or _is_needed(link, kept):
            kept.append(link)
    # The arguments are read everywhere, so they lead only to where the work begins.
    starts = [link for link in forward if link.source.id == ARGUMENTS and _is_needed(link, kept, of_source=False)]
    kept += sorted(starts, key=lambda link: order.index(link.target))[:1] + shortcuts[:_MAX_SHORTCUTS]
    rising = (link for link in links if link not in forward and is_exact(link) and len(link.target.steps) == 1)
    return kept + [link for link in rising if all(one.source is not link.source for one in kept)]


def _is_needed(link: Link, kept: list[Link], of_source: bool = True) -> bool:
    """Whether its target would otherwise have no input, or its source no user."""
    has_user = any(one.source is link.source for one in kept)
    return all(one.target is not link.target for one in kept) or (of_source and not has_user)


def _with_cycles_marked(tree: Tree, links: list[Link]) -> list[Link]:
    holders = (one for inst in tree.document.on_cycles for one in tree.find(inst))
    steps = {step for one in holders for step in one.steps}
    among = [link for link in links if link.step in steps and not steps.isdisjoint(link.target.steps)]
    reach = Reach(among)
    return [link._replace(is_on_cycle=link in among and link.source in reach.below(link.target)) for link in links]


def _own_arguments(order: list[Element]) -> Iterator[Link]:
    """Yields links from single named arguments to the shown instructions that read them."""
    room = max(0, MAX_BLOCKS - len(order))
    closed = [one for one in order if one.id == ARGUMENTS]
    arguments = {one.steps[0]: one for part in closed if part.inside for one in part.inside()}
    arguments = {step: one for step, one in arguments.items() if one.name != one.site.instruction.name}
    for target in (one for one in order if one.is_instruction):
        inputs = target.steps[0].inputs
        for step in [step for step in inputs if step in arguments][: min(room, _MAX_OWN_ARGUMENTS)]:
            room -= 1
            yield Link(arguments[step], target, inputs[step], (False, 0), step)


def _name(element: Element) -> str:
    if element.meaning == "argument" and len(element.name) > _REMARK_WIDTH:
        return ending(".".join(element.name.split(".")[-2:]), _NAME_WIDTH)
    return (ending if element.part and element.part.is_scope else beginning)(element.name, _NAME_WIDTH)


def _remark(tree: Tree, element: Element) -> str:
    """An instruction that has no other remark names its operation, unless its name does."""
    if element.remark or not element.is_instruction or element.meaning == "argument":
        return beginning(element.remark, _REMARK_WIDTH)
    operation = brief_text(tree.document.index, element.site.instruction).partition(",")[0]
    return "" if operation.replace("-", "_") in element.name.replace("-", "_") else beginning(operation, _REMARK_WIDTH)


def _label(tree: Tree, element: Element, mark: Piece | None, is_open: bool) -> Line:
    role = f"bar_{element.meaning}" if element.is_instruction and element.meaning != "plain" else ""
    signs = ("▾" if is_open else "▸" if element.inside else "") + (_SIGNS.get(element.meaning, "") if role else "")
    pieces = [
        Piece(signs, role or "link"),
        mark or Piece(""),
        Piece(_name(element), mark.role if mark else role if element.is_instruction else "name"),
        Piece(_remark(tree, element), "faint"),
        Piece(format_share(element.share) if is_open and element.share >= _LEAST_SHARE else "", "faint"),
    ]
    *first, last = (piece for piece in pieces if piece.text)
    return [*(piece._replace(text=f"{piece.text} ") for piece in first), last]


def _granted(tree: Tree, wish: Wish) -> tuple[list[Element], Element | None]:
    """The result has the elements to open, and the one that has to show."""
    selection = wish.selection
    selected = (tree.find_part(selection) if isinstance(selection, Part) else tree.find(selection))[:1]
    revealed = selected if wish.reveals else []
    if wish.opened is None:
        marked = [one for inst in tree.marks for one in tree.find(inst)[:1]]
        opened = _first_opened(tree, revealed + marked)
    else:
        known = {one.id: one for one in tree.root.children}
        while (
            more := {one.id: one for id in wish.opened if id in known for one in known[id].children}.items()
            - known.items()
        ):
            known.update(more)
        opened = [known[id] for id in wish.opened if id in known]
    opened = list(dict.fromkeys([*opened, *(one for element in revealed for one in element.path[:-1])]))
    members = (one for frame in (tree.root, *opened) for one in frame.children)
    return opened, next((one for one in members if one.id == wish.chosen), selected[0] if selected else None)


def _wired(tree: Tree, root: Element, shown: Mapping[Element, list[Element]]) -> tuple[list[Element], list[Link]]:
    """The result has the blocks in their order, and the links to draw."""
    links = _links(shown)
    order = _in_order(tree, root, shown, links)
    return order, _main_links(_with_cycles_marked(tree, links), order)


def _wire(link: Link) -> Wire:
    shape = link.step.shape
    text = shape.plain if isinstance(shape, ArrayShape) and link.source.is_instruction else ""
    return Wire(link.source.id, link.target.id, link.size, text, link.is_on_cycle)


def flow_inside(tree: Tree, root: Element) -> tuple[Flow, list[Element]]:
    """The flow of one element comes with the elements of its blocks, which have no labels.

    Its costliest parts are open while there is room, and so is a fusion that is all it holds.
    """
    shown = {root: root.children}
    waiting = list(root.children)
    while parts := [one for one in waiting if one.inside and (not one.is_instruction or root.children == [one])]:
        part = max(parts, key=lambda one: one.share)
        waiting.remove(part)
        if root.children == [part] or sum(map(len, shown.values())) + len(part.children) <= _FIRST_BLOCKS:
            shown[part] = part.children
            waiting += part.children
    order, links = _wired(tree, root, shown)
    blocks = [Block(one.id, (), tuple(frame.id for frame in one.path[len(root.path) : -1])) for one in order]
    titles = {frame.id: _label(tree, frame, None, is_open=True) for frame in shown if frame is not root}
    return Flow(blocks, list(map(_wire, links)), titles), order


def opened_flow(tree: Tree, wish: Wish) -> Opened:
    """The flow has about `MAX_BLOCKS` at most."""
    opened, chosen = _granted(tree, wish)
    shown = _fitted(tree.root, opened, chosen)
    order, links = _wired(tree, tree.root, shown)
    frames = {one: tuple(frame.id for frame in one.path[:-1]) for one in order}
    for link in list(_own_arguments(order)):
        links = [one for one in links if (one.source.id, one.target) != (ARGUMENTS, link.target)] + [link]
        if link.source not in frames:
            order.insert(order.index(link.target), link.source)
            frames[link.source] = frames[link.target]

    def finding(element: Element) -> Piece | None:
        return next((tree.signs[one] for one in (element, *element.joined) if one in tree.signs), None)

    def label(element: Element) -> Line:
        sign = wish.signs.get(element.site.instruction) if element.is_instruction else None
        return _label(
            tree,
            element,
            sign or (None if element in shown and not element.is_instruction else finding(element)),
            element in shown,
        )

    def block(element: Element) -> Block:
        share = element.share if element.share >= _LEAST_SHARE else 0.0
        mark = finding(element)
        meaning = element.meaning if not mark else "error" if mark.role == "error" else "finding"
        return Block(element.id, [label(element)], frames[element], share, meaning)

    titles = {frame.id: label(frame) for frame in shown if frame is not tree.root}
    elements = {one.id: one for one in (*order, *shown) if one is not tree.root}
    way = [one.id for one in chosen.path if one.id in elements] if chosen else []
    flow = Flow(list(map(block, order)), list(map(_wire, links)), titles)
    return Opened(flow, elements, tuple(titles), way[-1] if way else order[0].id)
