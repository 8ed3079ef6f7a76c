"""The HLO files in a folder, told from the rest without parsing any."""

import gzip
import os
import re
import zlib
from contextlib import suppress
from pathlib import Path

_OPENING_BYTES = 4096
_HEADER = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s++|//[^\r\n]*+)*+HloModule\s++%?([\w.-]*+)")
_UNREADABLE = (OSError, EOFError, zlib.error)


def _header(path: Path) -> re.Match[bytes] | None:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
        return _HEADER.match(file.read(_OPENING_BYTES))


def module_name_in(path: Path) -> str:
    with suppress(*_UNREADABLE):
        if header := _header(path):
            return header[1].decode()
    return ""


def is_hlo_file(path: Path) -> bool:
    """Whether its name, or else its first words, say so: a dump folder has many `.txt` files that are not HLO."""
    if path.name.endswith((".hlo", ".hlo.gz")):
        return True
    try:
        return bool(_header(path))
    except _UNREADABLE:
        return path.name.endswith((".txt", ".txt.gz"))  # so that reading it gives the reason


def hlo_files(folder: str) -> list[str]:
    """The paths of the HLO files at any depth, hidden folders aside, in the order of their names."""
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        paths = (Path(parent, name) for name in sorted(names))
        found += [str(path) for path in paths if not path.is_fifo() and is_hlo_file(path)]
    return found
