"""Pooling."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import attrs

from loco import Context, Declined, Dim, Results, ShapeError, TensorType, Value, int64, op, shapes
from loco.dialects.onnx.ops.base import ONNX, Ints, OnnxNode, OnnxOp, OnnxRule
from loco.dialects.onnx.ops.windows import SAME_PADDINGS, Windowed, geometry, leading, windows_of
from loco.shapes import Dims, Window
from loco.shapes.windows import Rounding
from loco.symbolic import product

if TYPE_CHECKING:
    from loco.dialects.canonical.builder import Builder, Expanded, Var


@op(ONNX, family=True)
class Pool(Windowed):
    x: Value
    ceil_mode: int = attrs.field(default=0, kw_only=True)


@op(ONNX)
class AveragePool(Pool):
    count_include_pad: int = 0
    opset: int = 19

    def expand(self, b: Builder) -> Var:
        x = b[self.x]
        if self.count_include_pad and self.opset < 19 and self.ceil_mode != 1:
            return _mean_of_whole_windows(b, self, x)
        if self.count_include_pad and self.ceil_mode == 1 and max(self.dilations or (1,)) > 1:
            raise Declined(
                "ONNX's tests count what a dilated window overhangs; onnxruntime does not"
            )
        options = pool_options(b, self, x)
        return b.avg_pool(x, count_padding=bool(self.count_include_pad), **options)


@op(ONNX)
class LpPool(Pool):
    p: int = 2

    def expand(self, b: Builder) -> Var:
        x = b[self.x]
        means = _mean_of_whole_windows(b, self, abs(b.widened(x)) ** self.p)
        return ((means * product(self.kernel_shape or ())) ** (1 / self.p)).astype(x.dtype)


@op(ONNX)
class MaxPool(OnnxNode):
    x: Value
    auto_pad: str = "NOTSET"
    ceil_mode: int = 0
    dilations: Ints | None = None
    kernel_shape: Ints | None = None
    pads: Ints | None = None
    strides: Ints | None = None
    storage_order: int = 0

    def expand(self, b: Builder) -> Expanded:
        x = b[self.x]
        options = pool_options(b, self, x)
        y = b.max_pool(x, **options)
        return [y] if self.outputs < 2 else [y, self._positions(b, x, y)]

    def _positions(self, b: Builder, x: Var, y: Var) -> Var:
        """Where in the flattened input the first greatest cell of each window is."""
        (batch, channels, *lengths), counts = x.shape, y.shape[2:]
        found = b.window_argmax(x, y, b.window_taps(_pool_windows(self, lengths), counts))
        planes, area = batch * channels, product(lengths)
        found = found.reshape(planes, product(counts))
        if self.storage_order:
            found = b.take(b.arange(area).reshape(lengths[::-1]).T, found)
        return (found + b.arange(planes)[:, None] * area).reshape(y.shape)


@op(ONNX, family=True)
class GlobalPool(OnnxOp):
    x: Value


@op(ONNX)
class GlobalAveragePool(GlobalPool):
    def expand(self, b: Builder) -> Var:
        x = b[self.x]
        return b.mean(x, axis=range(2, x.ndim), keepdims=True)


@op(ONNX)
class GlobalLpPool(GlobalPool):
    p: int = 2

    def expand(self, b: Builder) -> Var:
        x = b[self.x]
        sums = b.sum(abs(b.widened(x)) ** self.p, axis=range(2, x.ndim), keepdims=True)
        return (sums ** (1 / self.p)).astype(x.dtype)


@op(ONNX)
class GlobalMaxPool(GlobalPool):
    def expand(self, b: Builder) -> Var:
        x = b[self.x]
        return b.max(x, axis=range(2, x.ndim), keepdims=True)


def _pool_windows(node: Pool | MaxPool, lengths: Sequence[Dim]) -> list[Window]:
    """The windows with their padding."""
    windows = windows_of(node, node.kernel_shape or ())
    if len(windows) != len(lengths):
        raise ShapeError(f"kernel_shape needs {len(lengths)} values, not {len(windows)}")
    if node.auto_pad not in SAME_PADDINGS:
        return windows
    pairs = [*zip(windows, lengths, strict=True)]
    if any(window.extent != window.size for window in windows):
        raise Declined("onnxruntime and the standard pad a dilated pooling window differently")
    order = 1 if node.auto_pad == "SAME_UPPER" else -1
    return [window.padded(*window.same_padding(length)[::order]) for window, length in pairs]


def pool_options(b: Builder, node: Pool | MaxPool, x: Var) -> dict[str, Any]:
    """The arguments with which the builder's pools slide over `x` as a node does."""
    lengths = b.reasoner.dims(x.value, len(node.kernel_shape or ()) + 2)[2:]
    windows = _pool_windows(node, lengths)
    if node.auto_pad in SAME_PADDINGS:
        for window, length in zip(windows, lengths, strict=True):
            unread = (length - 1) % window.stride + 1 - window.size
            if not b.proves(unread < 2 + (node.auto_pad == "SAME_LOWER")):
                raise Declined("onnxruntime may skip leading cells, and the standard does not")
        return {"window": node.kernel_shape, **geometry(windows, SAME_PADDINGS[node.auto_pad])}
    padding = [(window.before, window.after) for window in windows]
    rounding = _rounding(node)
    pairs = zip(windows, lengths, strict=True)
    if rounding == "truncate" and all(b.proves(w.slack(n) >= 0) for w, n in pairs):
        rounding = "floor"
    return {"window": node.kernel_shape, "rounding": rounding, **geometry(windows, padding)}


