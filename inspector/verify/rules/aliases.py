"""Memory that is shared: between a module's inputs and outputs, and between an instruction's."""

from inspector.analysis.memory.alias_checks import (
    aliased_arrays,
    effective_aliases,
    end_fault,
    input_fault,
    input_name,
    input_part,
    repeated_inputs,
    size_fault,
)
from inspector.analysis.sharding.annotations import shapes_are_local
from inspector.ir.aliases import Alias, AliasKind, Donor
from inspector.ir.formatting import braced, format_bytes, plural, shortened
from inspector.ir.module import Instruction
from inspector.ir.opcodes import OPCODES
from inspector.ir.shape import ArrayShape, BufferShape, Shape, TupleShape, arrays, is_known, subshape
from inspector.ir.shape_equality import Relation, exact, exact_but, same
from inspector.ir.traits import async_step
from inspector.text.find_span import entry_offsets
from inspector.verify.checks import (
    Phase,
    instruction_rule,
    module_rule,
)
from inspector.verify.context import RuleContext
from inspector.verify.registry import Category, Finding, Findings, Level

_KEY, _DONORS, _OPERANDS = "input_output_alias", "buffer_donor", "output_to_operand_aliasing"


class _Entries:
    """Points a finding at its own entry of a list in the header, which may be thousands long."""

    def __init__(self, context: RuleContext, key: str) -> None:
        self._module, self._key = context.module, key
        self._offsets: dict[int, int] = {}

    def finding(self, entry: Alias | Donor, message: str, help: str = "", level: Level | None = None) -> Finding:
        attributes, parameters = self._module.attributes, self._module.entry.parameters
        if not self._offsets:
            self._offsets = dict(
                zip(map(id, attributes[self._key]), entry_offsets(attributes.text_of(self._key) or ""))
            )
        related = (
            [(f"parameter {entry.parameter} is here", parameters[entry.parameter])]
            if 0 <= entry.parameter < len(parameters)
            else []
        )
        return Finding(message, self._key, help, related=related, level=level, offset=self._offsets.get(id(entry)))


@module_rule("alias", Level.ERROR, Phase.ALIASES)
def alias(context: RuleContext) -> Findings:
    """Both ends of an `input_output_alias` must be arrays of the entry, and an input can serve one output.

    A `must-alias` also needs equal shapes and layouts.

    Example:
        HloModule m, input_output_alias={ {}: (1, {}, may-alias) }
        ENTRY main {
          x = f32[4] parameter(0)
          ROOT y = f32[4] negate(x)
        }
    """
    program, entries = context.module.entry_layout, _Entries(context, _KEY)
    if program is None:
        return
    aliases = effective_aliases(context.module.aliases)
    for one in aliases:
        if fault := end_fault(program, one):
            yield entries.finding(one, fault)
        elif one.kind is AliasKind.MUST and (ends := aliased_arrays(program, one)) and not exact(*ends):
            message = exact.contrast(f"{input_name(one)} is", ends[0], f"output {braced(one.output_index)} is", ends[1])
            yield entries.finding(one, f"a must-alias needs equal shapes: {message}")
    for one, fault in repeated_inputs(one for one in aliases if not end_fault(program, one)):
        yield entries.finding(one, fault, "remove one of the two")


@module_rule("alias-size", Level.MISSED, Phase.ALIASES)
def alias_size(context: RuleContext) -> Findings:
    """An output and the input that it is aliased to must have the same size in bytes.

    XLA checks this only when layout-sensitive.

    Example:
        HloModule m, input_output_alias={ {}: (0, {}, may-alias) }
        ENTRY main {
          x = f32[8] parameter(0)
          ROOT y = f32[4] slice(x), slice={[0:4]}
        }
    """
    program, entries, exacting = context.module.entry_layout, _Entries(context, _KEY), context.setting.layout_sensitive
    for one in effective_aliases(context.module.aliases) if program else ():
        assert program
        fault = one.kind is AliasKind.MAY and size_fault(program, one, lambda array: array.bytes)
        if fault and (exacting or size_fault(program, one, lambda array: array.padded_bytes)):
            sharded = context.module.topology.partitions > 1
            help = "give the donated input and its output the same sharding" if sharded else "alias arrays of one size"
            yield entries.finding(one, fault, help, Level.ERROR if exacting else None)


@module_rule("alias-output", Level.MISSED, Phase.ALIASES)
def alias_output(context: RuleContext) -> Findings:
    """An output can be aliased once. XLA silently keeps the first.

    Example:
        HloModule m, input_output_alias={ {}: (0, {}, may-alias), {}: (1, {}, may-alias) }
        ENTRY main {
          x = f32[4] parameter(0)
          y = f32[4] parameter(1)
          ROOT z = f32[4] add(x, y)
        }
    """
    entries, firsts = _Entries(context, _KEY), {one.output_index: one for one in reversed(context.module.aliases)}
    for one in context.module.aliases:
        if (first := firsts[one.output_index]) is not one:
            message = (
                f"output {braced(one.output_index)} is aliased to {input_name(one)}, but already to {input_name(first)}"
            )
            yield entries.finding(one, message, "remove one of the two")


