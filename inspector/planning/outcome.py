"""What one device's step would be under a changed plan: its time, memory, traffic and flops."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import NamedTuple, Self

from inspector.analysis.caveats import partitioning_caveats, total_caveats
from inspector.analysis.collectives.collectives import Collective, Traffic, step_bytes, total_of, traffic_of
from inspector.analysis.collectives.forecast import forecast_of
from inspector.analysis.cost.chip import Chip
from inspector.analysis.cost.cost import TimeParts
from inspector.analysis.cost.fit import Fit, predicted_fit
from inspector.analysis.cost.measured import step_time_of
from inspector.analysis.cost.network import axes_name
from inspector.analysis.cost.op_work import work_by_op
from inspector.analysis.memory.reservation import Reservation, predicted_reservation, reservation_of
from inspector.analysis.memory.xla_figures import xla_figures_of
from inspector.analysis.timing.prediction import Prediction, predict, prediction_of
from inspector.base.formatting import format_bytes
from inspector.base.gc_policy import collector_paused
from inspector.index.devices.backend import Backend, backend_of
from inspector.index.module_index import ModuleIndex, cached
from inspector.planning.change import Change, combined
from inspector.planning.checkpointing import checkpointed
from inspector.planning.layers import layers_named, likely_layers
from inspector.planning.model import Model, model_of
from inspector.planning.variant import Variant, variant_of
from inspector.sharding.local_program import Partitioning, partition, partitioning_of
from inspector.sharding.obstacles import checked_partitioning

_TRAFFIC_TOLERANCE = 0.1
_LEAST_SAVED = 0.02  # of the temporaries, for checkpointing to be worth a search


class Working(NamedTuple):
    """What an outcome is worked out from, before any calibration."""

    variant: Variant
    partitioning: Partitioning
    traffic: Traffic
    matmul_flops: int
    reservation: Reservation
    prediction: Prediction | None


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """The predicted step of one device."""

    devices: int
    mesh: Mapping[str, int]  # major first
    argument_bytes: int
    peak_bytes: int  # of XLA's whole reservation
    fits: bool | None  # None without a chip, or if it is too close to tell
    bytes_sent: int
    bytes_sent_by_axes: Mapping[str, int]
    matmul_flops: int
    seconds: float | None  # None without a chip
    parts: TimeParts | None  # which add up to `seconds`
    caveats: list[str]
    fit: Fit | None = field(repr=False)
    _working: Callable[[], Working] | None = field(repr=False, compare=False)

    @property
    def working(self) -> Working | None:
        return self._working() if self._working else None

    def lean(self, working: Callable[[], Working] | None = None) -> Self:
        """Returns it without its working, which takes much memory, or with a way to work that out again."""
        return replace(self, _working=working and cache(working))

    @property
    def needed_bytes(self) -> int:
        """The peak if XLA recomputed nothing."""
        return self.fit.needed_bytes if self.fit else self.peak_bytes

    @property
    def collectives(self) -> list[Collective]:
        return self.working.traffic.collectives if self.working else []


class _Calibration(NamedTuple):
    """The factors that turn the base's predicted figures into its real ones."""

    memory: float = 1.0  # of all but the arguments
    kernels: float = 1.0
    step: float = 1.0  # after `kernels`
    caveats: tuple[str, ...] = ()
    is_tight: bool = False  # XLA recomputed values in the base, and so gave up overlap too


def _reserved_bytes(compiled: ModuleIndex) -> int:
    if xla := xla_figures_of(compiled).memory:
        return xla.total_bytes
    return reservation_of(compiled).total_bytes


def _kernel_seconds(prediction: Prediction) -> float:
    return prediction.parts.compute + prediction.parts.memory


