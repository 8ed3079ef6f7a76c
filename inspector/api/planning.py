"""The functions of the API that predict other plans."""

from collections.abc import Iterable, Mapping
from functools import partial

from inspector.analysis.cost.chip import Chip
from inspector.api.arguments import as_text, device_count, document_with
from inspector.api.modules import load
from inspector.base.argument_types import checked
from inspector.base.errors import HloError
from inspector.display import shown
from inspector.outputs import FilePath
from inspector.planning.answers import Plans, WhatIf, best_plans, compared
from inspector.planning.change import change_from
from inspector.session.planning import predictor_of
from inspector.views.topics.plan import plan_report
from inspector.views.topics.what_if import what_if_report


@checked
def what_if(
    source: object,
    *,
    chip: FilePath | Chip | None = None,
    mesh: Mapping[str, int] | None = None,
    order: Iterable[str] = (),
    shard: Mapping[str, object] | None = None,
    constrain: Mapping[str, object] | None = None,
    drop_constraint: Iterable[str] = (),
    donate: Iterable[str] = (),
    resize: Mapping[int, int] | Mapping[str, int] | None = None,
    checkpoint: Iterable[str] = (),
) -> WhatIf:
    """Predicts a step before and after a change, for anything that `load` takes, without compiling.

    Raises `HloError` with the cause if the change cannot work. The result's `caveats` say how far to trust it.
    """
    change = change_from(mesh, order, shard, constrain, drop_constraint, donate, resize, checkpoint)
    document = document_with(load(source), chip=chip)
    found = compared(predictor_of(document), change)
    name = document.chip.name if document.chip else None
    return shown(found, partial(what_if_report, found, name, all_rows=True), document)


@checked
def plan(
    source: object,
    *,
    chip: FilePath | Chip | None = None,
    devices: int | None = None,
    resize: Mapping[int, int] | Mapping[str, int] | None = None,
    largest: int | str | None = None,
    top: int = 3,
) -> Plans:
    """Searches for the fastest meshes and shardings that fit, for anything that `load` takes, without compiling.

    Raises `HloError` with the cause if no plan can work.
    """
    if top < 1:
        raise HloError(f"the best {top} plans cannot be listed")
    document, size = document_with(load(source), chip=chip), as_text(largest)
    found = best_plans(predictor_of(document), device_count(devices), change_from(resize=resize).resize, size, top)
    assert document.chip  # without one there is no plan
    return shown(found, partial(plan_report, found, document.chip.name, size, all_rows=True), document)
