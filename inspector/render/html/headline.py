"""The first lines of a report: what the module is, and its main figures."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, islice
from typing import NamedTuple

from inspector.analysis.caveats import forecast_caveats, total_caveats, traffic_caveats, why_collectives_are_missing
from inspector.analysis.collectives.collectives import total_of
from inspector.analysis.cost.cost_caveats import work_caveats
from inspector.analysis.cost.fit import fit_of
from inspector.analysis.memory.step_places import step_phases
from inspector.analysis.outline.parts import Part
from inspector.analysis.outline.tree import Outline
from inspector.base.formatting import (
    dot_separated,
    format_bytes,
    format_flops,
    format_share,
    plural,
    sentence,
)
from inspector.program.op_name import Phase
from inspector.render.palette import FILLS
from inspector.session.document import Document
from inspector.verify.diagnostics import Severity
from inspector.views.graph.captions import repeats_text
from inspector.views.report import Report
from inspector.views.topics.advice import advice_caveats, advice_entries, unchecked_rules
from inspector.views.topics.diff import verdict
from inspector.views.topics.problems import problem_tally
from inspector.views.topics.step_time import step_headline
from inspector.views.topics.summary import forecast_of, peak_bytes
from inspector.views.totals import Total, memory_total, sent_total, time_total

_PARTS_NAMED = 3
_MOST_SHARES = 4
_LEAST_SHARE = 0.02


class Share(NamedTuple):
    label: str
    text: str
    fill: str
    left: float  # percent
    width: float


class KeyFigure(NamedTuple):
    label: str
    value: str
    remark: str
    chapter: str  # the key of the one that explains it
    caveats: Sequence[str] = ()
    role: str = ""
    was: str = ""  # its value in the old module, if that differs
    change: str = ""  # "better" or "worse" than that
    amount: float | None = None  # where less is better, by which two modules are compared
    bars: Sequence[Share] = ()  # what it is made of
    basis: str = ""  # amounts that were found in different ways are neither better nor worse

    @property
    def is_finding(self) -> bool:
        return self.chapter in ("advice", "problems")


def _shares(total: Total) -> list[Share]:
    whole = sum(bar.size for bar in total.bars)
    bars = [bar for bar in total.bars if bar.size and bar.meaning != "plain"]
    lefts = accumulate((bar.size for bar in bars), initial=0.0)
    return [
        Share(bar.label, total.format_size(bar.size), FILLS[bar.meaning][0], 100 * left / whole, 100 * bar.size / whole)
        for bar, left in islice(zip(bars, lefts), _MOST_SHARES)
    ]


def footnotes(figures: Sequence[KeyFigure]) -> dict[str, list[str]]:
    """Returns each caveat once, with the labels of the figures that it qualifies."""
    labels = defaultdict(list)
    for figure in figures:
        for caveat in figure.caveats:
            labels[caveat].append(figure.label)
    return labels


def _main_parts(outline: Outline) -> list[Part]:
    """Those with the most flops, below any scopes that hold all of them."""
    parts = [outline.root]
    while len(parts) == 1 and parts[0].children and parts[0].repeats == 1:
        parts = [child for child in parts[0].children if child.flops]
    parts.sort(key=lambda part: -part.flops)
    return [part for part in parts[:_PARTS_NAMED] if part.flops >= _LEAST_SHARE * outline.root.flops]


def _what_it_is(document: Document) -> str:
    devices = plural(document.total_devices, "device")
    if document.verification.is_broken:
        return f"A module for {devices}. It has errors or is incomplete, so most figures cannot be worked out."
    outline = document.outline
    is_training = Phase.BACKWARD in step_phases(document.index)
    text = f"A {'training step' if is_training else 'program'} on {devices}."
    shares = [
        f"{part.name}{'' if part.repeats == 1 else ' ' + repeats_text(part.repeats)} "
        f"({format_share(part.flops / max(1, outline.root.flops))})"
        for part in _main_parts(outline)
    ]
    return f"{text} Its flops go to: {'; '.join(shares)}." if shares and outline.root.flops else text


def description(document: Document, summary: Report) -> list[str]:
    facts = dict(summary.facts)
    mesh, state = (facts[label].partition(", ")[2] for label in ("devices", "module"))
    return [_what_it_is(document), dot_separated(facts["size"], state, mesh)]


def _flops(document: Document) -> Iterator[KeyFigure]:
    if document.verification.is_broken or not document.outline.root.flops:
        return
    outline = document.outline
    remark = "matmuls and attention" if outline.root.attention_flops else "matmuls"
    if not outline.per_device:
        remark += ", on all devices together"
    elif document.total_devices > 1:
        remark += ", on each device"
    flops, caveats = outline.root.flops, list(work_caveats(document.index))
    yield KeyFigure("Compute", format_flops(flops), remark, "outline", caveats, amount=flops)


def _time(document: Document) -> Iterator[KeyFigure]:
    headline = step_headline(document)
    if headline is None:
        if not document.verification.is_broken:
            yield KeyFigure("Step time", "unknown", "until the report is made with --chip", "cost")
        return
    chip = document.chip
    caveats = list(dict.fromkeys([*([chip.note] if chip and chip.note else []), *document.cost.caveats]))
    total = time_total(document, None)
    yield KeyFigure("Step time", headline.time, headline.basis, "cost", caveats, amount=total.size, bars=_shares(total))


def _memory(document: Document) -> Iterator[KeyFigure]:
    peak = peak_bytes(document)
    if peak is None:
        return
    estimate = document.memory
    bars = _shares(memory_total(document, None))
    figure = KeyFigure("Peak memory", format_bytes(peak), "estimated, for one device", "memory", amount=peak, bars=bars)
    if estimate.xla:  # only this shows what donating saves
        total = estimate.xla.total_bytes
        remark = f"reserved by XLA; an estimated {figure.value} is live at once"
        yield figure._replace(value=format_bytes(total), remark=remark, amount=total, basis="xla")
    else:
        yield figure._replace(caveats=estimate.caveats)


def _fit(document: Document) -> Iterator[KeyFigure]:
    if document.verification.is_broken or not document.chip or not (fit := fit_of(document.index, document.chip)):
        return
    value, role = {True: ("yes", "good"), False: ("no", "error"), None: ("unknown", "")}[fit.fits]
    remark = f"{format_bytes(fit.needed_bytes)} of {format_bytes(fit.capacity_bytes)} on {document.chip.name}"
    caveats = [fit.text if fit.fits is None else "", fit.pool_caveat]
    role, amount = "warning" if fit.pool_caveat else role, None if fit.fits is None else int(not fit.fits)
    yield KeyFigure("Fits", value, remark, "memory", list(filter(None, caveats)), role, amount=amount)


def _traffic(document: Document) -> Iterator[KeyFigure]:
    index = document.index
    forecast = forecast_of(document)
    traffic = forecast or document.traffic
    if forecast and not index.compiled:
        caveats = [*forecast_caveats(index), *total_caveats(forecast)]
    else:
        caveats = list(traffic_caveats(index, traffic))
    if not forecast and not index.compiled and why_collectives_are_missing(index, traffic):
        yield KeyFigure("Communication", "unknown", "until the module is compiled", "collectives", caveats)
    elif traffic.collectives:
        total = total_of(traffic.collectives)
        remark = f"sent by each device, in {plural(len(traffic.collectives), 'collective')}"
        if forecast:
            remark = f"a forecast: {remark}"
        value, amount = total.bound + format_bytes(total.bytes_sent), None if total.bound else total.bytes_sent
        bars = [] if document.verification.is_broken else _shares(sent_total(document, None))
        basis = "forecast" if forecast else ""
        yield KeyFigure("Communication", value, remark, "collectives", caveats, amount=amount, bars=bars, basis=basis)


def _advice(document: Document) -> Iterator[KeyFigure]:
    if document.verification.is_broken or (document.verification.count(Severity.ERROR) and not document.advice):
        return
    advice = document.advice
    remark = "by the rules that could be checked" if unchecked_rules(document) else "by the performance rules"
    if advice:
        largest = f"{'the largest is ' if advice[1:] else ''}{next(advice_entries(document, advice, True)).heading}"
        remark = f"{remark}, {largest}" if unchecked_rules(document) else largest
    value = f"{plural(len(advice), 'thing')} to change" if advice else "nothing large to change"
    role = "warning" if advice else ""
    yield KeyFigure("Advice", value, remark, "advice", advice_caveats(document), role, amount=len(advice))


def _problems(document: Document) -> Iterator[KeyFigure]:
    """A module that is valid may still be slow, so the lack of problems is no headline."""
    verification = document.verification
    if gravest := next((severity for severity in Severity if verification.count(severity)), None):
        first = next(one for one in verification.diagnostics if one.severity is gravest)
        others = " and others" if len(verification.diagnostics) > 1 else ""
        remark = f"{first.rule} at line {first.line:,}{others}, by the {verification.profile} profile"
        errors = verification.count(Severity.ERROR)
        yield KeyFigure("Problems", problem_tally(document), remark, "problems", role=gravest, amount=errors)


def _figures(document: Document) -> list[KeyFigure]:
    has_errors = document.verification.count(Severity.ERROR)
    findings = (_problems, _advice) if has_errors else (_advice, _problems)
    return [figure for find in (*findings, _time, _memory, _traffic, _flops, _fit) for figure in find(document)]


def _compared(figure: KeyFigure, old: KeyFigure | None) -> KeyFigure:
    if old is None or old.value == figure.value:
        return figure
    if figure.amount is None or old.amount is None or figure.basis != old.basis:
        return figure._replace(was=old.value)
    return figure._replace(was=old.value, change=verdict(figure.amount - old.amount))


def key_figures(document: Document, old: Document | None) -> list[KeyFigure]:
    before = {figure.label: figure for figure in _figures(old)} if old else {}
    return [
        _compared(figure._replace(caveats=list(map(sentence, figure.caveats))), before.get(figure.label))
        for figure in _figures(document)
    ]
