"""What the arguments and dimensions of a model are for, told from its dataflow and not from its names."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from inspector.index.module_index import ModuleIndex, cached
from inspector.ir.shape import byte_size
from inspector.ir.window import spatial_dimensions
from inspector.planning.model import Argument, Model, model_of
from inspector.planning.resizing import sizes_of
from inspector.program.matmuls import is_matmul, matmul_of
from inspector.program.op_name import Phase
from inspector.program.ops import Op, Value
from inspector.program.trace import sources

_LEAST_SHARDED = 1 << 16  # elements; a smaller weight is not worth a collective


class _Use(NamedTuple):
    """A matmul, with the classes of its dimensions."""

    op: Op
    flops: int
    sizes: set[int]
    summed: set[int]


class Roles:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._sizes = sizes_of(model.index)
        self._uses = list(self._matmuls())
        self._flops: Counter[int] = Counter()  # of the matmuls that have each class
        for use in self._uses:
            self._flops.update(dict.fromkeys(use.sizes, use.flops))
        self.batch = self._batch()  # its class, or None
        tables = [op.operands[0] for op in model.program.ops if op.kind == "gather"]
        self._splittable = {*self._flops, *(size for table in tables for size in self.sizes_of(table))}
        read = self._needed_for([*tables, *(value for use in self._uses for value in use.op.operands)])
        large = [one for one in model.arguments if not self.is_minor(one) and self.batch_dim(one.value) is None]
        replaced = set(model.replaced.values())
        self.weights = {one for one in large if one.value in read}
        self.optimizer_state = {one for one in large if one.value not in read and one in replaced}

    def sizes_of(self, value: Value) -> list[int]:
        """Returns the class of each dimension."""
        return [self._sizes.major.get(size, size) for size in self._sizes.of[value]]

    def batch_dim(self, value: Value) -> int | None:
        return next((dim for dim, size in enumerate(self.sizes_of(value)) if size == self.batch), None)

    def is_minor(self, argument: Argument) -> bool:
        """Returns whether it has no batch, and is too small for its sharding to matter."""
        return prod(argument.dims) < _LEAST_SHARDED and self.batch_dim(argument.value) is None

    def splittable_dims(self, argument: Argument) -> list[int]:
        """Returns the dimensions that a matmul or a lookup sees, which leaves out a stack of scanned layers."""
        return [dim for dim, size in enumerate(self.sizes_of(argument.value)) if size in self._splittable]

    def _matmuls(self) -> Iterator[_Use]:
        for op in self._model.program.ops:
            if op.is_written and is_matmul(op.inst) and (matmul := matmul_of(op.inst)):
                read, written = (
                    {s for value in side for s in self.sizes_of(value)} for side in (op.operands, op.results)
                )
                yield _Use(op, matmul.flops * op.runs.times, read | written, read - written)

    def _needed_for(self, values: list[Value]) -> set[Value]:
        found = set(values)
        while values:
            value = values.pop()
            earlier = {*value.producer.operands, *sources(self._model.program, value)} - found
            found |= earlier
            values += earlier
        return found

    def _batch(self) -> int | None:
        """Returns the class that most of the work is along, and that the forward pass does not sum over."""
        work = self._flops or Counter(s for op in self._model.program.ops for v in op.results for s in self.sizes_of(v))
        summed: Counter[int] = Counter()
        for use in self._uses:
            if use.op.phase is not Phase.BACKWARD:
                summed.update(dict.fromkeys(use.summed, use.flops))
        held: Counter[int] = Counter()
        first_dims: dict[int, int] = {}
        for argument in self._model.arguments:
            for dim, size in enumerate(self.sizes_of(argument.value)):
                if argument.dims[dim] > 1 and work[size]:
                    held[size] += prod(argument.dims)
                    first_dims[size] = min(dim, first_dims.get(size, dim))
        most = max((work[size] for size in held), default=0)
        positions = self._positions()

        def rank(size: int) -> tuple[float, float, bool, int, int]:
            shares = round(summed[size] / work[size], 1), -round(work[size] / most, 1)
            return *shares, size in positions, held[size].bit_length() // 2, first_dims[size]

        return min((size for size in held if 2 * work[size] > most), key=rank, default=None)

    def _positions(self) -> set[int]:
        """Returns the classes that a convolution slides along, or that only the state which a step updates has."""
        replaced = set(self._model.replaced.values())
        fed = {size for one in self._model.arguments if one not in replaced for size in self.sizes_of(one.value)}
        found = {size for one in replaced for size in self.sizes_of(one.value)} - fed
        for op, *_ in self._uses:
            if op.kind == "convolution" and op.phase is not Phase.BACKWARD:
                sizes = self.sizes_of(op.results[0])
                found.update(sizes[dim] for dim in spatial_dimensions(op.inst.attributes.dim_labels[2]))
        return found

    def tensor_sizes(self, devices: int) -> set[int]:
        """Returns the classes that tensor parallelism splits: at most one of each weight, with the least to sum."""
        holders: defaultdict[int, list[Argument]] = defaultdict(list)
        uneven: set[int] = set()
        for weight in self._model.arguments:
            sizes = self.sizes_of(weight.value)
            uneven.update(size for size, length in zip(sizes, weight.dims) if length % devices)
            for dim in self.splittable_dims(weight) if weight in self.weights else ():
                holders[sizes[dim]].append(weight)
        summed: Counter[int] = Counter()
        for use in self._uses:
            summed.update(dict.fromkeys(use.summed, use.op.runs.times * (byte_size(use.op.results[0].shape) or 0)))
        chosen: set[int] = set()
        taken: set[Argument] = set()
        for size in sorted(holders, key=lambda size: summed[size] / self._flops[size] if self._flops[size] else 1):
            if size not in uneven and taken.isdisjoint(holders[size]):
                chosen.add(size)
                taken.update(holders[size])
        return chosen


@cached
def roles_of(index: ModuleIndex) -> Roles:
    return Roles(model_of(index))
