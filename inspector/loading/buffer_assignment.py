"""XLA's buffer assignment, from a proto or from the file that a dump has beside its optimized module."""

import os
import re
from dataclasses import replace
from typing import Any

from inspector.ir.errors import HloError, InputError
from inspector.ir.lazy_pattern import lazy_pattern
from inspector.ir.reserved import Allocation, Reserved

_MODULE_SUFFIX = lazy_pattern(r"(?:\.hlo|\.module)?\.(?:txt|hlo|pb|pbtxt)(?:\.gz)?$")
_TEXT_SUFFIXES = ("-buffer-assignment.txt", "-buffer-assignment.txt.gz")
_PROTO_SUFFIXES = (".hlo.pb", ".hlo.pb.gz")
# Older versions print an address before the size.
_ALLOCATION = lazy_pattern(r"allocation ([0-9]{1,9}): (?:\w++, )?size ([0-9]{1,19})(,.*+|:)")
_COLOUR = lazy_pattern(r", color ([0-9]{1,9})")
_ARRAY_VALUE = lazy_pattern(
    r"^ value: <[0-9]++ ([\w.-]++)(?:\{\})? [^>\n]*+> \(size=[^)\n]*+\): \w++\[([0-9,<=]*+)\]", re.MULTILINE
)
_SIZE = lazy_pattern(r"[0-9]{1,19}")


def reserved_by_proto(hlo_proto: Any) -> Reserved | None:
    """That of an `HloProto` message, or None if it has none. Raises `InputError`."""
    allocations = tuple(
        Allocation(
            bytes=allocation.size,
            space=allocation.color,
            is_argument=allocation.is_entry_computation_parameter,
            is_output=allocation.maybe_live_out,
            is_constant=allocation.is_constant,
            is_thread_local=allocation.is_thread_local,
        )
        for allocation in hlo_proto.buffer_assignment.buffer_allocations
    )
    if any(allocation.bytes < 0 for allocation in allocations):
        raise InputError("the buffer assignment is damaged: an allocation has a negative size")
    return Reserved(allocations) if allocations else None


def _allocation(size: str, flags: str) -> Allocation:
    colour = _COLOUR.search(flags)
    return Allocation(
        bytes=int(size),
        space=int(colour[1]) if colour else 0,
        is_argument=", parameter " in flags,
        is_output=", maybe-live-out" in flags,
        is_constant=", constant" in flags,
        is_thread_local=", thread-local" in flags,
    )


def reserved_by_text(text: str) -> Reserved:
    """That of a `*-buffer-assignment.txt`. Raises `InputError`."""
    listing, total, _ = text.partition("\nTotal bytes used")
    allocations: list[Allocation] = []
    lines = listing.splitlines()
    for number, line in enumerate(lines, 1):
        if line.startswith("allocation "):
            found = _ALLOCATION.fullmatch(line)
            if not found or not line.endswith(":") or int(found[1]) != len(allocations):
                raise InputError(f"it is damaged at line {number}")
            allocations.append(_allocation(found[2], found[3]))
    if not allocations:
        raise InputError("it lists no allocation")
    if not total and (not text.endswith("\n") or lines[-1].startswith("allocation ")):
        raise InputError("it is cut off")
    dims = {name: tuple(map(int, _SIZE.findall(sizes))) for name, sizes in _ARRAY_VALUE.findall(listing)}
    return Reserved(tuple(allocations), dims_by_instruction=dims)


def _reserved_by_serialized(data: bytes) -> Reserved | None:
    from google.protobuf.message import DecodeError

    from inspector.loading.protos.schema import message_class

    try:
        proto = message_class("HloProto").FromString(data)
    except DecodeError:
        raise InputError("it is cut off or damaged") from None
    reserved = reserved_by_proto(proto)
    if reserved is None:
        return None
    instructions = (inst for computation in proto.hlo_module.computations for inst in computation.instructions)
    return replace(reserved, dims_by_instruction={inst.name: tuple(inst.shape.dimensions) for inst in instructions})


def reserved_beside(path: str) -> Reserved | None:
    """That of the file which is named for the same stage as the module at `path`. Raises `InputError`, naming it."""
    from inspector.loading.read import read_bytes  # which reads protos through this module

    stem = _MODULE_SUFFIX.sub("", path)
    for suffix in (*_TEXT_SUFFIXES, *_PROTO_SUFFIXES):
        beside = stem + suffix
        if stem == path or beside == path or not os.path.isfile(beside):
            continue
        name = os.path.basename(beside)
        try:
            data = read_bytes(beside)
            if suffix in _TEXT_SUFFIXES:
                return replace(reserved_by_text(data.decode(errors="replace")), file_name=name)
            reserved = _reserved_by_serialized(data)
        except HloError as error:
            raise InputError(f"{name} cannot be used: {error}") from None
        if reserved:
            return replace(reserved, file_name=name)
    return None
