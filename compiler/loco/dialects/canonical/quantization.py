"""Quantising and dequantising."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from loco import shapes
from loco.dialects.canonical.base import CANONICAL, FLOAT, REAL, FamilyRule, dtype_of
from loco.errors import ShapeError
from loco.inference import Context, Results
from loco.ir import Node, Op, Value, op
from loco.symbolic import ceil_div, equal
from loco.types import DType, TensorType
from loco.types.dtypes import float32, float64, uint8

if TYPE_CHECKING:
    from loco.dialects.canonical.builder import Builder, Var


@op(CANONICAL, family=True)
class Quantization(Op):
    """Maps between real numbers and codes, by `real = (code - zero_point) * scale`.

    A scale or zero point with one element serves the whole tensor, and a vector has an element for
    each position on `axis`. With a `block_size` it has the rank of `input`, and an element for each
    block of that many positions on `axis`. The arithmetic is at least as wide as float32.
    """

    input: Value
    scale: Value
    zero_point: Value | None = None
    axis: int = -1
    block_size: int = 0

    def _operands(self, b: Builder) -> tuple[Var, Var, Var | None]:
        """The operands in the dtype of the arithmetic, and in shapes that broadcast."""
        x, wide = b[self.input], b.widened(b[self.scale])
        scale, zero_point = (
            None if y is None else spread(b, y.astype(wide.dtype), x, self.axis, self.block_size)
            for y in (wide, b[self.zero_point])
        )
        assert scale is not None
        return x.astype(wide.dtype), scale, zero_point


@op(CANONICAL)
class Quantize(Quantization):
    """The nearest code of `dtype`, with ties to even. NaN gives the least integer.

    Attributes:
        saturate: Whether a number beyond the range of a float `dtype` gives its nearest end, as it
            always does for integers.
    """

    dtype: DType = uint8
    saturate: bool = True

    def expand(self, b: Builder) -> Var:
        x, scale, zero_point = self._operands(b)
        code = b.round(x / scale) if self.dtype.is_integer else x / scale
        code = code if zero_point is None else code + zero_point
        if self.dtype.is_integer:
            low, high = self.dtype.limits
            code = code.astype(float64) if high >= 2**24 else code
            top = float(high) if high < 2**53 else float(np.nextafter(float(high), 0))
            code = b.where(code > float(low), b.minimum(code, top), float(low))
        elif self.saturate:
            largest = float(b.finfo(self.dtype).max)
            code = b.clip(code, -largest, largest)
        return code.astype(self.dtype)


@op(CANONICAL)
class Dequantize(Quantization):
    """The real numbers for which codes stand, as floats of `dtype`."""

    dtype: DType = float32

    def expand(self, b: Builder) -> Var:
        code, scale, zero_point = self._operands(b)
        return ((code if zero_point is None else code - zero_point) * scale).astype(self.dtype)


def spread(b: Builder, parameter: Var, x: Var, axis: int, block_size: int) -> Var:
    """A scale or a zero point of `Quantization`, in a shape that broadcasts to that of `x`."""
    if parameter.size == 1:
        return b.reshape(parameter, ())
    axis = shapes.normalize_axis(axis, x.ndim)
    if block_size:
        return b.take(parameter, b.arange(x.shape[axis]) // block_size, axis=axis)
    return b.reshape(parameter, (parameter.size, *[1] * (x.ndim - axis - 1)))


class QuantizationRules(FamilyRule):
    def visit_Quantize(self, node: Quantize, context: Context) -> Results:
        dtype_of(context, REAL, node.input)
        if node.dtype.kind not in REAL:
            raise ShapeError(f"codes are integers or floats, not {node.dtype}")
        return _mapped(context, node, node.dtype)

    def visit_Dequantize(self, node: Dequantize, context: Context) -> Results:
        dtype_of(context, REAL, node.input)
        if not node.dtype.is_float:
            raise ShapeError(f"the result must hold floats, not {node.dtype}")
        return _mapped(context, node, node.dtype)

    def declined(self, node: Node, context: Context) -> Results:
        if isinstance(node, Quantize | Dequantize):
            return TensorType(node.dtype, None)
        return super().declined(node, context)


def _mapped(context: Context, node: Quantization, dtype: DType) -> TensorType:
    dtype_of(context, FLOAT, node.scale)
    if node.block_size < 0:
        raise ShapeError(f"the block size cannot be {node.block_size}")
    x = context.tensor(node.input)
    for parameter in node.operands[1:]:
        given = context.tensor(parameter).known_dims
        if given is None or x.known_dims is None or set(given) <= {1}:
            continue
        size = x.dims[shapes.normalize_axis(node.axis, x.rank)]
        if node.block_size:
            blocks = shapes.with_dim(x.dims, node.axis, ceil_div(size, node.block_size))
            shapes.same(context, given, blocks, f"{parameter.label} and the blocks")
        else:
            [count] = context.dims(parameter, rank=1)
            message = f"{parameter.label} must have 1 or {size} elements, not {count}"
            context.require(equal(count, size) | equal(count, 1), message)
    return x.with_dtype(dtype)
