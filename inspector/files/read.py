"""Paths and strings to modules, with a plain reason for whatever holds none."""

import errno
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from io import BufferedIOBase, BytesIO
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from inspector.base import limits
from inspector.base.errors import HloError, InputError, LimitError
from inspector.base.formatting import format_bytes, listed
from inspector.formats.artifacts import EVERY_MODULE, Converted, LoadedModule
from inspector.formats.detection import OPENING_BYTES, Format, format_of
from inspector.formats.memory_files import why_no_module
from inspector.ir.module import Module
from inspector.ir.source import Source
from inspector.text.parser import Progress, parse_source
from inspector.text.unwrap import unwrap

if TYPE_CHECKING:
    from inspector.formats.profiles.profile import Profile

STANDARD_INPUT = "-"
_PIECE_BYTES = 1 << 22
GZIP_MAGIC = b"\x1f\x8b"


class OutOfMemoryText(NamedTuple):
    """Input that holds XLA's out-of-memory message in place of a module."""

    text: str


Contents = list[LoadedModule] | OutOfMemoryText


@contextmanager
def errors_naming(name: str) -> Iterator[None]:
    """Puts the name of a file before the message of any `HloError`."""
    try:
        yield
    except HloError as error:
        error.args = (f"{name}: {error}",)
        raise


def _read_within_limit(file: BufferedIOBase | BinaryIO, expected: int = 0) -> bytes:
    """The content, read in pieces, since asking for the limit's worth at once would reserve that much memory."""
    pieces = []
    total = 0
    while max(total, expected) <= limits.TEXT_BYTES:
        pieces.append(file.read(max(expected - total, _PIECE_BYTES)))
        total += len(pieces[-1])
        if not pieces[-1]:
            return b"".join(pieces[:-1])
    raise LimitError(f"its text is past the limit of {format_bytes(limits.TEXT_BYTES)}")


def read_bytes(path: str) -> bytes:
    """The content of a file, or of standard input for `-`, decompressed."""
    try:
        if path == STANDARD_INPUT:
            data = _read_within_limit(sys.stdin.buffer)
        else:
            with open(path, "rb") as file:
                data = _read_within_limit(file, os.fstat(file.fileno()).st_size)
    except IsADirectoryError:
        raise InputError("there is no HLO file in this folder") from None
    except OSError as error:
        if error.errno == errno.EBADF:
            raise InputError("it is closed") from None
        raise InputError(f"cannot read it: {error.strerror or error}") from None
    return _decompress(data) if data.startswith(GZIP_MAGIC) else data


def is_compressed(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(len(GZIP_MAGIC)) == GZIP_MAGIC


def _decompress(data: bytes) -> bytes:
    import gzip
    import zlib

    try:
        return _read_within_limit(gzip.GzipFile(fileobj=BytesIO(data)))
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"the compressed file is damaged: {error}") from None


def decode(data: bytes) -> str:
    """Returns the text. A byte that is not UTF-8 becomes a surrogate, which `encode` turns back."""
    return data.decode("utf-8-sig", "surrogateescape")


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def parse_text(text: str, path: str = "<text>", progress: Progress = None, like: Module | None = None) -> list[Module]:
    """Every module in `text`, which may be wrapped as `text/unwrap.py` describes."""
    text = text.removeprefix("\ufeff")
    if not text or text.isspace():
        raise InputError("it is empty")
    if "\0" in text[:1000]:
        raise InputError("it holds NUL bytes, so it is binary or UTF-16; save it as UTF-8 text")
    return parse_source(unwrap(text, path), progress, like)


def is_out_of_memory_text(text: str) -> bool:
    if text.startswith("HloModule"):  # spares most runs the import
        return False
    from inspector.formats.out_of_memory import is_out_of_memory_report

    return is_out_of_memory_report(text)


def _contents_of_hlo_text(text: str, path: str, progress: Progress = None, like: Module | None = None) -> Contents:
    if is_out_of_memory_text(text):
        return OutOfMemoryText(text)
    if reason := why_no_module(text):
        raise InputError(reason)
    return [LoadedModule(module) for module in parse_text(text, path, progress, like)]


