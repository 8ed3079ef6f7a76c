"""A module's instructions, read so that what alike ones share is decoded once.

Messages that are joined end to end decode as one, in which a repeated field collects the values of them all.
A separator after each instruction marks where its operands end, and where the fields that stay undecoded do.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, count, islice, pairwise
from typing import TypeVar

from inspector.base.errors import InputError
from inspector.formats.protos.ordering import defined_first
from inspector.formats.protos.schema import DAMAGED, Message, decoded, message_class
from inspector.ir.opcodes import OPCODES
from inspector.text.legacy_syntax import modernise

Value = TypeVar("Value")

ANY_CHANNEL = 1  # stands for every channel id in what instructions share
_LOCAL_BITS = (1 << 32) - 1  # above them, a recent id has its computation's
_INSTRUCTIONS_AT_ONCE = 200

# The marks are arbitrary, and long enough not to occur by chance.
_ID_MARK = 0xA5C3_96E1
_END = message_class("InstructionEnd")(mark=bytes.fromhex("9be40c71d2a85f")).SerializeToString()
_SEPARATOR = message_class("InstructionColumns")(operand_ids=[_ID_MARK]).SerializeToString() + _END


@dataclass(slots=True, eq=False)
class Form:
    """All of an instruction but its name, id, operands and metadata. Equal forms are one object."""

    predecessors: list[int]
    callees: list[int]
    parameter_number: int
    channel_id: int
    key: bytes  # every other field
    shared: Message  # the same, as an `HloInstructionProto`
    opcode: str


@dataclass(slots=True)
class Instruction:
    name: str
    operands: list[int]
    form: Form


@dataclass(slots=True)
class Computation:
    """Each of the lists from `names` to `forms` has an element for each instruction."""

    name: str
    root: int
    execution_thread: str
    backend_config: bytes
    positions: dict[int, int]  # each instruction's place in the lists, by id
    names: list[str]
    operands: list[list[int]]
    metadata: list[bytes]  # each an `OpMetadata`
    forms: list[Form]
    order: list[int] | None = None  # the positions in the order of writing, if that is not their own

    def __getitem__(self, number: int) -> Instruction:
        at = self.positions[number]
        return Instruction(self.names[at], self.operands[at], self.forms[at])

    def with_opcode(self, opcodes: Sequence[str]) -> list[Instruction]:
        return [self[number] for number, form in zip(self.positions, self.forms) if form.opcode in opcodes]


def _values(columns: Message, field: str, batch: list[bytes], default: Value) -> list[Value]:
    """Returns a field's value in each instruction of the batch."""
    values: list[Value] = getattr(columns, field)[:] or [default] * len(batch)
    if len(values) == len(batch):
        return values
    # Only some have the field, and the column does not say which.
    return [(getattr(decoded("InstructionColumns", one), field)[:] or [default])[-1] for one in batch]


def _lists(column: Message) -> list[list[int]]:
    """Returns a repeated field's ids in each instruction."""
    lists = []
    ids: list[int] = []
    for number in column[:]:
        if number == _ID_MARK:
            lists.append(ids)
            ids = []
        else:
            ids.append(number)
    return lists


