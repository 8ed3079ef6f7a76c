"""HLO as people paste it: out of a terminal, a log, a Markdown page or a notebook. Positions stay the file's."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import accumulate, pairwise

from inspector.base.lazy_pattern import lazy_pattern
from inspector.ir.source import Source
from inspector.text.logs import COMMENTS, Piece, hlo_lines

_CLEAN = lazy_pattern(rf"{COMMENTS}HloModule\s")
_CLOSED = lazy_pattern(r"(?:\}|\n\} // [\w.-]++)\s*+\Z")  # XLA once named a computation again after its brace
_COLOUR_CODE = lazy_pattern(r"\x1b\[[0-9;]*+[mK]")
_FENCE = lazy_pattern(r"[ \t]*+(?:```|~~~)")
_QUOTED = lazy_pattern(r"""(?<![\w"'])(r?)b?(\"\"\"|'''|["'])(?=(?:\s|\\n)*+HloModule\s)""")
_PYTHON_ESCAPE = lazy_pattern(r"""\\(\r?\n|[\\'"nrt])""")
_PYTHON_MEANING = {"n": "\n", "r": "\r", "t": "\t", "\n": "", "\r\n": ""}
_ANCHOR = lazy_pattern(r"(?<![\w%.-])(?:HloModule [%A-Za-z_]|ENTRY %?[\w.-]++ [({])")
_INSTRUCTION = lazy_pattern(r"[\w.-] = (?:\(|\w++\[)")


def unwrap(text: str, path: str) -> Source:
    uncoloured = _uncoloured(text)
    pieces, removed = _unwrapped("".join(piece for _, piece in uncoloured))
    if len(uncoloured) > 1:
        pieces = list(_traced_back(pieces, uncoloured))
        removed.insert(0, "colour codes")
    if not removed:
        return Source(text, path)
    mapping = list(zip(_starts(pieces), (offset for offset, _ in pieces), strict=False))
    return Source("".join(piece for _, piece in pieces), path, text, mapping, " and ".join(removed))


def _starts(pieces: list[Piece]) -> list[int]:
    return list(accumulate((len(piece) for _, piece in pieces), initial=0))


def _uncoloured(text: str) -> list[Piece]:
    """The text between colour codes, inside strings too: XLA spells an escape character there in octal."""
    codes = list(_COLOUR_CODE.finditer(text)) if "\x1b" in text else []
    starts = [0, *(code.end() for code in codes)]
    ends = [*(code.start() for code in codes), len(text)]
    return [(start, text[start:end]) for start, end in zip(starts, ends, strict=True)]


def _traced_back(pieces: list[Piece], earlier: list[Piece]) -> Iterator[Piece]:
    """Pieces of the text that `earlier` joins into, as pieces of the file."""
    starts = _starts(earlier)[:-1]
    for offset, piece in pieces:
        boundaries = starts[bisect_right(starts, offset) : bisect_left(starts, offset + len(piece))]
        for start, end in pairwise([offset, *boundaries, offset + len(piece)]):
            number = bisect_right(starts, start) - 1
            yield earlier[number][0] + start - starts[number], piece[start - offset : end - offset]


def _unwrapped(text: str) -> tuple[list[Piece], list[str]]:
    """The HLO in `text`, and what was taken off it."""
    has_fence = "`" in text and "\n```" in text  # one character is far quicker to look for
    if not text or (_CLEAN.match(text) and _CLOSED.search(text[-200:]) and not has_fence):
        return [(0, text)], []
    lines = text.splitlines(keepends=True)
    pieces = list(zip(accumulate(map(len, lines), initial=0), lines, strict=False))
    removed = []
    if fenced := list(_fenced(pieces)):
        pieces = fenced
        removed.append("a Markdown fence")
    if literal := list(_python_literals(text, pieces)):
        pieces = literal
        removed.append("a Python string literal")
    elif logged := hlo_lines(pieces):
        if logged != pieces and _words(logged) != _words(pieces):
            pieces = logged
            removed.append("a log or other text around it")
    return pieces, removed


def _words(lines: list[Piece]) -> list[str]:
    return "".join(line for _, line in lines).split()


def _fenced(lines: list[Piece]) -> Iterator[Piece]:
    """The lines of every fenced block that holds HLO."""
    fences = [number for number, (_, line) in enumerate(lines) if _FENCE.match(line)]
    for opening, closing in zip(fences[::2], [*fences[1::2], len(lines)], strict=False):
        block = lines[opening + 1 : closing]
        if any(_ANCHOR.search(line) or _INSTRUCTION.search(line) for _, line in block):
            yield from block


def _python_literals(text: str, lines: list[Piece]) -> Iterator[Piece]:
    at, end = lines[0][0], lines[-1][0] + len(lines[-1][1])
    first = _ANCHOR.search(text, at, end)
    last = text.rfind("HloModule", at, end)  # the search for quotes is slow, and need go no further
    while opening := _QUOTED.search(text, at, min(end, last + len("HloModule "))):
        if at == lines[0][0] and first and first.start() < opening.start():
            return  # a module inside a string attribute of a module
        is_raw, quote = opening.groups()
        body = re.compile(rf"(?:[^\\{quote[0]}]++|\\[\s\S]|(?!{quote}){quote[0]})*+")
        at, stop = body.match(text, opening.end(), end).span()  # type: ignore[union-attr]  # matches ""
        if not is_raw:
            for escape in _PYTHON_ESCAPE.finditer(text, at, stop):
                yield at, text[at : escape.start()] + _PYTHON_MEANING.get(escape[1], escape[1])
                at = escape.end()
        yield at, text[at:stop] + "\n"
        at = stop + 1
