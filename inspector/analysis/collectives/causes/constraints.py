"""The shardings that the user asked for, from the earliest stage, and the operations whose results they bind.

Compiling removes the constraints. What stays is the name and the Python stack of the operations before each.
"""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from inspector.analysis.collectives.causes.flow import defined_operands, is_pointwise
from inspector.analysis.collectives.causes.naming import noun_for, primitive_of, source_of
from inspector.index.devices.annotations import sharding_of
from inspector.index.devices.sharded_arrays import open_dims_of
from inspector.index.module_index import ModuleIndex, cached
from inspector.index.value_tracing import Through, TracedValue, Tracer, keeps_value, moves_value
from inspector.ir.custom_calls import ANNOTATIONS, MANUAL_BOUNDARIES, Role, role_of
from inspector.ir.module import Frame, Instruction
from inspector.ir.opcodes import COLLECTIVE_KIND
from inspector.ir.shape import ArrayShape
from inspector.ir.sharding import Placement, Sharding
from inspector.program.scopes import scopes_of
from inspector.text.metadata import python_stack

_MAX_STEPS = 64  # back from one constraint
OUT_SHARDINGS = "the out_shardings of jit"
IN_SPECS = "the in_specs of shard_map"
CONSTRAINING_PRIMITIVES = {
    "sharding_constraint": "with_sharding_constraint",
    "reshard": "reshard",
    "mesh_cast": "mesh_cast",
    "device_put": "device_put",
}


class Constraint(NamedTuple):
    inst: Instruction  # the annotation, or else the value that the program returns
    shape: ArrayShape  # of the whole array
    sharding: Sharding
    open_dims: tuple[int, ...]
    spelling: str  # what the user wrote, such as `with_sharding_constraint`
    source: str | None

    @property
    def tile(self) -> tuple[int, ...]:
        return self.sharding.tile_dims(self.shape)

    def replicates_over(self, group: tuple[int, ...]) -> bool:
        """Whether the devices of the group are to hold the same tile."""
        if self.sharding.placement is Placement.REPLICATED:
            return True
        members = {*group[:2], *group[-1:]}  # neighbours differ on its minor axis, and the ends on every axis
        if not all(map(self.sharding.uses_device, members)):
            return False
        return len(set(map(self.sharding.tile_for_device, members))) == 1


class Binding(NamedTuple):
    """A constraint on an operation's result, or on what is computed from that element by element."""

    constraint: Constraint
    distance: int  # how many elementwise operations are between them
    steps: int  # and how many of any kind
    stack: tuple[Frame, ...]  # of the operation


def spelling_of(inst: Instruction) -> str:
    if role_of(inst) is not Role.SHARDING_CONSTRAINT:
        return OUT_SHARDINGS
    primitive = primitive_of(inst)
    if primitive == "shard_map":
        return IN_SPECS
    if not primitive:
        return "a sharding constraint"
    # On explicit mesh axes JAX puts one after every operation, whether or not the user gave it a sharding.
    return CONSTRAINING_PRIMITIVES.get(primitive) or f"the given or inferred out_sharding of the {noun_for(inst)}"


def _constraint(
    earliest: ModuleIndex, inst: Instruction, sharding: Sharding | None, spelling: str
) -> Constraint | None:
    if sharding is None or not isinstance(inst.shape, ArrayShape) or not inst.shape.rank:
        return None
    is_tiled = sharding.placement is Placement.TILED and len(sharding.counts) == inst.shape.rank
    if sharding.tile_shape or not (is_tiled or sharding.placement is Placement.REPLICATED):
        return None
    return Constraint(
        inst=inst,
        shape=inst.shape,
        sharding=sharding,
        open_dims=open_dims_of(inst, sharding),
        spelling=spelling,
        source=source_of(earliest, inst),
    )


