"""HLO text, and the way from an offset in it to a line of the user's own file."""

import re
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, TypeAlias

# The piece of an instruction to point at: an operand's number, an attribute's key, or these.
Part: TypeAlias = int | str | None
NAME, SHAPE, OPCODE, LITERAL = "<name>", "<shape>", "<opcode>", "<literal>"

_LINE_BREAK = r"\r\n?|\n"
_CHUNK = 1 << 20  # characters


class Span(NamedTuple):
    start: int
    end: int

    def shifted(self, by: int) -> "Span":
        return Span(self.start + by, self.end + by)


class Conversion(NamedTuple):
    """How a text was made from another format."""

    origin: str  # completes "converted from": "a proto", "a profile", "StableHLO"
    unknown_header: frozenset[str] = frozenset()  # header attributes that the format cannot hold
    notes: tuple[str, ...] = ()  # what was left out, such as fields newer than our schema
    other_modules: tuple[str, ...] = ()  # the rest of the file's, as they are offered to the user
    program_id: str = ""  # in a profile


class Position(NamedTuple):
    """Both count from 1."""

    line: int
    column: int


class Lines:
    """The lines of a text, found once."""

    def __init__(self, text: str, starts: "array[int] | None" = None) -> None:
        self._text = text
        if starts is None:
            breaks = re.finditer(_LINE_BREAK if "\r" in text else "\n", text)
            starts = array("q", [0, *map(re.Match.end, breaks)])
        self.starts = starts

    def edited(self, span: Span, changed: str) -> "Lines":
        """The lines of `changed`, which is this text with something else in place of `span`."""
        growth = len(changed) - len(self._text)
        # The lines on either side are found again, since the edit may join a \r to a \n or part them.
        above = self.starts[: max(1, bisect_left(self.starts, span.start))]
        below = self.starts[bisect_right(self.starts, span.end + 1) :]
        end = below.pop(0) + growth if below else len(changed)
        between = map(re.Match.end, re.compile(_LINE_BREAK).finditer(changed, above[-1], end))
        return Lines(changed, above + array("q", between) + array("q", [start + growth for start in below]))

    def __len__(self) -> int:
        return len(self.starts)

    def position(self, offset: int) -> Position:
        line = bisect_right(self.starts, offset)
        return Position(line, offset - self.starts[line - 1] + 1)

    def span(self, line: int) -> Span:
        """Without its line break."""
        start = self.starts[line - 1]
        if line == len(self.starts):
            return Span(start, len(self._text))
        end = self.starts[line]
        return Span(start, end - 2 if self._text.endswith("\r\n", start, end) else end - 1)


class Source:
    """`text` is what gets parsed: the file's content less whatever was wrapped around the HLO."""

    def __init__(
        self,
        text: str,
        path: str = "<text>",
        file_text: str | None = None,
        pieces: Sequence[tuple[int, int]] = ((0, 0),),
        unwrapped: str = "",
    ) -> None:
        self.text = text
        self.path = path
        self.file_text = text if file_text is None else file_text
        self.unwrapped = unwrapped  # says what was taken off, if anything
        self._pieces = pieces  # (offset in text, offset in file_text) where each piece starts

    def edited(self, span: Span, text: str) -> "Source":
        changed = self.text[: span.start]
        changed += text
        for at in range(span.end, len(self.text), _CHUNK):  # it grows in place, where joining needs twice the memory
            changed += self.text[at : at + _CHUNK]
        if not self.unwrapped:
            source = Source(changed, self.path)
            if "file_lines" in vars(self):  # found already, and quicker to move than to find again
                source.file_lines = self.file_lines.edited(span, changed)
            return source
        growth = len(changed) - len(self.text)
        pieces = [
            (at + growth if at >= span.end else at, in_file)
            for at, in_file in self._pieces
            if not span.start < at < span.end
        ]
        return Source(changed, self.path, self.file_text, pieces, self.unwrapped)

    @cached_property
    def file_lines(self) -> Lines:
        return Lines(self.file_text)

    def position(self, offset: int) -> Position:
        piece = max(0, bisect_right(self._pieces, offset, key=lambda starts: starts[0]) - 1)
        in_text, in_file = self._pieces[piece]
        return self.file_lines.position(min(in_file + offset - in_text, len(self.file_text)))

    def end_position(self, span: Span) -> Position:
        """Just past the span's last character, on that character's line."""
        line, column = self.position(max(span.start, span.end - 1))
        return Position(line, column + 1)
