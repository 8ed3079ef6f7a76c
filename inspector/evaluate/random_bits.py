"""`rng-bit-generator`, as a hash of the state and the element's index. These are not XLA's bits."""

import numpy as np

from inspector.evaluate.arrays import Array, Call, Data, kernel
from inspector.ir.shape import arrays

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


def _mixed(bits: Array) -> Array:
    """SplitMix64's output function."""
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray(bits ^ bits >> np.uint64(31))


@kernel("rng-bit-generator")
def _random_bits(call: Call) -> Data:
    state = call.operands[0]
    *states, output = (array for _, array in arrays(call.inst.shape))
    key = np.zeros(1, np.uint64)
    for word in state.astype(np.uint64).flat:
        key = _mixed(key + word + _GOLDEN_RATIO)
    stream = _mixed(key + _GOLDEN_RATIO * np.arange(1, state.size + output.elements + 1, dtype=np.uint64))
    bits = stream[state.size :].reshape(output.dims) >> np.uint64(max(0, 64 - output.element.bits))
    return (stream[: state.size].reshape(state.shape), bits) if states else bits
