"""Damages HLO text, and runs everything behind the parser on it. Only an `HloError` may come of that."""

import json
import re
from contextlib import suppress
from functools import partial
from xml.etree import ElementTree

from helpers import DATA, SAMPLES, text_of
from mutations import mutate
from random_modules import random_module
from shared_inputs import GPU, TPU, VMEM

import inspector
from inspector.chips.chip_files import load_chip
from inspector.edit.edits import check_edit
from inspector.edit.search import search
from inspector.evaluate.comparison import compare_runs
from inspector.files.read import OutOfMemoryText, contents_of
from inspector.formats.out_of_memory import read_out_of_memory
from inspector.index.module_index import ModuleIndex
from inspector.render.ci import formats as ci_formats
from inspector.render.graphviz.rendering import dot_of
from inspector.render.html.contents import module_contents
from inspector.render.html.markdown import markdown_report
from inspector.render.terminal import diagnostics as terminal
from inspector.render.terminal.ansi import plain
from inspector.render.terminal.panel_rows import Arrangement, Page
from inspector.session.document import Document, LoadOptions
from inspector.verify.batch import result_of
from inspector.verify.budget.usage import Spending
from inspector.verify.context import Options
from inspector.verify.engine import Verifier
from inspector.verify.registry import RULES
from inspector.views.graph.cards import MAX_NODES
from inspector.views.graph.diagram import of_model
from inspector.views.graph.instructions import of_computation, of_neighbourhood
from inspector.views.lanes.picture import of_lanes
from inspector.views.pictures import of_devices
from inspector.views.report import Report
from inspector.views.topics import (
    aliases,
    channels,
    collectives,
    devices,
    instruction,
    memory,
    problems,
    reach,
    shardings,
    summary,
    tasks,
)
from inspector.views.topics.advice import advice_report
from inspector.views.topics.cost import cost_report
from inspector.views.topics.diff import diff_report
from inspector.views.topics.diff_sides import Side
from inspector.views.topics.out_of_memory import out_of_memory_report
from inspector.views.topics.outline import outline_report
from inspector.views.topics.partition import partition_report
from widgets.rows.listing import Filter, Listing
from widgets.rows.side_by_side import Comparison
from widgets.rows.source_rows import Look, SourceRows
from widgets.snapshot import Snapshot

_TOKEN = re.compile(r"[\w.%-]+|\s+|.", re.DOTALL)
_ODD_TOKENS = [
    *"(){}[],=\"'?#:\\\n\r\x1bé",
    "/*",
    "//",
    "...",
    "-1",
    "0",
    "99999999999",
    "9" * 30,
    "<=",
    "ROOT ",
    "ENTRY ",
    "()",
    "{}",
    "token[]",
]
_MAX_EVALUATED = 1 << 16  # elements
_BASELINE = Document(inspector.load(SAMPLES[0]))


def seed_texts():
    corners = (
        line.split(maxsplit=1)[1].rpartition(" | ") for line in (DATA / "verdicts.txt").read_text().splitlines()[2:]
    )
    return [
        *(path.read_text() for path in (*SAMPLES, DATA / "convnet-before.hlo") for _ in range(8)),
        *(rule.example for rule in RULES.values() if rule.example),
        *(text_of(body, header) for header, _, body in corners),
        *map(partial(random_module, steps=3), range(60)),
        *(GPU, TPU, VMEM) * 8,
    ]


def damaged(rng, text):
    if rng.random() < 0.5:
        with suppress(ValueError, IndexError):  # these edits expect text that is whole
            return mutate(rng, text)[0]
    tokens = _TOKEN.findall(text) or [""]
    at = rng.randrange(len(tokens))
    tokens[at : at + rng.choice([0, 1, 1, 1, 3, 30])] = [rng.choice(rng.choice([_ODD_TOKENS, tokens, [""]]))]
    return "".join(tokens)


