"""Tensors that are made from sizes and numbers. What torch leaves uninitialised is zero."""

import math
from collections.abc import Sequence

import loco
from loco import Builder, Dim, DType, ShapeError, Var, equal
from loco.dialects.torch.arguments import Operand
from loco.dialects.torch.base import torch_op
from loco.dialects.torch.promotion import converted, floating, result_type
from loco.symbolic import maximum

_REAL = (int, float)


@torch_op("full")
def full(b: Builder, size: Sequence[Dim], fill_value: Operand, dtype: DType | None = None) -> Var:
    filler = converted(b, fill_value, dtype or result_type(fill_value))
    return b.full(size, filler) if size else filler


@torch_op("full_like")
def full_like(b: Builder, input: Var, fill_value: Operand, dtype: DType | None = None) -> Var:
    return full(b, input.shape, fill_value, dtype or input.dtype)


@torch_op("new_full")
def new_full(
    b: Builder, input: Var, size: Sequence[Dim], fill_value: Operand, dtype: DType | None = None
) -> Var:
    return full(b, size, fill_value, dtype or input.dtype)


def _filled(name: str, target: str, number: float) -> None:
    """Define an op such as `ones`, with its `ones_like` and `new_ones`."""

    def plain(b: Builder, size: Sequence[Dim], dtype: DType | None = None) -> Var:
        return full(b, size, number, dtype)

    def like(b: Builder, input: Var, dtype: DType | None = None) -> Var:
        return full_like(b, input, number, dtype)

    def new(b: Builder, input: Var, size: Sequence[Dim], dtype: DType | None = None) -> Var:
        return new_full(b, input, size, number, dtype)

    plain.__name__, like.__name__, new.__name__ = name, f"{name}_like", f"new_{name}"
    torch_op(target)(plain)
    torch_op(like.__name__)(like)
    torch_op(new.__name__)(new)


_filled("zeros", "zeros", 0.0)
_filled("ones", "ones", 1.0)
_filled("empty", "empty.memory_format", 0.0)


@torch_op("empty_strided")
def empty_strided(
    b: Builder, size: Sequence[Dim], stride: Sequence[Dim], dtype: DType | None = None
) -> Var:
    return full(b, size, 0.0, dtype)


@torch_op("new_empty_strided")
def new_empty_strided(
    b: Builder, input: Var, size: Sequence[Dim], stride: Sequence[Dim], dtype: DType | None = None
) -> Var:
    return new_full(b, input, size, 0.0, dtype)


@torch_op("empty_permuted")
def empty_permuted(
    b: Builder, size: Sequence[Dim], physical_layout: Sequence[int], dtype: DType | None = None
) -> Var:
    if sorted(physical_layout) != list(range(len(size))):
        raise ShapeError("the layout must name each axis once")
    return full(b, size, 0.0, dtype)


@torch_op("fill.Scalar", "fill.Tensor")
def fill(b: Builder, input: Var, value: Operand) -> Var:
    if isinstance(value, Var) and value.ndim:
        raise ShapeError("the value must have no axes")
    return full_like(b, input, value)


@torch_op("zero")
def zero(b: Builder, input: Var) -> Var:
    return full_like(b, input, 0)


@torch_op("scalar_tensor")
def scalar_tensor(b: Builder, s: Operand, dtype: DType | None = None) -> Var:
    return converted(b, s, dtype or loco.float32)


@torch_op("arange", "arange.start", "arange.start_step")
def arange(
    b: Builder, end: Operand, start: Operand = 0, step: Operand = 1, dtype: DType | None = None
) -> Var:
    dtype = dtype or result_type(start, end, step, 0)
    if dtype is loco.bool_:
        raise ShapeError("there is no range of bools")
    given = [_whole(x) for x in (start, end, step)]
    if dtype is loco.int64 and all(math.isfinite(x) for x in given if isinstance(x, float)):
        given = [converted(b, x, dtype) for x in given]  # only for this dtype, before counting
    if result_type(*given, 0).is_integer:
        ends = [converted(b, x, loco.int64) for x in given]
        _require_direction(b, *[b.sizes(x)[0] for x in ends])
        return b.arange(*ends, dtype=dtype)
    wide = loco.int64 if dtype.is_integer else loco.float64
    indices = b.arange(_step_count(b, start, end, step), dtype=wide)
    return (converted(b, start, wide) + indices * converted(b, step, wide)).astype(dtype)


