"""Ops that read or write the taps of a window one by one."""

import functools
from collections.abc import Sequence

from loco import Builder, Context, Dim, Results, ShapeError, TensorType, Value, Var, op, shapes
from loco.dialects.onnx.ops.base import ONNX, OnnxRule
from loco.dialects.onnx.ops.windows import Convolution, Windowed, convolved, windows_of
from loco.shapes import Dims, Window
from loco.symbolic import product


@op(ONNX)
class DeformConv(Convolution):
    x: Value
    w: Value
    offset: Value
    bias: Value | None = None
    mask: Value | None = None
    offset_group: int = 1

    def expand(self, b: Builder) -> Var:
        x, w, bias = b.widened(b[self.x]), b.widened(b[self.w]), b[self.bias]
        batch, filters, *counts = dims = convolved(b.reasoner, self, x.shape, w.shape, None)
        windows = self.filter_windows(b, w)
        reach, shares = product(w.shape[1:]), (self.group, filters // self.group)
        columns = self._columns(b, x, windows, counts)
        y = w.reshape(*shares, reach) @ columns.reshape(batch, self.group, reach, product(counts))
        y = y.reshape(dims)
        y = y if bias is None else y + b.expand_dims(bias, range(1, x.ndim - 1))
        return y.astype(b[self.x].dtype)

    def _columns(self, b: Builder, x: Var, windows: Sequence[Window], counts: Sequence[Dim]) -> Var:
        """The samples, with the axes (batch and offset group, its channels, taps, placements)."""
        batch, channels, *lengths = x.shape
        depth = shapes.divide_evenly(b.reasoner, channels, self.offset_group, "the channel count")
        regular, images = b.window_taps(windows, counts), batch * self.offset_group
        size, area = regular[0].shape
        offsets = b.widened(b[self.offset]).reshape(images, size, len(lengths), area)
        taps = [
            b.taps_around(offsets[:, :, axis] + at.astype(x.dtype), length, "linear", "zeros")
            for axis, (at, length) in enumerate(zip(regular, lengths, strict=True))
        ]
        image, index = x.reshape(images, depth, *lengths), b.arange(images)[:, None, None]
        samples = functools.reduce(b.add, b.weighted_pixels(image, index, taps))
        if self.mask is not None:
            samples *= b[self.mask].reshape(images, size, area, 1)
        return b.moveaxis(samples, -1, 1)


@op(ONNX)
class MaxUnpool(Windowed):
    x: Value
    indices: Value
    output_shape: Value | None = None

    def expand(self, b: Builder) -> Var:
        x = b[self.x]
        given = b[self.output_shape]
        dims = self.natural_dims(b.reasoner, x.shape) if given is None else b.sizes(given)
        blank = b.zeros((product(dims),), dtype=x.dtype)
        return b.put(blank, b[self.indices].reshape(x.size), x.reshape(x.size)).reshape(dims)

    def natural_dims(self, context: Context, dims: Dims) -> Dims:
        """The least dims that would pool to `dims`."""
        pairs = zip(windows_of(self, self.kernel_shape or ()), dims[2:], strict=True)
        return *dims[:2], *[window.spread(context, size, least=0) for window, size in pairs]


@op(ONNX)
class Col2Im(Windowed):
    x: Value
    image_shape: Value
    block_shape: Value

    def expand(self, b: Builder) -> Var:
        x, lengths = b[self.x], b.sizes(b[self.image_shape])
        windows = windows_of(self, b.sizes(b[self.block_shape]))
        return b.fold(x, windows, lengths)


def _planes(context: Context, dims: Dims, windows: Sequence[Window], lengths: Dims) -> Dims:
    """The batch and the channels, for columns of `dims`."""
    if len(lengths) != len(windows):
        raise ShapeError("image_shape and block_shape must be equally long")
    batch, rows, columns = dims
    counts = [window.count(context, size) for window, size in zip(windows, lengths, strict=True)]
    context.unify(columns, product(counts), "the numbers of columns and of blocks")
    size = product(window.size for window in windows)
    return batch, shapes.divide_evenly(context, rows, size, "the number of rows")


class PatchRules(OnnxRule):
    """These serve inputs of unknown rank, which the expansions do not."""

    def visit_DeformConv(self, node: DeformConv, context: Context) -> Results:
        x, w = (context.tensor(operand).known_dims for operand in (node.x, node.w))
        dtype = context.dtype(node.x, node.w, node.bias)
        return TensorType(dtype, convolved(context, node, x, w, node.bias))

    def visit_MaxUnpool(self, node: MaxUnpool, context: Context) -> Results:
        x = context.tensor(node.x)
        if node.output_shape is not None:
            return x.with_dims(shapes.non_negative(context, context.values(node.output_shape)))
        dims = context.dims(node.x, rank=len(node.kernel_shape or ()) + 2)
        return x.with_dims(node.natural_dims(context, dims))

    def visit_Col2Im(self, node: Col2Im, context: Context) -> Results:
        dims = context.dims(node.x, rank=3)
        lengths = shapes.non_negative(context, context.values(node.image_shape))
        windows = windows_of(node, context.values(node.block_shape))
        batch, channels = _planes(context, dims, windows, lengths)
        return context.tensor(node.x).with_dims((batch, channels, *lengths))
