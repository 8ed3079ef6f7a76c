"""The cause of one collective, however it is spelled and whatever XLA has combined it with."""

from collections import Counter
from dataclasses import replace
from typing import TypeAlias

from inspector.analysis.collectives.cause import Cause, CauseKind
from inspector.analysis.collectives.causes.flow import consumers_of, parts_of, result_of
from inspector.analysis.collectives.causes.movement import movement_of
from inspector.analysis.collectives.causes.moves import movement_cause
from inspector.analysis.collectives.causes.naming import axes_text, primitive_of, source_of
from inspector.analysis.collectives.causes.reductions import reduction_cause
from inspector.analysis.collectives.collectives import Collective, traffic_of
from inspector.base.formatting import plural
from inspector.index.devices.annotations import awaits_partitioning
from inspector.index.devices.participants import begins_collective, communication
from inspector.index.module_index import ModuleIndex, cached
from inspector.ir.control_flow import wrapped_computation
from inspector.ir.devices import Mesh
from inspector.ir.module import Instruction
from inspector.ir.shape import byte_size
from inspector.ir.traits import follows_start, meant_opcode
from inspector.program.op_name import Phase
from inspector.program.scopes import place_of
from inspector.program.sources import short_source
from inspector.text.metadata import metadata_of

_Part: TypeAlias = tuple[Instruction, Instruction]  # an operand and its result

_UNKNOWN = Cause(kind=CauseKind.UNKNOWN, source=None, text="the module does not show why it is there")
_REDUCTIONS = ("all-reduce", "reduce-scatter")
# Each also begins the names of its variants, such as `psum_invariant`.
_SUMMING_PRIMITIVES = ("psum", "pmax", "pmin", "reduce_scatter", "unreduced_psum", "unreduced_reduce_scatter")
_MOVING_PRIMITIVES = ("all_gather", "all_to_all", "ragged_all_to_all", "ppermute", "pbroadcast", "psend", "precv")
_TRANSPOSED = {
    "psum": "to sum the gradient of each value that those devices share",
    "reduce_scatter": "as the gradient of each all_gather",
    "all_gather": "as the gradient of each psum_scatter",
    **{name: f"as the gradient of each {name}" for name in ("all_to_all", "ragged_all_to_all", "ppermute")},
}


@cached
def _is_before_partitioning(index: ModuleIndex) -> bool:
    return awaits_partitioning(index.module)


def _written_primitive(collective: Collective) -> str:
    """The collective of JAX that it is named for. One that reshards the result of a `psum` may have that name too."""
    inst = collective.site.instruction
    if inst.attributes.frontend("is_spmd_generated"):
        return ""
    primitives = [*_MOVING_PRIMITIVES]
    if collective.opcode in _REDUCTIONS:
        primitives += _SUMMING_PRIMITIVES
    name = primitive_of(inst) or inst.name  # a dump without metadata still has JAX's names for instructions
    return next((primitive for primitive in primitives if name.startswith(primitive)), "")


def _explicit_text(index: ModuleIndex, collective: Collective, primitive: str, source: str | None) -> str:
    """JAX names the collectives that differentiation adds just as it names the user's, so only the phase tells."""
    inst = collective.site.instruction
    name = "psum_scatter" if primitive == "reduce_scatter" else primitive or collective.opcode
    subject = f"the {name} over {axes_text(collective)}" if collective.axes else f"the {name}"
    at = f" at {short_source(index, source)}" if source else ""
    phase = place_of(index, inst).phase
    if phase is not Phase.BACKWARD:
        if source or (phase and primitive):
            return f"{subject} is written{at or ' in the program'}"
        return f"{subject} is in the program that the compiler was given"
    text = f"{subject} is in the backward pass of the code{at}"
    if primitive_of(inst) == "psum" and "shard_map" in metadata_of(inst).op_name:
        return f"{text}: with check_vma=False, JAX adds one for each psum and each input that those devices share"
    return f"{text}: JAX adds one {_TRANSPOSED[primitive]}" if primitive in _TRANSPOSED else text


