"""The least time that collectives take on a chip's links."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from math import ceil, log2
from typing import NamedTuple, TypeAlias

from inspector.analysis.communication.collectives import Collective
from inspector.analysis.performance.chip import Chip, Interconnect

_Links: TypeAlias = tuple[str, str | int]  # some of one device's links
_NETWORK_CARD: _Links = ("network card", "")
_ALL_LINKS: _Links = ("all", "")


class LinkSeconds(NamedTuple):
    """Two kinds of link, which work at the same time."""

    inside: float = 0.0  # a node or a slice
    between: float = 0.0  # nodes or slices


def _most_together(collective: Collective, devices: int) -> int:
    """The most members of its first group that are in one block of that many consecutive devices."""
    group = max(collective.route.groups[:1], default=(0,))
    return max(Counter(device // devices for device in group).values(), default=1)


def _share_leaving(collective: Collective, devices: int) -> float:
    """The least share of what a device sends that must leave its block of that many consecutive devices."""
    if collective.route.pairs is not None:
        return float(any(source // devices != target // devices for source, target in collective.route.pairs))
    together = _most_together(collective, devices)
    share = (collective.group_size - together) / (collective.group_size - 1)
    # The members of a block can pool what they send and receive, unless each has its own data for each other.
    return share if collective.opcode == "all-to-all" else share / together


def _torus_links(chip: Chip, collective: Collective, devices: int) -> int:
    """Two for each physical axis that the group spans, in a slice that is as near a square or a cube as can be."""
    dimensions = max(1, chip.links // 2)
    longest_axis_bits = max(1, ceil(log2(max(1, devices // chip.devices_per_chip)) / dimensions))
    chips = collective.group_size / _most_together(collective, chip.devices_per_chip)
    mesh_axes = dimensions if collective.axes is None else len(collective.axes)
    return min(chip.links, 2 * max(1, mesh_axes, ceil(log2(chips) / longest_axis_bits)))


def _links(chip: Chip, collective: Collective, devices: int) -> int:
    if chip.interconnect is Interconnect.TORUS:
        return _torus_links(chip, collective, devices)
    if chip.interconnect is Interconnect.SWITCH:
        return chip.links
    if collective.route.pairs is not None:
        return 1
    peers = _most_together(collective, chip.chips_per_node * chip.devices_per_chip) - 1
    return max(1, min(chip.links, peers))


def link_seconds(chip: Chip, collective: Collective, devices: int) -> LinkSeconds | None:
    """Over the whole step, on `devices` in all. None if the size or a figure of the chip is not known."""
    if collective.is_upper_bound or collective.bytes_sent == 0:  # it may send nothing
        return LinkSeconds()
    if collective.bytes_sent is None:
        return None
    gigabytes_per_chip = collective.bytes_sent * collective.runs.times * chip.devices_per_chip / 1e9
    if collective.between_slices:
        off_chip = off_node = 1.0
    else:
        off_chip = _share_leaving(collective, chip.devices_per_chip)
        off_node = 0.0
        if chip.interconnect is not Interconnect.TORUS:
            off_node = _share_leaving(collective, chip.chips_per_node * chip.devices_per_chip)
    inside = between = 0.0
    if off_chip > off_node:
        if chip.links_gb_per_second is None:
            return None
        rate = chip.links_gb_per_second * _links(chip, collective, devices) / chip.links
        inside = gigabytes_per_chip * (off_chip - off_node) / rate
    if off_node:
        if chip.network_gb_per_second is None:
            return None
        between = gigabytes_per_chip * off_node / chip.network_gb_per_second
    return LinkSeconds(inside, between)


def _ring_loads(chip: Chip, collective: Collective, seconds: LinkSeconds) -> Iterator[tuple[_Links, float]]:
    yield _NETWORK_CARD, seconds.between
    if chip.interconnect is Interconnect.SWITCH or not collective.axes:
        yield _ALL_LINKS, seconds.inside
    else:
        yield from ((("axis", axis), seconds.inside) for axis in collective.axes)


def _pair_loads(
    chip: Chip, collective: Collective, seconds: LinkSeconds, source: int, target: int
) -> Iterator[tuple[_Links, float]]:
    node = chip.chips_per_node * chip.devices_per_chip
    if seconds.between:
        if source // node != target // node:
            yield _NETWORK_CARD, seconds.between
    elif chip.interconnect is Interconnect.DIRECT:
        yield ("peer", target), seconds.inside
    elif source // chip.devices_per_chip != target // chip.devices_per_chip:
        yield from _ring_loads(chip, collective, seconds)


def busiest_links_seconds(chip: Chip, timed: Iterable[tuple[Collective, LinkSeconds]]) -> float:
    """Collectives that share a device's links take turns, and all others may run at once."""
    of_every_device: dict[_Links, float] = defaultdict(float)
    permutes: dict[int, list[tuple[Collective, LinkSeconds]]] = {}  # alike ones share their route
    for collective, seconds in timed:
        if collective.route.pairs is None or collective.between_slices:
            for links, load in _ring_loads(chip, collective, seconds):
                of_every_device[links] += load
        else:
            permutes.setdefault(id(collective.route), []).append((collective, seconds))
    of_sender: dict[tuple[int, _Links], float] = defaultdict(float)
    for alike in permutes.values():
        permute = alike[0][0]
        total = LinkSeconds(sum(one.inside for _, one in alike), sum(one.between for _, one in alike))
        for source, target in permute.route.pairs or ():
            for links, load in _pair_loads(chip, permute, total, source, target):
                of_sender[source, links] += load
    of_senders = (load + of_every_device.get(links, 0.0) for (_, links), load in of_sender.items())
    return max([0.0, *of_every_device.values(), *of_senders])
