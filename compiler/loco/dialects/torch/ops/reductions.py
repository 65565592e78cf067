"""Reductions and running totals. A tensor without axes takes 0 or -1 for its axis."""

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import loco
from loco import Builder, Declined, DType, Expanded, ShapeError, Var, shapes
from loco.dialects.torch.arguments import Operand
from loco.dialects.torch.base import torch_op
from loco.dialects.torch.promotion import converted, floating, promoted
from loco.symbolic import product

Axes: TypeAlias = int | Sequence[int] | None


def reduced_axes(x: Var, dim: Axes) -> tuple[int, ...]:
    """The axes that `dim` names. Naming none means all."""
    given = [dim] if isinstance(dim, int) else dim or range(x.ndim)
    return shapes.normalize_axes(given, max(x.ndim, 1))[: x.ndim]


def along(b: Builder, x: Var, function: Callable[[Var], Var]) -> Var:
    """Apply a function that needs an axis and keeps the shape."""
    return function(x) if x.ndim else b.reshape(function(b.reshape(x, (1,))), ())


def require_inexact(x: Var) -> None:
    """Refuse integers and bools."""
    if floating(x.dtype) is not x.dtype:
        raise ShapeError(f"it takes floats, not {x.dtype}")


def filled_axes(b: Builder, x: Var, dim: Axes) -> tuple[int, ...]:
    """The axes for a reduction that has no value for no elements."""
    axes = reduced_axes(x, dim)
    for axis in axes:
        b.require(x.shape[axis] >= 1, "an empty axis has no extreme")
    return axes


def _total(x: Var, dtype: DType | None, function: Callable[[Var], Var]) -> Var:
    """A sum or a product, which by default is int64 for any integers."""
    dtype = dtype or (x.dtype if floating(x.dtype) is x.dtype else loco.int64)
    return function(x.astype(dtype)).astype(dtype)


@torch_op("sum", "sum.dim_IntList")
def sum_(
    b: Builder, input: Var, dim: Axes = None, keepdim: bool = False, dtype: DType | None = None
) -> Var:
    axes = reduced_axes(input, dim)
    return _total(input, dtype, lambda x: b.sum(x, axis=axes, keepdims=keepdim))


@torch_op("nansum")
def nansum(
    b: Builder, input: Var, dim: Axes = None, keepdim: bool = False, dtype: DType | None = None
) -> Var:
    numbers = b.where(b.isnan(input), 0, input) if input.dtype.is_float else input
    return sum_(b, numbers, dim, keepdim, dtype)


@torch_op("prod", "prod.dim_int")
def prod(
    b: Builder, input: Var, dim: Axes = None, keepdim: bool = False, dtype: DType | None = None
) -> Var:
    axes = reduced_axes(input, dim)
    return _total(input, dtype, lambda x: b.prod(x, axis=axes, keepdims=keepdim))


@torch_op("mean", "mean.dim")
def mean(
    b: Builder, input: Var, dim: Axes = None, keepdim: bool = False, dtype: DType | None = None
) -> Var:
    x = input.astype(dtype or input.dtype)
    require_inexact(x)
    axes = reduced_axes(x, dim)
    count = product(x.shape[axis] for axis in axes)
    if b.proves(count >= 1):
        return b.mean(x, axis=axes, keepdims=keepdim)
    # The mean of nothing is NaN, where onnxruntime's is 0.
    return (b.sum(b.widened(x), axis=axes, keepdims=keepdim) / count).astype(x.dtype)


@torch_op("amax", "max")
def amax(b: Builder, input: Var, dim: Axes = (), keepdim: bool = False) -> Var:
    return b.max(input, axis=filled_axes(b, input, dim), keepdims=keepdim)


@torch_op("amin", "min")
def amin(b: Builder, input: Var, dim: Axes = (), keepdim: bool = False) -> Var:
    return b.min(input, axis=filled_axes(b, input, dim), keepdims=keepdim)


@torch_op("aminmax")
def aminmax(b: Builder, input: Var, dim: int | None = None, keepdim: bool = False) -> Expanded:
    return amin(b, input, dim, keepdim), amax(b, input, dim, keepdim)


def _truth(function: Callable[..., Var], x: Var, dim: Axes, keepdim: bool) -> Var:
    """Here an empty list names no axis, and uint8 stays what it is."""
    flags = function(x, axis=() if dim == () else reduced_axes(x, dim), keepdims=keepdim)
    return flags.astype(loco.uint8) if x.dtype is loco.uint8 else flags


@torch_op("any", "any.dim", "any.dims")
def any_(b: Builder, input: Var, dim: Axes = None, keepdim: bool = False) -> Var:
    return _truth(b.any, input, dim, keepdim)


@torch_op("all", "all.dim", "all.dims")
def all_(b: Builder, input: Var, dim: Axes = None, keepdim: bool = False) -> Var:
    return _truth(b.all, input, dim, keepdim)


@torch_op("count_nonzero", "count_nonzero.dim_IntList")
def count_nonzero(b: Builder, input: Var, dim: Axes = None) -> Var:
    return b.count_nonzero(input, axis=reduced_axes(input, dim))


