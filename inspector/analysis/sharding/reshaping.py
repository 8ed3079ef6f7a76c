"""How a sharding passes through a reshape, which may spread one dimension's tiles over several, or join them."""

from collections.abc import Sequence

from inspector.analysis.sharding.dim_mapping import reshape_groups
from inspector.analysis.sharding.dim_sharding import DimSharding
from inspector.analysis.sharding.manual_instances import Dims, major_part, minor_part, nested


def _joined(sizes: Sequence[int], dims: Dims) -> DimSharding | None:
    """The sharding of a run of dimensions as one. A dimension counts if each before it has tiles of one index."""
    joined = dims[0]
    for major_size, major, size, dim in zip(sizes, dims, sizes[1:], dims[1:]):
        if not major or major.tiles != major_size or not dim or size % dim.tiles:
            break
        joined = nested(joined, dim)
    return joined


def reshaped(source: Sequence[int], dims: Dims, result: Sequence[int]) -> Dims:
    """How the result's dimensions are sharded if the source's are as in `dims`."""
    found: list[DimSharding | None] = [None] * len(result)
    for ins, outs in reshape_groups(source, result):
        rest = _joined([source[axis] for axis in ins], [dims[axis] for axis in ins])
        for axis in outs:
            major = major_part(rest, result[axis])
            if major is None or axis == outs[-1]:
                found[axis] = rest
                break
            found[axis] = major
            rest = minor_part(rest, major)
    return found
