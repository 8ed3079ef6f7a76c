"""Text to modules. An error becomes a `ParseProblem`, and reading goes on after it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, TypeAlias

from inspector.base.errors import HloError, InputError
from inspector.base.gc_policy import collector_paused
from inspector.base.lazy_pattern import lazy_pattern
from inspector.ir.attributes import NO_ATTRIBUTES
from inspector.ir.module import Frame, Module, ParseProblem, SourceTables
from inspector.ir.source import Source, Span
from inspector.text.computations import NEXT_COMPUTATION, ComputationReader
from inspector.text.parse_state import CUT_OFF_HELP, ParseState
from inspector.text.phrases import parse_phrase
from inspector.text.scanner import WORD, AttributeSpans, ScanError

Progress: TypeAlias = Callable[[float], None] | None  # is told the share of the text that has been read

_TABLE_FIELDS = {
    "FileNames": (),
    "FunctionNames": (),
    "FileLocations": ("file_name_id", "function_name_id", "line", "end_line", "column", "end_column"),
    "StackFrames": ("file_location_id", "parent_frame_id"),
}
_PRINTED_ROW = lazy_pattern(r" ?\{(?:[a-z_]++=(?:0|[1-9][0-9]{0,8})(?: |(?=\})))++\}")
_ROW_NUMBER = lazy_pattern(r"[0-9]++\s*+")
_COMPUTATION_START = lazy_pattern(rf"ENTRY\s|%?{WORD}\s*+(?:\{{|\(\s*+(?:\)\s*+->|{WORD}:))")
_COMPUTATION_NAME = lazy_pattern(rf"(?:ENTRY )?%?({WORD})")
_AFTER_COMPUTATION = lazy_pattern(rf"\s*+\Z|\s++(?:{_COMPUTATION_START.pattern})")
_AFTER_HEADER = lazy_pattern(rf"FileNames\b|{_COMPUTATION_START.pattern}")
_INSTRUCTION_START = lazy_pattern(
    rf"(?:ROOT\s++)?%?{WORD}\s*+=\s*+(?:\(|\w++\[|[a-z-]++\()|\(*+[a-z]\w*+\[[^\n]*[ )][a-z-]++\("
)


def parse_source(source: Source, progress: Progress = None, like: Module | None = None) -> list[Module]:
    """Returns every module in the text. Raises `InputError` if it is not HLO.

    They share with `like`, which is another version, the header and the computations that are written as it has them.
    """
    if like and not like.is_as_written:
        like = None
    state = ParseState(source.text)
    modules: list[Module] = []
    at = 0
    with collector_paused():
        while not modules or at < len(source.text):
            state.start_module()
            modules.append(_ModuleReader(state, source, at, like).read(progress))
            at = modules[-1].span.end
    return modules


class _ModuleReader:
    def __init__(self, state: ParseState, source: Source, at: int, like: Module | None) -> None:
        self._state = state
        self._like = like
        self._source = source
        self._scanner = state.scanner
        self._text = source.text
        self._problems: list[ParseProblem] = []
        self._start = at
        self._name = ""
        self._attributes = NO_ATTRIBUTES
        self._tables = SourceTables()

    def read(self, progress: Progress) -> Module:
        text = self._text
        at = header_end = self._start = self._skip(self._start)
        if self._scanner.keyword("HloModule", at):
            try:
                header_end = self._read_header(at + len("HloModule"))
                at = self._read_tables(self._scanner.skip(header_end))
            except ScanError as error:
                at = self._recover(error, header_end)
                if header_end <= self._start:
                    header_end = at
        elif at >= len(text):
            raise InputError("there is nothing but comments in it")
        elif _INSTRUCTION_START.match(text, at):
            at = ComputationReader(self._state, at).read_fragment()
        elif not _COMPUTATION_START.match(text, at):
            raise InputError("it is not HLO text, which starts with HloModule, a computation or an instruction")

        while True:
            if text.startswith("\n\n%", at):  # as compilers print it
                at += 2
            elif (at := self._skip(at)) >= len(text) or self._scanner.keyword("HloModule", at):
                break
            try:
                at = (self._like and self._share(self._like, at)) or ComputationReader(self._state, at).read()
            except ScanError as error:
                at = self._recover(error, at)
            if progress:
                progress(at / len(text))
        return self._finish(header_end, at)

    def _share(self, like: Module, at: int) -> int:
        """Adds the computation of `like` that reading at `at` would repeat, and returns its end, or else 0."""
        named = _COMPUTATION_NAME.match(self._text, at)
        known = named and like.by_name.get(named[1])
        if not known or self._state.is_from_2017:
            return 0
        start, end = like.starts[known], at + known.length
        if not self._text.startswith(like.source.text[start : start + known.length], at):
            return 0
        for name in {name for inst in known.instructions for name in inst.attributes.callees}:
            was, now = like.by_name.get(name), self._state.by_name.get(name)
            # A shape that is left out comes from the callee, if that stands above.
            if not (
                was and now and like.starts[was] < start and (was is now or was.program_shape == now.program_shape)
            ):
                return 0
        if not _AFTER_COMPUTATION.match(self._text, end):
            return 0
        self._state.add(known, at)
        return end

    def _finish(self, header_end: int, end: int) -> Module:
        starts = self._state.starts
        if not starts and not self._problems:
            span = Span(0, header_end - self._start)
            self._problems.append(ParseProblem("cut-off", "the module has no computation", span, help=CUT_OFF_HELP))
        was_truncated = bool(starts) and any(f.rule == "cut-off" for f in next(reversed(starts)).faults)
        module = Module(
            name=self._name,
            attributes=self._attributes,
            starts=starts,
            source=self._source,
            span=Span(self._start, end),
            header_end=header_end,
            tables=self._tables,
            faults=tuple(self._problems),
            fully_parsed=not self._problems and not was_truncated,
        )
        if not module.name:
            module.name = f"module_{module.entry.name}" if starts else "module"
        return module

    def _skip(self, at: int) -> int:
        while True:
            try:
                return self._scanner.skip(at)
            except ScanError as error:
                at = self._recover(error, error.at)

    def _recover(self, error: ScanError, start: int) -> int:
        resume = NEXT_COMPUTATION.search(self._text, start + 1)
        damaged = Span(start, resume.end() if resume else len(self._text))
        problem = self._state.problem_of(error, damaged)
        self._problems.append(problem._replace(span=problem.span.shifted(-self._start)))
        return damaged.end

    def _read_header(self, at: int) -> int:
        self._name, at = self._scanner.name(self._scanner.skip(at), "the module")
        self._state.is_from_2017 = self._text[at - 1] == ":"
        attribute_spans, end = self._scan_header_attributes(at)
        like = self._like
        if like and like.source.text[like.span.start : like.header_end] == self._text[self._start : end]:
            self._attributes = like.attributes
        else:
            self._attributes = self._state.plain_attributes(attribute_spans)
        return end

    def _scan_header_attributes(self, at: int) -> tuple[list[AttributeSpans], int]:
        """The attributes and their end. A value of an unfamiliar form does not take the others with it."""
        with suppress(ScanError):
            spans, end = self._scanner.attributes(at)
            following = self._scanner.skip(end)
            if "\n" in self._text[end:following] or _AFTER_HEADER.match(self._text, following):
                return spans, end
        with suppress(ScanError):
            spans, end = self._state.lenient_scanner.attributes(at)
            if self._scanner.skip(end) < len(self._text):  # or the last value took a one-line module with it
                return spans, end
        return self._scanner.attributes(at)

    def _read_tables(self, start: int) -> int:
        if not self._scanner.keyword("FileNames", start):
            return start
        tables = []
        at = start
        for title, fields in _TABLE_FIELDS.items():
            at = self._scanner.expect(title, at)
            rows = []
            while number := _ROW_NUMBER.match(self._text, self._scanner.skip(at)):
                at = self._scanner.value("", number.end())
                rows.append(self._read_row(Span(number.end(), at), fields))
            tables.append(rows)
        self._tables = SourceTables(tuple(_frames(*tables)), self._text[start:at])
        return at

    def _read_row(self, span: Span, fields: tuple[str, ...]) -> Any:
        text = self._scanner[span]
        row: Any = fields and _plain_row(text)
        try:
            row = row or parse_phrase("record" if fields else "string", text)
        except HloError as error:
            raise ScanError(str(error), span.start) from None
        for field in fields:
            if not isinstance(row.get(field), int):
                raise ScanError(f"this row needs {field}=N", span.start)
        return row


def _plain_row(text: str) -> dict[str, int] | None:
    """Returns the fields of a row as compilers print it. There are thousands, and the grammar is far slower."""
    if not _PRINTED_ROW.fullmatch(text):
        return None
    pairs = [pair.split("=") for pair in text.strip("{} ").split(" ")]
    row = {key: int(number) for key, number in pairs}
    return row if len(row) == len(pairs) else None


def _frames(
    files: list[str], functions: list[str], locations: list[dict[str, int]], frames: list[dict[str, int]]
) -> Iterator[tuple[Frame | None, int]]:
    def row(table: list[Any], number: int) -> Any:
        return table[number - 1] if 0 < number <= len(table) else None

    for frame in frames:
        location = row(locations, frame["file_location_id"])
        file = location and row(files, location["file_name_id"])
        function = location and row(functions, location["function_name_id"])
        caller = frame["parent_frame_id"] - 1  # XLA writes it one too high
        yield (None if file is None else Frame(file, location["line"], function or "")), caller
