"""What a module is, at a glance."""

from collections import Counter
from collections.abc import Iterable, Iterator
from heapq import nlargest
from typing import NamedTuple

from inspector.analysis.caveats import (
    expected_traffic,
    forecast_caveats,
    has_forecast,
    total_caveats,
    traffic_caveats,
    why_collectives_are_missing,
)
from inspector.analysis.collectives.collectives import Traffic, total_of
from inspector.analysis.cost.cost_caveats import hardware_caveats, profile_caveats, work_caveats
from inspector.analysis.outline.parts import Part
from inspector.analysis.outline.tree import Outline
from inspector.analysis.timing.prediction import Prediction, prediction_of
from inspector.base.errors import HloError
from inspector.base.formatting import (
    braced,
    dot_separated,
    format_bytes,
    format_flops,
    format_seconds,
    plural,
    sentence,
)
from inspector.index.devices.annotations import partitioned_reason
from inspector.index.devices.backend import backend_of
from inspector.ir.devices import Mesh
from inspector.ir.module import Computation, Instruction, Site
from inspector.ir.shape import ArrayShape, ShapeIndex, TupleShape, arrays, byte_size
from inspector.ir.traits import follows_start, forwards_buffer, result_index
from inspector.program.sources import short_source_of
from inspector.session.document import Document
from inspector.verify.diagnostics import Severity
from inspector.views.report import Fact, JsonObject, Report, site_data
from inspector.views.table import BYTES, COUNT, Column, Row, Subject, Table, lazily
from inspector.views.topics.advice import advice_caveats, advice_data, advice_entries, advice_in, unchecked_rules
from inspector.views.topics.collectives import sent_text
from inspector.views.topics.cost import part_line
from inspector.views.topics.fit import fit_data, fit_facts
from inspector.views.topics.measured import took_text
from inspector.views.topics.memory import peak_text, reserved_text, xla_data
from inspector.views.topics.outline import OutlineRows, part_data
from inspector.views.topics.problems import problem_tally
from inspector.views.topics.step_time import parts_text, predicted_text

_LARGEST_SHOWN = 10
_OUTLINE_ROWS = 8
_ADVICE_SHOWN = 3
_MOST_UNUSED_AXES = 2  # that are named; MaxText declares eleven
_ARRAY_COLUMNS = (
    Column("largest arrays"),
    Column("opcode", optional=1),
    Column("shape"),
    Column("bytes", BYTES),
    Column("source"),
)


def peak_bytes(document: Document) -> int | None:
    try:
        return document.memory.spaces[0].peak_bytes
    except HloError:
        return None


class _Array(NamedTuple):
    site: Site
    path: ShapeIndex
    shape: ArrayShape


def _is_stored(document: Document, computation: Computation, inst: Instruction) -> bool:
    """Whether its result is a buffer of its own, and not a view of another instruction's."""
    if inst.opcode == "parameter":
        return computation is document.module.entry
    if forwards_buffer(inst) or follows_start(inst):
        return False
    if isinstance(inst.shape, TupleShape):
        return inst.opcode not in ("tuple", "get-tuple-element", "copy", "while", "call", "conditional")
    return inst.opcode != "get-tuple-element"


def _stored_arrays(document: Document) -> Iterator[_Array]:
    """Yields them in order, but no more of one opcode and shape than could be shown."""
    counts = Counter[tuple[str, object]]()
    fused = document.index.fused
    for computation in document.module.computations:
        if computation in fused:
            continue
        for inst in computation.instructions:
            key = inst.opcode, inst.shape.identity
            if counts.get(key) != _LARGEST_SHOWN and _is_stored(document, computation, inst):
                counts[key] += 1
                result = result_index(inst)
                for index, array in arrays(inst.shape):
                    if index[: len(result)] == result:
                        yield _Array(Site(computation, inst), index, array)


def _largest_arrays(document: Document) -> list[_Array]:
    return nlargest(_LARGEST_SHOWN, _stored_arrays(document), key=lambda array: byte_size(array.shape) or 0)


def _qualified(label: str, text: str, caveats: Iterable[str]) -> list[Fact]:
    return [Fact(label, text), *(Fact("", sentence(caveat)) for caveat in caveats)]


def _memory_text(document: Document) -> tuple[str, list[str]]:
    """The figure, and its caveats."""
    try:
        estimate = document.memory
    except HloError as error:
        return "unknown", [str(error)]
    return f"an estimated {peak_text(estimate)}", list(estimate.caveats)


def _reserved_facts(document: Document) -> list[Fact]:
    text = "" if document.verification.is_broken else reserved_text(document)
    return [Fact("XLA reserves", text)] if text else []


def forecast_of(document: Document) -> Traffic | None:
    if document.verification.is_broken or not has_forecast(document.index):
        return None
    return expected_traffic(document.index, document.mesh)


