"""The HLO files in a folder, told from the rest without parsing any."""

import gzip
import os
import re
import zlib
from collections.abc import Callable, Iterator
from functools import lru_cache
from operator import attrgetter
from pathlib import Path
from typing import Literal, NamedTuple

from inspector.base import limits
from inspector.files.file_stamp import Stamp, stamp_of
from inspector.files.read import GZIP_MAGIC, STANDARD_INPUT
from inspector.formats.detection import Format, format_of, proto_module_name

_OPENING_BYTES = 1 << 14
_PIECE_BYTES = 1 << 20
_UNREADABLE = (OSError, EOFError, zlib.error)

_BYTE_ORDER_MARK = rb"\xef\xbb\xbf|\xff\xfe|\xfe\xff"
_LEAD = rb"(?:%b)?(?:\s++|//[^\r\n]*+|/\*[\s\S]*?\*/)*+" % _BYTE_ORDER_MARK
_DEFINITION = rb"= \(*+(?:pred|token|bf16|[sufc][0-9]\w*+)\[[^\n]{0,2000}?[\])}] [a-z-]++\("
_HEADER = re.compile(_LEAD + rb"HloModule\s++%?([\w.-]*+)")
_NO_HEADER = re.compile(
    _LEAD + rb"(?:(?:ENTRY\s++)?%?[\w.-]++\s*+(?:\([^\n]*)?\{\s*+)?(?:ROOT )?%?[\w.-]++ " + _DEFINITION
)
_INSTRUCTION = re.compile(_DEFINITION)
_MODULE = re.compile(rb"HloModule %?[\w.-]++(?:, \w++=|\r?\n|\\n)|ENTRY %?[\w.-]++ [({]")

_WRITTEN_BY_XLA = re.compile(r"(?:[0-9]+\.)?module_[0-9]+\.")
_STAGE = r"(?:before|after)_optimizations|\.[0-9]{4,}\.[^.]+\.after_[^.]+\.before_[^.]+"
_HLO_NAME = re.compile(rf"(?:.*\.hlo|{_WRITTEN_BY_XLA.pattern}.*(?:{_STAGE})\.txt)(?:\.gz)?")
_PROTO_NAME = re.compile(r".*\.hlo\.pb(?:txt)?(?:\.gz)?")
_FORMAT_SUFFIXES = re.compile(r"(?:\.(?:hlo|module|hlo_module|hlo_snapshot|txt|pb|pbtxt|riegeli|gz|bz2|xz|zst|zip))++$")
_SNAPSHOT = re.compile(r"(.*\.)snapshot\.-?[0-9]++")
_OTHER_COMPRESSION = re.compile(r".*\.hlo\.(?:bz2|xz|zst|zip)")
_ARCHIVE_NAME = re.compile(r".*\.(?:tar(?:\.\w+)?|tgz|tbz2?|txz|zip|7z|rar)", re.IGNORECASE)
_STABLEHLO_NAME = re.compile(r".*\.(?:mlir|mlirbc|stablehlo|jaxexport)(?:\.gz)?")
_LOG_SUFFIX = re.compile(r"|\.(?:txt|log|(?:std)?out|(?:std)?err|[0-9]+)", re.IGNORECASE)


class FolderContents(NamedTuple):
    files: list[str]  # to check: modules, logs that hold one, and what cannot be read
    skipped: dict[str, str]  # why each other path that looks like HLO is left out


def is_folder(path: str) -> bool:
    return path != STANDARD_INPUT and os.path.isdir(path)


def _is_written_by_xla(path: Path) -> bool:
    return bool(_WRITTEN_BY_XLA.match(path.name))


def _pieces(path: Path) -> Iterator[bytes]:
    """The opening of the file, and then the rest, decompressed."""
    with open(path, "rb") as raw:
        file = gzip.GzipFile(fileobj=raw) if raw.peek().startswith(GZIP_MAGIC) else raw
        yield file.read(_OPENING_BYTES)
        while file.tell() < limits.TEXT_BYTES and (piece := file.read(_PIECE_BYTES)):
            yield piece


