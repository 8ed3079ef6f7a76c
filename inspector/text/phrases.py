"""Phrases to values. Each distinct text goes through the grammar once, and its value is shared."""

import os
import re
from contextlib import suppress
from functools import cache, lru_cache
from itertools import accumulate
from typing import Any

from lark import Lark, Token, UnexpectedInput, UnexpectedToken
from lark.lexer import PatternStr

from inspector.base import limits
from inspector.base.errors import HloError
from inspector.base.formatting import shortened
from inspector.base.lazy_pattern import lazy_pattern
from inspector.ir.attributes import PHRASE_OF
from inspector.ir.shape import Shape
from inspector.ir.sharding import Sharding
from inspector.text.strings import STRING
from inspector.text.transformers import Meaning
from inspector.text.transformers.primitives import Contradiction, PhraseError, require_short_numbers

# Loading a rule's tables takes time, so those that most modules do without have a parser of their own.
_RARE_RULES = frozenset(
    "shardy shardy_meshes shardy_axes shardy_rule origin recovery debugging domain accuracy statistics sparsity"
    " block_scaling typed_literal".split()
)
_USUAL_RULES = {*PHRASE_OF.values(), "array", "layout", "constant", "record", "tuple_sharding", "single_sharding"}
_USUAL_RULES -= {"sharding", "opaque", *_RARE_RULES}
_COMMENT = lazy_pattern(r"/\*[\s\S]*?(?:\*/|\Z)|//[^\r\n]*+")
_STRING_OR_COMMENT = lazy_pattern(rf"({STRING})|{_COMMENT.pattern}")
_STRING = lazy_pattern(STRING)
_DEPTH_CHANGE = dict.fromkeys(b"([{", 1) | dict.fromkeys(b")]}", -1)
_ALL_BUT_BRACKETS = bytes(byte for byte in range(256) if byte not in _DEPTH_CHANGE)
_TUPLE_SHARDING = lazy_pattern(r"\s*+\{\s*+[{}]")
# Most phrases are arrays, and the parser takes five times as long to find these three tokens.
_PRINTED_ARRAY = lazy_pattern(
    r"(?P<WORD>[a-z][a-z0-9]*+)\[(?P<DIMS>[0-9]{1,18}+(?:,[0-9]{1,18}+)*+)?\](?P<LAYOUT>\{[^{}]*+\})?"
)
_LARGEST_SHARED = 1 << 20  # characters; anything longer is a literal, and not worth keeping

_TERMINAL_WORDS = {
    "INT": "an integer",
    "NUMBERS": "an integer",
    "DIMS": "a size",
    "INTS": "a list such as {0,1}",
    "ATOM": "a value",
    "WORD": "a word",
    "NAME": "a name",
    "KEY": "key=",
    "STRING": "a string",
    "ARRAY": "a shape",
    "SINGLE": "a sharding",
    "FLAG": "replicated, maximal or manual",
    "DEVICES": "devices=",
    "FIELD_NAME": "a layout field such as T(8,128)",
    "PADDING": "padding such as 1_1x0_2",
    "LABELS": "labels such as b01f_01io->b01f",
    "ALIASES": "an alias such as {0}: (1, {}, may-alias)",
    "ARRAYS": "a shape",
    "WORDS": "a word",
    "$END": "nothing more",
}


@cache
def _parser(rare: bool) -> Lark:
    folder = os.path.dirname(__file__)  # `pathlib` is slow to import
    with open(os.path.join(folder, "grammar.lark"), encoding="utf-8") as file:
        grammar = file.read()
    # Building the tables takes longer than verifying a small module, so they are kept beside the
    # bytecode. Lark rebuilds them if the grammar or its own version changes, or it cannot write.
    tables = os.path.join(folder, "__pycache__", "rare.tables" if rare else "usual.tables")
    with suppress(OSError):
        os.mkdir(os.path.dirname(tables))
    return Lark(
        grammar,
        parser="lalr",
        start=sorted(_RARE_RULES if rare else _USUAL_RULES),
        transformer=_MEANING,
        g_regex_flags=re.ASCII,
        cache=tables,
    )


