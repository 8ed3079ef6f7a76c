"""Arguments whose memory an output could take, and does not."""

from collections import Counter
from os.path import commonprefix

from inspector.advice.context import SMALL_BYTES, AdviceContext
from inspector.advice.registry import Advice, Unchecked, Verdicts, advice_rule
from inspector.advice.saving import Saving
from inspector.analysis.memory.alias_config import entry_shapes
from inspector.analysis.memory.argument_names import is_from_pytorch
from inspector.analysis.memory.arguments import Argument, arguments_of, names_of, total_bytes
from inspector.analysis.memory.donation import Donation, argument_name, donations_of
from inspector.analysis.memory.reservation import predicted_reservation, reservation_of
from inspector.base.formatting import format_bytes, listed
from inspector.index.devices.annotations import awaits_partitioning
from inspector.ir.aliases import Alias
from inspector.ir.module import Module
from inspector.ir.shape import Shape, arrays, subshape
from inspector.planning.change import Change
from inspector.sharding.local_program import program_of
from inspector.text.metadata import metadata_of

_LEAST_SHARE = 0.1  # of all arguments
_NOT_NAMES = ("", "args")  # JAX refuses the name of a function's `*args`


def _is_gradient(module: Module, output: tuple[int, ...]) -> bool:
    """A gradient has its weight's shape, but the caller still needs the weight."""
    producer = module.entry.root
    if output and producer.opcode == "tuple":
        producer = producer.operands[output[0]]
    while producer.operands and not metadata_of(producer).op_name:
        producer = producer.operands[0]
    return "transpose(jvp(" in metadata_of(producer).op_name


def _is_replaced(module: Module, argument: Argument, result: Shape) -> bool:
    """Whether it is not donated, though an output of its very type looks like its next value."""
    output = argument.input.output_index
    if argument.input.status is not Donation.MISSED or output is None:
        return False
    shape = subshape(result, output)
    return shape is not None and shape.plain == argument.input.shape.plain and not _is_gradient(module, output)


def _wasted(context: AdviceContext) -> list[Argument]:
    """Those that no output reuses, though they are donated and an output differs only in type or sharding."""
    module = context.index.module
    first = (context.index.earliest or context.index).module
    arguments = arguments_of(context.index)
    taken = {alias.output_index for alias in module.aliases}
    free = Counter(array.dims for at, array in arrays(entry_shapes(first).result) if at not in taken)
    # JAX drops a donation that it finds no use for, which then shows only in the other leaves of the pytree.
    donated = {argument.tree for argument in arguments if argument.input.status is Donation.ALIASED} - {""}
    found = []
    for argument in arguments:
        status = argument.input.status
        if status is Donation.UNUSED or (status is Donation.KEPT and argument.tree in donated):
            for _, array in arrays(argument.given.shape):
                if free[array.dims]:
                    free[array.dims] -= 1
                    found.append(argument)
    return found


def _large_trees(context: AdviceContext, arguments: list[Argument]) -> list[list[Argument]]:
    trees: dict[str, list[Argument]] = {}
    for argument in sorted(arguments, key=lambda one: -one.bytes):
        trees.setdefault(argument.tree, []).append(argument)
    least = max(SMALL_BYTES + 1, _LEAST_SHARE * context.argument_bytes)
    return [leaves for leaves in trees.values() if total_bytes(leaves) >= least]


def _names(trees: list[list[Argument]]) -> str:
    return listed([names_of(leaves) for leaves in trees])


def _peak_saved(context: AdviceContext, leaves: list[Argument]) -> int:
    """Returns less than their size where XLA lends the outputs' memory to temporaries until they are written."""
    module, program = context.index.module, program_of(context.index)
    inputs = [leaf.input for leaf in leaves]
    aliases = [Alias(one.output_index or (), one.parameter, one.parameter_index) for one in inputs]
    fixed = predicted_reservation(program, donations_of(module, aliases))
    return max(0, reservation_of(context.index).total_bytes - fixed.total_bytes)


def _globs(context: AdviceContext, trees: list[list[Argument]]) -> list[str]:
    """Returns `state*` or `state.*` for a whole pytree, unless both would match another argument too."""
    everyone = arguments_of(context.index)
    globs = []
    for leaves in trees:
        tree, names = leaves[0].tree, [argument_name(leaf.given) for leaf in leaves]
        others = [argument_name(one.given) for one in everyone if one.tree != tree]
        prefixes = (tree, commonprefix(names)[: len(tree) + 1]) if tree and len(leaves) > 1 else ()
        exact = [f"{prefix}*" for prefix in prefixes if not any(name.startswith(prefix) for name in others)]
        globs += exact[:1] or names
    return globs


def _undonated(context: AdviceContext, trees: list[list[Argument]]) -> Advice:
    leaves = [leaf for tree in trees for leaf in tree]
    names = tuple(tree[0].tree for tree in trees)
    how = f"donate_argnames={names if len(names) > 1 else names[0]!r}"
    if "kwargs" in names:
        how = "its keyword in donate_argnames"
    elif any(name in _NOT_NAMES for name in names):
        how = "its position in donate_argnums"
    size = total_bytes(leaves)
    subject = _names(trees)
    fate = "is not donated, so the output that could take its place needs memory of its own"
    if len(trees) > 1 or ", " in subject:
        fate = "are not donated, so the outputs that could take their place need memory of their own"
    return Advice(
        message=f"{subject} ({format_bytes(size)}) {fate}",
        help=f"pass {how} to jax.jit, unless the old value is used after the call",
        instructions=[argument.parameter for argument in leaves],
        source=None,
        bytes=size,
        change=Change(donate=_globs(context, trees)) if context.first_stage else None,
        saves=Saving(context.no_seconds, _peak_saved(context, leaves), 0, 0),
        is_always_shown=True,
    )


@advice_rule("missed-donation")
def missed_donation(context: AdviceContext) -> Verdicts:
    """A large argument is not donated although an output fits it, or is donated to no effect.

    The old and the new value are then in memory at once. A donation is wasted if the output has another dtype or
    sharding. Only the caller knows whether it still needs the argument; gradients are taken to mean that it does.

    Example:
        HloModule m
        ENTRY main {
          state = f32[4096,4096] parameter(0), metadata={op_name="state"}
          ROOT new = f32[4096,4096] add(state, state)
        }
    """
    module = context.index.module
    if context.argument_bytes <= SMALL_BYTES:
        return
    result = entry_shapes(module).result
    replaced = [argument for argument in arguments_of(context.index) if _is_replaced(module, argument, result)]
    wasted = _wasted(context)
    # Until it is partitioned, what fits on a device is not known.
    if awaits_partitioning(module) or is_from_pytorch(module):
        if _large_trees(context, replaced + wasted):
            yield Unchecked.PYTORCH if is_from_pytorch(module) else Unchecked.NOT_COMPILED
        return
    if trees := _large_trees(context, replaced):
        yield _undonated(context, trees)
    if trees := _large_trees(context, wasted):
        leaves = [leaf for tree in trees for leaf in tree]
        yield Advice(
            message=f"the donation of {_names(trees)} ({format_bytes(total_bytes(leaves))}) is wasted:"
            " no output that is left has the same dtype and sharding",
            help="return the new value in the argument's dtype, and give out_shardings the argument's sharding",
            instructions=[argument.parameter for argument in leaves],
            source=None,
            bytes=total_bytes(leaves),
            is_always_shown=True,
        )
