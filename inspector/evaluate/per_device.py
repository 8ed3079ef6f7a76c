"""Values that differ from device to device, as those of a manual region do."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from inspector.evaluate.arrays import Array, Data


@dataclass(frozen=True, eq=False)
class PerDevice:
    """One array for each device. Where a plain array stands, every device has that one."""

    arrays: dict[int, Array]


def varies(data: Data) -> bool:
    if isinstance(data, tuple):
        return any(map(varies, data))
    return isinstance(data, PerDevice)


def on_device(data: Data, device: int) -> Data:
    """What `device` has of `data`."""
    if isinstance(data, tuple):
        return tuple(on_device(element, device) for element in data)
    return data.arrays[device] if isinstance(data, PerDevice) else data


def from_devices(results: dict[int, Data]) -> Data:
    """One value from what each device has. An array that they all share stays plain."""
    first = next(iter(results.values()))
    if isinstance(first, tuple):
        return tuple(from_devices({device: data[at] for device, data in results.items()}) for at in range(len(first)))
    return first if all(data is first for data in results.values()) else PerDevice(results)


def merged_if_equal(data: Data) -> Data:
    """`data`, with a plain array wherever the devices have equal ones."""
    if isinstance(data, tuple):
        return tuple(map(merged_if_equal, data))
    if not isinstance(data, PerDevice):
        return data
    first, *others = data.arrays.values()
    is_equal = all(other is first or np.array_equal(first, other, equal_nan=True) for other in others)
    return first if is_equal else data


def most_copies(data: Data) -> int:
    """How many distinct arrays stand for one array of `data`, at most."""
    if isinstance(data, tuple):
        return max(map(most_copies, data), default=1)
    return len(set(map(id, data.arrays.values()))) if isinstance(data, PerDevice) else 1


def _identity(data: Data) -> Hashable:
    return tuple(map(_identity, data)) if isinstance(data, tuple) else id(data)


def map_devices(function: Callable[[Sequence[Data]], Data], operands: dict[int, tuple[Data, ...]]) -> Data:
    """`function` of each device's operands. Devices that share their operands share the result."""
    computed: dict[Hashable, Data] = {}
    results = {}
    for device, own in operands.items():
        key = _identity(own)
        if key not in computed:
            computed[key] = function(own)
        results[device] = computed[key]
    return from_devices(results)
