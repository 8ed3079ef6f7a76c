"""The opcode table. An ordinary opcode is one row here and nothing else."""

from collections.abc import Mapping
from enum import Flag, StrEnum
from typing import NamedTuple

from inspector.ir.element_types import Kind

MANY = 1 << 62


class Family(StrEnum):
    SOURCE = "source"
    ELEMENTWISE = "elementwise"
    MOVEMENT = "data movement"
    TUPLE = "tuple"
    LINEAR_ALGEBRA = "linear algebra"
    REDUCTION = "reduction"
    CALL = "call"
    COMMUNICATION = "communication"


class Forwards(Flag):
    """What a result has in common with operand 0."""

    NOTHING = 0
    VALUE = 1
    BUFFER = 2
    BOTH = VALUE | BUFFER


class Elementwise(NamedTuple):
    """Operands of one shape and of an `accepted` kind; `result` is "same", "real" or "pred"."""

    accepted: Kind
    result: str = "same"


class Opcode(NamedTuple):
    name: str
    family: Family
    min_operands: int
    max_operands: int
    required: tuple[str, ...] = ()  # attributes
    optional: tuple[str, ...] = ()
    inferable: bool = True  # whether the text may leave the result shape out
    elementwise: Elementwise | None = None
    transcendental: bool = False
    forwards: Forwards = Forwards.NOTHING
    wraps: str = ""  # for a short form such as `slice-start`: the opcode inside
    step: str = ""  # "start", "update" or "done" of `async-*` and its short forms


_TABLE: dict[str, Opcode] = {}


def _add(
    family: Family,
    names: str,
    operands: int | tuple[int, int],
    required: str = "",
    optional: str = "",
    inferable: bool = True,
) -> None:
    min_operands, max_operands = (operands, operands) if isinstance(operands, int) else operands
    for name in names.split():
        _TABLE[name] = Opcode(
            name=name,
            family=family,
            min_operands=min_operands,
            max_operands=max_operands,
            required=tuple(required.split()),
            optional=tuple(optional.split()),
            inferable=inferable,
        )


def _elementwise(names: str, operands: int, accepted: Kind, result: str = "same", transcendental: bool = False) -> None:
    accuracy = "result_accuracy" if transcendental and operands == 1 else ""
    _add(Family.ELEMENTWISE, names, operands, optional=accuracy)
    for name in names.split():
        rule = Elementwise(accepted, result)
        _TABLE[name] = _TABLE[name]._replace(elementwise=rule, transcendental=transcendental)


def _forwarding(names: str, forwards: Forwards) -> None:
    for name in names.split():
        _TABLE[name] = _TABLE[name]._replace(forwards=forwards)


_ANY, _SOME = (0, MANY), (1, MANY)
_DOT = "lhs_batch_dims lhs_contracting_dims rhs_batch_dims rhs_contracting_dims operand_precision"
_PACKED = "algorithm sparsity_config block_scaling_config"
_CONVOLUTION = "window feature_group_count batch_group_count operand_precision"
_GROUPS = "replica_groups channel_id"
_GLOBAL = f"{_GROUPS} use_global_device_ids constrain_layout"
_TRANSFER = "channel_id is_host_transfer"
_ALIASING = "output_to_operand_aliasing"

# fmt: off
_elementwise("floor ceil round-nearest-afz round-nearest-even", 1, Kind.FLOAT)
_elementwise("cbrt erf", 1, Kind.FLOAT, transcendental=True)
_elementwise("exponential exponential-minus-one exp2 log log-plus-one log2 logistic sqrt rsqrt"
             " sine cosine tan sinh cosh tanh asin acos asinh acosh atanh",
             1, Kind.INEXACT, transcendental=True)
_elementwise("abs", 1, Kind.SIGNED | Kind.INEXACT, "real")
_elementwise("sign", 1, Kind.SIGNED | Kind.INEXACT)
_elementwise("negate", 1, Kind.NUMBER)
_elementwise("not", 1, Kind.PRED | Kind.INTEGER)
_elementwise("count-leading-zeros popcnt", 1, Kind.INTEGER)
_elementwise("real imag", 1, Kind.INEXACT, "real")
_elementwise("is-finite", 1, Kind.FLOAT, "pred")
_elementwise("add multiply mulhi maximum minimum", 2, Kind.ANY)
_elementwise("subtract divide remainder shift-left shift-right-arithmetic shift-right-logical",
             2, Kind.NUMBER)
_elementwise("power", 2, Kind.NUMBER, transcendental=True)
_elementwise("atan2", 2, Kind.INEXACT, transcendental=True)
_elementwise("and or xor", 2, Kind.PRED | Kind.INTEGER)
_elementwise("fma", 3, Kind.NUMBER)
_add(Family.ELEMENTWISE, "complex", 2)
_add(Family.ELEMENTWISE, "compare", 2, "direction", "type order")
_add(Family.ELEMENTWISE, "select clamp", 3)
_add(Family.ELEMENTWISE, "convert bitcast-convert", 1, inferable=False)
_add(Family.ELEMENTWISE, "stochastic-convert", 2, inferable=False)
_add(Family.ELEMENTWISE, "reduce-precision", 1, "exponent_bits mantissa_bits", inferable=False)
_add(Family.ELEMENTWISE, "map", _SOME, "to_apply", "dimensions")

