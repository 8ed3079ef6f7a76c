"""The content of `metadata` and `backend_config`, which stay text until somebody asks."""

import json
from typing import Any

from inspector.ir.module import Frame, Instruction, Module
from inspector.text.phrases import parse_phrase
from inspector.text.strings import unquote


def metadata(instruction: Instruction) -> dict[str, Any]:
    text = instruction.attributes.get("metadata")
    return parse_phrase("metadata", text) if text else {}


def python_stack(module: Module, instruction: Instruction) -> list[Frame]:
    """The lines of the user's program that the instruction came from, innermost first."""
    fields = metadata(instruction)
    if stack := module.tables.stack(fields.get("stack_frame_id", 0)):
        return stack
    return [Frame(fields["source_file"], fields.get("source_line", 0))] if fields.get("source_file") else []


def source_line(module: Module, instruction: Instruction) -> Frame | None:
    return next(iter(python_stack(module, instruction)), None)


def _config_value(written: str) -> Any:
    """What it holds if that is JSON, and otherwise its text."""
    text = unquote(written) if written[:1] in ("'", '"') else written
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def config_text(written: str, indent: int | None = None) -> str:
    """A `backend_config` in one spelling, whatever its quoting, spaces and order of keys."""
    value = _config_value(written)
    return value if isinstance(value, str) else json.dumps(value, indent=indent, sort_keys=indent is None)


def backend_config(instruction: Instruction) -> dict[str, Any]:
    """Empty unless the config is a JSON object."""
    config = _config_value(instruction.attributes.get("backend_config", ""))
    return config if isinstance(config, dict) else {}
