"""Walking into called computations without recursion, since calls may nest deeper than Python's stack."""

from collections.abc import Collection, Generator
from typing import Any, TypeAlias, TypeVar

from inspector.base import limits
from inspector.base.errors import LimitError
from inspector.index.module_index import ModuleIndex
from inspector.ir.control_flow import CallKind, calls_of
from inspector.ir.module import Computation

Result = TypeVar("Result")
Walk: TypeAlias = Generator[Any, Any, Result]  # yields each inner walk, and is sent its result

_ALWAYS_INLINED = 50_000
_MAX_GROWTH = 20


def finish(walk: Walk[Result]) -> Result:
    """Runs a walk and those that it yields, and gives its result."""
    stack = [walk]
    result = None
    while stack:
        try:
            stack.append(stack[-1].send(result))
            result = None
        except StopIteration as stop:
            stack.pop()
            result = stop.value
    return result  # type: ignore[return-value]


def inlined_size(index: ModuleIndex, kinds: Collection[CallKind]) -> int:
    """How many instructions the entry has with calls of these kinds inlined, up to just past the limit."""
    module = index.module
    sizes: dict[Computation, int] = {}

    def size_of(computation: Computation) -> Walk[int]:
        sizes[computation] = limits.INLINED_INSTRUCTIONS  # which a circle of calls meets
        size = len(computation.instructions)
        for inst in index.calls[computation]:
            for kind, callee, _ in calls_of(module, inst) if inst.opcode != "fusion" or opens_fusions else ():
                if kind in kinds:
                    size += sizes[callee] if callee in sizes else (yield size_of(callee))
        sizes[computation] = min(size, limits.INLINED_INSTRUCTIONS + 1)
        return sizes[computation]

    opens_fusions = CallKind.FUSION in kinds
    return finish(size_of(module.entry))


def is_call_tree(index: ModuleIndex, kinds: Collection[CallKind]) -> bool:
    """Whether inlining would multiply the module many times over, as when each computation calls the next twice."""
    return inlined_size(index, kinds) > _ALWAYS_INLINED + _MAX_GROWTH * index.module.instruction_count


def require_inlinable(index: ModuleIndex, kinds: Collection[CallKind]) -> None:
    if inlined_size(index, kinds) > limits.INLINED_INSTRUCTIONS:
        raise LimitError(
            f"with its calls inlined, the module is past the limit of {limits.INLINED_INSTRUCTIONS:,} instructions"
        )
