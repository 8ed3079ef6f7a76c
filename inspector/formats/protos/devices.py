"""Shardings and replica groups as text."""

from inspector.base.errors import InputError
from inspector.formats.protos.schema import Message, enum_word
from inspector.formats.protos.spelling import braces, iota, numbers, quoted, spelled_once


def _axis_name(name: str) -> str:
    return "'" + quoted(name)[1:-1].replace("'", "\\'") + "'"


def _mesh(mesh: Message) -> str:
    text = f"mesh[{','.join(f'{_axis_name(axis.name)}={axis.size}' for axis in mesh.axes)}]"
    transform = mesh.iota_transform
    if list(mesh.device_ids) != list(range(len(mesh.device_ids))):
        return f"{text}, device_ids=({numbers(mesh.device_ids)})"
    if list(transform.transpose_perm) != sorted(transform.transpose_perm):
        return f"{text}, device_ids=({iota(transform.reshape_dims, transform.transpose_perm)})"
    return text


def _axis(mesh: Message, reference: Message) -> str:
    if not 0 <= reference.mesh_axis_index < len(mesh.axes):
        raise InputError(f"the proto is damaged: a mesh has no axis {reference.mesh_axis_index}")
    name = _axis_name(mesh.axes[reference.mesh_axis_index].name)
    if reference.HasField("sub_axis_info"):
        return f"{name}:({reference.sub_axis_info.pre_size}){reference.sub_axis_info.size}"
    return name


def _axes(mesh: Message, references: Message) -> list[str]:
    return [_axis(mesh, reference) for reference in references]


def _named_sharding(named: Message) -> str:
    mesh = named.mesh
    if not mesh.axes and len(mesh.device_ids) == 1:
        return f"{{maximal_mesh[device_id={mesh.device_ids[0]}]}}"
    dimensions = []
    for dimension in named.dim_shardings:
        axes = _axes(mesh, dimension.axes)
        dimensions.append(braces(axes if dimension.is_closed else [*axes, "?"]))
    options = []
    if named.replicated_axes:
        options.append(f"replicated={braces(_axes(mesh, named.replicated_axes))}")
    if named.unreduced_axes:
        reduction = enum_word(named, "reduction_op").lower() if named.reduction_op else ""
        options.append(f"unreduced={reduction}{braces(_axes(mesh, named.unreduced_axes))}")
    if named.manual_axes:
        options.append(f"manual={braces(_axes(mesh, named.manual_axes))}")
    if not dimensions and not options:
        return f"{{{_mesh(mesh)}, replicated}}"
    if not dimensions and len(options) == 1 and len(named.manual_axes) == len(mesh.axes):
        return f"{{{_mesh(mesh)}, manual}}"
    return f"{{{', '.join([_mesh(mesh), f'[{numbers(dimensions)}]', *options])}}}"


def _tiles(sharding: Message) -> str:
    devices = numbers(sharding.tile_assignment_devices)
    if sharding.iota_reshape_dims:
        devices = f"<={iota(sharding.iota_reshape_dims, sharding.iota_transpose_perm)}"
    text = f"devices=[{numbers(sharding.tile_assignment_dimensions)}]{devices}"
    if sharding.replicate_on_last_tile_dim:
        return f"{text} last_tile_dim_replicate"
    if sharding.last_tile_dims:
        kinds = (enum_word(sharding, "last_tile_dims", kind).lower() for kind in sharding.last_tile_dims)
        return f"{text} last_tile_dims={braces(kinds)}"
    return text


@spelled_once
def sharding_text(sharding: Message) -> str:
    if sharding.HasField("named_sharding"):
        return _named_sharding(sharding.named_sharding)
    kind = enum_word(sharding, "type").lower()
    if kind == "tuple":
        return f"{{{', '.join(map(sharding_text, sharding.tuple_shardings))}}}"
    text = kind
    if kind == "maximal" or (kind == "other" and len(sharding.tile_assignment_devices) == 1):
        text = f"maximal device={numbers(sharding.tile_assignment_devices)}"
    elif kind == "other":
        text = _tiles(sharding)
    if sharding.is_shard_group:
        text += f" shard_{enum_word(sharding, 'shard_group_type').lower()} {sharding.shard_group_id}"
    return f"{{{text}}}"


def iota_groups_of(inst: Message) -> Message | None:
    if inst.HasField("iota_collective_device_list"):
        return inst.iota_collective_device_list
    if inst.collective_device_list.HasField("iota_replica_group_list"):
        return inst.collective_device_list.iota_replica_group_list
    return None


def listed_groups_of(inst: Message) -> Message:
    return inst.collective_device_list.replica_groups or inst.replica_groups


def groups_text(inst: Message) -> str:
    """XLA has kept them in five fields over the years."""
    if inst.HasField("mesh_axes_replica_group_list"):
        groups = inst.mesh_axes_replica_group_list
        return f"{_mesh(groups.mesh)} {braces(_axes(groups.mesh, groups.axes))}"
    if groups := iota_groups_of(inst):
        order = iota(groups.iota_reshape_dims, groups.iota_transpose_perm)
        return f"[{groups.num_replica_groups},{groups.num_devices_per_group}]<={order}"
    return braces(braces(group.replica_ids) for group in listed_groups_of(inst))
