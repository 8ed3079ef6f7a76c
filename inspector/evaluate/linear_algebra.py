"""Fourier transforms, factorisations and solves, as opcodes and as the LAPACK calls that JAX makes on a CPU."""

import re

import numpy as np

from inspector.evaluate.arrays import Array, Call, Data, Unsupported, kernel, working

_TRANSFORMS = {"FFT": "fftn", "IFFT": "ifftn", "RFFT": "rfftn", "IRFFT": "irfftn"}
_LAPACK_TRANSPOSES = {"N": "NO_TRANSPOSE", "T": "TRANSPOSE", "C": "ADJOINT"}


@kernel("fft")
def _fft(call: Call) -> Data:
    if not call.result.elements or not call.operands[0].size:
        return np.zeros(call.result.dims)
    lengths = call.attributes.fft_length
    transform = getattr(np.fft, _TRANSFORMS[call.attributes.fft_type.upper()])
    return transform(working(call.operands[0]), lengths, range(-len(lengths), 0))


def _cholesky_factor(matrices: Array, lower: bool) -> Array:
    """It reads one triangle. A matrix that is not positive definite gets NaNs, and leaves the others alone."""
    if not lower:
        return _cholesky_factor(matrices.swapaxes(-1, -2), lower=True).swapaxes(-1, -2)
    factor = np.zeros_like(matrices)
    for at in range(matrices.shape[-1]):
        column = matrices[..., at:, at] - (factor[..., at:, :at] @ factor[..., at, :at, None].conj())[..., 0]
        factor[..., at:, at] = column / np.sqrt(column[..., :1].real)
    return factor


def _solved(a: Array, b: Array, *, left_side: bool, lower: bool, unit_diagonal: bool, transpose: str) -> Array:
    """The x for which `a @ x`, or else `x @ a`, is `b`."""
    if transpose == "ADJOINT":
        a = a.conj()
    is_transposed = transpose in ("TRANSPOSE", "ADJOINT")
    if is_transposed == left_side:  # x @ a = b is solved as a.T @ x.T = b.T
        a = a.swapaxes(-1, -2)
        lower = not lower
    if not left_side:
        b = b.swapaxes(-1, -2)
    x = np.zeros_like(b)
    rows = range(a.shape[-1])
    for row in rows if lower else reversed(rows):
        known = slice(row) if lower else slice(row + 1, None)
        x[..., row, :] = b[..., row, :] - (a[..., row, None, known] @ x[..., known, :])[..., 0, :]
        if not unit_diagonal:
            x[..., row, :] /= a[..., row, row, None]
    return x if left_side else x.swapaxes(-1, -2)


@kernel("cholesky")
def _cholesky(call: Call) -> Array:
    return _cholesky_factor(working(call.operands[0]), call.attributes.lower)


@kernel("triangular-solve")
def _triangular_solve(call: Call) -> Array:
    return _solved(
        *map(working, call.operands),
        left_side=call.attributes.left_side,
        lower=call.attributes.lower,
        unit_diagonal=call.attributes.unit_diagonal,
        transpose=call.attributes.transpose_a.upper(),
    )


def _lapack(routine: str) -> list[str]:
    return [f"lapack_{precision}{routine}_ffi" for precision in "sdcz"]


def _lapack_option(call: Call, name: str) -> str:
    """The letter that `backend_config` gives by its code, as in `uplo = 76 : ui8`."""
    found = re.search(rf"\b{name} = (\d\d) :", call.attributes.backend_config)
    if not found:
        raise Unsupported(f"the evaluator cannot read the option {name} of {call.inst.name}")
    return chr(int(found[1]))


@kernel(targets=_lapack("potrf"))
def _lapack_cholesky(call: Call) -> Data:
    """The other triangle keeps its input. The status is the first pivot that is not positive, counted from 1, or 0."""
    (matrices,) = call.operands
    lower = _lapack_option(call, "uplo") == "L"
    factor = _cholesky_factor(matrices, lower)
    triangle = np.tri(matrices.shape[-1], dtype=bool)
    failed = ~(np.diagonal(factor, axis1=-2, axis2=-1).real > 0)
    status = np.where(failed.any(-1), failed.argmax(-1) + 1, 0)
    return np.where(triangle if lower else triangle.T, factor, matrices), status


@kernel(targets=_lapack("trsm"))
def _lapack_triangular_solve(call: Call) -> Array:
    a, b, *scale = call.operands  # older versions of JAX pass a factor for b
    return _solved(
        a,
        b * scale[0] if scale else b,
        left_side=_lapack_option(call, "side") == "L",
        lower=_lapack_option(call, "uplo") == "L",
        unit_diagonal=_lapack_option(call, "diag") == "U",
        transpose=_LAPACK_TRANSPOSES.get(_lapack_option(call, "trans_x"), ""),
    )


@kernel(targets=_lapack("geqrf"))
def _lapack_qr(call: Call) -> Data:
    reflectors, scales = np.linalg.qr(call.operands[0], mode="raw")
    return reflectors.swapaxes(-1, -2), scales
