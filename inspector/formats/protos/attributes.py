"""An instruction's attributes as text. The opcode table says which ones each opcode has."""

from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from typing import TypeAlias

from inspector.formats.protos.devices import groups_text, sharding_text
from inspector.formats.protos.literals import f32_text, f64_text, literal_text
from inspector.formats.protos.schema import Message, enum_word
from inspector.formats.protos.shapes import element_name, shape_text
from inspector.formats.protos.spelling import braces, identifier, numbers, quoted
from inspector.ir.opcodes import OPCODES

Speller: TypeAlias = Callable[[Message], str]  # gives "" if there is nothing to write

_MAX_UNLABELLED = 8  # dimensions of a convolution


def _flag(path: str) -> Speller:
    return lambda inst: "true" if attrgetter(path)(inst) else ""


def _number(path: str) -> Speller:
    return lambda inst: str(attrgetter(path)(inst))


def _integers(path: str) -> Speller:
    return lambda inst: braces(attrgetter(path)(inst))


def _string(path: str) -> Speller:
    return lambda inst: quoted(attrgetter(path)(inst))


def _word(field: str, prefix: str = "") -> Speller:
    return lambda inst: enum_word(inst, field).removeprefix(prefix) if getattr(inst, field) else ""


def _group_count(field: str) -> Speller:
    return lambda inst: str(getattr(inst, field)) if getattr(inst, field) > 1 else ""


def _dot_dimensions(field: str) -> Speller:
    def spell(inst: Message) -> str:
        owner = inst.ragged_dot_dimension_numbers if inst.HasField("ragged_dot_dimension_numbers") else inst
        return braces(getattr(owner.dot_dimension_numbers, field))

    return spell


def _window(inst: Message) -> str:
    dimensions = inst.window.dimensions
    fields = {  # with the value that goes without saying
        "size": ([one.size for one in dimensions], None),
        "stride": ([one.stride for one in dimensions], 1),
        "pad": ([f"{one.padding_low}_{one.padding_high}" for one in dimensions], "0_0"),
        "lhs_dilate": ([one.base_dilation for one in dimensions], 1),
        "rhs_dilate": ([one.window_dilation for one in dimensions], 1),
        "rhs_reversal": ([int(one.window_reversal) for one in dimensions], 0),
    }
    written = (f"{key}={numbers(values, 'x')}" for key, (values, usual) in fields.items() if set(values) - {usual})
    return f"{{{' '.join(written)}}}"


def _labels(letters: str, first: int, second: int, spatial: Sequence[int]) -> str:
    at = {first: letters[0], second: letters[1]} | {dimension: str(label) for label, dimension in enumerate(spatial)}
    return "".join(at.get(dimension, "?") for dimension in range(min(max(at) + 1, len(at) + _MAX_UNLABELLED)))


def _dimension_labels(inst: Message) -> str:
    if not inst.HasField("convolution_dimension_numbers"):
        return ""
    of = inst.convolution_dimension_numbers
    lhs = _labels("bf", of.input_batch_dimension, of.input_feature_dimension, of.input_spatial_dimensions)
    rhs = _labels(
        "io", of.kernel_input_feature_dimension, of.kernel_output_feature_dimension, of.kernel_spatial_dimensions
    )
    result = _labels("bf", of.output_batch_dimension, of.output_feature_dimension, of.output_spatial_dimensions)
    return f"{lhs}_{rhs}->{result}"


def _slice(inst: Message) -> str:
    bounds = [[one.start, one.limit, one.stride] for one in inst.slice_dimensions]
    if all(stride == 1 for _, _, stride in bounds):
        bounds = [one[:2] for one in bounds]
    return braces(f"[{numbers(one, ':')}]" for one in bounds)


def _padding(inst: Message) -> str:
    edges = [
        [one.edge_padding_low, one.edge_padding_high, one.interior_padding] for one in inst.padding_config.dimensions
    ]
    if not any(interior for _, _, interior in edges):
        edges = [one[:2] for one in edges]
    return "x".join(numbers(one, "_") for one in edges)