_add(Family.SOURCE, "parameter constant", 0, inferable=False)
_add(Family.SOURCE, "iota", 0, "iota_dimension", inferable=False)
_add(Family.SOURCE, "replica-id partition-id", 0)
_add(Family.SOURCE, "rng", _ANY, "distribution", inferable=False)
_add(Family.SOURCE, "rng-bit-generator", 1, "algorithm", inferable=False)
_add(Family.SOURCE, "rng-get-and-update-state", 0, "delta", inferable=False)

_add(Family.MOVEMENT, "copy", 1)
_add(Family.MOVEMENT, "copy-start", 1, "", "cross_program_prefetch_index", inferable=False)
_add(Family.MOVEMENT, "bitcast copy-done", 1, inferable=False)
_add(Family.MOVEMENT, "broadcast", 1, "", "dimensions")
_add(Family.MOVEMENT, "reshape", 1, "", "inferred_dimension", inferable=False)
_add(Family.MOVEMENT, "dynamic-reshape", _SOME, inferable=False)
_add(Family.MOVEMENT, "transpose reverse get-dimension-size", 1, "dimensions")
_add(Family.MOVEMENT, "set-dimension-size", 2, "dimensions")
_add(Family.MOVEMENT, "shuffle", 1, "dimensions mode shifts")
_add(Family.MOVEMENT, "concatenate", _SOME, "dimensions")
_add(Family.MOVEMENT, "slice", 1, "slice", inferable=False)
_add(Family.MOVEMENT, "dynamic-slice", _SOME, "dynamic_slice_sizes", inferable=False)
_add(Family.MOVEMENT, "dynamic-update-slice", (2, MANY), inferable=False)
_add(Family.MOVEMENT, "pad", 2, "padding")
_add(Family.MOVEMENT, "gather", 2,
     "offset_dims collapsed_slice_dims start_index_map index_vector_dim slice_sizes",
     "indices_are_sorted operand_batching_dims start_indices_batching_dims")
_add(Family.MOVEMENT, "scatter", (3, MANY),
     "update_window_dims inserted_window_dims scatter_dims_to_operand_dims index_vector_dim to_apply",
     "indices_are_sorted unique_indices input_batching_dims scatter_indices_batching_dims")

_add(Family.TUPLE, "tuple after-all", _ANY)
_add(Family.TUPLE, "get-tuple-element", 1, "index")
_add(Family.TUPLE, "opt-barrier", 1)
_add(Family.TUPLE, "add-dependency", 2)
_add(Family.TUPLE, "domain", 1, "domain")

_forwarding("opt-barrier add-dependency domain", Forwards.BOTH)
_forwarding("copy", Forwards.VALUE)
_forwarding("bitcast", Forwards.BUFFER)

_add(Family.REDUCTION, "reduce", (2, MANY), "dimensions to_apply")
_add(Family.REDUCTION, "reduce-window", (2, MANY), "to_apply", "window")
_add(Family.REDUCTION, "select-and-scatter", 3, "select scatter", "window")
_add(Family.REDUCTION, "scan", _SOME, "dimensions num_carries to_apply", "is_reverse is_associative")
_add(Family.REDUCTION, "sort", _SOME, "dimensions to_apply", "is_stable")
_add(Family.REDUCTION, "topk", 1, "k", "largest is_stable")

_add(Family.LINEAR_ALGEBRA, "dot dot-general", (2, MANY), "", f"{_DOT} {_PACKED}")
_add(Family.LINEAR_ALGEBRA, "ragged-dot", 3, "", f"{_DOT} lhs_ragged_dims rhs_group_dims")
_add(Family.LINEAR_ALGEBRA, "scaled-dot", 4, "", f"{_DOT} algorithm")
_add(Family.LINEAR_ALGEBRA, "convolution", (2, MANY), "dim_labels",
     f"{_CONVOLUTION} {_PACKED} convolution_kind")
_add(Family.LINEAR_ALGEBRA, "fft", 1, "fft_type fft_length")
_add(Family.LINEAR_ALGEBRA, "cholesky", 1, "", "lower")
_add(Family.LINEAR_ALGEBRA, "triangular-solve", 2, "", "left_side lower unit_diagonal transpose_a")
_add(Family.LINEAR_ALGEBRA, "batch-norm-training", 3, "epsilon feature_index")
_add(Family.LINEAR_ALGEBRA, "batch-norm-inference batch-norm-grad", 5, "epsilon feature_index")

_add(Family.CALL, "call", _ANY, "to_apply", "is_composite")
_add(Family.CALL, "fusion", _ANY, "kind calls", _ALIASING, inferable=False)
_add(Family.CALL, "while", 1, "condition body")
_add(Family.CALL, "conditional", (2, MANY), "",
     "true_computation false_computation branch_computations")
_add(Family.CALL, "custom-call", _ANY, "custom_call_target",
     "custom_call_has_side_effect operand_layout_constraints called_computations to_apply"
     f" {_ALIASING} api_version schedule literal dim_labels padding_type {_CONVOLUTION}",
     inferable=False)
