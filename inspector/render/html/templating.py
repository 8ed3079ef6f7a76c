"""What the formats share: their templates, and going on past a part that fails."""

from collections.abc import Callable, Sequence
from types import CodeType
from typing import Any, NamedTuple, TypeVar

from jinja2 import BytecodeCache, Environment, PackageLoader, StrictUndefined
from jinja2.bccache import Bucket

from inspector import __version__
from inspector.base.errors import HloError
from inspector.base.formatting import plural, sentence
from inspector.render.html.contents import HINTS
from inspector.render.html.headline import footnotes
from inspector.render.html.tables import page_table

Result = TypeVar("Result")


class Failure(NamedTuple):
    reason: str


class Attempts:
    def __init__(self) -> None:
        self.internal_errors: list[str] = []  # for the user to hear of, since no module should cause one

    def run(self, subject: str, work: Callable[[], Result]) -> Result | Failure:
        try:
            return work()
        except HloError as error:
            return Failure(sentence(str(error)))
        except Exception as error:
            reason = f"internal error: {type(error).__name__}: {error}"
            self.internal_errors.append(f'the report lacks "{subject}": {reason}')
            return Failure(sentence(reason))


class Rendered(NamedTuple):
    text: str
    notes: Sequence[str]  # about internal errors
    python_files: Sequence[str] = ()  # that it quotes, which its author should know before sending it


class _Compiled(BytecodeCache):
    """A process that writes several reports, as a notebook does, compiles each template once."""

    def __init__(self) -> None:
        self._code: dict[tuple[str, object], CodeType | None] = {}

    def load_bytecode(self, bucket: Bucket) -> None:
        bucket.code = self._code.get((bucket.checksum, bucket.environment.autoescape))

    def dump_bytecode(self, bucket: Bucket) -> None:
        self._code[bucket.checksum, bucket.environment.autoescape] = bucket.code


_COMPILED = _Compiled()


def _capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def environment(autoescape: bool, finalize: Callable[[Any], Any]) -> Environment:
    """Every value that a template prints goes through `finalize`."""
    templates = Environment(
        loader=PackageLoader("inspector.render.html"),
        bytecode_cache=_COMPILED,
        autoescape=autoescape,
        finalize=finalize,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.globals.update(
        version=__version__, hints=HINTS, footnotes=footnotes, page_table=page_table, plural=plural
    )
    templates.filters.update(capitalised=_capitalised, sentence=sentence)
    templates.tests["failure"] = lambda value: isinstance(value, Failure)
    return templates
