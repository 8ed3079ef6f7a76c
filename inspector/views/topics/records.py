"""Any result of the API by its fields, for the items and the selections that no topic's report shows."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import fields, is_dataclass
from enum import Enum
from typing import Any

from inspector.analysis.memory.alias_config import AliasConfig, DonorConfig
from inspector.base.formatting import plural, shortened
from inspector.index.devices.annotations import device_count
from inspector.index.reachability import Reachability
from inspector.ir.module import Computation, Instruction, Module, Site
from inspector.ir.shape import ArrayShape, TupleShape
from inspector.ir.sharding import Sharding
from inspector.program.ops import Op
from inspector.views.report import Fact, Report
from inspector.views.table import BYTES, COUNT, FLOPS, SECONDS, SHARE, TEXT, Cell, Column, Kind, Row, Table, lazily

_UNITS = {"bytes": BYTES, "flops": FLOPS, "seconds": SECONDS, "share": SHARE}  # by a word of the field's name
_FEW = 8  # items of a list that is written out
_ROWS_LOOKED_AT = 20  # to find which columns hold something
_LEAST_ROOM = 12  # for a value that holds others; each level has half the room of the last
_LONGEST_FIELD = 80
_LONGEST_FACT = 400

Shorten = Callable[[str], str]


def fields_of(record: Any) -> dict[str, object]:
    """Returns the fields that say what a record is, by name. Any other value has none."""
    match record:
        case Module():
            sizes = {"instructions": record.instruction_count, "computations": len(record.computations)}
            return {"name": record.name, "devices": device_count(record), **sizes, "entry": record.entry.name}
        case Computation():
            return {"name": record.name, "root": record.root.name, "instructions": record.instructions}
        case Instruction():
            return {name: getattr(record, name) for name in ("name", "opcode", "shape", "operands", "sharding")}
        case ArrayShape() | TupleShape() | Sharding():
            return {"text": str(record)}
        case AliasConfig() | DonorConfig():
            return {"entries": list(record)}
        case Reachability():
            return {"computation": record.computation}
        case tuple() if hasattr(record, "_fields"):
            return dict(zip(record._fields, record))
    return {one.name: getattr(record, one.name) for one in fields(record) if one.repr} if is_dataclass(record) else {}


def _name_of(value: object) -> str | None:
    """Returns the usual name or spelling of a part of a module."""
    if isinstance(value, Site | Sharding | ArrayShape | TupleShape):
        return str(value)
    if isinstance(value, Op):
        return value.inst.name
    return value.name if isinstance(value, Module | Computation | Instruction) else None


def brief(value: object, shorten: Shorten, room: int = _LONGEST_FIELD) -> str:
    """Returns the value much as `repr` does, in about `room` characters. Texts go through `shorten` before any cut."""

    def inner(item: object) -> str:
        return brief(item, shorten, min(room // 2, _LONGEST_FIELD))

    if isinstance(value, Enum):
        return f"{type(value).__name__}.{value.name}"
    if isinstance(value, str):
        return repr(shortened(shorten(value), room))
    if isinstance(value, float):
        return f"{value:.6g}"
    if name := _name_of(value):
        return shortened(name, room)
    if room < _LEAST_ROOM and (isinstance(value, Collection) or fields_of(value)):
        return "…"
    if named := fields_of(value):
        texts = [f"{name}={inner(item)}" for name, item in named.items()]
        if len(", ".join(texts)) > room:
            while texts and len(", ".join(texts)) > room:
                texts.pop()
            texts.append("…")
        return f"{type(value).__name__}({', '.join(texts)})"
    if not isinstance(value, Collection):
        return shortened(repr(value), room)
    if len(value) <= _FEW:
        if isinstance(value, Mapping):
            text = "{" + ", ".join(f"{inner(key)}: {inner(item)}" for key, item in value.items()) + "}"
        else:
            items = ", ".join(map(inner, value))
            text = f"({items}{',' if len(value) == 1 else ''})" if isinstance(value, tuple) else f"[{items}]"
        if len(text) <= room:
            return text
    return f"<{plural(len(value), 'item')}>"


def _kind(name: str, value: object) -> Kind:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return TEXT
    if unit := next((_UNITS[word] for word in name.split("_") if word in _UNITS), None):
        return unit
    return COUNT if isinstance(value, int) else Kind("number", "{:.4g}".format, is_numeric=True)


def _cell(value: object, shorten: Shorten, room: int) -> Cell:
    if value is None or (isinstance(value, tuple | list | Mapping) and not value):
        return ""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value
    if isinstance(value, str):
        return shortened(shorten(value), room)
    return brief(value, shorten, room)


def _table(items: Sequence[object], shorten: Shorten, title: str = "") -> Table:
    def named(item: object) -> dict[str, object]:
        return fields_of(item) or {"value": item}

    kinds: dict[str, Kind] = {}
    for first in map(named, items[:_ROWS_LOOKED_AT]):
        for name, value in first.items():
            if name not in kinds and value is not False and _cell(value, shorten, _LONGEST_FIELD) != "":
                kinds[name] = _kind(name, value)

    def row(item: object) -> Row:
        values = named(item)
        return Row([_cell(values.get(name), shorten, _LONGEST_FIELD) for name in kinds])

    return Table([Column(name, kind) for name, kind in kinds.items()], lazily(items, row), title, is_digest=True)


def records_report(items: Sequence[object], shorten: Shorten) -> Report:
    """Returns a row for each item, and a column for each field."""
    return Report(tables=[_table(items, shorten)._replace(empty="The list is empty.")])


def record_report(record: object, shorten: Shorten) -> Report:
    """Returns a fact for each field that has a value, and a table for each that is a list of records."""
    facts, tables = [], []
    for name, value in (record if isinstance(record, Mapping) else fields_of(record)).items():
        if isinstance(value, list | tuple) and value and not fields_of(value) and fields_of(value[0]):
            tables.append(_table(value, shorten, name))
        elif (cell := _cell(value, shorten, _LONGEST_FACT)) != "":
            facts.append(Fact(name, Column(name, _kind(name, value)).text_of(cell)))
    return Report([type(record).__name__], tables, facts=facts)