def _spread(name: str, *, is_root: bool) -> None:
    """Define the overloads of `var` or `std`, alone and with the mean."""

    def alone(
        b: Builder,
        input: Var,
        dim: Axes = None,
        unbiased: bool = True,
        keepdim: bool = False,
        correction: Operand | None = None,
    ) -> Var:
        require_inexact(input)
        x, axes = b.widened(input), reduced_axes(input, dim)
        squares = _squared(b, x - b.mean(x, axis=axes, keepdims=True))
        count = b.asarray(product(x.shape[axis] for axis in axes), squares.dtype)
        lost = converted(b, unbiased if correction is None else correction, squares.dtype)
        variance = b.sum(squares, axis=axes, keepdims=keepdim) / b.maximum(count - lost, 0)
        return _narrowed(b.sqrt(variance) if is_root else variance, input)

    def with_mean(
        b: Builder,
        input: Var,
        dim: Axes = None,
        unbiased: bool = True,
        keepdim: bool = False,
        correction: Operand | None = None,
    ) -> Expanded:
        return alone(b, input, dim, unbiased, keepdim, correction), mean(b, input, dim, keepdim)

    for function, target in ((alone, name), (with_mean, f"{name}_mean")):
        function.__name__ = target
        torch_op(target, f"{target}.dim", f"{target}.correction")(function)


_spread("var", is_root=False)
_spread("std", is_root=True)


def _squared(b: Builder, x: Var) -> Var:
    return b.square(x if x.dtype.is_float else abs(x))


def _narrowed(result: Var, source: Var) -> Var:
    """A real result in the width of its source. That of a complex source already has it."""
    return result.astype(source.dtype) if source.dtype.is_float else result


@torch_op("logsumexp", "special_logsumexp")
def logsumexp(b: Builder, input: Var, dim: Axes, keepdim: bool = False) -> Var:
    x = input.astype(floating(input.dtype))
    return b.logsumexp(x, axis=reduced_axes(x, dim), keepdims=keepdim)


@torch_op("linalg_vector_norm")
def vector_norm(
    b: Builder,
    input: Var,
    ord: float = 2,
    dim: Axes = None,
    keepdim: bool = False,
    dtype: DType | None = None,
) -> Var:
    require_inexact(input)
    source = input.astype(dtype or input.dtype)
    x, axes = b.widened(source), reduced_axes(input, dim)
    if ord < 0:
        filled_axes(b, x, dim)
    if math.isinf(ord):
        return _narrowed((amax if ord > 0 else amin)(b, abs(x), dim, keepdim), source)
    if ord == 2:
        result = b.sqrt(b.sum(_squared(b, x), axis=axes, keepdims=keepdim))
    elif ord == 1:
        result = b.sum(abs(x), axis=axes, keepdims=keepdim)
    elif ord == 0:
        result = b.count_nonzero(x, axis=axes, keepdims=keepdim).astype(abs(x).dtype)
    else:
        result = b.sum(abs(x) ** ord, axis=axes, keepdims=keepdim) ** (1 / ord)
    return _narrowed(result, source)


@torch_op("norm.Scalar", "norm.ScalarOpt_dim", "norm.ScalarOpt_dtype", "norm.ScalarOpt_dim_dtype")
def norm(
    b: Builder,
    input: Var,
    p: float | None = 2,
    dim: Axes = None,
    keepdim: bool = False,
    dtype: DType | None = None,
) -> Var:
    return vector_norm(b, input, 2 if p is None else p, dim, keepdim, dtype)


@torch_op("linalg_norm", "linalg_norm.ord_str")
def linalg_norm(
    b: Builder,
    input: Var,
    ord: float | str | None = None,
    dim: Axes = None,
    keepdim: bool = False,
    dtype: DType | None = None,
) -> Var:
    axes = reduced_axes(input, dim)
    if ord is None:
        return vector_norm(b, input, 2, dim, keepdim, dtype)
    if len(axes) < 2 and not isinstance(ord, str):
        return vector_norm(b, input, ord, dim, keepdim, dtype)
    return matrix_norm(b, input, ord, axes, keepdim, dtype)


@torch_op("linalg_matrix_norm", "linalg_matrix_norm.str_ord")
def matrix_norm(
    b: Builder,
    input: Var,
    ord: float | str = "fro",
    dim: Sequence[int] = (-2, -1),
    keepdim: bool = False,
    dtype: DType | None = None,
) -> Var:
    axes = shapes.normalize_axes(dim, input.ndim)
    if len(axes) != 2:
        raise ShapeError(f"a matrix has two axes, not {len(axes)}")
    if ord == "fro":
        return vector_norm(b, input, 2, axes, keepdim, dtype)
    if ord in ("nuc", 2, -2):
        raise Declined("this norm needs singular values")
    if isinstance(ord, str) or abs(ord) not in (1, math.inf):
        raise ShapeError(f"there is no matrix norm of order {ord!r}")
    sums = vector_norm(b, input, 1, axes[math.isinf(ord)], True, dtype)
    if ord < 0:
        return amin(b, sums, axes, keepdim)
    return b.maximum(b.max(sums, axis=axes, keepdims=keepdim), 0)


@torch_op("cumsum")
def cumsum(b: Builder, input: Var, dim: int, dtype: DType | None = None) -> Var:
    return along(b, input, lambda x: _total(x, dtype, lambda y: b.cumulative_sum(y, axis=dim)))


@torch_op("cumprod")
def cumprod(b: Builder, input: Var, dim: int, dtype: DType | None = None) -> Var:
    return along(b, input, lambda x: _total(x, dtype, lambda y: b.cumulative_prod(y, axis=dim)))


@torch_op("diff")
def diff(
    b: Builder,
    input: Var,
    n: int = 1,
    dim: int = -1,
    prepend: Var | None = None,
    append: Var | None = None,
) -> Var:
    axis = shapes.normalize_axis(dim, input.ndim)
    if n < 0:
        raise ShapeError(f"the order cannot be {n}")
    parts = [part for part in (prepend, input, append) if part is not None]
    x = b.concat(promoted(b, *parts), axis=axis) if n and len(parts) > 1 else input
    if x.dtype is not loco.bool_:
        return b.diff(x, axis=axis, n=n)
    for _ in range(n):
        x = b.slice_along(x, axis, 1) != b.slice_along(x, axis, None, -1)
    return x
