"""Patterns that find decomposed activations and norms, and put their composites in."""

import math

from loco.dialects import canonical as c
from loco.dialects.canonical.builder import Builder, Operand, Var
from loco.passes.matching import PatternBuilder, matches
from loco.rewrite import Pattern
from loco.symbolic import product
from loco.types import Array

_CUBIC = 0.044715


def _product(b: PatternBuilder, x: Var, y: Operand, z: Operand) -> Var:
    """Three factors, in any grouping."""
    return b.either(x * y * z, x * z * y, x * b.multiply(y, z))


def _square(b: PatternBuilder, x: Var) -> Var:
    return b.either(x * x, x**2)


def _over_root(b: PatternBuilder, x: Var, y: Var) -> Var:
    return b.either(x / b.sqrt(y), x * b.either(b.rsqrt(y), 1 / b.sqrt(y), y**-0.5))


def _is_float(x: Var) -> bool:
    return x.dtype.is_float and (x.dtype.bits or 0) >= 16


def _exact_gelu(b: PatternBuilder, x: Var) -> Var:
    return _product(b, x, 0.5, 1 + b.erf(b.either(x / math.sqrt(2), x * math.sqrt(0.5))))


def _tanh_gelu(b: PatternBuilder, x: Var) -> Var:
    slope = math.sqrt(2 / math.pi)
    cubic = b.either(b.either(x**3, x * _square(b, x)) * _CUBIC, x * _CUBIC * x * x)
    quadratic = 1 + b.either(_square(b, x) * _CUBIC, x * _CUBIC * x)
    inner = b.either((x + cubic) * slope, _product(b, x, quadratic, slope))
    return _product(b, x, 0.5, 1 + b.tanh(inner))


@matches(_exact_gelu)
def gelu(b: Builder, x: Var) -> Var:
    return b.gelu(x)


@matches(_tanh_gelu)
def approximate_gelu(b: Builder, x: Var) -> Var:
    return b.gelu(x, approximate=True)


@matches(lambda b, x, alpha: x * b.sigmoid(x * alpha), lambda b, x: x / (1 + b.exp(-x)))
def silu(b: Builder, x: Var, alpha: float | None) -> Var:
    return b.silu(x, alpha=1 if alpha is None else alpha)


def _hard_swish(b: PatternBuilder, x: Var) -> Var:
    ramp = b.either(b.clip(x + 3, 0, 6), b.hard_tanh(x + 3, 0, 6), b.like(c.ReLU6, x + 3))
    return b.either(
        x * b.hard_sigmoid(x), x * ramp / 6, x * (ramp / 6), _product(b, x, ramp, 1 / 6)
    )


@matches(_hard_swish)
def hard_swish(b: Builder, x: Var) -> Var | None:
    return b.hard_swish(x) if _is_float(x) else None


@matches(lambda b, x: x * b.tanh(b.softplus(x)))
def mish(b: Builder, x: Var) -> Var:
    return b.mish(x)


def _mean(b: PatternBuilder, x: Var) -> Var:
    return b.like(c.TensorReduce, x, func="mean", keep_dims=True)


def _first_axis(x: Var, *means: c.TensorReduce) -> int | None:
    """The axis from which on all the means are taken, counted from the end, if there is one."""
    axes = {frozenset(mean.positions(x.ndim)) for mean in means}
    count = len(min(axes))
    is_tail = count > 0 and axes == {frozenset(range(x.ndim - count, x.ndim))}
    return -count if is_tail and _is_float(x) else None


def _layer_norm(b: PatternBuilder, x: Var, epsilon: Var) -> Var:
    centred = x - _mean(b, x).named("mean")
    return _over_root(b, centred, _mean(b, _square(b, centred)).named("variance") + epsilon)


@matches(_layer_norm)
def layer_norm(
    b: Builder, x: Var, epsilon: float, mean: c.TensorReduce, variance: c.TensorReduce
) -> Var | None:
    axis = _first_axis(x, mean, variance)
    return None if axis is None else b.layer_norm(x, axis=axis, epsilon=epsilon)


def _rms_norm(b: PatternBuilder, x: Var, epsilon: Var) -> Var:
    return _over_root(b, x, _mean(b, _square(b, x)).named("mean") + epsilon)


@matches(_rms_norm)
def rms_norm(b: Builder, x: Var, epsilon: float, mean: c.TensorReduce) -> Var | None:
    axis = _first_axis(x, mean)
    return None if axis is None else b.rms_norm(x, axis=axis, epsilon=epsilon)


def _weight(b: Builder, x: Var, axis: int, weight: Var) -> Var | None:
    """The weight under the dims that a norm works on, if it has an element for each place there."""
    dims = x.shape[axis:]
    is_padded = weight.ndim <= x.ndim and product(weight.shape[: -len(dims)]) == 1
    return b.reshape(weight, dims) if is_padded and weight.shape[-len(dims) :] == dims else None


def _is_unscaled(ones: Array | None) -> bool:
    """Some formats have no norm without a scale."""
    return ones is None or bool((ones == 1).all())


@matches(lambda b, x, ones, scale: b.like(c.LayerNorm, x, ones, None).named("norm") * scale)
def layer_norm_scale(
    b: Builder, x: Var, ones: Array | None, scale: Var, norm: c.LayerNorm
) -> Var | None:
    weight = _weight(b, x, norm.axis, scale) if _is_unscaled(ones) else None
    return None if weight is None else b.layer_norm(x, weight, axis=norm.axis, epsilon=norm.epsilon)


@matches(lambda b, x, scale, bias: b.like(c.LayerNorm, x, scale, None).named("norm") + bias)
def layer_norm_bias(
    b: Builder, x: Var, scale: Var | None, bias: Var, norm: c.LayerNorm
) -> Var | None:
    weight = _weight(b, x, norm.axis, bias)
    if weight is None:
        return None
    return b.layer_norm(x, scale, weight, axis=norm.axis, epsilon=norm.epsilon)


@matches(lambda b, x, ones, scale: b.like(c.RMSNorm, x, ones).named("norm") * scale)
def rms_norm_scale(
    b: Builder, x: Var, ones: Array | None, scale: Var, norm: c.RMSNorm
) -> Var | None:
    weight = _weight(b, x, norm.axis, scale) if _is_unscaled(ones) else None
    return None if weight is None else b.rms_norm(x, weight, axis=norm.axis, epsilon=norm.epsilon)


PATTERNS: dict[type, list[Pattern]] = {
    c.Gelu: [gelu, approximate_gelu],
    c.Silu: [silu],
    c.HardSwish: [hard_swish],
    c.Mish: [mish],
    c.LayerNorm: [layer_norm, layer_norm_scale, layer_norm_bias],
    c.RMSNorm: [rms_norm, rms_norm_scale],
}
"""The patterns that make each composite."""
