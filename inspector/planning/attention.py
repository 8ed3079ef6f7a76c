"""Attention whose scores are in memory: a matmul, a softmax of its result, and a matmul with that."""

from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice
from math import prod
from typing import NamedTuple

from inspector.analysis.cost.chip import Chip
from inspector.analysis.cost.op_work import OpWork
from inspector.analysis.cost.roofline import matmul_seconds
from inspector.analysis.cost.work import work_counter
from inspector.analysis.memory.origins import passes_on
from inspector.analysis.timing.prediction import Prediction
from inspector.index.module_index import ModuleIndex, cached
from inspector.ir.module import Instruction
from inspector.ir.shape import ArrayShape, Shape, arrays
from inspector.planning.layers import is_backward
from inspector.program.inline import fused_body
from inspector.program.matmuls import MATMUL_OPCODES, Matmul, MatmulKind, factors
from inspector.program.ops import Op, Program, Value, ops_in
from inspector.program.trace import back, is_argument, is_fusion

# Scores no larger than twice the keys, as in decoding, leave nothing to gain.
_LEAST_GROWTH = 2
_MOST_PADDING = 1.3
_LEAST_ELEMENTS = 1 << 18
_MAY_MULTIPLY = frozenset({*MATMUL_OPCODES, "custom-call", "fusion"})
_SUMMING = ("reduce", "reduce-window")
_MOST_STEPS = 64  # from scores to their softmax; a residual stream of one size would lead through the whole model


def _lengths(shape: Shape) -> tuple[int, ...]:
    """Returns its dimensions as they are however it is transposed."""
    return tuple(sorted(size for size in shape.dims if size > 1)) if isinstance(shape, ArrayShape) else ()


class Attention(NamedTuple):
    first: list[Op]  # the matmuls of queries and keys, the largest first
    shape: ArrayShape  # of the largest scores, on one device
    lengths: set[tuple[int, ...]]  # of the scores and their gradients, in every form that they take
    works: list[OpWork]  # that read or write those

    def holds_scores(self, shape: ArrayShape) -> bool:
        """Returns whether an array of that shape is scores, or a scan's stack of them."""
        return _lengths(shape) in self.lengths or _lengths(shape.with_dims(shape.dims[1:])) in self.lengths

    def seconds_saved(self, prediction: Prediction, chip: Chip) -> float:
        """Returns how much faster a fused kernel would do the same matmuls."""
        assert chip.rates
        at_peak = sum((matmul_seconds(chip, each) or 0) * one.times for one in self.works for each in one.work.matmuls)
        now = sum(prediction.shares.get(one.op, 0) for one in self.works)
        return max(0.0, now - at_peak / chip.rates.attention_efficiency)


def _elements(shape: Shape) -> int:
    if isinstance(shape, ArrayShape):
        return shape.elements
    return max((array.elements for _, array in arrays(shape)), default=0)


def _results(program: Program, op: Op) -> list[Value]:
    """Returns those that are read, which leaves out a library's workspace. That may be as large as any scores."""
    read = list(filter(program.users, op.results)) if len(op.results) > 1 else []
    return read or list(op.results[:1])


def _is_about(value: Value, size: int) -> bool:
    """Returns whether it has that many elements, but for the padding that XLA gives the sides of a matmul."""
    return size / _MOST_PADDING < _elements(value.local_shape) < size * _MOST_PADDING


@cached
def _holding(index: ModuleIndex, opcodes: tuple[str, ...]) -> set[Instruction]:
    return index.transitive_callers(inst for opcode in opcodes for inst in index.by_opcode.get(opcode, ()))


def _inner_ops(program: Program, op: Op, kinds: tuple[str, ...]) -> Iterator[Op]:
    """Yields the operation or what it fuses, if of those kinds. Only a fusion that has one is opened."""
    if op.kind in kinds:
        yield op
    elif is_fusion(op) and op.inst in _holding(program.index, kinds):
        for one in ops_in(fused_body(program.index, op)):
            yield from _inner_ops(program, one, kinds)


def _scores_of(program: Program, op: Op, matmul: Matmul) -> Value | None:
    """Returns the result of a matmul that is much larger than its factors, neither of which is a matrix of weights."""
    if matmul.kind is MatmulKind.ATTENTION or is_backward(op) or not op.results:
        return None
    scores = max(_results(program, op), key=lambda value: _elements(value.local_shape))
    shapes = [factor.shape for factor in factors(matmul.inst if is_fusion(op) else op.local_inst)]
    if _elements(scores.local_shape) < max(_LEAST_ELEMENTS, *(_LEAST_GROWTH * _elements(shape) for shape in shapes)):
        return None
    matrices = {_elements(shape) for shape in shapes if len(_lengths(shape)) <= 2}
    given = (value for value in op.operands if _elements(value.local_shape) in matrices)
    return None if any(all(map(is_argument, back(program, value, passes_on).ends)) for value in given) else scores


