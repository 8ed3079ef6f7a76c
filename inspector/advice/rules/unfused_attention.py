"""Attention that writes its scores to memory."""

from inspector.advice.context import AdviceContext
from inspector.advice.memory_fixes import memory_fixes_of
from inspector.advice.registry import Advice, Verdicts, advice_rule
from inspector.advice.saving import Saving
from inspector.base.formatting import format_bytes, plural


@advice_rule("unfused-attention")
def unfused_attention(context: AdviceContext) -> Verdicts:
    """Attention holds its scores of sequence by sequence in memory, where a fused kernel would not.

    It is told by its dataflow: a matmul whose result is much larger than its factors, a softmax, and a second matmul.
    Decoding has scores smaller than its keys, and so nothing to gain.

    Example:
        HloModule m
        add {
          a = f32[] parameter(0)
          b = f32[] parameter(1)
          ROOT sum = f32[] add(a, b)
        }
        ENTRY main {
          x = f32[8,4096,64] parameter(0)
          scores = f32[8,4096,4096] dot(x, x), lhs_batch_dims={0}, rhs_batch_dims={0}, lhs_contracting_dims={2}, rhs_contracting_dims={2}
          e = f32[8,4096,4096] exponential(scores)
          zero = f32[] constant(0)
          sums = f32[8,4096] reduce(e, zero), dimensions={2}, to_apply=add
          wide = f32[8,4096,4096] broadcast(sums), dimensions={0,1}
          p = f32[8,4096,4096] divide(e, wide)
          ROOT y = f32[8,4096,64] dot(p, x), lhs_batch_dims={0}, rhs_batch_dims={0}, lhs_contracting_dims={2}, rhs_contracting_dims={1}
        }
    """  # noqa: E501
    fixes = memory_fixes_of(context.index, context.chip, context.mesh)
    attention, fix = fixes.attention, fixes.fused_attention()
    if attention is None or fix is None:
        return
    scores = fixes.footprint.with_spans(fixes.footprint.scores(attention))
    first = attention.first[0]
    if scores.spans:
        runs = sum(op.runs.times for op in attention.first)
        yield Advice(
            message=f"attention writes scores of {attention.shape.plain} to memory {plural(runs, 'time')},"
            f" and holds up to {format_bytes(scores.peak_bytes)} of them and their like at once",
            help=fix.help,
            instructions=list(dict.fromkeys(op.inst for op in attention.first)),
            source=context.source(first.call.scopes.naming(first.inst)),
            bytes=scores.peak_bytes,
            seconds=fix.saves.seconds,
            saves=fixes.saving([fix]) or Saving(),
            explains=[one.op.inst for one in attention.works if not one.op.exchange],
        )
