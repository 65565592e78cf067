"""Convolution and pooling. Images are batch first and channels last."""

import enum
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import loco
from loco import Builder, Context, Declined, Dim, DType, Results, ShapeError, Value, Var, op, shapes
from loco.dialects.tflite.ops.base import (
    TFLITE,
    Fused,
    assume_equal,
    check_count,
    leading_dims,
    result,
    sizes,
)
from loco.symbolic import maximum


class Padding(enum.Enum):
    """SAME pads so that only the stride shrinks an axis. VALID does not pad."""

    SAME = 0
    VALID = 1


@op(TFLITE, family=True, kw_only=True)
class Sliding(Fused):
    """An op that slides a window over its input."""

    padding: Padding = Padding.SAME
    stride_h: int = 1
    stride_w: int = 1


@op(TFLITE, family=True, kw_only=True)
class Dilated(Sliding):
    """A sliding op whose window may have gaps."""

    dilation_h_factor: int = 1
    dilation_w_factor: int = 1


@op(TFLITE, family=True, kw_only=True)
class Volumetric(Dilated):
    """A sliding op over depth, height and width."""

    stride_d: int = 1
    dilation_d_factor: int = 1


@op(TFLITE)
class Conv2D(Dilated):
    """The filter is [out, height, width, in / groups]."""

    x: Value
    filter: Value
    bias: Value | None = None
    quantized_bias_type: DType | None = None

    def expand(self, b: Builder) -> Var:
        x, filters, bias = _operands(b, self, (0, 3, 1, 2))
        groups = shapes.divide_evenly(b.reasoner, x.shape[1], filters.shape[1], "the channel count")
        if not isinstance(groups, int):
            raise Declined("the number of groups is not known")
        return _convolved(b, self, partial(b.conv, groups=groups), x, filters, bias)


@op(TFLITE)
class DepthwiseConv2D(Dilated):
    """The filter is [1, height, width, out]. Runtimes ignore `depth_multiplier`."""

    x: Value
    filter: Value
    bias: Value | None = None
    depth_multiplier: int = 0

    def expand(self, b: Builder) -> Var:
        return _convolved(b, self, b.depthwise_conv, *_operands(b, self, (3, 0, 1, 2)))


@op(TFLITE)
class Conv3D(Volumetric):
    """The filter is [depth, height, width, in, out]."""

    x: Value
    filter: Value
    bias: Value | None = None

    def expand(self, b: Builder) -> Var:
        return _convolved(b, self, b.conv, *_operands(b, self, (4, 3, 0, 1, 2)))


@op(TFLITE)
class TransposeConv(Sliding):
    """The filter is [out, height, width, in]."""

    output_shape: Value
    filter: Value
    x: Value
    bias: Value | None = None
    quantized_bias_type: DType | None = None

    def expand(self, b: Builder) -> Var:
        return _spread(b, self, *_operands(b, self, (3, 0, 1, 2)))


@op(TFLITE)
class Conv3DTranspose(Volumetric):
    """The filter is [depth, height, width, out, in]."""

    output_shape: Value
    filter: Value
    x: Value
    bias: Value | None = None

    def expand(self, b: Builder) -> Var:
        return _spread(b, self, *_operands(b, self, (4, 3, 0, 1, 2)))


@op(TFLITE, family=True)
class Pool2D(Sliding):
    """A fold over each placement of a window."""

    x: Value
    filter_height: int = 1
    filter_width: int = 1

    def expand(self, b: Builder) -> Var:
        x, window = self.real(b, self.x), (self.filter_height, self.filter_width)
        if x.ndim != 4 or min(window) < 1:
            raise Declined("LiteRT runs this pool, but it has no meaning")
        options = {"stride": (self.stride_h, self.stride_w), "padding": self.padding.name.lower()}
        return self.finish(
            b, b.moveaxis(self._fold(b, b.moveaxis(x, -1, 1), window, options), 1, -1)
        )

    def _fold(self, b: Builder, x: Var, window: Sequence[int], options: dict[str, Any]) -> Var:
        raise NotImplementedError


