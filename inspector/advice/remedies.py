"""What would make a step fit in the chip's memory."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import gcd

from inspector.advice.context import SMALL_BYTES
from inspector.advice.footprint import Footprint
from inspector.advice.memory_fixes import Fix, MemoryFixes, memory_fixes_of, merged
from inspector.advice.saving import Saving
from inspector.analysis.cost.chip import Chip
from inspector.analysis.cost.fit import predicted_fit
from inspector.analysis.cost.roofline import network_seconds
from inspector.analysis.memory.arguments import Argument, arguments_of, names_of
from inspector.analysis.memory.donation import Donation
from inspector.analysis.memory.reservation import Span
from inspector.base.formatting import listed
from inspector.index.devices.annotations import device_count
from inspector.index.module_index import ModuleIndex, cached
from inspector.ir.devices import Mesh
from inspector.ir.shape import ArrayShape
from inspector.ir.sharding import Placement
from inspector.planning.change import Change, change_flags
from inspector.planning.globs import as_globs
from inspector.planning.layers import is_backward
from inspector.planning.model import Model
from inspector.planning.roles import roles_of
from inspector.planning.strategies import Strategies, Strategy, Weights

_MOST_PARTS = 64  # into which a batch is divided
_DONATE = "pass them in donate_argnames to jax.jit, unless the old values are used after the call"
_ZERO_1, _FSDP = "shard the optimizer's state (ZeRO-1)", "shard the weights (FSDP)"
_SHARD = "split one dimension of each large array along the axes that split the batch"


@dataclass(frozen=True, kw_only=True)
class Remedy:
    """One change, or several together."""

    title: str
    help: str
    flags: list[str]  # by which `what-if` predicts it; there are none if it cannot
    peak_bytes: int
    fits: bool | None  # None if it is too close to tell
    extra_seconds: float | None  # for the examples of one step now; it is negative if the change is faster too


@dataclass(frozen=True, kw_only=True)
class Remedies:
    needed_bytes: int
    capacity_bytes: int
    seconds: float | None  # of the step now
    is_rough: bool  # as there is no first stage
    remedies: list[Remedy]  # the fastest first among those that fit, and then the closest


def _smaller_batch(parts: int) -> Fix:
    help = f"to train on the same batch, add up the gradients of {parts} microbatches in a scan"
    return Fix(f"divide the batch by {parts}", help, steps=parts)


class _Planned:
    """The fixes of a model with a first stage, as changes."""

    def __init__(self, model: Model) -> None:
        self._model, self._roles, self._strategies = model, roles_of(model.index), Strategies(model, {})

    def _change(self, weights: Weights) -> Change:
        sizes = tuple((axis.name, axis.size) for axis in self._model.mesh.axes if axis.size > 1)
        return self._strategies.change(Strategy(sizes, weights))

    def donation(self) -> Fix | None:
        globs = self._change(Weights.AS_WRITTEN).donate
        names = listed([glob.removesuffix("*") for glob in globs], 3)
        return Fix(f"donate {names}", _DONATE, Change(donate=globs)) if globs else None

    def sharding(self) -> Iterator[Fix]:
        specs = self._change(Weights.FSDP).shard
        for title, arguments in (_ZERO_1, self._roles.optimizer_state), (_FSDP, self._roles.weights):
            names = {argument.name for argument in arguments}
            if shard := {name: spec for name, spec in specs.items() if name in names}:
                yield Fix(title, _SHARD, Change(shard=as_globs(shard, self._model.arguments)))

    def batches(self) -> Iterator[Fix]:
        for argument in self._model.arguments:
            if (dim := self._roles.batch_dim(argument.value)) is not None:
                for parts in _divisions(argument.dims[dim]):
                    resize = {f"{argument.name}:{dim}": argument.dims[dim] // parts}
                    yield _smaller_batch(parts)._replace(change=Change(resize=resize))
                return


def _divisions(batch: int) -> list[int]:
    """Returns divisors of it, each at least twice the last."""
    found = [1]
    for parts in range(2, _MOST_PARTS + 1):
        if batch % parts == 0 and parts >= 2 * found[-1]:
            found.append(parts)
    return found[1:]


class _Estimated:
    """The fixes of a compiled module alone, as edits of its buffers."""

    def __init__(self, fixes: MemoryFixes) -> None:
        self._fixes, self._context = fixes, fixes.context
        self._arguments = {one.parameter: one for one in arguments_of(self._context.index)}
        self._devices = device_count(self._context.index.module)

    def _is_state(self, argument: Argument) -> bool:
        return argument.input.output_index is not None

    def donation(self) -> Fix | None:
        timeline = self._fixes.footprint.timeline
        new = Counter(one.bytes for one, old in timeline.outputs.items() if not old and not is_backward(one.op))
        missed = [
            one
            for one in self._arguments.values()
            if one.input.status is Donation.MISSED and one.bytes > SMALL_BYTES and one.bytes in new
        ]

        def edit(footprint: Footprint) -> Footprint:
            left, taken = Counter(one.bytes for one in missed), []
            for span in footprint.spans:
                if not span.is_argument and not footprint.is_temporary(span) and left[span.buffers[0].bytes] > 0:
                    left[span.buffers[0].bytes] -= 1
                    taken.append(span)
            return footprint.without(taken)

        saves = Saving(self._context.no_seconds)
        return Fix(f"donate {names_of(missed)}", _DONATE, edit=edit, saves=saves) if missed else None

    def sharding(self) -> Iterator[Fix]:
        """The optimizer's state is what the step replaces, and reads only once the forward pass is over."""
        steps = self._fixes.footprint.timeline.steps
        turn = next((number for number, op in enumerate(steps) if is_backward(op) and op.operands), len(steps))

        def is_replicated_state(span: Span) -> bool:
            argument = self._arguments.get(span.buffers[0].op.inst) if span.is_argument else None
            if argument is None or not self._is_state(argument) or min(span.buffers[0].reads, default=0) <= turn:
                return False
            return argument.sharding is None or argument.sharding.placement is Placement.REPLICATED

        def edit(footprint: Footprint) -> Footprint:
            old = {span.buffers[0] for span in footprint.spans if is_replicated_state(span)}
            both = old | {new for new, taken in footprint.timeline.outputs.items() if taken in old}
            return footprint.divided(
                (one for one in footprint.spans if not both.isdisjoint(one.buffers)), self._devices
            )

        if self._devices > 1:  # an all-reduce becomes a reduce-scatter and an all-gather, which take as long
            yield Fix(_ZERO_1, _SHARD, edit=edit, saves=Saving(self._context.no_seconds))

    def _seconds_saved(self, parts: int) -> float | None:
        """A smaller batch shortens the kernels, but every step still has all the collectives."""
        context, prediction = self._context, self._fixes.prediction
        if prediction is None or context.chip is None:
            return None
        links = network_seconds(context.index, context.chip, context.traffic, context.traffic.collectives) or 0
        return min((1 - parts) * prediction.exposed, prediction.seconds - parts * links)

    def batches(self) -> Iterator[Fix]:
        """Every temporary is taken to shrink, but for those with the shape of a weight or of a gathered one."""
        shapes = {one: one.input.shape for one in self._arguments.values()}
        arrays = {one: shape for one, shape in shapes.items() if isinstance(shape, ArrayShape) and shape.dims}
        steps = self._fixes.footprint.timeline.steps
        state = sum(one.bytes for one in arrays if self._is_state(one))
        # Weights that are not replaced, as in inference, could not be told from inputs.
        is_training = state > 0 and (any(map(is_backward, steps)) or 2 * state > self._context.argument_bytes)
        inputs = [shape for one, shape in arrays.items() if not self._is_state(one) and shape.rank > 1]
        if not inputs or not is_training:
            return
        weights = {
            tuple(sorted(size * (parts if dim == gathered else 1) for dim, size in enumerate(dims)))
            for dims in {
                part for one, shape in arrays.items() if self._is_state(one) for part in (shape.dims, shape.dims[1:])
            }
            for gathered in range(len(dims))
            for parts in (1, *_divisions(self._devices), self._devices)
        }

        def shrinking(footprint: Footprint) -> Iterator[Span]:
            for span in filter(footprint.is_temporary, footprint.spans):
                if tuple(sorted(size for size in span.shape.dims if size > 1)) not in weights:
                    yield span

        for parts in _divisions(gcd(*(shape.dims[0] for shape in inputs))):
            yield _smaller_batch(parts)._replace(
                edit=partial(lambda parts, footprint: footprint.divided(shrinking(footprint), parts), parts),
                saves=Saving(self._seconds_saved(parts)),
            )


