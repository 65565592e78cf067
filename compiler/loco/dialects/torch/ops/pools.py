"""Pools with a fixed window, and adaptive ones, whose bins follow from the result's sizes."""

from collections.abc import Callable, Sequence
from typing import Any

from loco import Builder, Dim, Expanded, Var, shapes
from loco.dialects.torch.base import torch_op
from loco.dialects.torch.images import PerAxis, batched, each_axis, numbers, windows_of
from loco.shapes import Window
from loco.symbolic import ceil_div, maximum, product


def _windows(
    b: Builder, x: Var, sizes: PerAxis, stride: PerAxis, padding: PerAxis, dilation: PerAxis = 1
) -> list[Window]:
    b.require(x.shape[1] >= 1, "a pool needs channels")
    windows = windows_of(b, x.ndim - 2, sizes, sizes if stride == () else stride, padding, dilation)
    for window in windows:
        b.require(2 * window.before <= window.size, "padding can be at most half of the window")
    return windows


def _pooled(
    pool: Callable[..., Var], x: Var, windows: Sequence[Window], ceil_mode: bool, **options: Any
) -> Var:
    y = pool(
        x,
        numbers([window.size for window in windows], len(windows), "kernel_size"),
        stride=[window.stride for window in windows],
        padding=numbers([window.before for window in windows], len(windows), "padding"),
        dilation=[window.dilation for window in windows],
        rounding="ceil" if ceil_mode else "floor",
        **options,
    )
    for count in y.shape[2:] if ceil_mode else ():
        x.builder.require(count >= 1, "the window does not fit")
    return y


def _divisors(b: Builder, x: Var, y: Var, windows: Sequence[Window], count_padding: bool) -> Var:
    """The number of cells that count in each placement, for a pool from `x` to `y`."""
    cells = b.asarray(1)
    for window, length, count in zip(windows, x.shape[2:], y.shape[2:], strict=True):
        starts = b.arange(count) * window.stride - window.before
        margin = window.before if count_padding else 0
        ends = b.minimum(starts + window.size, length + margin)
        cells = cells[..., None] * (ends - b.maximum(starts, -margin))
    return cells.astype(y.dtype)


def _along(b: Builder, values: Var, axis: int, rank: int) -> Var:
    """Values whose last axis broadcasts along `axis` of a tensor of `rank`."""
    return b.expand_dims(values, range(values.ndim, values.ndim + rank - axis - 1))


def _bins(b: Builder, length: Dim, count: Dim) -> tuple[Var, Var]:
    """The cells of each bin as a matrix (taps, bins), and the end at which each bin stops."""
    bins, parts = b.arange(count), maximum(count, 1)
    ends = ((bins + 1) * length + (parts - 1)) // parts
    most = ceil_div(length, parts) + (0 if length % parts == 0 else 1)
    return b.arange(most)[:, None] + bins * length // parts, ends


def _bin_sums(b: Builder, x: Var, axis: int, count: Dim) -> Var:
    cells, ends = _bins(b, x.shape[axis], count)
    taps = b.take(x, b.minimum(cells, ends - 1), axis=axis)
    return b.sum(b.where(_along(b, cells < ends, axis, x.ndim), taps, 0), axis=axis)


def _bin_sizes(b: Builder, means: Var, axis: int, length: Dim) -> Var:
    cells, ends = _bins(b, length, means.shape[axis])
    return _along(b, (ends - cells[0]).astype(means.dtype), axis, means.ndim)


def _adapted(b: Builder, x: Var, output_size: PerAxis, rank: int) -> tuple[Dim, ...]:
    for length in x.shape[-rank:]:
        b.require(length >= 1, "an adaptive pool needs input")
    return shapes.non_negative(b.reasoner, each_axis(output_size, rank, "output_size"))


