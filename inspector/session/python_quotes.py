"""Single lines of Python that are fit to put in a file for others."""

from pathlib import Path
from typing import NamedTuple

from inspector.ir.formatting import shortened
from inspector.ir.module import Frame
from inspector.session.python_lines import is_stand_in, local_file

_MAX_FILE_BYTES = 4 << 20
_MAX_LINE_LENGTH = 240


class Quote(NamedTuple):
    code: str
    is_stand_in: bool  # only the end of the file's path is the one that the module names


class PythonQuotes:
    """A module can name any file on this machine, so only those that end in `.py` are read."""

    def __init__(self) -> None:
        self.quoted_files: set[str] = set()
        self._lines: dict[Path, list[bytes]] = {}

    def _lines_of(self, path: Path) -> list[bytes]:
        if path not in self._lines:
            try:
                is_fit = path.resolve().suffix == ".py" and path.stat().st_size <= _MAX_FILE_BYTES
                self._lines[path] = path.read_bytes().splitlines() if is_fit else []
            except OSError:
                self._lines[path] = []
        return self._lines[path]

    def quote(self, frame: Frame, module_path: str) -> Quote | None:
        path = local_file(frame, module_path)
        if path is None or not 0 < frame.line <= len(self._lines_of(path)):
            return None
        code = self._lines_of(path)[frame.line - 1].decode(errors="replace").strip()
        if not code:
            return None
        self.quoted_files.add(str(path))
        return Quote(shortened(code, _MAX_LINE_LENGTH), is_stand_in(path, frame))
