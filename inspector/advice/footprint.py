"""What a step would hold after a fix, estimated from its buffers alone. It serves where `what-if` cannot."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple

from inspector.analysis.memory.live_ranges import Timeline
from inspector.analysis.memory.reservation import Span, main_memory_spans
from inspector.index.trip_count import trip_count
from inspector.ir.shape import ArrayShape, byte_size
from inspector.planning.attention import Attention
from inspector.planning.layers import Layers, is_backward
from inspector.program.matmuls import is_matmul
from inspector.program.op_name import Phase
from inspector.program.ops import Op


class Footprint(NamedTuple):
    timeline: Timeline
    spans: list[Span]

    @classmethod
    def of(cls, timeline: Timeline) -> "Footprint":
        return cls(timeline, main_memory_spans(timeline))

    @property
    def peak_bytes(self) -> int:
        changes = [0] * (len(self.timeline.steps) + 1)
        for span in self.spans:
            changes[span.start] += span.bytes
            changes[span.end + 1] -= span.bytes
        return max(accumulate(changes))

    def with_spans(self, spans: Iterable[Span]) -> "Footprint":
        return self._replace(spans=list(spans))

    def without(self, spans: Iterable[Span]) -> "Footprint":
        dropped = set(map(id, spans))
        return self.with_spans(span for span in self.spans if id(span) not in dropped)

    def divided(self, spans: Iterable[Span], parts: int) -> "Footprint":
        chosen = set(map(id, spans))
        return self.with_spans(
            one._replace(bytes=one.bytes // parts) if id(one) in chosen else one for one in self.spans
        )

    def is_temporary(self, span: Span) -> bool:
        return not span.is_argument and self.timeline.outputs.keys().isdisjoint(span.buffers)

    def scores(self, attention: Attention) -> list[Span]:
        return [span for span in self.spans if self.is_temporary(span) and attention.holds_scores(span.shape)]

    def _backward_reads(self, span: Span) -> list[int]:
        steps = (span.end, *(step for buffer in span.buffers for step in buffer.reads))
        return [step for step in steps if is_backward(self.timeline.steps[step])]

    def saved(self, layers: Layers | None = None) -> list[Span]:
        """Returns what those layers, or any, write in the forward pass and the backward pass reads, largest first."""

        def is_theirs(op: Op) -> bool:
            return layers.scope_of(op) is not None if layers else op.phase is Phase.FORWARD

        spans = [span for span in self.spans if self.is_temporary(span) and self._backward_reads(span)]
        spans = [span for span in spans if any(is_theirs(buffer.op) for buffer in span.buffers)]
        if layers and layers.loop:
            trips = trip_count(self.timeline.program.index, layers.loop)
            spans = [span for span in spans if span.shape.dims[:1] == (trips,)]
        return sorted(spans, key=lambda span: -span.bytes)

    def _input_bytes(self, layers: Layers) -> int:
        """Returns the size of the inputs of all the layers, which is taken to be that of their outputs."""
        program = self.timeline.program
        if layers.loop:
            trips = trip_count(program.index, layers.loop) or 1
            shapes = (value.local_shape for loop in program.ops_of(layers.loop)[:1] for value in loop.results)
            carried = (one for one in shapes if isinstance(one, ArrayShape) and one.dims[:1] not in ((), (trips,)))
            return trips * sum(one.bytes for one in carried)
        forward = (op for op in self.timeline.steps if layers.scope_of(op) is not None and op.results)
        matmuls = [op for op in forward if is_matmul(op.call.scopes.naming(op.inst))]
        calls = min(Counter((op.scope, op.results[0].shape.plain) for op in matmuls).values(), default=0)
        calls *= len({layers.scope_of(op) for op in matmuls})
        return calls * (byte_size(matmuls[-1].results[0].local_shape) or 0) if matmuls else 0

    def checkpointed(self, layers: Layers) -> "Footprint":
        """What was saved is there only while the backward pass reads it, and of a stack only one slice."""
        saved, inputs = self.saved(layers), self._input_bytes(layers)
        if sum(span.bytes for span in saved) <= inputs:
            return self

        def again() -> Iterator[Span]:
            for span in saved:
                size = span.bytes // span.shape.dims[0] if layers.loop else span.bytes
                yield span._replace(bytes=size, start=min(self._backward_reads(span)))

        start, end = min(span.start for span in saved), max(span.end for span in saved)
        rest, turn = self.without(saved).spans, min(self._backward_reads(saved[0]))
        if layers.loop and any(span.bytes == span.shape.bytes == inputs and start < span.start < turn for span in rest):
            inputs = 0  # they are there already, as a copy that has no name
        return self.with_spans([*rest, *again(), Span(inputs, start, end, saved[-1].buffers)])
