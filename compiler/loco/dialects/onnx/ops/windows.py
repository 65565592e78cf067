"""Convolution, and the windows that it shares with pooling."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from loco import (
    Context,
    Declined,
    Dim,
    Results,
    ShapeError,
    TensorType,
    Value,
    float32,
    int32,
    op,
    shapes,
)
from loco.dialects.onnx.ops.base import ONNX, Ints, OnnxNode, OnnxOp, OnnxRule, choice
from loco.shapes import Dims, Window
from loco.symbolic import maximum

if TYPE_CHECKING:
    from loco.dialects.canonical.builder import Builder, Expanded, Var
    from loco.dialects.onnx.ops.pools import MaxPool

SAME_PADDINGS = {"SAME_UPPER": "same", "SAME_LOWER": "same_lower"}


@op(ONNX, family=True, kw_only=True)
class Windowed(OnnxOp):
    """An op with one output that slides a window."""

    auto_pad: str = "NOTSET"
    dilations: Ints | None = None
    kernel_shape: Ints | None = None
    pads: Ints | None = None
    strides: Ints | None = None


@op(ONNX, family=True, kw_only=True)
class Convolution(Windowed):
    group: int = 1

    def convolve(self, b: Builder, x: Var, w: Var, bias: Var | None = None) -> Var:
        """This node's convolution, of other operands that have their channels first."""
        windows = self.filter_windows(b, w)
        padding = SAME_PADDINGS.get(self.auto_pad) or [
            (each.before, each.after) for each in windows
        ]
        return b.conv(x, w, bias, groups=self.group, **geometry(windows, padding))

    def filter_windows(self, b: Builder, w: Var) -> list[Window]:
        """The window on each spatial axis, for the weights `w`."""
        sizes = w.shape[2:]
        if self.kernel_shape:
            sizes = shapes.same(b.reasoner, sizes, self.kernel_shape, "weights and kernel_shape")
        if 0 in sizes:
            raise Declined("the weights are empty")
        return windows_of(self, sizes)


@op(ONNX)
class Conv(Convolution):
    x: Value
    w: Value
    bias: Value | None = None

    def expand(self, b: Builder) -> Var:
        return self.convolve(b, b[self.x], b[self.w], b[self.bias])


@op(ONNX)
class ConvInteger(Convolution):
    x: Value
    w: Value
    x_zero_point: Value | None = None
    w_zero_point: Value | None = None

    def expand(self, b: Builder) -> Var:
        x = _centred(b, b[self.x].astype(int32), b[self.x_zero_point])
        return self.convolve(b, x, _centred(b, b[self.w].astype(int32), b[self.w_zero_point]))


@op(ONNX)
class QLinearConv(Convolution):
    x: Value
    x_scale: Value
    x_zero_point: Value
    w: Value
    w_scale: Value
    w_zero_point: Value
    y_scale: Value
    y_zero_point: Value
    bias: Value | None = None

    def expand(self, b: Builder) -> Var:
        x = _centred(b, b[self.x].astype(float32), b[self.x_zero_point])
        w = _centred(b, b[self.w].astype(float32), b[self.w_zero_point])
        sums = self.convolve(b, x, w, None if self.bias is None else b[self.bias].astype(float32))
        factor = b[self.x_scale] * b[self.w_scale] / b[self.y_scale]
        zero = b[self.y_zero_point]
        steps = b.round(sums * leading(b, factor, sums.ndim - 1)) + zero.astype(float32)
        return b.clip(steps, *zero.dtype.limits).astype(zero.dtype)


