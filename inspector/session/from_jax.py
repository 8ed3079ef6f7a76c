"""Modules from JAX's `Lowered` and `Compiled`, which are told by their methods so that JAX is never imported."""

import re
import sys
from dataclasses import replace
from typing import Any

from inspector.base.errors import HloError
from inspector.files.buffer_assignment import reserved_by_analysis
from inspector.files.dump_folder import INPUT_STAGE
from inspector.files.read import parse_text
from inspector.formats.artifacts import Artifacts, LoadedModule
from inspector.index.devices.mesh_axes import named_mesh
from inspector.index.module_index import ModuleIndex
from inspector.ir.devices import Mesh
from inspector.verify.engine import Verifier

_COMPILED_STAGES = ("after", "after_optimizations")


def _shardings_of(compiled: Any) -> list[Any]:
    """They are nested as the arguments are, in any container that is registered with JAX."""
    trees = [getattr(compiled, "input_shardings", ()), getattr(compiled, "output_shardings", ())]
    if jax := sys.modules.get("jax"):
        return list(jax.tree_util.tree_leaves(trees))
    return []


def _mesh_of(shardings: list[Any]) -> Mesh | None:
    """The largest. Compiling drops the names of the axes from the text, but JAX's object still has them."""
    sizes = (getattr(getattr(sharding, "mesh", None), "shape", None) for sharding in shardings)
    meshes = [Mesh.of((str(name), size) for name, size in axes.items()) for axes in sizes if axes]
    return max(meshes, key=lambda mesh: mesh.devices.size, default=None)


def _backend_of(shardings: list[Any]) -> str:
    devices = (device for sharding in shardings for device in getattr(sharding, "device_set", ()))
    return next((str(device.platform) for device in devices), "")


def _text_of_lowered(lowered: Any) -> str:
    try:
        return str(lowered.as_text("hlo", debug_info=True))
    except TypeError:  # an older JAX
        return str(lowered.as_text("hlo"))


def _with_cell_names(text: str) -> str:
    """Returns the text with `cell_3.py` for the file of IPython's cell 3, whose own name is a hash."""
    ipython = sys.modules.get("IPython")
    shell = ipython and ipython.get_ipython()
    if not hasattr(getattr(shell, "compile", None), "format_code_name"):
        return text

    def named(file: re.Match[str]) -> str:
        cell = shell and shell.compile.format_code_name(file[2])  # such as ("Cell", "In[3]")
        number = cell and re.search("[0-9]+", cell[1])
        return f'{file[1]} "cell_{number[0]}.py"' if number else file[0]

    return re.sub(r'^([0-9]+) "(.*)"$', named, text, flags=re.MULTILINE)


def module_from_jax(staged: Any, stage: str | None = None) -> LoadedModule:
    """Returns its module. A `Compiled` does not keep the first stage, so only a `Lowered` can give both."""
    if stage not in (None, INPUT_STAGE, *_COMPILED_STAGES):
        raise HloError(f"JAX has no stage {stage}; choose {INPUT_STAGE} or after_optimizations")
    if hasattr(staged, "compile"):
        lowered = parse_text(_with_cell_names(_text_of_lowered(staged)))[0]
        if stage not in _COMPILED_STAGES:
            return LoadedModule(lowered)
        compiled, artifacts = module_from_jax(staged.compile())
        mesh = named_mesh(ModuleIndex(lowered)) or compiled.inherited_mesh
        return LoadedModule(
            replace(compiled, inherited_mesh=mesh),
            artifacts._replace(read_earliest=lambda: None if Verifier().verify(lowered).is_broken else lowered),
        )
    if stage == INPUT_STAGE:
        raise HloError("a Compiled does not keep the module before optimization; load the Lowered")
    module = parse_text(_with_cell_names(staged.as_text() or ""))[0]
    shardings = _shardings_of(staged)
    reserved = reserved_by_analysis(staged.memory_analysis()) if hasattr(staged, "memory_analysis") else None
    module = replace(module, inherited_mesh=_mesh_of(shardings), inherited_backend=_backend_of(shardings))
    return LoadedModule(module, Artifacts(read_reserved=lambda: reserved))
