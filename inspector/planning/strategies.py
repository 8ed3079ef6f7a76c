"""The usual ways to shard a model, each written as a change to its module."""

import re
from collections.abc import Iterable, Mapping
from enum import Enum
from functools import cache
from math import prod
from typing import NamedTuple, TypeAlias

from inspector.ir.shape import ArrayShape
from inspector.planning.change import Change, Spec, trimmed
from inspector.planning.globs import top_name
from inspector.planning.lost_batch import batch_constraint
from inspector.planning.model import Argument, Model
from inspector.planning.roles import roles_of
from inspector.program.ops import Value
from inspector.sharding.grids import rank_of

Sizes: TypeAlias = tuple[tuple[str, int], ...]  # the axes of more than one device, major first
_Dims: TypeAlias = list[tuple[str, ...] | None]

_TENSOR_NAME = re.compile("model|tensor|tp|mp|mdl")
_DATA_NAME = re.compile("data|batch|dp|replica")


class Weights(Enum):
    """How the weights and the optimizer's state lie along the axes that split the batch."""

    AS_WRITTEN = "your shardings"
    REPLICATED = "data parallel"
    ZERO_1 = "ZeRO-1"
    FSDP = "FSDP"
    HYBRID = "hybrid FSDP"  # every axis splits the batch, and only the last splits the weights


class Strategy(NamedTuple):
    sizes: Sizes
    weights: Weights


def _names(entries: Iterable[tuple[str, ...] | None]) -> list[str]:
    return [name for entry in entries for name in entry or ()]


def _without(dims: _Dims, axes: Iterable[str]) -> _Dims:
    return [entry and tuple(name for name in entry if name not in axes) for entry in dims]


def _evenly_split(argument: Argument, dims: _Dims, sizes: Mapping[str, int]) -> _Dims:
    """Returns the axes without those of any dimension that they do not divide."""
    return [
        () if length % prod(sizes.get(name, 1) for name in entry or ()) else entry
        for length, entry in zip(argument.dims, dims)
    ]


