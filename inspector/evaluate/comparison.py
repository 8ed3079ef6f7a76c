"""Runs two modules on the same seeded inputs, and measures how far apart their results are."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from inspector.evaluate.arrays import Array, Data, dtype_of
from inspector.evaluate.interpreter import Machine
from inspector.ir import limits
from inspector.ir.element_types import Kind
from inspector.ir.errors import LimitError
from inspector.ir.formatting import format_bytes
from inspector.ir.module import Module
from inspector.ir.shape import ArrayShape, Shape, TupleShape, arrays

# Both run in 64 bits, where another order of summation changes a result by far less than this,
# and one wrong element of a sum by far more.
TOLERANCE = 1e-7


class Comparison(NamedTuple):
    largest_difference: float
    relative_difference: float  # to the largest magnitude in the same output
    elements: int
    not_finite: int  # in the original's result; these have to be the same in both

    @property
    def passed(self) -> bool:
        return self.relative_difference <= TOLERANCE


def _random(shape: Shape, rng: np.random.Generator, lowest: int) -> Data:
    if isinstance(shape, TupleShape):
        return tuple(_random(element, rng, lowest) for element in shape.elements)
    if not isinstance(shape, ArrayShape):
        return None
    kind = shape.element.kind
    if kind not in Kind.INEXACT:
        return np.asarray(rng.integers(0, 2 if kind is Kind.PRED else 8, shape.dims)).astype(dtype_of(shape.element))
    real = np.asarray(rng.uniform(lowest, 1, shape.dims))
    return np.asarray(real + 1j * rng.uniform(lowest, 1, shape.dims)) if kind is Kind.COMPLEX else real


def arrays_in(data: Data) -> Iterator[Array]:
    if isinstance(data, tuple):
        for element in data:
            yield from arrays_in(element)
    elif data is not None:
        yield data


def _differences(expected: Array, found: Array) -> tuple[float, float]:
    if expected.shape != found.shape:
        return np.inf, np.inf
    wide = np.complex128 if expected.dtype.kind == "c" else np.float64
    a, b = expected.astype(wide), found.astype(wide)
    with np.errstate(all="ignore"):
        gaps = np.where(
            (expected == found) | (np.isnan(a) & np.isnan(b)),
            0,
            np.nan_to_num(np.abs(a - b), nan=np.inf, posinf=np.inf),
        )
    gap = float(gaps.max(initial=0))
    scale = float(np.abs(a[np.isfinite(a)]).max(initial=0))
    if expected.dtype.kind not in "fc":
        return gap, float(np.any(expected != found))
    return gap, gap / max(scale, TOLERANCE)  # a sum that cancels has only rounding left to compare with


def compare_runs(
    original: Module, changed: Module, seed: int = 0, progress: Callable[[str, int, int], None] | None = None
) -> Comparison:
    """How far apart the results are.

    Floats are drawn from [-1, 1), or from [0, 1) if that gives fewer results that are not finite.
    `progress` is told which module runs, how many instructions have run, and how many are known to run.
    """
    try:
        return _compare_runs(original, changed, seed, progress or _ignore_progress)
    except MemoryError:
        raise LimitError("there is not enough memory for the evaluator's inputs and results") from None


def _ignore_progress(which: str, done: int, total: int) -> None:
    pass


def _compare_runs(
    original: Module, changed: Module, seed: int, progress: Callable[[str, int, int], None]
) -> Comparison:
    original_machine = Machine(original, wide=True)
    changed_machine = Machine(changed, wide=True)
    shapes = TupleShape(tuple(parameter.shape for parameter in original.entry.parameters))
    if 8 * sum(array.elements for _, array in arrays(shapes)) > limits.EVALUATOR_BYTES:
        raise LimitError(f"the inputs are past the evaluator's limit of {format_bytes(limits.EVALUATOR_BYTES)}")
    trials = []
    for lowest in (-1, 0):
        inputs = _random(shapes, np.random.default_rng(seed), lowest)
        outputs = list(arrays_in(original_machine.run(inputs, partial(progress, "the original"))))
        not_finite = sum(int((~np.isfinite(output)).sum()) for output in outputs if output.dtype.kind in "fc")
        trials.append((not_finite, inputs, outputs))
        if not not_finite:
            break
    not_finite, inputs, expected = min(trials, key=lambda trial: trial[0])
    found = arrays_in(changed_machine.run(inputs, partial(progress, "the result")))
    gaps = [_differences(*pair) for pair in zip(expected, found, strict=True)]
    return Comparison(
        largest_difference=max([0.0, *(absolute for absolute, _ in gaps)]),
        relative_difference=max([0.0, *(relative for _, relative in gaps)]),
        elements=sum(output.size for output in expected),
        not_finite=not_finite,
    )
