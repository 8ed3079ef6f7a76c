"""What can be wrong with an alias or a donor, given the entry's shapes."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

from inspector.base.formatting import braced, plural, shortened
from inspector.ir.aliases import Alias, Donor
from inspector.ir.shape import ArrayShape, ProgramShape, Shape, is_known, subshape

SizeFunction: TypeAlias = Callable[[ArrayShape], int]


def input_name(entry: Alias | Donor) -> str:
    return f"parameter {entry.parameter}" + (f" at {braced(entry.parameter_index)}" if entry.parameter_index else "")


def input_part(program: ProgramShape, entry: Alias | Donor) -> Shape | None:
    if not 0 <= entry.parameter < len(program.parameters):
        return None
    return subshape(program.parameters[entry.parameter], entry.parameter_index)


def input_error(program: ProgramShape, entry: Alias | Donor) -> str:
    if not 0 <= entry.parameter < len(program.parameters):
        return f"there is no parameter {entry.parameter}: the entry has {plural(len(program.parameters), 'parameter')}"
    return _part_error(f"parameter {entry.parameter}", program.parameters[entry.parameter], entry.parameter_index)


def _part_error(name: str, whole: Shape, index: tuple[int, ...]) -> str:
    part = subshape(whole, index)
    if isinstance(part, ArrayShape) or not is_known(part or whole):
        return ""
    if part is None:
        return f"{name} is {shortened(whole.plain)}, which has no index {braced(index)}"
    return f"{name} at {braced(index)} is {shortened(part.plain)}, which is not an array"


def end_error(program: ProgramShape, alias: Alias) -> str:
    """Why one end of the alias is not an array of the program, if it is not."""
    return input_error(program, alias) or _part_error("the output", program.result, alias.output_index)


def aliased_arrays(program: ProgramShape, alias: Alias) -> tuple[ArrayShape, ArrayShape] | None:
    """The input and the output, if both are arrays of known size."""
    ends = input_part(program, alias), subshape(program.result, alias.output_index)
    if isinstance(ends[0], ArrayShape) and isinstance(ends[1], ArrayShape) and is_known(ends[0]) and is_known(ends[1]):
        return ends[0], ends[1]
    return None


def size_error(program: ProgramShape, alias: Alias, size: SizeFunction) -> str:
    if input_part(program, alias) is subshape(program.result, alias.output_index):
        return ""
    ends = aliased_arrays(program, alias)
    if ends is None or size(ends[0]) == size(ends[1]):
        return ""
    return (
        f"output {braced(alias.output_index)} is {ends[1]}, of {size(ends[1]):,} bytes,"
        f" but is aliased to {input_name(alias)}, {ends[0]}, of {size(ends[0]):,} bytes"
    )


def repeated_inputs(aliases: Iterable[Alias]) -> Iterator[tuple[Alias, str]]:
    first: dict[tuple[int, tuple[int, ...]], Alias] = {}
    for alias in aliases:
        earlier = first.setdefault((alias.parameter, alias.parameter_index), alias)
        if earlier is not alias:
            outputs = f"{braced(earlier.output_index)} and {braced(alias.output_index)}"
            yield alias, f"{input_name(alias)} is aliased to two outputs, {outputs}"


def effective_aliases(aliases: Iterable[Alias]) -> list[Alias]:
    """In the order of the outputs. Of several for one output, XLA keeps the first."""
    return sorted({alias.output_index: alias for alias in reversed(list(aliases))}.values())
