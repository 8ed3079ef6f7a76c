"""The picture with a lane for each device, and when it is the best one."""

from collections.abc import Sequence

from inspector.draw.devices import draw_devices
from inspector.draw.rendering import Picture
from inspector.ir.errors import HloError
from inspector.session.document import Document


def suits_lanes(document: Document, max_nodes: int) -> bool:
    if document.verdict.is_broken or not document.implies_traffic:
        return False
    return document.devices <= 4 and document.devices * document.module.instruction_count <= max_nodes


def of_lanes(document: Document, device: int | None, max_nodes: int) -> Picture:
    return draw_devices(document.partitioned, device, max_nodes)


def of_ranks(documents: Sequence[Document]) -> Picture:
    raise HloError(f"cannot draw {len(documents)} ranks yet; `verify --ranks` compares them")