def _rounding(node: Pool | MaxPool) -> Rounding:
    """onnxruntime divides towards zero, so a window that overhangs by under a stride counts."""
    return "ceil" if node.ceil_mode == 1 else "truncate"


def _mean_of_whole_windows(b: Builder, node: Pool, x: Var) -> Var:
    """The sum of each window over its size, even where it overhangs the padding."""
    options = pool_options(b, node, x)
    means = b.avg_pool(x, count_padding=True, **options)
    if options.get("rounding", "floor") == "floor":
        return means
    for axis, window in enumerate(_pool_windows(node, x.shape[2:]), 2):
        starts = b.arange(means.shape[axis]) * window.stride
        room = window.before + x.shape[axis] + window.after - 1 - starts
        taps = b.minimum(room // window.dilation + 1, window.size)
        means *= leading(b, taps.astype(x.dtype) / window.size, x.ndim - axis)
    return means


def pooled(context: Context, node: Pool | MaxPool, dims: Dims | None) -> Dims:
    """The dims of a pooling, with channels first."""
    if not node.kernel_shape:
        raise ShapeError("kernel_shape is missing")
    rank = len(node.kernel_shape) + 2
    if dims is not None and len(dims) != rank:
        raise ShapeError(
            f"kernel_shape {list(node.kernel_shape)} needs rank {rank}, not {len(dims)}"
        )
    batch, channels, *sizes = dims or context.fresh_dims(rank)
    counts = []
    for window, size in zip(windows_of(node, node.kernel_shape), sizes, strict=True):
        if node.auto_pad.startswith("SAME"):
            is_disputed = window.extent != window.size  # runtimes pad as if there were no dilation
            counts.append(context.fresh(0, size) if is_disputed else window.same_count(size))
        else:
            counts.append(window.rounded_count(context, size, _rounding(node)))
    return batch, channels, *counts


class PoolRules(OnnxRule):
    def visit_Pool(self, node: Pool | MaxPool, context: Context) -> TensorType:
        x = context.tensor(node.x)
        return x.with_dims(pooled(context, node, x.known_dims))

    def visit_MaxPool(self, node: MaxPool, context: Context) -> Results:
        result = self.visit_Pool(node, context)
        return result, result.with_dtype(int64)

    def visit_GlobalPool(self, node: GlobalPool, context: Context) -> Results:
        x = context.tensor(node.x)
        return x.with_dims(shapes.reduce(x.dims, range(2, x.rank), keep_dims=True))