@op(ONNX)
class ConvTranspose(Convolution):
    x: Value
    w: Value
    bias: Value | None = None
    output_padding: Ints | None = None
    output_shape: Ints | None = None

    def expand(self, b: Builder) -> Var:
        x, w = b[self.x], b[self.w]
        windows = self.filter_windows(b, w)
        extras = shapes.per_axis(self.output_padding or 0, len(windows), "output_padding")
        padding = [(each.before, each.after) for each in windows]
        if self.output_shape or self.auto_pad in SAME_PADDINGS:
            excesses = [
                each.extent + n - each.stride for each, n in zip(windows, extras, strict=True)
            ]
            padding = [self._crop(x, axis, windows[axis], n) for axis, n in enumerate(excesses)]
        options = geometry(windows, padding) | {"groups": self.group}
        return b.conv_transpose(x, w, b[self.bias], output_padding=extras, **options)

    def _crop(self, x: Var, axis: int, window: Window, excess: Dim) -> tuple[Dim, Dim]:
        """What to cut off an axis that is `excess` longer than the input times the stride."""
        if self.output_shape:
            excess += x.shape[2 + axis] * window.stride - self.output_shape[2 - x.ndim :][axis]
        else:
            excess = maximum(excess, 0)
        before = maximum(excess + (self.auto_pad != "SAME_UPPER"), 0) // 2
        return before, excess - before


@op(ONNX)
class CausalConvWithState(OnnxNode):
    x: Value
    w: Value
    bias: Value | None = None
    past_state: Value | None = None
    dilation: int = 1
    activation: str = "none"

    def expand(self, b: Builder) -> Expanded:
        x, w, past = b[self.x], b[self.w], b[self.past_state]
        if past is None:
            past = b.zeros((*x.shape[:2], (w.shape[2] - 1) * self.dilation), dtype=x.dtype)
        history = b.concat([past, x], axis=2)
        # A sample more keeps the window inside the axis when the input is empty.
        padding = [(0, 0 if b.proves(x.shape[2] >= 1) else 1)]
        y = b.depthwise_conv(history, w, b[self.bias], dilation=self.dilation, padding=padding)
        y = y[..., : x.shape[2]]
        if choice(self.activation, ("none", "silu", "swish"), "activation") != "none":
            y = b.silu(y)
        return y, history[..., x.shape[2] :]


def leading(b: Builder, values: Var, rank: int) -> Var:
    """One value, or one for each entry of the first of `rank` axes, ready to broadcast."""
    return b.expand_dims(values, range(1, rank)) if values.ndim else values


def _centred(b: Builder, x: Var, zero_point: Var | None) -> Var:
    return x if zero_point is None else x - leading(b, zero_point.astype(x.dtype), x.ndim)


def geometry(windows: Sequence[Window], padding: object) -> dict[str, Any]:
    """The builder's arguments for some windows."""
    strides, dilations = [w.stride for w in windows], [w.dilation for w in windows]
    return {"stride": strides, "dilation": dilations, "padding": padding}


