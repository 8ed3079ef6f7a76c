"""Splits text into the parts of an instruction. It knows brackets, strings and comments, not meaning."""

import re
from typing import NamedTuple

from inspector.base import limits
from inspector.base.formatting import shortened
from inspector.base.lazy_pattern import lazy_pattern
from inspector.ir.attributes import CALLEE_KEYS, PHRASE_OF
from inspector.ir.source import Span
from inspector.text.strings import STRING

WORD = r"[A-Za-z_][A-Za-z0-9_.-]*+"

_SPACE = lazy_pattern(r"(?:[ \t\r\n]++|//[^\r\n]*+)*+")
_WORD = lazy_pattern(WORD)
_NAME = lazy_pattern(rf"%({WORD})|({WORD})(?!=):?")
_KEY = lazy_pattern(rf"({WORD})=")
_STRING = lazy_pattern(STRING)
_ATOM = lazy_pattern(r"[-+\w.%?>@:]++", re.ASCII)
_TYPE = lazy_pattern(r"[a-z]\w*+[ \t]*+(?=\[)", re.ASCII)
_LAYOUT = lazy_pattern(r"\s*+(?=\{\s*+[-0-9:])|(?<=\[\])(?=\{\})|sparse(?=\{)")
_BUFFER = lazy_pattern(r"b\s*+(?=\(\s*+[a-z]\w*+\[)")
_TUPLE_PATH = lazy_pattern(r"(?:\s*+#\s*+[0-9]{1,18}+)++")
_MESH = lazy_pattern(r"(?:maximal_)?mesh\s*+(?=\[)")
_VALUE_LINK = lazy_pattern(r"\s*+<=\s*+(?=\[)|\s*+T\s*+(?=\()|\s*+,\s*+device_ids=\s*+(?=\()")

# A new instruction inside a bracket means that the bracket was left open.
_NEXT_INSTRUCTION = rf"\n[ \t]*+(?:ROOT[ \t]++)?%?{WORD}[ \t]++=[ \t]"
_IN_BRACKETS = lazy_pattern(rf"[()\[\]{{}}\"']|/[*/]|{_NEXT_INSTRUCTION}")
_IN_BODY = lazy_pattern(r"[()\[\]{}\"']|/[*/]|=\s*+\{(?<=backend_config=\{)")
# Plain text and index comments, in up to two levels of brackets. A header has thousands, which one match steps over.
_PLAIN = r"""[^()\[\]{}"'/\n]*+"""
_ONE_DEEP = rf"{_PLAIN}(?:(?:\({_PLAIN}\)|\[{_PLAIN}\]|\{{{_PLAIN}\}}){_PLAIN})*+"
_PLAIN_RUN = lazy_pattern(
    rf"{_PLAIN}(?:(?:\({_ONE_DEEP}\)|\[{_PLAIN}\]|\{{{_ONE_DEEP}\}}|/\*index=[0-9]++\*/){_PLAIN})*+"
)
_IN_RAW = lazy_pattern(r"""(?:[^{}"]++|"(?:[^"\\]++|\\[\s\S])*+")*+""")
_CLOSER = {"(": ")", "[": "]", "{": "}"}