def _spread(
    program: Program, seeds: Iterable[Value], matmuls: Collection[Op], most: int | None = None
) -> tuple[list[Value], set[Op]]:
    """Returns the arrays of their size that are computed from them, and the operations that read any of those.

    A matmul of scores gives something else, which may have their size by chance.
    """
    values = list(seeds)
    seen, readers = set(values), set()
    for value in islice(values, most):
        size = _elements(value.local_shape)
        for user in program.users(value):
            if not user.regions:
                readers.add(user)
                found = [one for one in _results(program, user) if one not in seen and _is_about(one, size)]
                if user in matmuls:
                    found = [one for one in found if _lengths(one.local_shape) == _lengths(value.local_shape)]
                seen.update(found)
                values += found
    return values, readers


def _sums_exponentials(program: Program, op: Op) -> bool:
    """A softmax does, and a sigmoid beside a norm does not."""
    origins = back(program, op.operands[0], lambda one: passes_on(one) or one.kind in ("select", "pad"))
    return any(value.producer.kind == "exponential" for value in origins.ends)


def _is_attention(program: Program, scores: Value, matmuls: Collection[Op]) -> bool:
    """Returns whether the forward pass takes a softmax of the scores, and sums over that in a matmul."""
    size = _elements(scores.local_shape)

    def exponentiates(op: Op) -> bool:
        return any(_is_about(one.operands[0], size) for one in _inner_ops(program, op, ("exponential",)))

    readers = [scores.producer, *_spread(program, [scores], (), _MOST_STEPS)[1]]

    def forward_with(*kinds: str) -> Iterator[Op]:
        holding = _holding(program.index, kinds)  # far quicker to tell than a fusion's phase
        return (op for op in readers if op.inst in holding and not is_backward(op))

    exponentials = list(filter(exponentiates, forward_with("exponential")))
    weights = (value for op in exponentials for value in op.results if _is_about(value, size))
    later = [
        op
        for op in (*exponentials, *_spread(program, weights, (), _MOST_STEPS)[1])
        if op in matmuls and not is_backward(op)
    ]
    is_summed = any(not any(_is_about(value, size) for value in _results(program, op)) for op in later)
    inner = (one for op in forward_with(*_SUMMING) for one in _inner_ops(program, op, _SUMMING))
    return is_summed and any(_sums_exponentials(program, one) for one in inner)


def unfused_attention(program: Program, works: Callable[[], list[OpWork]]) -> Attention | None:
    """Returns all such attention in one device's program. `works` gives its `work_by_op`, which is slow."""
    counter = work_counter(program.index)
    candidates = (op for op in program.ops if op.kind in _MAY_MULTIPLY)
    matmuls = {op: found[0] for op in candidates if (found := counter.of_op(op).matmuls)}
    first: dict[Op, ArrayShape] = {}
    lengths: set[tuple[int, ...]] = set()
    for op, matmul in matmuls.items():
        scores = _scores_of(program, op, matmul)
        if scores and isinstance(scores.local_shape, ArrayShape) and _is_attention(program, scores, matmuls):
            first[op] = scores.local_shape
            lengths.update(_lengths(value.local_shape) for value in _spread(program, [scores], matmuls)[0])
    if not first:
        return None
    lengths.discard(())  # of the handle of a copy, and of every scalar
    # The backward pass may split the heads otherwise, but keeps both sequences.
    forms = {(form[-2:], prod(form)) for form in lengths}
    shapes = {value.local_shape.identity: value.local_shape for op in program.ops for value in op.results}
    alike = {key for key, shape in shapes.items() if (_lengths(shape)[-2:], prod(_lengths(shape))) in forms}
    values = [value for op in program.ops for value in op.results if value.local_shape.identity in alike]
    readers = {user for value in values for user in (value.producer, *program.users(value)) if not user.regions}
    largest = sorted(first, key=lambda op: -first[op].elements)
    return Attention(
        first=largest,
        shape=first[largest[0]],
        lengths={_lengths(value.local_shape) for value in values},
        works=[one for one in works() if one.op in readers],
    )
