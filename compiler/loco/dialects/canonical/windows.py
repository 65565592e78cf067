"""Convolution and pooling over the height and width of a feature map.

Each op is the plain one of `convolution`, between codecs.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import attrs

from loco import shapes
from loco.dialects.canonical.base import CANONICAL, FLOAT, REAL, FamilyRule, dims_of, dtype_of
from loco.dialects.canonical.codecs import (
    DepthwiseFilterDecode,
    FeatureDecode,
    FeatureEncode,
    FilterDecode,
)
from loco.errors import ShapeError
from loco.inference import Context, Results
from loco.ir import Op, Value, op
from loco.shapes import Window
from loco.symbolic import Dim, maximum
from loco.types import Domain, TensorType

if TYPE_CHECKING:
    from loco.dialects.canonical.builder import Builder, Var

Pair: TypeAlias = int | tuple[int, ...]
"""A value for the height and one for the width, or one for both."""
Padding: TypeAlias = int | tuple[int, ...] | Literal["same", "valid"]
"""(top, bottom, left, right), or one amount for all four. "same" puts any odd cell last."""


@op(CANONICAL, family=True)
class Sliding(Op):
    """Slides a window over a feature map."""

    stride: Pair = attrs.field(default=1, kw_only=True)
    pad: Padding = attrs.field(default=0, kw_only=True)
    dilation: Pair = attrs.field(default=1, kw_only=True)

    def windows(self, sizes: Sequence[Dim], lengths: Sequence[Dim]) -> list[Window]:
        """The two windows of `sizes`, with the padding that an input of `lengths` gets."""
        bare = shapes.windows.unpadded(sizes, self.stride, self.dilation)
        pads: Sequence[Dim]
        if isinstance(self.pad, str):
            if self.pad == "valid":
                return bare
            pads = [x for pair in map(self._same_padding, bare, lengths) for x in pair]
        else:
            pads = shapes.per_axis(self.pad, 4, "pad (top, bottom, left, right)")
            if min(pads) < 0:
                raise ShapeError(f"pad cannot be negative: {self.pad}")
        return [
            window.padded(before, after)
            for window, before, after in zip(bare, pads[::2], pads[1::2], strict=True)
        ]

    def _same_padding(self, window: Window, length: Dim) -> tuple[Dim, Dim]:
        return window.same_padding(length)

    def expand(self, b: Builder) -> Var:
        padding: Any = self.pad
        if isinstance(padding, tuple):
            padding = padding[:2], padding[2:]
        image = b.call(FeatureDecode, b[self.operands[0]], "NCHW")
        result = self._slide(b, image, stride=self.stride, padding=padding, dilation=self.dilation)
        return b.call(FeatureEncode, result, "NCHW")

    def _slide(self, b: Builder, image: Var, **geometry: Any) -> Var:
        """The op on a plain tensor."""
        raise NotImplementedError


@op(CANONICAL, family=True)
class Convolution(Sliding):
    """Slides the filters `ker` over the feature map `ifm`."""

    ifm: Value
    ker: Value


@op(CANONICAL)
class Conv2D(Convolution):
    """Cross-correlation. With `groups`, each share of the filters sees one share of the depth."""

    groups: int = attrs.field(default=1, kw_only=True)

    def _slide(self, b: Builder, image: Var, **geometry: Any) -> Var:
        filters = b.call(FilterDecode, b[self.ker], "OIHW")
        return b.conv(image, filters, groups=self.groups, **geometry)


@op(CANONICAL)
class DepthwiseConv2D(Convolution):
    """Filters each channel `c` on its own, into the channels from `c * multiplier` on."""

    def _slide(self, b: Builder, image: Var, **geometry: Any) -> Var:
        filters = b.call(DepthwiseFilterDecode, b[self.ker], "CMHW")
        depth, multiplier, *sizes = filters.shape
        return b.depthwise_conv(image, filters.reshape(depth * multiplier, 1, *sizes), **geometry)


@op(CANONICAL)
class TransposedConv2D(Convolution):
    """Spreads each cell over a window. `pad` crops, and "same" gives `stride` times the size."""

    def _same_padding(self, window: Window, length: Dim) -> tuple[Dim, Dim]:
        excess = window.extent - window.stride
        before = maximum(excess, 0) // 2
        return before, excess - before

    def _slide(self, b: Builder, image: Var, **geometry: Any) -> Var:
        return b.conv_transpose(image, b.call(FilterDecode, b[self.ker], "IOHW"), **geometry)


@op(CANONICAL, family=True)
class Pool(Sliding):
    """Sums up each window. `ceil` adds a last one that overhangs, unless it starts in padding."""

    ifm: Value
    window: Pair
    ceil: bool = attrs.field(default=False, kw_only=True)

    @property
    def _rounding(self) -> shapes.windows.Rounding:
        return "ceil" if self.ceil else "floor"


@op(CANONICAL)
class MaxPool2D(Pool):
    """The greatest cell of each window. Padding never wins."""

    def _slide(self, b: Builder, image: Var, **geometry: Any) -> Var:
        return b.max_pool(image, self.window, rounding=self._rounding, **geometry)


@op(CANONICAL)
class AvgPool2D(Pool):
    """The mean of each window: over its "valid" part, or over the "full" one, padding included."""

    convention: Literal["valid", "full"] = attrs.field(default="valid", kw_only=True)

    def _slide(self, b: Builder, image: Var, **geometry: Any) -> Var:
        is_full, rounding = self.convention == "full", self._rounding
        return b.avg_pool(image, self.window, rounding=rounding, count_padding=is_full, **geometry)


class WindowRules(FamilyRule):
    def visit_Conv2D(self, node: Conv2D, context: Context) -> Results:
        count, depth, *lengths = dims_of(context, node.ifm, Domain.FEATURE)
        filters, filter_depth, *sizes = dims_of(context, node.ker, Domain.FILTER)
        shapes.divide_evenly(context, filters, node.groups, "the filter count")
        whose = "the filter" if node.groups == 1 else f"{node.groups} groups of filters"
        context.unify(depth, filter_depth * node.groups, f"the depths of the feature and {whose}")
        return _feature(context, node, count, filters, *_counts(context, node, sizes, lengths))

    def visit_DepthwiseConv2D(self, node: DepthwiseConv2D, context: Context) -> Results:
        count, depth, *lengths = dims_of(context, node.ifm, Domain.FEATURE)
        filter_depth, multiplier, *sizes = dims_of(context, node.ker, Domain.DEPTHWISE_FILTER)
        depth = context.unify(depth, filter_depth, "the depths of the feature and the filter")
        counts = _counts(context, node, sizes, lengths)
        return _feature(context, node, count, depth * multiplier, *counts)

    def visit_TransposedConv2D(self, node: TransposedConv2D, context: Context) -> Results:
        count, depth, *lengths = dims_of(context, node.ifm, Domain.FEATURE)
        filters, filter_depth, *sizes = dims_of(context, node.ker, Domain.FILTER)
        context.unify(depth, filter_depth, "the depths of the feature and the filter")
        windows = _windows(context, node, sizes, lengths)
        spread = [w.transposed(context, length) for w, length in zip(windows, lengths, strict=True)]
        return _feature(context, node, count, filters, *spread)

    def visit_Pool(self, node: Pool, context: Context) -> Results:
        count, depth, *lengths = dims_of(context, node.ifm, Domain.FEATURE)
        sizes = shapes.per_axis(node.window, 2, "window")
        counts = _counts(context, node, sizes, lengths, ceil=node.ceil)
        for window in node.windows(sizes, lengths) if node.pad != "same" else ():
            fits = maximum(window.before, window.after) < window.extent
            context.require(fits, f"a window of {window.extent} would hold nothing but padding")
        return _feature(context, node, count, depth, *counts)

    def visit_AvgPool2D(self, node: AvgPool2D, context: Context) -> Results:
        dtype_of(context, FLOAT, node.ifm)
        return self.visit_Pool(node, context)


def _windows(
    context: Context, node: Sliding, sizes: Sequence[Dim], lengths: Sequence[Dim]
) -> list[Window]:
    for size in sizes:
        context.require(size >= 1, f"a window's size must be positive, not {size}")
    return node.windows(sizes, lengths)


def _counts(
    context: Context,
    node: Sliding,
    sizes: Sequence[Dim],
    lengths: Sequence[Dim],
    *,
    ceil: bool = False,
) -> list[Dim]:
    pairs = zip(_windows(context, node, sizes, lengths), lengths, strict=True)
    if node.pad == "same":
        return [window.same_count(length) for window, length in pairs]
    return [window.count(context, length, ceil=ceil) for window, length in pairs]


def _feature(context: Context, node: Sliding, *dims: Dim) -> TensorType:
    return TensorType(dtype_of(context, REAL, *node.operands), dims, domain=Domain.FEATURE)
