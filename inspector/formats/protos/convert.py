"""An HloModuleProto, an HloProto or an HloSnapshot, binary or text, as the HLO text of its module."""

import re
from collections.abc import Iterator
from contextlib import suppress

from inspector.base.errors import InputError
from inspector.base.formatting import listed, shortened
from inspector.base.gc_policy import collector_paused
from inspector.formats.artifacts import COMPILER_OPTIONS, Artifacts, Converted, Reserved
from inspector.formats.protos.attributes import frontend_attributes
from inspector.formats.protos.computations import ComputationWriter
from inspector.formats.protos.constant_limit import MAX_ELEMENTS, keeps_every_constant
from inspector.formats.protos.device_counts import implied_counts
from inspector.formats.protos.instructions import Computation, ComputationReader
from inspector.formats.protos.reserved import reserved_by_proto
from inspector.formats.protos.schema import Message, decoded, enum_word, message_class
from inspector.formats.protos.shapes import shape_text
from inspector.formats.protos.spelling import braces, config, identifier, quoted
from inspector.ir.replica_groups import Topology
from inspector.ir.source import Conversion
from inspector.text.instructions import KEYWORDS, TYPE_NAMES

_COUNTS = frozenset({"num_partitions", "replica_count"})
_NOT_CONVERTED = frozenset({"alias_passthrough_params"})
_FIRST_FIELD = re.compile(r"(?:\s++|#[^\n]*+)*+(\w*+)")
_UNKNOWN_FIELD = re.compile(r'no field named "(\w+)"')


def _alias(entry: Message) -> str:
    kind = "must-alias" if enum_word(entry, "kind") == "MUST_ALIAS" else "may-alias"
    return (
        f"{braces(entry.output_shape_index)}: ({entry.parameter_number}, {braces(entry.parameter_shape_index)}, {kind})"
    )


def _header(module: Message, topology: Topology) -> Iterator[str]:
    name = identifier(module.name or "module")
    yield f"HloModule %{name}" if name in KEYWORDS or name in TYPE_NAMES else f"HloModule {name}"
    if module.HasField("schedule"):
        yield "is_scheduled=true"
    if aliases := module.input_output_alias.entries:
        yield f"input_output_alias={{ {', '.join(map(_alias, aliases))} }}"
    if donors := [
        f"({one.parameter_number}, {braces(one.parameter_shape_index)})" for one in module.buffer_donor.entries
    ]:
        yield f"buffer_donor={{ {', '.join(donors)} }}"
    program = module.host_program_shape
    if program.HasField("result"):
        parameters = ", ".join(map(shape_text, program.parameters[:]))
        yield f"entry_computation_layout={{({parameters})->{shape_text(program.result)}}}"
    if topology.replicas > 1:
        yield f"replica_count={topology.replicas}"
    if topology.partitions > 1:
        yield f"num_partitions={topology.partitions}"
    yield from frontend_attributes(module)
    if module.backend_config:
        yield f"backend_config={config(module.backend_config)}"


def _source_tables(index: Message) -> Iterator[str]:
    if not index.stack_frames:
        return
    tables = {
        "FileNames": map(quoted, index.file_names),
        "FunctionNames": map(quoted, index.function_names),
        "FileLocations": (
            f"{{file_name_id={at.file_name_id} function_name_id={at.function_name_id} line={at.line}"
            f" end_line={at.end_line} column={at.column} end_column={at.end_column}}}"
            for at in index.file_locations
        ),
        "StackFrames": (  # text prints a parent's id plus one
            f"{{file_location_id={frame.file_location_id} parent_frame_id={frame.parent_frame_id + 1}}}"
            for frame in index.stack_frames
        ),
    }
    for title, rows in tables.items():
        yield title
        yield from (f"{number} {row}" for number, row in enumerate(rows, 1))
        yield ""


def _entry_id(module: Message, computations: dict[int, Computation]) -> int:
    """Some producers give only the entry's name, and others only its id, which is 0 if it is left out."""
    with_name = [number for number, one in computations.items() if one.name == module.entry_computation_name]
    is_named_only = with_name and module.entry_computation_name and not module.entry_computation_id
    if module.entry_computation_id in (with_name if is_named_only else computations):
        return int(module.entry_computation_id)
    if with_name:
        return with_name[-1]
    raise InputError("the proto is cut off or damaged: its entry computation is not there")