class Predictor:
    """Predicts changes to one model on one chip."""

    def __init__(self, model: Model, chip: Chip | None, compiled: ModuleIndex | None) -> None:
        """`compiled` is the model's last stage, which has no errors."""
        self.model = model
        self.chip = chip
        is_for_chip = compiled and backend_of(compiled) is not Backend.CPU and (chip is None or chip.is_target)
        self._compiled = compiled if is_for_chip else None
        self.kept = Change()  # every change is made on top of it

    def keeping(self, change: Change) -> "Predictor":
        """Returns a predictor of the model with that change made."""
        other = copy(self)
        other.kept = combined(self.kept, change)
        return other

    def with_checkpoints(self) -> "Predictor | None":
        """Returns a predictor of the model with its layers checkpointed, or None if that would save little."""
        names = [layers.name for layers in likely_layers(self.model.index)]
        now = self._base.reservation
        most = now.total_bytes - _LEAST_SAVED * now.temp_bytes
        saving = [name for name in names if self.working(Change(checkpoint=[name])).reservation.total_bytes < most]
        return self.keeping(Change(checkpoint=saving)) if saving else None

    def working(self, change: Change) -> Working:
        with collector_paused():
            variant = variant_of(self.model, change)
            partitioning = partition(variant.program, variant.plan) if change else partitioning_of(self.model.index)
            for name in dict.fromkeys(change.checkpoint):
                if local := checkpointed(partitioning.local, layers_named(self.model.index, name)):
                    partitioning.local = local
                else:
                    variant.caveats.append(f"{name} saves nothing for a backward pass that it could compute again")
            local = partitioning.local
            traffic, works = forecast_of(partitioning, variant.mesh), work_by_op(local)
            flops = sum(one.work.matmul_flops * one.times for one in works if one.work.matmuls)
            prediction = predict(local, traffic, self.chip, works, variant.donated) if self.chip else None
            reservation = predicted_reservation(local, variant.donated)
        return Working(variant, partitioning, traffic, flops, reservation, prediction)

    @cached_property
    def _base(self) -> Working:
        return self.working(Change())

    def _time_factors(self, compiled: ModuleIndex) -> tuple[float, float, str]:
        ours = self._base.prediction
        if self.chip is None or ours is None or not _kernel_seconds(ours):
            return 1.0, 1.0, "compiled module"
        real = prediction_of(compiled, self.chip)
        kernels = _kernel_seconds(real) / _kernel_seconds(ours) or 1.0
        measured = None if self.chip.caveat else step_time_of(compiled)
        seconds, basis = real.seconds, "compiled module"
        if measured and measured.runs and measured.seconds:
            seconds, basis = measured.seconds, "compiled module and its profile"
        return kernels, seconds / (kernels * _kernel_seconds(ours) + ours.exposed) or 1.0, basis

    @cached_property
    def _calibration(self) -> _Calibration:
        compiled, ours = self._compiled, self._base.reservation
        if compiled is None:
            return _Calibration(caveats=("every figure is predicted from the module before compiling",))
        kernels, step, basis = self._time_factors(compiled)
        caveats = [f"time and memory are calibrated on the base's {basis}"]
        real, rest = _reserved_bytes(compiled), ours.total_bytes - ours.argument_bytes
        memory = (real - ours.argument_bytes) / rest if rest and real > ours.argument_bytes else 1.0
        is_tight = memory < 1 and any(".remat" in inst.name for inst in compiled.parent)
        if is_tight:
            memory = 1.0
            caveats = [f"time is calibrated on the base's {basis}, but not memory, since XLA recomputed values there"]
        sent, forecast = (total_of(one.collectives).bytes_sent for one in (traffic_of(compiled), self._base.traffic))
        if abs(sent - forecast) > _TRAFFIC_TOLERANCE * sent:
            caveats.append(
                f"the compiled base sends {format_bytes(sent)} where {format_bytes(forecast)} is forecast,"
                " so all traffic is rough"
            )
        return _Calibration(memory, kernels, step, tuple(caveats), is_tight)

    @property
    def caveats(self) -> list[str]:
        """What qualifies every outcome."""
        prediction = self._base.prediction
        about_chip = [self.chip.caveat, prediction.accuracy] if self.chip and prediction else []
        return [*self._calibration.caveats, *filter(None, about_chip)]

    def _parts(self, prediction: Prediction, has_room: bool) -> TimeParts:
        _, kernels, step, _, is_tight = self._calibration
        if is_tight and has_room:
            step = 1.0
        parts = prediction.parts
        waiting = {axes: seconds * step for axes, seconds in parts.waiting.items()}
        return TimeParts(parts.compute * kernels * step, parts.memory * kernels * step, waiting)

    def _outcome(self, working: Working) -> Outcome:
        reservation, mesh = working.reservation, working.variant.mesh
        arguments = reservation.argument_bytes
        needed = peak = arguments + round((reservation.total_bytes - arguments) * self._calibration.memory)
        fit, caveats = predicted_fit(needed, self.chip), list(_caveats(working))
        if fit and needed <= fit.capacity_bytes and self.chip and self.chip.backend is Backend.GPU:
            calibrated = reservation._replace(temp_bytes=reservation.temp_bytes + needed - reservation.total_bytes)
            peak = calibrated.after_recomputation(fit.capacity_bytes).total_bytes
        if peak < needed:
            caveats.append(
                f"a step that needs {format_bytes(needed)} makes XLA recompute values to come near"
                f" {format_bytes(peak)}, which takes more time and may fall short"
            )
        by_axes: Counter[str] = Counter()
        for collective in working.traffic.collectives:
            by_axes[axes_name(collective)] += step_bytes(collective)
        has_room = working is not self._base and peak == needed and bool(fit and fit.fits)
        parts = self._parts(working.prediction, has_room) if working.prediction else None
        return Outcome(
            devices=mesh.devices.size,
            mesh={axis.name: axis.size for axis in mesh.axes},
            argument_bytes=arguments,
            peak_bytes=peak,
            fits=fit.fits if fit else None,
            bytes_sent=by_axes.total(),
            bytes_sent_by_axes=dict(by_axes.most_common()),
            matmul_flops=working.matmul_flops,
            seconds=parts.compute + parts.memory + sum(parts.waiting.values()) if parts else None,
            parts=parts,
            caveats=caveats,
            fit=fit,
            _working=lambda: working,
        )

    def outcome(self, change: Change) -> Outcome:
        """Raises `HloError` with the cause if the change cannot work."""
        change = combined(self.kept, change)
        return self._outcome(self.working(change) if change else self._base)


@cached
def predictor_for(index: ModuleIndex, chip: Chip | None, compiled: ModuleIndex | None) -> Predictor:
    """Returns the predictor of a first stage without errors. Raises `Refusal` if its shardings have no meaning."""
    checked_partitioning(index)
    return Predictor(model_of(index), chip, compiled)


def _caveats(working: Working) -> Iterator[str]:
    yield from working.variant.caveats
    yield from partitioning_caveats(working.partitioning)
    yield from total_caveats(working.traffic)
    if working.prediction and working.prediction.left_out:
        yield f"the step takes longer than predicted, as {working.prediction.left_out}"