class Strategies:
    """Knows what each axis of a model's mesh is for, and what a strategy changes."""

    def __init__(self, model: Model, resize: Mapping[str, int]) -> None:
        self._model = model
        self._roles = roles_of(model.index)
        self._resize = resize
        self._tensor_sizes = cache(self._roles.tensor_sizes)
        self._axes = [axis.name for axis in model.mesh.axes] or ["data", "model"]
        along_batch: set[str] = set()
        along_others: set[str] = set()
        along_activations: set[str] = set()
        for value, spec in model.specs.items():
            batch = self._roles.batch_dim(value)
            others = _names(entry for dim, entry in enumerate(spec) if dim != batch)
            along_others.update(others)
            if batch is not None:
                along_batch.update(spec[batch] or ())
                along_activations.update(others)
        spare = [name for name in self._axes if name not in along_batch | along_others]
        self.batch_axes = [name for name in self._axes if name in along_batch]
        if not self.batch_axes:
            self.batch_axes = sorted(spare or self._axes, key=lambda name: not _DATA_NAME.fullmatch(name))[:1]
        self._splits_batch = bool(along_batch)
        spare = [name for name in spare if name not in self.batch_axes]
        own = [name for name in self._axes if name in along_others and name not in self.batch_axes]
        self._new_tensor_axis = None
        if spare and not own:
            self._new_tensor_axis = max(reversed(spare), key=lambda name: bool(_TENSOR_NAME.fullmatch(name)))
        self.axes = [*self.batch_axes, *own, *filter(None, [self._new_tensor_axis])]  # that a plan may grow
        self._fsdp_axes = [name for name in self.batch_axes if name not in along_activations]
        self._outer_axis = next((name for name in spare if _DATA_NAME.fullmatch(name)), None)
        self.pinned: list[str] = []  # the lines whose batch a new constraint keeps split

    def hybrid(self, devices: int, node: int) -> Strategy | None:
        """Returns FSDP within each node and replicas across them, if the mesh has two axes for that."""
        axes = [self._outer_axis, self.axes[0]] if self._outer_axis else self.axes
        if len(axes) < 2 or devices <= node or devices % node:
            return None
        return Strategy(((axes[0], devices // node), (axes[1], node)), Weights.HYBRID)

    def _batch_axes(self, strategy: Strategy) -> list[str]:
        is_hybrid = strategy.weights is Weights.HYBRID
        return [name for name, _ in strategy.sizes if is_hybrid or name in self.batch_axes]

    def batch_devices(self, strategy: Strategy) -> int:
        """Returns into how many parts it splits the batch."""
        return prod(size for name, size in strategy.sizes if name in self._batch_axes(strategy))

    def _dims(self, value: Value, strategy: Strategy) -> _Dims:
        """Returns its axes under the strategy, before any change to how weights lie along the batch's axes."""
        own = self._model.specs.get(value, ())
        dims: _Dims = [*own, *[()] * (rank_of(value.shape) - len(own))]
        sizes, batch = dict(strategy.sizes), self._roles.batch_dim(value)
        is_hybrid = strategy.weights is Weights.HYBRID
        if is_hybrid:
            was_split = batch is not None and not set(dims[batch] or ()).isdisjoint(self.batch_axes)
            dims = _without(dims, sizes)
            if batch is not None and was_split:
                dims[batch] = tuple(sizes)
        if batch is not None and not self._splits_batch:
            dims = _without(dims, self._batch_axes(strategy))
            dims[batch] = tuple(self._batch_axes(strategy))
        if self._new_tensor_axis in sizes and not is_hybrid:
            split = self._tensor_sizes(sizes[self._new_tensor_axis])
            if (
                dim := next((d for d, size in enumerate(self._roles.sizes_of(value)) if size in split), None)
            ) is not None:
                dims[dim] = (self._new_tensor_axis, *(dims[dim] or ()))
        return dims

    def _spread(self, argument: Argument, dims: _Dims, axes: list[str], sizes: Mapping[str, int]) -> _Dims:
        """Splits one dimension along those axes too: the author's choice if it divides, or else the longest."""
        axes = [name for name in axes if name not in _names(dims)]

        def preference(dim: int) -> tuple[bool, bool, int]:
            was_split = not set((argument.spec or dims)[dim] or ()).isdisjoint(self._fsdp_axes)
            return was_split, not any(name in sizes for name in dims[dim] or ()), argument.dims[dim]

        even = [
            dim
            for dim in self._roles.splittable_dims(argument)
            if argument.dims[dim] % prod(sizes.get(name, 1) for name in (*(dims[dim] or ()), *axes)) == 0
        ]
        chosen = max(even, key=preference, default=None)
        return [(*(entry or ()), *axes) if dim == chosen else entry for dim, entry in enumerate(dims)]

    def _argument_spec(self, argument: Argument, strategy: Strategy) -> Spec:
        dims, weights = self._dims(argument.value, strategy), strategy.weights
        is_state = argument in self._roles.optimizer_state
        if weights is not Weights.AS_WRITTEN and (is_state or argument in self._roles.weights):
            dims = _without(dims, self._fsdp_axes)
            axes = self._batch_axes(strategy)[-1 if weights is Weights.HYBRID else 0 :]
            if weights in (Weights.FSDP, Weights.HYBRID) or (weights is Weights.ZERO_1 and is_state):
                dims = self._spread(argument, dims, axes, dict(strategy.sizes))
        elif self._roles.is_minor(argument):
            dims = _evenly_split(argument, dims, dict(strategy.sizes))
        return trimmed(tuple(dims))

    def _constraints(self, strategy: Strategy) -> dict[str, Spec]:
        """Returns the lines that must change. One that makes several different constraints stays as it is."""
        found, model = {}, self._model
        for line, ops in model.constraints.items():
            values = [op.results[0] for op in ops]
            specs = {trimmed(tuple(self._dims(value, strategy))) for value in values}
            if len(specs) == 1 and specs != {trimmed(model.specs.get(value, ())) for value in values}:
                found[line] = specs.pop()
        axes = self._batch_axes(strategy)
        for line in self.pinned if axes and strategy.weights is not Weights.REPLICATED else ():
            found[line] = batch_constraint(model, line, axes, len(axes) < len(strategy.sizes)) or ()
        return found

    def _donations(self) -> list[str]:
        """Returns globs for the arguments of the step that it returns anew in full, and does not donate yet."""
        model, replaced = self._model, set(self._model.replaced.values())
        groups: dict[str, list[Argument]] = {}
        for argument in model.arguments:
            groups.setdefault(top_name(argument.name), []).append(argument)
        return [
            name if group[0].name == name else f"{name}*"
            for name, group in groups.items()
            if replaced.issuperset(group)
            and any(one.value not in model.donated and self._is_state(one) for one in group)
        ]

    def _is_state(self, argument: Argument) -> bool:
        return isinstance(argument.value.shape, ArrayShape) and len(argument.dims) > 1

    def change(self, strategy: Strategy) -> Change:
        """Returns the strategy as a change, with each argument by its whole name."""
        model, sizes = self._model, dict(strategy.sizes)
        old = {axis.name: axis.size for axis in model.mesh.axes}
        mesh = {name: sizes.get(name, 1) for name in self._axes if sizes.get(name, 1) != old.get(name, 1)}
        is_in_order = list(sizes) == [name for name in self._axes if name in sizes]

        def live(spec: Spec) -> Spec:
            return trimmed(tuple(entry and tuple(name for name in entry if name in sizes) for entry in spec))

        specs = ((argument, self._argument_spec(argument, strategy)) for argument in model.arguments)
        return Change(
            mesh=mesh,
            order=() if is_in_order else [*(name for name in old if name not in sizes), *sizes],
            shard={one.name: spec for one, spec in specs if one.spec is None or live(spec) != live(one.spec)},
            constrain=self._constraints(strategy),
            donate=self._donations(),
            resize=self._resize,
        )

    def description(self, strategy: Strategy) -> str:
        """Returns the strategy in the field's words, such as `FSDP, tensor parallel`."""
        batch_axes = self._batch_axes(strategy)
        others = [name for name, _ in strategy.sizes if name not in batch_axes]
        words = [strategy.weights.value] if batch_axes or strategy.weights is Weights.AS_WRITTEN else []
        if others and (strategy.weights is not Weights.AS_WRITTEN or self._new_tensor_axis in others):
            words.append(f"tensor parallel along {', '.join(others)}")
        return " and ".join(words) or "one device"