@op(TFLITE)
class AveragePool2D(Pool2D):
    def _fold(self, b: Builder, x: Var, window: Sequence[int], options: dict[str, Any]) -> Var:
        if not x.dtype.is_float:
            raise Declined("the integers have no scale")
        return b.avg_pool(x, window, **options)


@op(TFLITE)
class L2Pool2D(Pool2D):
    def _fold(self, b: Builder, x: Var, window: Sequence[int], options: dict[str, Any]) -> Var:
        return b.sqrt(b.avg_pool(x * x, window, **options))


@op(TFLITE)
class MaxPool2D(Pool2D):
    def _fold(self, b: Builder, x: Var, window: Sequence[int], options: dict[str, Any]) -> Var:
        return b.max_pool(x, window, **options)


class WindowRules(loco.ShapeInferenceRule, dialect=TFLITE):
    """The default delegate does not check the bias of a 2-D convolution, so neither do these."""

    def visit_Conv2D(self, node: Conv2D, context: Context) -> Results:
        batch, *space, channels = context.dims(node.x, 4)
        filters, *window, per_group = context.dims(node.filter, 4)
        groups = shapes.divide_evenly(context, channels, per_group, "the channel count")
        shapes.divide_evenly(context, filters, groups, "the filter count")
        return result(node, context, [batch, *_slide(node, context, space, window), filters])

    def visit_DepthwiseConv2D(self, node: DepthwiseConv2D, context: Context) -> Results:
        batch, *space, channels = context.dims(node.x, 4)
        _, *window, filters = context.dims(node.filter, 4)
        shapes.divide_evenly(context, filters, channels, "the filter count")
        return result(node, context, [batch, *_slide(node, context, space, window), filters])

    def visit_Conv3D(self, node: Conv3D, context: Context) -> Results:
        batch, *space, channels = context.dims(node.x, 5)
        *window, taken, filters = context.dims(node.filter, 5)
        context.unify(channels, taken, "the channels of input and filter")
        check_count(context, node.bias, filters, "the filter count")
        return result(node, context, [batch, *_slide(node, context, space, window), filters])

    def visit_TransposeConv(self, node: TransposeConv, context: Context) -> Results:
        _, *window, taken = context.dims(node.filter, 4)
        batch, *space, channels = context.dims(node.x, 4)
        context.unify(channels, taken, "the channels of input and filter")
        wanted = context.values(node.output_shape)
        if len(wanted) != 4:
            raise ShapeError(f"{node.output_shape.label} must have 4 elements, not {len(wanted)}")
        *spread, depth = shapes.non_negative(context, wanted[1:])
        if not all(isinstance(size, int) for size in wanted):
            batch = context.unify(batch, wanted[0], "the batches of input and output")
            return result(node, context, [batch, *spread, depth])
        # The default delegate takes a constant shape, and goes by the input where the two disagree.
        for axis, (size, along) in enumerate(zip(space, _windows(node, window), strict=True)):
            is_same = node.padding is Padding.SAME
            source = along.same_count(spread[axis]) if is_same else _count(along, spread[axis])
            if not assume_equal(context, size, source):
                spread[axis] = context.fresh()
        return result(node, context, [batch, *spread, depth])

    def visit_Conv3DTranspose(self, node: Conv3DTranspose, context: Context) -> Results:
        *window, filters, taken = context.dims(node.filter, 5)
        dims = sizes(context, node.output_shape, 5)
        source = (dims[0], *_slide(node, context, dims[1:-1], window), taken)
        shapes.same(context, context.dims(node.x, 5), source, "the input and the output's windows")
        check_count(context, node.bias, filters, "the filter count")
        return result(node, context, dims)

    def visit_Pool2D(self, node: Pool2D, context: Context) -> Results:
        batch, *space, channels = leading_dims(context, node.x, 4)
        window = node.filter_height, node.filter_width
        if min(window) < 1:  # LiteRT runs this, though it has no meaning
            return result(node, context, [batch, *context.fresh_dims(2), channels])
        return result(node, context, [batch, *_slide(node, context, space, window), channels])


