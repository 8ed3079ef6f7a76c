"""Paths and strings to modules, with a plain reason for whatever is not HLO text."""

import errno
import os
import re
import sys
from io import BufferedIOBase, BytesIO
from typing import BinaryIO

from inspector.ir import limits
from inspector.ir.errors import HloError, InputError, LimitError
from inspector.ir.formatting import format_bytes, listed
from inspector.ir.lazy_pattern import lazy_pattern
from inspector.ir.module import Module
from inspector.text.parser import Progress, parse_source
from inspector.text.unwrap import unwrap

STANDARD_INPUT = "-"
_PIECE_BYTES = 1 << 22
GZIP_MAGIC = b"\x1f\x8b"
_SERIALIZED = lazy_pattern(rb"\n[\x01-\x7f][\w.()<>-]++\x12|\n[\x80-\xff][\x00-\xff]{1,4}?\n[\x01-\x7f][\w.-]++\x12")
_MLIR_BYTECODE = b"ML\xefR"
_MLIR = lazy_pattern(
    r"^\s*+(?:module\b[^\n=]*[{@]|func\.func\b|#loc\d* =|\"builtin\.module\")|= \"?(?:stable|m)hlo\.", re.MULTILINE
)
_TEXT_PROTO = lazy_pattern(r"^\s*+entry_computation_name: ", re.MULTILINE)
_ASK_FOR_TEXT = "dump text instead, with XLA_FLAGS='--xla_dump_to=DIR --xla_dump_hlo_as_text'"
_ASK_FOR_HLO = 'in JAX, print lowered.as_text("hlo") or lowered.compile().as_text() instead'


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
    if data.startswith(_MLIR_BYTECODE):
        raise InputError(f"it is MLIR bytecode, not HLO text; {_ASK_FOR_HLO}")
    if _SERIALIZED.match(data):
        raise InputError(f"it is a serialized HLO proto, not text; {_ASK_FOR_TEXT}")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"it is not UTF-8 text (line {line}); save it as UTF-8") from None


def parse_text(text: str, path: str = "<text>", progress: Progress = None) -> list[Module]:
    """Every module in `text`, which may be wrapped as `text/unwrap.py` describes."""
    text = text.removeprefix("\ufeff")
    if not text or text.isspace():
        raise InputError("it is empty")
    if "\0" in text[:1000]:
        raise InputError("it holds NUL bytes, so it is binary or UTF-16; save it as UTF-8 text")
    source = unwrap(text, path)
    opening = source.text[:100_000]
    if "HloModule" not in opening and "ENTRY" not in opening:
        if _MLIR.search(opening):
            raise InputError(f"it is StableHLO or other MLIR, not HLO text; {_ASK_FOR_HLO}")
        if _TEXT_PROTO.search(opening):
            raise InputError(f"it is an HLO proto in text format; {_ASK_FOR_TEXT}")
    return parse_source(source, progress)


def display_name(path: str) -> str:
    return "<stdin>" if path == STANDARD_INPUT else path


def read_modules(path: str) -> list[Module]:
    """Every module in the file. Raises `HloError`, whose message leaves the path for the caller to add."""
    return parse_text(decode(read_bytes(path)), display_name(path))


def pick_module(modules: list[Module], wanted: str | None) -> Module:
    """The module of a file with that name or number (from 1), or else the largest."""
    named = [module for number, module in enumerate(modules, 1) if wanted in (None, module.name, str(number))]
    if not named:
        raise HloError(f"there is no module {wanted}; choose from {listed([module.name for module in modules])}")
    return max(named, key=lambda module: module.instruction_count)
