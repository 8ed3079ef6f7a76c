"""Names, strings and lists as HLO spells them. Whatever a proto holds stays inside its own token."""

import json
import re
from collections.abc import Callable, Iterable
from functools import lru_cache

from inspector.formats.protos.schema import Message
from inspector.text.instructions import TYPE_NAMES

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]*+")
_UNUSUAL_START = re.compile(r" (?![A-Za-z]|_[^_ ])")
_NOT_OF_A_NAME = re.compile(r"[^A-Za-z0-9_.-]")
_NEEDS_ESCAPE = re.compile(rb"[^ !#-\[\]-~]")  # all but printable ASCII without `"` and `\`
_ESCAPES = {b'"': b'\\"', b"\\": b"\\\\", b"\n": b"\\n"}


def identifier(name: str) -> str:
    if _NAME.fullmatch(name):
        return name
    name = _NOT_OF_A_NAME.sub("_", name)
    return name if name[:1].isalpha() or name.startswith("_") else f"_{name}"


def unreserved(name: str) -> str:
    """A name that an instruction may have, changed as XLA changes one."""
    if name in TYPE_NAMES:
        return f"{name}_"
    return f"a{name[1:]}" if name.startswith("__") and not name.startswith("__xla_") else name


def are_unique_identifiers(names: list[str]) -> bool:
    """Whether none of the names needs a change, which is far quicker to ask of them all at once."""
    distinct = set(names)
    return (
        len(distinct) == len(names)
        and distinct.isdisjoint(TYPE_NAMES)
        and not _NOT_OF_A_NAME.search("".join(names))
        and not _UNUSUAL_START.search(" " + " ".join(names))
    )


def unique_identifiers(names: Iterable[str]) -> list[str]:
    """Some producers leave names empty or repeat them, since XLA itself goes by ids."""
    wanted = [unreserved(identifier(name)) for name in names]
    taken = set(wanted)
    if len(taken) == len(wanted):
        return wanted
    last_suffix: dict[str, int] = {}
    found = []
    for name in wanted:
        free = name
        if name in last_suffix:
            while free in taken:
                last_suffix[name] += 1
                free = f"{name}.{last_suffix[name]}"
            taken.add(free)
        last_suffix.setdefault(name, 0)
        found.append(free)
    return found


def quoted(value: str | bytes) -> str:
    data = value.encode() if isinstance(value, str) else value
    escaped = _NEEDS_ESCAPE.sub(lambda found: _ESCAPES.get(found[0]) or b"\\%03o" % found[0][0], data)
    return f'"{escaped.decode()}"'


def config(data: bytes) -> str:
    """A JSON object is written as it is, and all else as a string."""
    if data.startswith(b"{") and data.isascii() and data.decode().isprintable():
        try:
            json.loads(data)
        except (ValueError, RecursionError):
            return quoted(data)
        return data.decode()
    return quoted(data)


def spelled_once(spell: Callable[[Message], str]) -> Callable[[Message], str]:
    """Returns `spell` with a memory of recent messages, for those that a module repeats."""

    @lru_cache(maxsize=1000)
    def of_encoded(kind: Message, data: bytes) -> str:
        return spell(kind.FromString(data))

    return lambda message: of_encoded(message.__class__, message.SerializeToString())


def numbers(values: Iterable[object], separator: str = ",") -> str:
    return separator.join(map(str, values))


def braces(values: Iterable[object]) -> str:
    return f"{{{numbers(values)}}}"


def iota(dimensions: Iterable[int], permutation: Iterable[int]) -> str:
    sizes = list(dimensions)
    if len(sizes) == 1:
        return f"[{sizes[0]}]"
    return f"[{numbers(sizes)}]T({numbers(list(permutation) or range(len(sizes)))})"
