"""Arrays that are mostly the padding of their tiles."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from inspector.advice.context import SMALL_BYTES, AdviceContext
from inspector.advice.registry import Advice, Unchecked, Verdicts, advice_rule
from inspector.advice.resized import peak_saving
from inspector.advice.saving import Saving
from inspector.analysis.memory.argument_names import argument_names, lacks_argument_names
from inspector.analysis.memory.padding import explain_padding, padded_dimensions
from inspector.base.formatting import format_bytes, plural
from inspector.index.devices.backend import Backend, backend_of, mentions
from inspector.index.execution_counts import computation_runs
from inspector.index.module_index import ModuleIndex
from inspector.ir.module import Computation, Instruction
from inspector.ir.shape import ArrayShape, arrays, distinct_arrays, is_known
from inspector.ir.traits import awaits_done, forwards_buffer

_LEAST_SHARE = 0.05
_HOLD_OTHERS_ARRAYS = frozenset({"parameter", "tuple", "get-tuple-element", "while", "conditional", "call"})


class _Made(NamedTuple):
    inst: Instruction
    shape: ArrayShape
    times: int


def _running(index: ModuleIndex) -> list[Computation]:
    return [computation for computation in computation_runs(index) if computation not in index.fused]


def _is_mostly_padding(shape: ArrayShape) -> bool:
    padding = shape.padded_bytes - shape.bytes if shape.memory_space == 0 and is_known(shape) else 0
    return padding >= SMALL_BYTES and padding > shape.bytes and bool(padded_dimensions(shape))


def _arrays_made(index: ModuleIndex) -> Iterator[_Made]:
    """The arguments, and the arrays that instructions write to the device's main memory."""
    makers = [(parameter, 1) for parameter in index.module.entry.parameters]
    for computation in _running(index):
        times = computation_runs(index)[computation].times
        makers += [
            (inst, times)
            for inst in computation.instructions
            if inst.opcode not in _HOLD_OTHERS_ARRAYS and not forwards_buffer(inst) and not awaits_done(inst)
        ]
    for inst, times in makers:
        for _, shape in arrays(inst.shape):
            if times and shape.memory_space == 0 and is_known(shape):
                yield _Made(inst, shape, times)


def _is_updated_in_place(index: ModuleIndex, inst: Instruction) -> bool:
    main = index.module.callees(inst)[0].root if inst.opcode == "fusion" else inst
    return main.opcode in ("dynamic-update-slice", "scatter")


def _subject(index: ModuleIndex, inst: Instruction, shape: ArrayShape) -> str:
    if inst.opcode != "parameter":
        return shape.plain
    earliest = index.earliest if lacks_argument_names(index.module) else None
    names = argument_names(index.module, earliest.module if earliest else None)
    return f"the argument {names.get(inst, inst.name)}, {shape.plain},"


def _advice(context: AdviceContext, alike: list[_Made], wasted: int) -> Advice:
    first = next((made for made in alike if context.source(made.inst)), alike[0])
    shape = first.shape
    worst = padded_dimensions(shape)[0]
    message = (
        f"{_subject(context.index, first.inst, shape)} takes {format_bytes(shape.padded_bytes)}"
        f" for {format_bytes(shape.bytes)} of data, because {explain_padding(shape)}"
    )
    if len(alike) > 1:
        message += f" ({plural(len(alike), 'such array')})"
    peak = peak_saving(context.index, lambda buffer: shape.bytes if buffer.shape == shape else buffer.bytes)
    return Advice(
        message=message,
        help=f"reshape to merge dimension {worst.dimension} with a neighbour, or order the dimensions so that"
        " the last two are long; a TPU stores those in whole tiles",
        instructions=list(dict.fromkeys(made.inst for made in (first, *alike))),
        source=context.source(first.inst),
        bytes=wasted,
        seconds=context.memory_seconds(wasted),
        saves=Saving(context.memory_seconds(wasted), peak, 0, 0),
        needless_bytes=wasted,
    )


@advice_rule("tile-padding")
def tile_padding(context: AdviceContext) -> Verdicts:
    """A large array should not be mostly padding.

    A TPU stores the two minor dimensions of an array in tiles, such as 8 by 128, and rounds both up to whole tiles. A
    minor dimension of 4 then takes 32 times its size. Arrays of one shape are reported when more than half of each is
    padding, and that padding is at least 5% of the arguments or of all that the step writes.

    Example:
        HloModule m
        ENTRY main {
          cells = s32[65536,8,4]{0,2,1:T(4,128)} parameter(0)
          ROOT rows = s32[65536,8,4]{2,1,0:T(8,128)} copy(cells)
        }
    """
    index = context.index
    if not mentions(index, ":T("):
        if backend_of(index) is Backend.TPU and not index.module.is_scheduled:
            yield Unchecked.NOT_COMPILED
        return
    results = {inst.shape.identity: inst.shape for c in _running(index) for inst in c.instructions}
    if not any(_is_mostly_padding(array) for shape in results.values() for array in distinct_arrays(shape)):
        return
    by_shape: dict[ArrayShape, list[_Made]] = defaultdict(list)
    for made in _arrays_made(index):
        if _is_updated_in_place(index, made.inst):  # each run writes only a part
            made = made._replace(times=1)
        by_shape[made.shape].append(made)
    written = {shape: sum(made.times for made in alike) for shape, alike in by_shape.items()}
    total = sum(shape.padded_bytes * times for shape, times in written.items())
    for shape, alike in by_shape.items():
        if not _is_mostly_padding(shape):
            continue
        padding = shape.padded_bytes - shape.bytes
        wasted = padding * written[shape]
        if padding >= _LEAST_SHARE * context.argument_bytes or wasted >= _LEAST_SHARE * total:
            yield _advice(context, alike, wasted)
