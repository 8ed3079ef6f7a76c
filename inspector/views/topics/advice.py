"""What to change, and what each change saves."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

from inspector.advice.ranking import unchecked_of
from inspector.advice.registry import Advice, Unchecked
from inspector.advice.weighing import LEAST_SHARE
from inspector.analysis.caveats import why_bytes_are_doubled, why_collectives_are_missing
from inspector.analysis.cost.cost_caveats import hardware_caveats
from inspector.analysis.outline.parts import Part
from inspector.base.formatting import (
    dot_separated,
    format_bytes,
    format_flops,
    format_seconds,
    format_share,
    listed,
    plural,
    sentence,
    shell_word,
)
from inspector.index.execution_counts import computation_runs
from inspector.planning.change import change_data, change_flags
from inspector.program.scopes import place_of
from inspector.program.sources import short_source
from inspector.session.document import Document
from inspector.views.report import Entry, Hint, JsonObject, Report, site_data
from inspector.views.table import Subject, lazily
from inspector.views.topics.narrowing import instructions_of
from inspector.views.topics.remedies import with_remedies

_INSTRUCTIONS_NAMED = 3


def _stake_text(advice: Advice) -> str:
    """Returns the shares that the fix saves, or else the bytes and the time that are at stake."""
    shares = {"step": advice.step_share, "peak": advice.peak_share}
    saved = [(share, f"{format_share(share)} of the {whole}") for whole, share in shares.items() if share and share > 0]
    large = [text for share, text in saved if share >= LEAST_SHARE] or [text for _, text in saved]
    took = f"its instructions took {format_seconds(advice.measured_seconds)}" if advice.measured_seconds else None
    if large:
        return dot_separated(f"saves {'up to ' if advice.is_generic else ''}{' and '.join(large)}", took)
    return dot_separated(format_bytes(advice.bytes), format_seconds(advice.seconds) if advice.seconds else None, took)


def _saving_details(advice: Advice) -> Iterator[tuple[str, str]]:
    saves = advice.saves
    figures: list[tuple[Any, Callable[[Any], str], str]] = [
        (saves.seconds, format_seconds, "a step"),
        (saves.peak_bytes, format_bytes, "of peak memory"),
        (saves.bytes_sent, format_bytes, "of traffic"),
        (saves.matmul_flops, format_flops, "of matmuls"),
    ]
    for label, sign in (("saves", 1), ("costs", -1)):
        texts = [f"{text(abs(amount))} {what}" for amount, text, what in figures if amount and amount * sign > 0]
        if texts:
            yield label, listed(texts, len(texts))
    if advice.change:
        yield "try", " ".join(["what-if", *map(shell_word, change_flags(advice.change))])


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
        "saves": asdict(advice.saves),
        "step_share": advice.step_share,
        "peak_share": advice.peak_share,
        "change": change_data(advice.change) if advice.change else None,
        "measured_seconds": advice.measured_seconds,
    }


def advice_entries(document: Document, found: Sequence[Advice], is_brief: bool = False) -> Iterator[Entry]:
    for advice in found:
        details = []
        if not is_brief:
            details.append(("change", sentence(advice.help)))
            details += _saving_details(advice)
            if advice.instructions:
                details.append(("in", listed([inst.name for inst in advice.instructions], _INSTRUCTIONS_NAMED)))
        yield Entry(
            heading=dot_separated(advice.rule, _stake_text(advice), short_source(document.index, advice.source)),
            text=advice.message,
            details=details,
            target=document.index.site(advice.instructions[0]) if advice.instructions else None,
            source=advice.source,
            members=lazily(advice.instructions, lambda inst: Subject(inst.name, target=document.index.site(inst))),
        )


def unchecked_rules(document: Document) -> dict[str, Unchecked]:
    """Returns each rule that might have found something but could not judge, with its reason."""
    options = document.load_options
    return unchecked_of(document.require_valid("Advice"), document.chip, options.mesh, options.options.ignore)


def _figure_caveats(document: Document) -> Iterator[str]:
    index = document.index
    named = {inst for advice in document.advice for inst in advice.instructions}
    is_timed = any(advice.seconds or advice.saves.seconds for advice in document.advice)
    if is_timed or index.compiled or any(advice.rule == "large-copy" for advice in document.advice):
        yield from hardware_caveats(index, document.chip if is_timed else None)
    elif any(collective.site.instruction in named for collective in document.traffic.collectives):
        yield why_bytes_are_doubled(index, document.traffic)
    runs = (computation_runs(index).get(index.parent[inst]) for inst in named)
    if any(one and not one.known for one in runs):
        yield "a loop of unknown length is counted once, so more may be at stake"


def advice_caveats(document: Document) -> list[str]:
    """Returns what qualifies the advice: the rules that could not be checked, and what distorts its figures."""
    by_reason = defaultdict(list)
    for rule, reason in unchecked_rules(document).items():
        by_reason[reason].append(rule)
    caveats = [reason.about(rules) for reason, rules in by_reason.items()]
    if not document.awaits_partitioning:
        caveats.append(why_collectives_are_missing(document.index, document.traffic))
    return list(filter(None, [*caveats, *_figure_caveats(document)]))


def _answer(document: Document, part: Part | None, found: list[Advice]) -> str:
    if part and document.advice:
        answer = f"In {part.path}: {len(found):,} of {plural(len(document.advice), 'thing')} to change."
        return f"{answer} Figures are for each as a whole." if found else answer
    left_out = len(document.all_advice) - len(found)
    minor = f"{plural(left_out, 'smaller thing')}, saving under {LEAST_SHARE:.0%}" if left_out and not part else ""
    if found:
        answer = (
            f"{plural(len(found), 'thing')} to change, largest saving first. Figures are for one run on one device."
        )
        return f"{answer} `advise --all` adds {minor}." if minor else answer
    if minor:
        return f"Nothing large to change. `advise --all` lists {minor}."
    if unchecked_rules(document):
        return "No advice from the performance rules that could be checked."
    return "No advice: none of the performance rules found anything large enough to change."


def advice_report(document: Document, part: Part | None = None, with_minor: bool = False) -> Report:
    found = document.all_advice if with_minor else advice_in(document, part)
    caveats = advice_caveats(document)
    chosen = [document.chip.note] if found and document.chip and document.chip.note else []
    answer, notes = _answer(document, part, found), list(map(sentence, dict.fromkeys(caveats + chosen)))
    report = Report(
        lines=[answer, *notes],
        answer=[answer] if found or document.advice else [],
        caveats=notes,
        hints=[Hint.CHIP_GIVES_SECONDS] if found and not document.chip else [],
        entries=list(advice_entries(document, found)),
        data=lambda: {
            "advice": [advice_data(document, advice) for advice in found],
            "unchecked": {rule: reason.value for rule, reason in unchecked_rules(document).items()},
            "caveats": caveats,
        },
    )
    return report if part else with_remedies(report, document)


def advice_in(document: Document, part: Part | None) -> list[Advice]:
    """That which names an instruction of the part."""
    if part is None:
        return document.advice
    own = instructions_of(part)
    return [advice for advice in document.advice if not own.isdisjoint(advice.instructions)]