def windows_of(node: Windowed | MaxPool, sizes: Sequence[Dim]) -> list[Window]:
    """The window on each spatial axis, with the explicit padding if that applies."""
    count = len(sizes)
    choice(node.auto_pad, ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", ""), "auto_pad")
    is_explicit = node.auto_pad in ("NOTSET", "")
    strides, dilations, pads = node.strides, node.dilations, node.pads if is_explicit else None
    if isinstance(node, Convolution):
        # onnxruntime ignores spare values, and crops by negative pads.
        strides, dilations = strides and strides[:count], dilations and dilations[:count]
        pads = pads and pads[: 2 * count]
    elif pads and min(pads) < 0:
        raise ShapeError(f"pads cannot be negative: {list(pads)}")
    strides = shapes.per_axis(strides or 1, count, "strides")
    dilations = shapes.per_axis(dilations or 1, count, "dilations")
    pads = shapes.per_axis(pads or 0, 2 * count, "pads")
    make = _filter_window if isinstance(node, Convolution) else Window
    return list(map(make, sizes, strides, dilations, pads[:count], pads[count:]))


def _filter_window(size: Dim, stride: int, dilation: int, before: Dim, after: Dim) -> Window:
    if size == 0:  # empty weights give the sizes that one tap gives with a step more of padding
        return Window(1, stride, dilation, before, after + dilation)
    return Window(size, stride, dilation, before, after)


def _data_and_weights(
    context: Context, node: Convolution, x: Dims | None, w: Dims | None
) -> tuple[Dims, Dims]:
    """The dims of both, from whatever tells their rank."""
    rank = len(x or w or ()) or (node.kernel_shape and len(node.kernel_shape) + 2)
    if not rank and x is None and w is None:
        raise Declined("the rank is unknown")
    x, w = (context.fresh_dims(rank or 0) if dims is None else dims for dims in (x, w))
    if len(x) != len(w) or len(x) < 3:
        raise ShapeError(f"data and weights need one rank, 3 or more, not {len(x)} and {len(w)}")
    if node.group < 1:
        raise ShapeError(f"group must be positive, not {node.group}")
    if node.kernel_shape:
        w = (*w[:2], *shapes.same(context, w[2:], node.kernel_shape, "weights and kernel_shape"))
    return x, w


def _check_bias(context: Context, bias: Value | None, channels: Dim) -> None:
    if bias is not None:
        context.unify(channels, context.dims(bias, rank=1)[0], "the output channels and the bias")


def convolved(
    context: Context, node: Convolution, x: Dims | None, w: Dims | None, bias: Value | None
) -> Dims:
    """The dims of a convolution, with channels first."""
    (batch, channels, *sizes), (filters, depth, *kernel) = _data_and_weights(context, node, x, w)
    context.unify(channels, depth * node.group, "the input channels of data and weights")
    if node.group > 1:
        shapes.divide_evenly(context, filters, node.group, "the number of filters")
    _check_bias(context, bias, filters)
    is_same = node.auto_pad.startswith("SAME")
    if is_same and 0 in kernel:  # no padding makes empty weights keep the size
        return batch, filters, *context.fresh_dims(len(sizes))
    pairs = zip(windows_of(node, kernel), sizes, strict=True)
    return batch, filters, *[w.same_count(n) if is_same else w.count(context, n) for w, n in pairs]


def _known(context: Context, *operands: Value) -> list[Dims | None]:
    return [context.tensor(operand).known_dims for operand in operands]


class WindowRules(OnnxRule):
    def visit_Conv(self, node: Conv, context: Context) -> Results:
        x, w = _known(context, node.x, node.w)
        return TensorType(
            context.dtype(node.x, node.w, node.bias), convolved(context, node, x, w, node.bias)
        )

    def visit_ConvInteger(self, node: ConvInteger, context: Context) -> Results:
        x, w = _known(context, node.x, node.w)
        return TensorType(int32, convolved(context, node, x, w, None))

    def visit_QLinearConv(self, node: QLinearConv, context: Context) -> Results:
        x, w = _known(context, node.x, node.w)
        return TensorType(
            context.dtype(node.y_zero_point), convolved(context, node, x, w, node.bias)
        )

    def visit_ConvTranspose(self, node: ConvTranspose, context: Context) -> Results:
        x, w = _data_and_weights(context, node, *_known(context, node.x, node.w))
        (batch, channels, *sizes), (depth, filters, *kernel) = x, w
        context.unify(channels, depth, "the input channels of data and weights")
        _check_bias(context, node.bias, filters * node.group)
        windows = windows_of(node, kernel)
        extras = shapes.per_axis(node.output_padding or 0, len(sizes), "output_padding")
        result: Sequence[Dim]
        if node.output_shape:
            has_all_axes = len(node.output_shape) == len(x)
            result = shapes.per_axis(
                node.output_shape[2 * has_all_axes :], len(sizes), "output_shape"
            )
        elif node.auto_pad.startswith("SAME"):
            # Where that would take negative padding, onnxruntime gives less than the spec.
            result = [
                size * w.stride if context.proves(w.extent + extra >= w.stride) else context.fresh()
                for w, size, extra in zip(windows, sizes, extras, strict=True)
            ]
        else:
            triples = zip(windows, sizes, extras, strict=True)
            result = [window.spread(context, size, extra) for window, size, extra in triples]
        dtype = context.dtype(node.x, node.w, node.bias)
        return TensorType(dtype, (batch, filters * node.group, *result))

    def visit_CausalConvWithState(self, node: CausalConvWithState, context: Context) -> Results:
        batch, channels, length = context.dims(node.x, rank=3)
        depth, _, size = context.dims(node.w, rank=3)
        channels = context.unify(channels, depth, "the channels of data and weights")
        state: Dims = (batch, channels, (size - 1) * node.dilation)
        if node.past_state is not None:
            state = shapes.same(context, state, context.dims(node.past_state, rank=3), "the state")
        x = context.tensor(node.x)
        return x.with_dims((batch, channels, length)), x.with_dims(state)
