"""XLA's buffer assignment, from the files that a dump has beside its optimized module or from JAX's totals."""

import os
import re
from typing import Any

from inspector.base.errors import HloError, InputError
from inspector.base.lazy_pattern import lazy_pattern
from inspector.files.read import read_bytes
from inspector.formats.artifacts import Allocation, Reserved, ReservedSource
from inspector.formats.memory_files import reserved_by_usage_report
from inspector.ir.shape import HOST_MEMORY

_MODULE_SUFFIX = lazy_pattern(r"(?:\.hlo|\.module)?\.(?:txt|hlo|pb|pbtxt)(?:\.gz)?$")
_TEXT_SUFFIXES = ("-buffer-assignment.txt", "-buffer-assignment.txt.gz")
_PROTO_SUFFIXES = (".hlo.pb", ".hlo.pb.gz")
_REPORT_SUFFIXES = ("-memory-usage-report.txt", "-memory-usage-report.txt.gz")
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
    from inspector.formats.protos.reserved import reserved_by_proto
    from inspector.formats.protos.schema import decoded

    proto = decoded("HloProto", data)
    reserved = reserved_by_proto(proto)
    if reserved is None:
        return None
    instructions = (inst for computation in proto.hlo_module.computations for inst in computation.instructions)
    return reserved._replace(dims_by_instruction={inst.name: tuple(inst.shape.dimensions) for inst in instructions})


def reserved_by_analysis(analysis: Any) -> Reserved | None:
    """The result has the totals of a `Compiled`'s `memory_analysis()`, or is None if the backend gave none."""
    blocks = []
    for space, prefix in ((0, ""), (HOST_MEMORY, "host_")):
        arguments, outputs, aliased, temporaries = (
            int(getattr(analysis, f"{prefix}{part}_size_in_bytes", 0))
            for part in ("argument", "output", "alias", "temp")
        )
        blocks += [
            Allocation(arguments - aliased, space, is_argument=True),
            Allocation(outputs - aliased, space, is_output=True),
            Allocation(aliased, space, is_argument=True, is_output=True),
            Allocation(temporaries, space),
        ]
    used = tuple(block for block in blocks if block.bytes)
    return Reserved(used, ReservedSource.ANALYSIS) if used else None


def _reserved_in(path: str, suffix: str) -> Reserved | None:
    data = read_bytes(path)
    if suffix in _PROTO_SUFFIXES:
        return _reserved_by_serialized(data)
    read = reserved_by_text if suffix in _TEXT_SUFFIXES else reserved_by_usage_report
    return read(data.decode(errors="replace"))


def reserved_beside(path: str) -> Reserved | None:
    """The result is from the most detailed sound file that is named for the same stage as the module at `path`.

    Raises `InputError`, naming a damaged file, if there is no sound one.
    """
    stem = _MODULE_SUFFIX.sub("", path)
    damage = ""
    for suffix in (*_TEXT_SUFFIXES, *_PROTO_SUFFIXES, *_REPORT_SUFFIXES):
        beside = stem + suffix
        if stem == path or beside == path or not os.path.isfile(beside):
            continue
        name = os.path.basename(beside)
        try:
            if reserved := _reserved_in(beside, suffix):
                return reserved._replace(file_name=name)
        except HloError as error:
            damage = damage or f"{name} cannot be used: {error}"
    if damage:
        raise InputError(damage)
    return None