def _slice_sizes(inst: Message) -> str:
    if inst.opcode == "gather":
        return braces(inst.gather_slice_sizes)
    sizes = list(inst.dynamic_slice_sizes)  # of a permute in place: a row for each slice, end to end
    array = inst.shape
    while array.tuple_shapes:
        array = array.tuple_shapes[0]
    rank = max(1, len(array.dimensions))
    return braces(braces(sizes[at : at + rank]) for at in range(0, len(sizes), rank))


def _precision(inst: Message) -> str:
    config = inst.precision_config
    if not any(config.operand_precision):
        return ""
    padded = [*config.operand_precision, *[0] * (2 - len(config.operand_precision))]
    return braces(enum_word(config, "operand_precision", number).lower() for number in padded)


def _algorithm(inst: Message) -> str:
    if inst.opcode == "rng-bit-generator":
        return enum_word(inst, "rng_algorithm").lower()
    return _word("algorithm", "ALG_")(inst.precision_config).lower()


def _accuracy(inst: Message) -> str:
    accuracy = inst.result_accuracy
    if accuracy.HasField("tolerance"):
        tolerance = accuracy.tolerance
        return (
            f"{{tolerance={{atol={f64_text(tolerance.atol)},rtol={f64_text(tolerance.rtol)},ulps={tolerance.ulps}}}}}"
        )
    return f"{{mode={enum_word(accuracy, 'mode').lower()}}}" if accuracy.mode else ""


def _sides(config: Message, fields: Callable[[Message], Iterator[str]]) -> str:
    present = [side for side in ("lhs", "rhs") if config.HasField(side)]
    sides = [f"{side}={{{' '.join(fields(getattr(config, side)))}}}" for side in present]
    return f"{{{' '.join(sides)}}}"


def _sparsity_fields(side: Message) -> Iterator[str]:
    yield f"sparsity={side.num_non_zero}x{side.block_size} dimension={side.dimension} stride={side.stride}"
    if side.idx:
        yield f"idx={side.idx}"


def _scaling_fields(side: Message) -> Iterator[str]:
    yield f"scale_idx={side.scale_idx}"
    if side.HasField("zero_idx"):
        yield f"zero_idx={side.zero_idx}"
    for field in ("strides", "steps", "block_sizes"):
        if values := getattr(side, field):
            yield f"{field}={numbers(values, 'x')}"


def _aliasing(inst: Message) -> str:
    pairs = (
        f"{braces(one.output_shape_index)}: ({one.operand_index}, {braces(one.operand_shape_index)})"
        for one in inst.output_operand_aliasing
    )
    return f"{{{', '.join(pairs)}}}"


def _typed_literal(literal: Message) -> str:
    if element_name(literal.shape) == "tuple":
        return f"( {', '.join(map(_typed_literal, literal.tuple_literals))} )"
    return f"{shape_text(literal.shape)} {literal_text(literal)}"


def _prefetch_index(inst: Message) -> str:
    if inst.HasField("cross_program_prefetch_index") or inst.is_cross_program_prefetch:
        return str(inst.cross_program_prefetch_index)
    return ""


def _domain(inst: Message) -> str:
    """The proto and the text name the two sides the other way round."""
    ends = f"entry={sharding_text(inst.domain_exit_sharding)}, exit={sharding_text(inst.domain_entry_sharding)}"
    return f'{{kind="sharding", {ends}}}'


def _api_version(inst: Message) -> str:
    word = _word("custom_call_api_version")(inst)
    return "" if word == "API_VERSION_ORIGINAL" else word


def _layout_constraints(inst: Message) -> str:
    return f"{{{', '.join(map(shape_text, inst.operand_shapes_with_layout))}}}" if inst.constrain_layout else ""


def _thread(inst: Message) -> str:
    return "" if inst.async_execution_thread in ("", "main") else quoted(inst.async_execution_thread)


