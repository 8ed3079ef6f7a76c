"""Attribute text to `Attributes`, shared between the instructions that spell them alike."""

import re
import sys
from collections.abc import Hashable, Iterable
from typing import Any

from inspector.base.errors import HloError
from inspector.base.frozen import FrozenDict
from inspector.base.lazy_pattern import lazy_pattern
from inspector.ir.attributes import CALLEE_KEYS, NO_ATTRIBUTES, PHRASE_OF, Attribute, Attributes, Flaw
from inspector.ir.shape import Shape, TupleShape, is_readable_by_xla, unreadable_parts
from inspector.text.legacy_syntax import RETIRED_KEYS
from inspector.text.literals import check_literal_tree
from inspector.text.phrases import parse_phrase
from inspector.text.scanner import WORD, ScanError, Scanner
from inspector.text.strings import unquote
from inspector.text.transformers.primitives import Contradiction, PhraseError

# Metadata as compilers print it. Anything else is handed to the grammar at once, to be checked.
_PRINTED_METADATA = lazy_pattern(
    r'\{(?:op_type="[^"\\]*+" ?)?(?:op_name="(?:[^"\\]++|\\[\\\'"n])*+" ?)?'
    r'(?:source_file="[^"\\]*+" ?)?(?:source_line=[0-9]{1,9} ?)?'
    r"(?:source_end_line=[0-9]{1,9} source_column=[0-9]{1,9} source_end_column=[0-9]{1,9} ?)?"
    r'(?:deduplicated_name="[^"\\]*+" ?)?(?:scheduling_name="[^"\\]*+" ?)?'
    r"(?:stack_frame_id=[0-9]{1,9})?\}"
)
_METADATA_KEY = ", metadata="
_CHAIN_ID = lazy_pattern(r', frontend_attributes=(\{chain_id="([0-9]++)"\})\Z')
_NEXT_KEY = lazy_pattern(r", (?=[a-z_][a-z_-]*+=)")
# The channel and the callee, which are new on nearly every line that has one, and the text after each.
_CHANNEL_AND_CALLEE = lazy_pattern(rf"(?:, channel_id=([1-9][0-9]{{0,17}}+)|)([^%]*+)(?:%({WORD})|)(.*)", re.DOTALL)
_MAX_FORMS = 1 << 10  # each holds a copy of a line, and few are met again in a module of unlike parts
_NAME = lazy_pattern(rf"%?({WORD})")
_ONE_STRING_ENTRY = lazy_pattern(rf'\{{({WORD})="([^"\\]*+)"\}}')
_PLAIN_VALUE = lazy_pattern(rf"%?{WORD}|[0-9]{{1,18}}")


def _shapes_in(phrase: str, value: Any) -> Iterable[Shape]:
    if phrase == "typed_literal":
        return [TupleShape((value[0],))]  # XLA checks even a lone array here
    if phrase == "shape":
        return [value]
    return value if phrase == "shapes" else []


def read_attribute(key: str, text: str) -> Attribute:
    """`metadata` and `backend_config` keep their text as their value; see `metadata.py`."""
    phrase = PHRASE_OF.get(key)
    try:
        if phrase is None:
            return Attribute(key, text, None)
        # Names and counters seldom repeat, and they leave the grammar next to nothing to do.
        if phrase == "name" and (name := _NAME.fullmatch(text)):
            return Attribute(key, text, name[1])
        if phrase == "integer" and text.isdecimal() and len(text) < 19:
            return Attribute(key, text, int(text))
        if phrase == "dictionary" and (entry := _ONE_STRING_ENTRY.fullmatch(text)):
            return Attribute(key, text, FrozenDict({entry[1]: entry[2]}))
        if phrase == "metadata":
            if not _PRINTED_METADATA.fullmatch(text):
                parse_phrase(phrase, text)
            return Attribute(key, text, text)
        if phrase == "opaque":
            if text[0] not in "{\"'":
                raise HloError("expected a string, or text in braces")
            if text[0] != "{":
                unquote(text)
            return Attribute(key, text, text)
        value = parse_phrase(phrase, text)
        if key == "control-predecessors" and not value:
            raise HloError("expected at least one name")
        if not all(map(is_readable_by_xla, _shapes_in(phrase, value))):
            raise Contradiction("a layout does not list each dimension once")
        if atom := next((atom for shape in _shapes_in(phrase, value) for atom in unreadable_parts(shape)), None):
            raise PhraseError(atom.problem, unknown=True)
        if phrase == "typed_literal":
            check_literal_tree(value[1], value[0])
            value = text
        return Attribute(key, text, value)
    except PhraseError as error:
        flaw = Flaw(
            str(error),
            offset=error.offset,
            unknown=error.unknown,
            tolerated=error.tolerated,
            contradictory=isinstance(error, Contradiction),
        )
        return Attribute(key, text, None, flaw)
    except HloError as error:
        return Attribute(key, text, None, Flaw(str(error)))