def _without_nuls(data: bytes) -> bytes:
    """So that a module in UTF-16 is found too, and reading it can say what is wrong."""
    return data.replace(b"\0", b"")


def opening_of(path: Path | str) -> bytes:
    """The first bytes, decompressed. Empty if the file cannot be read."""
    try:
        return next(_pieces(Path(path)))
    except _UNREADABLE:
        return b""


def module_name_in(path: Path) -> str:
    opening = opening_of(path)
    if header := _HEADER.match(opening):
        return header[1].decode()
    return proto_module_name(opening) or ""


def _module_key(path: Path | str) -> str:
    """What the paths of one module in several formats have in common."""
    return _FORMAT_SUFFIXES.sub("", str(path))


def _modules_among(paths: list[Path]) -> dict[Path, bool]:
    """The files that hold nothing but a module, each with whether it is the one to read: text before a proto."""
    formats = {path: _module_format(path) for path in paths}
    modules = {path: True for path, format_ in formats.items() if format_ == "text"}
    protos = [path for path, format_ in formats.items() if format_ == "proto"]
    keys = set(map(_module_key, modules)) if protos else set()
    snapshots = []
    for path in sorted(protos, key=lambda path: ("snapshot" in path.name, ".pbtxt" in path.name)):
        key = _module_key(path)
        if snapshot := _SNAPSHOT.fullmatch(key):
            snapshots.append((path, snapshot[1]))
        else:
            modules[path] = key not in keys
            keys.add(key)
    # A snapshot repeats the optimized module for each time that it ran.
    optimized = {
        key[: dot.end()] for key in keys if key.endswith("after_optimizations") for dot in re.finditer(r"\.", key)
    }
    for path, stem in snapshots:
        modules[path] = stem not in optimized
        optimized.add(stem)
    return modules


def _module_format(path: Path) -> Literal["text", "proto", None]:
    """What its name, or else its opening, says it is: many `.txt` and `.pb` files of a dump hold no module."""
    name = path.name
    if _HLO_NAME.fullmatch(name):
        return "text"
    try:
        opening = next(_pieces(path))
    except _UNREADABLE:
        if name.endswith((".txt", ".txt.gz")):
            return "text"  # so that reading it gives the reason
        opening = b""
    text = _without_nuls(opening)
    if _HEADER.match(text) or (not _is_written_by_xla(path) and _NO_HEADER.match(text)):
        return "text"
    return "proto" if _PROTO_NAME.fullmatch(name) or proto_module_name(opening) is not None else None


class _Traces(NamedTuple):
    has_module: bool
    has_instruction: bool


@lru_cache(maxsize=1 << 14)  # --watch looks again several times a second; `stamp` is for the cache
def _traces_of_hlo(path: Path, stamp: Stamp) -> _Traces:
    has_module = has_instruction = False
    text = b""
    for piece in _pieces(path):
        if not text and b"\0" in piece and not re.match(_BYTE_ORDER_MARK, piece):
            break  # binary
        text = text[-_OPENING_BYTES:] + _without_nuls(piece)
        if b"HloModule" in text or b"ENTRY" in text:  # far quicker than the search
            has_module = has_module or bool(_MODULE.search(text))
        has_instruction = has_instruction or bool(_INSTRUCTION.search(text))
        if has_module and has_instruction:
            break
    return _Traces(has_module, has_instruction)


