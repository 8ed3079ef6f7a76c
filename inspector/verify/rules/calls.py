"""Fusions, loops and threads: what a caller asks of its callee beyond its shapes."""

from inspector.ir.module import Computation, Instruction
from inspector.ir.opcodes import ASYNC_STEPS, OPCODES
from inspector.ir.shape_equality import same
from inspector.ir.source import NAME
from inspector.verify.checks import (
    Phase,
    instruction_rule,
    module_rule,
)
from inspector.verify.context import RuleContext
from inspector.verify.registry import Finding, Findings, Level

# These two follow XLA's own test for a side effect.
_ALWAYS_EFFECTFUL = frozenset(
    "send recv send-done recv-done infeed outfeed rng rng-get-and-update-state collective-broadcast trace"
    " all-reduce-start all-reduce-done all-gather-start all-gather-done collective-permute-start"
    " collective-permute-done".split()
)
_EFFECTFUL_ON_A_CHANNEL = frozenset("all-reduce all-gather all-to-all reduce-scatter collective-permute".split())


def _has_side_effect(inst: Instruction, context: RuleContext) -> bool:
    """Whether it has one of its own. XLA does not look into the callees of dead code in a fusion."""
    if inst.opcode in _EFFECTFUL_ON_A_CHANNEL:
        lone = inst.channel_id is not None and context.module.topology.partitions == 1
        return lone or inst.attributes.constrain_layout
    return inst.opcode in _ALWAYS_EFFECTFUL or inst.opcode not in OPCODES or inst.attributes.custom_call_has_side_effect


def _used_in(body: Computation) -> set[Instruction]:
    return {operand for inst in body.instructions for operand in inst.operands}


def _uses_all_but_root(body: Computation) -> bool:
    used = _used_in(body)
    return len(used) == len(body.instructions) - 1 and body.root not in used


def _fused_body_errors(body: Computation, fusion: Instruction, context: RuleContext) -> Findings:
    used = _used_in(body)
    if not context.users_are_known(body.root) or not body.in_order or not context.invalid.isdisjoint(body.instructions):
        return
    related = [(f"{body.name} is fused here", fusion)]
    if body.root in used:
        yield Finding("the root of a fused computation cannot have users", part=NAME, at=body.root, related=related)
        return
    for inst in body.instructions:
        if inst not in used and inst is not body.root and not _has_side_effect(inst, context):
            help = "remove it, and its operand of the fusion" if inst.opcode == "parameter" else "remove it"
            yield Finding(
                f"nothing uses {inst.name}, and a fusion cannot hold dead code",
                part=NAME,
                help=help,
                at=inst,
                related=related,
            )


@module_rule("fusion", Level.ERROR, Phase.CALLS)
def fusion(context: RuleContext) -> Findings:
    """A fused computation belongs to one fusion, is not the entry, and holds no dead code, parameters included.

    Example:
        fused {
          a = f32[4] parameter(0)
          b = f32[4] parameter(1)
          ROOT c = f32[4] negate(a)
        }
        ENTRY main {
          x = f32[4] parameter(0)
          ROOT y = f32[4] fusion(x, x), kind=kLoop, calls=fused
        }
    """
    owners: dict[Computation, Instruction] = {}
    by_name, entry, fact_of = context.module.by_name, context.module.entry, context.index.fact_of
    for inst in context.index.instructions("fusion", "fusion-start"):
        body = by_name.get(inst.attributes.calls)
        if body is None:
            continue
        owner = owners.setdefault(body, inst)
        if owner is not inst:
            message = f"{body.name} already belongs to the fusion {owner.name}"
            yield Finding(
                message, part="calls", help="give each fusion its own copy", at=inst, related=[("which is here", owner)]
            )
        elif body is entry:
            yield Finding("the entry cannot be a fused computation", part="calls", at=inst)
        elif not fact_of(body, _uses_all_but_root):
            yield from _fused_body_errors(body, inst, context)


@instruction_rule("loop-state", Level.MISSED, Phase.CALLS, opcodes={"while"})
def loop_state(inst: Instruction, context: RuleContext) -> Findings:
    """A loop's body must give back the shape that it takes.

    Example:
        again {
          s = f32[4] parameter(0)
          ROOT yes = pred[] constant(true)
        }
        grow {
          s = f32[4] parameter(0)
          ROOT t = f32[8] concatenate(s, s), dimensions={0}
        }
        ENTRY main {
          x = f32[4] parameter(0)
          ROOT y = f32[8] while(x), condition=again, body=grow
        }
    """
    body = context.module.callee(inst, "body")
    if body and body.fully_parsed and len(body.parameters) == 1:
        takes, gives = body.parameters[0].shape, body.root.shape
        if same(takes, inst.operands[0].shape) and same(gives, inst.shape) and not same(takes, gives):
            yield Finding(same.contrast(f"the body {body.name} takes", takes, "gives", gives), part="body")


def threads_are_known(context: RuleContext) -> bool:
    return not context.is_unreadable_anywhere("execution_thread", "async_execution_thread", "calls")


def execution_threads(context: RuleContext) -> dict[Computation, str]:
    """The thread of each computation that is not on `main`. A start moves all that it reaches to its own."""
    module = context.module
    index = context.index
    threads = {c: c.attributes.execution_thread for c in module.computations if "execution_thread" in c.attributes}
    for start in index.instructions(*(name for name in ASYNC_STEPS if name.endswith("-start"))):
        thread = start.attributes.async_execution_thread
        if start.attributes.callees and (threads or thread != "main"):
            threads.update(dict.fromkeys(index.transitive_callees(module.callees(start)), thread))
    return {computation: thread for computation, thread in threads.items() if thread != "main"}


@module_rule("execution-thread", Level.ERROR, Phase.CALLS)
def execution_thread(context: RuleContext) -> Findings:
    """The callees of while, conditional and fusion must be on the thread of their caller.

    Example:
        fused {
          ROOT a = f32[4] parameter(0)
        }, execution_thread="host"
        ENTRY main {
          x = f32[4] parameter(0)
          ROOT y = f32[4] fusion(x), kind=kLoop, calls=fused
        }
    """
    threads = execution_threads(context)
    if not threads or not threads_are_known(context):
        return
    for inst in context.valid_instructions("while", "conditional", "fusion"):
        ours = threads.get(context.index.parent[inst], "main")
        for callee in context.module.callees(inst):
            theirs = threads.get(callee, "main")
            if theirs != ours:
                message = f'{callee.name} is on thread "{theirs}", but this {inst.opcode} is on "{ours}"'
                yield Finding(
                    message, help="cross threads with async-start", at=inst, related=[("it is defined here", callee)]
                )
