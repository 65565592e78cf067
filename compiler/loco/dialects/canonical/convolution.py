"""Convolution and pooling of plain tensors, whose axes are (batch, channels, *lengths)."""

import functools
from collections.abc import Sequence
from typing import Literal, TypeAlias

import attrs
import numpy as np

from loco import kernels, shapes
from loco.dialects.canonical.base import CANONICAL, FLOAT, REAL, dims_of, dtype_of, in_domain
from loco.dialects.canonical.resizing import ResizeRules
from loco.errors import Declined, ShapeError
from loco.inference import Context, Results
from loco.ir import Evaluation, Op, Value, op
from loco.shapes import Dims, Window
from loco.shapes.windows import Rounding
from loco.symbolic import Dim
from loco.types import Array, TensorType

PerAxis: TypeAlias = int | tuple[int, ...]
"""A value for each spatial axis, or one for all."""
Border: TypeAlias = tuple[tuple[int, int], ...] | Literal["valid", "same", "same_lower"]
"""(before, after) for each spatial axis, or none, or so much that only the stride shrinks an axis.

"same" puts any odd cell last, and "same_lower" puts it first.
"""


@op(CANONICAL, family=True)
class Windowed(Op):
    """Slides a window over the spatial axes, which are all but the first two."""

    input: Value
    stride: PerAxis = attrs.field(default=1, kw_only=True)
    pad: Border = attrs.field(default="valid", kw_only=True)
    dilation: PerAxis = attrs.field(default=1, kw_only=True)

    @property
    def is_same(self) -> bool:
        """Whether the padding follows from the input's lengths."""
        return self.pad in ("same", "same_lower")

    def windows(self, sizes: Sequence[Dim], lengths: Sequence[Dim] | None = None) -> list[Window]:
        """The windows of `sizes`. SAME padding is filled in only if `lengths` are given."""
        bare = _windows(tuple(sizes), self.stride, self.dilation, self.pad)
        if lengths is None or not self.is_same:
            return list(bare)
        order = 1 if self.pad == "same" else -1
        return [w.padded(*w.same_padding(n)[::order]) for w, n in zip(bare, lengths, strict=True)]


@functools.lru_cache(maxsize=256)
def _windows(sizes: Dims, stride: PerAxis, dilation: PerAxis, pad: Border) -> Sequence[Window]:
    bare = shapes.windows.unpadded(sizes, stride, dilation)
    if isinstance(pad, str):
        return bare
    if len(pad) != len(bare):
        raise ShapeError(f"pad needs {len(bare)} pairs, not {len(pad)}")
    if any(min(pair) < 0 for pair in pad):
        raise ShapeError(f"pad cannot be negative: {pad}")
    return [window.padded(*pair) for window, pair in zip(bare, pad, strict=True)]


