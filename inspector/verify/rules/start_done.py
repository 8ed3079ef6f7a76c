"""Starts and dones that have opcodes of their own: send, recv, copy and three collectives."""

from inspector.base.formatting import listed
from inspector.index.module_index import ModuleIndex
from inspector.ir.custom_calls import Role, role_of
from inspector.ir.module import Computation, Instruction
from inspector.ir.opcodes import ASYNC_STEPS, DONE_OF, OPCODES, START_OF, TRANSFERS
from inspector.ir.source import NAME
from inspector.ir.traits import async_step, carries_handles
from inspector.verify.checks import (
    Phase,
    module_rule,
)
from inspector.verify.context import RuleContext
from inspector.verify.registry import Category, Finding, Findings, Level, describe

_AWAITING_DONE = frozenset({*DONE_OF, *(opcode for opcode in ASYNC_STEPS if OPCODES[opcode].step != "done")})


def _hands_on(user: Instruction) -> bool:
    return carries_handles(user) or user.opcode == "while"


def origins_of_handle(handle: Instruction, context: RuleContext) -> list[Instruction]:
    from inspector.index.value_tracing import handle_origins  # most handles go straight to their dones

    return list(handle_origins(context.index, handle))


def may_come_from_outside(handle: Instruction) -> bool:
    """Whether the start behind `handle` may be in a caller, or on a line that an excerpt leaves out."""
    return handle.opcode == "parameter" or _hands_on(handle)


def users_of_starts(computation: Computation) -> dict[Instruction, list[Instruction]]:
    """As `users_in`, but only for the steps that await a done, which is far quicker."""
    users: dict[Instruction, list[Instruction]] = {
        i: [] for i in computation.instructions if i.opcode in _AWAITING_DONE
    }
    for inst in computation.instructions:
        for operand in inst.operands:
            if operand in users and inst not in users[operand][-1:]:
                users[operand].append(inst)
    return users


def _are_all_paired(index: ModuleIndex) -> bool:
    """Whether each start goes straight to a done of its own, as nearly always, and none is a send or a recv."""
    if not index.by_opcode.keys().isdisjoint(TRANSFERS):
        return False
    computations: set[Computation] = set()
    for start_opcode, done_opcode in DONE_OF.items():
        starts = index.by_opcode.get(start_opcode, [])
        if len(starts) != len(index.by_opcode.get(done_opcode, [])):
            return False
        if starts:
            computations.update(map(index.parent.__getitem__, starts))
    for computation in computations:
        for start, users in index.fact_of(computation, users_of_starts).items():
            if done_opcode := DONE_OF.get(start.opcode, ""):
                if len(users) != 1 or users[0].opcode != done_opcode or len(users[0].operands) != 1:
                    return False
    return True


def _start_errors(start: Instruction, context: RuleContext) -> Findings:
    index = context.index
    done = DONE_OF[start.opcode]
    users = index.users(start)
    if len(users) == 1 and users[0].opcode == done:
        return
    if start.opcode not in TRANSFERS or start.channel_id is None:
        users = [user for user in users if role_of(user) is not Role.CONTROL_DEPENDENCY]
    parent = index.parent[start]
    wrapped = start.opcode in TRANSFERS and start is parent.root and any(map(async_step, index.callers(parent)))
    if (
        wrapped
        or not context.users_are_known(start)
        or any(user in context.invalid or user.opcode not in OPCODES for user in users)
    ):
        return
    related = [(f"{user.name} uses it", user) for user in users]
    if not users:
        yield Finding(f"{start.name} is never finished", part=NAME, help=f"add its {done}", at=start, needs_whole=True)
    elif len(users) > 1:
        names = listed([user.name for user in users])
        yield Finding(
            f"{start.opcode} has one user, its {done}, but this is used by {names}",
            part=NAME,
            at=start,
            related=related,
        )
    elif users[0].opcode != done and not _hands_on(users[0]):
        if users[0].opcode not in START_OF:  # the wrong kind of done is reported there
            yield Finding(
                f"{start.opcode} goes to its {done}, not to {users[0].opcode}", part=NAME, at=start, related=related
            )
    elif users[0].opcode != done and start.opcode in TRANSFERS and start.channel_id is not None:
        message = f"the user of a {start.opcode} is its {done}, not {users[0].opcode}"
        yield Finding(
            message, part=NAME, help="only a pipelined loop needs this", at=start, related=related, rule="indirect-done"
        )


