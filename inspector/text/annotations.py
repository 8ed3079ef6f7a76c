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


def backend_config_text(instruction: Instruction) -> str:
    text: str = instruction.attributes.get("backend_config", "")
    return unquote(text) if text[:1] in ("'", '"') else text


def backend_config(instruction: Instruction) -> dict[str, Any]:
    """Empty unless the config is a JSON object."""
    try:
        config = json.loads(backend_config_text(instruction))
    except (ValueError, RecursionError):
        return {}
    return config if isinstance(config, dict) else {}