def _constraints(earliest: ModuleIndex) -> Iterator[Constraint | None]:
    module = earliest.module
    for inst in earliest.instructions("custom-call"):
        if role_of(inst) in ANNOTATIONS:
            yield _constraint(earliest, inst, sharding_of(module, inst), spelling_of(inst))
    root = module.entry.root
    if root.opcode == "tuple" and (sharding := sharding_of(module, root)):
        are_free = module.attributes.allow_spmd_sharding_propagation_to_output
        for value, part, is_free in zip(defined_operands(earliest, root), sharding.parts, are_free):
            if not is_free:
                yield _constraint(earliest, value, part, OUT_SHARDINGS)


def _takes_sharding_from_result(inst: Instruction) -> bool:
    """Whether a constraint on its result spreads to its first operand."""
    if inst.opcode == "broadcast" or inst.opcode in COLLECTIVE_KIND or role_of(inst) in MANUAL_BOUNDARIES:
        return False
    return keeps_value(inst) or moves_value(inst)


def _bound_by(earliest: ModuleIndex, constraint: Constraint) -> Iterator[tuple[Instruction, int]]:
    """The instructions that the constraint spreads back to, nearest first, each with its distance."""
    tracer = Tracer(earliest, Through.EVERYTHING, _takes_sharding_from_result)
    first = TracedValue(constraint.inst)
    distances = {first: 0}
    values = [first]
    for value in values:
        inst = value.inst
        distance = distances[value]
        is_repeat = role_of(inst) in ANNOTATIONS and sharding_of(earliest.module, inst) == constraint.sharding
        if is_repeat and value is not first:
            continue  # that one is the nearer to whatever comes before it
        yield inst, distance
        earlier = tracer.sources(value)
        if not earlier and is_pointwise(inst):
            earlier = list(map(value.operand, range(len(inst.operands))))
            distance += 1
        for one in earlier:
            if one not in distances and one.inst in earliest.parent and len(values) < _MAX_STEPS:
                distances[one] = distance
                values.append(one)


def _keys(index: ModuleIndex, inst: Instruction) -> set[Hashable]:
    """What an instruction is known by in every stage. A function that is called from several scopes is in each."""
    if inst.opcode == "parameter":
        return {inst.literal} if index.parent[inst] is index.module.entry else set()
    primitive = primitive_of(inst)
    if not primitive:
        return set()
    scopes = scopes_of(index)
    contexts = scopes.contexts.get(index.parent[inst]) or [scopes.first_context(inst)]
    places = {scopes.place_in(context, inst) for context in contexts}
    if scopes.root_module:  # another stage may not have left it out
        places |= {place._replace(scope=(scopes.root_module, *place.scope)) for place in places}
    return {(primitive, place) for place in places}


@cached
def _bindings(earliest: ModuleIndex) -> dict[Hashable, dict[Hashable, Binding]]:
    """By the key of the operation. Of those that unrolled layers repeat, only the first is kept."""
    found: dict[Hashable, dict[Hashable, Binding]] = {}
    for constraint in filter(None, _constraints(earliest)):
        for steps, (inst, distance) in enumerate(_bound_by(earliest, constraint)):
            stack = tuple(python_stack(earliest.module, inst))
            binding = Binding(constraint=constraint, distance=distance, steps=steps, stack=stack)
            likeness = stack, constraint.source, constraint.shape.dims, constraint.sharding
            for key in _keys(earliest, inst):
                found.setdefault(key, {}).setdefault(likeness, binding)
    return found


def bindings_of(index: ModuleIndex, inst: Instruction) -> list[Binding]:
    """The constraints on what `inst` was in the earliest stage, nearest first. Empty without that stage."""
    earliest = index.earliest
    if earliest is None:
        return []
    if inst.opcode == "parameter" and len(earliest.module.entry.parameters) != len(index.module.entry.parameters):
        return []
    stack = tuple(python_stack(index.module, inst))
    bindings = (one for key in _keys(index, inst) for one in _bindings(earliest).get(key, {}).values())
    # Inlining a function may add the frames of its callers.
    return sorted((one for one in bindings if stack[: len(one.stack)] == one.stack), key=lambda one: one.steps)
