"""Quantisation, Fourier transforms, random numbers and selection."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from loco import shapes
from loco.dialects.canonical.builder.reductions import ReductionFunctions
from loco.dialects.canonical.builder.var import Operand, Size, Var
from loco.dialects.canonical.determinant import Det
from loco.dialects.canonical.quantization import Dequantize, Quantize
from loco.dialects.canonical.sampling import RandomNormal, RandomUniform
from loco.dialects.canonical.selection import NonMaxSuppression, Unique
from loco.dialects.canonical.spectral import FFT
from loco.symbolic import Dim
from loco.types import DType
from loco.types.dtypes import float32, int64, uint8


class UniqueResults(NamedTuple):
    """What `unique_all` returns."""

    values: Var
    indices: Var
    inverse_indices: Var
    counts: Var


class SignalFunctions(ReductionFunctions):
    """For a Fourier transform, the last axis holds a number's real and imaginary part.

    That axis counts as any other, so the default `axis` is -2. Of size 1, it holds real numbers.
    """

    def quantize(
        self,
        x: Var,
        scale: Operand,
        zero_point: Operand | None = None,
        *,
        dtype: Any = None,
        axis: int = -1,
        block_size: int = 0,
        saturate: bool = True,
    ) -> Var:
        """`round(x / scale) + zero_point`, held to the range of `dtype`.

        Args:
            scale: One number; one for each position on `axis`; or with a `block_size`, a tensor
                like `x` with one for each block on `axis`. The same goes for `zero_point`.
            dtype: By default that of `zero_point`, or uint8 if it has none.
            saturate: Whether a float `dtype` is held to its range too.
        """
        dtype = DType.of(dtype or getattr(zero_point, "dtype", uint8))
        zero = None if zero_point is None else self.asarray(zero_point, dtype)
        return self.call(Quantize, x, self._scale(scale), zero, axis, block_size, dtype, saturate)

    def dequantize(
        self,
        x: Var,
        scale: Operand,
        zero_point: Operand | None = None,
        *,
        dtype: Any = None,
        axis: int = -1,
        block_size: int = 0,
    ) -> Var:
        """`(x - zero_point) * scale`, by default in the scale's dtype. See `quantize`."""
        scale = self._scale(scale)
        if zero_point is not None and not isinstance(zero_point, Var):
            zero_point = self.asarray(zero_point, x.dtype)
        dtype = DType.of(dtype or scale.dtype)
        return self.call(Dequantize, x, scale, zero_point, axis, block_size, dtype)

    def fft(self, x: Var, *, n: Size | None = None, axis: int = -2) -> Var:
        """The discrete Fourier transform, after cutting or padding the axis to `n`."""
        return self.call(FFT, self._fitted(x, axis, n), axis)

    def ifft(self, x: Var, *, n: Size | None = None, axis: int = -2) -> Var:
        """The inverse of `fft`."""
        return self.call(FFT, self._fitted(x, axis, n), axis, inverse=True)

    def rfft(self, x: Var, *, n: Size | None = None, axis: int = -2) -> Var:
        """The first `n // 2 + 1` terms of `fft`, which for real numbers imply the others."""
        spectrum = self.fft(x, n=n, axis=axis)
        return self._fitted(spectrum, axis, spectrum.shape[axis] // 2 + 1)

    def irfft(self, x: Var, *, n: Size | None = None, axis: int = -2) -> Var:
        """The `n` real numbers whose `rfft` is `x`. By default `n` is even."""
        axis = shapes.normalize_axis(axis, x.ndim)
        length = 2 * (x.shape[axis] - 1) if n is None else self._size(n)
        # A term and its missing conjugate add up to twice the real part of either.
        terms = self.arange(length // 2 + 1)
        weights = self.where((terms == 0) | (2 * terms == length), 1, 2).astype(x.dtype)
        weights = self.expand_dims(weights, range(1, x.ndim - axis))
        half = self._fitted(x, axis, length // 2 + 1) * weights
        return self.ifft(half, n=length, axis=axis)[..., :1]

    def random_uniform(
        self,
        shape: Size | Sequence[Size],
        low: Operand = 0,
        high: Operand = 1,
        *,
        dtype: Any = float32,
        seed: int | None = None,
    ) -> Var:
        """Random floats that are spread evenly from `low` up to `high`."""
        unit = self.call(RandomUniform, self._vector(shape), DType.of(dtype), seed)
        if _is_number(low, 0) and _is_number(high, 1):
            return unit
        low, high = (self.asarray(end, dtype) for end in (low, high))
        return unit * (high - low) + low

    def random_normal(
        self,
        shape: Size | Sequence[Size],
        mean: Operand = 0,
        stddev: Operand = 1,
        *,
        dtype: Any = float32,
        seed: int | None = None,
    ) -> Var:
        """Random floats from a normal distribution."""
        unit = self.call(RandomNormal, self._vector(shape), DType.of(dtype), seed)
        if _is_number(mean, 0) and _is_number(stddev, 1):
            return unit
        return unit * self.asarray(stddev, dtype) + self.asarray(mean, dtype)

    def categorical(self, logits: Var, count: Size, *, seed: int | None = None) -> Var:
        """`count` draws of a position on the last axis, each with the chance that softmax gives."""
        weights = self.softmax(self.widened(logits))
        ends = self.cumulative_sum(weights, axis=-1)[..., None, :]
        draws = self.random_uniform((*logits.shape[:-1], count, 1), dtype=weights.dtype, seed=seed)
        return self.count_nonzero(ends[..., :-1] <= draws * ends[..., -1:], axis=-1)

    def det(self, x: Var) -> Var:
        """The determinant of each square matrix in the last two axes."""
        return self.call(Det, x)

    def unique_all(self, x: Var, *, axis: int | None = None, sorted: bool = True) -> UniqueResults:
        """The distinct elements, or slices along an axis; unless `sorted`, as they first appear."""
        if axis is not None:
            return UniqueResults(*self.call_all(Unique, x, axis, sorted))
        flat = self.unique_all(self.reshape(x, (x.size,)), axis=0, sorted=sorted)
        return flat._replace(inverse_indices=self.reshape(flat.inverse_indices, x.shape))

    def unique_values(self, x: Var) -> Var:
        """The distinct elements, in ascending order."""
        return self.unique_all(x).values

    def non_max_suppression(
        self,
        boxes: Var,
        scores: Var,
        max_count: Size,
        iou_threshold: Operand,
        score_threshold: Operand | None = None,
    ) -> Var:
        """Take boxes by falling score, less those that overlap one taken: rows (image, class, box).

        Args:
            boxes: [images, boxes, 4], each two opposite corners.
            scores: [images, classes, boxes].
            max_count: The most boxes to take for one image and class.
            iou_threshold: The greatest intersection over union that is no overlap.
            score_threshold: What a score must exceed.
        """

        def scalar(number: Operand, dtype: DType) -> Var:
            return self.reshape(self.asarray(number, dtype), ())

        count, overlap = scalar(max_count, int64), scalar(iou_threshold, boxes.dtype)
        floor = None if score_threshold is None else scalar(score_threshold, scores.dtype)
        return self.call(NonMaxSuppression, boxes, scores, count, overlap, floor)

    def _scale(self, scale: Operand) -> Var:
        return self.asarray(scale, None if hasattr(scale, "dtype") else float32)

    def _fitted(self, x: Var, axis: int, size: Size | None) -> Var:
        """`x`, cut or padded with zeros at the end of an axis."""
        if size is None:
            return x
        axis = shapes.normalize_axis(axis, x.ndim)
        widths: list[tuple[Dim, Dim]] = [(0, 0)] * x.ndim
        widths[axis] = 0, self._size(size) - x.shape[axis]
        return self.pad(x, widths)


def _is_number(x: Operand, number: int) -> bool:
    return isinstance(x, int | float) and x == number
