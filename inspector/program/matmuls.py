"""The flops of whatever runs on a matrix unit: dots, convolutions, and the library calls that stand for them."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto
from fractions import Fraction
from math import prod
from typing import Any, NamedTuple

from inspector.ir.custom_calls import PALLAS_KERNELS, Role, custom_call_target, role_of
from inspector.ir.element_types import ElementType
from inspector.ir.module import Instruction
from inspector.ir.shape import ArrayShape, Shape, TupleShape, arrays
from inspector.ir.window import spatial_dimensions
from inspector.text.metadata import backend_config, config_text

_MLIR_NUMBER = re.compile(r"\b(\w++) = (?:([0-9]{1,18}) :|(true))")
_MLIR_ESTIMATE = re.compile(r'\bcost_estimate_json = "([^"]*+)"')
_TRANSFORMER_ENGINE_GEMMS = (Role.TRANSFORMER_ENGINE_GEMM, Role.TRANSFORMER_ENGINE_GROUPED_GEMM)
_CAUSAL_MASKS = range(2, 6)  # of TransformerEngine
_CUSTOM_PARTITIONING = "CustomSPMDPartitioning"
_JAX_FORWARD, _JAX_BACKWARD = 10, 13  # how many operands JAX gives cuDNN's attention


class MatmulKind(Enum):
    DOT = auto()
    CONVOLUTION = auto()
    ATTENTION = auto()  # fused, and counted by convention
    KERNEL = auto()  # a Pallas kernel, counted as its author estimated


class Matmul(NamedTuple):
    inst: Instruction
    kind: MatmulKind
    flops: int
    element: ElementType  # the wider of its operands' types, which decides the peak that it can reach
    precision: str  # "default", "high", "highest", or the name of a dot algorithm such as "dot_bf16_bf16_f32_x3"


class _Uncountable(Exception):
    """A library call lacks what its flops are worked out from."""


def _array(inst: Instruction) -> ArrayShape:
    """Its result, or the first of several."""
    array = next((array for _, array in arrays(inst.shape)), None)
    if array is None:
        raise _Uncountable
    return array


def _field(config: Any, *path: str) -> Any:
    """What JSON has at that path, or None."""
    for key in path:
        config = config.get(key) if isinstance(config, Mapping) else None
    return config


def _integers(values: Any) -> list[int]:
    """JSON from a proto writes 64-bit integers as strings."""
    if not isinstance(values, list) or not all(str(value).isdecimal() and len(str(value)) < 20 for value in values):
        raise _Uncountable
    return list(map(int, values))


def _dot_flops(inst: Instruction, contracting: Sequence[int]) -> int:
    lhs = _array(inst.operands[0])
    if any(axis >= lhs.rank for axis in contracting) or len(set(contracting)) < len(contracting):
        raise _Uncountable
    return 2 * _array(inst).elements * prod(lhs.dims[axis] for axis in contracting)


def factors(inst: Instruction) -> Sequence[Instruction]:
    """Returns the two operands that a matmul multiplies. TransformerEngine puts each one's scales right after it."""
    return inst.operands[:3:2] if role_of(inst) in _TRANSFORMER_ENGINE_GEMMS else inst.operands[:2]


def _ragged_dot_flops(inst: Instruction, *taken: Sequence[int]) -> int:
    """`taken` holds the batch, contracting and group dimensions of the second operand."""
    dims = _array(inst.operands[1]).dims
    free = (size for axis, size in enumerate(dims) if not any(axis in axes for axes in taken))
    return 2 * _array(inst.operands[0]).elements * prod(free)


def _grouped_gemm_flops(inst: Instruction) -> int:
    ragged = _field(backend_config(inst), "grouped_gemm_backend_config", "ragged_dot_dimension_numbers")
    return _ragged_dot_flops(
        inst,
        _integers(_field(ragged, "dot_dimension_numbers", "rhs_batch_dimensions") or []),
        _integers(_field(ragged, "dot_dimension_numbers", "rhs_contracting_dimensions")),
        _integers(_field(ragged, "rhs_group_dimensions") or []),
    )


class _MlirConfig(dict[str, int]):
    """The numbers in a config that is an MLIR dictionary. It lacks those that are negative or false."""

    def __init__(self, inst: Instruction) -> None:
        found = _MLIR_NUMBER.findall(inst.attributes.backend_config)
        super().__init__((key, int(number or 1)) for key, number, _ in found)

    def __missing__(self, key: str) -> int:
        raise _Uncountable


