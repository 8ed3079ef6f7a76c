"""The flops of whatever runs on a matrix unit: dots, convolutions, and the library calls that stand for them."""

import re
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from math import prod
from typing import Any, NamedTuple

from inspector.ir.custom_calls import Role, custom_call_target, role_of
from inspector.ir.element_types import ElementType
from inspector.ir.module import Instruction
from inspector.ir.shape import ArrayShape, arrays
from inspector.ir.window import spatial_dimensions
from inspector.text.metadata import backend_config

_MLIR_INTEGER = re.compile(r"(\w++) = ([0-9]{1,18}) :")
_CAUSAL_MASKS = range(2, 6)  # of TransformerEngine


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


def _ragged_dot_flops(inst: Instruction) -> int:
    attributes = inst.attributes
    taken = (*attributes.rhs_batch_dims, *attributes.rhs_contracting_dims, *attributes.rhs_group_dims)
    free = (size for axis, size in enumerate(_array(inst.operands[1]).dims) if axis not in taken)
    return 2 * _array(inst.operands[0]).elements * prod(free)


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


def _attention_flops(scores: int, head_sizes: int, is_causal: bool, is_backward: bool) -> int:
    """`scores` is batch x heads x query length x key length. The backward pass computes them again."""
    flops = 2 * scores * head_sizes
    if is_causal:
        flops //= 2
    return flops * 5 // 2 if is_backward else flops


def _transformer_engine_flops(inst: Instruction) -> int:
    """From its config, since its operands may pack Q, K and V together."""
    config = {key: int(value) for key, value in _MLIR_INTEGER.findall(inst.attributes.backend_config)}
    try:
        scores = prod(config[key] for key in ("input_batch", "attn_heads", "q_max_seqlen", "kv_max_seqlen"))
        head_sizes = 2 * config["head_dim"] if "head_dim" in config else config["qk_head_dim"] + config["v_head_dim"]
    except KeyError:
        raise _Uncountable from None
    is_backward = "backward" in custom_call_target(inst)
    return _attention_flops(scores, head_sizes, config.get("mask_type") in _CAUSAL_MASKS, is_backward)


def _cudnn_attention_flops(inst: Instruction) -> int:
    config = backend_config(inst).get("cudnn_fmha_backend_config")
    scores = _integers(_field(config, "intermediate_tensor_shape", "dimensions"))
    if len(inst.operands) < 3 or len(scores) != 4:
        raise _Uncountable
    head_sizes = sum(prod(_array(inst.operands[number]).dims[-1:]) for number in (0, 2))
    is_causal = _field(config, "mask_type") in ("CAUSAL", "PADDING_CAUSAL")
    return _attention_flops(prod(scores), head_sizes, is_causal, "Backward" in custom_call_target(inst))


def pallas_estimate(inst: Instruction, figure: str) -> int | None:
    """The kernel's `flops`, `transcendentals` or `bytes_accessed`, if its author gave an estimate."""
    estimate = _field(backend_config(inst), "custom_call_config", "cost_estimate")
    if not isinstance(estimate, Mapping):
        return None
    try:
        return _integers([estimate.get(figure, 0)])[0]
    except _Uncountable:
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


def _library_flops(inst: Instruction, role: Role) -> tuple[MatmulKind, int]:
    if role is Role.PALLAS_TPU:
        flops = pallas_estimate(inst, "flops")
        if flops is None:
            raise _Uncountable
        return MatmulKind.KERNEL, flops
    if role is Role.TRANSFORMER_ENGINE_ATTENTION:
        return MatmulKind.ATTENTION, _transformer_engine_flops(inst)
    if role is Role.CUDNN_ATTENTION:
        return MatmulKind.ATTENTION, _cudnn_attention_flops(inst)
    if len(inst.operands) < 2:
        raise _Uncountable
    first, second = inst.operands[:2]
    if role is Role.GEMM:
        return MatmulKind.DOT, _dot_flops(inst, _gemm_contracting(inst))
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
    if role_of(inst) is Role.GEMM:
        config = _field(backend_config(inst), "gemm_backend_config", "precision_config")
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
    return max((_array(operand).element for operand in inst.operands[:2]), key=lambda element: element.bits)


MATMUL_OPCODES = frozenset({"dot", "dot-general", "scaled-dot", "ragged-dot", "convolution"})
MATMUL_ROLES = frozenset(
    {
        Role.GEMM,
        Role.CONVOLUTION,
        Role.CONVOLUTION_INPUT_GRADIENT,
        Role.CONVOLUTION_KERNEL_GRADIENT,
        Role.TRANSFORMER_ENGINE_ATTENTION,
        Role.CUDNN_ATTENTION,
        Role.PALLAS_TPU,
    }
)


def matmul_of(inst: Instruction) -> Matmul | None:
    """For a well-formed instruction of `MATMUL_OPCODES` or `MATMUL_ROLES`. None if the text does not give its flops."""
    try:
        if inst.opcode == "custom-call":
            kind, flops = _library_flops(inst, role_of(inst))
        elif inst.opcode == "convolution":
            kind, flops = MatmulKind.CONVOLUTION, _convolution_flops(inst, inst.operands[0], inst.operands[1], inst)
        elif inst.opcode == "ragged-dot":
            kind, flops = MatmulKind.DOT, _ragged_dot_flops(inst)
        else:
            kind, flops = MatmulKind.DOT, _dot_flops(inst, inst.attributes.lhs_contracting_dims)
        if not inst.operands and kind is not MatmulKind.KERNEL:
            return None
        return Matmul(inst=inst, kind=kind, flops=flops, element=_element(inst, kind), precision=_precision(inst))
    except _Uncountable:
        return None