def _part_of(progress: Progress, number: int, parts: int) -> Progress:
    return (lambda share: progress((number + share) / parts)) if progress else None


def read_profile(data: bytes, other_hosts: Sequence[str] = (), progress: Progress = None) -> "Profile":
    """`data` is what the first host recorded, and `other_hosts` are the paths of the rest."""
    from inspector.formats.profiles.profile import Profile

    profile = Profile()
    hosts = 1 + len(other_hosts)
    profile.add_host(data, _part_of(progress, 0, hosts))
    for number, path in enumerate(other_hosts, 1):
        with errors_naming(f"another host's file, {path}"):
            profile.add_host(read_bytes(path), _part_of(progress, number, hosts))
    return profile


def _converted(data: bytes, format_: Format, path: str) -> Converted:
    """Each converter is imported when it is needed, so that reading text pays for none."""
    if format_ is Format.ARCHIVE:
        raise InputError("it is an archive, or is compressed with something other than gzip; unpack it first")
    if format_ is Format.RIEGELI:
        raise InputError("it is a Riegeli container, which is not read; dump with --xla_dump_hlo_as_proto instead")
    if format_ in (Format.BINARY_PROTO, Format.TEXT_PROTO):
        from inspector.formats.protos.convert import convert_binary, convert_text

        return convert_binary(data) if format_ is Format.BINARY_PROTO else convert_text(decode(data))
    from inspector.formats import stablehlo

    return stablehlo.convert(data, format_, path)


def _parse_converted(converted: Converted, path: str, progress: Progress) -> LoadedModule:
    module = parse_source(Source(converted.text, path), progress)[0]
    return LoadedModule(replace(module, conversion=converted.conversion), converted.artifacts)


def contents_of(
    data: bytes,
    path: str,
    wanted: str | None = EVERY_MODULE,
    progress: Progress = None,
    other_hosts: Sequence[str] = (),
    like: Module | None = None,
) -> Contents:
    """Returns what decompressed input of any format holds. A profile gives only the modules that `wanted` asks for."""
    format_ = format_of(data)
    if format_ is Format.TEXT:
        text = decode(data)
        del data
        return _contents_of_hlo_text(text, path, progress, like)
    if format_ is Format.PROFILE:
        return [_parse_converted(one, path, None) for one in read_profile(data, other_hosts, progress).modules(wanted)]
    return [_parse_converted(_converted(data, format_, path), path, progress)]


def contents_of_text(text: str) -> Contents:
    """Returns what a string holds, in any format that is text."""
    if format_of(text[:OPENING_BYTES].encode(errors="replace")) is Format.TEXT:
        return _contents_of_hlo_text(text, "<text>")
    return contents_of(text.encode(errors="replace"), "<text>")


def require_modules(contents: Contents) -> list[LoadedModule]:
    if isinstance(contents, OutOfMemoryText):
        raise InputError("it is an out-of-memory report, with no module; `hlo-inspect memory` explains it")
    return contents


def display_name(path: str) -> str:
    return "<stdin>" if path == STANDARD_INPUT else path


def read_modules(path: str) -> list[LoadedModule]:
    """Returns every module in the file. Raises `HloError`, whose message leaves the path for the caller to add."""
    return require_modules(contents_of(read_bytes(path), display_name(path)))


def pick_module(loaded: list[LoadedModule], wanted: str | None = None) -> LoadedModule:
    """Returns the module of a file with that name or number (from 1), or else the largest."""
    conversion = loaded[0].module.conversion
    if len(loaded) == 1 and conversion and conversion.program_id:
        return loaded[0]  # a profile gives only the one that was asked for
    named = [one for number, one in enumerate(loaded, 1) if wanted in (None, one.module.name, str(number))]
    if not named:
        raise HloError(f"there is no module {wanted}; choose from {listed([one.module.name for one in loaded])}")
    return max(named, key=lambda one: one.module.instruction_count)
