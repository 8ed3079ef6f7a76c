"""Runs a module. A call that is placed on a device runs beside the others, and shares only messages with them."""

from collections import deque
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

from inspector.analysis.devices.participants import is_device_transfer, placed_on, written_pairs
from inspector.analysis.graph.module_index import ModuleIndex
from inspector.analysis.sharding.inlined_graph import changes_nothing
from inspector.evaluate import elementwise, indexing, linear_algebra, movement, random_bits, reductions  # noqa: F401  (importing them enters their kernels)
from inspector.evaluate.arrays import KERNELS, Array, Call, Data, Unsupported, dtype_of, operation_of, why_not_held
from inspector.evaluate.workload import Forecast, Meter, Progress
from inspector.ir.control_flow import conditional_of, loop_of, wrapped_computation
from inspector.ir.errors import HloError, LimitError
from inspector.ir.formatting import id_ranges, listed
from inspector.ir.module import Computation, Instruction, Module
from inspector.ir.opcodes import TRANSFERS
from inspector.ir.shape import ArrayShape, Shape, TupleShape, arrays, is_known
from inspector.ir.traits import is_elementwise

_CONTROL = frozenset({"parameter", "call", "fusion", "while", "conditional"})
_ON_EVERY_ELEMENT = frozenset(
    {"parameter", "constant", "tuple", "get-tuple-element", "copy", "broadcast", "call", "fusion"}
)

_Run: TypeAlias = Generator[None, None, Data]  # yields while it waits for a message


class Deadlock(HloError):
    """Every device that has not finished waits for a message."""


@dataclass
class _Task:
    device: int
    run: _Run
    result: Data = None


def _lacks(module: Module, inst: Instruction) -> str:
    """What the evaluator would need to run `inst`. Empty if it has all of that."""
    if inst.opcode in TRANSFERS:
        start = inst if inst.opcode in ("send", "recv") else inst.operands[0]
        if is_device_transfer(start) and written_pairs(start):
            return ""
        return "transfers with the host, or without source-target pairs"
    if not is_known(inst.shape) or any(array.dynamic for _, array in arrays(inst.shape)):
        return f"{inst.opcode} of a dynamic or unknown size"
    if reason := next(filter(None, (why_not_held(array) for _, array in arrays(inst.shape))), ""):
        return reason
    if operation_of(inst) in KERNELS or inst.opcode in _CONTROL or changes_nothing(module, inst):
        return ""
    return operation_of(inst)


