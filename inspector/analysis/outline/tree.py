"""A module's outline."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Literal

from inspector.analysis.caveats import forecast_caveats, why_collectives_are_missing
from inspector.analysis.collectives.collectives import traffic_of
from inspector.analysis.cost.chip import Chip
from inspector.analysis.cost.cost_caveats import hardware_caveats, profile_caveats, work_caveats
from inspector.analysis.cost.ideal_fusion import awaits_fusion
from inspector.analysis.cost.op_work import is_per_device
from inspector.analysis.outline.items import Item, items_of
from inspector.analysis.outline.named import adopt_loop_plumbing, scope_drafts
from inspector.analysis.outline.parts import Draft, Part, finished
from inspector.analysis.outline.structure import structure_drafts
from inspector.analysis.outline.weights import copies_of, layers_of, name_by_paths, name_matmuls
from inspector.base.errors import HloError
from inspector.base.formatting import did_you_mean, listed
from inspector.base.gc_policy import collector_paused
from inspector.index.devices.annotations import awaits_partitioning
from inspector.index.module_index import ModuleIndex, cached
from inspector.ir.devices import Mesh
from inspector.program.op_name import Scope
from inspector.program.scopes import scopes_of

_MIN_NAMED_SHARE = 0.25


@dataclass(frozen=True, kw_only=True)
class Outline:
    """The model as a tree. Every instruction is in exactly one leaf."""

    basis: Literal["scopes", "structure"]
    root: Part
    per_device: bool  # False before partitioning, when flops and bytes accessed are of whole arrays
    caveats: tuple[str, ...] = ()  # all that qualifies the parts' figures

    def find(self, path: str) -> Part:
        """The part at that path, or the one whose path ends so. Raises `HloError` unless there is one."""
        wanted = path.strip("/")
        parts = list(self.root.walk())
        found = [part for part in parts if part.path == wanted]
        found = found or [part for part in parts if _matches(part.path, wanted)]
        if len(found) > 1:
            raise HloError(f"{path} is ambiguous; choose from {listed([part.path for part in found])}")
        if not found:
            hint = did_you_mean(wanted, dict.fromkeys(name for part in parts for name in (part.path, part.name)))
            names = listed([child.name for child in self.root.children])
            raise HloError(f"the outline has no part {path}; {hint or f'at the top it has {names}'}")
        return found[0]


def _matches(path: str, wanted: str) -> bool:
    """`layer_3` and `layer` both stand for `layer_{0-31}`, and a part found by structure goes by its first words."""
    names, words = path.split("/"), wanted.split("/")
    return len(names) >= len(words) and all(map(_is_name_for, reversed(words), reversed(names)))


def _is_name_for(word: str, name: str) -> bool:
    if folded := re.fullmatch(r"(.*?)[_. -]?\{[0-9].*\}(.*)", name):
        return word == name or bool(re.fullmatch(rf"{re.escape(folded[1])}[_. -]?[0-9]*{re.escape(folded[2])}", word))
    return word == name or name.startswith(f"{word} ")


def _has_useful_names(items: Sequence[Item]) -> bool:
    """JAX names its own helpers, such as `log_softmax`, even where the user has named nothing."""
    weight = attrgetter("flops" if any(item.flops for item in items) else "bytes_accessed")
    named: int = sum(weight(item) for item in items if item.scope)
    whole: int = sum(map(weight, items))
    return named > 0 and named >= _MIN_NAMED_SHARE * whole


def _add_names_of_weights(index: ModuleIndex, items: Sequence[Item]) -> dict[Scope, int]:
    """Refines the scopes of a model whose author named none. Returns how many alike layers each stands for."""
    is_from_stacks = scopes_of(index).stack_names is not None
    if not is_from_stacks and _has_useful_names(items):
        return {}
    layers = layers_of(index, items)
    if is_from_stacks:
        name_matmuls(items, layers)
    elif sum(item.flops for layer in layers for item in layer.items) > sum(item.flops for item in items) / 2:
        name_by_paths(layers)
    return copies_of(items, layers)


def _caveats(index: ModuleIndex, mesh: Mesh | None, chip: Chip | None) -> Iterator[str]:
    yield from work_caveats(index)
    if awaits_fusion(index) and not index.compiled:
        yield "the module is not fused yet, so far fewer bytes will be moved"
    if awaits_partitioning(index.module):
        yield from forecast_caveats(index)
    elif missing := why_collectives_are_missing(index, traffic_of(index, mesh)):
        yield missing
    yield from hardware_caveats(index, chip)
    yield from profile_caveats(index)


@cached
@collector_paused()
def outline_of(index: ModuleIndex, mesh: Mesh | None, chip: Chip | None) -> Outline:
    """Returns the outline of a module without errors."""
    items = items_of(index, mesh, chip)
    copies = _add_names_of_weights(index, items)
    is_named = _has_useful_names(items)
    if is_named:
        adopt_loop_plumbing(items)
    children = scope_drafts(items, copies) if is_named else structure_drafts(items)
    return Outline(
        basis="scopes" if is_named else "structure",
        root=finished(index, Draft(index.module.name, children=children), has_seconds=chip is not None),
        per_device=is_per_device(index),
        caveats=tuple(_caveats(index, mesh, chip)),
    )
