"""What to change, costliest first."""

from collections.abc import Iterator, Sequence

from inspector.analysis.caveats import why_collectives_are_missing
from inspector.analysis.model.scopes import place_of
from inspector.analysis.model.sources import short_source
from inspector.analysis.outline.parts import Part
from inspector.ir.formatting import dot_separated, format_bytes, format_seconds, listed, plural, sentence
from inspector.report.render.model import Entry, Hint, JsonObject, Report, site_data
from inspector.report.topics.narrowing import footnotes, instructions_of, starred
from inspector.session.document import Document
from inspector.verify.advice.registry import Advice

_INSTRUCTIONS_NAMED = 3


def stake_text(advice: Advice) -> str:
    seconds = format_seconds(advice.seconds) if advice.seconds else None
    took = f"its instructions took {format_seconds(advice.measured_seconds)}" if advice.measured_seconds else None
    return dot_separated(format_bytes(advice.bytes), seconds, took)


def advice_data(document: Document, advice: Advice) -> JsonObject:
    sites = [site_data(document.index.site(inst)) for inst in advice.instructions]
    place = place_of(document.index, advice.instructions[0]) if advice.instructions else None
    return {
        "rule": advice.rule,
        "message": advice.message,
        "help": advice.help,
        **(sites[0] if sites else {"computation": None, "instruction": None}),
        "instructions": sites,
        "source": advice.source,
        "scope": place and place.path,
        "phase": place and place.phase,
        "bytes": advice.bytes,
        "seconds": advice.seconds,
        "measured_seconds": advice.measured_seconds,
    }


def advice_entries(document: Document, found: Sequence[Advice], is_brief: bool = False) -> Iterator[Entry]:
    for advice in found:
        details = []
        if not is_brief:
            details.append(("change", sentence(advice.help)))
            if advice.instructions:
                details.append(("in", listed([inst.name for inst in advice.instructions], _INSTRUCTIONS_NAMED)))
        yield Entry(
            heading=dot_separated(advice.rule, stake_text(advice), short_source(document.index, advice.source)),
            text=advice.message,
            details=details,
            target=document.index.site(advice.instructions[0]) if advice.instructions else None,
        )


def _opening(document: Document, found: Sequence[Advice]) -> Iterator[str]:
    if found:
        yield f"{plural(len(found), 'thing')} to change, costliest first. Figures are for one run on one device."
    else:
        yield "No advice: none of the performance rules found anything large enough to change."
    if why_collectives_are_missing(document.index, document.traffic):
        yield "The module is not compiled yet, so most rules had little to check. Give the dump's last stage."
    elif document.traffic.collectives and document.earliest is None:
        yield "Compiling erases sharding constraints, so a wrong one may be missed. A whole dump folder still has them."
    if document.chip and document.chip.note and found:
        yield sentence(document.chip.note)


def advice_report(document: Document) -> Report:
    found = document.advice
    return Report(
        lines=list(_opening(document, found)),
        hints=[Hint.CHIP_GIVES_SECONDS] if found and not document.chip else [],
        entries=list(advice_entries(document, found)),
        data=lambda: {"advice": [advice_data(document, advice) for advice in found]},
    )


def advice_in(document: Document, part: Part | None) -> list[Advice]:
    """That which names an instruction of the part."""
    if part is None:
        return document.advice
    own = instructions_of(part)
    return [advice for advice in document.advice if not own.isdisjoint(advice.instructions)]


def advice_view(document: Document, part: Part | None = None) -> Report:
    """For a panel."""
    whole = advice_report(document)
    if not document.advice:
        return whole
    found = advice_in(document, part)
    answer, *notes = whole.lines
    if part:
        answer = f"In {part.path}: {len(found):,} of {plural(len(document.advice), 'thing')} to change."
        if found:
            answer += " Figures are for each as a whole."
    return Report(
        lines=[starred(answer, notes)],
        entries=list(advice_entries(document, found)),
        below=[Report(footnotes(notes), hints=whole.hints)],
    )
