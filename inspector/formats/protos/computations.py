"""Computations as text. A proto refers to everything by id, and text by name."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from inspector.base.errors import InputError
from inspector.formats.protos.attributes import common_attributes, has_attributes, own_attributes
from inspector.formats.protos.instructions import ANY_CHANNEL, Computation, Form, Instruction
from inspector.formats.protos.literals import ELIDED, literal_text
from inspector.formats.protos.ordering import defined_first
from inspector.formats.protos.schema import Message, decoded
from inspector.formats.protos.shapes import element_name, shape_text
from inspector.formats.protos.spelling import are_unique_identifiers, config, identifier, quoted, unique_identifiers
from inspector.ir.opcodes import OPCODES

_LATER_STEPS = ("async-update", "async-done")
_ANY_CHANNEL = f"channel_id={ANY_CHANNEL}"
_METADATA_STRINGS = ("op_type", "op_name", "source_file", "deduplicated_name", "scheduling_name")
_METADATA_NUMBERS = ("source_line", "source_end_line", "source_column", "source_end_column", "stack_frame_id")


_Row: TypeAlias = tuple[int, str, list[int], bytes, Form]


class _Spelled(NamedTuple):
    opcode: str
    shape: str
    literal: str
    attributes: list[str]  # of its opcode
    common: list[str]


class ComputationWriter:
    def __init__(
        self, computations: Mapping[int, Computation], distinct: Iterable[Message], payloads: Sequence[bytes]
    ) -> None:
        self._payloads = payloads
        self._computations = computations
        self._names = dict(zip(computations, unique_identifiers(one.name for one in computations.values())))
        self._keeps_names = are_unique_identifiers([name for one in computations.values() for name in one.names])
        has_steps = any(shared.opcode in _LATER_STEPS for shared in distinct)
        self._has_short_forms = not has_steps or all(map(_steps_follow_their_starts, computations.values()))
        self._definitions: dict[Form, tuple[str, str, str]] = {}
        self._spelled: dict[bytes, _Spelled] = {}
        self._metadata: dict[bytes, str] = {}
        # The names of instructions that lose something, one for each that are alike.
        self.elided_constants: list[str] = []
        self.without_their_attributes: list[str] = []

    def texts(self, entry_id: int) -> Iterator[str]:
        """Yields the text of every computation, callees first."""
        callees: dict[int, list[int]] = {}
        present, implied, named = set(self._computations), set(), {entry_id}
        for number, computation in self._computations.items():
            callees[number] = []
            for at, form in zip(computation.positions, computation.forms):
                if form.callees:
                    callees[number] += form.callees
                    if not present.issuperset(form.callees):
                        name = computation[at].name
                        raise InputError(f"the proto is damaged: {name!r} calls a computation that is not there")
                    if form.opcode == "async-start" and self._wrapped_root(computation[at]):
                        implied.update(form.callees)
                    elif form.opcode not in _LATER_STEPS:
                        named.update(form.callees)
        others = [number for number in self._computations if number != entry_id]
        for number in defined_first([*others, entry_id], callees.__getitem__):
            if number in named or number not in implied:
                yield self._computation_text(number, number == entry_id)

    def _computation_text(self, number: int, is_entry: bool) -> str:
        computation = self._computations[number]
        names, positions = computation.names, computation.positions
        if not self._keeps_names:
            names = unique_identifiers(name or form.opcode for name, form in zip(names, computation.forms))
        rows: Iterable[_Row] = zip(positions, names, computation.operands, computation.metadata, computation.forms)
        if computation.order:
            rows = map(list(rows).__getitem__, computation.order)
        lines = [f"ENTRY %{self._names[number]} {{" if is_entry else f"%{self._names[number]} {{"]
        root, known = computation.root, self._definitions.get
        for at, name, operands, metadata, form in rows:
            before, inside, after = known(form) or self._definition(computation[at], names, computation)
            if operands and not inside:
                if len(operands) == 2:  # joining takes several times as long
                    inside = f"%{names[positions[operands[0]]]}, %{names[positions[operands[1]]]}"
                elif len(operands) == 1:
                    inside = f"%{names[positions[operands[0]]]}"
                else:
                    inside = ", ".join([f"%{names[positions[operand]]}" for operand in operands])
            if metadata:
                after += self._metadata_text(metadata)
            lines.append(f"{'  ROOT %' if at == root else '  %'}{name}{before}{inside}{after}")
        closing = "}"
        if computation.execution_thread not in ("", "main"):
            closing += f", execution_thread={quoted(computation.execution_thread)}"
        if computation.backend_config:
            closing += f", backend_config={config(computation.backend_config)}"
        lines += closing, ""
        return "\n".join(lines)

    def _wrapped_root(self, inst: Instruction) -> Instruction | None:
        """What an `async-start` wraps, if the short form, such as `slice-start`, says all that there is to it."""
        if len(inst.form.callees) != 1 or inst.form.opcode != "async-start" or not self._has_short_forms:
            return None
        wrapper = self._computations[inst.form.callees[0]]
        root = wrapper[wrapper.root]
        short_form = OPCODES.get(f"{root.form.opcode}-start")
        if not short_form or not short_form.wraps or not set(self._spell(root).common) <= set(self._spell(inst).common):
            return None
        operands = [wrapper[at].form for at in root.operands]
        parameters = [one.parameter_number for one in operands if one.opcode == "parameter"]
        is_plain = parameters == list(range(len(wrapper.forms) - 1)) == list(range(len(operands)))
        return root if is_plain and len(operands) == len(inst.operands) else None

    def _definition(self, inst: Instruction, names: list[str], computation: Computation) -> tuple[str, str, str]:
        """Returns the text between its name and its operands, what stands in their place, and its attributes."""
        form = inst.form
        opcode, shape, literal, attributes, common = self._spell(inst)
        is_wrapper = opcode.startswith("async-")
        reads_operand = is_wrapper or opcode in ("compare", "conditional")
        first_operand = computation[inst.operands[0]].form.shared if reads_operand and inst.operands else None
        root = self._wrapped_root(_start_of(inst, computation)) if is_wrapper else None
        parts = _with_channel(attributes, form)
        if root:
            if opcode == "async-start":
                parts += _with_channel(self._spell(root).attributes, root.form) + self._callees(root, first_operand)
            opcode = root.form.opcode + opcode.removeprefix("async")
        elif form.callees:
            parts += self._callees(inst, first_operand)
        if opcode == "compare" and first_operand is not None:
            parts = _without_usual_comparison(parts, first_operand.shape)
        elif opcode == "parameter":
            literal = str(form.parameter_number)
        parts += common
        if form.predecessors:
            predecessors = ", ".join(f"%{names[computation.positions[at]]}" for at in form.predecessors)
            parts.append(f"control-predecessors={{{predecessors}}}")
        definition = f" = {shape} {opcode}(", literal, ", ".join([")", *parts])
        if not reads_operand and not form.predecessors:
            self._definitions[form] = definition
        return definition

    def _callees(self, inst: Instruction, first_operand: Message | None) -> list[str]:
        if not inst.form.callees:
            return []
        names = [f"%{self._names[number]}" for number in inst.form.callees]
        opcode = inst.form.opcode
        keys = ["calls"] if opcode == "fusion" or opcode.startswith("async-") else ["to_apply"]
        if opcode == "while":
            keys = ["body", "condition"]
        elif opcode == "select-and-scatter":
            keys = ["select", "scatter"]
        elif opcode == "conditional" and first_operand is not None and element_name(first_operand.shape) == "pred":
            keys = ["true_computation", "false_computation"]
        elif opcode == "conditional":
            return [f"branch_computations={{{', '.join(names)}}}"]
        elif opcode == "custom-call" or opcode not in OPCODES:
            return [f"called_computations={{{', '.join(names)}}}"]
        if len(keys) != len(names):
            raise InputError(f"the proto is damaged: {inst.name!r} has the wrong number of called computations")
        return list(map("=".join, zip(keys, names)))

    def _spell(self, inst: Instruction) -> _Spelled:
        """Each distinct combination of opcode, shape and attributes is spelled once."""
        if inst.form.key not in self._spelled:
            shared = inst.form.shared
            common = list(common_attributes(shared))
            if data := self._backend_config(inst):
                common.append(f"backend_config={config(data)}")
            if shared.opcode not in OPCODES and has_attributes(shared):
                self.without_their_attributes.append(inst.name)
            self._spelled[inst.form.key] = _Spelled(
                opcode=identifier(shared.opcode),
                shape=shape_text(shared.shape),
                literal=self._literal(inst),
                attributes=sorted(own_attributes(shared), key=_ANY_CHANNEL.__ne__),  # XLA prints the channel first
                common=common,
            )
        return self._spelled[inst.form.key]

    def _literal(self, inst: Instruction) -> str:
        shared = inst.form.shared
        if shared.opcode != "constant":
            return ""
        text = literal_text(shared.literal) if shared.HasField("literal") else ELIDED
        if ELIDED in text:
            self.elided_constants.append(inst.name)
        return text

    def _backend_config(self, inst: Instruction) -> bytes:
        payload = inst.form.shared.backend_config_payload
        if not payload.HasField("id"):
            return bytes(payload.value or inst.form.shared.backend_config or inst.form.shared.custom_call_opaque)
        if not 0 <= payload.id < len(self._payloads):
            raise InputError(f"the proto is damaged: {inst.name!r} refers to a payload that is not there")
        return self._payloads[int(payload.id)]

    def _metadata_text(self, data: bytes) -> str:
        if data not in self._metadata:
            values = {field.name: value for field, value in decoded("OpMetadata", data).ListFields()}
            fields = [f"{name}={quoted(values[name])}" for name in _METADATA_STRINGS if name in values]
            fields += [f"{name}={values[name]}" for name in _METADATA_NUMBERS if name in values]
            self._metadata[data] = f", metadata={{{' '.join(fields)}}}" if fields else ""
        return self._metadata[data]


def _with_channel(attributes: list[str], form: Form) -> list[str]:
    """Returns a copy of the attributes that alike instructions share, with the channel id of this one."""
    if form.channel_id and attributes and attributes[0] == _ANY_CHANNEL:
        return [f"channel_id={form.channel_id}", *attributes[1:]]
    return attributes[:]


def _start_of(inst: Instruction, computation: Computation) -> Instruction:
    for _ in computation.forms:  # a damaged chain may be a circle
        if inst.form.opcode not in _LATER_STEPS or not inst.operands:
            break
        inst = computation[inst.operands[0]]
    return inst


def _steps_follow_their_starts(computation: Computation) -> bool:
    """Not if one gets its start through a tuple or a loop, which leaves its short form unknown."""
    steps = computation.with_opcode(_LATER_STEPS)
    return all(_start_of(step, computation).form.opcode == "async-start" for step in steps)


def _without_usual_comparison(attributes: list[str], operand: Message) -> list[str]:
    """A proto always has a comparison's type or order, and text only an unusual one."""
    element = element_name(operand)
    if element.startswith(("f", "bf", "c")):
        usual = ("type=FLOAT", "order=TOTAL" if "type=TOTALORDER" in attributes else "order=PARTIAL")
    else:
        usual = ("type=SIGNED" if element.startswith("s") else "type=UNSIGNED", "order=TOTAL")
    return [attribute for attribute in attributes if attribute not in usual]
