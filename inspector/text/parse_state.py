"""What the readers of one text share: the scanner, the caches, and the module read so far."""

import re
import sys

from inspector.base import limits
from inspector.base.errors import LimitError
from inspector.base.lazy_pattern import lazy_pattern
from inspector.inference import Setting
from inspector.inference.transfers import DERIVED_SHAPE
from inspector.ir.attributes import COMMON_KEYS, Attributes
from inspector.ir.module import Computation, ParseProblem
from inspector.ir.opcodes import OPCODES
from inspector.ir.shape import ProgramShape, Shape
from inspector.ir.source import Span
from inspector.text.attribute_reader import AttributeReader
from inspector.text.legacy_syntax import OPCODES_TO_MODERNISE
from inspector.text.phrases import parse_shape
from inspector.text.scanner import AttributeSpans, LenientScanner, ScanError, Scanner
from inspector.text.transformers.primitives import PhraseError

_ELLIPSIS = lazy_pattern(r"(?<!\{)\.\.\.(?!\})|…")
_SHAPE_START = lazy_pattern(r"b?\(|[a-z]\w*+\[", re.ASCII)
_OPCODE = lazy_pattern(r"[a-z][a-z0-9-]*+")
CUT_OFF_HELP = "copy the whole dump; XLA_FLAGS=--xla_dump_to=DIR writes it to a file, uncut"


class ParseState:
    def __init__(self, text: str) -> None:
        self.text = text
        self.scanner = Scanner(text)
        self.lenient_scanner = LenientScanner(text)
        self.attributes = AttributeReader()
        self.shapes: dict[str, Shape] = {}
        self._signatures: dict[tuple[str, ...], ProgramShape] = {}
        self._syntax_errors = 0
        self.start_module()

    def start_module(self) -> None:
        self.starts: dict[Computation, int] = {}
        self.by_name: dict[str, Computation] = {}
        self.setting = Setting(self.by_name)
        self.retired_seen: set[str] = set()
        self.is_from_2017 = False
        self.by_head: dict[str, tuple[Shape, str]] = {}  # see `known_head`

    def add(self, computation: Computation, start: int) -> None:
        self.starts[computation] = start
        self.by_name.setdefault(computation.name, computation)

    def known_shape(self, text: str) -> Shape | None:
        """None if `text` is no shape."""
        # The grammar takes more than the scanner does, for a type's name and in a layout that it cannot read.
        if not _SHAPE_START.match(text) or '"' in text or "'" in text:
            return None
        try:
            shape = self.shapes[text] = self.shapes.get(text) or parse_shape(text)
        except PhraseError:
            return None
        return shape

    def known_head(self, head: str, attributes: Attributes) -> tuple[Shape, str] | None:
        """The parts of `shape opcode`. None if it is not that, or if the instruction may not mean just what it says."""
        shape_text, _, opcode = head.rpartition(" ")
        if opcode in DERIVED_SHAPE or opcode in OPCODES_TO_MODERNISE or (opcode == "dot" and self.is_from_2017):
            return None
        shape = self.shapes.get(shape_text) or self.known_shape(shape_text)
        if shape is None or "\n" in shape_text or not _OPCODE.fullmatch(opcode):
            return None
        parts = shape, sys.intern(opcode)
        row = OPCODES.get(opcode)
        if row and row.wraps and row.step != "start":  # these used to repeat the attributes of their start
            return parts if all(attribute.key in COMMON_KEYS for attribute in attributes.written) else None
        self.by_head[head] = parts
        return parts

    def known_signature(self, texts: tuple[str, ...]) -> ProgramShape | None:
        """From the texts of the parameters and then the result. None if one is no shape."""
        signature = self._signatures.get(texts)
        if signature is None:
            shapes = tuple(filter(None, [self.shapes.get(text) or self.known_shape(text) for text in texts]))
            if len(shapes) < len(texts):
                return None
            signature = self._signatures[texts] = ProgramShape(shapes[:-1], shapes[-1])
        return signature

    def shape(self, span: Span) -> Shape:
        text = self.scanner[span]
        try:
            shape = self.shapes[text] = self.shapes.get(text) or parse_shape(text)
        except PhraseError as error:
            raise ScanError(f"in this shape, {error}", span.start + error.offset) from None
        return shape

    def plain_attributes(self, attribute_spans: list[AttributeSpans]) -> Attributes:
        """The attributes of a module or a computation."""
        return Attributes(self.attributes.attribute(span.key, self.scanner[span.value]) for span in attribute_spans)

    def problem_of(self, error: ScanError, damaged: Span) -> ParseProblem:
        """The diagnostic for text that was skipped, at its place in the whole text."""
        self._syntax_errors += 1
        if self._syntax_errors > limits.SYNTAX_ERRORS:
            raise LimitError(f"more than {limits.SYNTAX_ERRORS:,} syntax errors; is this HLO text?")
        skipped = self.scanner[damaged].rstrip()
        last = damaged.start + max(0, len(skipped) - 1)
        if error.at >= len(self.text) and damaged.end >= len(self.text):
            return ParseProblem(
                "cut-off", f"the text is cut off: {error.message}", Span(last, last + 1), help=CUT_OFF_HELP
            )
        if dots := _ELLIPSIS.search(re.sub(r'"[^"\n]*+"', lambda found: " " * len(found[0]), skipped)):
            span = Span(*dots.span()).shifted(damaged.start)
            return ParseProblem("cut-off", f"the text was shortened with {dots[0]} here", span, help=CUT_OFF_HELP)
        at = min(error.at, last)
        return ParseProblem("syntax", error.message, Span(at, at + 1), help=error.help)
