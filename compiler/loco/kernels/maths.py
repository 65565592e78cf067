"""Activations and transcendental functions. Their symbolic elements stay unknown."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from loco import symbolic
from loco.kernels.elementwise import Elementwise
from loco.kernels.indexing import concrete
from loco.types import Array, DType

# erf(x) = tanh(x * P(x**2)) to a relative 1e-7: a minimax fit on [0, 4], highest power first.
_ERF_POLYNOMIAL = (
    1.41908778e-07,
    -5.66926468e-06,
    8.76411231e-05,
    -0.000619792309,
    -0.000191824545,
    0.102769054,
    1.12837927,
)
_ERF_SATURATES = 4.0


def widened(array: Array) -> Array:
    """Floats narrower than float32 as float32, so that long sums keep their precision."""
    is_narrow = array.dtype.itemsize < 4 and DType.of(array.dtype).is_float
    return array.astype(np.float32) if is_narrow else array


def _composite(function: Callable[[Array], Any]) -> Elementwise:
    """A function of several steps, which rounds to the input's dtype only at the end."""
    return Elementwise(lambda x: np.asarray(function(widened(x))).astype(x.dtype, copy=False))


def _erf(x: Array) -> Any:
    if x.dtype == np.float64:
        return np.frompyfunc(math.erf, 1, 1)(x)  # numpy has no erf of its own
    x = np.clip(x, -_ERF_SATURATES, _ERF_SATURATES)
    square = x * x
    series = square * _ERF_POLYNOMIAL[0]
    for coefficient in _ERF_POLYNOMIAL[1:-1]:
        series += coefficient
        series *= square
    series += _ERF_POLYNOMIAL[-1]
    series *= x
    return np.tanh(series)


def _sigmoid(x: Array) -> Any:
    return np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x)))


relu6 = Elementwise(
    lambda x: np.clip(x, x.dtype.type(0), x.dtype.type(6)),
    lambda _, a: symbolic.minimum(symbolic.maximum(a, 0), 6),
)
tanh = Elementwise(np.tanh)
sqrt = Elementwise(np.sqrt)
exp = Elementwise(np.exp)
log = Elementwise(np.log)
sin = Elementwise(np.sin)
cos = Elementwise(np.cos)
tan = Elementwise(np.tan)
asin = Elementwise(np.arcsin)
acos = Elementwise(np.arccos)
atan = Elementwise(np.arctan)
atan2 = Elementwise(np.arctan2)
sinh = Elementwise(np.sinh)
cosh = Elementwise(np.cosh)
asinh = Elementwise(np.arcsinh)
acosh = Elementwise(np.arccosh)
atanh = Elementwise(np.arctanh)
expm1 = Elementwise(np.expm1)
log1p = Elementwise(np.log1p)
round_half_even = Elementwise(np.rint)
rsqrt = _composite(lambda x: 1 / np.sqrt(x))
sigmoid = _composite(_sigmoid)
erf = _composite(_erf)


def softmax(array: Array, axis: int) -> Array:
    """`exp(array)`, scaled to sum to 1 along `axis`."""
    data = widened(concrete(array))
    weights: Array = data - data.max(axis, keepdims=True, initial=-np.inf)
    np.exp(weights, out=weights)
    weights /= weights.sum(axis, keepdims=True)
    return weights


def matmul(left: Array, right: Array) -> Array:
    """numpy's `matmul`."""
    left, right = widened(concrete(left)), widened(concrete(right))
    if left.ndim > 2 and right.ndim == 2:  # one large product is faster than a batch of them
        rows = left.reshape(math.prod(left.shape[:-1]), left.shape[-1])
        return np.reshape(rows @ right, (*left.shape[:-1], right.shape[1]))
    return np.asarray(left @ right)
