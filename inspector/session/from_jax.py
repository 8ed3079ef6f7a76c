"""Modules from JAX's `Lowered` and `Compiled`, which are told by their methods so that JAX is never imported."""

from dataclasses import replace
from typing import Any

from inspector.ir.devices import Mesh
from inspector.ir.module import Module
from inspector.loading.read import parse_text, pick_module


def _mesh_of(compiled: Any) -> Mesh | None:
    """Compiling drops the names of the axes from the text, but JAX's object still has them."""
    waiting = [getattr(compiled, "input_shardings", ()), getattr(compiled, "output_shardings", ())]
    for one in waiting:
        if sizes := getattr(getattr(one, "mesh", None), "shape", None):
            return Mesh.of((str(name), size) for name, size in sizes.items())
        if isinstance(one, dict):
            waiting += one.values()
        elif isinstance(one, list | tuple):
            waiting += one
    return None


def _text_of(staged: Any) -> str:
    if not hasattr(staged, "compile"):
        return str(staged.as_text() or "")
    try:
        return str(staged.as_text("hlo", debug_info=True))
    except TypeError:  # an older JAX
        return str(staged.as_text("hlo"))


def module_from_jax(staged: object) -> Module:
    module = pick_module(parse_text(_text_of(staged)), None)
    return replace(module, inherited_mesh=_mesh_of(staged))
