"""Names, order, parameters, signatures and cycles."""

from collections.abc import Sequence

from inspector.base.formatting import did_you_mean, plural
from inspector.ir.module import Computation, Instruction
from inspector.ir.shape import ProgramShape
from inspector.ir.shape_equality import same
from inspector.ir.source import LITERAL, NAME, Part
from inspector.verify.checks import (
    Phase,
    computation_rule,
    module_rule,
)
from inspector.verify.context import RuleContext
from inspector.verify.registry import Finding, Findings, Level, describe
from inspector.verify.rules.shapes import unreadable_signature_findings

_MAX_STEPS_SHOWN = 12
_MAX_SUGGESTIONS = 20


def _path_text(names: Sequence[str]) -> str:
    shown = list(names)
    if len(shown) > _MAX_STEPS_SHOWN:
        shown[_MAX_STEPS_SHOWN - 3 : -2] = [f"({len(shown) - _MAX_STEPS_SHOWN + 1:,} more)"]
    return " -> ".join([*shown, names[0]])


def _edge_part(user: Instruction, source: Instruction) -> Part:
    return user.operands.index(source) if source in user.operands else "control-predecessors"


@computation_rule("cycle", Level.ERROR, Phase.STRUCTURE)
def cycle(computation: Computation, context: RuleContext) -> Findings:
    """No instruction may depend on itself, through operands or control edges, and no computation may call itself.

    Merging two instructions that a third lies between is the usual cause. The path shown is a shortest one.

    Example:
        x = f32[4] parameter(0)
        a = f32[4] add(x, b)
        b = f32[4] negate(a)
    """
    if computation.in_order:
        return
    from inspector.index.dependence import dependence_graph  # few modules are out of order

    graph = dependence_graph(computation)
    for first, *_ in graph.cyclic_components():
        path = graph.cycle_through(first)
        steps = [
            (f"{user.name} {'uses' if source in user.operands else 'waits for'} {source.name}", user)
            for source, user in zip(path, path[1 : _MAX_STEPS_SHOWN + 1])
        ]
        message = f"{first.name} depends on itself: {_path_text([inst.name for inst in path])}"
        yield Finding(
            message, part=_edge_part(first, path[-1]), help="remove one of these edges", at=first, related=steps
        )
    defined = set()
    for inst in computation.instructions:
        for source in dict.fromkeys(inst.inputs):
            if source not in defined and source in graph and not graph.together(source, inst):
                message = f"{source.name} is used before it is defined"
                related = [("defined here", source)]
                help = f"move {source.name} above {inst.name}"
                yield Finding(
                    message,
                    part=_edge_part(inst, source),
                    help=help,
                    at=inst,
                    related=related,
                    rule="forward-reference",
                )
        defined.add(inst)


describe(
    "forward-reference",
    Level.ERROR,
    """An instruction must be defined before its users, and a computation before its callers.

    Example:
        y = f32[4] negate(x)
        x = f32[4] parameter(0)
    """,
)


@computation_rule("parameter-number", Level.ERROR, Phase.STRUCTURE)
def parameter_number(computation: Computation, context: RuleContext) -> Findings:
    """The parameters of a computation must be numbered from 0, with no gap and no repeat.

    Example:
        x = f32[4] parameter(0)
        y = f32[4] parameter(2)
    """
    parameters = computation.parameters
    for expected, parameter in enumerate(parameters):
        number = int(parameter.literal)
        if expected and number == int((previous := parameters[expected - 1]).literal):
            message = f"there are two parameters numbered {number}"
            related = [(f"{previous.name} has it too", previous)]
            return [Finding(message, part=LITERAL, help="renumber one", at=parameter, related=related)]
        if number != expected and computation.fully_parsed and len({p.literal for p in parameters}) == len(parameters):
            message = f"there is a parameter {number}, but no parameter {expected}"
            return [Finding(message, part=LITERAL, help="number them from 0, with no gap", at=parameter)]
    return ()


def _is_plainly_right(declared: ProgramShape, computation: Computation) -> bool:
    written, result = declared
    if len(written) != len(computation.parameters):
        return False
    for shape, parameter in zip(written, computation.parameters):
        if shape is not parameter.shape and shape.plain != parameter.shape.plain:
            return False
    return result is computation.root.shape or result.plain == computation.root.shape.plain


