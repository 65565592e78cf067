"""Convolution and pooling."""

from collections.abc import Sequence

import attrs

from loco import (
    Context,
    Declined,
    Dim,
    Results,
    ShapeError,
    TensorType,
    Value,
    int32,
    int64,
    op,
    shapes,
)
from loco.dialects.onnx.ops.base import ONNX, Ints, OnnxNode, OnnxOp, OnnxRule, choice
from loco.shapes import Dims, Window
from loco.symbolic import Expr, indicator, maximum, product
from loco.symbolic.expr import Max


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


@op(ONNX)
class Conv(Convolution):
    x: Value
    w: Value
    bias: Value | None = None


@op(ONNX)
class ConvInteger(Convolution):
    x: Value
    w: Value
    x_zero_point: Value | None = None
    w_zero_point: Value | None = None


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


@op(ONNX)
class DeformConv(Convolution):
    passes_through = "offset_group"
    x: Value
    w: Value
    offset: Value
    bias: Value | None = None
    mask: Value | None = None


@op(ONNX)
class ConvTranspose(Convolution):
    x: Value
    w: Value
    bias: Value | None = None
    output_padding: Ints | None = None
    output_shape: Ints | None = None


@op(ONNX)
class CausalConvWithState(OnnxNode):
    passes_through = "activation"
    x: Value
    w: Value
    bias: Value | None = None
    past_state: Value | None = None
    dilation: int = 1


@op(ONNX, family=True)
class Pool(Windowed):
    x: Value
    ceil_mode: int = attrs.field(default=0, kw_only=True)


@op(ONNX)
class AveragePool(Pool):
    count_include_pad: int = 0
    opset: int = 19


@op(ONNX)
class LpPool(Pool):
    passes_through = "p"


@op(ONNX)
class MaxPool(OnnxNode):
    passes_through = "storage_order"
    x: Value
    auto_pad: str = "NOTSET"
    ceil_mode: int = 0
    dilations: Ints | None = None
    kernel_shape: Ints | None = None
    pads: Ints | None = None
    strides: Ints | None = None


@op(ONNX)
class MaxUnpool(Windowed):
    x: Value
    indices: Value
    output_shape: Value | None = None


@op(ONNX)
class Col2Im(Windowed):
    x: Value
    image_shape: Value
    block_shape: Value


@op(ONNX, family=True)
class GlobalPool(OnnxOp):
    x: Value


@op(ONNX)
class GlobalAveragePool(GlobalPool):
    pass


@op(ONNX)
class GlobalLpPool(GlobalPool):
    passes_through = "p"


@op(ONNX)
class GlobalMaxPool(GlobalPool):
    pass


def windows_of(node: Windowed | MaxPool, sizes: Sequence[Dim]) -> list[Window]:
    """The window on each spatial axis, with the explicit padding if that applies."""
    count = len(sizes)
    choice(node.auto_pad, ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", ""), "auto_pad")
    is_explicit = node.auto_pad in ("NOTSET", "")
    strides, dilations, pads = node.strides, node.dilations, node.pads if is_explicit else None
    if isinstance(
        node, Convolution
    ):  # onnxruntime ignores spare values, and crops by negative pads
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
        elif node.ceil_mode == 1 or window.stride == 1:
            counts.append(window.count(context, size, ceil=node.ceil_mode == 1, least=0))
        else:
            counts.append(_truncated_count(context, window, size))
    return batch, channels, *counts


def slack(window: Window, size: Dim) -> Dim:
    """By how much the padded axis is longer than the window."""
    return size + window.before + window.after - window.extent


def _truncated_count(context: Context, window: Window, size: Dim) -> Dim:
    """onnxruntime divides towards zero, so a window that overhangs by under a stride counts."""
    spare, stride = slack(window, size), window.stride
    if context.assume(spare >= 0):
        return spare // stride + 1
    padded = spare + window.extent
    context.require(spare > -2 * stride, f"a window of {window.extent} does not fit in {padded}")
    counts = context.plainest(spare > -stride)
    least = 1 if context.assume(counts) else indicator(counts)
    return maximum(*[slack(window, part) // stride + 1 for part in _candidates(size)], least)


def _candidates(size: Dim) -> Dims:
    """The sizes that `size` is the largest of, so that a chain of pools nests nothing."""
    factors = next(iter(size.terms)) if isinstance(size, Expr) else ()
    if factors and isinstance(factors[0], Max) and size == maximum(*factors[0].args):
        return tuple(factors[0].args)
    return (size,)


def _spread(context: Context, window: Window, size: Dim, extra: Dim = 0, *, least: int = 1) -> Dim:
    """Like `Window.transposed`, but onnxruntime also takes an empty axis."""
    result = (size - 1) * window.stride + window.extent + extra - window.before - window.after
    context.require(result >= least, "the padding leaves no output")
    return result


def _known(context: Context, *operands: Value) -> list[Dims | None]:
    return [context.tensor(operand).known_dims for operand in operands]


class WindowRules(OnnxRule):
    def visit_Conv(self, node: Conv | DeformConv, context: Context) -> Results:
        x, w = _known(context, node.x, node.w)
        return TensorType(
            context.dtype(node.x, node.w, node.bias), convolved(context, node, x, w, node.bias)
        )

    visit_DeformConv = visit_Conv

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
            result = [_spread(context, window, size, extra) for window, size, extra in triples]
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

    def visit_Pool(self, node: Pool | MaxPool, context: Context) -> TensorType:
        x = context.tensor(node.x)
        return x.with_dims(pooled(context, node, x.known_dims))

    def visit_MaxPool(self, node: MaxPool, context: Context) -> Results:
        result = self.visit_Pool(node, context)
        return result, result.with_dtype(int64)

    def visit_MaxUnpool(self, node: MaxUnpool, context: Context) -> Results:
        x, kernel = context.tensor(node.x), node.kernel_shape or ()
        if node.output_shape is not None:
            return x.with_dims(shapes.non_negative(context, context.values(node.output_shape)))
        batch, channels, *sizes = context.dims(node.x, rank=len(kernel) + 2)
        pairs = zip(windows_of(node, kernel), sizes, strict=True)
        return x.with_dims(
            (batch, channels, *[_spread(context, w, size, least=0) for w, size in pairs])
        )

    def visit_Col2Im(self, node: Col2Im, context: Context) -> Results:
        batch, rows, columns = context.dims(node.x, rank=3)
        image = shapes.non_negative(context, context.values(node.image_shape))
        block = context.values(node.block_shape)
        if len(image) != len(block):
            raise ShapeError("image_shape and block_shape must be equally long")
        pairs = zip(windows_of(node, block), image, strict=True)
        blocks = product([window.count(context, size) for window, size in pairs])
        context.unify(columns, blocks, "the numbers of columns and of blocks")
        channels = shapes.divide_evenly(context, rows, product(block), "the number of rows")
        return context.tensor(node.x).with_dims((batch, channels, *image))

    def visit_GlobalPool(self, node: GlobalPool, context: Context) -> Results:
        x = context.tensor(node.x)
        return x.with_dims(shapes.reduce(x.dims, range(2, x.rank), keep_dims=True))