@op(CANONICAL, family=True)
class Filtering(Windowed):
    """Applies filters, and adds `bias` to each channel of the result.

    With `groups`, each share of the result's channels sees one share of the input's.
    """

    filters: Value
    bias: Value | None = None
    groups: int = attrs.field(default=1, kw_only=True)

    def _grouped_filters(self, run: Evaluation) -> Array:
        filters = run[self.filters]
        return filters.reshape(self.groups, len(filters) // self.groups, *filters.shape[1:])

    def _biased(self, run: Evaluation, result: Array) -> Array:
        if self.bias is not None:
            result += np.expand_dims(run[self.bias], tuple(range(1, result.ndim - 1)))
        return result


@op(CANONICAL)
class Conv(Filtering):
    """Cross-correlation with filters of shape (channels out, channels in / groups, *sizes)."""

    def compute(self, run: Evaluation) -> Array:
        image, filters = run[self.input], self._grouped_filters(run)
        windows = self.windows(filters.shape[3:], image.shape[2:])
        return self._biased(run, kernels.convolve(image, filters, windows, run.shape()[2:]))


@op(CANONICAL)
class ConvTranspose(Filtering):
    """Spreads each cell over filters of shape (channels in, channels out / groups, *sizes).

    `output_padding` lengthens each axis at its end, and `pad`, which cannot be SAME, crops.
    """

    output_padding: PerAxis = attrs.field(default=0, kw_only=True)

    def compute(self, run: Evaluation) -> Array:
        image, filters = run[self.input], self._grouped_filters(run)
        windows = self.windows(filters.shape[3:])
        spread = kernels.convolve_transposed(image, filters, windows, run.shape()[2:])
        return self._biased(run, spread)


@op(CANONICAL, family=True)
class Pooling(Windowed):
    """Sums up each placement of a window of the sizes `window`. See `shapes.windows.Rounding`."""

    window: tuple[int, ...]
    rounding: Rounding = attrs.field(default="floor", kw_only=True)


@op(CANONICAL)
class MaxPool(Pooling):
    """The greatest cell of each window. Padding never wins."""

    def compute(self, run: Evaluation) -> Array:
        image = run[self.input]
        return kernels.max_pool(image, self.windows(self.window, image.shape[2:]), run.shape()[2:])


@op(CANONICAL)
class AvgPool(Pooling):
    """The mean of each window. What overhangs even the padding never counts."""

    count_padding: bool = attrs.field(default=False, kw_only=True)

    def compute(self, run: Evaluation) -> Array:
        image = run[self.input]
        windows, counts = self.windows(self.window, image.shape[2:]), run.shape()[2:]
        return kernels.average_pool(image, windows, counts, count_padding=self.count_padding)


class ConvolutionRules(ResizeRules):
    def visit_Conv(self, node: Conv, context: Context) -> Results:
        (batch, channels, *lengths), (filters, depth, *sizes) = _operand_dims(context, node)
        context.unify(channels, depth * node.groups, "the channels of the input and the filters")
        shapes.divide_evenly(context, filters, node.groups, "the filter count")
        return _filtered(context, node, batch, filters, _counts(context, node, sizes, lengths))

    def visit_ConvTranspose(self, node: ConvTranspose, context: Context) -> Results:
        (batch, channels, *lengths), (depth, share, *sizes) = _operand_dims(context, node)
        context.unify(channels, depth, "the channels of the input and the filters")
        shapes.divide_evenly(context, depth, node.groups, "the channel count")
        if node.is_same:
            raise ShapeError(f"a transposed convolution crops by amounts, not by {node.pad!r}")
        extras = shapes.per_axis(node.output_padding, len(sizes), "output_padding")
        if min(extras) < 0:
            raise ShapeError(f"output_padding cannot be negative: {node.output_padding}")
        triples = zip(node.windows(sizes), lengths, extras, strict=True)
        spread = [window.spread(context, length, extra) for window, length, extra in triples]
        return _filtered(context, node, batch, share * node.groups, spread)

    def visit_Pooling(self, node: Pooling, context: Context) -> Results:
        dtype = dtype_of(context, FLOAT if isinstance(node, AvgPool) else REAL, node.input)
        if not node.window:
            raise ShapeError("a window needs at least one axis")
        in_domain(context, node.input)
        batch, channels, *lengths = context.dims(node.input, len(node.window) + 2)
        counts = _counts(context, node, node.window, lengths, node.rounding)
        return TensorType(dtype, (batch, channels, *counts))


def _operand_dims(context: Context, node: Filtering) -> tuple[Dims, Dims]:
    """The dims of the input and of the filters, from whichever tells their rank."""
    known = [in_domain(context, operand).known_dims for operand in (node.input, node.filters)]
    rank = next((len(dims) for dims in known if dims is not None), None)
    if rank is None:
        raise Declined("the rank is unknown")
    if rank < 3:
        raise ShapeError(f"a convolution needs rank 3 or more, not {rank}")
    if node.groups < 1:
        raise ShapeError(f"groups must be positive, not {node.groups}")
    filters = context.dims(node.filters, rank)
    for size in filters[2:]:
        if not context.proves(size >= 1):
            context.require(size >= 1, f"a window's size must be positive, not {size}")
    return context.dims(node.input, rank), filters


def _counts(
    context: Context,
    node: Windowed,
    sizes: Sequence[Dim],
    lengths: Sequence[Dim],
    rounding: Rounding = "floor",
) -> list[Dim]:
    pairs = zip(node.windows(sizes), lengths, strict=True)
    if node.is_same:
        return [window.same_count(length) for window, length in pairs]
    return [window.rounded_count(context, length, rounding) for window, length in pairs]


def _filtered(
    context: Context, node: Filtering, batch: Dim, channels: Dim, lengths: Sequence[Dim]
) -> TensorType:
    if node.bias is not None and in_domain(context, node.bias).known_dims is not None:
        shapes.same(context, [channels], dims_of(context, node.bias), "the channels and the bias")
    return TensorType(dtype_of(context, REAL, *node.operands), (batch, channels, *lengths))
