"""XLA's buffer assignment, from a proto or from the file that a dump has beside its optimized module."""

import os
import re
from dataclasses import replace

from inspector.ir.errors import HloError, InputError
from inspector.ir.lazy_pattern import lazy_pattern
from inspector.ir.reserved import Allocation, Reserved
from inspector.loading.read import read_bytes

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
    from inspector.loading.protos.reserved import reserved_by_proto
    from inspector.loading.protos.schema import decoded

    proto = decoded("HloProto", data)
    reserved = reserved_by_proto(proto)
    if reserved is None:
        return None
    instructions = (inst for computation in proto.hlo_module.computations for inst in computation.instructions)
    return replace(reserved, dims_by_instruction={inst.name: tuple(inst.shape.dimensions) for inst in instructions})


def reserved_beside(path: str) -> Reserved | None:
    """That of the file which is named for the same stage as the module at `path`. Raises `InputError`, naming it."""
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
