"""What each pass of a compilation did, from the files that XLA wrote between them."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from hashlib import blake2b
from typing import NamedTuple

from inspector.analysis.collectives.collectives import traffic_of
from inspector.analysis.diff.fingerprints import Fingerprints, Numbering
from inspector.base.errors import HloError
from inspector.files.dump_folder import PIPELINE_START, Stage
from inspector.files.read import read_modules
from inspector.files.worker_pool import map_files
from inspector.index.module_index import ModuleIndex
from inspector.verify.context import Options
from inspector.verify.diagnostics import Severity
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


def _census(path: str, profile: str) -> Census:
    try:
        index = ModuleIndex(*read_modules(path)[0])
    except HloError as error:
        return Census(
            instructions=0,
            opcodes=Counter(),
            collectives=None,
            errors={"input": str(error)},
            error_count=1,
            warnings=0,
            digest=b"",
        )
    module = index.module
    result = Verifier(Options(profile=profile)).verify(module, index)
    numbering = _Digests()
    fingerprints = map(Fingerprints(index, numbering).of, reversed(module.computations))
    digest = numbering.number((numbering.of_attributes(module.attributes), *sorted(fingerprints)))
    return Census(
        instructions=module.instruction_count,
        opcodes=Counter({opcode: len(found) for opcode, found in index.by_opcode.items()}),
        collectives=None if result.is_broken else len(traffic_of(index).collectives),
        errors={d.rule: d.message for d in reversed(result.diagnostics) if d.severity is Severity.ERROR},
        error_count=result.count(Severity.ERROR),
        warnings=result.count(Severity.WARNING),
        digest=digest.to_bytes(8),
    )


def _enclosing(stages: Sequence[Stage]) -> dict[int, int]:
    """For a step inside a nested pipeline, the later step at which the pass around that pipeline has finished."""
    enclosing: dict[int, int] = {}
    stack: list[tuple[str, list[int]]] = []
    for number, stage in enumerate(stages):
        if stage.step is None:
            continue
        resumable = [name for name, _ in stack]
        if stage.after == PIPELINE_START:
            resumable = resumable[-1:]
        if stage.pipeline not in resumable:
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


def pass_steps(
    stages: Sequence[Stage], watch: Callable[[Iterable[Census]], Iterable[Census]] = iter, profile: str = "auto"
) -> list[PassStep]:
    """A step for each stage that has a known place in the order. `watch` may show progress."""
    if any(stage.step is not None for stage in stages):  # a named stage in the middle has no known place among them
        stages = [stage for stage in stages if not stage.is_amid_passes]
    censuses = list(watch(map_files(partial(_census, profile=profile), [stage.path for stage in stages])))
    enclosing = _enclosing(stages)
    steps = []
    reported: set[str] = set()
    for number, (stage, census) in enumerate(zip(stages, censuses)):
        changed = number == 0 or census.digest != censuses[number - 1].digest
        last = number
        while last in enclosing:
            last = enclosing[last]
        lasting = [rule for rule in census.errors if all(rule in later.errors for later in censuses[number : last + 1])]
        broke = next((census.errors[rule] for rule in lasting if rule not in reported), "")
        reported = reported.union(lasting).intersection(census.errors)
        outer = stages[enclosing[number]] if number in enclosing else None
        steps.append(
            PassStep(stage=stage, blamed=_blamed(stage, outer, changed), census=census, changed=changed, broke=broke)
        )
    return steps


def first_with(steps: Sequence[PassStep], opcode: str) -> PassStep | None:
    return next((step for step in steps if step.census.opcodes[opcode] or step.census.opcodes[f"{opcode}-start"]), None)
