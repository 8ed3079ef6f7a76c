"""The text of one computation, written an instruction at a time."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from inspector.ir import limits
from inspector.ir.element_types import PRED, ElementType, Kind
from inspector.ir.errors import LimitError
from inspector.ir.formatting import braced
from inspector.ir.shape import TOKEN, ArrayShape, Shape, TupleShape
from inspector.ir.window import Range
from inspector.partition.boxes import IndexRanges, sizes

_CHARACTERS_PER_INSTRUCTION = 400  # on average; it bounds constants, which each device has a copy of


class Local(NamedTuple):
    """An instruction of a program."""

    name: str
    shape: Shape

    @property
    def array(self) -> ArrayShape:
        assert isinstance(self.shape, ArrayShape)
        return self.shape


class SizeLimit:
    """Shared by the programs of one module: it numbers their instructions, and bounds their size."""

    def __init__(self) -> None:
        self.instructions = self._characters = 0

    def spend(self, characters: int) -> int:
        """The number of a new instruction of that length. Raises `LimitError`."""
        self._characters += characters
        self.reserve(1)
        return self.instructions

    def reserve(self, instructions: int) -> None:
        """Counts instructions without their text. Raises `LimitError`."""
        self.instructions += instructions
        if max(self.instructions, self._characters // _CHARACTERS_PER_INSTRUCTION) > limits.PARTITION_INSTRUCTIONS:
            raise LimitError(
                f"the result would be past the limit of {limits.PARTITION_INSTRUCTIONS:,} instructions, or 400 MB"
            )


class ComputationBuilder:
    def __init__(self, name: str, size_limit: SizeLimit) -> None:
        self.name = name
        self._size_limit = size_limit
        self._lines: list[str] = []
        self.arguments: list[Local] = []  # what the entry passes for each parameter
        self.chain: Local | None = None  # the token that puts its transfers in order

    def add(
        self, stem: str, shape: Shape, opcode: str, operands: Iterable[Local] | str = (), attributes: str = ""
    ) -> Local:
        inside = operands if isinstance(operands, str) else ", ".join(f"%{operand.name}" for operand in operands)
        body = f"{shape} {opcode}({inside}){attributes}"
        name = f"{stem}.{self._size_limit.spend(len(body))}"
        self._lines.append(f"%{name} = {body}")
        return Local(name, shape)

    def parameter(self, stem: str, argument: Local, attributes: str = "") -> Local:
        self.arguments.append(argument)
        return self.add(stem, argument.shape, "parameter", str(len(self.arguments) - 1), attributes)

    def token(self, *after: Local) -> Local:
        return self.add("token", TOKEN, "after-all", after)

    def element(self, source: Local, index: int, stem: str = "element") -> Local:
        assert isinstance(source.shape, TupleShape)
        return self.add(stem, source.shape.elements[index], "get-tuple-element", [source], f", index={index}")

    def tuple(self, elements: Sequence[Local]) -> Local:
        return self.add("tuple", TupleShape(tuple(element.shape for element in elements)), "tuple", elements)

    def scalar(self, element: ElementType, value: int) -> Local:
        if element is PRED:
            literal = "true" if value else "false"
        elif element.kind is Kind.COMPLEX:
            literal = f"({value}, 0)"
        else:
            literal = str(value)
        return self.add("constant", ArrayShape(element), "constant", literal)

    def filled(self, shape: ArrayShape, scalar: Local | None = None) -> Local:
        return self.add("filled", shape, "broadcast", [scalar or self.scalar(shape.element, 0)], ", dimensions={}")

    def part(self, source: Local, held: IndexRanges, wanted: IndexRanges) -> Local:
        """The slice `wanted` of an array, of which `source` holds the slice `held`."""
        if held == wanted:
            return source
        ranges = braced(Range(low - start, high - start) for (low, high), (start, _) in zip(wanted, held))
        return self.add("slice", source.array.with_dims(sizes(wanted)), "slice", [source], f", slice={ranges}")

    def laid_out(self, source: Local, shape: Shape) -> Local:
        is_as_wanted = not isinstance(shape, ArrayShape) or source.array.layout == shape.layout
        return source if is_as_wanted else self.add("laid-out", shape, "copy", [source])

    def joined(self, parts: Sequence[Local], axis: int) -> Local:
        if len(parts) == 1:
            return parts[0]
        shape = parts[0].array.with_size(axis, sum(part.array.dims[axis] for part in parts))
        return self.add("joined", shape.with_dims(shape.dims), "concatenate", parts, f", dimensions={{{axis}}}")

    def text(self, root: Local, is_entry: bool = False) -> str:
        mark = f"%{root.name} = "
        lines = [f"ENTRY %{self.name} {{" if is_entry else f"%{self.name} {{"]
        lines += [f"  ROOT {line}" if line.startswith(mark) else f"  {line}" for line in self._lines]
        return "\n".join([*lines, "}"])