class AttributeReader:
    def __init__(self) -> None:
        self.by_tail: dict[str, Attributes] = {"": NO_ATTRIBUTES}
        self._by_form: dict[Hashable, tuple[Attributes, int, int]] = {}  # with the positions that `varied` takes
        self._by_metadata: dict[str, Attribute] = {}
        self._by_piece: dict[str, Attribute | None] = {}
        self._by_config: dict[str, Attribute | None] = {}

    def attribute(self, key: str, text: str) -> Attribute:
        piece = f"{key}={text}"
        known = self._by_piece.get(piece)
        if known is None:
            known = self._by_piece[piece] = read_attribute(key, text)
        return known

    def tail(self, tail: str) -> Attributes | None:
        """The attributes in `, key=value, key=value`, or None unless that is all that it holds."""
        # Lines of one form differ only in their channel, callee, chain id and metadata. All but the first are copies.
        before, others, after = self._around_metadata(tail) if _METADATA_KEY in tail else (tail, (), "")
        channel, middle, callee, rest = _CHANNEL_AND_CALLEE.match(before).groups()  # type: ignore[union-attr]  # any text
        form = (not channel, middle, not callee, rest, len(others), after)
        if like := self._by_form.get(form):
            attributes = like[0].varied(channel, callee, like[1], others, like[2])
        elif written := self._split(tail) or self._scan(tail):
            attributes = Attributes(written)
            if (channel or callee or others) and "%" not in rest and tail.count("metadata=") == bool(others):
                self._keep_form(form, attributes, channel, callee, others)
        else:
            return None
        # A fusion's body and a scheduling name are not met again. Predecessors are looked up every time.
        is_unique = "calls" in attributes or "scheduling_name=" in attributes.metadata
        if not is_unique and "control-predecessors" not in attributes:
            self.by_tail[tail] = attributes
        return attributes

    def _around_metadata(self, tail: str) -> tuple[str, tuple[Attribute, ...], str]:
        """Returns the text before printed metadata, the metadata with any chain id next to it, and the text after."""
        before, _, rest = tail.partition(_METADATA_KEY)
        fields, brace, after = rest.partition("}")
        metadata = self._printed_metadata(fields + brace)
        if metadata is None:
            return tail, (), ""
        if "chain_id" in before and (found := _CHAIN_ID.search(before)):
            chain_id = Attribute("frontend_attributes", found[1], FrozenDict(chain_id=found[2]))
            return before[: found.start()], (chain_id, metadata), after
        return before, (metadata,), after

    def _printed_metadata(self, text: str) -> Attribute | None:
        known = self._by_metadata.get(text)
        if known is None and _PRINTED_METADATA.fullmatch(text):
            known = self._by_metadata[text] = Attribute("metadata", text, text)
        return known

    def _keep_form(
        self,
        form: Hashable,
        attributes: Attributes,
        channel: str | None,
        callee: str | None,
        others: tuple[Attribute, ...],
    ) -> None:
        """Does nothing unless the parts that vary are whole values, of attributes that are all in order."""
        written = attributes.written
        if len(attributes) < len(written) or (channel and written[0].text != channel):
            return
        first = written.index(others[0]) if others and others[0] in written else 0
        if written[first : first + len(others)] != others:
            return
        position = 0
        if callee:
            texts = [attribute.text for attribute in written]
            if attributes.callees != (callee,) or f"%{callee}" not in texts:
                return
            position = texts.index(f"%{callee}")
            if written[position].key not in CALLEE_KEYS:
                return
        if len(self._by_form) > _MAX_FORMS:
            self._by_form.clear()
        self._by_form[form] = attributes, position, first

    def _split(self, tail: str) -> list[Attribute] | None:
        """The attributes, split wherever a key seems to start. That is right if every piece stands alone."""
        head, has_config, config = tail.partition(", backend_config=")
        before, *pieces = _NEXT_KEY.split(head)
        if before:
            return None
        by_piece = self._by_piece
        written = []
        for piece in pieces:
            attribute = by_piece.get(piece) or self._piece(piece)
            if attribute is None:
                return None
            written.append(attribute)
        if has_config:
            if config not in self._by_config:
                self._by_config[config] = self._whole("backend_config", config)
            attribute = self._by_config[config]
            if attribute is None:
                return None
            written.append(attribute)
        return written

    def _piece(self, piece: str) -> Attribute | None:
        key, _, text = piece.partition("=")
        key = sys.intern(key)
        if key == "metadata" and (metadata := self._printed_metadata(text)):
            return metadata
        if PHRASE_OF.get(key) == "name" and (name := _NAME.fullmatch(text)):
            return Attribute(key, text, name[1])  # nearly every call has a callee of its own, so it is not kept
        attribute = self._by_piece[piece] = self._whole(key, text)
        return attribute

    def _whole(self, key: str, text: str) -> Attribute | None:
        try:
            whole = _PLAIN_VALUE.fullmatch(text) or Scanner(text).value(key, 0) == len(text)
        except ScanError:
            return None
        return read_attribute(key, text) if whole and not _needs_context(key, text) else None

    def _scan(self, tail: str) -> list[Attribute] | None:
        scanner = Scanner(tail)
        try:
            spans, end = scanner.attributes(0)
        except ScanError:
            return None
        pairs = [(span.key, scanner[span.value]) for span in spans]
        if end < len(tail) or any(_needs_context(*pair) for pair in pairs):
            return None
        return [self.attribute(*pair) for pair in pairs]


def _needs_context(key: str, text: str) -> bool:
    """Retired keys and anonymous computations are for the reader of the whole instruction."""
    return key in RETIRED_KEYS or ("=" in text and PHRASE_OF.get(key) in ("name", "names"))
