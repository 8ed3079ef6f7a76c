"""The functions of the API that give a module."""

import os
from functools import partial

from inspector.api.arguments import as_text, device_count, document_of, document_with, handed_out, warn
from inspector.base.argument_types import checked
from inspector.base.errors import HloError
from inspector.display import shown
from inspector.files.read import contents_of_text, pick_module, require_modules
from inspector.formats.artifacts import LoadedModule
from inspector.index.module_index import ModuleIndex
from inspector.ir.module import Module
from inspector.ir.sharding import Sharding
from inspector.outputs import FilePath
from inspector.partition.partitioner import Partitioned
from inspector.session.extraction import extract_around
from inspector.session.from_jax import module_from_jax
from inspector.session.open import open_for_checking, resolve
from inspector.text import editing
from inspector.verify.context import Options
from inspector.views.topics.partition import partition_report


def _parsed(text: str, wanted: str | None) -> LoadedModule:
    return pick_module(require_modules(contents_of_text(text)), wanted)


@checked
def parse(text: str, *, module: str | int | None = None) -> Module:
    """The module in `text`, valid or not; of several, the one with that name or number, or the largest.

    Raises `HloError` if it is not HLO.
    """
    return handed_out(ModuleIndex(*_parsed(text, as_text(module))))


@checked
def load(
    source: object, *, module: str | int | None = None, stage: str | int | None = None, trace: FilePath | None = None
) -> Module:
    """Returns the module of a file, a dump folder, a profile, HLO text, or JAX's `Lowered` or `Compiled`.

    With `stage="after_optimizations"` a `Lowered` is compiled, and keeps its first stage as a dump folder does.
    `trace` is a profile of this module, or its folder. `cost`, `outline` and `advise` then give measured times too.
    Raises `HloError` if it cannot be read.
    """
    module, stage, trace = as_text(module), as_text(stage), None if trace is None else os.fspath(trace)
    is_text = isinstance(source, str) and ("\n" in source or ("{" in source and not os.path.exists(source)))
    if isinstance(source, str | os.PathLike) and not is_text:
        index = open_for_checking(resolve(os.fsdecode(source), module, stage, trace)).index
        warn(index.module.conversion.notes if index.module.conversion else ())
        return handed_out(index)
    if isinstance(source, str | Module) and stage is not None:
        raise HloError("`stage` chooses among the stages of a dump folder or a Lowered, and this is neither")
    if isinstance(source, Module):
        if trace is None:
            return source
        index = document_of(source).index
        loaded = LoadedModule(index.module, index.artifacts)
    elif isinstance(source, str):
        loaded = _parsed(source, module)
    elif hasattr(source, "as_text"):
        loaded = module_from_jax(source, stage)
    else:
        raise HloError(f"cannot load a {type(source).__name__}; give a path, HLO text, or JAX's Lowered or Compiled")
    if trace is not None:
        from inspector.files.trace import with_trace

        loaded = with_trace(loaded._replace(artifacts=loaded.artifacts._replace(is_pinned=True)), trace)
    return handed_out(ModuleIndex(*loaded))


@checked
def with_sharding(module: Module, instruction: str, sharding: Sharding | None) -> Module:
    """A new module in which the named instruction has that sharding, or none. Raises `HloError` if it does not suit."""
    index = document_of(module).index
    return handed_out(index.after_edit(editing.with_sharding(index.module, instruction, sharding)))


@checked
def extract(module: Module, instruction: str, *, depth: int = 1, strip_metadata: bool = False) -> Module:
    """A small module with that instruction, its operands to `depth`, and parameters in place of the rest."""
    if depth < 0:
        raise HloError(f"a depth cannot be {depth}")
    text, note = extract_around(document_of(module).index, module.find(instruction), depth, strip_metadata)
    warn([note])
    return parse(text)


@checked
def partition_module(module: Module, devices: int | None = None) -> Partitioned:
    """A module with a computation for each device. Raises `HloError` with the reason if it cannot be made."""
    document = document_with(module, options=Options(devices=device_count(devices)))
    return shown(document.partitioned, partial(partition_report, document.partitioned), document)
