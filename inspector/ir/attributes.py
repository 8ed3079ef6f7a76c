"""Attributes: which phrase each key takes, and the frozen set of them that instructions share."""

from collections.abc import Iterable
from typing import Any, NamedTuple

COMMON_KEYS = frozenset(
    "sharding metadata backend_config frontend_attributes control-predecessors"
    " parameter_replication statistics origin".split()
)
HEADER_KEYS = frozenset(
    "is_scheduled entry_computation_layout input_output_alias buffer_donor replica_count"
    " alias_passthrough_params num_partitions allow_spmd_sharding_propagation_to_parameters"
    " allow_spmd_sharding_propagation_to_output frontend_attributes origin_recovery_table"
    " debug_attributes backend_config".split()
)
COMPUTATION_KEYS = frozenset({"execution_thread", "backend_config"})

_KEYS_BY_PHRASE = {
    "integer": "index channel_id iota_dimension exponent_bits mantissa_bits delta k num_carries"
    " inferred_dimension index_vector_dim feature_group_count batch_group_count feature_index"
    " cross_program_prefetch_index replica_count num_partitions cost_estimate_ns",
    "number": "epsilon",
    "boolean": "indices_are_sorted unique_indices is_reverse is_associative is_stable largest"
    " lower left_side unit_diagonal is_composite custom_call_has_side_effect is_host_transfer"
    " use_global_device_ids constrain_layout has_dynamic_root is_scheduled"
    " alias_passthrough_params",
    "booleans": "parameter_replication allow_spmd_sharding_propagation_to_parameters"
    " allow_spmd_sharding_propagation_to_output",
    "string": "custom_call_target infeed_config outfeed_config async_execution_thread execution_thread channel_name",
    "word": "direction type order distribution algorithm mode convolution_kind fft_type"
    " transpose_a kind api_version schedule padding_type",
    "words": "operand_precision",
    "integers": "dimensions shifts dynamic_slice_sizes offset_dims collapsed_slice_dims"
    " start_index_map operand_batching_dims start_indices_batching_dims update_window_dims"
    " inserted_window_dims scatter_dims_to_operand_dims input_batching_dims"
    " scatter_indices_batching_dims lhs_batch_dims lhs_contracting_dims rhs_batch_dims"
    " rhs_contracting_dims lhs_ragged_dims rhs_group_dims fft_length",
    "sizes": "slice_sizes",
    "pairs": "source_target_pairs",
    "name": "to_apply calls condition body select scatter true_computation false_computation",
    "names": "branch_computations called_computations control-predecessors",
    "groups": "replica_groups",
    "ranges": "slice",
    "labels": "dim_labels",
    "shape": "outfeed_shape",
    "shapes": "operand_layout_constraints",
    "program": "entry_computation_layout",
    "aliases": "input_output_alias output_to_operand_aliasing",
    "donors": "buffer_donor",
    "dictionary": "frontend_attributes",
    "typed_literal": "literal",
    "opaque": "backend_config",
    "record": "result_accuracy statistics sparsity_config block_scaling_config",
    "recovery": "origin_recovery_table",
    "debugging": "debug_attributes",
    **{key: key for key in ("sharding", "window", "padding", "metadata", "origin", "domain")},
}
PHRASE_OF = {key: phrase for phrase, keys in _KEYS_BY_PHRASE.items() for key in keys.split()}
CALLEE_KEYS = frozenset([*_KEYS_BY_PHRASE["name"].split(), "branch_computations", "called_computations"])

_DOT_ALGORITHMS = (
    "any_f8_any_f8_f32 any_f8_any_f8_f32_fast_accum f16_f16_f16 f16_f16_f32 bf16_bf16_bf16"
    " bf16_bf16_f32 bf16_bf16_f32_x3 bf16_bf16_f32_x6 bf16_bf16_f32_x9 tf32_tf32_f32"
    " tf32_tf32_f32_x3 f32_f32_f32 f64_f64_f64"
)
# The words that a key accepts, by key or by "opcode key". Lower-case words are read in any case.
_WORDS = {
    "direction": "EQ NE LT LE GT GE",
    "type": "FLOAT TOTALORDER SIGNED UNSIGNED",
    "order": "PARTIAL TOTAL WEAK",
    "distribution": "rng_uniform rng_normal",
    "rng-bit-generator algorithm": "rng_default rng_three_fry rng_philox",
    "algorithm": "unset " + " ".join(f"dot_{name}" for name in _DOT_ALGORITHMS.split()),
    "shuffle mode": "rotate",
    "mode": "cross_replica cross_partition cross_replica_and_partition flattened_id",
    "convolution_kind": "fprop dgrad wgrad unset",
    "fft_type": "FFT IFFT RFFT IRFFT",
    "transpose_a": "NO_TRANSPOSE TRANSPOSE ADJOINT",
    "kind": "kLoop kInput kOutput kCustom",
    "api_version": "api_version_original api_version_status_returning"
    " api_version_status_returning_unified api_version_typed_ffi",
    "schedule": "schedule_none schedule_earliest schedule_latest",
    "padding_type": "PADDING_VALID PADDING_SAME PADDING_INVALID",
    "operand_precision": "default high highest",
}


def accepted_words(opcode: str, key: str) -> list[str]:
    return _WORDS.get(f"{opcode} {key}", _WORDS.get(key, "")).split()


class Flaw(NamedTuple):
    """What is wrong with an attribute's value."""

    message: str
    offset: int = 0  # into the value's text
    unknown: bool = False  # well formed, but with a part that may be newer than this release
    tolerated: bool = False  # XLA reads it, though it means nothing


class Attribute(NamedTuple):
    key: str
    text: str  # the value as written
    value: Any  # what the text means; None if the key is unknown or the text unreadable
    flaw: Flaw | None = None


# Values that differ from one instruction to the next, and that no rule of one instruction reads.
_PARTICULAR = frozenset({"metadata", "backend_config", "control-predecessors", *CALLEE_KEYS})


class Attributes(dict[str, Any]):
    """The readable values by key. Shared between instructions, so never change one."""

    __slots__ = ("callees", "cache_key", "retired", "written")

    def __init__(self, written: Iterable[Attribute] = (), retired: bool = False) -> None:
        self.written = tuple(written)
        self.retired = retired  # a form that XLA has dropped, and that today's table cannot judge
        callees: tuple[str, ...] = ()
        form = "retired " if retired else ""
        for key, text, value, flaw in self.written:
            if value is not None:
                self[key] = value
                if key in CALLEE_KEYS:
                    callees += (value,) if isinstance(value, str) else value
            if not flaw and (key in _PARTICULAR or (key == "channel_id" and value > 0)):
                form += f"{key} "
            else:
                form += f"{key}={text} "
        self.callees = callees
        self.cache_key = form  # instructions alike in this and in all shapes get the same verdict

    def text_of(self, key: str) -> str | None:
        return next((attribute.text for attribute in self.written if attribute.key == key), None)

    def frontend(self, key: str) -> str | None:
        entries: dict[str, str] = self.get("frontend_attributes", {})
        return entries.get(key)


NO_ATTRIBUTES = Attributes()
