"""Classes for XLA's messages, built from `schema.txt` when first needed."""

import re
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, TypeAlias

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import DescriptorProto, FieldDescriptorProto, FileDescriptorProto
from google.protobuf.message import DecodeError

from inspector.base.errors import InputError

Message: TypeAlias = Any  # its fields are known only at run time

DAMAGED = "the proto is cut off, damaged or nested too deeply"
_DECLARATION = re.compile(r"^(message|enum) ([\w.]+):\n((?: .*\n)*)", re.MULTILINE)
_SCALARS = ("bool", "bytes", "double", "float", "int32", "int64", "string", "uint32", "uint64")


def _flat(name: str) -> str:
    return name.replace(".", "_")


def _add_field(message: DescriptorProto, number: int, name: str, kind: str, enums: set[str]) -> None:
    field = message.field.add(name=name, number=number, label=FieldDescriptorProto.LABEL_OPTIONAL)
    if "->" in kind:  # a list of entries is written as a map is, and keeps their order
        entry = message.nested_type.add(name=f"Entry{number}")
        key, value = kind.split("->")
        _add_field(entry, 1, "key", key, enums)
        _add_field(entry, 2, "value", value, enums)
        kind = f"{entry.name}*"
    if kind.endswith("*"):
        field.label = FieldDescriptorProto.LABEL_REPEATED
    elif kind.endswith("?"):
        field.oneof_index = len(message.oneof_decl)
        message.oneof_decl.add(name=f"has_{name}")
    kind = kind.rstrip("*?")
    if kind in _SCALARS:
        field.type = getattr(FieldDescriptorProto, f"TYPE_{kind.upper()}")
    elif kind in enums:
        field.type = FieldDescriptorProto.TYPE_ENUM
        field.type_name = f"{_flat(kind)}.Value"
    else:
        field.type = FieldDescriptorProto.TYPE_MESSAGE
        field.type_name = _flat(kind)


@cache
def _pool() -> descriptor_pool.DescriptorPool:
    declarations = _DECLARATION.findall(Path(__file__).with_suffix(".txt").read_text())
    enums = {name for keyword, name, _ in declarations if keyword == "enum"}
    file = FileDescriptorProto(name="xla.proto", syntax="proto3")
    for keyword, name, body in declarations:
        message = file.message_type.add(name=_flat(name))
        items = [item.split() for item in body.split(",")]
        if keyword == "enum":  # each is inside a message of its own, since several share the names of values
            values = message.enum_type.add(name="Value").value
            for number, word in items:
                values.add(name=word, number=int(number))
        else:
            for number, word, kind in items:
                _add_field(message, int(number), word, kind, enums)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool


@cache
def message_class(name: str) -> Any:
    return message_factory.GetMessageClass(_pool().FindMessageTypeByName(_flat(name)))


def decoded(name: str, data: bytes) -> Message:
    """Raises `InputError`."""
    try:
        return message_class(name).FromString(data)
    except DecodeError:
        raise InputError(DAMAGED) from None


def enum_word(message: Message, field: str, number: int | None = None) -> str:
    """The name of the field's value, or of `number` if the field is repeated. A newer value keeps its number."""
    if number is None:
        number = getattr(message, field)
    return _enum_word(message.DESCRIPTOR, field, number)


@lru_cache(maxsize=1000)
def _enum_word(message: Any, field: str, number: int) -> str:
    value = message.fields_by_name[field].enum_type.values_by_number.get(number)
    return str(value.name) if value else f"UNKNOWN_{abs(number)}"
