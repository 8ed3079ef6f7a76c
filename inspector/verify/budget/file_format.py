"""Budget files: limits on what a module may communicate and hold."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from inspector.ir.devices import Mesh
from inspector.ir.errors import HloError
from inspector.ir.formatting import did_you_mean, listed
from inspector.ir.opcodes import COLLECTIVES

FORMAT_VERSION = 1
EVERY_KIND = "all"
KINDS = (EVERY_KIND, *sorted(COLLECTIVES), "send")
MEASURES = {"count": "transfers", "executions": "executions", "bytes": "bytes_sent", "result_bytes": "result_bytes"}

_SIZE = re.compile(r"([0-9]{1,20}(?:\.[0-9]{1,9})?) ?(?:([KMGT])(i?))?B")


class Limit(NamedTuple):
    key: tuple[str, ...]  # as in the file: ("collectives", kind, "axes", axis, measure) and the like
    most: int

    def __str__(self) -> str:
        return ".".join(self.key)

    @property
    def is_size(self) -> bool:
        return self.key[-1] not in ("count", "executions")


class Budget(NamedTuple):
    limits: tuple[Limit, ...]
    mesh: Mesh | None = None


def _keys_within(key: tuple[str, ...]) -> Sequence[str] | None:
    """Empty for a limit, and None where the user chooses the names."""
    match key:
        case ():
            return "collectives", "memory", "donation"
        case ("collectives",):
            return KINDS
        case ("collectives", _):
            return *MEASURES, "axes"
        case ("collectives", _, "axes") | ("memory", "spaces"):
            return None
        case ("collectives", _, "axes", _):
            return tuple(MEASURES)
        case ("memory",):
            return "peak_bytes", "spaces"
        case ("donation",):
            return ("missed_bytes",)
    return ()


def _limit(key: tuple[str, ...], value: Any) -> Limit:
    limit = Limit(key, value)
    if key[:2] == ("memory", "spaces") and not (key[2].isdecimal() and len(key[2]) < 10):
        raise HloError(f"{limit} does not end in the number of a memory space")
    if limit.is_size and isinstance(value, str) and (size := _SIZE.fullmatch(value)):
        return Limit(key, int(float(size[1]) * (1024 if size[3] else 1000) ** " KMGT".index(size[2] or " ")))
    if type(value) is not int or value < 0:
        raise HloError(f"{limit} must be a whole number, 0 or more" + ', or a size such as "1.5 GiB"' * limit.is_size)
    return limit


def _limits(key: tuple[str, ...], value: Any) -> Iterator[Limit]:
    allowed = _keys_within(key)
    if allowed == ():
        yield _limit(key, value)
        return
    if not isinstance(value, dict):
        raise HloError(f"{'.'.join(key)} must be a table" + (f", with the keys {listed(allowed)}" if allowed else ""))
    for name, inner in value.items():
        if allowed and name not in allowed:
            raise HloError(
                f"there is no key {'.'.join((*key, name))};"
                f" {did_you_mean(name, allowed) or f'choose from {listed(allowed, 12)}'}"
            )
        yield from _limits((*key, name), inner)


def read_budget(path: str) -> Budget:
    """Raises `HloError`, whose message names the file."""
    import tomllib

    from inspector.analysis.devices.mesh_axes import parse_mesh

    try:
        with open(path, encoding="utf-8-sig") as file:
            table = tomllib.loads(file.read())
        version, mesh = table.pop("version", FORMAT_VERSION), table.pop("mesh", None)
        if version != FORMAT_VERSION:
            raise HloError(f"its version is {version!r}, and this release reads version {FORMAT_VERSION}")
        budget = Budget(tuple(_limits((), table)), None if mesh is None else parse_mesh(str(mesh)))
        if not budget.limits:
            raise HloError("it sets no limit; `summary --write-budget` starts one")
        return budget
    except OSError as error:
        raise HloError(f"cannot read the budget {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise HloError(f"the budget {path} is not UTF-8 text; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise HloError(f"in the budget {path}, {error}") from None


def budget_text(budget: Budget) -> str:
    import json

    def quoted(text: str) -> str:
        return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")

    lines = ["# Limits for `hlo-inspect verify --budget`. Bytes are for one device.", f"version = {FORMAT_VERSION}"]
    lines += [f"mesh = {quoted(str(budget.mesh))}"] if budget.mesh else []
    table: tuple[str, ...] = ()
    for key, most in budget.limits:
        if key[:-1] != table:
            table = key[:-1]
            lines += [
                "",
                f"[{'.'.join(name if re.fullmatch('[A-Za-z0-9_-]+', name) else quoted(name) for name in table)}]",
            ]
        lines.append(f"{key[-1]} = {most:_}")
    return "\n".join(lines) + "\n"