def _windows(node: Sliding, window: Sequence[Dim]) -> list[shapes.Window]:
    return [
        shapes.Window(
            size, getattr(node, f"stride_{axis}"), getattr(node, f"dilation_{axis}_factor", 1)
        )
        for axis, size in zip("dhw"[-len(window) :], window, strict=True)
    ]


def _count(window: shapes.Window, size: Dim) -> Dim:
    """The number of placements under VALID padding, if the window fits."""
    return (size - window.extent) // window.stride + 1


def _slide(
    node: Sliding, context: Context, space: Sequence[Dim], window: Sequence[Dim]
) -> list[Dim]:
    """The number of placements along each spatial axis. A window need not fit its axis."""
    pairs = [*zip(_windows(node, window), space, strict=True)]
    if node.padding is Padding.SAME:
        return [along.same_count(size) for along, size in pairs]
    counts = [_count(along, size) for along, size in pairs]
    if isinstance(node, Pool2D):
        # The built-in kernels empty that axis, or both, where the default delegate leaves a 1.
        if all(context.assume_at_most(along.extent - size, 0) for along, size in pairs):
            return counts
        return [context.fresh(0, maximum(count, 1)) for count in counts]
    for along, size in pairs:
        # LiteRT rounds the count towards zero, and fails only if it is still negative.
        fits = size > along.extent - 2 * along.stride
        context.require(fits, f"a window of {along.extent} does not fit in {size}")
    return [
        count if context.assume_at_most(-count, 0) else context.simplify(maximum(count, 0))
        for count in counts
    ]


def _operands(
    b: Builder,
    node: Conv2D | DepthwiseConv2D | Conv3D | TransposeConv | Conv3DTranspose,
    order: Sequence[int],
) -> tuple[Var, Var, Var | None]:
    """The real input with its channels first, the filters with their axes in `order`, the bias."""
    x, filters = node.real(b, node.x), node.real(b, node.filter)
    bias = (
        None
        if node.bias is None
        else node.real_bias(b, node.bias, node.x, node.filter).astype(x.dtype)
    )
    if x.dtype.is_float and not filters.dtype.is_float:
        raise Declined("the filters have no scale")
    return b.moveaxis(x, -1, 1), b.permute_dims(filters.astype(x.dtype), order), bias


def _steps(windows: Sequence[shapes.Window]) -> dict[str, Any]:
    return {"stride": [w.stride for w in windows], "dilation": [w.dilation for w in windows]}


def _convolved(
    b: Builder, node: Sliding, conv: Callable[..., Var], x: Var, filters: Var, bias: Var | None
) -> Var:
    windows = _windows(node, filters.shape[2:])
    pairs = zip(windows, x.shape[2:], strict=True)
    if node.padding is Padding.VALID and any(b.proves(w.slack(size) < 0) for w, size in pairs):
        return b.zeros(b.results_of(node)[0].dims, dtype=node.result_dtype(b))
    y = conv(x, filters, bias, padding=node.padding.name.lower(), **_steps(windows))
    return node.finish(b, b.moveaxis(y, 1, -1))


def _spread(
    b: Builder, node: TransposeConv | Conv3DTranspose, x: Var, filters: Var, bias: Var | None
) -> Var:
    """A transposed convolution, cropped by the padding that its result would get as an input."""
    windows, lengths = _windows(node, filters.shape[2:]), b.sizes(b[node.output_shape])[1:-1]
    crops = []
    for window, size, length in zip(windows, x.shape[2:], lengths, strict=True):
        before = window.same_padding(length)[0] if node.padding is Padding.SAME else 0
        after = (size - 1) * window.stride + window.extent - before - length
        crops.append((b.reasoner.simplify(before), b.reasoner.simplify(after)))
    y = b.conv_transpose(x, filters, bias, padding=crops, **_steps(windows))
    return node.finish(b, b.moveaxis(y, 1, -1))
