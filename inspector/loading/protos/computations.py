"""Computations as text. A proto refers to everything by id, and text by name."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from inspector.ir.errors import InputError
from inspector.ir.opcodes import OPCODES
from inspector.loading.protos.attributes import common_attributes, own_attributes
from inspector.loading.protos.literals import ELIDED, literal_text
from inspector.loading.protos.schema import Message
from inspector.loading.protos.shapes import element_name, shape_text
from inspector.loading.protos.spelling import config, identifier, quoted, unique_identifiers

_OLD_COMPARISONS = {
    "equal-to": "EQ",
    "not-equal-to": "NE",
    "less-than": "LT",
    "less-than-or-equal-to": "LE",
    "greater-than": "GT",
    "greater-than-or-equal-to": "GE",
}
_METADATA_STRINGS = ("op_type", "op_name", "source_file", "deduplicated_name", "scheduling_name")
_METADATA_NUMBERS = ("source_line", "source_end_line", "source_column", "source_end_column", "stack_frame_id")
# What differs between instructions that are otherwise alike.
_INDIVIDUAL = ("name", "id", "metadata", "operand_ids", "control_predecessor_ids", "called_computation_ids")


def defined_first(ids: Iterable[int], needs: Callable[[int], Iterable[int]]) -> list[int]:
    """`ids` in their own order, except that each follows those that it needs wherever no cycle forbids it."""
    ordered = []
    seen = set()
    for first in ids:
        if first in seen:
            continue
        seen.add(first)
        path = [(first, iter(needs(first)))]
        while path:
            needed = next((one for one in path[-1][1] if one not in seen), None)
            if needed is None:
                ordered.append(path.pop()[0])
            else:
                seen.add(needed)
                path.append((needed, iter(needs(needed))))
    return ordered


def by_id(messages: Sequence[Message], what: str) -> dict[int, Message]:
    found = {message.id: message for message in messages}
    if len(found) < len(messages):
        raise InputError(f"the proto is damaged: two {what} have the same id")
    return found


class _Spelled(NamedTuple):
    shape: str
    literal: str
    attributes: list[str]  # of its opcode
    common: list[str]


class ComputationWriter:
    def __init__(self, module: Message) -> None:
        self._payloads = module.payloads
        self._computations = by_id(module.computations, "computations")
        self._names = dict(zip(self._computations, unique_identifiers(one.name for one in module.computations)))
        self._schedule = {entry.key: entry.value.instruction_ids for entry in module.schedule.sequences}
        self._instructions = {
            number: by_id(computation.instructions, f"instructions of {self._names[number]}")
            for number, computation in self._computations.items()
        }
        self._spelled: dict[bytes, _Spelled] = {}
        self._metadata: dict[bytes, str] = {}
        self.with_unknown_fields: list[str] = []  # the names of such instructions, one for each that are alike
        self.elided_constants = 0

    def lines(self, entry_id: int) -> Iterator[str]:
        """Of every computation, callees first."""
        callees: dict[int, list[int]] = {}
        hidden = set()
        for number, instructions in self._instructions.items():
            callees[number] = []
            for inst in instructions.values():
                if inst.called_computation_ids:
                    callees[number] += inst.called_computation_ids
                    if not self._computations.keys() >= set(inst.called_computation_ids):
                        raise InputError(f"the proto is damaged: {inst.name} calls a computation that is not there")
                    if self._wrapped_root(inst):
                        hidden.add(inst.called_computation_ids[0])
        others = [number for number in self._computations if number != entry_id]
        for number in defined_first([*others, entry_id], callees.__getitem__):
            if number not in hidden or number == entry_id:
                yield from self._computation_lines(number, number == entry_id)

    def _computation_lines(self, number: int, is_entry: bool) -> Iterator[str]:
        computation = self._computations[number]
        instructions = self._instructions[number]
        name = self._names[number]
        if computation.root_id not in instructions:
            raise InputError(f"the proto is damaged: the root of {name} is not among its instructions")
        names = dict(zip(instructions, unique_identifiers(inst.name or inst.opcode for inst in instructions.values())))
        inputs = {at: [*inst.operand_ids, *inst.control_predecessor_ids] for at, inst in instructions.items()}
        order = list(self._schedule.get(number, ())) or list(instructions)
        if not instructions.keys() >= {*order, *(one for needed in inputs.values() for one in needed)}:
            raise InputError(f"the proto is damaged: {name} refers to an instruction that is not there")
        yield f"ENTRY %{name} {{" if is_entry else f"%{name} {{"
        for at in defined_first([*order, *instructions], inputs.__getitem__):
            root = "ROOT " if at == computation.root_id else ""
            yield f"  {root}%{names[at]} = {self._definition(instructions[at], names, instructions)}"
        closing = ["}"]
        if computation.execution_thread not in ("", "main"):
            closing.append(f"execution_thread={quoted(computation.execution_thread)}")
        if computation.backend_config:
            closing.append(f"backend_config={config(computation.backend_config)}")
        yield ", ".join(closing) + "\n"

    def _wrapped_root(self, inst: Message) -> Message | None:
        """What an `async-start` wraps, if XLA would print it in the short form, such as `slice-start`."""
        if inst.opcode != "async-start" or len(inst.called_computation_ids) != 1:
            return None
        number = inst.called_computation_ids[0]
        instructions = self._instructions[number]
        root = instructions.get(self._computations[number].root_id)
        if root is None or f"{root.opcode}-start" not in OPCODES or not OPCODES[f"{root.opcode}-start"].wraps:
            return None
        operands = [instructions.get(at) for at in root.operand_ids]
        parameters = [one.parameter_number for one in operands if one is not None and one.opcode == "parameter"]
        return root if parameters == list(range(len(instructions) - 1)) == list(range(len(operands))) else None

    def _start_of(self, inst: Message, instructions: dict[int, Message]) -> Message:
        for _ in instructions:  # a damaged chain may be a circle
            if inst.opcode not in ("async-update", "async-done") or not inst.operand_ids:
                break
            inst = instructions[inst.operand_ids[0]]
        return inst

    def _definition(self, inst: Message, names: dict[int, str], instructions: dict[int, Message]) -> str:
        if inst.opcode in _OLD_COMPARISONS:
            inst.comparison_direction = _OLD_COMPARISONS[inst.opcode]
            inst.opcode = "compare"
        opcode = inst.opcode
        shape, literal, attributes, common = self._spell(inst)
        operands = [instructions[at] for at in inst.operand_ids]
        if opcode == "compare" and operands:
            attributes = _without_usual_order(attributes, operands[0].shape)
        callees = self._callees(inst, operands)
        if opcode.startswith("async-"):
            if root := self._wrapped_root(self._start_of(inst, instructions)):
                callees = []
                if opcode == "async-start":
                    callees = [*self._spell(root).attributes, *self._callees(root, operands)]
                opcode = root.opcode + opcode.removeprefix("async")
        inside = literal or ", ".join([f"%{names[at]}" for at in inst.operand_ids])
        parts = [f"{shape} {identifier(opcode)}({inside})", *attributes, *callees, *common]
        if inst.control_predecessor_ids:
            parts.append(
                f"control-predecessors={{{', '.join(f'%{names[at]}' for at in inst.control_predecessor_ids)}}}"
            )
        if metadata := self._metadata_text(inst.metadata):
            parts.append(metadata)
        return ", ".join(parts)

    def _callees(self, inst: Message, operands: list[Message]) -> list[str]:
        if not inst.called_computation_ids:
            return []
        names = [f"%{self._names[number]}" for number in inst.called_computation_ids]
        opcode = inst.opcode
        keys = ["calls"] if opcode == "fusion" or opcode.startswith("async-") else ["to_apply"]
        if opcode == "while":
            keys = ["body", "condition"]
        elif opcode == "select-and-scatter":
            keys = ["select", "scatter"]
        elif opcode == "conditional" and operands and element_name(operands[0].shape) == "pred":
            keys = ["true_computation", "false_computation"]
        elif opcode == "conditional":
            return [f"branch_computations={{{', '.join(names)}}}"]
        elif opcode == "custom-call" or opcode not in OPCODES:
            return [f"called_computations={{{', '.join(names)}}}"]
        if len(keys) != len(names):
            raise InputError(f"the proto is damaged: {inst.name} has the wrong number of called computations")
        return [f"{key}={name}" for key, name in zip(keys, names)]

    def _spell(self, inst: Message) -> _Spelled:
        """Each distinct combination of opcode, shape and attributes is spelled once."""
        shared = type(inst)()
        shared.CopyFrom(inst)
        for field in _INDIVIDUAL:
            shared.ClearField(field)
        key = shared.SerializeToString()
        if key not in self._spelled:
            shared.DiscardUnknownFields()
            if shared.ByteSize() < len(key):
                self.with_unknown_fields.append(inst.name)
            common = list(common_attributes(inst))
            if data := self._backend_config(inst):
                common.append(f"backend_config={config(data)}")
            self._spelled[key] = _Spelled(
                shape=shape_text(inst.shape),
                literal=self._literal(inst),
                attributes=list(own_attributes(inst)),
                common=common,
            )
        return self._spelled[key]

    def _literal(self, inst: Message) -> str:
        if inst.opcode == "parameter":
            return str(inst.parameter_number)
        if inst.opcode != "constant":
            return ""
        text = literal_text(inst.literal) if inst.HasField("literal") else ELIDED
        if ELIDED in text:
            self.elided_constants += 1
        return text

    def _backend_config(self, inst: Message) -> bytes:
        payload = inst.backend_config_payload
        if not payload.HasField("id"):
            return bytes(payload.value or inst.backend_config)
        if not 0 <= payload.id < len(self._payloads):
            raise InputError(f"the proto is damaged: {inst.name} refers to a payload that is not there")
        return bytes(self._payloads[payload.id])

    def _metadata_text(self, metadata: Message) -> str:
        key = metadata.SerializeToString()
        if key not in self._metadata:
            values = {field.name: value for field, value in metadata.ListFields()}
            fields = [f"{name}={quoted(values[name])}" for name in _METADATA_STRINGS if name in values]
            fields += [f"{name}={values[name]}" for name in _METADATA_NUMBERS if name in values]
            self._metadata[key] = f"metadata={{{' '.join(fields)}}}" if fields else ""
        return self._metadata[key]


def _without_usual_order(attributes: list[str], operand: Message) -> list[str]:
    """A proto always has a comparison's order, and text only an unusual one."""
    is_inexact = element_name(operand).startswith(("f", "bf", "c"))
    usual = "order=PARTIAL" if is_inexact else "order=TOTAL"
    if "type=TOTALORDER" in attributes:
        usual = "order=TOTAL"
    return [attribute for attribute in attributes if attribute != usual]