_FLAGS = (
    "indices_are_sorted unique_indices is_reverse is_composite is_stable custom_call_has_side_effect is_host_transfer"
    " use_global_device_ids constrain_layout has_dynamic_root"
)
_NUMBERS = "exponent_bits mantissa_bits delta num_carries k feature_index"
_GATHER = "offset_dims collapsed_slice_dims start_index_map operand_batching_dims start_indices_batching_dims"
_SCATTER = (
    "update_window_dims inserted_window_dims scatter_dims_to_operand_dims input_batching_dims"
    " scatter_indices_batching_dims"
)
_DOT = "lhs_batch lhs_contracting rhs_batch rhs_contracting"

_SPELLERS: dict[str, Speller] = {
    **{key: _flag(key) for key in _FLAGS.split()},
    **{key: _number(key) for key in _NUMBERS.split()},
    **{key: _integers(key) for key in ("dimensions", "dynamic_slice_sizes", "fft_length")},
    **{key: _integers(f"gather_dimension_numbers.{key}") for key in _GATHER.split()},
    **{key: _integers(f"scatter_dimension_numbers.{key}") for key in _SCATTER.split()},
    **{f"{side}_dims": _dot_dimensions(f"{side}_dimensions") for side in _DOT.split()},
    **{key: _group_count(key) for key in ("feature_group_count", "batch_group_count")},
    **{key: _flag(f"triangular_solve_options.{key}") for key in ("left_side", "unit_diagonal")},
    **{key: _string(key) for key in ("custom_call_target", "infeed_config", "outfeed_config")},
    "algorithm": _algorithm,
    "api_version": _api_version,
    "async_execution_thread": _thread,
    "block_scaling_config": lambda inst: _sides(inst.block_scaling_config, _scaling_fields),
    "channel_id": lambda inst: str(inst.channel_id or inst.all_reduce_id or ""),
    "convolution_kind": lambda inst: _word("conv_kind", "CONVOLUTION_KIND_")(inst).lower(),
    "cross_program_prefetch_index": _prefetch_index,
    "dim_labels": _dimension_labels,
    "direction": lambda inst: identifier(inst.comparison_direction),
    "distribution": lambda inst: enum_word(inst, "distribution").lower(),
    "domain": _domain,
    "epsilon": lambda inst: f32_text(inst.epsilon),
    "fft_type": lambda inst: enum_word(inst, "fft_type"),
    "index": _number("tuple_index"),
    "index_vector_dim": lambda inst: str(
        inst.gather_dimension_numbers.index_vector_dim or inst.scatter_dimension_numbers.index_vector_dim
    ),
    "inferred_dimension": lambda inst: numbers(dimension for dimension in inst.dimensions[:1] if dimension >= 0),
    "iota_dimension": lambda inst: numbers(inst.dimensions[:1]) or "0",
    "is_associative": lambda inst: _word("is_associative", "TRI_STATE_")(inst).lower(),
    "kind": lambda inst: identifier(inst.fusion_kind),
    "largest": lambda inst: str(inst.largest).lower(),
    "lhs_ragged_dims": _integers("ragged_dot_dimension_numbers.lhs_ragged_dimensions"),
    "literal": lambda inst: _typed_literal(inst.literal) if inst.HasField("literal") else "",
    "lower": lambda inst: "true" if inst.cholesky_options.lower or inst.triangular_solve_options.lower else "",
    "mode": lambda inst: "rotate" if inst.shuffle_mode.HasField("rotate") else "",
    "operand_layout_constraints": _layout_constraints,
    "operand_precision": _precision,
    "order": lambda inst: identifier(inst.comparison_order) if inst.comparison_order else "",
    "outfeed_shape": lambda inst: shape_text(inst.outfeed_shape) if inst.HasField("outfeed_shape") else "",
    "output_to_operand_aliasing": _aliasing,
    "padding": _padding,
    "padding_type": _word("padding_type"),
    "replica_groups": groups_text,
    "result_accuracy": _accuracy,
    "rhs_group_dims": _integers("ragged_dot_dimension_numbers.rhs_group_dimensions"),
    "schedule": _word("custom_call_schedule"),
    "shifts": _integers("shuffle_mode.rotate.shifts"),
    "slice": _slice,
    "slice_sizes": _slice_sizes,
    "source_target_pairs": lambda inst: braces(braces([one.source, one.target]) for one in inst.source_target_pairs),
    "sparsity_config": lambda inst: _sides(inst.sparsity_config, _sparsity_fields),
    "transpose_a": lambda inst: _word("transpose_a")(inst.triangular_solve_options),
    "type": lambda inst: identifier(inst.comparison_type) if inst.comparison_type else "",
    "window": _window,
}
_OF_EVERY_OPCODE = ("opcode", "shape", "sharding", "frontend_attributes", "backend_config", "backend_config_payload")
_EMPTY = ("{}", '""')
_WRITTEN_EVEN_IF_EMPTY = ("dimensions", "replica_groups", "operand_layout_constraints")