@module_rule("donor", Level.ERROR, Phase.ALIASES)
def donor(context: RuleContext) -> Findings:
    """A `buffer_donor` must be an array among the entry's parameters that is not also aliased.

    Example:
        HloModule m, buffer_donor={ (1, {}) }
        ENTRY main {
          ROOT x = f32[4] parameter(0)
        }
    """
    program, entries = context.module.entry_layout, _Entries(context, _DONORS)
    aliased = {(one.parameter, one.parameter_index) for one in effective_aliases(context.module.aliases)}
    for one in context.module.donors:
        if fault := program and input_fault(program, one):
            yield entries.finding(one, fault)
        elif one in aliased:
            yield entries.finding(one, f"{input_name(one)} is both a donor and aliased", "remove one of the two")


@module_rule("unused-donor", Level.WARNING, Phase.ALIASES, category=Category.SUSPICIOUS)
def unused_donor(context: RuleContext) -> Findings:
    """A donated buffer that no free output fits saves nothing, and the caller still loses it.

    Before partitioning, sizes on a device are not known, so a sharded module is not judged.

    Example:
        HloModule m, buffer_donor={ (0, {}) }
        ENTRY main {
          x = f32[8] parameter(0)
          ROOT y = f32[4] slice(x), slice={[0:4]}
        }
    """
    module, entries = context.module, _Entries(context, _DONORS)
    program = module.entry_layout
    if not module.donors or program is None or not is_known(program.result):
        return
    taken = {one.output_index for one in module.aliases}
    free = [array for index, array in arrays(program.result) if index not in taken]
    sizes = {size for array in free for size in (array.bytes, array.padded_bytes)}
    devices = 1 if shapes_are_local(module) else module.topology.partitions
    tile_counts = [count for count in range(1, min(devices, 1 << 16) + 1) if devices % count == 0]
    tile_sizes = {size / count for size in sizes for count in tile_counts}
    for one in dict.fromkeys(module.donors):
        array = input_part(program, one)
        if isinstance(array, ArrayShape) and is_known(array):
            if tile_sizes.isdisjoint(
                size / count for size in (array.bytes, array.padded_bytes) for count in tile_counts
            ):
                message = (
                    f"{input_name(one)}, {array.plain}, is donated,"
                    f" but no free output has its {format_bytes(array.bytes)}"
                )
                yield entries.finding(one, message, "stop donating it, or return an array of its size")


def _sharing_relation(inst: Instruction, output: Shape, context: RuleContext) -> Relation:
    if not context.setting.layout_sensitive:
        return same
    if inst.opcode == "fusion" and context.setting.fused:
        return exact_but("tiles", "memory_space")
    lone = inst.opcode == "custom-call" and isinstance(output, ArrayShape) and output.elements == 1
    return exact_but("memory_space") if lone else exact


def _operand_alias_fault(inst: Instruction, one: Alias, context: RuleContext) -> str:
    operands, result, step = [operand.shape for operand in inst.operands], inst.shape, async_step(inst)
    callee = context.module.callee(inst, "calls") if inst.opcode == "async-start" else None
    if callee and (program := callee.program_shape) and isinstance(result, TupleShape):
        operands = list(program.parameters)
        result = TupleShape((TupleShape(program.parameters), program.result, *result.elements[2:]))
    if step == "start" and not one.output_index:
        return "the output index of a start cannot be empty"
    if step == "update" and (one.parameter, one.output_index[:1], one.parameter_index[:1]) != (0, (2,), (2,)):
        return "an update can alias only its context, element 2, to that of operand 0"
    if not 0 <= one.parameter < len(operands):
        return f"there is no operand {one.parameter}: {inst.name} has {plural(len(operands), 'operand')}"
    if not is_known(result) or not is_known(operands[one.parameter]):
        return ""
    output, source = subshape(result, one.output_index), subshape(operands[one.parameter], one.parameter_index)
    if output is None:
        return f"the result {shortened(result.plain)} has no index {braced(one.output_index)}"
    if source is None:
        return f"operand {one.parameter} has no index {braced(one.parameter_index)}"
    if inst.attributes.get("custom_call_target") in ("Pin", "Unpin"):
        output, source = (shape.array if isinstance(shape, BufferShape) else shape for shape in (output, source))
    relation = _sharing_relation(inst, output, context)
    if relation(output, source) or inst.attributes.frontend("xla_skip_custom_call_alias_shape_check") is not None:
        return ""
    return relation.contrast(
        f"output {braced(one.output_index)} is", output, f"is aliased to operand {one.parameter}, of", source
    )


@instruction_rule(
    "operand-alias",
    Level.ERROR,
    Phase.ALIASES,
    opcodes=(name for name, row in OPCODES.items() if _OPERANDS in row.optional),
)
def operand_alias(inst: Instruction, context: RuleContext) -> Findings:
    """Each entry of `output_to_operand_aliasing` must join two parts that exist and have one shape.

    Example:
        x = f32[4] parameter(0)
        y = f32[8] custom-call(x), custom_call_target="f", output_to_operand_aliasing={{}: (0, {})}
    """
    for one in inst.attributes.get(_OPERANDS, ()):
        if fault := _operand_alias_fault(inst, one, context):
            yield Finding(fault, _OPERANDS)