class ScanError(Exception):
    def __init__(self, message: str, at: int, help: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.at = at
        self.help = help


class AttributeSpans(NamedTuple):
    key: str
    start: int
    value: Span


class OperandSpans(NamedTuple):
    span: Span
    shape: Span | None
    name: str = ""  # empty for a nested instruction, and for a shape that stands alone
    path: tuple[int, ...] = ()  # `%t#1#0`
    nested: "InstructionSpans | None" = None


class InstructionSpans(NamedTuple):
    """`shape opcode(operands), attributes`."""

    shape: Span | None
    opcode: Span
    operands: list[OperandSpans]
    inside: Span  # all that the parentheses hold
    attributes: list[AttributeSpans]
    end: int


class Head(NamedTuple):
    """`ROOT name =`."""

    is_root: bool
    name: str
    span: Span
    end: int


class Scanner:
    def __init__(self, text: str) -> None:
        self.text = text
        # What has once run off the end is not searched for again, or damage would cost n squared.
        self._unclosed_comment = self._unclosed_raw = len(text)

    def __getitem__(self, span: Span) -> str:
        return self.text[span.start : span.end]

    def skip(self, at: int) -> int:
        """The offset past any space and comments."""
        text = self.text
        while True:
            at = _SPACE.match(text, at).end()  # type: ignore[union-attr]  # matches the empty string
            if not text.startswith("/*", at):
                return at
            close = text.find("*/", at + 2) if at < self._unclosed_comment else -1
            if close < 0:
                self._unclosed_comment = min(at, self._unclosed_comment)
                raise ScanError("this comment is never closed", at, "close it with */")
            at = close + 2

    def line_end(self, at: int) -> int:
        """Where the line that holds `at` ends."""
        end = self.text.find("\n", at)
        return end if end >= 0 else len(self.text)

    def unexpected(self, expected: str, at: int) -> ScanError:
        if at >= len(self.text):
            return ScanError(f"expected {expected}, but the text ends", at)
        found = self.text[at : at + 40].split()[:1] or [self.text[at]]
        help = "" if self.text[at].isascii() else f"U+{ord(self.text[at]):04X} is not a character of HLO"
        return ScanError(f"expected {expected}, but found '{shortened(found[0], 24)}'", at, help)

    def expect(self, mark: str, at: int) -> int:
        at = self.skip(at)
        if not self.text.startswith(mark, at):
            raise self.unexpected(f"'{mark}'", at)
        return at + len(mark)

    def keyword(self, word: str, at: int) -> bool:
        found = _WORD.match(self.text, at)
        return found is not None and found[0] == word

    def at_attribute(self, at: int) -> bool:
        key = _KEY.match(self.text, at)
        return key is not None and key[1] in PHRASE_OF

    def name(self, at: int, of: str) -> tuple[str, int]:
        found = _NAME.match(self.text, at)
        if not found:
            error = self.unexpected(f"the name of {of}", at)
            if _KEY.match(self.text, at):
                error.help = "put a comma before an attribute, and a space between a name and its ="
            raise error
        return found[1] or found[2], found.end()

    def string(self, at: int) -> int:
        found = _STRING.match(self.text, at)
        if not found:
            raise ScanError("this string is never closed", at)
        return found.end()

    def bracketed(self, at: int, holds_instructions: bool = False) -> int:
        """The offset past the bracket that closes the one at `at`."""
        text = self.text
        opened = [at]
        search = (_IN_BODY if holds_instructions else _IN_BRACKETS).search
        at += 1
        while opened:
            if not holds_instructions and len(opened) + 2 <= limits.NESTING:
                at = _PLAIN_RUN.match(text, at).end()  # type: ignore[union-attr]  # as in skip
            found = search(text, at)
            if not found or found[0][0] == "\n":
                where = opened[-1] if found else len(text)
                raise ScanError(f"the '{text[opened[-1]]}' is never closed", where)
            mark, at = found[0], found.end()
            if mark in _CLOSER:
                opened.append(at - 1)
                if len(opened) > limits.NESTING:
                    raise ScanError(f"brackets are nested past the limit of {limits.NESTING}", at - 1)
            elif mark in ")]}":
                if mark != _CLOSER[text[opened[-1]]]:
                    raise ScanError(f"the '{text[opened[-1]]}' is closed by '{mark}'", opened[-1])
                opened.pop()
            elif mark in "\"'":
                at = self.string(at - 1)
            else:
                at = self.raw(at - 1) if mark[0] == "=" else self.skip(at - 2)
        return at

    def raw(self, start: int) -> int:
        """The offset past raw braces, in which only braces and double-quoted strings count."""
        text = self.text
        at = start
        depth = 0
        end = len(text) if start < self._unclosed_raw else self.line_end(start)
        while at < end and text[at] in "{}":
            depth += 1 if text[at] == "{" else -1
            if not depth:
                return at + 1
            at = _IN_RAW.match(text, at + 1, end).end()  # type: ignore[union-attr]  # as in skip
        self._unclosed_raw = min(start, self._unclosed_raw)
        on_last_line = end == len(text) and text.find("\n", start, len(text.rstrip())) < 0
        raise ScanError("the '{' is never closed", len(text) if on_last_line else start)

    def shape(self, at: int) -> Span | None:
        """The shape at `at`, if one starts there."""
        text = self.text
        if text.startswith("(", at):
            return Span(at, self.bracketed(at))
        if buffer := _BUFFER.match(text, at):
            return Span(at, self.bracketed(buffer.end()))
        element = _TYPE.match(text, at)
        if not element:
            return None
        end = self.bracketed(element.end())
        layout = _LAYOUT.match(text, end)
        return Span(at, self.bracketed(layout.end()) if layout else end)

    def value(self, key: str, at: int) -> int:
        """The offset past the value of the attribute `key`."""
        text = self.text
        if text.startswith("{", at):
            if key in ("backend_config", "frontend_attributes"):
                return self.raw(at)
            return self.bracketed(at, holds_instructions=key in CALLEE_KEYS)
        if text.startswith(("'", '"'), at):
            return self.string(at)
        mesh = _MESH.match(text, at)
        if mesh or text.startswith("[", at):
            end = self.bracketed(mesh.end() if mesh else at)
            while link := _VALUE_LINK.match(text, end):
                end = self.bracketed(link.end())
            axes = self.skip(end)
            return self.bracketed(axes) if mesh and text.startswith("{", axes) else end
        if shape := self.shape(at):
            if key != "literal" or text[at] == "(":
                return shape.end
            return self.value("", self.skip(shape.end))
        atom = _ATOM.match(text, at)
        if not atom:
            raise self.unexpected(f"the value of {key or 'the literal'}", at)
        return self.bracketed(atom.end()) if text.startswith("(", atom.end()) else atom.end()

    def attribute_value(self, key: str, at: int) -> int:
        """As `value`, for a whole value and not a part of one."""
        return self.value(key, at)

    def attributes(self, end: int) -> tuple[list[AttributeSpans], int]:
        """Any number of `, key=value` after `end`, and where the last one ends."""
        spans = []
        while self.text.startswith(",", comma := self.skip(end)):
            start = self.skip(comma + 1)
            key = _KEY.match(self.text, start)
            if not key:
                error = self.unexpected("an attribute, as key=value", start)
                if start < len(self.text):
                    error.at = comma
                error.help = error.help or "no space may come before the =, and no comma after the last attribute"
                raise error
            at = self.skip(key.end())
            end = self.attribute_value(key[1], at)
            spans.append(AttributeSpans(key[1], start, Span(at, end)))
        return spans, end

    def head(self, at: int) -> Head:
        is_root = self.keyword("ROOT", at)
        start = self.skip(at + len("ROOT")) if is_root else at
        name, end = self.name(start, "an instruction")
        return Head(is_root=is_root, name=name, span=Span(start, end), end=self.expect("=", end))

    def body(self, at: int) -> InstructionSpans:
        """All of an instruction that follows its `=`."""
        at = self.skip(at)
        call = self._call(self.shape(at), at, depth=0)
        attributes, end = self.attributes(call.end)
        return call._replace(attributes=attributes, end=end)

    def _call(self, shape: Span | None, at: int, depth: int) -> InstructionSpans:
        at = self.skip(shape.end) if shape else at
        opcode = _WORD.match(self.text, at)
        if not opcode:
            raise self.unexpected("an opcode" if shape else "a shape or an opcode", at)
        start = self.expect("(", opcode.end())
        if opcode[0] in ("constant", "parameter"):
            operands: list[OperandSpans] = []
            end = self.bracketed(start - 1)
        else:
            operands, end = self._operands(start, depth)
        return InstructionSpans(
            shape=shape,
            opcode=Span(*opcode.span()),
            operands=operands,
            inside=Span(start, end - 1),
            attributes=[],
            end=end,
        )

    def _operands(self, at: int, depth: int) -> tuple[list[OperandSpans], int]:
        if depth > limits.NESTING:
            raise ScanError(f"operands are nested past the limit of {limits.NESTING}", at)
        operands: list[OperandSpans] = []
        while not self.text.startswith(")", at := self.skip(at)):
            operands.append(self._operand(at, depth))
            at = self.skip(operands[-1].span.end)
            if self.text.startswith(",", at):
                at += 1
            elif not self.text.startswith(")", at):
                raise self.unexpected("',' or ')'", at)
        return operands, at + 1

    def _operand(self, start: int, depth: int) -> OperandSpans:
        shape = self.shape(start)
        at = self.skip(shape.end) if shape else start
        if shape and self.text.startswith((",", ")"), at):
            return OperandSpans(shape, shape)
        if _KEY.match(self.text, at):
            raise ScanError("the operands' '(' is never closed", at, "put ) before the attributes")
        name, end = self.name(at, "an operand")
        if self.text[at] != "%" and self.text.startswith("(", self.skip(end)):
            nested = self._call(shape, at, depth + 1)
            return OperandSpans(Span(start, nested.end), None, nested=nested)
        if path := _TUPLE_PATH.match(self.text, end):
            indices = tuple(map(int, path[0].split("#")[1:]))
            return OperandSpans(Span(start, path.end()), shape, name=name, path=indices)
        return OperandSpans(Span(start, end), shape, name)


_VALUE_END = lazy_pattern(rf"[ \t]*+(?:,\s*+{WORD}=|[\r\n]|//|\Z)")
_TOKEN = lazy_pattern(
    r"[ \t]*+(?:(?P<bracket>[(\[{])|(?P<quote>[\"'])|(?P<angled><[^<>\n]*+>)|[-+*/:#@~?|<=>,]|[\w.%]++)", re.ASCII
)
# Outside brackets and strings these mark a mistake: the next instruction, or a doubled or trailing comma.
_MISTAKE = lazy_pattern(r"\s=|=\s|,\s*+(?:,|\Z)|\A,")


class LenientScanner(Scanner):
    """A value runs to the next `, key=` or the end of its line, so long as its brackets and strings are closed."""

    def attribute_value(self, key: str, at: int) -> int:
        try:
            end = self.value(key, at)
        except ScanError:
            end = at
        if end > at and _VALUE_END.match(self.text, end):
            return end
        # The reader takes an opaque value or an anonymous body on trust, so it would miss a mistake after one.
        is_trusted = key == "backend_config" or key in CALLEE_KEYS
        if end > at and is_trusted and self.text[at] in "{\"'":
            return end
        outline = ["value"] if end > at else []
        while not _VALUE_END.match(self.text, end):
            token, end = self._token(end)
            outline.append(token)
        value = self.text[at:end]
        if not value or "\n" in value or "..." in value or _MISTAKE.search("".join(outline)):
            raise self.unexpected(f"the value of {key}", at)
        return end

    def _token(self, at: int) -> tuple[str, int]:
        """Its text and its end. Of brackets and strings, the text is only the opening mark."""
        token = _TOKEN.match(self.text, at)
        if not token or self.at_attribute(self.skip(at)):  # a known key that lacks its comma
            raise self.unexpected("',' or the end of the line", at)
        if token["bracket"]:
            return token[0], self.bracketed(token.start("bracket"))
        if token["quote"]:
            return token[0], self.string(token.start("quote"))
        return "<" if token["angled"] else token[0], token.end()
