"""What a comparison needs to know of each module alone, as plain data that another process can work out."""

from collections import Counter
from collections.abc import Container, Hashable, Iterator
from contextlib import suppress
from typing import NamedTuple, Self, TypeAlias

from inspector.analysis.caveats import traffic_caveats
from inspector.analysis.collectives.causes import Cause, CauseKind, cause_of
from inspector.analysis.collectives.collectives import Collective, Total, total_of
from inspector.analysis.cost.op_work import matmul_runs, whole_work
from inspector.analysis.memory.contents import contents_of
from inspector.analysis.memory.xla_figures import xla_figures_of
from inspector.base.errors import HloError
from inspector.files.worker_pool import Worker
from inspector.ir.module import Instruction, Site
from inspector.program.op_name import Phase
from inspector.program.scopes import place_of
from inspector.session.document import Document
from inspector.views.topics.advice import unchecked_rules
from inspector.views.topics.collectives import axes_text
from inspector.views.topics.summary import peak_bytes

Name: TypeAlias = tuple[str, str]  # of a computation, and of an instruction in it

_INSTRUCTIONS_WORTH_A_PROCESS = 5_000


def _name_of(document: Document, inst: Instruction) -> Name:
    return document.index.parent[inst].name, inst.name


class Totals(NamedTuple):
    figures: dict[str, int | None]
    caveats: list[str]
    traffic: Counter[Hashable]  # how many collectives there are of each `_traffic`
    reserved_bytes: int | None  # by XLA's buffer assignment


def _traffic(collective: Collective) -> Hashable:
    return (
        collective.opcode,
        axes_text(collective),
        collective.group_size,
        collective.result_bytes,
        collective.executions,
    )


def _caveats(document: Document) -> Iterator[str]:
    yield from (f"collectives: {caveat}" for caveat in traffic_caveats(document.index, document.traffic))
    with suppress(HloError):
        yield from (f"peak memory: {caveat}" for caveat in document.memory.caveats)


def _totals(document: Document) -> Totals:
    collectives = document.traffic.collectives
    total = total_of(collectives)
    figures = {
        "instructions": document.module.instruction_count,
        "collectives": len(collectives),
        **dict(sorted(Counter(c.opcode for c in collectives).items())),
        "bytes_sent": None if total.at_least else total.bytes_sent,
        "peak_bytes": peak_bytes(document),
    }
    xla = None if document.verification.is_broken else xla_figures_of(document.index).memory
    return Totals(
        figures, list(_caveats(document)), Counter(map(_traffic, collectives)), xla.total_bytes if xla else None
    )


class Explained(NamedTuple):
    """A collective and its cause."""

    name: Name
    traffic: Hashable
    opcode: str
    axes: str
    has_axes: bool
    scope: str | None
    phase: Phase | None
    total: Total
    source: str | None
    cause: Cause | None


def _explained(document: Document, collective: Collective) -> Explained:
    cause = None
    if not document.verification.is_broken:
        found = cause_of(document.index, collective.site.instruction, document.load_options.mesh)
        if found.kind is not CauseKind.UNKNOWN:
            cause = Cause(found.kind, found.source, found.text)  # without its instructions
    return Explained(
        name=_name_of(document, collective.site.instruction),
        traffic=_traffic(collective),
        opcode=collective.opcode,
        axes=axes_text(collective),
        has_axes=bool(collective.axes),
        scope=collective.scope,
        phase=collective.phase,
        total=total_of([collective]),
        source=(cause and cause.source) or collective.source,
        cause=cause,
    )


def explained_collectives(document: Document, traffic: Container[Hashable]) -> list[Explained]:
    """Returns those that are counted under one of these keys of `Totals.traffic`."""
    return [_explained(document, c) for c in document.traffic.collectives if _traffic(c) in traffic]


class Flops(NamedTuple):
    flops: int  # over the whole step
    scope: str | None
    name: Name


def _matmuls(document: Document) -> list[Flops]:
    runs = matmul_runs(whole_work(document.require_valid("The cost")))
    return [Flops(run.flops, run.place.path, _name_of(document, run.matmul.inst)) for run in runs]


def held_at_peak(document: Document) -> Counter[str]:
    """Returns the bytes of each argument or scope."""
    earliest = document.earliest.module if document.earliest else None
    held = Counter[str]()
    for content in contents_of(document.index, earliest)[0]:
        held[content.group or content.argument or content.place.path or ""] += content.buffer.bytes
    return held


class Advised(NamedTuple):
    rule: str
    message: str
    source: str | None
    scope: str | None = None
    name: Name | None = None


def _advice(document: Document) -> list[Advised]:
    found = []
    for advice in document.advice:
        one = Advised(advice.rule, advice.message, advice.source)
        for first in advice.instructions[:1]:
            one = one._replace(scope=place_of(document.index, first).path, name=_name_of(document, first))
        found.append(one)
    return found


class Side:
    """One of two modules that are compared. If it `works_ahead`, another process begins at once; use it in `with`."""

    def __init__(self, document: Document, works_ahead: bool = False) -> None:
        self.document = document
        is_large = document.module.instruction_count >= _INSTRUCTIONS_WORTH_A_PROCESS
        self.worker = Worker(document, works_ahead and is_large)
        self.totals = self.worker.start(_totals)
        self.matmuls = self.worker.start(_matmuls)
        self.advice = self.worker.start(_advice)
        self.unchecked_rules = self.worker.start(unchecked_rules)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.worker.close()

    def site(self, name: Name) -> Site | None:
        """Returns None only in a module that has two computations of one name."""
        computation = self.document.module.by_name[name[0]]
        inst = computation.by_name.get(name[1])
        return Site(computation, inst) if inst else None
