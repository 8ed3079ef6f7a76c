"""The functions of the API whose results are made to be looked at."""

import os
import re
from collections.abc import Iterable, Sequence

from inspector.analysis.cost.chip import Chip
from inspector.api.arguments import AnyMesh, device_count, document_of, document_with, name_list, warn
from inspector.api.modules import load
from inspector.base.argument_types import checked
from inspector.base.errors import HloError
from inspector.ir.module import Module
from inspector.outputs import FilePath, Graph, HtmlReport, Summary, Timeline
from inspector.verify.context import Options
from inspector.views.topics.summary import summary_report
from inspector.views.topics.timeline import timeline_caveats


@checked
def view(source: object, *, panel: str | None = None) -> None:
    """Opens the terminal UI on anything that `load` takes, and returns when the user quits."""
    from widgets import launch

    is_path = isinstance(source, os.PathLike) or (isinstance(source, str) and os.path.exists(source))
    launch.view(str(source) if is_path else document_of(load(source)), panel)


@checked
def summary(
    source: object,
    *,
    chip: FilePath | Chip | None = None,
    mesh: AnyMesh | None = None,
    module: str | int | None = None,
    stage: str | int | None = None,
    trace: FilePath | None = None,
) -> Summary:
    """Returns what a module is, with the top of its outline and its advice, for anything that `load` takes."""
    document = document_with(load(source, module=module, stage=stage, trace=trace), mesh, chip)
    return Summary(document, summary_report(document))


@checked
def graph(
    source: object,
    *,
    overview: bool = False,
    scope: str | None = None,
    computation: str | None = None,
    around: str | None = None,
    depth: int | None = None,
    between: Sequence[str] | None = None,
    expand: Iterable[str] = (),
    device_graph: bool = False,
    device: int | None = None,
    lanes: bool = False,
    max_nodes: int | None = None,
    devices: int | None = None,
    chip: FilePath | Chip | None = None,
    mesh: AnyMesh | None = None,
    module: str | int | None = None,
    stage: str | int | None = None,
    trace: FilePath | None = None,
) -> Graph:
    """Returns a picture of anything that `load` takes. The options are those of the `graph` command."""
    from inspector.views.picture_choice import PictureChoice

    if between is not None and len(between := name_list(between)) != 2:
        raise HloError("`between` takes the names of two instructions")
    if min(depth or 0, device or 0) < 0 or (max_nodes is not None and max_nodes < 1):
        raise HloError("`depth` and `device` count from 0, and `max_nodes` from 1")
    choice = PictureChoice(
        overview=overview,
        scope=scope,
        computation=computation,
        around=around,
        depth=depth,
        between=between,
        expand=name_list(expand),
        device_graph=device_graph,
        device=device,
        lanes=lanes,
        max_nodes=max_nodes,
    )
    if choice.conflict:
        raise HloError(re.sub(r"--([\w-]+)", lambda flag: f"`{flag[1].replace('-', '_')}`", choice.conflict))
    loaded = load(source, module=module, stage=stage, trace=trace)
    document = document_with(loaded, mesh, chip, Options(devices=device_count(devices)), choice.is_about_text)
    return Graph(document, choice.picture_of([document]))


@checked
def timeline(
    source: object,
    *,
    scope: str | None = None,
    chip: FilePath | Chip | None = None,
    mesh: AnyMesh | None = None,
    module: str | int | None = None,
    stage: str | int | None = None,
    trace: FilePath | None = None,
) -> Timeline:
    """Returns one device's step as events on lanes, for anything that `load` takes: measured, or else predicted.

    Warns of what qualifies the times. Raises `HloError` if the module has errors, or has neither chip nor profile.
    """
    document = document_with(load(source, module=module, stage=stage, trace=trace), mesh, chip)
    document.require_valid("The timeline")
    found = Timeline(document, None if scope is None else document.outline.find(scope))
    warn(timeline_caveats(document))
    return found


@checked
def report(
    source: object,
    *,
    against: object = None,
    python: bool = False,
    chip: FilePath | Chip | None = None,
    mesh: AnyMesh | None = None,
    module: str | int | None = None,
    stage: str | int | None = None,
    trace: FilePath | None = None,
) -> HtmlReport:
    """Returns the HTML report of anything that `load` takes. It leads with what changed since `against`, if given.

    It has no full paths, and quotes lines of Python files only with `python=True`.
    """
    document = document_with(load(source, module=module, stage=stage, trace=trace), mesh, chip)
    old = None
    if against is not None:
        has_stages = not isinstance(against, Module)
        old = document_with(load(against, module=module, stage=stage if has_stages else None), mesh, chip)
    found = HtmlReport(document, old, python)
    warn(found.caveats)
    return found
