"""`outline` and `timeline`, which show a step by the parts of its model."""

from typing import Any

import click

from inspector.base.errors import HloError
from inspector.cli import options as shared
from inspector.cli.load import document_at
from inspector.cli.output import print_report, tell

_scope = click.option(
    "--scope", metavar="PATH", help="Show only this part, such as layers/mlp. The end of a path is enough."
)


@click.command()
@_scope
@click.option("--depth", type=shared.NUMBER, help="Show every part down to this many levels.")
@click.option("--all", "all_", is_flag=True, help="Show every part, and not just the heaviest.")
@shared.together(shared.path, shared.chip, shared.trace, shared.mesh, shared.loading, shared.text_or_json, shared.limit)
def outline(path: str, scope: str | None, depth: int | None, all_: bool, format_: str, **flags: Any) -> None:
    """The model as a tree, with each part's share of the work."""
    from inspector.views.topics.outline import outline_report

    document = document_at(path, **flags)
    report = outline_report(document, scope, depth, whole=all_, limit=shared.row_limit())
    print_report(report, format_, all_rows=True, document=document)


@click.command()
@_scope
@click.option("-o", "--output", type=shared.OUTPUT, metavar="TRACE.json", help="Also write a trace for Perfetto.")
@shared.together(shared.path, shared.chip, shared.trace, shared.mesh, shared.loading, shared.text_or_json, shared.limit)
def timeline(path: str, scope: str | None, output: str | None, format_: str, **flags: Any) -> None:
    """When a step computes, moves memory and waits.

    Times are measured if there is a profile, and otherwise predicted for the chip. A bar's height is the share of that
    moment which its lane takes.
    """
    from inspector.views.topics.timeline import shown_in, timeline_report

    document = document_at(path, **flags)
    index = document.require_valid("The timeline")
    if document.chip is None and index.measured is None:
        raise HloError("a timeline needs times: --chip h100, or another, predicts them, and --trace FILE reads them")
    part = None if scope is None else document.outline.find(scope)
    if output is not None:
        from inspector.files.atomic_write import write_whole
        from inspector.render.chrome_trace import chrome_trace

        write_whole(output, chrome_trace(document.timeline, shown_in(document, part)).encode())
        tell(f"wrote {output}, which ui.perfetto.dev opens")
    report = timeline_report(document, part, shared.row_limit(), has_figure=format_ != "json")
    print_report(report, format_, all_rows=True, document=document)
