"""The partitioned module: an entry that slices the parameters, calls each device, and puts the result together."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

from inspector.analysis.communication.channels import next_channel_id
from inspector.analysis.devices.participants import communication, mode_of
from inspector.analysis.graph.module_index import ModuleIndex
from inspector.analysis.sharding.annotations import device_count, sharded_sites, why_local
from inspector.analysis.sharding.inlined_graph import Flat, Tree, Value, changes_nothing, flatten, values_in
from inspector.analysis.sharding.manual_regions import is_manual_boundary
from inspector.analysis.sharding.propagation import propagate
from inspector.gc_policy import collector_paused
from inspector.ir import limits
from inspector.ir.attributes import NO_ATTRIBUTES, Attributes
from inspector.ir.diagnostics import Severity
from inspector.ir.errors import HloError, LimitError
from inspector.ir.formatting import plural
from inspector.ir.module import Instruction, Module, Site
from inspector.ir.opcodes import OPCODES, TRANSFERS
from inspector.ir.replica_groups import GroupMode
from inspector.ir.shape import ArrayShape, Shape, TupleShape, arrays, is_known
from inspector.ir.sharding import Placement, Sharding
from inspector.loading.read import parse_text
from inspector.partition.boxes import IndexRanges, is_empty, whole
from inspector.partition.exchange import Exchange, TilePlacement, Transfer, assemble
from inspector.partition.lowering import Fallback, Lowering
from inspector.partition.op_rules import is_sharding
from inspector.partition.size_forecast import require_few_steps, require_small_result
from inspector.partition.text_builder import ComputationBuilder, Local, SizeLimit
from inspector.text.printer import attributes_text, computation_text, join_sections
from inspector.verify.context import Options
from inspector.verify.engine import Verifier

_HEADER_KEYS = ("entry_computation_layout", "input_output_alias", "buffer_donor", "replica_count")

_ONLY_DESCRIBE = frozenset({"metadata", "statistics", "origin", "origin_recovery_table", "debug_attributes"})


class Refusal(HloError):
    """The module is not one that can be partitioned."""


class Placed(NamedTuple):
    """One array of the original, and where it is."""

    site: Site
    shape: ArrayShape
    sharding: Sharding
    is_inferred: bool


@dataclass(frozen=True)
class Partitioned:
    original: Module
    devices: int
    text: str = field(repr=False)
    transfers: list[Transfer] = field(repr=False)
    fallbacks: list[Fallback] = field(repr=False)
    shardings: list[Placed] = field(repr=False)
    programs: list[str] = field(repr=False)  # the text of each device's computation
    flat: Flat = field(repr=False)

    @cached_property
    def module(self) -> Module:
        return parse_text(self.text)[0]


def _obstacles(index: ModuleIndex, devices: int) -> Iterator[str]:
    module = index.module
    if reason := why_local(module):
        yield f"it is already partitioned: {reason}"
    has_manual = any(sharding.is_manual for _, sharding in sharded_sites(module))
    for inst in (*index.instructions("partition-id"), *communication(index)):
        is_alone = changes_nothing(module, inst) or (
            inst.opcode != "partition-id" and mode_of(inst) is GroupMode.CROSS_REPLICA
        )
        if not is_alone and not has_manual:
            yield f"it is already partitioned or has a manual region: {inst.name} is a {inst.opcode}"
    for site, sharding in sharded_sites(module):
        parts = sharding.elements or (sharding,)
        if sharding.is_manual or is_manual_boundary(site.instruction):
            yield f"it has a manual region, at {site.instruction.name}"
        if any(Placement.UNREDUCED in (part.placement, *dict(part.subgroups)) for part in parts):
            yield f"the sharding of {site.instruction.name} is unreduced"
        if max(max(part.order.listed or (part.order.size - 1,)) for part in parts) >= devices:
            yield f"the sharding of {site.instruction.name} needs more than {plural(devices, 'device')}"
    for inst in index.parent:
        if is_manual_boundary(inst):
            yield f"it has a manual region, at {inst.name}"
        if inst.opcode not in OPCODES or inst.attributes.retired:
            yield f"nothing is known of {inst.name}, a {inst.opcode}"
        if not is_known(inst.shape) or any(array.dynamic for _, array in arrays(inst.shape)):
            yield f"{inst.name} has a size that is dynamic or unknown"


def _unsharded(module: Module, inst: Instruction) -> Instruction:
    """`inst` without its sharding, for a reducer, a loop or a branch, which a device runs whole."""
    if changes_nothing(module, inst):
        return replace(inst, opcode="copy" if len(inst.operands) == 1 else "tuple", attributes=NO_ATTRIBUTES)
    return replace(inst, attributes=Attributes(a for a in inst.attributes.written if not is_sharding(a)))


def _finish(
    entry: ComputationBuilder,
    programs: list[ComputationBuilder],
    placements: dict[Value, TilePlacement],
    flat: Flat,
    shape: Shape,
) -> tuple[list[str], str]:
    """Each device returns its tiles of the result, and its last token so that its transfers count."""
    results = list(dict.fromkeys(values_in(flat.result)))
    returned: dict[tuple[Value, int], tuple[Local, int]] = {}
    texts = []
    for device, program in enumerate(programs):
        own = [
            (value, placements[value].first_held(device)) for value in results if device in placements[value].at_hand
        ]
        held = [(value, local) for value, (ranges, local) in own if device in placements[value].holders.get(ranges, ())]
        root = program.tuple([*(local for _, local in held), *filter(None, [program.scope.chain])])
        texts.append(program.text(root))
        call = entry.add(
            f"on-device-{device}",
            root.shape,
            "call",
            program.arguments,
            f", to_apply=%{program.name}, sharding={{maximal device={device}}}",
        )
        returned.update({(value, device): (call, position) for position, (value, _) in enumerate(held)})

    def rebuilt(tree: Tree, declared: Shape) -> Local:
        if not isinstance(tree, Value):
            assert isinstance(declared, TupleShape)
            return entry.tuple(list(map(rebuilt, tree, declared.elements)))
        placement = placements[tree]
        ranges = whole(tree.shape.dims) if isinstance(tree.shape, ArrayShape) else ()
        if isinstance(declared, ArrayShape) and is_empty(ranges):
            return entry.filled(declared)

        def piece(tile: IndexRanges, wanted: IndexRanges) -> Local:
            return entry.element(*returned[tree, min(placement.holders[tile])], stem="tile")

        return entry.laid_out(assemble(entry, placement, ranges, piece), declared)

    return texts, entry.text(rebuilt(flat.result, shape), is_entry=True)


def _require_sound(module: Module, index: ModuleIndex, devices: int | None) -> None:
    result = Verifier(Options(devices=devices)).verify(module, index)
    if first := next((d for d in result.diagnostics if d.severity is Severity.ERROR), None):
        raise Refusal(f"it has errors, the first at line {first.line}: {first.message}")
    owners: list[Module | Instruction] = [module, *index.parent]
    for owner in owners:
        if unreadable := owner.attributes.unreadable - _ONLY_DESCRIBE:
            raise Refusal(f"the {min(unreadable)} of {owner.name} cannot be read")


def _checked_device_count(index: ModuleIndex, devices: int | None) -> int:
    """The number of devices. Raises `HloError` if the module has no meaning as a sharded program on them."""
    if devices is not None and devices < 1:
        raise HloError(f"there cannot be {devices} devices")
    _require_sound(index.module, index, devices)
    devices = devices or device_count(index.module)
    if obstacle := next(_obstacles(index, devices), ""):
        raise Refusal(obstacle)
    return devices


def sharded_program(index: ModuleIndex, devices: int | None = None) -> Flat:
    """The module's steps, with a sharding for every value. Raises `HloError` with the reason if there are none."""
    devices = _checked_device_count(index, devices)
    try:
        with collector_paused():
            flat = flatten(index)
            propagate(flat, devices)
    except LimitError as error:
        raise Refusal(str(error)) from None
    return flat


