"""The second try at attributes that the scanner could not split: a value of a form that is newer than this release."""

import re

from inspector.ir.attributes import CALLEE_KEYS
from inspector.text.scanner import WORD, ScanError, Scanner

_VALUE_END = re.compile(rf"[ \t]*+(?:,\s*+{WORD}=|[\r\n]|//|\Z)")
_TOKEN = re.compile(r"[ \t]*+(?:([(\[{])|([\"'])|<[^<>\n]*+>|[-+*/:#@~?|<=>,]|[\w.%]++)", re.ASCII)
# These mark a mistake or a shortened line: `...`, the next instruction, a doubled or trailing comma.
_DAMAGE = re.compile(r"\.\.\.|\s=|=\s|,\s*+(?:,|\Z)|\A,")


class LenientScanner(Scanner):
    """A value runs to the next `, key=` or the end of its line, so long as its brackets and strings are closed."""

    def attribute_value(self, key: str, at: int) -> int:
        try:
            end = self.value(key, at)
        except ScanError:
            end = at
        # No grammar reads these two, so what followed them would pass unnoticed.
        is_unparsed = key == "backend_config" or key in CALLEE_KEYS
        if end > at and is_unparsed and self.text[at] in "{\"'":
            return end
        if end > at and _VALUE_END.match(self.text, end):
            return end
        while not _VALUE_END.match(self.text, end):
            end = self._token_end(end)
        value = self.text[at:end]
        if not value or "\n" in value or _DAMAGE.search(value):
            raise self.unexpected(f"the value of {key}", at)
        return end

    def _token_end(self, at: int) -> int:
        token = _TOKEN.match(self.text, at)
        if not token or self.at_attribute(self.skip(at)):  # a known key that lacks its comma
            raise self.unexpected("',' or the end of the line", at)
        if token[1]:
            return self.bracketed(token.start(1))
        return self.string(token.start(2)) if token[2] else token.end()