@computation_rule("signature", Level.ERROR, Phase.STRUCTURE)
def signature(computation: Computation, context: RuleContext) -> Findings:
    """A computation's signature must give the shape of its root.

    A wrong list of parameters is a warning, since XLA does not read it.

    Example:
        ENTRY main (x: f32[4]) -> f32[8] {
          ROOT x = f32[4] parameter(0)
        }
    """
    declared = computation.declared
    if declared is None or not computation.fully_parsed or _is_plainly_right(declared, computation):
        return
    root = computation.root
    parameters = computation.parameters
    for finding in unreadable_signature_findings(declared, computation, None):
        yield finding._replace(at=computation)
    if not same(declared.result, root.shape) and root not in context.misdeclared:
        message = same.contrast(
            "the root is", root.shape, f"the signature of {computation.name} gives", declared.result
        )
        yield Finding(
            message, part=NAME, help="correct one of them", at=root, related=[("the signature is here", computation)]
        )
    if len(declared.parameters) != len(parameters):
        message = (
            f"the signature lists {plural(len(declared.parameters), 'parameter')}, but there are {len(parameters)}"
        )
        yield Finding(message, at=computation, level=Level.WARNING)
        return
    for written, parameter in zip(declared.parameters, parameters):
        if written is not parameter.shape and not same(written, parameter.shape):
            message = same.contrast(f"{parameter.name} is", parameter.shape, "the signature has", written)
            yield Finding(
                message, part=NAME, at=parameter, related=[("the signature is here", computation)], level=Level.WARNING
            )


@module_rule("duplicate-name", Level.ERROR, Phase.STRUCTURE)
def duplicate_name(context: RuleContext) -> Findings:
    """Names must be unique: of instructions within a computation, and of computations within a module.

    Example:
        x = f32[4] parameter(0)
        x = f32[4] parameter(1)
    """
    if len(context.module.by_name) == len(context.module.computations):
        return
    for computation in context.module.computations:
        first = context.module.by_name[computation.name]
        if first is not computation:
            message = f"there are two computations named {computation.name}"
            yield Finding(message, help="rename one of them", at=computation, related=[("the first is here", first)])


@module_rule("entry", Level.ERROR, Phase.STRUCTURE)
def entry(context: RuleContext) -> Findings:
    """A module has at most one `ENTRY`. With none, its last computation is the entry.

    Example:
        ENTRY first { x = f32[] parameter(0) }
        ENTRY second { y = f32[] parameter(0) }
    """
    entries = [computation for computation in context.module.computations if computation.is_entry]
    for other in entries[1:]:
        yield Finding(
            "a module has one ENTRY",
            help="remove one of the marks",
            at=other,
            related=[("the first is here", entries[0])],
        )


def _key_naming(inst: Instruction, name: str) -> Part:
    return next(key for key, names in inst.attributes.callees_by_key().items() if name in names)


@module_rule("undefined-computation", Level.ERROR, Phase.STRUCTURE)
def undefined_computation(context: RuleContext) -> Findings:
    """A computation that an instruction names must be defined in the module.

    Example:
        x = f32[4] parameter(0)
        y = f32[4] call(x), to_apply=helper
    """
    if context.index.calls_only_above:
        return
    module = context.module
    missing = set()
    early = []
    above: set[str] = set()
    for computation, calling in context.index.calls.items():
        for inst in calling:
            for name in inst.attributes.callees:
                if name in above:
                    continue
                if name in module.by_name:
                    early.append((computation, inst, module.by_name[name]))
                elif name not in missing and module.fully_parsed:
                    missing.add(name)
                    help = did_you_mean(name, module.by_name) if len(missing) < _MAX_SUGGESTIONS else ""
                    yield Finding(
                        f"there is no computation {name}",
                        part=_key_naming(inst, name),
                        help=help or "define it above",
                        at=inst,
                        needs_whole=True,
                    )
        above.add(computation.name)
    if early:
        yield from _calls_out_of_order(early, context)


def _calls_out_of_order(early: list[tuple[Computation, Instruction, Computation]], context: RuleContext) -> Findings:
    from inspector.index.digraph import Digraph

    graph = Digraph(context.module.computations, context.index.callees)
    reported = set()
    for caller, inst, callee in early:
        part = _key_naming(inst, callee.name)
        related = [(f"{callee.name} is defined here", callee)]
        if not graph.together(caller, callee):
            help = f"move {callee.name} above {caller.name}"
            yield Finding(
                f"{callee.name} is called before it is defined",
                part=part,
                help=help,
                at=inst,
                related=related,
                rule="forward-reference",
            )
        elif caller not in reported:
            path = [caller, *graph.path_to_any(caller, [callee])[:0:-1]]
            reported.update(path)
            message = f"{caller.name} calls itself: {_path_text([computation.name for computation in path])}"
            yield Finding(
                message,
                part=part,
                help="HLO has no recursion: use a while loop",
                at=inst,
                related=related,
                rule="cycle",
            )
