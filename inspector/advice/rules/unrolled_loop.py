"""A Python loop whose trips make up most of the program."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from inspector.advice.casts import element_of
from inspector.advice.context import AdviceContext
from inspector.advice.registry import Advice, advice_rule
from inspector.advice.resized import elements_of
from inspector.index.module_index import ModuleIndex, cached
from inspector.ir.module import Frame, Instruction
from inspector.text.metadata import python_stack

_LEAST_TRIPS = 50
_MANY_TRIPS = 200  # more than a model has layers, so the loop's body may be spread over any number of functions


def _is_a_librarys_own(inst: Instruction, frame: Frame) -> bool:
    """Returns whether it is a round of JAX's random bits or a package's bookkeeping, which no user can roll up."""
    element = element_of(inst)
    is_bookkeeping = elements_of(inst.shape) == 1 and "-packages/" in frame.file.replace("\\", "/")
    return is_bookkeeping or (element is not None and element.name == "u32")


@cached
def _repeated(index: ModuleIndex) -> tuple[list[list[Instruction]], int]:
    """Returns the copies of each operation in a loop that made most of the instructions, and the number of all."""
    copies: defaultdict[tuple[str, str], list[Instruction]] = defaultdict(list)
    for opcode, instructions in index.by_opcode.items():
        by_text = defaultdict(list)
        for inst in instructions if opcode != "parameter" else ():
            by_text[inst.attributes.metadata].append(inst)
        for text, alike in by_text.items():
            # Reading all metadata would be slow. The place in Python comes last in it.
            if (start := max(text.rfind("stack_frame_id="), text.rfind("source_file="))) >= 0:
                copies[text[start:].partition(" scheduling_name=")[0], opcode] += alike
    total = sum(map(len, copies.values()))
    by_function: defaultdict[object, list[list[Instruction]]] = defaultdict(list)
    for alike in copies.values():
        stack = python_stack(index.module, alike[0]) if len(alike) >= _LEAST_TRIPS else []
        if stack and not _is_a_librarys_own(alike[0], stack[0]):
            by_function[None if len(alike) >= _MANY_TRIPS else (stack[0].file, stack[0].function)].append(alike)
    loop = next((loop for loop in by_function.values() if 2 * sum(map(len, loop)) > total), [])
    return sorted(loop, key=lambda alike: index.offset(alike[0])), total


@advice_rule("unrolled-loop")
def unrolled_loop(context: AdviceContext) -> Iterator[Advice]:
    """A Python loop makes most of the instructions, and so most of the time that compiling takes.

    JAX traces each trip of a Python loop. It is reported if over half of the instructions are operations that one
    function repeats at least 50 times, or that any repeat at least 200 times.
    """
    if not _repeated(context.index)[0]:
        return
    # The compiler makes copies too, so the program as it was written decides.
    written = AdviceContext(context.first_stage or context.index)
    loop, total = _repeated(written.index)
    counts = Counter[str | None]()
    for alike in loop:
        counts[written.source(alike[0])] += len(alike)
    for source, count in counts.most_common(1):
        own = [alike for alike in _repeated(context.index)[0] if context.source(alike[0]) == source]
        others = f", and the rest of the loop {counts.total() - count:,}" if len(counts) > 1 else ""
        yield Advice(
            message=f"a Python loop is unrolled, which slows compiling: of {total:,} instructions,"
            f" this line made {count:,}{others}",
            help="write the loop with jax.lax.scan or jax.lax.fori_loop, whose body is compiled once;"
            " for layers, stack their weights and scan over them",
            instructions=[alike[0] for alike in own or _repeated(context.index)[0]],
            source=source,
            bytes=0,
            is_always_shown=True,
        )
