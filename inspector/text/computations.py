"""Reads one computation: quickly where its lines look as compilers print them, else part by part."""

import re
from collections.abc import Iterable
from contextlib import suppress

from inspector.base.lazy_pattern import lazy_pattern
from inspector.ir.attributes import NO_ATTRIBUTES
from inspector.ir.module import UNREADABLE, Computation, Instruction
from inspector.ir.shape import ProgramShape, Shape, is_known, is_readable_by_xla
from inspector.ir.shape_equality import same
from inspector.ir.source import Span
from inspector.text.instructions import (
    KEYWORDS,
    PARAMETER_NUMBER,
    TYPE_NAMES,
    InstructionBuilder,
    bare_instruction,
    scan_instruction,
)
from inspector.text.parse_state import CUT_OFF_HELP, ParseState
from inspector.text.scanner import WORD, Head, InstructionSpans, ScanError, Scanner

RESERVED_NAMES = KEYWORDS | TYPE_NAMES
# Most instructions are near the start of a small computation, and sharing their offsets saves an object for each.
_SHARED_OFFSETS = 1 << 13
_OFFSETS = tuple(range(_SHARED_OFFSETS))
_SMALL_NUMBERS = frozenset(map(str, range(100)))
_INDEX_COMMENT = r"(?:/\*index=[0-9]++\*/|)"
_NESTED = r"\((?:[^()\n]++|\((?:[^()\n]++|\([^()\n]*+\))*+\))*+\)"

# A set such as `[^()]` matches several times slower than `[^)]`, and `(?:a)?` slower than `(?:a|)`. So the parts of a
# line are found by their ends alone, and each distinct one is checked when it is first met.
_HEAD = r"[^ ]*+ (?:(?<!, )|(?:(?<=, )[^ ]*+ )++)[^(]*+"  # `shape opcode`, where only a tuple has spaces
_INSIDE = rf"%([A-Za-z_][^)]*+)|([^()\n]*+(?:(?=\))|(?:{_NESTED}[^()\n]*+)++))"  # `%a, %b`, or else anything
# What comes next must start an instruction or end the computation, or this one might go on.
_PRINTED_LINE = (
    rf"[ \t\r\n]*+(ROOT |)%?+((?!__){WORD}) = ({_HEAD})\((?:{_INSIDE})\)(END_OF_LINE*+)(?=[ \t\r\n]++[%A-Za-z_}}])"
)
_LF_LINE = lazy_pattern(_PRINTED_LINE.replace("END_OF_LINE", r"[^\n]"))
_CRLF_LINE = lazy_pattern(_PRINTED_LINE.replace("END_OF_LINE", r"[^\r\n]"))
_BETWEEN_OPERANDS = lazy_pattern(rf", {_INDEX_COMMENT}%?+")
_PRINTED_OPERAND = lazy_pattern(rf"{_INDEX_COMMENT}(?:([a-z]\w*+\[[^ ]*+|\(.*?\)) )?%?({WORD})(?:, |$)|(.+)", re.ASCII)
_PRINTED_HEADER = lazy_pattern(rf"(ENTRY |)%?+({WORD})(?: \(([^>]*)\) -> ([^\n>]+)|) \{{(?=\r?\n)")
_PRINTED_PARAMETER = lazy_pattern(rf", {_INDEX_COMMENT}{WORD}: ")

_HEADER = rf"HloModule\b|ENTRY\s|%?{WORD}[ \t]*+(?:\([^\n]*)?\{{[ \t]*+\r?$"
NEXT_COMPUTATION = lazy_pattern(rf"^[ \t]*+(?={_HEADER})", re.MULTILINE)
_AT_HEADER = lazy_pattern(_HEADER, re.MULTILINE)
_RESUME = lazy_pattern(
    rf"^[ \t]*+(?=(?:ROOT\s++)?[^\s=]++[ \t]++=\s|{_HEADER}|\}}\s*+(?:\Z|{_HEADER}|, execution_thread|//))"
    rf"|(?<=[)}}][ \t])[ \t]*+(?=(?:ROOT )?%?{WORD} = (?:\(|\w++\[))|(?=\}}\s*+\Z)",
    re.MULTILINE,
)
_LIKELY_HEAD = lazy_pattern(r"(ROOT\s++)?%?([\w.-]++)")
_LITERAL_MARK = lazy_pattern(r"""[{}\[\]"'/]""")


