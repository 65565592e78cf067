"""Fourier transforms."""

import numpy as np

from loco import kernels, shapes
from loco.dialects.canonical.base import CANONICAL, FLOAT, FamilyRule, dims_of, dtype_of
from loco.errors import ShapeError
from loco.inference import Context, Results
from loco.ir import Evaluation, Op, Value, op
from loco.types import Array, TensorType


@op(CANONICAL)
class FFT(Op):
    """The discrete Fourier transform along `axis`, of any length. The inverse divides by that.

    The last axis holds each number's real and imaginary part; in `input` it may hold only the real.
    """

    input: Value
    axis: int = -2
    inverse: bool = False

    def compute(self, run: Evaluation) -> Array:
        parts = kernels.concrete(run[self.input]).astype(np.float64)
        if not parts.size:
            return np.zeros(run.shape())
        signal = np.ascontiguousarray(parts).view(np.complex128) if parts.shape[-1] == 2 else parts
        spectrum = (np.fft.ifft if self.inverse else np.fft.fft)(signal, axis=self.axis)
        return np.concatenate([spectrum.real, spectrum.imag], axis=-1)


class SpectralRules(FamilyRule):
    def visit_FFT(self, node: FFT, context: Context) -> Results:
        dtype, dims = dtype_of(context, FLOAT, node.input), dims_of(context, node.input)
        if shapes.normalize_axis(node.axis, len(dims)) == len(dims) - 1:
            raise ShapeError("the last axis holds the parts of a number, and cannot be transformed")
        for claim in (dims[-1] >= 1, dims[-1] <= 2):
            context.require(claim, f"a number has 1 or 2 parts, not {dims[-1]}")
        return TensorType(dtype, (*dims[:-1], 2))
