"""The custom calls whose meaning is known. A new one is a row of `_KNOWN`."""

from enum import Enum, auto

from inspector.ir.module import Instruction


class Role(Enum):
    __hash__ = object.__hash__  # that of `Enum` is Python code

    UNKNOWN = auto()  # any other target, or no custom call at all
    SHARDING_CONSTRAINT = auto()
    RESULT_SHARDING = auto()
    GSPMD_ENTER_MANUAL = auto()
    GSPMD_LEAVE_MANUAL = auto()
    SHARDY_ENTER_MANUAL = auto()
    SHARDY_LEAVE_MANUAL = auto()
    BEGIN_COLLECTIVE = auto()  # these two mark the fusions that a TPU spreads a collective over
    END_COLLECTIVE = auto()
    COLLECTIVE_START = auto()  # JAX's asynchronous collectives, until the compiler turns them into real ones
    COLLECTIVE_DONE = auto()
    CREATE_BUFFER = auto()
    PIN = auto()
    UNPIN = auto()
    CONTROL_DEPENDENCY = auto()
    RNG_SEED = auto()
    MOVE_TO_HOST = auto()
    MOVE_TO_DEVICE = auto()
    BOOKKEEPING = auto()  # any other that computes nothing
    TOP_K = auto()
    ELEMENTWISE = auto()  # or nearly so, as a norm is
    CHOLESKY = auto()
    TRIANGULAR_SOLVE = auto()
    QR = auto()
    GEMM = auto()
    GROUPED_GEMM = auto()
    BLOCK_SCALED_GEMM = auto()
    TRANSFORMER_ENGINE_GEMM = auto()
    TRANSFORMER_ENGINE_GROUPED_GEMM = auto()
    CONVOLUTION = auto()
    CONVOLUTION_INPUT_GRADIENT = auto()
    CONVOLUTION_KERNEL_GRADIENT = auto()
    TRANSFORMER_ENGINE_ATTENTION = auto()
    CUDNN_ATTENTION = auto()
    PALLAS_TPU = auto()
    PALLAS_GPU = auto()


_UNKNOWN = Role.UNKNOWN  # an enum is slow to look a member up
_KNOWN = {
    "Sharding": Role.SHARDING_CONSTRAINT,
    "xla.sdy.FuncResultSharding": Role.RESULT_SHARDING,
    "SPMDFullToShardShape": Role.GSPMD_ENTER_MANUAL,
    "SPMDShardToFullShape": Role.GSPMD_LEAVE_MANUAL,
    "xla.sdy.GlobalToLocalShape": Role.SHARDY_ENTER_MANUAL,
    "xla.sdy.LocalToGlobalShape": Role.SHARDY_LEAVE_MANUAL,
    "AsyncCollectiveStart": Role.BEGIN_COLLECTIVE,
    "AsyncCollectiveDone": Role.END_COLLECTIVE,
    **{
        f"{kind}-{step}": role
        for kind in ("all-gather", "all-reduce", "reduce-scatter", "all-to-all", "collective-permute")
        for step, role in (("start", Role.COLLECTIVE_START), ("done", Role.COLLECTIVE_DONE))
    },
    "CreateBuffer": Role.CREATE_BUFFER,
    "Pin": Role.PIN,
    "Unpin": Role.UNPIN,
    "control_dep": Role.CONTROL_DEPENDENCY,
    "GetRngSeed": Role.RNG_SEED,
    "MoveToHost": Role.MOVE_TO_HOST,
    "MoveToDevice": Role.MOVE_TO_DEVICE,
    **dict.fromkeys(
        "AllocateBuffer ConcatBitcast AssumeGatherIndicesInBound GatherScatterIndicesBitpacked LayoutConstraint"
        " xla.sdy.ShardingGroup xla.sdy.PropagationBarrier Noop PrepareAsyncCallStart PrepareAsyncCallDone"
        " AwsNeuronTransferWithStaticRing".split(),
        Role.BOOKKEEPING,
    ),
    **dict.fromkeys(("TopK", "__gpu$TopK"), Role.TOP_K),
    **dict.fromkeys(
        "__op$quantize __op$dequantize AwsNeuronGelu AwsNeuronGeluBackward AwsNeuronRmsNorm te_act_lu_ffi"
        " te_dact_dbias_quantize_ffi te_dbias_quantize_ffi te_grouped_quantize_ffi te_grouped_quantize_v2_ffi"
        " te_dequantize_ffi te_norm_forward_ffi te_norm_backward_ffi".split(),
        Role.ELEMENTWISE,
    ),
    **dict.fromkeys(("lapack_spotrf_ffi", "lapack_dpotrf_ffi"), Role.CHOLESKY),
    **dict.fromkeys(("lapack_strsm_ffi", "lapack_dtrsm_ffi"), Role.TRIANGULAR_SOLVE),
    **dict.fromkeys(("lapack_sgeqrf_ffi", "lapack_dgeqrf_ffi"), Role.QR),
    "__onednn$matmul": Role.GEMM,
    # hipBLASLt and MIOpen go by NVIDIA's names.
    **dict.fromkeys(
        ("__cublas$gemm", "__cublas$lt$matmul", "__cublas$lt$matmul$f8", "__cublas$lt$matmul$mx"), Role.GEMM
    ),
    "__cublas$lt$groupedMatmul": Role.GROUPED_GEMM,
    **dict.fromkeys(("__op$block_scaled_dot", "__cudnn$blockScaledDot"), Role.BLOCK_SCALED_GEMM),
    **dict.fromkeys(("te_gemm_ffi", "te_gemm_v2_ffi"), Role.TRANSFORMER_ENGINE_GEMM),
    **dict.fromkeys(("te_grouped_gemm_ffi", "te_grouped_gemm_v2_ffi"), Role.TRANSFORMER_ENGINE_GROUPED_GEMM),
    **dict.fromkeys(
        ("__cudnn$convForward", "__cudnn$convBiasActivationForward", "__cudnn$convForwardGraph"), Role.CONVOLUTION
    ),
    "__cudnn$convBackwardInput": Role.CONVOLUTION_INPUT_GRADIENT,
    "__cudnn$convBackwardFilter": Role.CONVOLUTION_KERNEL_GRADIENT,
    "te_fused_attn_forward_ffi": Role.TRANSFORMER_ENGINE_ATTENTION,
    "te_fused_attn_backward_ffi": Role.TRANSFORMER_ENGINE_ATTENTION,
    "tpu_custom_call": Role.PALLAS_TPU,
    "mosaic_gpu_v2": Role.PALLAS_GPU,
}