def _seems_closed(literal: str) -> bool:
    """Whether the scanner would take it too, as far as counting can tell."""
    if not _LITERAL_MARK.search(literal):
        return True
    if any(mark in literal for mark in ("[", "]", '"', "'", "//")):
        return False
    return literal.count("{") == literal.count("}") and literal.count("/*") == literal.count("*/")


def _parameter_number(parameter: Instruction) -> int:
    return int(parameter.literal)


class ComputationReader:
    def __init__(self, state: ParseState, start: int) -> None:
        self._state = state
        self._scanner = state.scanner
        self._start = start
        self._builder = InstructionBuilder(state, start, self._read_anonymous)
        self._skipped: list[Span] = []
        self._name = "main"
        self._is_entry = False
        self._declared: ProgramShape | None = None

    def read(self) -> int:
        """Adds the computation to the state, and gives its end. Raises `ScanError` if none starts here."""
        header_end = self._read_printed_header() or self._read_header()
        end = self._read_body(header_end)
        attributes = NO_ATTRIBUTES
        if not self._state.text.startswith("\n\n%", end):
            try:
                attribute_spans, end = self._scanner.attributes(end)
                if attribute_spans:
                    attributes = self._state.plain_attributes(attribute_spans)
            except ScanError:
                pass  # met again, and reported, where the next computation should start
        self._finish(header_end, end).attributes = attributes
        return end

    def read_fragment(self) -> int:
        """Reads instructions that have no computation around them, to the end of the text."""
        self._builder.is_fragment = self._is_entry = True
        at = self._start
        while at < len(self._state.text):
            at = self._read_instruction(at)
            try:
                at = self._scanner.skip(at)
            except ScanError as error:
                at = self._recover(error, error.at)
        self._finish(self._start, at)
        return at

    def _read_anonymous(self, at: int, name: str) -> tuple[str, int]:
        reader = ComputationReader(self._state, at)
        end = reader._read_body(at + 1, closing=self._scanner.bracketed(at, holds_instructions=True) - 1)
        taken = name in self._state.by_name
        reader._name = f"{name}.{len(self._state.starts)}" if taken else name
        reader._finish(at + 1, end).anonymous = True
        return reader._name, end

    def _finish(self, header_end: int, end: int) -> Computation:
        builder = self._builder
        start = self._start
        was_truncated = bool(builder.faults) and any(problem.rule == "cut-off" for problem in builder.faults)
        if builder.has_unresolved:
            builder.link_forward_references("\n".join([self._scanner[span] for span in self._skipped]), was_truncated)
        if not builder.instructions:
            if not builder.faults:
                builder.report("syntax", "a computation needs at least one instruction", Span(end - 1, end), None)
            builder.instructions.append(bare_instruction("", UNREADABLE, Span(0, header_end - start)))
            self._skipped.append(Span(end, end))
        if len(parameters := builder.parameters) > 1:
            parameters.sort(key=_parameter_number)
        root = builder.root or builder.instructions[-1]
        # A call with keywords takes twice as long, and a module has thousands of small computations.
        computation = Computation(self._name, builder.instructions, root, builder.parameters, end - start)
        computation.header_end = header_end - start
        computation.is_entry = self._is_entry
        computation.declared = self._declared
        computation.faults = tuple(builder.faults)
        computation.in_order = builder.in_order
        computation.fully_parsed = not self._skipped and not was_truncated
        self._state.add(computation, start)
        del self._builder  # it refers back to this reader, and the collector is off while loading
        return computation

    def _read_printed_header(self) -> int:
        found = _PRINTED_HEADER.match(self._state.text, self._start)
        if not found:
            return 0
        entry, name, parameters, result = found.groups()
        if name in KEYWORDS:
            return 0
        if result:
            before, *texts = _PRINTED_PARAMETER.split(", " + parameters) if parameters else [""]
            if before or "\n" in parameters:
                return 0
            self._declared = self._state.known_signature((*texts, result))
            if self._declared is None:
                return 0
        self._is_entry = bool(entry)
        self._name = name
        return found.end()

    def _read_header(self) -> int:
        scanner = self._scanner
        at = self._start
        self._is_entry = scanner.keyword("ENTRY", at)
        if self._is_entry:
            at = scanner.skip(at + len("ENTRY"))
        self._name, at = scanner.name(at, "a computation")
        try:
            if scanner.text.startswith("(", at := scanner.skip(at)):
                self._declared, at = self._read_signature(at + 1)
            return scanner.expect("{", at)
        except ScanError as error:
            line_end = scanner.line_end(self._start)
            if not scanner[Span(self._start, line_end)].rstrip().endswith("{"):
                raise
            problem = self._state.problem_of(error, Span(self._start, line_end))
            self._builder.report(problem.rule, problem.message, problem.span, None, problem.help)
            return line_end

    def _read_signature(self, at: int) -> tuple[ProgramShape, int]:
        scanner = self._scanner
        parameters: list[Shape] = []
        while not scanner.text.startswith(")", at := scanner.skip(at)):
            start = scanner.skip(scanner.expect(",", at)) if parameters else at
            _, at = scanner.name(start, "a parameter")
            shape, at = self._read_shape(at)
            parameters.append(shape)
        result, at = self._read_shape(scanner.expect("->", at + 1))
        return ProgramShape(tuple(parameters), result), at

    def _read_shape(self, at: int) -> tuple[Shape, int]:
        span = self._scanner.shape(at := self._scanner.skip(at))
        if not span:
            raise self._scanner.unexpected("a shape", at)
        return self._state.shape(span), span.end

    def _read_body(self, at: int, closing: int | None = None) -> int:
        """Reads to the closing brace, whose place an anonymous body knows beforehand."""
        text = self._state.text
        line_end = 0
        while True:
            # Trying again within a line would make one long line cost n squared.
            if at >= line_end and not self._builder.has_keyword_name:
                at = self._read_printed_lines(at)
                if text.startswith("\n}", at):
                    return at + 2
            try:
                at = self._scanner.skip(at)
            except ScanError as error:
                at = self._recover(error, error.at)
                continue
            if closing is not None and at >= closing:
                return closing + 1
            if text.startswith("}", at):
                return at + 1
            if at >= len(text) or (at >= line_end and _AT_HEADER.match(text, at)):
                return self._report_unclosed(at)
            if at >= line_end:
                line_end = self._scanner.line_end(at)
            at = self._read_instruction(at)

    def _report_unclosed(self, at: int) -> int:
        end = self._start + len(self._scanner[Span(self._start, at)].rstrip())
        if at < len(self._state.text):
            self._builder.report("syntax", f"{self._name} is not closed", Span(end - 1, end), None, "add } after this")
        elif not self._skipped or self._skipped[-1].end < at:
            message = f"the text is cut off: {self._name} is not closed"
            self._builder.report("cut-off", message, Span(end - 1, end), None, CUT_OFF_HELP)
        return end

    def _read_printed_lines(self, at: int) -> int:
        """The hot loop. Returns the offset of the first instruction that it is not sure of."""
        # Local names are measurably faster here, and so are operators in place of methods.
        state, builder, base = self._state, self._builder, self._start
        text, by_head, by_tail = state.text, state.by_head, state.attributes.by_tail
        scope, instructions = builder.scope, builder.instructions
        new = object.__new__
        match = (_CRLF_LINE if text[at : at + 1] == "\r" else _LF_LINE).match
        while found := match(text, at):
            root, name, head, names, inside, tail = found.groups()
            if name in scope or name in RESERVED_NAMES or (root and builder.root):
                break
            after: tuple[Instruction, ...] = ()
            attributes = by_tail.get(tail) if tail else NO_ATTRIBUTES
            if attributes is None:
                if (attributes := state.attributes.tail(tail)) is None:
                    break
                if "control-predecessors" in attributes:
                    if not (after := self._defined(attributes.control_predecessors)):
                        break
            try:
                shape, opcode = by_head[head]
            except KeyError:
                if (known := state.known_head(head, attributes)) is None:
                    break
                shape, opcode = known
            inst = new(Instruction)  # calling the class would add a tenth to the time of this loop
            if opcode == "parameter":
                if inside not in _SMALL_NUMBERS and not (inside and PARAMETER_NUMBER.fullmatch(inside)):
                    break
                inst.operands = ()
                inst.literal = inside
                builder.parameters.append(inst)
            elif opcode == "constant":
                if names or not _seems_closed(inside):
                    break
                inst.operands = ()
                inst.literal = inside.strip()
            else:
                try:
                    if not names:
                        operands = self._link_operands(inside)
                    elif "," not in names:
                        operands = (scope[names],)
                    else:
                        first, _, second = names.partition(", %")
                        if "," not in second:
                            operands = scope[first], scope[second]
                        else:
                            operands = self._link_operands(f"%{names}")
                except KeyError:
                    operands = self._link_operands(f"%{names}")
                if operands is None:
                    break
                inst.operands = operands
                inst.literal = ""
            start, at = found.start(1), found.end()
            offset = start - base
            inst.name = name
            inst.opcode = opcode
            inst.shape = shape
            inst.attributes = attributes
            inst.start = _OFFSETS[offset] if offset < _SHARED_OFFSETS else offset
            inst.length = at - start
            inst.control_predecessors = after
            scope[name] = inst
            instructions.append(inst)
            if root:
                builder.root = inst
        return at

    def _defined(self, names: Iterable[str]) -> tuple[Instruction, ...]:
        """Returns the instructions above that have these names, or none if one is missing."""
        try:
            return tuple(map(self._builder.scope.__getitem__, names))
        except KeyError:
            return ()

    def _link_operands(self, inside: str) -> tuple[Instruction, ...] | None:
        """Returns any number of operands, which may have shapes and comments. None if any is in doubt."""
        if "[" not in inside:
            names = _BETWEEN_OPERANDS.split(inside) if "/" in inside else inside.replace(", %", ", ").split(", ")
            names[0] = names[0].removeprefix("%")
            if named := self._defined(names):
                return named
        if "\n" in inside:
            return None
        state = self._state
        scope = self._builder.scope
        operands = []
        for shape_text, name, _ in _PRINTED_OPERAND.findall(inside):
            operand = scope.get(name)
            if operand is None:
                return None
            if shape_text:
                written = state.shapes.get(shape_text) or state.known_shape(shape_text)
                if written is not operand.shape and not (
                    written and is_known(written) and same(written, operand.shape) and is_readable_by_xla(written)
                ):
                    return None
            operands.append(operand)
        return tuple(operands)

    def _read_instruction(self, start: int) -> int:
        scanner = self._scanner
        builder = self._builder
        earlier_faults = len(builder.faults)
        try:
            head, spans = self._scan_instruction(start)
            builder.define(builder.build(head.name if head else scanner[spans.opcode], start, spans), head)
        except ScanError as error:
            del builder.faults[earlier_faults:]  # they are of an instruction that will not exist
            return self._recover(error, start)
        return spans.end

    def _scan_instruction(self, start: int) -> tuple[Head | None, InstructionSpans]:
        """Its parts. Where only the form of a value is unfamiliar, that value is lost and the rest is read."""
        try:
            return self._scan_with(self._scanner, start)
        except ScanError as error:
            with suppress(ScanError):
                return self._scan_with(self._state.lenient_scanner, start)
            raise error

    def _scan_with(self, scanner: Scanner, start: int) -> tuple[Head | None, InstructionSpans]:
        if self._builder.is_fragment:
            head, spans = scan_instruction(scanner, start)
        else:
            head = scanner.head(start)
            spans = scanner.body(head.end)
        self._require_boundary(spans.end)
        return head, spans

    def _require_boundary(self, end: int) -> None:
        """Whatever follows on the same line, and any attribute, was meant for this instruction."""
        scanner = self._scanner
        text = scanner.text
        at = scanner.skip(end)
        if at < len(text) and text[at] != "}":
            if scanner.at_attribute(at):
                raise ScanError("expected ',' before this attribute", at)
            if text.find("\n", end, at) < 0:
                try:
                    scanner.head(at)
                except ScanError:
                    raise scanner.unexpected("',' or the next instruction", at) from None

    def _recover(self, error: ScanError, start: int) -> int:
        """Skips to the next instruction, leaving a stand-in so that this one's users stay quiet."""
        text = self._state.text
        builder = self._builder
        resume = _RESUME.search(text, start + 1)
        damaged = Span(start, resume.end() if resume else len(text))
        self._skipped.append(damaged)
        stand_in = None
        if (head := _LIKELY_HEAD.match(text, start)) and head[2].strip(".") and head[2] not in builder.scope:
            span = Span(start, start + len(self._scanner[damaged].rstrip())).shifted(-self._start)
            stand_in = bare_instruction(head[2], UNREADABLE, span)
            builder.define(stand_in)
            if head[1] and not builder.root:
                builder.root = stand_in
        problem = self._state.problem_of(error, damaged)
        builder.report(problem.rule, problem.message, problem.span, stand_in, problem.help)
        return damaged.end
