"""Random numbers and dropout. The distributions are torch's, and the draws are not."""

from collections.abc import Sequence

import loco
from loco import Builder, Declined, Dim, DType, Expanded, ShapeError, Var
from loco.dialects.torch.arguments import Operand
from loco.dialects.torch.base import torch_op
from loco.dialects.torch.promotion import converted, result_type

_SELU_FLOOR = -1.7580993408473766


def _real(dtype: DType | None) -> DType:
    if dtype is not None and dtype.kind == "complex":
        raise Declined("complex numbers cannot be drawn")
    return dtype or loco.float32


@torch_op("rand")
def rand(b: Builder, size: Sequence[Dim], dtype: DType | None = None) -> Var:
    return b.random_uniform(size, dtype=_real(dtype))


@torch_op("rand_like")
def rand_like(b: Builder, input: Var, dtype: DType | None = None) -> Var:
    return rand(b, input.shape, dtype or input.dtype)


@torch_op("randn")
def randn(b: Builder, size: Sequence[Dim], dtype: DType | None = None) -> Var:
    return b.random_normal(size, dtype=_real(dtype))


@torch_op("randn_like")
def randn_like(b: Builder, input: Var, dtype: DType | None = None) -> Var:
    return randn(b, input.shape, dtype or input.dtype)


@torch_op("uniform")
def uniform(b: Builder, input: Var, from_: float = 0, to: float = 1, generator: None = None) -> Var:
    if from_ > to:
        raise ShapeError(f"no number is from {from_} up to {to}")
    return b.random_uniform(input.shape, from_, to, dtype=_real(input.dtype))


@torch_op(
    "normal.Tensor_float", "normal.float_Tensor", "normal.Tensor_Tensor", "normal.float_float"
)
def normal(
    b: Builder,
    mean: Operand,
    std: Operand = 1.0,
    size: Sequence[Dim] = (),
    dtype: DType | None = None,
    generator: None = None,
) -> Var:
    if isinstance(std, int | float) and std < 0:
        raise ShapeError("std must be at least 0")
    dtype = dtype or result_type(mean, std, 1.0)
    mean, std = converted(b, mean, dtype), converted(b, std, dtype)
    return randn(b, b.broadcast_shapes(size, mean.shape, std.shape), dtype) * std + mean


@torch_op("normal_functional", "normal")
def normal_like(
    b: Builder, input: Var, mean: float = 0, std: float = 1, generator: None = None
) -> Var:
    return normal(b, mean, std, input.shape, input.dtype)


@torch_op("randint", "randint.low")
def randint(
    b: Builder, high: Dim, size: Sequence[Dim], low: Dim = 0, dtype: DType | None = None
) -> Var:
    b.require(low < high, "low is less than high")
    offsets = b.floor(rand(b, size, loco.float64) * (high - low)).astype(loco.int64)
    return (offsets + low).astype(dtype or loco.int64)


@torch_op("randint_like", "randint_like.low_dtype")
def randint_like(
    b: Builder, input: Var, high: Dim, low: Dim = 0, dtype: DType | None = None
) -> Var:
    return randint(b, high, input.shape, low, dtype or input.dtype)


@torch_op("randperm")
def randperm(b: Builder, n: Dim, dtype: DType | None = None) -> Var:
    return b.argsort(rand(b, (n,), loco.float64)).astype(dtype or loco.int64)


def _chance(p: float) -> float:
    if not 0 <= p <= 1:
        raise ShapeError(f"{p} is no probability")
    return p


@torch_op("bernoulli", "bernoulli.p", "bernoulli.float", "bernoulli.Tensor")
def bernoulli(b: Builder, input: Var, p: Operand | None = None, generator: None = None) -> Var:
    chance = input if p is None else _chance(p) if isinstance(p, int | float) else p
    return (rand(b, input.shape) < converted(b, chance, loco.float32)).astype(input.dtype)


def _dropped(b: Builder, x: Var, p: float, shape: Sequence[Dim]) -> tuple[Var, Var]:
    kept = rand(b, shape) >= p
    return x * kept.astype(x.dtype) * converted(b, 1 / (1 - p) if p < 1 else 0, x.dtype), kept


def _features(x: Var) -> tuple[Dim, ...]:
    if x.ndim < 2:
        raise ShapeError("the input must have a batch and channels")
    return (*x.shape[:2], *[1] * (x.ndim - 2))


@torch_op("dropout")
def dropout(b: Builder, input: Var, p: float, train: bool) -> Var:
    return _dropped(b, input, p, input.shape)[0] if _chance(p) and train else input


@torch_op("feature_dropout")
def feature_dropout(b: Builder, input: Var, p: float, train: bool) -> Var:
    return _dropped(b, input, p, _features(input))[0] if _chance(p) and train else input


@torch_op("native_dropout")
def native_dropout(b: Builder, input: Var, p: float, train: bool | None) -> Expanded:
    if train is False or not _chance(p):
        return [input, b.ones_like(input, dtype=loco.bool_)]
    return list(_dropped(b, input, p, input.shape))


def _saturated(b: Builder, x: Var, p: float, shape: Sequence[Dim]) -> Var:
    """Dropped elements take selu's least value, and the mean and the variance are restored."""
    scale = ((1 + p * _SELU_FLOOR**2) * (1 - p)) ** -0.5 if p < 1 else 0.0
    return (b.where(rand(b, shape) >= p, x, _SELU_FLOOR) - p * _SELU_FLOOR) * scale


@torch_op("alpha_dropout")
def alpha_dropout(b: Builder, input: Var, p: float, train: bool) -> Var:
    return _saturated(b, input, p, input.shape) if _chance(p) and train else input


@torch_op("feature_alpha_dropout")
def feature_alpha_dropout(b: Builder, input: Var, p: float, train: bool) -> Var:
    return _saturated(b, input, p, _features(input)) if _chance(p) and train else input


@torch_op("rrelu")
def rrelu(
    b: Builder,
    input: Var,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    generator: None = None,
) -> Var:
    if lower > upper:
        raise ShapeError(f"no slope is from {lower} up to {upper}")
    if not training:
        return b.leaky_relu(input, (lower + upper) / 2)
    return b.where(input > 0, input, input * uniform(b, input, lower, upper))
