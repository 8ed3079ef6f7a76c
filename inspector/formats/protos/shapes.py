"""Shapes and layouts as text."""

from inspector.base.errors import InputError
from inspector.formats.protos.schema import Message, enum_word
from inspector.formats.protos.spelling import numbers, spelled_once

_UNBOUNDED = -(1 << 63)  # as a dimension's size, and as a tile's `*`


def element_name(shape: Message) -> str:
    return enum_word(shape, "element_type").lower()


def _layout_fields(layout: Message) -> str:
    text = ""
    if layout.tiles:
        tiles = (numbers("*" if size == _UNBOUNDED else size for size in tile.dimensions) for tile in layout.tiles)
        text += "T" + "".join(f"({tile})" for tile in tiles)
    if layout.tail_padding_alignment_in_elements > 1:
        text += f"L({layout.tail_padding_alignment_in_elements})"
    if layout.index_primitive_type:
        text += f"#({enum_word(layout, 'index_primitive_type').lower()})"
    if layout.pointer_primitive_type:
        text += f"*({enum_word(layout, 'pointer_primitive_type').lower()})"
    if layout.element_size_in_bits:
        text += f"E({layout.element_size_in_bits})"
    if layout.memory_space:
        text += f"S({layout.memory_space})"
    if layout.split_configs:
        text += "SC" + "".join(f"({split.dimension}:{numbers(split.split_indices)})" for split in layout.split_configs)
    if layout.dynamic_shape_metadata_prefix_bytes:
        text += f"M({layout.dynamic_shape_metadata_prefix_bytes})"
    return text


def _layout(shape: Message) -> str:
    fields = _layout_fields(shape.layout)
    order = numbers(shape.layout.minor_to_major[:])
    if fields:
        return f"{{{order}:{fields}}}"
    return f"{{{order}}}" if order else ""


def _dimension(size: int, is_dynamic: bool) -> str:
    if size == _UNBOUNDED:
        return "?"
    return f"<={size}" if is_dynamic else str(size)


@spelled_once
def shape_text(shape: Message) -> str:
    """Protobuf bounds how deeply messages nest, and so this recursion."""
    element = element_name(shape)
    if element == "tuple":
        return f"({', '.join(map(shape_text, shape.tuple_shapes))})"
    if element == "buffer":
        return f"b({', '.join(map(shape_text, shape.tuple_shapes))})"
    if element == "opaque_type":
        return "opaque[]"
    if not shape.element_type:
        raise InputError("the proto is damaged: a shape has no element type")
    sizes = shape.dimensions[:]
    dynamic = shape.is_dynamic_dimension[:] + [False] * len(sizes)
    return f"{element}[{numbers(map(_dimension, sizes, dynamic))}]{_layout(shape)}"
