"""What each pass of a compilation did, from the files that XLA wrote between them."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from hashlib import blake2b
from typing import NamedTuple

from inspector.analysis.communication.collectives import traffic_of
from inspector.analysis.diff.fingerprints import Fingerprints, Numbering
from inspector.analysis.graph.module_index import ModuleIndex
from inspector.ir.diagnostics import Severity
from inspector.ir.errors import HloError
from inspector.loading.dump_folder import PIPELINE_START, Stage
from inspector.loading.read import read_modules
from inspector.loading.worker_pool import map_files
from inspector.verify.engine import Verifier


class Census(NamedTuple):
    instructions: int
    opcodes: Counter[str]
    collectives: int | None
    errors: dict[str, str]  # the first message of each rule
    error_count: int
    warnings: int
    digest: bytes  # of the structure


class PassStep(NamedTuple):
    stage: Stage
    blamed: str  # the pass that made this step differ from the last
    census: Census
    changed: bool
    broke: str  # the message of an error that first appears here and outlasts the pass


class _Digests(Numbering):
    """Numbers that mean the same in every process."""

    def number(self, key: object) -> int:
        return int.from_bytes(blake2b(repr(_ordered(key)).encode(errors="replace"), digest_size=8).digest())


def _ordered(key: object) -> object:
    if isinstance(key, frozenset):
        return sorted(map(repr, key))
    return tuple(map(_ordered, key)) if type(key) is tuple else key


def _census(path: str) -> Census:
    try:
        index = ModuleIndex(read_modules(path)[0])
    except HloError as error:
        return Census(0, Counter(), None, {"input": str(error)}, 1, 0, b"")
    module, numbering = index.module, _Digests()
    verdict, prints = Verifier().verify(module, index), Fingerprints(index, numbering)
    errors = {d.rule: d.message for d in reversed(verdict.diagnostics) if d.severity is Severity.ERROR}
    digest = numbering.number((numbering.of_attributes(module.attributes), *sorted(prints.of_computation.values())))
    return Census(
        module.instruction_count,
        Counter({opcode: len(found) for opcode, found in index.by_opcode.items()}),
        None if verdict.is_broken else len(traffic_of(index).collectives),
        errors,
        verdict.count(Severity.ERROR),
        verdict.count(Severity.WARNING),
        digest.to_bytes(8),
    )


def _enclosing(stages: Sequence[Stage]) -> dict[int, int]:
    """For a step inside a nested pipeline, the later step at which the pass round that pipeline has finished."""
    enclosing: dict[int, int] = {}
    stack: list[tuple[str, list[int]]] = []
    for number, stage in enumerate(stages):
        if stage.step is None:
            continue
        names = [name for name, _ in stack]
        if stage.pipeline not in (names[-1:] if stage.after == PIPELINE_START else names):
            stack.append((stage.pipeline, []))
        while stack[-1][0] != stage.pipeline:
            enclosing.update(dict.fromkeys(stack.pop()[1], number))
        stack[-1][1].append(number)
    return enclosing


def _blamed(stage: Stage, outer: Stage | None, changed: bool) -> str:
    if stage.step is None:
        return stage.name
    if not stage.before:  # written from inside one pass, which gives its name in place of the pipeline's
        return stage.pipeline
    if stage.after == PIPELINE_START:
        return outer.after if outer and changed else f"before {stage.pipeline}"
    return stage.after


def pass_steps(stages: Sequence[Stage], watch: Callable[[Iterable[Census]], Iterable[Census]] = iter) -> list[PassStep]:
    """`watch` may show progress."""
    if any(stage.step is not None for stage in stages):  # a named stage in the middle has no known place among them
        stages = [stage for stage in stages if "spmd" not in stage.name or stage.step is not None]
    censuses = list(watch(map_files(_census, [stage.path for stage in stages])))
    enclosing, steps, told = _enclosing(stages), [], set[str]()
    for number, (stage, census) in enumerate(zip(stages, censuses)):
        changed, last = not number or census.digest != censuses[number - 1].digest, number
        while last in enclosing:
            last = enclosing[last]
        lasting = [rule for rule in census.errors if all(rule in later.errors for later in censuses[number : last + 1])]
        broke = next((census.errors[rule] for rule in lasting if rule not in told), "")
        told = told.union(lasting).intersection(census.errors)
        outer = stages[enclosing[number]] if number in enclosing else None
        steps.append(PassStep(stage, _blamed(stage, outer, changed), census, changed, broke))
    return steps


def first_with(steps: Sequence[PassStep], opcode: str) -> PassStep | None:
    return next((step for step in steps if step.census.opcodes[opcode] or step.census.opcodes[f"{opcode}-start"]), None)