def _what_was_left_out(reader: ComputationReader, writer: ComputationWriter) -> Iterator[str]:
    def names(instructions: list[str]) -> str:
        return listed([shortened(identifier(name), 40) for name in instructions], 3)

    if reader.with_unknown_fields:
        yield f"fields that this release does not know were left out of {names(reader.with_unknown_fields)}"
    if writer.without_their_attributes:
        yield f"the attributes of unknown opcodes were left out of {names(writer.without_their_attributes)}"
    if writer.elided_constants:
        which = "" if keeps_every_constant.get() else f", or with over {MAX_ELEMENTS:,} elements,"
        yield f"constants without data{which} are written as {{...}}: {names(writer.elided_constants)}"


@collector_paused()
def _converted(outline: Message, reserved: Reserved | None, origin: str, notes: tuple[str, ...]) -> Converted:
    outlines = outline.computations[:]
    outline.ClearField("computations")
    header = decoded("HloModuleProto", outline.SerializeToString())
    reader = ComputationReader()
    schedules = {entry.key: entry.value.instruction_ids[:] for entry in header.schedule.sequences}
    computations = reader.read(outlines, schedules)
    entry_id = _entry_id(header, computations)
    unknown = COMPILER_OPTIONS | _NOT_CONVERTED
    topology = Topology(header.device_assignment.replica_count, header.device_assignment.computation_count)
    if not header.HasField("device_assignment"):
        unknown |= _COUNTS
        topology = implied_counts(computations.values(), reader.distinct())
    writer = ComputationWriter(computations, reader.distinct(), header.payloads)
    tables = _source_tables(header.stack_frame_index)
    text = "\n".join([", ".join(_header(header, topology)), "", *tables, *writer.texts(entry_id)])
    notes += tuple(_what_was_left_out(reader, writer))
    return Converted(
        text, Conversion(origin=origin, unknown_header=unknown, notes=notes), Artifacts(read_reserved=lambda: reserved)
    )


def _module_outline(data: bytes) -> Message | None:
    """Decoding as the wrong message can succeed, but does not give computations with instructions."""
    with suppress(InputError):
        outline = decoded("ModuleOutline", data)
        if any(computation.instructions for computation in outline.computations):
            return outline
    return None


def convert_binary(data: bytes, origin: str = "a proto", notes: tuple[str, ...] = ()) -> Converted:
    """Of any of the three messages. Raises `HloError`."""
    layers = [data]  # field 1 leads from an HloSnapshot to its HloProto, and from that to its module
    with suppress(InputError):
        for _ in range(2):
            layers.append(decoded("FirstField", layers[-1]).content)
    while layers:
        if outline := _module_outline(layers.pop()):
            reserved = reserved_by_proto(decoded("ProtoOutline", layers[-1])) if layers else None
            del layers
            return _converted(outline, reserved, origin, notes)
    raise InputError("it begins as a proto does, but is cut off, damaged, or holds no HLO module")


def convert_text(text: str) -> Converted:
    from google.protobuf import text_format

    first = _FIRST_FIELD.match(text)
    name = {"hlo": "HloSnapshot", "hlo_module": "HloProto"}.get(first[1] if first else "", "HloModuleProto")
    notes: tuple[str, ...] = ()
    try:
        try:
            message = text_format.Parse(text, message_class(name)())
        except text_format.ParseError as error:
            unknown = _UNKNOWN_FIELD.search(str(error))
            if not unknown:
                raise
            notes = (f"fields that are newer than this release, such as {unknown[1]}, were left out",)
            message = text_format.Parse(text, message_class(name)(), allow_unknown_field=True)
    except text_format.ParseError as error:
        raise InputError(f"it is an {name} in text format, but cut off or damaged: {shortened(error, 200)}") from None
    except RecursionError:
        raise InputError(f"it is an {name} in text format, but nested too deeply") from None
    return convert_binary(message.SerializeToString(), notes=notes)
