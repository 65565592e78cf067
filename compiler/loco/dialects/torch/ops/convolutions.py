"""Convolutions, and the patches that they read."""

from collections.abc import Sequence
from typing import Any

from loco import Builder, Declined, Dim, Expanded, ShapeError, Var, equal, shapes
from loco.dialects.torch.base import torch_op
from loco.dialects.torch.images import PerAxis, batched, each_axis, numbers, windows_of
from loco.shapes import Window
from loco.symbolic import product


@torch_op("convolution")
def convolution(
    b: Builder,
    input: Var,
    weight: Var,
    bias: Var | None,
    stride: PerAxis,
    padding: PerAxis | str,
    dilation: PerAxis,
    transposed: bool,
    output_padding: PerAxis,
    groups: Dim,
) -> Var:
    rank = weight.ndim - 2
    if rank < 1:
        raise ShapeError(f"the weight must have rank 3 or more, not {weight.ndim}")
    if input.dtype.kind == "complex":
        raise Declined("complex numbers are not convolved")
    if padding not in ("same", "valid") and isinstance(padding, str):
        raise ShapeError(f"padding must be amounts, valid or same, not {padding!r}")
    amounts = 0 if isinstance(padding, str) else padding
    windows = windows_of(b, rank, weight.shape[2:], stride, amounts, dilation)
    if padding == "same":
        b.require(all(w.stride == 1 for w in windows), "same padding needs a stride of 1")
        windows = [w.padded((w.extent - 1) // 2, w.extent // 2) for w in windows]
    options = _geometry(windows)
    if transposed:
        extras = numbers(output_padding, rank, "output_padding")
        fits = all(0 <= n < max(w.stride, w.dilation) for n, w in zip(extras, windows, strict=True))
        b.require(fits, "output_padding must be less than the stride or the dilation")
        options |= {"output_padding": extras, "groups": numbers(groups, 1, "groups")[0]}
        return b.conv_transpose(input, weight, bias, **options)
    if not isinstance(groups, int) and b.proves(equal(weight.shape[1], 1)):
        b.reasoner.unify(input.shape[1], groups, "the channels and the groups")
        return b.depthwise_conv(input, weight, bias, **options)
    return b.conv(input, weight, bias, groups=numbers(groups, 1, "groups")[0], **options)


def _geometry(windows: Sequence[Window]) -> dict[str, Any]:
    return {
        "stride": [window.stride for window in windows],
        "padding": [(window.before, window.after) for window in windows],
        "dilation": [window.dilation for window in windows],
    }


def _define(rank: int) -> None:
    def conv(
        b: Builder,
        input: Var,
        weight: Var,
        bias: Var | None = None,
        stride: PerAxis = 1,
        padding: PerAxis | str = 0,
        dilation: PerAxis = 1,
        groups: Dim = 1,
    ) -> Var:
        x, restore = batched(b, input, rank)
        return restore(convolution(b, x, weight, bias, stride, padding, dilation, False, 0, groups))

    def conv_transpose(
        b: Builder,
        input: Var,
        weight: Var,
        bias: Var | None = None,
        stride: PerAxis = 1,
        padding: PerAxis = 0,
        output_padding: PerAxis = 0,
        groups: Dim = 1,
        dilation: PerAxis = 1,
    ) -> Var:
        x, restore = batched(b, input, rank)
        geometry = stride, padding, dilation
        return restore(convolution(b, x, weight, bias, *geometry, True, output_padding, groups))

    conv.__name__, conv_transpose.__name__ = f"conv{rank}d", f"conv_transpose{rank}d"
    torch_op(f"conv{rank}d", f"conv{rank}d.padding")(conv)
    torch_op(f"conv_transpose{rank}d{'.input' if rank > 1 else ''}")(conv_transpose)


for _rank in (1, 2, 3):
    _define(_rank)


@torch_op("_convolution")
def tuned_convolution(
    b: Builder,
    input: Var,
    weight: Var,
    bias: Var | None,
    stride: PerAxis,
    padding: PerAxis,
    dilation: PerAxis,
    transposed: bool,
    output_padding: PerAxis,
    groups: Dim,
    benchmark: bool,
    deterministic: bool,
    allow_tf32: bool,
) -> Var:
    geometry = stride, padding, dilation
    return convolution(b, input, weight, bias, *geometry, transposed, output_padding, groups)


@torch_op("convolution_backward")
def convolution_backward(
    b: Builder,
    grad_output: Var,
    input: Var,
    weight: Var,
    bias_sizes: Sequence[Dim] | None,
    stride: PerAxis,
    padding: PerAxis,
    dilation: PerAxis,
    transposed: bool,
    output_padding: PerAxis,
    groups: Dim,
    output_mask: Sequence[bool],
) -> Expanded:
    windows = windows_of(b, weight.ndim - 2, weight.shape[2:], stride, padding, dilation)
    [count] = numbers(groups, 1, "groups")
    # A transposed convolution is the gradient of a plain one, so the two images trade places.
    wide, narrow = (grad_output, input) if transposed else (input, grad_output)
    batch, filters, *counts = narrow.shape
    ends = [
        w.padded(w.before, (placements - 1) * w.stride + w.extent - w.before - length)
        for w, placements, length in zip(windows, counts, wide.shape[2:], strict=True)
    ]
    backward = b.conv if transposed else b.conv_transpose
    grad_input = backward(grad_output, weight, groups=count, **_geometry(ends))
    share, area = shapes.divide_evenly(b.reasoner, filters, count, "the filters"), product(counts)
    patches = b.unfold(wide, windows, counts).reshape(batch, count, product(weight.shape[1:]), area)
    grad_weight = b.sum(narrow.reshape(batch, count, share, area) @ patches.mT, axis=0)
    grad_bias = b.sum(grad_output, axis=(0, *range(2, weight.ndim)))
    return [grad_input, grad_weight.reshape(weight.shape), grad_bias]


@torch_op("im2col")
def im2col(
    b: Builder,
    input: Var,
    kernel_size: PerAxis,
    dilation: PerAxis,
    padding: PerAxis,
    stride: PerAxis,
) -> Var:
    x, restore = batched(b, input, 2)
    return restore(b.unfold(x, windows_of(b, 2, kernel_size, stride, padding, dilation)))


@torch_op("col2im")
def col2im(
    b: Builder,
    input: Var,
    output_size: PerAxis,
    kernel_size: PerAxis,
    dilation: PerAxis,
    padding: PerAxis,
    stride: PerAxis,
) -> Var:
    x, restore = batched(b, input, 1)
    windows = windows_of(b, 2, kernel_size, stride, padding, dilation)
    return restore(b.fold(x, windows, each_axis(output_size, 2, "output_size")))