def _adaptive_mean(b: Builder, x: Var, sizes: Sequence[Dim]) -> Var:
    first = x.ndim - len(sizes)
    pairs = list(zip(x.shape[first:], sizes, strict=True))
    window = [n // k for n, k in pairs if isinstance(n, int) and isinstance(k, int) and k]
    if first == 2 and [w * k for w, k in zip(window, sizes, strict=False)] == list(x.shape[2:]):
        return b.avg_pool(x, window, stride=window)
    y = b.widened(x)
    for axis, (length, count) in enumerate(pairs, first):
        if count == 1:
            y = b.mean(y, axis=axis, keepdims=True)
        elif count != length:
            y = _bin_sums(b, y, axis, count)
            y /= _bin_sizes(b, y, axis, length)
    return y.astype(x.dtype)


def _scattered(b: Builder, values: Var, indices: Var, lengths: Sequence[Dim], combine: Any) -> Var:
    """Zeros of `lengths`, with values at their indices in each flattened plane."""
    planes = values.shape[: -len(lengths)]
    flat = *planes, product(values.shape[len(planes) :])
    shapes.same(b.reasoner, values.shape, indices.shape, "the values and the indices")
    blank = b.zeros((*planes, product(lengths)), dtype=values.dtype)
    result = b.put_along_axis(blank, indices.reshape(flat), values.reshape(flat), combine=combine)
    return result.reshape(*planes, *lengths)


def _define_fixed(rank: int) -> None:
    def max_pool(
        b: Builder,
        input: Var,
        kernel_size: PerAxis,
        stride: PerAxis = (),
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        ceil_mode: bool = False,
    ) -> Var:
        x, restore = batched(b, input, rank)
        windows = _windows(b, x, kernel_size, stride, padding, dilation)
        return restore(_pooled(b.max_pool, x, windows, ceil_mode))

    def max_pool_with_indices(
        b: Builder,
        input: Var,
        kernel_size: PerAxis,
        stride: PerAxis = (),
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        ceil_mode: bool = False,
    ) -> Expanded:
        x, restore = batched(b, input, rank)
        windows = _windows(b, x, kernel_size, stride, padding, dilation)
        y = _pooled(b.max_pool, x, windows, ceil_mode)
        return [restore(y), restore(b.window_argmax(x, y, b.window_taps(windows, y.shape[2:])))]

    def max_pool_with_indices_backward(
        b: Builder,
        grad_output: Var,
        input: Var,
        kernel_size: PerAxis,
        stride: PerAxis,
        padding: PerAxis,
        dilation: PerAxis,
        ceil_mode: bool,
        indices: Var,
    ) -> Var:
        return _scattered(b, grad_output, indices, input.shape[-rank:], "add")

    def max_unpool(
        b: Builder,
        input: Var,
        indices: Var,
        output_size: PerAxis,
        stride: PerAxis = (),
        padding: PerAxis = 0,
    ) -> Var:
        return _scattered(b, input, indices, each_axis(output_size, rank, "output_size"), "replace")

    def avg_pool(
        b: Builder,
        input: Var,
        kernel_size: PerAxis,
        stride: PerAxis = (),
        padding: PerAxis = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Var:
        b.require(divisor_override != 0, "the divisor cannot be zero")
        x, restore = batched(b, input, rank)
        windows = _windows(b, x, kernel_size, stride, padding)
        if not x.dtype.is_float:
            counts = [
                w.count(b.reasoner, length, ceil=ceil_mode)
                for w, length in zip(windows, x.shape[2:], strict=True)
            ]
            size = product(window.size for window in windows)
            sums = b.sum(b.unfold(x, windows, counts).reshape(*x.shape[:2], size, *counts), axis=2)
            cells = divisor_override or _divisors(b, x, sums, windows, count_include_pad)
            return restore(b.truncating_divide(sums, cells).astype(x.dtype))
        y = _pooled(b.avg_pool, x, windows, ceil_mode, count_padding=count_include_pad)
        if divisor_override:
            y = b.widened(y)
            y = (y * _divisors(b, x, y, windows, count_include_pad) / divisor_override).astype(
                x.dtype
            )
        return restore(y)

    def avg_pool_backward(
        b: Builder,
        grad_output: Var,
        input: Var,
        kernel_size: PerAxis,
        stride: PerAxis,
        padding: PerAxis,
        ceil_mode: bool,
        count_include_pad: bool,
        divisor_override: int | None,
    ) -> Var:
        (x, restore), (grad, _) = batched(b, input, rank), batched(b, grad_output, rank)
        windows = _windows(b, x, kernel_size, stride, padding)
        shares = grad / (divisor_override or _divisors(b, x, grad, windows, count_include_pad))
        batch, channels, *counts = grad.shape
        flat = shares.reshape(batch, channels, product(counts))
        patches = b.repeat(flat, product(window.size for window in windows), axis=1)
        return restore(b.fold(patches, windows, x.shape[2:], counts))

    _register(rank, max_pool, max_pool_with_indices, avg_pool)
    if rank > 1:
        _register(rank, max_pool_with_indices_backward, max_unpool, avg_pool_backward)


def _define_adaptive(rank: int) -> None:
    def adaptive_avg_pool(b: Builder, input: Var, output_size: PerAxis) -> Var:
        if each_axis(output_size, rank, "output_size") == (1,) * rank:
            return b.mean(input, axis=range(-rank, 0), keepdims=True)
        return _adaptive_mean(b, input, _adapted(b, input, output_size, rank))

    def adaptive_avg_pool_backward(b: Builder, grad_output: Var, input: Var) -> Var:
        grad = b.widened(grad_output)
        for axis, length in enumerate(input.shape[-rank:], input.ndim - rank):
            # The bins that hold a cell are that cell's bin, if the two sizes trade places.
            grad = _bin_sums(b, grad / _bin_sizes(b, grad, axis, length), axis, length)
        return grad.astype(input.dtype)

    def adaptive_max_pool(b: Builder, input: Var, output_size: PerAxis) -> Expanded:
        x, restore = batched(b, input, rank)
        y, taps = x, []
        for axis, count in enumerate(_adapted(b, x, output_size, rank), 2):
            cells, ends = _bins(b, x.shape[axis], count)
            taps.append(b.minimum(cells, ends - 1))
            y = b.max(b.take(y, taps[-1], axis=axis), axis=axis)
        return [restore(y), restore(b.window_argmax(x, y, b.crossed_taps(taps)))]

    def adaptive_max_pool_backward(b: Builder, grad_output: Var, input: Var, indices: Var) -> Var:
        return _scattered(b, grad_output, indices, input.shape[-rank:], "add")

    _register(rank, adaptive_max_pool)
    if rank == 1:
        _register(rank, adaptive_avg_pool)
    else:
        _register(rank, adaptive_avg_pool, prefixes=("", "_"))
        _register(rank, adaptive_avg_pool_backward, prefixes=("_",))
        _register(rank, adaptive_max_pool_backward)


def _register(
    rank: int, *functions: Callable[..., Expanded], prefixes: Sequence[str] = ("",)
) -> None:
    for function in functions:
        function.__name__ = function.__name__.replace("pool", f"pool{rank}d")
        torch_op(*[prefix + function.__name__ for prefix in prefixes])(function)


for _rank in (1, 2, 3):
    _define_fixed(_rank)
    _define_adaptive(_rank)