def own_attributes(inst: Message) -> Iterator[str]:
    """Those of its opcode, other than its callees. Of an opcode that is newer than this release, none."""
    opcode = OPCODES.get(inst.opcode)
    if opcode is None:
        return
    for key in (*opcode.required, *opcode.optional):
        text = _SPELLERS[key](inst) if key in _SPELLERS else ""
        is_needed = key in opcode.required or key in _WRITTEN_EVEN_IF_EMPTY
        if key == "dimensions" and inst.opcode.endswith("all-to-all"):  # XLA refuses an empty list there
            is_needed = False
        if text and (text not in _EMPTY or is_needed):
            yield f"{key}={text}"


def has_attributes(inst: Message) -> bool:
    """Whether it has any but those that every opcode may have."""
    return any(field.name not in _OF_EVERY_OPCODE for field, _ in inst.ListFields())


def frontend_attributes(owner: Message) -> Iterator[str]:
    if given := owner.frontend_attributes.map[:]:
        entries = sorted((identifier(entry.key), quoted(entry.value)) for entry in given)
        yield f"frontend_attributes={braces(f'{key}={value}' for key, value in dict(entries).items())}"


def _origin_leaf(element: Message) -> str:
    if not element.HasField("original_array"):
        return "{}"
    array = element.original_array
    return f"{{{quoted(array.instruction_name)}{f' {braces(array.shape_index)}' if array.shape_index else ''}}}"


def _origin_tree(shape: Message, leaves: dict[tuple[int, ...], str], at: tuple[int, ...] = ()) -> str:
    if element_name(shape) != "tuple":
        return leaves.get(at, "{}")
    return f"({', '.join(_origin_tree(one, leaves, (*at, index)) for index, one in enumerate(shape.tuple_shapes))})"


def _origin(inst: Message) -> str:
    if inst.original_value.is_synthetic_call:
        return "{[synthetic_call]}"
    leaves = {tuple(element.shape_index): _origin_leaf(element) for element in inst.original_value.elements}
    return f"{{{_origin_tree(inst.shape, leaves)}}}"


def _statistics(viz: Message) -> str:
    values = (f"{identifier(one.stat_name)}={f64_text(one.stat_val)}" for one in viz.statistics)
    return braces([f"visualizing_index={viz.stat_index_to_visualize}", *values])


def common_attributes(inst: Message) -> Iterator[str]:
    if inst.HasField("sharding"):
        yield f"sharding={sharding_text(inst.sharding)}"
    yield from frontend_attributes(inst)
    if leaves := inst.parameter_replication.replicated_at_leaf_buffers:
        yield f"parameter_replication={braces(str(leaf).lower() for leaf in leaves)}"
    if inst.original_value.elements or inst.original_value.is_synthetic_call:
        yield f"origin={_origin(inst)}"
    if inst.statistics_viz.statistics:
        yield f"statistics={_statistics(inst.statistics_viz)}"