def _step_count(b: Builder, start: Operand, end: Operand, step: Operand) -> Dim | Var:
    if isinstance(start, _REAL) and isinstance(end, _REAL) and isinstance(step, _REAL):
        if not step or not 0 <= (end - start) / step < 2**63:
            raise ShapeError(f"steps of {step} do not lead from {start} to {end}")
        return math.ceil((end - start) / step)
    first, last, gap = (converted(b, x, loco.float64) for x in (start, end, step))
    return b.ceil((last - first) / gap).astype(loco.int64)


def _whole(x: Operand) -> Operand:
    return int(x) if isinstance(x, float) and x.is_integer() and abs(x) < 2**53 else x


def _require_direction(b: Builder, start: Dim, end: Dim, step: Dim) -> None:
    if isinstance(step, int):
        b.require(step != 0, "the step is not 0")
        b.require(end >= start if step > 0 else end <= start, "the steps lead to the end")


@torch_op("linspace", "linspace.Tensor_Tensor", "linspace.Tensor_Scalar", "linspace.Scalar_Tensor")
def linspace(
    b: Builder, start: Operand, end: Operand, steps: Dim, dtype: DType | None = None
) -> Var:
    if any(isinstance(x, Var) and x.ndim for x in (start, end)):
        raise ShapeError("the ends must have no axes")
    b.require(steps >= 0, "the number of steps is not negative")
    is_complex = result_type(start, end).kind == "complex"
    dtype = dtype or (loco.complex64 if is_complex else loco.float32)
    wide = loco.complex128 if is_complex else loco.float64
    first, last = (converted(b, x, dtype).astype(wide) for x in (start, end))
    index = b.arange(steps)
    gap = (last - first) / maximum(steps - 1, 1)
    # Each half counts from its own end, which decides how integers are rounded.
    rising, falling = (
        first + gap * index.astype(wide),
        last - gap * (steps - 1 - index).astype(wide),
    )
    return b.where(index < maximum(steps // 2, 1), rising, falling).astype(dtype)


@torch_op("logspace", "logspace.Tensor_Tensor", "logspace.Tensor_Scalar", "logspace.Scalar_Tensor")
def logspace(
    b: Builder,
    start: Operand,
    end: Operand,
    steps: Dim,
    base: float = 10.0,
    dtype: DType | None = None,
) -> Var:
    dtype = dtype or loco.float32
    first, last = (converted(b, x, dtype) for x in (start, end))
    return b.pow(base, linspace(b, first, last, steps, loco.float64)).astype(dtype)


@torch_op("eye", "eye.m")
def eye(b: Builder, n: Dim, m: Dim | None = None, dtype: DType | None = None) -> Var:
    for size in (n, n if m is None else m):
        b.require(size >= 0, "a size is not negative")
    return b.eye(n, m, dtype=dtype or loco.float32)


def _phases(b: Builder, length: Dim, periodic: bool) -> Var:
    """How far each point lies through a window, from 0 to 1."""
    b.require(length >= 0, "the length is not negative")
    return b.arange(length, dtype=loco.float64) / maximum(length - (not periodic), 1)


def _window(b: Builder, points: Var, dtype: DType | None) -> Var:
    """In torch a window of one point is 1, whatever its formula says."""
    dtype = dtype or loco.float32
    if floating(dtype) is not dtype:
        raise ShapeError(f"a window cannot be {dtype}")
    return b.where(equal(points.size, 1), 1, points).astype(dtype)


@torch_op(
    "hamming_window",
    "hamming_window.periodic",
    "hamming_window.periodic_alpha",
    "hamming_window.periodic_alpha_beta",
)
def hamming_window(
    b: Builder,
    window_length: Dim,
    periodic: bool = True,
    alpha: float = 0.54,
    beta: float = 0.46,
    dtype: DType | None = None,
) -> Var:
    angles = _phases(b, window_length, periodic) * math.tau
    return _window(b, alpha - beta * b.cos(angles), dtype)


@torch_op("hann_window", "hann_window.periodic")
def hann_window(
    b: Builder, window_length: Dim, periodic: bool = True, dtype: DType | None = None
) -> Var:
    return hamming_window(b, window_length, periodic, 0.5, 0.5, dtype)


@torch_op("blackman_window", "blackman_window.periodic")
def blackman_window(
    b: Builder, window_length: Dim, periodic: bool = True, dtype: DType | None = None
) -> Var:
    angles = _phases(b, window_length, periodic) * math.tau
    return _window(b, 0.42 - 0.5 * b.cos(angles) + 0.08 * b.cos(2 * angles), dtype)


@torch_op("bartlett_window", "bartlett_window.periodic")
def bartlett_window(
    b: Builder, window_length: Dim, periodic: bool = True, dtype: DType | None = None
) -> Var:
    return _window(b, 1 - abs(2 * _phases(b, window_length, periodic) - 1), dtype)