def _nested(rule: str, token: Token, part: re.Match[str] | None = None) -> Any:
    """The value of a terminal, or of a part of one, that is itself a phrase."""
    try:
        return parse_phrase(rule, part[0] if part else token.value)
    except PhraseError as error:
        error.offset += (token.start_pos or 0) + (part.start() if part else 0)
        raise


_MEANING = Meaning(_nested)


def _complaint(error: UnexpectedInput, text: str, parser: Lark) -> PhraseError:
    at_end = isinstance(error, UnexpectedToken) and error.token.type == "$END"
    offset = len(text) if at_end else error.pos_in_stream or 0
    names = getattr(error, "accepts", None) or getattr(error, "allowed", None) or ()
    marks = {t.name: f"'{t.pattern.value}'" for t in parser.terminals if isinstance(t.pattern, PatternStr)}
    expected = sorted({word for name in names if (word := _TERMINAL_WORDS.get(name) or marks.get(name))})
    found = "the end" if at_end else f"'{shortened(text[offset : offset + 40].split(chr(10))[0], 20)}'"
    if not expected:
        return PhraseError(f"{found} does not belong here", offset)
    return PhraseError(f"expected {' or '.join(expected[:5])}, but found {found}", offset)


def _require_shallow(text: str) -> None:
    if text.count("(") + text.count("{") > limits.NESTING:
        unquoted = _STRING.sub("", text) if '"' in text or "'" in text else text
        brackets = unquoted.encode(errors="replace").translate(None, _ALL_BUT_BRACKETS)
        if max(accumulate(map(_DEPTH_CHANGE.__getitem__, brackets)), default=0) > limits.NESTING:
            raise Contradiction(f"brackets are nested past the limit of {limits.NESTING}")


def _without_comments(text: str) -> str:
    """`text` with spaces in their place, so that offsets hold."""
    if '"' in text or "'" in text:
        return _STRING_OR_COMMENT.sub(lambda found: found[1] or " " * len(found[0]), text)
    return _COMMENT.sub(lambda found: " " * len(found[0]), text)


def _parse(rule: str, text: str) -> Any:
    if "/" in text and rule != "dictionary":  # in a dictionary's raw braces, `//` is just text
        text = _without_comments(text)
    if rule == "sharding":
        rule = "tuple_sharding" if _TUPLE_SHARDING.match(text) else "single_sharding"
    _require_shallow(text)
    try:
        if rule == "array" and (found := _PRINTED_ARRAY.fullmatch(text)):
            parts = found.groupdict().items()
            return _MEANING.array([Token(kind, part, found.start(kind)) for kind, part in parts if part])
        return _parser(rule in _RARE_RULES).parse(text, start=rule)
    except UnexpectedInput as error:
        require_short_numbers(text)
        raise _complaint(error, text, _parser(rule in _RARE_RULES)) from None
    except PhraseError:
        raise
    except HloError as error:
        raise Contradiction(str(error)) from None


_parse_shared = lru_cache(maxsize=1 << 16)(_parse)


def parse_phrase(rule: str, text: str) -> Any:
    """The value of `text` read as the grammar's `rule`, frozen at every depth. Raises `PhraseError`."""
    return (_parse if len(text) > _LARGEST_SHARED else _parse_shared)(rule, text)


def parse_shape(text: str) -> Shape:
    """The shape that `text` spells, such as `f32[8,128]{1,0}`. Raises `HloError`."""
    text = text.strip()
    shape: Shape = parse_phrase("shape" if text.startswith(("(", "b(", "b ")) else "array", text)
    return shape


def parse_sharding(text: str) -> Sharding:
    """The sharding that `text` spells, such as `{devices=[2,4]<=[8]}`. Raises `HloError`."""
    sharding: Sharding = parse_phrase("sharding", text)
    return sharding