PALLAS_KERNELS = frozenset({Role.PALLAS_TPU, Role.PALLAS_GPU})
ANNOTATIONS = frozenset({Role.SHARDING_CONSTRAINT, Role.RESULT_SHARDING})  # they compute nothing
ENTERS_MANUAL = frozenset({Role.GSPMD_ENTER_MANUAL, Role.SHARDY_ENTER_MANUAL})
LEAVES_MANUAL = frozenset({Role.GSPMD_LEAVE_MANUAL, Role.SHARDY_LEAVE_MANUAL})
MANUAL_BOUNDARIES = ENTERS_MANUAL | LEAVES_MANUAL
COLLECTIVE_MARKERS = frozenset({Role.BEGIN_COLLECTIVE, Role.END_COLLECTIVE})
TOUCHES_NO_DATA = (
    ANNOTATIONS
    | MANUAL_BOUNDARIES
    | COLLECTIVE_MARKERS
    | {Role.COLLECTIVE_DONE}
    | {Role.CREATE_BUFFER, Role.PIN, Role.UNPIN, Role.CONTROL_DEPENDENCY, Role.RNG_SEED, Role.BOOKKEEPING}
)


def custom_call_target(inst: Instruction) -> str:
    """Empty for any other opcode."""
    return inst.attributes.custom_call_target if inst.opcode == "custom-call" else ""


def role_of_target(target: str) -> Role:
    if target.startswith("__cudnn$fmha"):  # with a suffix for each combination of options
        return Role.CUDNN_ATTENTION
    return _KNOWN.get(target, _UNKNOWN)


def role_of(inst: Instruction) -> Role:
    if inst.opcode != "custom-call":
        return _UNKNOWN
    target = inst.attributes.custom_call_target
    if target == "annotate_device_placement":  # JAX's spelling, until an early pass turns it into a move
        placement = inst.attributes.frontend("_xla_buffer_placement") or ""
        return Role.MOVE_TO_HOST if placement.endswith("_host") else Role.MOVE_TO_DEVICE
    return role_of_target(target)


def calls_python(inst: Instruction) -> bool:
    """Whether it is one of JAX's callbacks on a CPU or GPU. Its role is unknown, since it may compute anything."""
    target = custom_call_target(inst)
    return target.startswith("xla_") and target.endswith(("_python_cpu_callback", "_python_gpu_callback"))
