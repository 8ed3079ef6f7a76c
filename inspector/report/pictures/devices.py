"""Chooses the picture of a module's devices."""

from inspector.draw.devices import draw_devices
from inspector.draw.mesh import draw_mesh
from inspector.draw.rendering import Picture
from inspector.ir.errors import HloError
from inspector.ir.formatting import plural
from inspector.partition.partitioner import Refusal
from inspector.report.pictures.instructions import MAX_NODES
from inspector.report.topics.devices import is_per_device
from inspector.session.document import Document


def of_devices(document: Document, device: int | None, max_nodes: int = MAX_NODES) -> Picture:
    refusal = []
    if not is_per_device(document):
        try:
            return draw_devices(document.partitioned, device, max_nodes)
        except Refusal as error:
            if not document.traffic.collectives and not document.verdict.is_broken:
                raise HloError(f"cannot draw the devices, since the module cannot be partitioned: {error}") from None
            refusal = [f"only the collectives in the text are drawn, since the module cannot be partitioned: {error}"]
    if device is not None and device >= document.traffic.mesh.devices.size:
        raise HloError(
            f"there is no device {device}: the module has {plural(document.traffic.mesh.devices.size, 'device')}"
        )
    return draw_mesh(document.module.name, document.traffic, device, refusal)