def _traffic_text(document: Document) -> tuple[str, list[str]]:
    """Returns the figure and its caveats."""
    if forecast := forecast_of(document):
        text = f"a forecast {len(forecast.collectives):,}; {sent_text(total_of(forecast.collectives))}"
        return text, [*forecast_caveats(document.index), *total_caveats(forecast)]
    traffic = document.traffic
    text = f"{len(traffic.collectives):,}; {sent_text(total_of(traffic.collectives))}"
    if why_collectives_are_missing(document.index, traffic):
        text = f"unknown; {len(traffic.collectives):,} so far" if traffic.collectives else "unknown"
    return text, list(traffic_caveats(document.index, traffic))


def _facts(document: Document, mesh: Mesh | None) -> list[Fact]:
    module = document.module
    about = [module.name]
    if partitioned_reason(module):
        about.append("partitioned")
    elif document.awaits_partitioning:
        about.append("sharded, not yet partitioned")
    if module.is_scheduled:
        about.append("scheduled")
    if backend := backend_of(document.index):
        about.append(f"for {backend.upper()}")
    devices = f"{document.total_devices:,}"
    if mesh:
        split = [f"{axis.name}={axis.size}" for axis in mesh.axes if axis.size > 1]
        unused = len(mesh.axes) - len(split)
        if split and unused > _MOST_UNUSED_AXES:
            devices += f", mesh {', '.join(split)} and {unused} axes of size 1"
        else:
            devices += f", mesh {mesh}"
        if not document.mesh:
            devices += " (recovered from the groups)"
    size = f"{plural(module.instruction_count, 'instruction')} in {plural(len(module.computations), 'computation')}"
    return [
        Fact("module", ", ".join(filter(None, about))),
        Fact("size", size),
        Fact("devices", devices),
        *_time_facts(document),
        *_flops_facts(document),
        *_measured_facts(document),
        *_qualified("collectives", *_traffic_text(document)),
        *_qualified("peak memory", *_memory_text(document)),
        *_reserved_facts(document),
        *_chip_facts(document),
        *_unchecked_facts(document),
        Fact("problems", f"{problem_tally(document)} (profile {document.verification.profile})"),
    ]


def summary_report(document: Document, part: Part | None = None) -> Report:
    """Returns the module's facts, with the advice and the outline of the whole or of a part."""
    peak = peak_bytes(document)  # first, so that its working memory is freed before other analyses are cached
    module = document.module
    traffic = document.traffic
    mesh = document.mesh
    if not mesh and traffic.collectives and traffic.mesh.axes:
        mesh = traffic.mesh
    forecast = forecast_of(document)
    largest = _largest_arrays(document)
    advice = [] if document.verification.is_broken else advice_in(document, part)
    opcodes = sorted(document.index.by_opcode.items(), key=lambda pair: (-len(pair[1]), pair[0]))

    def array_row(array: _Array) -> Row:
        inst = array.site.instruction
        name = inst.name + (braced(array.path) if array.path else "")
        source = short_source_of(document.index, inst)
        return Row([name, inst.opcode, array.shape.plain, byte_size(array.shape), source], array.site)

    def opcode_row(opcode: str, found: list[Instruction]) -> Row:
        members = lazily(found, lambda inst: Subject(inst.name, target=document.index.site(inst)))
        return Row([opcode, len(found)], document.index.site(found[0]), members=members)

    def data() -> JsonObject:
        return {
            "module": module.name,
            "profile": document.verification.profile,
            "instructions": module.instruction_count,
            "computations": len(module.computations),
            "devices": document.total_devices,
            "mesh": mesh and {axis.name: axis.size for axis in mesh.axes},
            "scheduled": module.is_scheduled,
            "partitioned": bool(partitioned_reason(module)),
            "collectives": len(traffic.collectives),
            "forecast_bytes_sent": forecast and total_of(forecast.collectives).bytes_sent,
            "peak_bytes": peak,
            "xla": None if document.verification.is_broken else xla_data(document),
            "chip": document.chip and document.chip.name,
            "peak_memory": fit_data(document),
            "caveats": {
                "matmul_flops": [] if document.verification.is_broken else list(work_caveats(document.index)),
                "predicted_seconds": _time_caveats(_prediction(document)),
                "collectives": _traffic_text(document)[1],
                "peak_bytes": _memory_text(document)[1],
                "advice": [] if document.verification.is_broken else advice_caveats(document),
                "outline": [] if document.verification.is_broken else list(document.outline.caveats),
            },
            **_time_data(document),
            **_flops_data(document),
            "backend": backend_of(document.index),
            "problems": {severity: document.verification.count(severity) for severity in Severity},
            "advice": [advice_data(document, one) for one in advice[:_ADVICE_SHOWN]],
            "opcodes": {opcode: len(found) for opcode, found in opcodes},
            "largest": [
                site_data(site) | {"index": index, "shape": shape.plain, "bytes": byte_size(shape)}
                for site, index, shape in largest
            ],
        }

    tables = _outline_tables(document, part)
    if not part:
        tables.append(Table(_ARRAY_COLUMNS, list(map(array_row, largest))))
        tables.append(Table([Column("opcode"), Column("count", COUNT)], [opcode_row(*pair) for pair in opcodes]))
    facts = _facts(document, mesh)
    return Report(
        lines=["The whole module:"] if part else [],
        answer=[part_line(document, part) if part else _main_figures(document)],
        caveats=[fact.text for fact in facts if not fact.label],
        facts=facts,
        tables=[table._replace(is_main=bool(part)) for table in tables],
        entries=list(advice_entries(document, advice[:_ADVICE_SHOWN], is_brief=True)),
        entries_title=_advice_title(len(advice)),
        data=data,
    )