class Machine:
    """For a module without errors. With `wide`, every floating-point type is computed in 64 bits.

    Raises `HloError` at once for a module that it cannot run, or that is sure to pass a limit.
    """

    def __init__(self, module: Module, wide: bool = False) -> None:
        self._module = module
        self._index = ModuleIndex(module)
        self._wide = wide
        self._mail: dict[tuple[int | None, int, int], deque[Data]] = {}
        self._tasks: list[_Task] = []
        self._messages = 0
        self._elementwise: set[Computation] = set()
        running = self._index.transitive_callees([module.entry])
        if lacking := sorted({_lacks(module, inst) for c in running for inst in c.instructions} - {""}):
            raise Unsupported(f"the evaluator does not have {listed(lacking)}")
        self._forecast = Forecast(self._index, running)
        self._meter = self._new_meter(None)

    def _new_meter(self, progress: Progress | None) -> Meter:
        meter = Meter(progress)
        meter.expect(self._forecast.of[self._module.entry], self._module.entry.name)
        return meter

    def run(self, arguments: Sequence[Data], progress: Progress | None = None) -> Data:
        self._meter = self._new_meter(progress)
        task = _Task(0, self._computation(self._module.entry, arguments, None))
        try:
            with np.errstate(all="ignore"):
                self._drive([task])
        except RecursionError:
            raise LimitError("calls are nested too deeply for the evaluator") from None
        return task.result

    def _drive(self, tasks: list[_Task]) -> None:
        while tasks:
            before = self._messages
            waiting = []
            for task in tasks:
                try:
                    next(task.run)
                    waiting.append(task)
                except StopIteration as stop:
                    task.result = stop.value
            if len(waiting) == len(tasks) and before == self._messages:
                raise Deadlock(f"device {id_ranges(task.device for task in waiting)} would wait forever")
            tasks = waiting

    def _settled(self, data: Data) -> Data:
        if not isinstance(data, _Task):
            return data
        tasks, self._tasks = self._tasks, []
        self._drive(tasks)
        return data.result

    def _computation(self, computation: Computation, arguments: Sequence[Data], device: int | None) -> _Run:
        values: dict[Instruction, Data] = {}
        for inst, dead, allocated, freed in self._forecast.plans[computation]:
            self._meter.start(inst, allocated)
            operands = [self._settled(values[operand]) for operand in inst.operands]
            if inst.opcode == "parameter":
                values[inst] = arguments[int(inst.literal)]
            elif inst.opcode in TRANSFERS:
                values[inst] = yield from self._transfer(inst, operands, device)
            elif inst.opcode in _CONTROL:
                values[inst] = yield from self._control(inst, operands, device)
            elif changes_nothing(self._module, inst):
                values[inst] = operands[0] if len(operands) == 1 else tuple(operands)
            else:
                values[inst] = self._computed(inst, operands)
            for used in dead:
                del values[used]
            self._meter.free(freed)
        result = self._settled(values[computation.root])
        if device is None and self._tasks:
            self._settled(self._tasks[0])
        return result

    def _computed(self, inst: Instruction, operands: list[Data]) -> Data:
        try:
            call = Call(inst, operands, partial(self._apply, inst))
            return self._typed(KERNELS[operation_of(inst)](call), inst.shape)
        except (HloError, RecursionError):
            raise
        except MemoryError:
            raise LimitError(f"there is not enough memory to evaluate {inst.name}, a {inst.opcode}") from None
        except (ValueError, TypeError, IndexError, AttributeError, OverflowError, RuntimeError) as error:
            # The verifier, like XLA's, passes some that have no value, such as a bitcast to another size.
            raise Unsupported(f"the evaluator cannot compute {inst.name}, a {inst.opcode}: {error}") from None

    def _typed(self, data: Data, shape: Shape) -> Data:
        if isinstance(shape, TupleShape):
            return tuple(map(self._typed, data, shape.elements))
        if isinstance(shape, ArrayShape):
            return np.asarray(data).astype(dtype_of(shape.element, self._wide), copy=False)
        return None

    def _control(self, inst: Instruction, operands: list[Data], device: int | None) -> _Run:
        if loop := loop_of(self._module, inst):
            foreseen = self._forecast.trips(loop)
            trips = 0
            while (yield from self._computation(loop.condition, operands, device)):
                trips += 1
                if trips > foreseen:
                    self._meter.expect(self._forecast.of_trip(loop), inst.name)
                operands = [(yield from self._computation(loop.body, operands, device))]
            return operands[0]
        if conditional := conditional_of(self._module, inst):
            choice = conditional.branch_for(int(operands[0]))
            branch = conditional.branches[choice]
            self._meter.expect(self._forecast.of[branch], inst.name)
            return (yield from self._computation(branch, [operands[choice + 1]], device))
        callee = wrapped_computation(self._module, inst)
        assert callee, "a module without errors defines all that it calls"
        placed = placed_on(inst)
        if placed is None or device is not None:
            return (yield from self._computation(callee, operands, device))
        self._tasks.append(_Task(placed, self._computation(callee, operands, placed)))
        return self._tasks[-1]

    def _transfer(self, inst: Instruction, operands: list[Data], device: int | None) -> _Run:
        start = inst if inst.opcode in ("send", "recv") else inst.operands[0]
        pairs = written_pairs(start) or ()
        if start.opcode == "send":
            own = [(source, target) for source, target in pairs if source == device]
        else:
            own = [(source, target) for source, target in pairs if target == device]
        if not own:
            raise Unsupported(f"the evaluator has {start.name} on a device that its pairs do not name")
        mail = self._mail.setdefault((start.channel_id, *own[0]), deque())
        if inst.opcode == "send":
            mail.append(np.array(operands[0]))
            self._messages += 1
        if inst.opcode != "recv-done":
            return None
        while not mail:
            yield
        return mail.popleft(), None

    def _apply(self, inst: Instruction, name: str, *arguments: Array) -> Data:
        """The result of a computation of scalars, run on whole arrays."""
        callee = self._module.by_name[name]
        if callee not in self._elementwise:
            self._require_elementwise(callee, inst)
            self._elementwise.add(callee)
        self._meter.expect(self._forecast.of[callee], inst.name)
        task = _Task(0, self._computation(callee, arguments, 0))
        self._drive([task])
        shape = np.shape(arguments[0])
        if isinstance(task.result, tuple):
            return tuple(np.broadcast_to(result, shape) for result in task.result)
        return np.broadcast_to(task.result, shape)

    def _require_elementwise(self, callee: Computation, caller: Instruction) -> None:
        for computation in self._index.transitive_callees([callee]):
            for inst in computation.instructions:
                if inst.opcode not in _ON_EVERY_ELEMENT and not is_elementwise(inst):
                    raise Unsupported(
                        f"the evaluator does not have {inst.opcode} inside the computation of a {caller.opcode}"
                    )
