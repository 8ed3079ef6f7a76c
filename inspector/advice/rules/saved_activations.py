"""Values that the forward pass keeps for the backward pass."""

from inspector.advice.context import AdviceContext
from inspector.advice.memory_fixes import memory_fixes_of
from inspector.advice.registry import Advice, Verdicts, advice_rule
from inspector.advice.saving import Saving
from inspector.base.formatting import format_bytes, format_share
from inspector.program.op_name import Phase
from inspector.sharding.local_program import program_of


@advice_rule("saved-activations")
def saved_activations(context: AdviceContext) -> Verdicts:
    """Values saved for the backward pass fill memory, and a layer or a scan could compute them again instead.

    That costs about one more forward pass, so it is offered only when the peak is over half of the chip's memory or,
    with no chip, over 10 GiB. `what-if --checkpoint` predicts it.

    Example:
        HloModule m
        ENTRY main {
          x = f32[262144,512] parameter(0)
          w = f32[512,8192] parameter(1)
          wide = f32[262144,8192] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}, metadata={op_name="jit(f)/jvp(layer)/up/dot_general"}
          y = f32[262144,512] dot(wide, w), lhs_contracting_dims={1}, rhs_contracting_dims={1}, metadata={op_name="jit(f)/jvp(layer)/down/dot_general"}
          wide.1 = f32[262144,8192] dot(y, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}, metadata={op_name="jit(f)/jvp(layer)/up/dot_general"}
          z = f32[262144,512] dot(wide.1, w), lhs_contracting_dims={1}, rhs_contracting_dims={1}, metadata={op_name="jit(f)/jvp(layer)/down/dot_general"}
          grad.1 = f32[512,8192] dot(z, wide.1), lhs_contracting_dims={0}, rhs_contracting_dims={0}, metadata={op_name="jit(f)/transpose(jvp(layer))/down/dot_general"}
          grad = f32[512,8192] dot(z, wide), lhs_contracting_dims={0}, rhs_contracting_dims={0}, metadata={op_name="jit(f)/transpose(jvp(layer))/down/dot_general"}
          ROOT grads = (f32[512,8192], f32[512,8192]) tuple(grad, grad.1)
        }
    """  # noqa: E501
    has_gradients = any(op.phase is Phase.BACKWARD for op in reversed(program_of(context.index).ops))
    if not has_gradients or not context.is_short_of_memory:
        return
    fixes = memory_fixes_of(context.index, context.chip, context.mesh)
    if found := fixes.checkpointing:
        fix, saved = found
        size = fixes.footprint.with_spans(saved).peak_bytes
        writers = [next(one.op for one in reversed(span.buffers) if one.op.phase is Phase.FORWARD) for span in saved]
        yield Advice(
            message=f"{format_bytes(size)} is saved for the backward pass,"
            f" which is {format_share(size / context.peak_bytes)} of the peak",
            help=fix.help,
            instructions=list(dict.fromkeys(op.inst for op in writers)),
            source=fix.source or context.source(writers[0].inst),
            bytes=size,
            change=fix.change or None,
            saves=fixes.saving([fix]) or Saving(),
            trades_time=True,
        )