_add(Family.CALL, "async-start", _ANY, "calls", f"async_execution_thread {_ALIASING}", False)
_add(Family.CALL, "async-update", _SOME, "", f"calls async_execution_thread {_ALIASING}", False)
_add(Family.CALL, "async-done", _SOME, "", "calls async_execution_thread", False)


def _communication(names: str, operands: int | tuple[int, int], required: str, optional: str) -> None:
    _add(Family.COMMUNICATION, names, operands, required, optional, inferable=False)


_communication("infeed", 1, "", "infeed_config")
_communication("outfeed", 2, "", "outfeed_shape outfeed_config")
_communication("send", 2, "", _TRANSFER)
_communication("recv send-done recv-done", 1, "", _TRANSFER)
_communication("all-reduce all-reduce-start", _ANY, "to_apply", f"{_GLOBAL} mode")
_communication("reduce-scatter", _SOME, "to_apply dimensions", f"{_GLOBAL} mode")
_communication("all-gather all-gather-start", _SOME, "dimensions", _GLOBAL)
_communication("all-to-all", _SOME, "", f"{_GROUPS} dimensions constrain_layout")
_communication("ragged-all-to-all", 6, "", f"{_GROUPS} dimensions")
_communication("collective-broadcast", _SOME, "", f"{_GROUPS} has_dynamic_root")
_communication("collective-reduce", _SOME, "to_apply", f"{_GLOBAL} has_dynamic_root")
_communication("collective-permute collective-permute-start", _SOME, "source_target_pairs",
               "channel_id slice_sizes")
_communication("all-reduce-done all-gather-done collective-permute-done", 1, "", "")
# fmt: on

# Gone from XLA with nothing that they could be rewritten to.
_add(Family.TUPLE, "tuple-select", 3)
_add(Family.CALL, "trace", 1, inferable=False)
_add(Family.CALL, "host-compute", _ANY, "", "channel_name cost_estimate_ns", inferable=False)
RETIRED = frozenset({"tuple-select", "trace", "host-compute"})

DONE_OF = {
    "send": "send-done",
    "recv": "recv-done",
    "copy-start": "copy-done",
    "all-reduce-start": "all-reduce-done",
    "all-gather-start": "all-gather-done",
    "collective-permute-start": "collective-permute-done",
}


class HandleLayout(NamedTuple):
    """Where the shape of a start holds what."""

    operands: int | None  # the tuple element that only refers to them
    result: tuple[int, ...]


ASYNC_HANDLE = HandleLayout(operands=0, result=(1,))  # of `async-start` and its short forms
HANDLE_LAYOUT = {
    "all-gather-start": ASYNC_HANDLE,
    "collective-permute-start": ASYNC_HANDLE,
    "all-reduce-start": HandleLayout(operands=None, result=()),
    "copy-start": HandleLayout(operands=1, result=(0,)),
    "send": HandleLayout(operands=0, result=(2,)),
}
START_OF = {done: start for start, done in DONE_OF.items()}
PLAIN_OPCODES = tuple(_TABLE)


def _add_asynchronous_forms() -> None:
    """`slice-start` and the like stand for `async-start` around a computation of one instruction."""
    own_keys = {}
    for step in ("start", "update", "done"):
        outer = _TABLE[f"async-{step}"] = _TABLE[f"async-{step}"]._replace(step=step)
        own_keys[step] = tuple(key for key in outer.optional if key != "calls")
    paired = {name.removesuffix("-start") for name in DONE_OF} | {*DONE_OF, *START_OF}
    for inner in [_TABLE[name] for name in PLAIN_OPCODES if name not in paired]:
        if inner.step or inner.name in ("parameter", "constant"):
            continue
        for step in ("start", "update", "done"):
            outer = _TABLE[f"async-{step}"]
            name = f"{inner.name}-{step}"
            _TABLE[name] = Opcode(
                name=name,
                family=inner.family,
                min_operands=outer.min_operands,
                max_operands=outer.max_operands,
                required=inner.required if step == "start" else (),
                optional=(inner.optional if step == "start" else ()) + own_keys[step],
                inferable=False,
                wraps=inner.name,
                step=step,
            )


_add_asynchronous_forms()
OPCODES: Mapping[str, Opcode] = _TABLE

CONTROL_FLOW = frozenset({"while", "conditional", "call"})
TRANSFERS = frozenset({"send", "send-done", "recv", "recv-done"})
COLLECTIVES = frozenset(
    name
    for name in PLAIN_OPCODES
    if not name.endswith("-start")
    and {"replica_groups", "source_target_pairs"} & {*_TABLE[name].required, *_TABLE[name].optional}
)
# Each opcode that begins a collective, and the kind that it begins.
COLLECTIVE_KIND = {name + suffix: name for name in COLLECTIVES for suffix in ("", "-start")}
ASYNC_STEPS = frozenset(name for name, opcode in _TABLE.items() if opcode.step)
ELEMENTWISE = frozenset(name for name in PLAIN_OPCODES if _TABLE[name].family is Family.ELEMENTWISE)
