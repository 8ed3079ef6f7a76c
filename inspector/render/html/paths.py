"""File names as a report shows them: from the project's root, and never with a home folder."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import PurePath

from inspector.ir.module import Frame
from inspector.program.sources import PACKAGES, short_source, source_files
from inspector.session.document import Document
from inspector.text.file_names import SOURCE_SUFFIX, home_length
from inspector.text.frames import is_users
from inspector.text.strings import unquote

# A path starts a word or follows an escape, unlike the slashes of a scope such as `jit(f)/users/embed`.
_START = r"(?:(?<![\w)\]>*./\\~-])|(?<=\\[0-9A-F]{2})|(?<=\\[0-7]{3})|(?<=\\[nt])|(?<=[\w)]/)(?=/))"
_SLASH = r"(?:\\?/|\\\\?)"
_NAME = r"""(?:[^\s/\\"'`<>|:,;=()\[\]{}]|\\[23][0-7]{2})++"""  # HLO writes what is not ASCII in octal
_PATH = (
    rf"{_START}(?:[A-Za-z]:(?={_SLASH})|(?:~|\.\.)?(?=\\?/)|(?=\\\\))"
    rf"(?:{_SLASH}++{_NAME}(?:(?: {_NAME}){{1,3}}(?={_SLASH}{_NAME}))?)++"
)
_ENCODED_KERNEL = r"TUzvU[A-Za-z0-9+/=]*+"  # MLIR bytecode in base64, which holds the kernel's source locations
_ROOTED = re.compile(r"(?:[A-Za-z]:)?/")


def _with_slashes(path: str) -> str:
    """Returns the path with no escapes, and with one forward slash after each folder."""
    return re.sub(r"[\\/]++", "/", re.sub(r"(?:\\[23][0-7]{2}){2,}", lambda octal: unquote(f'"{octal[0]}"'), path))


def file_name(path: str) -> str:
    """Returns a dump's name with its folder, which tells two dumps apart, unless that is a home folder."""
    folder = os.path.dirname(os.path.abspath(path))
    return PurePath(*PurePath(path).parts[-1 if home_length(folder) >= len(folder) else -2 :]).as_posix()


def _project_roots(files: Iterable[str]) -> list[str]:
    """Returns the folder that the user's files share, for each part of the disk that holds some."""
    groups = defaultdict(list)
    for file in map(_with_slashes, files):
        if _ROOTED.match(file) and is_users(Frame(file, 0)):
            groups[tuple(file.split("/")[:-1][:3])].append(posixpath.dirname(file))
    here = os.getcwd().rstrip("/") + "/"
    roots = [posixpath.commonpath(folders).rstrip("/") + "/" for folders in groups.values()]
    return [here if root.startswith(here) and here.count("/") > 2 else root for root in roots]


class Paths:
    """All the text of a report goes through `shortened_in`, since a module can hold a path anywhere."""

    def __init__(self, documents: Sequence[Document]) -> None:
        self._roots = [root for document in documents for root in _project_roots(source_files(document.index))]
        self._known: dict[str, str] = {}
        for index in (document.index for document in documents):
            for file in source_files(index):
                self._known[file] = shown = self._shown(file)
                if len(short := short_source(index, file)) > len(shown):  # it has taken in a folder above the root
                    self._known[short] = shown
        self._known |= {path: file_name(path) for path in (document.module.source.path for document in documents)}
        # Those that are known are matched whole, whatever characters they hold.
        known = sorted((path for path, shown in self._known.items() if path != shown), key=len, reverse=True)
        whole = [f"{_START}(?:{'|'.join(map(re.escape, known))})"] if known else []
        # Testing the first character beforehand is many times quicker than looking behind each.
        firsts = re.escape("".join({"/", "\\", "~", ".", *(path[0] for path in known)}))
        self._pattern = re.compile(f"(?=[{firsts}]|TUzv|[A-Za-z]:)(?:{'|'.join([*whole, _ENCODED_KERNEL, _PATH])})")

    def _shown(self, written: str) -> str:
        path = _with_slashes(written)
        package = PACKAGES.match(path)
        root = max((len(root) for root in self._roots if root != "/" and path.startswith(root)), default=0)
        if start := max(root, home_length(path), package.end() if package else 0):
            return path[start:] or "~"
        return posixpath.basename(path) if _ROOTED.match(path) and re.search(SOURCE_SUFFIX, path) else written

    def _replacement(self, found: re.Match[str]) -> str:
        text = found[0]
        return self._known.get(text) or ("…" if re.fullmatch(_ENCODED_KERNEL, text) else self._shown(text))

    def shortened_in(self, text: str) -> str:
        """Returns the text with each of its paths as a report shows it."""
        return self._pattern.sub(self._replacement, text) if "/" in text or "\\" in text or "TUzv" in text else text
