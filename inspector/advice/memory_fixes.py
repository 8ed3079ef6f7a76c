"""The changes that lower a step's peak, and what any set of them comes to."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, reduce
from typing import NamedTuple

from inspector.advice.context import AdviceContext, context_of
from inspector.advice.footprint import Footprint
from inspector.advice.saving import Saving
from inspector.analysis.cost.chip import Chip
from inspector.analysis.cost.op_work import device_work, work_by_op
from inspector.analysis.memory.live_ranges import live_ranges, timeline_of
from inspector.analysis.memory.reservation import Span
from inspector.analysis.timing.prediction import Prediction, prediction_of
from inspector.base.errors import HloError
from inspector.index.module_index import ModuleIndex, cached
from inspector.ir.devices import Mesh
from inspector.planning.attention import Attention, unfused_attention
from inspector.planning.change import Change
from inspector.planning.layers import Layers, likely_layers
from inspector.planning.outcome import Outcome
from inspector.program.op_name import Phase
from inspector.program.ops import Op
from inspector.program.sources import short_source
from inspector.sharding.local_program import program_of

FUSED_ATTENTION = (
    "call a fused attention (flash attention): jax.nn.dot_product_attention(..., implementation='cudnn') on a GPU,"
    " or splash attention on a TPU"
)
_LEAST_SAVED = 0.02  # of the peak


class Fix(NamedTuple):
    """With a first stage it is a change for `what-if`, and without one an edit of the step's buffers."""

    title: str
    help: str
    change: Change = Change()
    edit: Callable[[Footprint], Footprint] = lambda footprint: footprint
    saves: Saving = Saving()  # what an edit does to all but memory
    fuses_attention: bool = False  # which is an edit in either case
    steps: int = 1  # that it takes to get through the examples of one step now
    source: str | None = None  # the line to change


def merged(fixes: Sequence[Fix]) -> Change:
    changes = [fix.change for fix in fixes]
    return Change(
        shard={glob: spec for one in changes for glob, spec in one.shard.items()},
        donate=[glob for one in changes for glob in one.donate],
        resize={old: new for one in changes for old, new in one.resize.items()},
        checkpoint=[name for one in changes for name in one.checkpoint],
    )


def _layers_text(index: ModuleIndex, layers: Layers) -> str:
    if layers.loop is None:
        return f"each {layers.name}"
    if layers.name != layers.loop.name:
        return f"the body of the scan over {layers.name}"
    return f"the body of the scan {layers.name}" + (
        f" at {short_source(index, layers.source)}" if layers.source else ""
    )