def _is_hidden_folder(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def _is_listed(entry: os.DirEntry[str]) -> bool:
    """Whether it is a file, or a link to a file, to a folder or to nothing. Opening a pipe would block."""
    if entry.name.startswith("._"):
        return False
    if not entry.is_symlink():
        return entry.is_file()
    if os.path.isdir(entry):
        return not _is_hidden_folder(entry.name)
    return os.path.isfile(entry) or not os.path.exists(entry)


def _walk(
    folder: str, on_error: Callable[[OSError], None] | None = None, endings: tuple[str, ...] = ("",)
) -> Iterator[Path]:
    """Files and links at any depth, in the order of their names, but not hidden folders or what macOS adds."""
    pending = [folder]
    while pending:
        parent = pending.pop()
        try:
            with os.scandir(parent) as listing:  # whose entries know their kind without a call for each
                entries = sorted(listing, key=attrgetter("name"))
            folders = [one for one in entries if one.is_dir(follow_symlinks=False) and not _is_hidden_folder(one.name)]
            names = [one.name for one in entries if one.name.endswith(endings) and _is_listed(one)]
        except OSError as error:
            if on_error:
                on_error(error)
            continue
        for path in map(Path(parent).joinpath, names):
            yield path.absolute() if str(path) == STANDARD_INPUT else path
        pending += [one.path for one in reversed(folders)]


def hlo_files(folder: str) -> list[str]:
    """The paths of the files that hold nothing but HLO, as text or a proto. Each module is there once."""
    paths = list(_walk(folder))
    modules = _modules_among(paths)
    return [str(path) for path in paths if modules.get(path)]


def xla_files(folder: str) -> list[str]:
    """The paths of the texts and protos that XLA dumped, its reports among them."""
    return list(map(str, filter(_is_written_by_xla, _walk(folder, endings=(".txt", ".pb", ".pbtxt", ".gz")))))


def profile_files(folder: str) -> list[str]:
    """Each host's file of the newest recording, whose folder is named for its time."""
    found = list(_walk(folder, endings=(".xplane.pb", ".xplane.pb.gz")))
    newest = max((path.parent for path in found), key=lambda parent: parent.name, default=None)
    return list({_module_key(path): str(path) for path in found if path.parent == newest}.values())


def profile_in_place_of_hlo(folder: str) -> list[str]:
    """As `profile_files`, unless the folder has HLO other than what XProf copies out of a profile."""
    hosts = profile_files(folder)
    return hosts if hosts and all(path.endswith(".hlo_proto.pb") for path in hlo_files(folder)) else []


def _is_archive(path: Path) -> bool:
    """Its name has to say so too, since wheels and NumPy's files are zips."""
    return bool(_ARCHIVE_NAME.fullmatch(path.name)) and format_of(opening_of(path)) is Format.ARCHIVE


def _in_place_of_hlo(paths: list[Path]) -> list[str]:
    """What a folder with no HLO stands for. A dump has these too, but as other copies of its modules."""
    refused = [str(path) for path in paths if path.suffix == ".riegeli"]  # reading one says what to do
    stablehlo = [str(path) for path in paths if _STABLEHLO_NAME.fullmatch(path.name)]
    return refused or stablehlo or [str(path) for path in paths if _is_archive(path)]


def folder_contents(folder: str) -> FolderContents:
    """All that looks like HLO. Programs and documents are not checked, as their HLO is often wrong on purpose."""
    if hosts := profile_in_place_of_hlo(folder):
        return FolderContents(hosts[:1], {})  # each host's file holds the same modules
    files: list[str] = []
    skipped = {}
    paths = list(_walk(folder, lambda error: files.append(error.filename)))
    modules = _modules_among([path for path in paths if not os.path.isdir(path)])
    keys = set(map(_module_key, modules))
    for path in paths:
        if os.path.isdir(path):
            if not path.resolve().is_relative_to(Path(folder).resolve()):
                skipped[str(path)] = "it is a link to another folder; give its path to check it"
        elif path in modules:
            if modules[path]:
                files.append(str(path))
        elif _OTHER_COMPRESSION.fullmatch(path.name):
            if _module_key(path) not in keys:
                skipped[str(path)] = "only plain and gzipped files are read"
        elif not _is_written_by_xla(path):  # XLA's own reports quote instructions
            try:
                traces = _traces_of_hlo(path, stamp_of(str(path)))
            except _UNREADABLE:
                skipped[str(path)] = "it cannot be read, so it may hold HLO"
                continue
            if all(traces) and _LOG_SUFFIX.fullmatch(Path(path.name.removesuffix(".gz")).suffix):
                files.append(str(path))
            elif any(traces):
                skipped[str(path)] = "it has HLO among other text; give its path to check it"
    files = files or _in_place_of_hlo(paths)
    return FolderContents(files, {path: reason for path, reason in skipped.items() if path not in files})
