"""How stored integers stand for real numbers."""

from typing import TypeAlias

import attrs
import numpy as np

from loco import Array, Builder, Declined, DType, Value, Var


@attrs.frozen
class Blocks:
    """Quantisation by blocks of `size` elements, with parameters in tensors of these indices."""

    size: int
    scales: int
    zero_points: int


@attrs.frozen(cache_hash=True)
class Quantization:
    """A stored `q` means `(q - zero_point) * scale`. Several of each run along `axis`.

    Attributes:
        min: With `max`, the range that calibration saw. A float tensor may have only these.
    """

    scale: tuple[float, ...]
    zero_point: tuple[int, ...]
    axis: int = 0
    min: tuple[float, ...] = ()
    max: tuple[float, ...] = ()
    blocks: Blocks | None = None

    @property
    def is_scaled(self) -> bool:
        """Whether it says what integers mean. A scale of 0 stands for none."""
        return any(self.scale) or self.blocks is not None

    @property
    def scales(self) -> Array:
        """The scale, as a float32 scalar or vector."""
        if self.blocks is not None:
            raise Declined("the scales of blocks are in tensors that are not operands")
        return np.array(self.scale, np.float32).squeeze()

    def dequantize(self, b: Builder, q: Var) -> Var:
        """The float32 numbers that stored integers stand for."""
        return b.dequantize(q, *self._parameters(b, q.dtype), axis=self._axis_of(q))

    def quantize(self, b: Builder, x: Var, dtype: DType) -> Var:
        """The nearest stored integers."""
        return b.quantize(x.astype(np.float32), *self._parameters(b, dtype), axis=self._axis_of(x))

    def _parameters(self, b: Builder, dtype: DType) -> tuple[Var, Var]:
        scales, (least, greatest) = self.scales, dtype.limits
        if not all(least <= point <= greatest for point in self.zero_point):
            raise Declined(f"a zero point does not fit in {dtype}")
        points = np.resize(self.zero_point or 0, scales.shape)
        return b.asarray(scales), b.asarray(points.astype(dtype.numpy))

    def _axis_of(self, x: Var) -> int:
        """Old converters gave a vector the axis of the weights beside it."""
        return self.axis if len(self.scale) > 1 and x.ndim > 1 else 0


PerResult: TypeAlias = tuple[Quantization | None, ...]
"""A node's `quantization`: one entry for each result, or none at all if no result has any."""


def quantization_of(value: Value) -> Quantization | None:
    """A value's quantisation parameters, if it has any."""
    per_result: PerResult = getattr(value.node, "quantization", ())
    return per_result[value.index] if per_result else None
