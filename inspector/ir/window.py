"""Attribute values that describe ranges of an array: windows, padding, slices, dimension labels."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from inspector.ir.shape import ceil_div

_MAX_TAPS = 1 << 20  # in one dimension of a window; past it, padding is counted as data


def spread(size: int, dilation: int) -> int:
    """The extent of `size` elements that stand `dilation` apart."""
    return (size - 1) * dilation + 1 if size else 0


class WindowDimension(NamedTuple):
    size: int
    stride: int = 1
    low: int = 0
    high: int = 0
    base_dilation: int = 1
    window_dilation: int = 1
    reversed: bool = False

    @property
    def extent(self) -> int:
        return spread(self.size, self.window_dilation)

    def padded(self, input_size: int) -> int:
        return self.low + spread(input_size, self.base_dilation) + self.high

    def positions(self, input_size: int) -> int:
        room = self.padded(input_size) - self.extent
        return room // self.stride + 1 if room >= 0 else 0

    @lru_cache(maxsize=4096)  # noqa: B019  (it keeps only a few numbers alive)
    def pairs_on_data(self, input_size: int, outputs: int) -> int:
        """The (output, tap) pairs that hit an element, and not padding or a hole."""
        if self.size > _MAX_TAPS:
            return outputs * self.size
        count = 0
        last = (input_size - 1) * self.base_dilation
        for tap in range(self.size):
            at = tap * self.window_dilation - self.low
            low, high = max(0, ceil_div(-at, self.stride)), min(outputs, (last - at) // self.stride + 1)
            phases = range(low, min(high, low + self.base_dilation))
            on_data = (first for first in phases if (at + first * self.stride) % self.base_dilation == 0)
            count += sum(len(range(first, high, self.base_dilation)) for first in on_data)
        return count


Window: TypeAlias = tuple[WindowDimension, ...]


def window_text(window: Sequence[WindowDimension]) -> str:
    fields = (
        ("size", [d.size for d in window], None),
        ("stride", [d.stride for d in window], 1),
        ("pad", [f"{d.low}_{d.high}" for d in window], "0_0"),
        ("lhs_dilate", [d.base_dilation for d in window], 1),
        ("rhs_dilate", [d.window_dilation for d in window], 1),
        ("rhs_reversal", [int(d.reversed) for d in window], 0),
    )
    written = (
        f"{name}={'x'.join(map(str, values))}"
        for name, values, default in fields
        if any(value != default for value in values)
    )
    return "{" + " ".join(written) + "}"


class Padding(NamedTuple):
    low: int
    high: int
    interior: int = 0

    def __str__(self) -> str:
        return f"{self.low}_{self.high}" + (f"_{self.interior}" if self.interior else "")


class Range(NamedTuple):
    start: int
    limit: int
    stride: int = 1

    def __str__(self) -> str:
        return f"[{self.start}:{self.limit}" + ("]" if self.stride == 1 else f":{self.stride}]")


class DimensionLabels(NamedTuple):
    """`b01f_01io->b01f`: the character at each position gives that dimension's role."""

    input: str
    kernel: str
    output: str

    def __str__(self) -> str:
        return f"{self.input}_{self.kernel}->{self.output}"


def spatial_dimensions(labels: str) -> list[int]:
    """Where spatial dimensions 0, 1, ... are in one part of `DimensionLabels`."""
    return [labels.index(digit) for digit in sorted(filter(str.isdigit, labels))]
