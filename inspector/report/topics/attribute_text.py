"""Layouts and attributes in words."""

from collections.abc import Iterator, Sequence

from inspector.analysis.communication.collective_axes import routes_of
from inspector.analysis.dataflow.trip_count import trip_count
from inspector.analysis.devices.participants import implied_topology, mode_of
from inspector.analysis.graph.module_index import ModuleIndex
from inspector.ir.devices import Mesh
from inspector.ir.formatting import format_bytes, listed, plural
from inspector.ir.module import Instruction
from inspector.ir.opcodes import COLLECTIVE_KIND
from inspector.ir.shape import MERGED, ArrayShape, is_known
from inspector.ir.window import WindowDimension, spatial_dimensions
from inspector.report.topics.channels import devices_text
from inspector.report.topics.memory import space_name


def layout_words(shape: ArrayShape) -> Iterator[str]:
    layout = shape.written_layout
    if layout is None or not is_known(shape):
        return
    order = layout.minor_to_major
    if shape.rank > 1:
        usual = {tuple(sorted(order)): "column-major: ", tuple(sorted(order, reverse=True)): "row-major: "}.get(
            order, ""
        )
        yield f"{usual}dimension {order[0]} is contiguous, then {listed(order[1:])}"
    if layout.tiles:
        first, *inner = ("×".join("*" if size == MERGED else str(size) for size in tile) for tile in layout.tiles)
        yield f"stored in tiles of {first}" + "".join(f", packed as {tile}" for tile in inner)
        wasted = shape.padded_bytes - shape.bytes
        yield (
            f"padding wastes {format_bytes(wasted)} of {format_bytes(shape.padded_bytes)}"
            f" ({100 * wasted // shape.padded_bytes}%)"
            if wasted > 0
            else "no padding"
        )
    if layout.element_bits:
        yield f"{plural(layout.element_bits, 'bit')} to an element"
    if layout.memory_space:
        yield f"in {space_name(layout.memory_space)}"


def _sized(shape: ArrayShape, axes: Sequence[int]) -> str:
    return (
        ", ".join(f"{axis} (size {shape.dims[axis] if 0 <= axis < shape.rank else 'none'})" for axis in axes) or "none"
    )


def _window_words(window: Sequence[WindowDimension]) -> Iterator[str]:
    def each(field: str) -> str:
        return "×".join(str(getattr(one, field)) for one in window)

    yield f"a {each('size')} window, moved by {each('stride')}"
    if any(one.low or one.high for one in window):
        yield "padded by " + ", ".join(f"{one.low} before and {one.high} after" for one in window)
    for field, words in (("base_dilation", "input elements {} apart"), ("window_dilation", "window elements {} apart")):
        if any(getattr(one, field) > 1 for one in window):
            yield words.format(each(field))


def _route_words(index: ModuleIndex, inst: Instruction, mesh: Mesh | None) -> Iterator[str]:
    used, (route,) = routes_of([inst], implied_topology(index.module.topology, [inst]), None, mesh)
    along = f" along {', '.join(route.axes)}" if route.axes and used is mesh else ""
    if route.pairs is not None:
        yield f"{plural(len(route.pairs), 'pair')}{along}"
    elif route.groups:
        yield f"{plural(len(route.groups), 'group')} of {route.group_size}{along} ({mode_of(inst).value} ids)"
    if text := devices_text(route.pairs, route.groups):
        yield text


def attribute_words(index: ModuleIndex, inst: Instruction, mesh: Mesh | None) -> Iterator[str]:
    if not index.is_well_formed(inst):
        return
    get, shapes = inst.attributes.get, [o.shape for o in inst.operands if isinstance(o.shape, ArrayShape)]
    if get("lhs_contracting_dims") and len(shapes) > 1:
        for verb, kind in (("sums over", "contracting"), ("is batched over", "batch")):
            if get(f"lhs_{kind}_dims"):
                yield (
                    f"{verb} dimension {_sized(shapes[0], get(f'lhs_{kind}_dims', ()))} of the left"
                    f" and {_sized(shapes[1], get(f'rhs_{kind}_dims', ()))} of the right"
                )
    if labels := get("dim_labels"):
        roles = (
            ("input", "batch", "b", "features", "f"),
            ("kernel", "inputs", "i", "outputs", "o"),
            ("output", "batch", "b", "features", "f"),
        )
        for part, (name, first, a, second, b) in zip(labels, roles):
            yield (
                f"{name}: {first} in dimension {part.index(a)}, {second} in {part.index(b)},"
                f" space in {listed(spatial_dimensions(part)) or 'none'}"
            )
    if get("window"):
        yield from _window_words(inst.attributes["window"])
    if inst.opcode == "reduce" and shapes:
        yield f"reduces dimension {_sized(shapes[0], inst.attributes['dimensions'])}"
    if inst.opcode == "while":
        trips = trip_count(index, inst)
        yield "runs an unknown number of times" if trips is None else f"runs {plural(trips, 'time')}"
    if inst.opcode in COLLECTIVE_KIND or inst.opcode in ("send", "recv"):
        yield from _route_words(index, inst, mesh)