def partition_module(module: Module, devices: int | None = None) -> Partitioned:
    """A module with a computation for each device. Raises `HloError` with the reason if it cannot be made."""
    index = ModuleIndex(module)
    devices = _checked_device_count(index, devices)
    if devices > limits.PARTITION_DEVICES:
        raise Refusal(f"{devices:,} devices are past the limit of {limits.PARTITION_DEVICES:,}")
    try:
        with collector_paused():
            return _partition(index, devices)
    except LimitError as error:
        raise Refusal(str(error)) from None


def _partition(index: ModuleIndex, devices: int) -> Partitioned:
    module = index.module
    require_few_steps(index)
    flat = flatten(index)
    on_channels = Counter(
        step.site.instruction
        for step in flat.steps
        if step.site.instruction.channel_id is not None and step.kind in TRANSFERS
    )
    if repeated := next((inst for inst, count in on_channels.items() if count > 1), None):
        raise Refusal(f"{repeated.name} is called from two places, and inlining it would use its channel id twice")
    if len(flat.steps) > limits.PARTITION_INSTRUCTIONS:
        raise Refusal(f"it is itself past the limit of {limits.PARTITION_INSTRUCTIONS:,} instructions")
    propagate(flat, devices)
    require_small_result(index, flat, devices)
    stem = "device"
    while any(name.startswith(f"{stem}_") for name in module.by_name):
        stem += "_"
    size_limit = SizeLimit()
    entry = ComputationBuilder(module.entry.name, size_limit)
    programs = [ComputationBuilder(f"{stem}_{n}", size_limit) for n in range(devices)]
    exchange = Exchange(programs, next_channel_id(module))
    lowering = Lowering(index, entry, exchange)
    for step in flat.steps:
        lowering.lower(step)
    texts, entry_text = _finish(entry, programs, lowering.placements, flat, module.entry.root.shape)
    kept = set(
        index.transitive_callees(
            callee for step in flat.steps if step.kind in OPCODES for callee in module.callees(step.site.instruction)
        )
    )
    header = attributes_text(Attributes(a for a in module.attributes.written if a.key in _HEADER_KEYS))
    shared = (computation_text(module, c, False, partial(_unsharded, module)) for c in module.computations if c in kept)
    text = join_sections(
        [f"HloModule {module.name}{header}, num_partitions={devices}", module.tables.text, *shared, *texts, entry_text]
    )
    shardings = [
        Placed(site=step.site, shape=value.shape, sharding=value.sharding, is_inferred=not value.is_annotated)
        for step in flat.steps
        for value in values_in(step.result)
        if isinstance(value.shape, ArrayShape) and value.sharding
    ]
    return Partitioned(
        original=module,
        devices=devices,
        text=text,
        transfers=exchange.transfers,
        fallbacks=lowering.fallbacks,
        shardings=shardings,
        programs=texts,
        flat=flat,
    )