def _done_errors(done: Instruction, context: RuleContext) -> Findings:
    wanted = START_OF[done.opcode]
    source = done.operands[0]
    if source.opcode == wanted:
        if done.opcode in TRANSFERS and source not in context.invalid:
            yield from _transfer_errors(source, done)
        return
    if done.opcode in TRANSFERS or done.opcode == "copy-done":
        found = source.opcode not in OPCODES or (source.opcode == "get-tuple-element" and done.opcode in TRANSFERS)
    else:
        found = any(
            origin.opcode == wanted or origin.opcode not in OPCODES for origin in origins_of_handle(source, context)
        )
    if not found:
        message = f"{done.opcode} finishes {wanted}, but {source.name} comes from {source.opcode}"
        yield Finding(message, part=0, at=done, needs_whole=may_come_from_outside(source))


def _transfer_errors(start: Instruction, done: Instruction) -> Findings:
    related = [(f"{start.name} is here", start)]
    if start.channel_id != done.channel_id:
        ours, theirs = ("no channel" if i.channel_id is None else f"channel {i.channel_id}" for i in (done, start))
        yield Finding(
            f"this has {ours}, but {start.name} has {theirs}",
            part="channel_id",
            help="give both one id",
            at=done,
            related=related,
        )
    elif done.channel_id is not None and start.attributes.is_host_transfer != done.attributes.is_host_transfer:
        yield Finding(
            f"this and {start.name} disagree on is_host_transfer", part="is_host_transfer", at=done, related=related
        )


def _unfinished(starts: list[Instruction], dones: list[Instruction], context: RuleContext) -> Findings:
    finished = {done.operands[0] for done in dones}
    carried = [start for start in starts if start not in finished and any(map(_hands_on, context.index.users(start)))]
    if not carried or context.invalid or not context.module.fully_parsed:
        return
    for done in dones:
        finished.update(origins_of_handle(done.operands[0], context))
    for start in carried:
        parent = context.index.parent[start]
        escapes = any(caller.opcode != "while" for caller in context.index.callers(parent))  # calls are not followed
        if start not in finished and not escapes:
            message = f"{start.name} is handed on, but reaches no {DONE_OF[start.opcode]}"
            yield Finding(message, part=NAME, at=start, rule="unfinished-start", needs_whole=True)


@module_rule("start-done", Level.ERROR, Phase.CHANNELS)
def start_done(context: RuleContext) -> Findings:
    """A send, recv or other start must have one user that leads to its done, and the two must agree on the channel.

    On the way it may pass through tuples, copies, barriers and loops.

    Example:
        x = f32[4] parameter(0)
        start = (f32[4], f32[4], u32[]) copy-start(x)
        y = f32[4] negate(x)
    """
    if _are_all_paired(context.index):
        return
    starts = context.valid_instructions(*DONE_OF)
    dones = context.index.instructions(*START_OF)
    for start in starts:
        if not start.attributes.retired:
            yield from _start_errors(start, context)
    for done in dones:
        if done not in context.invalid:
            yield from _done_errors(done, context)
    yield from _unfinished(starts, dones, context)


describe(
    "indirect-done",
    Level.DROPPED,
    """The one user of a send or recv on a channel must be its done.

    XLA has relaxed this so that loops can be pipelined, so in compiler output it is a note.

    Example:
        t = token[] after-all()
        in = (f32[4], u32[], token[]) recv(t), channel_id=1, is_host_transfer=true
        box = ((f32[4], u32[], token[])) tuple(in)
        out = (f32[4], u32[], token[]) get-tuple-element(box), index=0
        got = (f32[4], token[]) recv-done(out), channel_id=1, is_host_transfer=true
    """,
)
describe(
    "unfinished-start",
    Level.WARNING,
    """A start that is put into a tuple or a loop should still reach a done.

    Example:
        x = f32[4] parameter(0)
        start = (f32[4], f32[4], u32[]) copy-start(x)
        box = ((f32[4], f32[4], u32[])) tuple(start)
    """,
    category=Category.SUSPICIOUS,
)
