"""Carrying unsaved edits over to a newer text of the module."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import cached_property
from typing import NamedTuple

from inspector.ir.module import Module
from inspector.ir.source import Lines


class Reapplied(NamedTuple):
    text: str
    misfits: list[str]  # each edit that is not in `text`, in one line


class _Change(NamedTuple):
    """Lines that take the place of a range of lines."""

    replaced: range
    lines: list[str]


def _split(text: str) -> list[str]:
    starts = Lines(text).starts
    return [text[start:end] for start, end in zip(starts, [*starts[1:], len(text)])]


class _Text:
    """A module's lines, which are compared without the space around them."""

    def __init__(self, module: Module) -> None:
        self.lines = _split(module.source.text)
        self.stripped = [line.strip() for line in self.lines]
        position = Lines(module.source.text).position
        self.computations = {
            computation.name: range(position(start).line - 1, position(start + computation.length - 1).line)
            for computation, start in module.starts.items()
        }

    @cached_property
    def _rows_of(self) -> dict[str, list[int]]:
        rows: dict[str, list[int]] = {}
        for row, line in enumerate(self.stripped):
            rows.setdefault(line, []).append(row)
        return rows

    def computation_around(self, rows: range) -> str | None:
        inside = (name for name, own in self.computations.items() if own.start < rows.start and rows.stop < own.stop)
        return next(inside, None)

    def find(self, lines: list[str], computation: str | None) -> list[int]:
        """Returns each row where `lines` start, within the computation if one is named."""
        scope = self.computations.get(computation, range(0)) if computation else range(len(self.lines))
        starts = self._rows_of.get(lines[0], []) if lines else scope
        return [row for row in starts if row in scope and self.stripped[row : row + len(lines)] == lines]


def _changes(old: list[str], new: list[str]) -> Iterator[_Change]:
    for tag, start, stop, new_start, new_stop in SequenceMatcher(None, old, new).get_opcodes():
        lines = new[new_start:new_stop]
        if tag == "equal":
            continue
        if len(lines) == stop - start:  # neighbouring instructions, each of which may fit without the others
            yield from (_Change(range(row, row + 1), [line]) for row, line in enumerate(lines, start))
        else:
            yield _Change(range(start, stop), lines)


def _moved(change: _Change, old: _Text, new: _Text) -> list[_Change] | None:
    """Returns the change in terms of `new`: no change if it has been made there too, and None if it does not fit."""
    start, stop = change.replaced.start, change.replaced.stop
    computation = old.computation_around(change.replaced)
    first = start
    while first > 0 and len(old.find(old.stripped[first:stop], computation)) > 1:
        first -= 1  # the lines above tell it from its like
    above = old.stripped[first:start]
    before = new.find(old.stripped[first:stop], computation)
    after = new.find(above + [line.strip() for line in change.lines], computation)
    is_insertion = start == stop
    if change.lines and after and (is_insertion or not before):
        return []
    if len(before) != 1:
        return None
    row = before[0] + len(above)
    return [_Change(range(row, row + stop - start), change.lines)]


def _described(change: _Change, old: _Text) -> str:
    if change.lines:
        return " ".join(line.strip() for line in change.lines)
    return "deleted: " + " ".join(old.stripped[row] for row in change.replaced)


def reapply(base: Module, edited_text: str, newer: Module) -> Reapplied:
    """Returns the text of `newer` with the edits that turned `base` into `edited_text`.

    An edit fits if the lines that it replaced are still in their computation, and in just one place there.
    """
    if edited_text == newer.source.text or base.source.text == newer.source.text:
        return Reapplied(edited_text, [])
    old = _Text(base)
    new = _Text(newer)
    placed: list[tuple[_Change, _Change]] = []
    misfits = []
    for change in _changes(old.lines, _split(edited_text)):
        moved = _moved(change, old, new)
        if moved is None:
            misfits.append(_described(change, old))
        else:
            placed += [(there, change) for there in moved]
    lines = []
    row = 0
    for there, change in sorted(placed, key=lambda pair: (pair[0].replaced.start, pair[0].replaced.stop)):
        if there.replaced.start < row:
            misfits.append(_described(change, old))
        else:
            lines += new.lines[row : there.replaced.start] + there.lines
            row = there.replaced.stop
    return Reapplied("".join(lines + new.lines[row:]), misfits)