def _explicit_cause(index: ModuleIndex, collective: Collective) -> Cause | None:
    inst = collective.site.instruction
    primitive = _written_primitive(collective)
    # The partitioner gives each of its collectives a channel, and writes no send.
    is_written = inst.channel_id is None or (inst.opcode == "send" and not collective.between_slices)
    if not (primitive or is_written or _is_before_partitioning(index)):
        return None
    source = source_of(index, inst) or collective.source
    text = _explicit_text(index, collective, primitive, source)
    user = next(iter(consumers_of(index, result_of(index, collective)).instructions), None)
    return Cause(kind=CauseKind.EXPLICIT, source=source, text=text, culprit=user)


def _prevailing(parts: list[_Part], causes: list[Cause]) -> _Part:
    """Returns, of the kind with the most bytes, the largest part that has a line."""
    sizes = [byte_size(operand.shape) or 0 for operand, _ in parts]
    bytes_by_kind: Counter[CauseKind] = Counter()
    for size, cause in zip(sizes, causes):
        bytes_by_kind[cause.kind] += size
    kind = bytes_by_kind.most_common(1)[0][0]
    alike = (number for number, cause in enumerate(causes) if cause.kind is kind)
    return parts[max(alike, key=lambda number: (causes[number].source is not None, sizes[number]))]


@cached
def _by_instruction(index: ModuleIndex, mesh: Mesh | None) -> dict[Instruction, Collective]:
    return {copy: collective for collective in traffic_of(index, mesh).collectives for copy in collective.copies}


@cached
def _communicating(index: ModuleIndex) -> set[Instruction]:
    """Returns the collectives and sends, and whatever runs one."""
    return index.transitive_callers([*communication(index), *index.instructions("send")])


def collective_at(index: ModuleIndex, inst: Instruction, mesh: Mesh | None = None) -> Collective | None:
    """The collective that `inst` is, finishes, or wraps as a fusion or an asynchronous call."""
    seen = set()
    while (follows_start(inst) or meant_opcode(inst).endswith("-done")) and inst.operands and inst not in seen:
        seen.add(inst)
        inst = inst.operands[0]
    if inst not in _communicating(index):
        return None
    wrapped = wrapped_computation(index.module, inst) if inst.opcode != "call" else None
    bodies = index.transitive_callees([wrapped]) if wrapped else []
    candidates = [inst, *(inner for body in bodies for inner in body.instructions)]
    communicating = [one for one in candidates if begins_collective(one) or one.opcode == "send"]
    return _by_instruction(index, mesh).get(communicating[0]) if communicating else None


@cached
def cause_of(index: ModuleIndex, inst: Instruction, mesh: Mesh | None = None) -> Cause:
    """Of the collective at `inst`. `mesh` names the axes, as for `traffic_of`."""
    collective = collective_at(index, inst, mesh)
    if collective is None:
        return _UNKNOWN
    if explicit := _explicit_cause(index, collective):
        return explicit

    def cause_for(part: _Part, is_told: bool) -> Cause:
        if collective.opcode in _REDUCTIONS:
            return reduction_cause(index, collective, *part, names_weight=is_told) or _UNKNOWN
        return movement_cause(index, movement_of(index, collective, *part), traffic_of(index, mesh).mesh) or _UNKNOWN

    parts = parts_of(index, collective)
    if len(parts) < 2:
        return cause_for(parts[0], True) if parts else _UNKNOWN
    cause = cause_for(_prevailing(parts, [cause_for(part, False) for part in parts]), True)
    if cause.kind is CauseKind.UNKNOWN:
        return cause
    return replace(cause, text=f"{cause.text}; XLA sends {plural(len(parts) - 1, 'more array')} with it")


def explained(index: ModuleIndex, collective: Collective, mesh: Mesh | None = None) -> Collective:
    """`collective` with its `cause`."""
    return replace(collective, cause=cause_of(index, collective.site.instruction, mesh))
