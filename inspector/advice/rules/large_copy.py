"""Copies and transposes of large arrays."""

from inspector.advice.context import SMALL_BYTES, AdviceContext
from inspector.advice.own_loops import is_built_in
from inspector.advice.registry import Advice, Unchecked, Verdicts, advice_rule
from inspector.advice.saving import Saving
from inspector.analysis.memory.arguments import Argument, arguments_of
from inspector.analysis.memory.donation import Donation
from inspector.base.formatting import format_bytes, plural
from inspector.index.module_index import ModuleIndex
from inspector.ir.control_flow import wrapped_computation
from inspector.ir.module import Instruction
from inspector.ir.opcodes import COLLECTIVE_KIND
from inspector.ir.shape import ArrayShape, arrays, byte_size
from inspector.program.inline import inlined
from inspector.program.ops import Op, Program
from inspector.program.trace import first_way_back, is_fusion, keeps, loop_around, owners_of

_LEAST_BYTES = 4 * SMALL_BYTES
_LEAST_SHARE = 0.1  # of the arguments, for one copy
_LEAST_TOTAL_SHARE = 0.25  # of the arguments, for all the copies of one shape
_COPYING = frozenset({"copy", "transpose"})
_FREE = frozenset({"parameter", "bitcast", "reshape"})


def _only_copies(index: ModuleIndex, inst: Instruction) -> bool:
    if index.parent[inst] in index.fused:
        return False
    if fused := wrapped_computation(index.module, inst):
        opcodes = {one.opcode for one in fused.instructions} - _FREE
        return bool(opcodes) and opcodes <= _COPYING
    return True


def _is_needed(index: ModuleIndex, copy: Instruction, operand: ArrayShape, argument: Argument | None) -> bool:
    """Whether it moves between memories, or lays an array out for a collective, or stands in for a donation."""
    if isinstance(copy.shape, ArrayShape) and copy.shape.memory_space != operand.memory_space:
        return True
    if any(one.opcode in COLLECTIVE_KIND for one in (*copy.operands, *index.users(copy))):
        return True
    if argument is None or index.parent[copy] is not index.module.entry:
        return False
    status = argument.input.status
    return status is Donation.MISSED or (status is Donation.KEPT and copy.shape == operand)


def _source(context: AdviceContext, copy: Instruction) -> str | None:
    """XLA's own copies have no line, so it is that of what made the array, or else of what reads it."""
    maker = copy.operands[0]
    while maker.opcode in ("get-tuple-element", "bitcast"):
        maker = maker.operands[0]
    return context.source(copy) or context.source(maker) or context.reader_source(copy)


def _maker(program: Program, copy: Op) -> Instruction:
    """Returns what computed the array that is copied. What is computed inside a fusion counts as the fusion's."""
    chain = list(first_way_back(program, copy.results[0], lambda op: keeps(op) or is_fusion(op)))
    return next(value.producer.inst for value in reversed(chain) if not any(map(is_fusion, owners_of(value.producer))))


def _loop_of(program: Program, copy: Op) -> Op | None:
    """Returns the `while` whose first state the copy is part of, or else the innermost around it."""
    return next((user for user in program.users(copy.results[0]) if user.kind == "while"), loop_around(copy))


def _is_beyond_user(program: Program, copy: Op) -> bool:
    """Returns whether the copy belongs to a loop of JAX's own, or only fills a new array with a constant."""
    maker = _maker(program, copy)
    fused = wrapped_computation(program.index.module, maker) if maker.opcode == "fusion" else None
    if all(one.opcode in ("broadcast", "constant") for one in (fused.instructions if fused else [maker])):
        return maker.opcode != "constant"
    loop = _loop_of(program, copy)
    return loop is not None and is_built_in(loop.inst)


def _change(copy: Op) -> str:
    if copy.inst.shape != copy.inst.operands[0].shape:
        return "store it with its axes in the order that its reader needs"
    if loop_around(copy):
        return (
            "if the loop is yours, update the array in place: keep it in the loop's carry, and do not read the old"
            " value after the update"
        )
    return "finish reading the old value before it is updated, and do not return one array twice"


@advice_rule("large-copy")
def large_copy(context: AdviceContext) -> Verdicts:
    """An array of an argument's size, such as a cache, is copied or transposed whole.

    XLA copies an array that cannot be updated in place: its old value is still read, it goes through a scan's `xs`
    and `ys`, or an operation needs another layout. Only compiled modules are checked, since most earlier copies vanish.
    Copies in JAX's own loops, such as those of `jax.random`, are not reported.

    Example:
        HloModule m, is_scheduled=true
        ENTRY main {
          cache = f32[4096,2048]{1,0} parameter(0)
          moved = f32[4096,2048]{0,1} copy(cache)
          ROOT y = f32[8] custom-call(moved), custom_call_target="attend"
        }
    """
    index = context.index
    if not index.module.is_scheduled:
        if context.argument_bytes >= _LEAST_BYTES:
            yield Unchecked.NOT_COMPILED
        return
    least = max(_LEAST_BYTES, _LEAST_SHARE * context.argument_bytes)
    candidates = (inst for opcode in ("fusion", *_COPYING) for inst in index.instructions(opcode))
    large = (inst for inst in candidates if len(inst.operands) == 1 and (byte_size(inst.shape) or 0) >= least)
    copies = sorted((inst for inst in large if _only_copies(index, inst) and context.times(inst)), key=index.offset)
    if not copies:
        return
    arguments = {argument.parameter: argument for argument in arguments_of(index)}
    # An activation is transposed for a matmul in every model; what is worth a change is shaped like an argument.
    shapes = {argument.input.shape.dims for argument in arguments.values()}
    shapes |= {(1, *dims[1:]) for dims in shapes}
    program = inlined(index)
    by_shape: dict[str, dict[Instruction, int]] = {}
    for copy in copies:
        operand = copy.operands[0].shape
        op = next(iter(program.ops_of(copy)), None)
        if op is None or not isinstance(operand, ArrayShape):
            continue
        is_carried = index.parent[copy] is not index.module.entry and operand == copy.shape
        if (operand.dims not in shapes and not is_carried) or _is_beyond_user(program, op):
            continue
        if not _is_needed(index, copy, operand, arguments.get(_maker(program, op))):
            by_shape.setdefault(operand.plain, {})[copy] = operand.bytes * context.times(copy)
    # Copies that move less than the step's largest array are lost among its other work.
    largest = max(array.bytes for inst in index.module.entry.instructions for _, array in arrays(inst.shape))
    for shape, sizes in by_shape.items():
        total = sum(sizes.values())
        if total < max(largest, _LEAST_TOTAL_SHARE * context.argument_bytes):
            continue
        alike = sorted(sizes, key=lambda copy: -sizes[copy])
        count = sum(map(context.times, alike))
        times = "once" if count == 1 else plural(count, "time")
        how = "copied whole" if alike[0].shape == alike[0].operands[0].shape else "copied to another layout"
        yield Advice(
            message=f"an array {shape} is {how} {times}, {format_bytes(total)} in all",
            help=_change(program.ops_of(alike[0])[0]),
            instructions=alike,
            source=_source(context, alike[0]),
            bytes=total,
            seconds=context.memory_seconds(2 * total),
            saves=Saving(seconds=context.step_seconds(alike), bytes_sent=0, matmul_flops=0),
            needless_bytes=2 * total,
        )