def _advice_title(count: int) -> str:
    if count > _ADVICE_SHOWN:
        return f"advice, the top {_ADVICE_SHOWN} of {count}"
    return "advice" if count else ""


def _outline(document: Document) -> Outline | None:
    return None if document.verification.is_broken else document.outline


def _flops_facts(document: Document) -> list[Fact]:
    outline = _outline(document)
    if outline is None:
        return []
    caveats = list(work_caveats(document.index))
    if not outline.root.flops and not caveats:
        return []
    text = f"{format_flops(outline.root.matmul_flops)} of matmuls"
    if outline.root.attention_flops:
        text += f" and {format_flops(outline.root.attention_flops)} of fused attention"
    if not outline.per_device:
        text += " on all devices together"
    elif document.total_devices > 1:
        text += " on each device"
    return _qualified("flops", text, caveats)


def _prediction(document: Document) -> Prediction | None:
    if document.verification.is_broken or not document.chip:
        return None
    return prediction_of(document.index, document.chip, document.load_options.mesh)


def _time_caveats(prediction: Prediction | None) -> list[str]:
    if prediction is None:
        return []
    return [*([f"some time is left out: {prediction.left_out}"] if prediction.left_out else []), prediction.accuracy]


def _time_facts(document: Document) -> list[Fact]:
    prediction = _prediction(document)
    if not prediction or not prediction.seconds:
        return []
    text = f"{predicted_text(prediction.seconds, prediction.utilization)}: {parts_text(prediction.parts)}"
    return _qualified("time", text, _time_caveats(prediction))


def _time_data(document: Document) -> JsonObject:
    prediction = _prediction(document)
    return {
        "predicted_seconds": prediction and prediction.seconds,
        "utilization": prediction and prediction.utilization,
    }


def _measured_facts(document: Document) -> list[Fact]:
    if document.verification.is_broken or not document.index.measured:
        return []
    return _qualified("a step took", took_text(document.cost), profile_caveats(document.index))


def _chip_facts(document: Document) -> list[Fact]:
    caveats = hardware_caveats(document.index, document.chip) if document.chip else ()
    said = _memory_text(document)[1]
    return [*fit_facts(document), *(Fact("", sentence(caveat)) for caveat in caveats if caveat not in said)]


def _unchecked_facts(document: Document) -> list[Fact]:
    count = 0 if document.verification.is_broken else len(unchecked_rules(document))
    return [Fact("unchecked", f"{plural(count, 'rule')} of advice; `advise` says why")] if count else []


def _outline_tables(document: Document, part: Part | None = None) -> list[Table]:
    """The top of the outline or of that part, if there is a model to show. Shares are of the module."""
    outline = _outline(document)
    if outline is None or not (outline.basis == "scopes" or outline.root.flops or outline.root.measured_seconds):
        return []
    rows = OutlineRows(document, outline.root)
    title = "outline" if outline.basis == "scopes" else "outline, found by structure"
    return [rows.table(rows.fitted(part or outline.root, _OUTLINE_ROWS), title)]


def _flops_data(document: Document) -> JsonObject:
    outline = _outline(document)
    return {
        "matmul_flops": outline and outline.root.matmul_flops,
        "attention_flops": outline and outline.root.attention_flops,
        "per_device": outline and outline.per_device,
        "outline": outline and part_data(outline.root, depth=1),
    }


def _main_figures(document: Document) -> str:
    outline = _outline(document)
    peak = peak_bytes(document)
    traffic = document.traffic
    figures = [f"took {fact.text}" for fact in _measured_facts(document)[:1]]
    if not figures and (prediction := _prediction(document)) and prediction.seconds:
        figures.append(f"{format_seconds(prediction.seconds)} (predicted)")
    if outline and outline.root.flops:
        figures.append(format_flops(outline.root.flops))
    if peak is not None:
        figures.append(f"{format_bytes(peak)} peak memory")
    if forecast := forecast_of(document):
        total = total_of(forecast.collectives)
        figures.append(f"{total.bound}{format_bytes(total.bytes_sent)} sent (forecast)")
    elif why_collectives_are_missing(document.index, traffic):
        figures.append("traffic unknown")
    elif traffic.collectives:
        total = total_of(traffic.collectives)
        figures.append(f"{total.bound}{format_bytes(total.bytes_sent)} sent")
    whose = "One run"
    if outline and not outline.per_device:
        whose = "Before partitioning"
    elif document.total_devices > 1:
        whose = "Each device"
    return f"{whose}: {dot_separated(*figures) or 'no figure is known'}"
