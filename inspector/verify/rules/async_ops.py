"""`async-start`, `async-update` and `async-done`, and their short forms such as `slice-start`."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from inspector.base.formatting import plural, shortened
from inspector.ir.attributes import NO_ATTRIBUTES, Attributes
from inspector.ir.module import Computation, Instruction
from inspector.ir.opcodes import ASYNC_STEPS, OPCODES
from inspector.ir.shape import Shape, TupleShape, is_known
from inspector.ir.shape_equality import Relation
from inspector.ir.source import NAME, OPCODE, SHAPE
from inspector.ir.traits import async_step, carries_handles
from inspector.verify.checks import (
    Phase,
    instruction_rule,
    module_rule,
)
from inspector.verify.context import RuleContext
from inspector.verify.registry import Finding, Findings, Level
from inspector.verify.rules.calls import execution_threads, threads_are_known
from inspector.verify.rules.start_done import may_come_from_outside, origins_of_handle, users_of_starts

_MAY_HOLD_A_START = ("while", "call", "conditional")
_TRANSFER_GROUP = frozenset({"send", "recv", "bitcast", "tuple", "parameter"})


def _bound(inst: Instruction) -> tuple[TupleShape, Shape] | None:
    """The operands and the result that a start or an update has so far."""
    if isinstance(inst.shape, TupleShape) and len(inst.shape.elements) > 1:
        operands, result = inst.shape.elements[:2]
        if isinstance(operands, TupleShape):
            return operands, result
    return None


def _is_prefix(part: Shape, whole: Shape, fit: Relation) -> bool:
    if fit(part, whole) or part == TupleShape():
        return True
    if (
        not isinstance(part, TupleShape)
        or not isinstance(whole, TupleShape)
        or len(part.elements) > len(whole.elements)
    ):
        return False
    return all(_is_prefix(a, b, fit) for a, b in zip(part.elements, whole.elements))


def _operand_errors(inst: Instruction, first: int, expected: Sequence[Shape], fit: Relation) -> Findings:
    given = inst.operands[first:]
    if len(given) != len(expected):
        yield Finding(
            f"the shape binds {plural(len(expected), 'operand')} here, but there are {len(given)}", part=SHAPE, at=inst
        )
        return
    for number, (operand, shape) in enumerate(zip(given, expected), first):
        if not fit(operand.shape, shape):
            yield Finding(
                fit.contrast(f"operand {number} is", operand.shape, "the shape binds", shape), part=number, at=inst
            )


@instruction_rule(
    "async-shape", Level.ERROR, Phase.ASYNC, opcodes=(name for name in ASYNC_STEPS if not name.endswith("-done"))
)
def async_shape(inst: Instruction, context: RuleContext) -> Findings:
    """An asynchronous start or update must have the shape `((operands...), result, context...)`.

    Example:
        x = f32[4] parameter(0)
        start = ((f32[8]), f32[4]) negate-start(x)
        done = f32[4] negate-done(start)
    """
    bound = _bound(inst)
    if bound is None and is_known(inst.shape):
        yield Finding(
            f"expected ((operands...), result, context...), but the shape is {shortened(inst.shape.plain)}", part=SHAPE
        )
    elif bound and async_step(inst) == "start":
        yield from _operand_errors(inst, 0, bound[0].elements, context.setting.fit)


def _signature(chain: list[Instruction]) -> Hashable:
    """All that decides whether the steps agree with one another."""
    steps = [(step.opcode, step.shape.identity, id(step.attributes)) for step in chain]
    return *steps, *[update.operands for update in chain[1:-1]]


class _Chains:
    """The sequences of a start, any updates and a done in a module."""

    def __init__(self, context: RuleContext) -> None:
        self._context = context
        self._fit = context.setting.fit
        self._passed: set[Hashable] = set()
        self._steps = self._unsettled_steps()
        self._origins = {step: self._origins_of(step) for step in self._steps if async_step(step) != "start"}
        self._earlier = {  # the likeliest first
            step: [origin for origin in origins if async_step(origin) in ("start", "update")]
            for step, origins in self._origins.items()
        }

    def _unsettled_steps(self) -> list[Instruction]:
        """Returns the steps in the order of the text, less each start whose one user is a done that agrees with it."""
        index = self._context.index
        present = {opcode: index.instructions(opcode) for opcode in index.by_opcode.keys() & ASYNC_STEPS}
        steps = set().union(*present.values())
        for start in (start for opcode, found in present.items() if OPCODES[opcode].step == "start" for start in found):
            computation = index.parent[start]
            pair = [start, *index.fact_of(computation, users_of_starts)[start]]
            done = pair[-1]
            if len(pair) == 2 and done in steps and async_step(done) == "done" and done.operands[0] is start:
                if start is not computation.root and self._context.invalid.isdisjoint(pair):
                    if not self._disagreements(pair):
                        steps.difference_update(pair)
        return sorted(steps, key=index.offset)

    def _disagreements(self, chain: list[Instruction]) -> list[Finding]:
        signature = _signature(chain)
        if signature in self._passed or not all(map(_bound, chain[:-1])):
            return []
        findings = list(self._chain_errors(chain))
        if not findings:
            self._passed.add(signature)
        return findings

    def _origins_of(self, step: Instruction) -> list[Instruction]:
        source = step.operands[0]
        if source.opcode in ASYNC_STEPS:
            return [source]
        return origins_of_handle(source, self._context)

    def errors(self) -> Findings:
        yield from self._steps_without_start()
        chains: dict[Instruction, list[Instruction]] = {}
        for step in self._steps:
            if async_step(step) == "done" and (chain := self._chain_to(step)):
                start = chain[0]
                if start in chains:
                    related = [("it is finished here too", chains[start][-1])]
                    yield Finding(f"{start.name} is finished twice", part=NAME, at=step, related=related)
                chains.setdefault(start, chain)
        yield from self._unfinished_steps()
        for chain in chains.values():
            if self._context.invalid.isdisjoint(chain):
                yield from self._disagreements(chain)

    def _steps_without_start(self) -> Findings:
        for step, origins in self._origins.items():
            if self._earlier[step] or step in self._context.invalid:
                continue
            if all(origin.opcode in OPCODES for origin in origins):
                source = step.operands[0]
                message = f"{source.name} does not come from an asynchronous start or update"
                yield Finding(message, part=0, at=step, needs_whole=may_come_from_outside(source))

    def _unfinished_steps(self) -> Findings:
        context = self._context
        # A step that is too broken to follow may be the one that finishes a chain.
        malformed = {inst for inst in context.invalid if inst.opcode in ASYNC_STEPS}.difference(self._steps)
        all_followed = not malformed and all(self._earlier.values())
        finished = self._leading_to_a_done()
        for step in self._steps:
            if async_step(step) == "done" or step in context.invalid or not context.users_are_known(step):
                continue
            users = context.index.fact_of(context.index.parent[step], users_of_starts)[step]
            if misuser := next((user for user in users if not self._may_use(user)), None):
                message = f"{step.name} is unfinished, so {misuser.opcode} cannot use it"
                yield Finding(message, part=misuser.operands.index(step), help="use the result of its done", at=misuser)
            elif step not in finished and all_followed and context.invalid.isdisjoint(users):
                message = f"{step.name} is never finished"
                yield Finding(message, part=NAME, help="add its done", at=step, needs_whole=True)

    @staticmethod
    def _may_use(user: Instruction) -> bool:
        return (
            async_step(user) in ("update", "done")
            or carries_handles(user)
            or user.opcode in _MAY_HOLD_A_START
            or user.opcode not in OPCODES
        )

    def _leading_to_a_done(self) -> set[Instruction]:
        waiting = [step for step in self._steps if async_step(step) == "done"]
        reached = set(waiting)
        while waiting:
            earlier = [step for step in self._earlier.get(waiting.pop(), ()) if step not in reached]
            reached.update(earlier)
            waiting += earlier
        return reached

    def _chain_to(self, done: Instruction) -> list[Instruction]:
        """The steps from a start to `done`. Empty if there is no start."""
        chain = {done: None}
        step = done
        while earlier := [one for one in self._earlier.get(step, ()) if one not in chain]:
            step = earlier[0]
            chain[step] = None
            if async_step(step) == "start":
                return list(reversed(chain))
        return []

    def _chain_errors(self, chain: list[Instruction]) -> Findings:
        start, done = chain[0], chain[-1]
        fit = self._fit
        bounds = [bound for step in chain[:-1] if (bound := _bound(step))]
        for step in chain[1:]:
            if disagreement := self._disagreement(start, step):
                yield Finding(
                    f"{disagreement} {start.name}", part=OPCODE, at=step, related=[(f"{start.name} is here", start)]
                )
                return
        for update, before, after in zip(chain[1:], bounds, bounds[1:]):
            if not all(_is_prefix(a, b, fit) for a, b in zip(before, after)):
                yield Finding(
                    "an update may add to the operands and result bound so far, but not change them",
                    part=SHAPE,
                    at=update,
                )
                return
            yield from _operand_errors(update, 1, after[0].elements[len(before[0].elements) :], fit)
        operands, result = bounds[-1]
        if start.opcode != "async-start":
            gives = done.shape if _is_prefix(result, done.shape, fit) else result
            yield from self._inner_errors(start, operands, gives)
        elif (callee := self._context.module.callee(start, "calls")) and (program := callee.program_shape):
            takes = TupleShape(program.parameters)
            gives = program.result
            if callee.root in self._context.misdeclared:
                return
            if not _is_prefix(operands, takes, fit) or len(operands.elements) < len(takes.elements):
                yield Finding(
                    fit.contrast("the operands are", operands, f"{callee.name} takes", takes), part=SHAPE, at=chain[-2]
                )
            elif not _is_prefix(result, gives, fit):
                yield Finding(
                    fit.contrast("the result is", result, f"{callee.name} gives", gives), part=SHAPE, at=chain[-2]
                )
        else:
            return
        if not fit(gives, done.shape):
            yield Finding(
                fit.contrast(f"{start.name} gives", gives, "this is declared as", done.shape), part=SHAPE, at=done
            )

    def _disagreement(self, start: Instruction, step: Instruction) -> str:
        callee = self._context.module.callee(start, "calls") if start.opcode == "async-start" else None
        wraps = callee.root.opcode if callee else OPCODES[start.opcode].wraps
        if wraps and OPCODES[step.opcode].wraps not in ("", wraps):
            return f"{step.opcode} cannot follow the {wraps} begun by"
        ours, theirs = step.attributes, start.attributes
        if "calls" in ours and ours.calls != theirs.calls:
            return "calls differs from that of"
        if "async_execution_thread" in ours and ours.async_execution_thread != theirs.async_execution_thread:
            return "async_execution_thread differs from that of"
        return ""

    def _inner_errors(self, start: Instruction, operands: TupleShape, result: Shape) -> Findings:
        """The findings on the one instruction that a short form stands for."""
        inner = OPCODES[OPCODES[start.opcode].wraps]
        own = {*inner.required, *inner.optional, "frontend_attributes"}
        attributes = Attributes(attribute for attribute in start.attributes.written if attribute.key in own)
        stand_ins = tuple(
            Instruction(
                name="", opcode="parameter", shape=shape, operands=(), attributes=NO_ATTRIBUTES, start=0, length=0
            )
            for shape in operands.elements
        )
        implied = replace(start, opcode=inner.name, shape=result, operands=stand_ins, attributes=attributes)
        return [finding._replace(at=start) for finding in self._context.check_implied(implied)]


@module_rule("async-chain", Level.ERROR, Phase.ASYNC)
def async_chain(context: RuleContext) -> Findings:
    """An asynchronous start must lead, through any updates, to exactly one done that gives its computation's result.

    Until then only tuples, copies, barriers and control flow may hold it.

    Example:
        x = f32[4] parameter(0)
        start = ((f32[4]), f32[4]) negate-start(x)
        done = f32[8] negate-done(start)
    """
    return _Chains(context).errors()


@module_rule("async-computation", Level.ERROR, Phase.ASYNC)
def async_computation(context: RuleContext) -> Findings:
    """Only asynchronous instructions may call an asynchronous computation, and on thread `main` it does one thing.

    Example:
        work {
          a = f32[4] parameter(0)
          b = f32[4] negate(a)
          ROOT c = f32[4] negate(b)
        }
        ENTRY main {
          x = f32[4] parameter(0)
          start = ((f32[4]), f32[4]) async-start(x), calls=work
          ROOT done = f32[4] async-done(start)
        }
    """
    starts_of: dict[Computation, list[Instruction]] = {}
    for start in context.valid_instructions("async-start"):
        if (callee := context.module.callee(start, "calls")) and callee.fully_parsed:
            starts_of.setdefault(callee, []).append(start)
    if not starts_of or not threads_are_known(context):
        return
    threads = execution_threads(context)
    for callee, starts in starts_of.items():
        related = [(f"{starts[0].name} starts it", starts[0])]
        for caller in context.index.callers(callee):
            if not caller.opcode.startswith("async-") and caller.opcode in OPCODES:
                yield Finding(
                    f"{callee.name} is asynchronous, so {caller.opcode} cannot call it", at=caller, related=related
                )
        grouped = len(starts) == 1 and starts[0].attributes.frontend("_collectives_group") is not None
        if grouped or callee in threads or all(inst.opcode in _TRANSFER_GROUP for inst in callee.instructions):
            continue
        extra = [
            inst
            for inst in callee.instructions
            if inst is not callee.root and inst.opcode not in ("parameter", "get-tuple-element")
        ]
        if extra:
            message = f"{callee.name} holds {extra[0].name} besides its root, which thread main does not allow"
            yield Finding(
                message,
                part="calls",
                help="wrap the work in a call or a fusion",
                at=starts[0],
                related=[("it is here", extra[0])],
            )
