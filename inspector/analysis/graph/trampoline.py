"""Walking into called computations without recursion, since calls may nest deeper than Python's stack."""

from collections.abc import Generator
from typing import Any, TypeAlias, TypeVar

from inspector.analysis.graph.digraph import Digraph
from inspector.analysis.graph.module_index import ModuleIndex
from inspector.ir import limits
from inspector.ir.errors import LimitError
from inspector.ir.module import Computation

Result = TypeVar("Result")
Walk: TypeAlias = Generator[Any, Any, Result]  # yields each inner walk, and is sent its result


def finish(walk: Walk[Result]) -> Result:
    stack, result = [walk], None
    while stack:
        try:
            stack.append(stack[-1].send(result))
            result = None
        except StopIteration as stop:
            stack.pop()
            result = stop.value
    return result  # type: ignore[return-value]


def require_inlinable(index: ModuleIndex, opcodes: tuple[str, ...]) -> None:
    """Calls that each call the next twice would otherwise double the work at every level."""
    module, sizes = index.module, dict[Computation, int]()
    for computation in Digraph(module.computations, index.callees).in_order():
        callees = (
            callee for inst in index.calls[computation] if inst.opcode in opcodes for callee in module.callees(inst)
        )
        size = len(computation.instructions) + sum(sizes.get(callee, limits.INLINED_INSTRUCTIONS) for callee in callees)
        sizes[computation] = min(size, limits.INLINED_INSTRUCTIONS + 1)
    if sizes[module.entry] > limits.INLINED_INSTRUCTIONS:
        raise LimitError(
            f"with its calls inlined, the module is past the limit of {limits.INLINED_INSTRUCTIONS:,} instructions"
        )