def _checked(document):
    result = document.partitioned
    sizes = (
        inst.shape.elements
        for _, inst in document.module.sites()
        if hasattr(inst.shape, "elements") and hasattr(inst.shape, "dims")
    )
    is_small = max(sizes, default=0) <= _MAX_EVALUATED and "window" not in result.text and "while" not in result.text
    return partition_report(result, compare_runs(document.module, result.module) if is_small else None)


def _markdown(document):
    rendered = markdown_report(module_contents(document, _BASELINE, is_short=True))
    assert not rendered.notes, rendered.notes[0]


def _jobs(version, site):
    document = version.document
    module = document.module
    first = next(module.sites())
    span = module.span_of(site)
    for report in (
        aliases.aliases_report,
        channels.channels_report,
        collectives.collectives_report,
        devices.devices_report,
    ):
        yield partial(report, document)
    for report in (
        problems.problems_report,
        shardings.shardings_report,
        summary.summary_report,
        tasks.tasks_report,
        _checked,
    ):
        yield partial(report, document)
    yield partial(memory.memory_report, document)
    yield partial(outline_report, document)
    yield partial(cost_report, document)
    yield partial(advice_report, document)
    yield lambda: cost_report(Document(module, LoadOptions(chip=load_chip("tpu-v7"))))
    yield partial(instruction.show_report, document, site)
    yield partial(shardings.sharding_view, document, site, 0)
    yield partial(shardings.tiles_report, document, site)
    yield partial(reach.reach_report, document, first, site, True)
    yield lambda: diff_report(Side(_BASELINE), Side(document), Comparison(_BASELINE, document).diff)
    yield lambda: [list(SourceRows(Listing(document, c, Filter()), Look())) for c in (None, site.computation)]
    yield lambda: [version.tree.line(node, True, 20) for node in version.tree.visible(module.by_name)]
    yield lambda: Spending(document.require_valid("A budget"), None).as_budget()
    yield partial(search, module, "source:a shape:f")
    yield partial(check_edit, document, site, module.source.text[span.start : span.end - 1])
    yield partial(version.edited, span, module.source.text[span.start : span.end - 1])
    yield lambda: dot_of(of_computation(document, None))
    yield lambda: dot_of(of_neighbourhood(document, site, 2))
    yield lambda: dot_of(of_devices(document, None))
    yield lambda: dot_of(of_model(document))
    yield lambda: dot_of(of_lanes(document, None, MAX_NODES))
    yield partial(inspector.extract, module, str(site), depth=2, strip_metadata=True)
    yield partial(inspector.to_text, module)
    yield partial(_markdown, document)


def _render(report):
    page = Page(report, Arrangement(), 80)
    assert all(isinstance(piece.text, str) for line in page[:60] for piece in line)
    json.dumps(report.data())


def exercise(data):
    try:
        contents = contents_of(data, "<text>")
    except inspector.HloError:
        return
    if isinstance(contents, OutOfMemoryText):
        with suppress(inspector.HloError):
            _render(out_of_memory_report(read_out_of_memory(contents.text)))
        return
    for module, artifacts in contents:
        options = Options("xla", layout_sensitive=True, mixed_precision=False)
        results = [result_of(Verifier(options).verify(module)), result_of(Verifier().verify(module))]
        assert not (
            broken := [d.message for result in results for d in result.diagnostics if d.rule == "internal-error"]
        ), broken[0]
        assert "\x1b" not in "".join(
            [*terminal.as_text(results, plain), *ci_formats.as_github(results), ci_formats.as_sarif(results)]
        )
        ElementTree.fromstring(ci_formats.as_junit(results, ["error"]))
        sites = list(module.sites())
        for job in (
            _jobs(Snapshot.of(Document(module, index=ModuleIndex(module, artifacts))), sites[len(data) % len(sites)])
            if sites
            else ()
        ):
            with suppress(inspector.HloError):
                if isinstance(report := job(), Report):
                    _render(report)