def _transformer_engine_gemm_flops(inst: Instruction) -> int:
    config = _MlirConfig(inst)
    lhs, rhs = map(_array, factors(inst))
    boundary = config["lhs_axis_boundary"]
    summed = prod(lhs.dims[:boundary] if "lhs_transposed" in config else lhs.dims[boundary:])
    if boundary > lhs.rank or not summed or rhs.elements % summed:
        raise _Uncountable
    # With a collective inside it, either the first operand is gathered or the result is scattered.
    return 2 * max(_array(inst).elements * summed, lhs.elements * rhs.elements // summed)


def _transformer_engine_grouped_gemm_flops(inst: Instruction) -> int:
    """The groups share out either M or K, so their number does not count."""
    config = _MlirConfig(inst)
    if "M" in config:  # as earlier releases write it
        return 2 * config["M"] * config["N"] * config["K"]
    return 2 * config["lhs_left_size"] * config["lhs_right_size"] * prod(_array(inst).dims[-1:])


def _convolution_flops(inst: Instruction, source: Instruction, kernel: Instruction, result: Instruction) -> int:
    """Padding and holes are not counted: a TPU hides the batch dimensions of its matmuls in them."""
    if "dim_labels" not in inst.attributes:
        raise _Uncountable
    labels = inst.attributes.dim_labels
    inputs, weights, outputs = (_array(one).dims for one in (source, kernel, result))
    if (len(inputs), len(weights), len(outputs)) != tuple(map(len, labels)):
        raise _Uncountable
    windows = inst.attributes.window
    steps = (step for window in windows for step in (window.stride, window.base_dilation, window.window_dilation))
    if len(windows) != len(inputs) - 2 or min(steps, default=1) < 1:  # nothing checks those of a library call
        raise _Uncountable
    spatial = zip(windows, spatial_dimensions(labels.input), spatial_dimensions(labels.output))
    pairs = prod(window.pairs_on_data(inputs[i], outputs[o]) for window, i, o in spatial)
    batch, features = (outputs[labels.output.index(role)] for role in "bf")
    return 2 * batch * features * weights[labels.kernel.index("i")] * pairs


def _attended_share(keys: int, behind: int | None, ahead: int | None) -> Fraction:
    """Returns the share of the scores in a band along their diagonal, such as a half for a causal mask.

    Each query sees `behind` keys up to its own and `ahead` after it. None is no limit.
    """
    corners = (Fraction(keys - width, keys) for width in (behind, ahead) if width is not None and width < keys)
    return 1 - sum((side**2 / 2 for side in corners), Fraction())


def _attention_flops(inst: Instruction, scores: int, head_sizes: int, share: Fraction) -> int:
    """`scores` is batch x heads x query length x key length. The backward pass computes them again."""
    flops = int(2 * scores * head_sizes * share)
    is_uncompiled_backward = custom_call_target(inst) == _CUSTOM_PARTITIONING and len(inst.operands) == _JAX_BACKWARD
    return flops * 5 // 2 if is_uncompiled_backward or "backward" in custom_call_target(inst).lower() else flops


def _transformer_engine_attention_flops(inst: Instruction) -> int:
    """From its config, since its operands may pack Q, K and V together."""
    config = _MlirConfig(inst)
    scores = prod(config[key] for key in ("input_batch", "attn_heads", "q_max_seqlen", "kv_max_seqlen"))
    head_sizes = 2 * config["head_dim"] if "head_dim" in config else config["qk_head_dim"] + config["v_head_dim"]
    behind = config["window_size_left"] + 1 if "window_size_left" in config else None
    ahead = 0 if config.get("mask_type") in _CAUSAL_MASKS else config.get("window_size_right")
    return _attention_flops(inst, scores, head_sizes, _attended_share(config["kv_max_seqlen"], behind, ahead))


def _cudnn_attention_flops(inst: Instruction) -> int:
    config = backend_config(inst).get("cudnn_fmha_backend_config")
    scores = _integers(_field(config, "intermediate_tensor_shape", "dimensions"))
    if len(inst.operands) < 3 or len(scores) != 4:
        raise _Uncountable
    head_sizes = sum(prod(_array(inst.operands[number]).dims[-1:]) for number in (0, 2))
    # JAX's window ends at the query's own position, whatever the mask.
    (window,) = _integers([_field(config, "sliding_window_length") or 0])
    is_causal = window or _field(config, "mask_type") in ("CAUSAL", "PADDING_CAUSAL")
    share = _attended_share(scores[-1], window or None, 0 if is_causal else None)
    return _attention_flops(inst, prod(scores), head_sizes, share)


def _key_length(inst: Instruction) -> int | None:
    """Returns the length of the keys if the call has the signature of JAX's wrapper of cuDNN's attention.

    Its operands are Q, K, V, a bias, four arrays of lengths and offsets, and two page tables, which must be empty. The
    backward pass also takes the softmax's statistics, the output and its gradient.
    """
    operands = [one.shape.dims for one in inst.operands if isinstance(one.shape, ArrayShape)]
    if len(operands) != len(inst.operands) or len(operands) not in (_JAX_FORWARD, _JAX_BACKWARD):
        return None
    query, key, value = operands[:3]
    if {len(query), len(key), len(value)} != {4} or operands[8:10] != [(0,), (0,)] or 0 in key:
        return None
    results = [array.dims for _, array in arrays(inst.shape)]
    if len(operands) == _JAX_FORWARD:
        outputs, statistics = results[:1], results[1:]
    elif results[:3] == [query, key, value]:
        outputs, statistics = operands[11:], operands[10:11]
    else:
        return None
    if set(outputs) != {(*query[:3], value[3])} or key[:3] != value[:3] or key[::3] != query[::3]:
        return None
    # The heads come before or after the positions, and only the statistics always have them first.
    lengths = {
        key[positions]
        for heads, positions in ((1, 2), (2, 1))
        if query[heads] % key[heads] == 0 and statistics in ([], [(query[0], query[heads], query[positions])])
    }
    return lengths.pop() if len(lengths) == 1 else None


def is_uncompiled_attention(inst: Instruction) -> bool:
    """Returns whether it is cuDNN's attention as JAX writes it before partitioning, which does not show the mask."""
    return custom_call_target(inst) == _CUSTOM_PARTITIONING and _key_length(inst) is not None


def _uncompiled_attention_flops(inst: Instruction) -> int:
    """Returns the flops under a causal mask, the usual one, which keeps the time a lower bound without any mask too."""
    keys = _key_length(inst)
    if keys is None:
        raise _Uncountable
    query, _, value = (_array(operand).dims for operand in inst.operands[:3])
    return _attention_flops(inst, prod(query[:3]) * keys, query[3] + value[3], _attended_share(keys, None, 0))


def pallas_estimate(inst: Instruction, figure: str) -> int | None:
    """The kernel's `flops`, `transcendentals` or `bytes_accessed`, if its author gave an estimate."""
    try:
        if role_of(inst) is Role.PALLAS_TPU:
            estimate = _field(backend_config(inst), "custom_call_config", "cost_estimate")
        else:
            found = _MLIR_ESTIMATE.search(config_text(inst.attributes.backend_config))
            estimate = found and json.loads(found[1].replace(r"\22", '"'))  # as MLIR escapes a quote
        return _integers([estimate.get(figure, 0)])[0] if isinstance(estimate, Mapping) else None
    except (_Uncountable, ValueError, RecursionError):
        return None


def _gemm_contracting(inst: Instruction) -> list[int]:
    """The dimensions of its first operand that a library's matmul sums over."""
    config = backend_config(inst)
    if "onednn_matmul_config" in config:
        rank = _array(inst.operands[0]).rank
        if rank < 2:
            raise _Uncountable
        return [rank - 2 if _field(config, "onednn_matmul_config", "transpose_a") else rank - 1]
    numbers = config.get("gemm_backend_config", config)  # XLA once wrote it without the outer key
    return _integers(_field(numbers, "dot_dimension_numbers", "lhs_contracting_dimensions"))


_GEMM_FLOPS: dict[Role, Callable[[Instruction], int]] = {
    Role.GEMM: lambda inst: _dot_flops(inst, _gemm_contracting(inst)),
    Role.GROUPED_GEMM: _grouped_gemm_flops,
    Role.BLOCK_SCALED_GEMM: lambda inst: 2 * _array(inst).elements * prod(_array(inst.operands[0]).dims[-1:]),
    Role.TRANSFORMER_ENGINE_GEMM: _transformer_engine_gemm_flops,
    Role.TRANSFORMER_ENGINE_GROUPED_GEMM: _transformer_engine_grouped_gemm_flops,
}


def _library_flops(inst: Instruction, role: Role) -> tuple[MatmulKind, int]:
    if role in PALLAS_KERNELS:
        flops = pallas_estimate(inst, "flops")
        if flops is None:
            raise _Uncountable
        return MatmulKind.KERNEL, flops
    if role is Role.TRANSFORMER_ENGINE_ATTENTION:
        return MatmulKind.ATTENTION, _transformer_engine_attention_flops(inst)
    if custom_call_target(inst) == _CUSTOM_PARTITIONING:
        return MatmulKind.ATTENTION, _uncompiled_attention_flops(inst)
    if role is Role.CUDNN_ATTENTION:
        return MatmulKind.ATTENTION, _cudnn_attention_flops(inst)
    if len(factors(inst)) < 2:
        raise _Uncountable
    if role in _GEMM_FLOPS:
        return MatmulKind.DOT, _GEMM_FLOPS[role](inst)
    first, second = factors(inst)
    # The window and labels of a gradient are those of the forward convolution.
    forward = {
        Role.CONVOLUTION: (first, second, inst),
        Role.CONVOLUTION_INPUT_GRADIENT: (inst, second, first),
        Role.CONVOLUTION_KERNEL_GRADIENT: (first, inst, second),
    }
    return MatmulKind.CONVOLUTION, _convolution_flops(inst, *forward[role])


def _precision(inst: Instruction) -> str:
    attributes = inst.attributes
    algorithm, precisions = attributes.algorithm, attributes.operand_precision
    if role_of(inst) in (Role.GEMM, Role.GROUPED_GEMM):
        config = backend_config(inst)
        config = _field(config.get("grouped_gemm_backend_config", config), "gemm_backend_config", "precision_config")
        algorithm = str(_field(config, "algorithm") or "").removeprefix("ALG_")
        precisions = tuple(re.findall(r"\w+", str(_field(config, "operand_precision"))))
    if algorithm.lower().startswith("dot_"):
        return algorithm.lower()
    written = {precision.lower() for precision in precisions}
    return next((precision for precision in ("highest", "high") if precision in written), "default")


def _element(inst: Instruction, kind: MatmulKind) -> ElementType:
    if kind is MatmulKind.KERNEL:  # any operand may be the one that is multiplied, so take the fastest
        floats = [
            array.element for one in (*inst.operands, inst) for _, array in arrays(one.shape) if array.element.is_float
        ]
        return min(floats, key=lambda element: element.bits, default=_array(inst).element)
    return max((_array(operand).element for operand in factors(inst)), key=lambda element: element.bits)


MATMUL_OPCODES = frozenset({"dot", "dot-general", "scaled-dot", "ragged-dot", "convolution"})
GEMM_ROLES = frozenset(_GEMM_FLOPS)
MATMUL_ROLES = frozenset(
    {
        *GEMM_ROLES,
        Role.CONVOLUTION,
        Role.CONVOLUTION_INPUT_GRADIENT,
        Role.CONVOLUTION_KERNEL_GRADIENT,
        Role.TRANSFORMER_ENGINE_ATTENTION,
        Role.CUDNN_ATTENTION,
        *PALLAS_KERNELS,
    }
)


def is_matmul(inst: Instruction) -> bool:
    """Returns whether it runs on a matrix unit: a dot, a convolution, or a library call or a kernel in their place."""
    if inst.opcode == "custom-call":
        return role_of(inst) in MATMUL_ROLES or is_uncompiled_attention(inst)
    return inst.opcode in MATMUL_OPCODES


def matmul_of(inst: Instruction) -> Matmul | None:
    """Returns the figures of a well-formed instruction that `is_matmul`, or None if the text does not give them."""
    try:
        if inst.opcode == "custom-call":
            kind, flops = _library_flops(inst, role_of(inst))
        elif inst.opcode == "convolution":
            kind, flops = MatmulKind.CONVOLUTION, _convolution_flops(inst, inst.operands[0], inst.operands[1], inst)
        elif inst.opcode == "ragged-dot":
            numbers = inst.attributes
            taken = numbers.rhs_batch_dims, numbers.rhs_contracting_dims, numbers.rhs_group_dims
            kind, flops = MatmulKind.DOT, _ragged_dot_flops(inst, *taken)
        else:
            kind, flops = MatmulKind.DOT, _dot_flops(inst, inst.attributes.lhs_contracting_dims)
        if not inst.operands and kind is not MatmulKind.KERNEL:
            return None
        return Matmul(inst=inst, kind=kind, flops=flops, element=_element(inst, kind), precision=_precision(inst))
    except _Uncountable:
        return None


def without_workspace(inst: Instruction, results: Shape) -> Shape:
    """Returns the results of a library's matmul without the scratch space that it lists last."""
    if isinstance(results, TupleShape) and len(results.elements) > 1 and role_of(inst) in MATMUL_ROLES - PALLAS_KERNELS:
        *kept, last = results.elements
        if isinstance(last, ArrayShape) and last.element.name in ("s8", "u8") and last.rank == 1:
            return kept[0] if len(kept) == 1 else TupleShape(tuple(kept))
    return results