class MemoryFixes:
    def __init__(self, context: AdviceContext) -> None:
        self.context = context
        self._outcomes: dict[str, Outcome] = {}

    @cached_property
    def footprint(self) -> Footprint:
        return Footprint.of(timeline_of(self.context.index))

    @cached_property
    def attention(self) -> Attention | None:
        return unfused_attention(program_of(self.context.index), lambda: device_work(self.context.index))

    @property
    def prediction(self) -> Prediction | None:
        context = self.context
        return prediction_of(context.index, context.chip, context.mesh) if context.chip else None

    def _outcome(self, change: Change) -> Outcome:
        assert self.context.predictor
        if repr(change) not in self._outcomes:
            self._outcomes[repr(change)] = self.context.predictor.outcome(change)
        return self._outcomes[repr(change)]

    def _edited(self, fixes: Sequence[Fix]) -> Saving:
        footprint = reduce(lambda footprint, fix: fix.edit(footprint), fixes, self.footprint)

        def total(figures: Sequence[float | None]) -> float | None:
            return None if None in figures else sum(filter(None, figures))

        flops, sent = total([fix.saves.matmul_flops for fix in fixes]), total([fix.saves.bytes_sent for fix in fixes])
        return Saving(
            seconds=total([fix.saves.seconds for fix in fixes]),
            peak_bytes=self.footprint.peak_bytes - footprint.peak_bytes,
            bytes_sent=None if sent is None else int(sent),
            matmul_flops=None if flops is None else int(flops),
        )

    def _fused(self, outcome: Outcome) -> Outcome:
        """Returns the outcome's peak and time once its attention is fused too."""
        working, chip = outcome.working, self.context.chip
        assert working
        local = working.partitioning.local
        attention = unfused_attention(local, lambda: work_by_op(local))
        if attention is None:
            return outcome
        footprint = Footprint.of(live_ranges(local, working.variant.donated))
        held, left = (one.peak_bytes for one in (footprint, footprint.without(footprint.scores(attention))))
        arguments, seconds = outcome.argument_bytes, outcome.seconds
        if seconds and chip and working.prediction:
            seconds *= 1 - attention.seconds_saved(working.prediction, chip) / working.prediction.seconds
        share = max(0, left - arguments) / max(1, held - arguments)
        peak = arguments + round(share * (outcome.needed_bytes - arguments))
        return replace(outcome, peak_bytes=peak, fit=None, seconds=seconds)

    def saving(self, fixes: Sequence[Fix]) -> Saving | None:
        """Returns what they save together, with time for the same examples, or None if they cannot be made."""
        if not (change := merged(fixes)):
            return self._edited(fixes)
        try:
            now, fixed = self._outcome(Change()), self._outcome(change)
        except HloError:
            return None
        if any(fix.fuses_attention for fix in fixes):
            fixed = self._fused(fixed)
        if fixed.seconds:
            fixed = replace(fixed, seconds=fixed.seconds * max(fix.steps for fix in fixes))
        # XLA's own total is the better figure for now, unless it is of another backend.
        saving = Saving.between(now, fixed)
        return replace(saving, peak_bytes=min(now.needed_bytes, self.context.peak_bytes) - fixed.needed_bytes)

    def is_worthwhile(self, saving: Saving | None) -> bool:
        return bool(saving and saving.peak_bytes and saving.peak_bytes > _LEAST_SAVED * self.context.peak_bytes)

    def fused_attention(self) -> Fix | None:
        attention, chip, prediction = self.attention, self.context.chip, self.prediction
        if attention is None:
            return None
        return Fix(
            "fuse attention",
            FUSED_ATTENTION,
            edit=lambda footprint: footprint.without(footprint.scores(attention)),
            saves=Saving(attention.seconds_saved(prediction, chip) if prediction and chip else None, bytes_sent=0),
            fuses_attention=True,
        )

    def _cost_of_recomputing(self, layers: Sequence[Layers]) -> Saving:
        """It is that of their forward pass, less what is computed again already."""

        def sign(op: Op) -> int:
            return (op.phase is Phase.RECOMPUTE) - any(one.scope_of(op) is not None for one in layers)

        works, prediction = device_work(self.context.index), self.prediction
        flops = sum(sign(one.op) * one.work.matmul_flops * one.times for one in works if one.work.matmuls)
        seconds = min(0.0, sum(sign(op) * time for op, time in prediction.shares.items())) if prediction else None
        return Saving(seconds=seconds, matmul_flops=min(0, flops))

    @cached_property
    def checkpointing(self) -> tuple[Fix, list[Span]] | None:
        """Returns the fix for every kind of layer that is worth it, with all that the step saves now."""
        context = self.context
        saved = self.footprint.saved()
        if sum(span.bytes for span in saved) <= _LEAST_SAVED * context.peak_bytes:
            return None
        index = context.predictor.model.index if context.predictor else context.index

        def fix_for(layers: Sequence[Layers]) -> Fix:
            what = " and ".join(_layers_text(index, one) for one in layers)
            help = f"wrap {what} in jax.checkpoint, or in your library's remat, with a policy that saves nothing"
            fix = Fix(f"checkpoint {what}", help, source=layers[0].source)
            if context.predictor:
                return fix._replace(change=Change(checkpoint=[one.name for one in layers]))
            return fix._replace(
                edit=lambda footprint: reduce(Footprint.checkpointed, layers, footprint),
                saves=self._cost_of_recomputing(layers),
            )

        useful = [one for one in likely_layers(index) if self.is_worthwhile(self.saving([fix_for([one])]))]
        return (fix_for(useful), saved) if useful else None


@cached
def memory_fixes_of(index: ModuleIndex, chip: Chip | None, mesh: Mesh | None) -> MemoryFixes:
    """Returns the one that the rules and the remedies share, so that no fix is predicted twice."""
    return MemoryFixes(context_of(index, chip, mesh))
