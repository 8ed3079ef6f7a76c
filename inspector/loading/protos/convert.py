"""An HloModuleProto, an HloProto or an HloSnapshot, binary or text, as the HLO text of its module."""

import re
from collections.abc import Iterator
from contextlib import suppress

from inspector.ir.converted import COMPILER_OPTIONS, Conversion, Converted
from inspector.ir.errors import InputError
from inspector.ir.formatting import listed, shortened
from inspector.loading.protos.attributes import frontend_attributes
from inspector.loading.protos.computations import ComputationWriter
from inspector.loading.protos.literals import MAX_ELEMENTS
from inspector.loading.protos.reserved import reserved_by_proto
from inspector.loading.protos.schema import Message, decoded, enum_word, message_class
from inspector.loading.protos.shapes import shape_text
from inspector.loading.protos.spelling import braces, config, identifier, quoted

_OUTERMOST_FIRST = ("HloSnapshot", "HloProto", "HloModuleProto")
_COUNTS = frozenset({"num_partitions", "replica_count"})
_NOT_CONVERTED = frozenset({"alias_passthrough_params"})
_FIRST_FIELD = re.compile(r"(?:\s++|#[^\n]*+)*+(\w*+)")
_UNKNOWN_FIELD = re.compile(r'no field named "(\w+)"')


def _alias(entry: Message) -> str:
    kind = "must-alias" if enum_word(entry, "kind") == "MUST_ALIAS" else "may-alias"
    return (
        f"{braces(entry.output_shape_index)}: ({entry.parameter_number}, {braces(entry.parameter_shape_index)}, {kind})"
    )


def _header(module: Message) -> Iterator[str]:
    yield f"HloModule {identifier(module.name or 'module')}"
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
        parameters = ", ".join(map(shape_text, program.parameters))
        yield f"entry_computation_layout={{({parameters})->{shape_text(program.result)}}}"
    if module.device_assignment.replica_count > 1:
        yield f"replica_count={module.device_assignment.replica_count}"
    if module.device_assignment.computation_count > 1:
        yield f"num_partitions={module.device_assignment.computation_count}"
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


def _entry_id(module: Message) -> int:
    """Some producers give only the entry's name, and others only its id."""
    with_id = [one for one in module.computations if one.id == module.entry_computation_id]
    with_name = [one for one in module.computations if one.name == module.entry_computation_name]
    if not module.computations:
        raise InputError("the proto has no computation")
    if not with_id and not with_name:
        raise InputError("the proto is cut off or damaged: its entry computation is not there")
    return int((with_id or with_name)[0].id)


def converted(hlo_proto: Message, origin: str = "a proto", notes: tuple[str, ...] = ()) -> Converted:
    """Raises `InputError`."""
    module = hlo_proto.hlo_module
    entry_id = _entry_id(module)
    writer = ComputationWriter(module)
    lines = [", ".join(_header(module)), "", *_source_tables(module.stack_frame_index), *writer.lines(entry_id)]
    if writer.with_unknown_fields:
        names = listed([shortened(name, 40) for name in writer.with_unknown_fields], 3)
        notes += (f"fields that are newer than this release were left out of {names}",)
    if writer.elided_constants:
        notes += (f"constants without data, or with over {MAX_ELEMENTS:,} elements, are written as {{...}}",)
    unknown = COMPILER_OPTIONS | _NOT_CONVERTED
    if not module.HasField("device_assignment"):
        unknown |= _COUNTS
    conversion = Conversion(origin=origin, unknown_header=unknown, notes=notes, reserved=reserved_by_proto(hlo_proto))
    return Converted("\n".join(lines), conversion)


def _as_hlo_proto(name: str, message: Message) -> Message:
    if name == "HloModuleProto":
        return message_class("HloProto")(hlo_module=message)
    return message.hlo if name == "HloSnapshot" else message


def convert_binary(data: bytes) -> Converted:
    """Decoding as the wrong message can succeed, but does not give computations with instructions."""
    for name in _OUTERMOST_FIRST:
        with suppress(InputError):
            proto = _as_hlo_proto(name, decoded(name, data))
            if any(inst.opcode for computation in proto.hlo_module.computations for inst in computation.instructions):
                break
    else:
        raise InputError("it begins as a proto does, but is cut off, damaged, or holds no HLO module")
    return converted(proto)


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
    # Decoding bounds how deeply messages nest, which parsing text does not.
    return converted(_as_hlo_proto(name, decoded(name, message.SerializeToString())), notes=notes)
