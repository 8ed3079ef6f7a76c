"""What the user has said of a model's sharding, as rows that can be read and rewritten under any change."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import NamedTuple

from inspector.analysis.memory.argument_names import dotted
from inspector.analysis.memory.donation import argument_name
from inspector.base.errors import HloError
from inspector.base.formatting import plural
from inspector.index.devices.mesh_axes import parse_mesh
from inspector.index.devices.sharded_arrays import ArraySharding
from inspector.ir.module import Site
from inspector.ir.shape import ArrayShape, Shape
from inspector.planning.change import Change, Spec, combined, matches, size_from, spec_from, spec_text, trimmed
from inspector.planning.globs import as_globs
from inspector.planning.model import Model
from inspector.planning.outcome import Outcome, Predictor
from inspector.planning.resizing import resized
from inspector.planning.roles import roles_of
from inspector.program.alike_names import folded_name, without_numbers
from inspector.program.ops import Value
from inspector.session.document import Document
from inspector.session.planning import predictor_of
from inspector.views.table import BYTES, Column, Row, Table, group_by
from inspector.views.tiles import Tiles, array_tiles, tiles_under

_NUMBERED = re.compile(r"[A-Za-z]++[][_.0-9*]++")
NO_MESH = "one device"
_MOST_ARRAYS = 400  # of a module that cannot be changed


class Kind(Enum):
    """What a row is, and how it is written."""

    MESH = "axes, major first, as in data=16, model=4"
    BATCH = "the batch of all devices together"
    SEARCH = "a number of devices"
    CONSTRAINT = "a PartitionSpec, or nothing to drop the constraint"
    ARGUMENT = "a PartitionSpec, as in P('data', None)"
    ARRAY = ""


@dataclass(frozen=True, eq=False)
class Setting:
    """One row. It stands for all the alike arguments, or all the constraints of one Python line."""

    kind: Kind
    name: str
    keys: Sequence[str] = ()  # by which a change names what it stands for
    value: Value | None = None  # the array whose tiles it shows
    sites: Sequence[Site] = ()  # in the document that is open
    count: int = 0  # of the arrays whose bytes it adds up


class Reading(NamedTuple):
    """A row under one plan."""

    text: str
    tiles: Tiles | None = None
    is_inferred: bool = False  # nothing is written, and the text is what propagation gives


class Sheet(NamedTuple):
    readings: dict[Setting, Reading]  # as the module is written
    predictor: Predictor | None
    why_not: str = ""  # there is no predictor


def _alike_name(names: Sequence[str], shape: Shape) -> str:
    """Returns one name for them all. A name that is only a word and numbers needs the shape too."""
    name = folded_name(map(dotted, names))
    return (f"{name} {shape.plain}" if _NUMBERED.fullmatch(name) else name) + (
        f" ×{len(names):,}" if len(names) > 1 else ""
    )


def _bytes(value: Value) -> int:
    return value.shape.bytes if isinstance(value.shape, ArrayShape) else 0


def _batch(model: Model) -> Iterator[Setting]:
    roles = roles_of(model.index)
    for argument in model.arguments:
        if (dim := roles.batch_dim(argument.value)) is not None:
            yield Setting(Kind.BATCH, "batch", [f"{argument.name}:{dim}"], argument.value)
            return


def _settings(document: Document, model: Model) -> Iterator[Setting]:
    yield Setting(Kind.MESH, "mesh")
    yield from _batch(model)
    yield Setting(Kind.SEARCH, "best plan")
    is_first_stage = document.module is model.index.module
    largest = {line: max(ops, key=lambda op: _bytes(op.results[0])) for line, ops in model.constraints.items()}
    for line, op in sorted(largest.items(), key=lambda pair: -_bytes(pair[1].results[0])):
        ops = model.constraints[line]
        name = " ".join(filter(None, (op.place.path, line)))
        yield Setting(Kind.CONSTRAINT, name, [line], op.results[0], [one.site for one in ops if is_first_stage], 1)
    entry = document.module.entry
    sites = {argument_name(inst): Site(entry, inst) for inst in entry.parameters}
    arrays = [argument for argument in model.arguments if argument.dims]
    for group in group_by(
        arrays, lambda one: (without_numbers(one.name), one.value.shape.plain, one.spec), lambda one: _bytes(one.value)
    ):
        names = [argument.name for argument in group]
        own_sites = [sites[name] for name in names if name in sites]
        yield Setting(
            Kind.ARGUMENT, _alike_name(names, group[0].value.shape), names, group[0].value, own_sites, len(names)
        )


def _spec_under(model: Model, change: Change, setting: Setting) -> Spec | None:
    """Returns None if it is left to the compiler."""
    key = setting.keys[0]
    written = model.specs.get(setting.value) if setting.value else None
    if setting.kind is Kind.CONSTRAINT:
        return None if key in change.drop_constraint else change.constrain.get(key, written)
    return next((spec for glob, spec in reversed(list(change.shard.items())) if matches(glob, key)), written)


def reading_of(model: Model, setting: Setting, change: Change, outcome: Outcome) -> Reading:
    assert outcome.working
    if setting.kind is Kind.SEARCH:
        return Reading("Enter searches…")
    if setting.value is None:
        axes = {name: size for name, size in outcome.mesh.items() if size > 1} or outcome.mesh
        return Reading(", ".join(f"{name}={size}" for name, size in axes.items()) or NO_MESH)
    value = resized(model, tuple(change.resize.items())).values[setting.value] if change.resize else setting.value
    if not isinstance(value.shape, ArrayShape):
        return Reading(value.shape.plain)
    tiles = tiles_under(value.shape, outcome.working.partitioning.tiling_of(value), outcome.working.variant.mesh)
    if setting.kind is Kind.BATCH:
        return Reading(str(value.shape.dims[int(setting.keys[0].rpartition(":")[2])]), tiles)
    spec = _spec_under(model, change, setting)
    if spec is None:
        return Reading(tiles.spec, tiles, is_inferred=True)
    whole_dims = ["None"] * (value.shape.rank - len(trimmed(spec)))
    entries = filter(None, [spec_text(spec).removeprefix("P(").removesuffix(")"), *whole_dims])
    return Reading(f"P({', '.join(entries)})", tiles)


def changed_shardings(document: Document, change: Change, base: Outcome, changed: Outcome) -> Table:
    """Returns the constraints and the arguments whose sharding or whose share of one device changes."""
    model, rows = predictor_of(document).model, []
    for setting in _settings(document, model):
        if setting.kind in (Kind.CONSTRAINT, Kind.ARGUMENT):
            before, after = reading_of(model, setting, Change(), base), reading_of(model, setting, change, changed)
            specs = [one.text + (" (inferred)" if one.is_inferred else "") for one in (before, after)]
            sizes = [one.tiles.bytes * setting.count if one.tiles else None for one in (before, after)]
            if specs[0] != specs[1] or sizes[0] != sizes[1]:
                name = f"constraint in {setting.name}" if setting.kind is Kind.CONSTRAINT else setting.name
                rows.append(Row([name, *specs, *sizes], next(iter(setting.sites), None)))
    columns = [
        Column("array"),
        Column("base"),
        Column("changed"),
        Column("base, on a device", BYTES),
        Column("changed, on a device", BYTES),
    ]
    return Table(columns, rows, empty="No argument and no constraint is sharded differently.")


def _fixed_readings(document: Document) -> dict[Setting, Reading]:
    def name_of(pair: tuple[Site, ArraySharding]) -> str:
        inst = pair[0].instruction
        return argument_name(inst) if inst.opcode == "parameter" else inst.name

    groups = group_by(
        [pair for pair in document.sharded_arrays if pair[1].shape.rank],
        lambda pair: (without_numbers(name_of(pair)), pair[1].shape.plain, pair[1].sharding),
        lambda pair: pair[1].shape.bytes,
    )
    readings = {Setting(Kind.MESH, "mesh"): Reading(str(document.mesh or plural(document.total_devices, "device")))}
    for group in groups[:_MOST_ARRAYS]:
        tiles = array_tiles(group[0][1], document.mesh)
        setting = Setting(
            Kind.ARRAY,
            _alike_name(list(map(name_of, group)), group[0][1].shape),
            sites=[site for site, _ in group],
            count=len(group),
        )
        readings[setting] = Reading(tiles.spec, tiles)
    return readings


def sheet_of(document: Document) -> Sheet:
    try:
        predictor = predictor_of(document)
        base, model = predictor.outcome(Change()), predictor.model
    except HloError as error:
        return Sheet(_fixed_readings(document), None, str(error))
    return Sheet({one: reading_of(model, one, Change(), base) for one in _settings(document, model)}, predictor)


def with_mesh(model: Model, change: Change, sizes: dict[str, int]) -> Change:
    """Returns the change with those axes in that order, and with the others at size 1."""
    own = {axis.name: axis.size for axis in model.mesh.axes}
    order = [name for name, size in sizes.items() if size > 1]
    return replace(
        change,
        mesh={name: size for name, size in (dict.fromkeys(own, 1) | sizes).items() if size != own.get(name)},
        order=order if own and order != [name for name in own if name in order] else (),
    )


def _with_shard(model: Model, change: Change, names: Sequence[str], spec: Spec) -> Change:
    wanted = {one.name: trimmed(new) for glob, new in change.shard.items() for one in model.arguments_named(glob)}
    wanted |= dict.fromkeys(names, spec)
    as_written = {
        one.name for one in model.arguments if one.spec is not None and trimmed(one.spec) == wanted.get(one.name)
    }
    differing = {name: new for name, new in wanted.items() if name not in as_written}
    return replace(change, shard=as_globs(differing, model.arguments))


def rewritten(model: Model, change: Change, setting: Setting, text: str) -> Change:
    """Returns the change after `text` has been typed into the row. Raises `HloError` if it cannot be read."""
    if setting.kind is Kind.MESH:
        return with_mesh(model, change, {axis.name: axis.size for axis in parse_mesh(text).axes})
    assert setting.value and isinstance(setting.value.shape, ArrayShape)
    key = setting.keys[0]
    if setting.kind is Kind.BATCH:
        size = size_from(text.strip(), "the batch")
        others = {name: length for name, length in change.resize.items() if name != key}
        is_as_written = size == setting.value.shape.dims[int(key.rpartition(":")[2])]
        return replace(change, resize=others if is_as_written else others | {key: size})
    if setting.kind is Kind.CONSTRAINT and not text.strip():
        return combined(change, Change(drop_constraint=[key]))
    spec = trimmed(spec_from(text))
    if setting.kind is Kind.ARGUMENT:
        return _with_shard(model, change, setting.keys, spec)
    change = combined(change, Change(constrain={key: spec}))
    written = {model.specs.get(op.results[0]) for op in model.constraints[key]}
    if all(one is not None and trimmed(one) == spec for one in written):
        return replace(change, constrain={line: one for line, one in change.constrain.items() if line != key})
    return change