class _Finder:
    def __init__(self, fixes: MemoryFixes) -> None:
        context = fixes.context
        self._context, self._fixes = context, fixes
        self._source = _Planned(context.predictor.model) if context.predictor else _Estimated(self._fixes)

    def _remedy(self, fixes: Sequence[Fix]) -> Remedy | None:
        saving = self._fixes.saving(fixes)
        if saving is None or not self._fixes.is_worthwhile(saving):
            return None
        peak = self._context.peak_bytes - (saving.peak_bytes or 0)
        fit = predicted_fit(peak, self._context.chip)
        return Remedy(
            title=", and ".join(fix.title for fix in fixes),
            help="; ".join(fix.help for fix in fixes),
            flags=[] if any(fix.fuses_attention for fix in fixes) else change_flags(merged(fixes)),
            peak_bytes=peak,
            fits=fit.fits if fit else None,
            extra_seconds=None if saving.seconds is None else -saving.seconds or 0.0,
        )

    def _with_smaller_batch(self, fixes: Sequence[Fix]) -> Remedy | None:
        """Returns them with the largest batch that fits, or else with the smallest that there can be."""
        last = None
        for batch in self._source.batches():
            last = self._remedy([*fixes, batch]) or last
            if last and last.fits:
                break
        return last

    def _combination(self, fixes: Sequence[Fix]) -> Remedy | None:
        """Adds each fix that helps, until the step fits."""
        chosen: list[Fix] = []
        best = None
        for fix in fixes:
            remedy = self._remedy([*chosen, fix])
            if remedy and (
                best is None or self._fixes.is_worthwhile(Saving(None, best.peak_bytes - remedy.peak_bytes))
            ):
                chosen, best = [*chosen, fix], remedy
                if best.fits:
                    return best
        return self._with_smaller_batch(chosen) or best

    def remedies(self) -> list[Remedy]:
        checkpointing = self._fixes.checkpointing
        # Those that cost the least time come first.
        given = self._source.donation(), self._fixes.fused_attention(), *self._source.sharding()
        fixes = [fix for fix in (*given, checkpointing[0] if checkpointing else None) if fix]
        found = [one for one in (*(self._remedy([fix]) for fix in fixes), self._with_smaller_batch([])) if one]
        if not any(one.fits for one in found) and (together := self._combination(fixes)) and together not in found:
            found.append(together)
        return sorted(found, key=lambda one: (0, one.extra_seconds or 0) if one.fits else (1, one.peak_bytes))


@cached
def remedies_of(index: ModuleIndex, chip: Chip, mesh: Mesh | None) -> Remedies | None:
    """Returns None unless the step, in a module without errors, needs more memory than the chip has."""
    fixes = memory_fixes_of(index, chip, mesh)
    context = fixes.context
    if not chip.memory_bytes or context.peak_bytes <= chip.memory_bytes:
        return None
    prediction = fixes.prediction
    return Remedies(
        needed_bytes=context.peak_bytes,
        capacity_bytes=chip.memory_bytes,
        seconds=prediction.seconds if prediction else None,
        is_rough=context.predictor is None,
        remedies=_Finder(fixes).remedies(),
    )
