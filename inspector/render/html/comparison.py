"""What a report of `what-if` or of `plan` holds."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from inspector.base.errors import HloError
from inspector.base.formatting import format_bytes, format_seconds, plural, sentence, shell_word
from inspector.planning.answers import Plans, WhatIf
from inspector.planning.calibrated import calibrated_timeline
from inspector.planning.change import Change, change_flags, change_from
from inspector.render.html.contents import Chapter, Contents, origin_of
from inspector.render.html.headline import KeyFigure
from inspector.render.html.timeline import Stretch, stretches
from inspector.session.document import Document
from inspector.session.planning import predictor_of
from inspector.views.report import Report
from inspector.views.sharding_sheet import changed_shardings
from inspector.views.step_chart import DrawnStep
from inspector.views.table import BYTES, TREE, Column, Row, Table
from inspector.views.topics.diff import verdict
from inspector.views.topics.plan import plan_report
from inspector.views.topics.what_if import (
    FITS,
    Difference,
    changed_buffers,
    changed_collectives,
    comparison_table,
    difference_table,
    fit_verdict,
    headline,
    judged,
    mesh_text,
    ratio_text,
    work_verdict,
)


class Side(NamedTuple):
    title: str
    stretches: list[Stretch]


def _figures(answer: WhatIf) -> Iterator[KeyFigure]:
    base, changed = answer.base, answer.changed

    def figure(label: str, old: float, new: float, text: Callable[[float], str], remark: str, role: str) -> KeyFigure:
        was, ratio = "" if text(old) == text(new) else text(old), ratio_text(old, new)
        return KeyFigure(label, text(new), f"{ratio}, {remark}" if ratio else remark, "changes", was=was, change=role)

    size = BYTES.format_number
    if base.seconds is not None and changed.seconds is not None:
        role = work_verdict(answer, base.seconds, changed.seconds)
        yield figure("Step time", base.seconds, changed.seconds, format_seconds, "predicted", role)
    role = judged(base.peak_bytes, changed.peak_bytes)
    yield figure("Peak memory", base.peak_bytes, changed.peak_bytes, size, "for one device", role)
    if changed.fit:
        was, room = "" if base.fits == changed.fits else FITS[base.fits], format_bytes(changed.fit.capacity_bytes)
        role = "error" if changed.fits is False else ""
        yield KeyFigure("Fits", FITS[changed.fits], f"in {room}", "changes", (), role, was, fit_verdict(answer))
    role = work_verdict(answer, base.bytes_sent, changed.bytes_sent)
    yield figure("Communication", base.bytes_sent, changed.bytes_sent, size, "sent by each device", role)


def _before_and_after(answer: WhatIf) -> Report:
    table = comparison_table(answer)
    columns = [table.columns[0]._replace(kind=TREE), *table.columns[1:3], table.columns[3]._replace(title="change")]
    lines = ["The sizes differ, so a step does other work, and only its memory is judged."]
    return Report(lines if "resize" in answer.change else (), [table._replace(columns=columns)])


def _differences(differences: list[Difference], empty: str) -> Report:
    table = difference_table("", differences, all_rows=True)

    def with_change(row: Row, one: Difference) -> Row:
        growth = one.changed_bytes - one.base_bytes
        change = ("+" if growth > 0 else "−") + format_bytes(abs(growth))
        return row._replace(cells=[*row.cells, change], role=verdict(growth))

    rows = list(map(with_change, table.rows, differences))
    return Report(tables=[Table([*table.columns, Column("change", BYTES)], rows, empty=empty)])


def _change_of(answer: WhatIf) -> Change:
    keywords: dict[str, Any] = dict(answer.change)
    return change_from(**keywords)


def _timelines(document: Document, answer: WhatIf, changed_title: str) -> list[Side]:
    """Returns the two steps, on the axis of the longer."""
    root, sides = (document.earliest or document).outline.root, []
    axis = max(answer.base.seconds or 0, answer.changed.seconds or 0)
    if not axis:
        raise HloError("nothing here takes any time")
    for key, title, outcome in (("base", "Base", answer.base), ("changed", changed_title, answer.changed)):
        step = DrawnStep(calibrated_timeline(outcome), root, {})
        sides.append(Side(f"{title}, with {mesh_text(outcome.mesh)}", stretches(step, f"timelines-{key}", axis)))
    return sides


def _chapters(document: Document, answer: WhatIf, changed_title: str, is_short: bool) -> Iterator[Chapter]:
    def collectives() -> Report:
        return _differences(changed_collectives(answer), "No collective changes by 1% of the traffic.")

    def buffers() -> Report:
        return _differences(changed_buffers(answer), "Nothing changes by 1% of the peak.")

    def shardings() -> Report:
        return Report(tables=[changed_shardings(document, _change_of(answer), answer.base, answer.changed)])

    yield Chapter("changes", "Before and after", partial(_before_and_after, answer))
    if document.chip and not is_short:
        yield Chapter("timelines", "Timelines", partial(_timelines, document, answer, changed_title), "timelines")
    yield Chapter("collectives", "Collectives", collectives)
    yield Chapter("memory", "Memory at the peak", buffers)
    yield Chapter("shardings", "Shardings", shardings)


def _contents(
    document: Document,
    title: str,
    lines: Sequence[str],
    answer: WhatIf,
    chapters: Sequence[Chapter],
    code: Sequence[tuple[str, str]],
) -> Contents:
    caveats = Report(list(map(sentence, answer.caveats)))
    last = [Chapter("code", "Code", lambda: Report(code=code))] if code else []
    last += [Chapter("caveats", "Caveats", lambda: caveats)] if answer.caveats else []
    return Contents(
        title=f"{title}: {document.module.name}",
        origin=origin_of(document, None),
        chapters=[*chapters, *last],
        description=lambda: lines,
        figures=lambda: list(_figures(answer)),
        documents=[one for one in (document, document.earliest) if one],
    )


def what_if_contents(document: Document, answer: WhatIf, *, is_short: bool = False) -> Contents:
    """Returns the change beside its base. A short report has no timelines."""
    lines = list(headline(answer, document.chip.name if document.chip else None))
    flags = " ".join(map(shell_word, change_flags(_change_of(answer))))
    lines.append(f"The change: {flags}" if flags else "Nothing is changed.")
    chapters = list(_chapters(document, answer, "Changed", is_short))
    return _contents(document, "What if", lines, answer, chapters, [("In JAX", answer.code)] if answer.code else [])


def plan_contents(document: Document, answer: Plans, largest: str | None = None, *, is_short: bool = False) -> Contents:
    """Returns the plans, and the best of them beside the module as it is. A short report has the code of only that."""
    assert document.chip
    report, best = plan_report(answer, document.chip.name, largest, all_rows=True), answer.plans[0]
    base = predictor_of(document).outcome(Change())
    caveats = [*answer.caveats, *(f"in the base, {one}" for one in base.caveats if one not in answer.caveats)]
    compared = WhatIf(base=base, changed=best, change=best.change, code=best.code, caveats=caveats)
    plans = Chapter("plans", "Plans", lambda: Report(below=[Report(tables=[table]) for table in report.tables]))
    chapters = [plans, *_chapters(document, compared, "Plan 1", is_short)]
    code = [one for one in report.code if not is_short or one[0].startswith("Plan 1 ")]
    lines = [
        *report.answer,
        f"Below, plan 1 is compared with the base: the module as it is, on {plural(base.devices, 'device')}.",
    ]
    return _contents(document, "Plans", lines, compared, chapters, code)
