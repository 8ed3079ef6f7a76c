"""What makes a collective overlap with other work, by backend, chip and collective.

The flags are from XLA's `docs/flags_guidance.md` and `gpu_hlo_schedule.cc`, and MaxText's `xla_flags_library.py`.
"""

from collections.abc import Sequence

from inspector.advice.context import AdviceContext
from inspector.analysis.collectives.collectives import Collective
from inspector.index.devices.backend import mentions

_FREE_MEMORY = "the scheduler gives up overlap when memory is short, so free some"
_GPU_FLAG = "compile with --xla_gpu_enable_latency_hiding_scheduler=true in XLA_FLAGS"
_COMBINED = ("all-reduce", "all-gather", "reduce-scatter")
_ESTIMATED = (*_COMBINED, "all-to-all", "collective-permute")  # any other turns the default scheduler off
_HOPPER_AND_BLACKWELL = ("NVIDIA 9.", "NVIDIA 10.", "h100", "h200", "b200", "b300", "gb200", "gb300")
_OTHER_GPUS = ("NVIDIA 6.", "NVIDIA 7.", "NVIDIA 8.", "AMD ", "a100", "mi3")

_FUSION = "--xla_tpu_enable_async_collective_fusion_fuse_{}"
_SPARSE_CORE = f"--xla_tpu_enable_sparse_core_collective_offload_{{0}}=true {_FUSION.format('{0}')}=false"
# The flags that are off by default, with the generations that take them. None stands for every generation.
_TPU_FLAGS: dict[str, dict[tuple[str, ...] | None, str]] = {
    "all-reduce": {
        ("tpu-v5e", "tpu-v6e"): f"{_FUSION.format('all_reduce')}=true",
        ("tpu-v5p",): _SPARSE_CORE.format("all_reduce"),
    },
    "reduce-scatter": {("tpu-v5p", "tpu-v6e"): _SPARSE_CORE.format("reduce_scatter")},
    "all-to-all": {None: "--xla_tpu_enable_async_all_to_all=true"},
    "ragged-all-to-all": {("tpu-v7",): "--xla_tpu_enable_async_ragged_all_to_all=true"},
    "collective-permute": {None: "--xla_enable_async_collective_permute=true"},
}
_BETWEEN_SLICES = (
    "--xla_tpu_enable_data_parallel_all_reduce_opt=true --xla_tpu_data_parallel_opt_different_sized_ops=true"
)


def _scheduler_help(context: AdviceContext) -> str:
    index = context.index
    device = index.target.device or (index.measured and index.measured.device)
    gpu = (device and device.kind) or (context.chip.model if context.chip else "")
    is_offloaded = mentions(index, '_xla_compute_type="host"')
    is_estimated = not is_offloaded and all(one.opcode in _ESTIMATED for one in context.traffic.collectives)
    if gpu.startswith(_OTHER_GPUS) or not is_estimated:
        return f"{_GPU_FLAG}; if that is on, {_FREE_MEMORY}"
    if gpu.startswith(_HOPPER_AND_BLACKWELL):
        return f"XLA already runs its latency-hiding scheduler by default on this GPU; {_FREE_MEMORY}"
    return f"except on Hopper and Blackwell, which run that scheduler by default, {_GPU_FLAG}; {_FREE_MEMORY}"


def gpu_help(context: AdviceContext, exposed: Sequence[Collective]) -> str:
    """Returns the change that lets a GPU overlap these collectives."""
    help = _scheduler_help(context)
    combined = (one.opcode for one in exposed if one.opcode in _COMBINED and len(one.site.instruction.operands) > 1)
    if opcode := next(combined, None):
        flag = f"--xla_gpu_{opcode.replace('-', '_')}_combine_threshold_bytes"
        help += f"; a combined {opcode} waits for its last operand, so lowering {flag} lets the others start earlier"
    return help


def _tpu_step(generation: str, collective: Collective) -> str:
    """Returns what makes this kind of collective asynchronous. `generation` is empty if it is not known."""
    opcode = collective.opcode
    if collective.between_slices:
        return (
            f"for all-reduces between slices, put {_BETWEEN_SLICES} in LIBTPU_INIT_ARGS"
            if opcode == "all-reduce"
            else ""
        )
    if generation == "tpu-v7" and opcode in _COMBINED:
        return (
            f"this TPU runs {opcode}s on its SparseCores by default, so check that LIBTPU_INIT_ARGS neither turns off"
            f" --xla_tpu_enable_sparse_core_collective_offload_{opcode.replace('-', '_')}"
            " nor asks for collective fusion"
        )
    if opcode == "all-gather":
        return "all-gathers are asynchronous by default, so check that LIBTPU_INIT_ARGS does not turn that off"
    choices = [
        flags if generation or not takers else f"{flags} (on {' and '.join(takers)})"
        for takers, flags in _TPU_FLAGS.get(opcode, {}).items()
        if not generation or not takers or generation in takers
    ]
    return f"for {opcode}s, put {' or '.join(choices)} in LIBTPU_INIT_ARGS" if choices else ""


def tpu_help(context: AdviceContext, blocking: Sequence[Collective]) -> str:
    """Returns the change that lets a TPU overlap collectives, of which `blocking` are not asynchronous yet."""
    model = context.chip.model if context.chip else ""
    steps = dict.fromkeys(_tpu_step(model if model.startswith("tpu-") else "", one) for one in blocking)
    return "; ".join(filter(None, [*steps, _FREE_MEMORY]))
