"""Whether a sharding suits its shape, the module's devices, and the control flow around it."""

from inspector.base.errors import HloError
from inspector.base.formatting import shortened
from inspector.ir.module import Instruction, Module
from inspector.ir.sharding import Placement, Sharding
from inspector.verify.checks import (
    Phase,
    instruction_rule,
    module_rule,
)
from inspector.verify.context import RuleContext
from inspector.verify.registry import Finding, Findings, Level, describe


@instruction_rule("sharding", Level.ERROR, Phase.SHARDINGS)
def sharding(inst: Instruction, context: RuleContext) -> Findings:
    """A sharding must have the rank of its array, list each device once, and name only devices that exist.

    The device count is `--devices`, or else `num_partitions`. With neither, only repeats are caught.

    Example:
        x = f32[8,8] parameter(0), sharding={devices=[2,2]0,0,2,3}
    """
    written = inst.sharding
    if written is None:
        return
    for count in (None, context.devices):
        try:
            written.validate(inst.shape, count)
        except HloError as error:
            parts = written.elements or (written,)
            miscounted = count and any(p.placement is Placement.TILED and p.order.size != count for p in parts)
            yield Finding(str(error), part="sharding", rule="sharding-devices" if miscounted else "")
            return


describe(
    "sharding-devices",
    Level.NOVEL,
    """A tiled sharding must use exactly as many devices as the module has.

    Dumps from inside the SPMD partitioner hold leftovers that do not, so in compiler output this is a warning.

    Example:
        HloModule m, num_partitions=8
        ENTRY main {
          ROOT x = f32[8,8] parameter(0), sharding={devices=[2,2]<=[4]}
        }
    """,
)


def _leaf_shardings(inst: Instruction) -> list[Sharding]:
    return [leaf for _, _, leaf in inst.sharding.for_leaves(inst.shape)] if inst.sharding else []


def _same_value(inst: Instruction, module: Module) -> list[Instruction]:
    """The instructions in its callees that hold the value of a loop or a conditional."""
    from inspector.ir.control_flow import loop_of  # many modules have neither

    if inst.opcode == "conditional":
        return [branch.root for branch in module.callees(inst)]
    if loop := loop_of(module, inst):
        return [*loop.body.parameters, loop.body.root, *loop.condition.parameters]
    return []


@module_rule("sharding-agreement", Level.ERROR, Phase.SHARDINGS)
def sharding_agreement(context: RuleContext) -> Findings:
    """A loop and its state must have one sharding, and so must a conditional and its branches' roots.

    Example:
        again {
          s = f32[4] parameter(0)
          ROOT yes = pred[] constant(true)
        }
        step {
          s = f32[4] parameter(0), sharding={replicated}
          ROOT t = f32[4] negate(s)
        }
        ENTRY main {
          x = f32[4] parameter(0)
          ROOT y = f32[4] while(x), condition=again, body=step, sharding={devices=[2]<=[2]}
        }
    """
    for inst in context.valid_instructions("while", "conditional"):
        tied = _same_value(inst, context.module)
        sharded = [one for one in (inst, *tied) if one.sharding and one not in context.invalid]
        for other in sharded[1:]:
            pairs = zip(_leaf_shardings(sharded[0]), _leaf_shardings(other))
            if differing := next(((a, b) for a, b in pairs if a != b), None):
                ours, theirs = map(shortened, differing)
                message = f"{sharded[0].name} has {ours}, but {other.name}, the same value, has {theirs}"
                related = [(f"{one.name} is here", one) for one in (sharded[0], other) if one is not inst]
                yield Finding(message, part="sharding", help="give them one sharding", at=inst, related=related)
                break
