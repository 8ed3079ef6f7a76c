"""A `cond` or a `switch` all of whose branches run, because `vmap` made it a select."""

from collections import defaultdict
from typing import NamedTuple

from inspector.advice.context import SMALL_BYTES, AdviceContext
from inspector.advice.registry import Advice, Unchecked, Verdicts, advice_rule
from inspector.analysis.cost.op_work import device_work, matmul_runs
from inspector.base.errors import LimitError
from inspector.base.formatting import format_flops, format_share
from inspector.index.devices.backend import mentions
from inspector.ir.module import Instruction
from inspector.ir.shape import byte_size
from inspector.program.inline import fully_inlined
from inspector.program.op_name import Phase
from inspector.program.ops import Op, Program, Value
from inspector.program.trace import forward, moves
from inspector.text.metadata import metadata_of

_LEAST_SHARE = 0.2  # of all matmul flops


class _Branch(NamedTuple):
    source: str | None  # of the cond
    operand: int  # of its selects


def _is_branch_test(inst: Instruction) -> bool:
    """A select by a branch's number compares that number itself, whereas jnp.where is given its predicate."""
    return "select_n" in inst.attributes.metadata and metadata_of(inst).op_name.endswith("select_n")


def _branches(program: Program, sources: dict[Op, str | None]) -> dict[Op, _Branch]:
    """Returns the operations whose results only one operand of the selects needs, or else the backward pass."""
    found: dict[Op, _Branch] = {}

    def needed_by(user: Op, value: Value) -> _Branch | None:
        if user in sources and value is not user.operands[0]:
            return _Branch(sources[user], user.operands.index(value))
        return found.get(user)

    for op in reversed(program.ops):
        needs = {
            needed_by(user, value)
            for value in op.results
            for user in program.users(value)
            if user.phase is not Phase.BACKWARD or op.phase is Phase.BACKWARD
        }
        owner = op.region.owner
        if branch := (owner and found.get(owner)) or (needs.pop() if len(needs) == 1 else None):
            found[op] = branch
    return found


@advice_rule("vmapped-cond")
def vmapped_cond(context: AdviceContext) -> Verdicts:
    """`vmap` made a `cond` or a `switch` a select, so every example runs every branch.

    It is reported if the matmuls that only one branch needs have at least 20% of the flops. What the fix saves depends
    on how many examples take each branch, so it is not predicted.

    Example:
        HloModule m
        ENTRY main {
          x = f32[2048,2048] parameter(0)
          branch = s32[2048,2048] parameter(1)
          one = s32[] constant(1)
          ones = s32[2048,2048] broadcast(one), dimensions={}
          first = pred[2048,2048] compare(branch, ones), direction=LT, metadata={op_name="jit(f)/vmap()/select_n"}
          y = f32[2048,2048] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}
          ROOT chosen = f32[2048,2048] select(first, x, y)
        }
    """
    index = context.index
    if not mentions(index, "vmap("):
        return
    tests = list(filter(_is_branch_test, index.instructions("compare")))
    if not tests:
        return
    try:
        program = fully_inlined(index)
    except LimitError:
        yield Unchecked.TOO_MANY_CALLS
        return
    selects = {
        user: context.source(test)
        for test in tests
        for op in program.ops_of(test)
        for user in forward(program, op.results[0], moves).ops
        if user.kind == "select"
    }
    inside: defaultdict[str | None, set[Instruction]] = defaultdict(set)
    for op, branch in _branches(program, selects).items():
        inside[branch.source].add(op.inst)
    all_runs = list(matmul_runs(device_work(index)))
    total = sum(run.flops for run in all_runs)
    for source, instructions in inside.items():
        runs = [run for run in all_runs if run.matmul.inst in instructions]
        flops = sum(run.flops for run in runs)
        size = sum(run.times * (byte_size(one.local_shape) or 0) for run in runs for one in run.op.operands)
        if flops >= _LEAST_SHARE * total and size >= SMALL_BYTES:
            yield Advice(
                message="vmap made a cond or a switch a select, so every example runs every branch:"
                f" {format_flops(flops)} ({format_share(flops / total)} of the matmul flops)",
                help="if a costly branch is seldom taken, run the examples in turn with jax.lax.map, or test once for"
                " the whole batch outside the vmap, as in jax.lax.cond(needed.any(), ...)",
                instructions=list(dict.fromkeys(run.matmul.inst for run in runs)),
                source=source,
                bytes=size,
                seconds=context.step_seconds(run.op.inst for run in runs),
            )
