"""Runs a module. A call that is placed on a device runs beside the others, and shares only messages with them."""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

from inspector.analysis.devices.participants import is_device_transfer, placed_on, written_pairs
from inspector.analysis.graph.dependence import execution_order
from inspector.analysis.graph.module_index import ModuleIndex
from inspector.analysis.sharding.inlined_graph import changes_nothing
from inspector.evaluate import elementwise, indexing, movement, reductions  # noqa: F401  (importing them enters their kernels)
from inspector.evaluate.arrays import KERNELS, Array, Call, Data, Unsupported, dtype_of
from inspector.ir import limits
from inspector.ir.control_flow import conditional_of, loop_of, wrapped_computation
from inspector.ir.custom_calls import custom_call_target
from inspector.ir.errors import HloError, LimitError
from inspector.ir.formatting import format_bytes, id_ranges, listed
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
    if inst.opcode in KERNELS or inst.opcode in _CONTROL or changes_nothing(module, inst):
        return ""
    return f"{inst.opcode} {custom_call_target(inst)}".rstrip()


def _elements(shape: Shape) -> int:
    return sum(array.elements for _, array in arrays(shape))


class Machine:
    """For a module without errors. With `wide`, every floating-point type is computed in 64 bits."""

    def __init__(self, module: Module, wide: bool = False) -> None:
        self._module = module
        self._wide = wide
        self._mail: dict[tuple[int | None, int, int], deque[Data]] = {}
        self._tasks: list[_Task] = []
        self._messages = self._live_bytes = self._loop_steps = 0
        self._plans: dict[Computation, list[tuple[Instruction, list[Instruction]]]] = {}
        running = ModuleIndex(module).transitive_callees([module.entry])
        if lacking := sorted({_lacks(module, inst) for c in running for inst in c.instructions} - {""}):
            raise Unsupported(f"the evaluator does not have {listed(lacking)}")

    def run(self, arguments: Sequence[Data]) -> Data:
        entry = self._module.entry
        task = _Task(0, self._computation(entry, arguments, None))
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

    def _plan(self, computation: Computation) -> list[tuple[Instruction, list[Instruction]]]:
        """Each instruction, with those whose values nothing needs after it."""
        if computation not in self._plans:
            order = execution_order(computation)
            last_user = {used: inst for inst in order for used in (inst, *inst.operands)}
            last_user.pop(computation.root)
            self._plans[computation] = [
                (inst, [used for used in {inst, *inst.operands} if last_user.get(used) is inst]) for inst in order
            ]
        return self._plans[computation]

    def _computation(self, computation: Computation, arguments: Sequence[Data], device: int | None) -> _Run:
        values: dict[Instruction, Data] = {}
        for inst, dead in self._plan(computation):
            self._live_bytes += self._held_bytes(inst)
            if self._live_bytes > limits.EVALUATOR_BYTES:
                raise LimitError(
                    f"evaluating {inst.name} is past the limit of {format_bytes(limits.EVALUATOR_BYTES)} of live data"
                )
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
                self._live_bytes -= self._held_bytes(used)
                del values[used]
        self._live_bytes -= self._held_bytes(computation.root)
        result = self._settled(values[computation.root])
        if device is None and self._tasks:
            self._settled(self._tasks[0])
        return result

    def _computed(self, inst: Instruction, operands: list[Data]) -> Data:
        try:
            return self._typed(KERNELS[inst.opcode](Call(inst, operands, partial(self._apply, inst))), inst.shape)
        except HloError:
            raise
        except (ValueError, TypeError, IndexError, AttributeError) as error:
            # The verifier, like XLA's, passes some that have no value, such as a bitcast to another size.
            raise Unsupported(f"the evaluator cannot compute {inst.name}, a {inst.opcode}: {error}") from None

    @staticmethod
    def _held_bytes(inst: Instruction) -> int:
        is_view = inst.opcode in ("tuple", "get-tuple-element", "parameter", "slice", *TRANSFERS)
        return 0 if is_view else 8 * _elements(inst.shape)

    def _typed(self, data: Data, shape: Shape) -> Data:
        if isinstance(shape, TupleShape):
            return tuple(map(self._typed, data, shape.elements))
        if isinstance(shape, ArrayShape):
            return np.asarray(data).astype(dtype_of(shape.element, self._wide), copy=False)
        return None

    def _control(self, inst: Instruction, operands: list[Data], device: int | None) -> _Run:
        if loop := loop_of(self._module, inst):
            while (yield from self._computation(loop.condition, operands, device)):
                self._loop_steps += 1
                if self._loop_steps > limits.EVALUATOR_LOOP_STEPS:
                    raise LimitError(f"{inst.name} runs past the limit of {limits.EVALUATOR_LOOP_STEPS:,} loop steps")
                operands = [(yield from self._computation(loop.body, operands, device))]
            return operands[0]
        if conditional := conditional_of(self._module, inst):
            choice = conditional.branch_for(int(operands[0]))
            return (yield from self._computation(conditional.branches[choice], [operands[choice + 1]], device))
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

    def _apply(self, inst: Instruction, *arguments: Array) -> Data:
        """The result of `to_apply`, a computation of scalars, run on whole arrays."""
        callee = self._module.by_name[inst.attributes.to_apply]
        if odd := next(self._not_elementwise(callee), None):
            raise Unsupported(f"the evaluator does not have {odd.opcode} inside the computation of a {inst.opcode}")
        task = _Task(0, self._computation(callee, arguments, 0))
        self._drive([task])
        shape = np.shape(arguments[0])
        if isinstance(task.result, tuple):
            return tuple(np.broadcast_to(result, shape) for result in task.result)
        return np.broadcast_to(task.result, shape)

    def _not_elementwise(self, computation: Computation) -> Iterator[Instruction]:
        for inst in computation.instructions:
            if inst.opcode not in _ON_EVERY_ELEMENT and not is_elementwise(inst):
                yield inst
            for callee in self._module.callees(inst):
                yield from self._not_elementwise(callee)