class ComputationReader:
    def __init__(self) -> None:
        self._forms: dict[bytes, Form] = {}
        self._shared: dict[bytes, Message] = {}
        self._with_predecessors: set[Form] = set()
        self.with_unknown_fields: list[str] = []  # the names of such instructions, one for each that are alike

    def distinct(self) -> Iterator[Message]:
        return iter(self._shared.values())

    def read(self, outlines: list[Message], schedules: Mapping[int, Message]) -> dict[int, Computation]:
        """Returns the computation of each `ComputationOutline`, by id. Every id in one is of an instruction of it."""
        encoded = [outline.instructions[:] for outline in outlines]
        ids, names, operands, metadata, forms = self._columns(chain.from_iterable(encoded))
        computations = {}
        for outline, (start, end) in zip(outlines, pairwise(accumulate(map(len, encoded), initial=0))):
            own = slice(start, end)
            number = outline.id
            computations[number] = computation = Computation(
                outline.name,
                outline.root_id,
                outline.execution_thread,
                outline.backend_config,
                dict(zip(ids[own], count())),
                names[own],
                operands[own],
                metadata[own],
                forms[own],
            )
            if len(computation.positions) < end - start:
                raise InputError(f"the proto is damaged: two instructions of {outline.name!r} have the same id")
            if number in schedules or not self._is_in_order(computation):
                computation.order = _order(computation, schedules.get(number, ()))
        if len(computations) < len(outlines):
            raise InputError("the proto is damaged: two computations have the same id")
        return computations

    def _columns(
        self, encoded: Iterator[bytes]
    ) -> tuple[list[int], list[str], list[list[int]], list[bytes], list[Form]]:
        ids: list[int] = []
        names: list[str] = []
        operands: list[list[int]] = []
        metadata: list[bytes] = []
        forms: list[Form] = []
        while batch := list(islice(encoded, _INSTRUCTIONS_AT_ONCE)):
            columns = decoded("InstructionColumns", _SEPARATOR.join([*batch, b""]))
            ids += _values(columns, "id", batch, 0)
            names += _values(columns, "name", batch, "")
            metadata += _values(columns, "metadata", batch, b"")
            operands += _lists(columns.operand_ids)
            for field in ("id", "name", "metadata", "operand_ids"):
                columns.ClearField(field)
            rests = columns.SerializeToString().split(_END)[:-1]
            if len(rests) != len(batch) or len(operands) != len(ids):
                raise InputError(DAMAGED)  # an instruction that is cut off runs on into its separator
            known = self._forms.get
            forms += [known(rest) or self._form(rest, name) for rest, name in zip(rests, names[len(forms) :])]
        return ids, names, operands, metadata, forms

    def _form(self, data: bytes, name: str) -> Form:
        outline = decoded("FormOutline", data)
        predecessors, callees = outline.control_predecessor_ids[:], outline.called_computation_ids[:]
        parameter_number, channel_id = outline.parameter_number, outline.channel_id
        if predecessors:
            outline.ClearField("control_predecessor_ids")
        if callees:
            outline.ClearField("called_computation_ids")
        if parameter_number:
            outline.parameter_number = 0
        if channel_id:
            outline.channel_id = ANY_CHANNEL
        key = outline.SerializeToString()  # with the fields that an outline does not declare
        if key not in self._shared:
            self._shared[key] = self._decoded(key, name)
        shared = self._shared[key]
        self._forms[data] = form = Form(predecessors, callees, parameter_number, channel_id, key, shared, shared.opcode)
        if predecessors:
            self._with_predecessors.add(form)
        return form

    def _is_in_order(self, computation: Computation) -> bool:
        """Whether it can be written as it is, since each id is defined before it is used."""
        position_of = computation.positions.get
        for at, operands in enumerate(computation.operands):
            for operand in operands:
                if position_of(operand, at) >= at:
                    return False
        return computation.root in computation.positions and self._with_predecessors.isdisjoint(computation.forms)

    def _decoded(self, data: bytes, name: str) -> Message:
        inst = decoded("HloInstructionProto", data)
        size = inst.ByteSize()
        inst.DiscardUnknownFields()
        if inst.ByteSize() < size:
            self.with_unknown_fields.append(name)
        if not inst.opcode or not inst.shape.element_type:
            lacking = "shape" if inst.opcode else "opcode"
            raise InputError(f"the proto is damaged: the instruction {name!r} has no {lacking}")
        if inst.opcode not in OPCODES:
            modern = modernise(inst.opcode, [], [], False, None)
            inst.opcode = modern.opcode
            inst.comparison_direction = dict(modern.pairs).get("direction", "")
        return inst


def _order(computation: Computation, schedule: Iterable[int]) -> list[int]:
    """Returns the positions in the order of the schedule, but each after those that it uses. Raises `InputError`."""
    positions = computation.positions
    scheduled = [number & _LOCAL_BITS for number in schedule]
    rows = zip(positions, computation.operands, computation.forms)
    inputs = {number: operands + form.predecessors for number, operands, form in rows}
    if not positions.keys() >= {computation.root}.union(scheduled, *inputs.values()):
        raise InputError(f"the proto is damaged: {computation.name!r} refers to an instruction that is not there")
    return [positions[number] for number in defined_first([*scheduled, *positions], inputs.__getitem__)]
