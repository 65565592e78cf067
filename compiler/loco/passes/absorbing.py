"""Patterns that fold batch norms, scales, biases and pads into convolutions, products and norms."""

from collections.abc import Callable
from typing import Any

import numpy as np

from loco.dialects import canonical as c
from loco.dialects.canonical.builder import Builder, Var
from loco.dialects.canonical.convolution import Filtering
from loco.errors import Declined
from loco.ir import Node, Op
from loco.passes.matching import Form, PatternBuilder, matches
from loco.rewrite import Pattern
from loco.types import Array

_Layer = Callable[[PatternBuilder, Var, Var, Var], Var]
_CHANNELS_FIRST = (Filtering, c.GroupNorm)  # and their biases are operands


def _convolution(b: PatternBuilder, x: Var, weights: Var, bias: Var) -> Var:
    return b.either(*[b.like(op, x, weights, bias) for op in _CHANNELS_FIRST]).named("layer")


def _product(b: PatternBuilder, x: Var, weights: Var, bias: Var) -> Var:
    return b.like(c.BatchMatMul, x, weights).named("layer") + bias


def _followed_by(layer: _Layer, *ops: type[Node]) -> Form:
    """A layer, and then a step of one of `ops` whose other operands are constants."""

    def form(
        b: PatternBuilder,
        x: Var,
        weights: Var,
        bias: Var,
        first: Var,
        second: Var,
        third: Var,
        last: Var,
    ) -> Var:
        y, constants = layer(b, x, weights, bias), (first, second, third, last)
        steps = [b.like(op, y, *constants[: 4 if op is c.BatchNorm else 1]) for op in ops]
        return b.either(b.either(*steps).named("step")).named("result")

    return form


def _channel_axis(layer: Node, result: Var) -> int:
    if not result.dtype.is_float or (result.dtype.bits or 0) < 16:
        raise Declined("integers and narrow floats would round otherwise")
    return 1 if isinstance(layer, _CHANNELS_FIRST) else result.ndim - 1


def _per_channel(constant: Array, result: Var, axis: int) -> Array:
    """A constant that broadcasts to `result`, as a vector along one axis. It may decline."""
    dims, count = (1,) * (result.ndim - constant.ndim) + constant.shape, result.shape[axis]
    if dims[axis] != constant.size or constant.size not in (1, count) or not isinstance(count, int):
        raise Declined("the constant does not lie along the channels")
    return np.broadcast_to(constant.ravel().astype(np.float64), (count,))


def _old_bias(bias: Array | None, layer: Node, result: Var, axis: int) -> Array | int:
    if bias is None:
        return 0
    return (
        bias.astype(np.float64)
        if isinstance(layer, _CHANNELS_FIRST)
        else _per_channel(bias, result, axis)
    )


def _rebuilt(b: Builder, layer: Node, result: Var, x: Var, weights: Any, bias: Array | None) -> Var:
    """The layer with other constants. Declines where those overflow, or broadcast the result."""
    with np.errstate(all="ignore"):
        given = [
            w if isinstance(w, Var | None) else w.astype(x.dtype.numpy) for w in (weights, bias)
        ]
    if not all(np.isfinite(array).all() for array in given if isinstance(array, np.ndarray)):
        raise Declined("the folded weights are not finite")
    weights, shift = (None if array is None else b.asarray(array) for array in given)
    if isinstance(layer, _CHANNELS_FIRST):
        new = b.call(type(layer), x, weights, shift, **_attributes(layer))
    else:
        new = x @ weights if shift is None else x @ weights + shift
    if new.shape != result.shape:
        raise Declined("a constant broadcasts the result")
    return new


def _attributes(node: Node) -> dict[str, Any]:
    return {name: getattr(node, name) for name in node.schema.attribute_names}


_SHIFTS, _SCALINGS = (c.EltwiseAdd, c.EltwiseSub), (c.BatchNorm, c.EltwiseMul, c.EltwiseDiv)


@matches(_followed_by(_convolution, *_SHIFTS), _followed_by(_product, *_SHIFTS))
def absorb_bias(
    b: Builder,
    x: Var,
    weights: Var,
    bias: Array | None,
    first: Array,
    layer: Node,
    step: Node,
    result: Var,
) -> Var | None:
    if bias is None and not isinstance(layer, _CHANNELS_FIRST):
        return None  # that is the product's bias already
    axis = _channel_axis(layer, result)
    shift = _per_channel(first, result, axis) * (1 if isinstance(step, c.EltwiseAdd) else -1)
    return _rebuilt(b, layer, result, x, weights, _old_bias(bias, layer, result, axis) + shift)


@matches(_followed_by(_convolution, *_SCALINGS), _followed_by(_product, *_SCALINGS))
def absorb_scale(
    b: Builder,
    x: Var,
    weights: Array,
    bias: Array | None,
    first: Array,
    second: Array | None,
    third: Array | None,
    last: Array | None,
    layer: Node,
    step: Node,
    result: Var,
) -> Var | None:
    axis = _channel_axis(layer, result)
    shift = old = _old_bias(bias, layer, result, axis)
    with np.errstate(all="ignore"):
        if isinstance(step, c.BatchNorm):
            if second is None or step.axis % result.ndim != axis:
                return None
            factor = (1 if third is None else third) / np.sqrt(second.astype(float) + step.epsilon)
            shift = (old - first.astype(float)) * factor + (0 if last is None else last)
        else:
            factor = _per_channel(first, result, axis) ** (
                -1 if isinstance(step, c.EltwiseDiv) else 1
            )
            shift = old * factor
        scaled = _scaled(weights, factor, layer)
    is_biased = bias is not None or isinstance(step, c.BatchNorm)
    return _rebuilt(b, layer, result, x, scaled, shift if is_biased else None)


def _scaled(weights: Array, factor: Array, layer: Node) -> Array:
    """The weights, with those of each channel of the result multiplied."""
    if isinstance(layer, c.GroupNorm):
        return np.multiply(weights, factor)
    if isinstance(layer, c.ConvTranspose):
        grouped = weights.reshape(layer.groups, len(weights) // layer.groups, weights.shape[1], -1)
        return np.reshape(grouped * factor.reshape(layer.groups, 1, -1, 1), weights.shape)
    is_convolution = isinstance(layer, c.Conv)
    if weights.ndim < 2 or weights.shape[0 if is_convolution else -1] != len(factor):
        raise Declined("the channels do not come from the weights")
    scaled: Array = weights * (
        factor.reshape(-1, *[1] * (weights.ndim - 1)) if is_convolution else factor
    )
    return scaled


def _activated(b: PatternBuilder, x: Var, factor: Var, weights: Var, bias: Var) -> Var:
    step = b.either(b.either(x * factor, x / factor).named("step"))
    kink = b.either(b.like(c.ReLU, step), b.like(c.LeakyRelu, step)).named("kink")
    return b.like(Filtering, kink, weights, bias).named("layer")


@matches(_activated)
def absorb_earlier_factor(
    b: Builder,
    x: Var,
    factor: float,
    weights: Array,
    bias: Var | None,
    step: Node,
    kink: Op,
    layer: Filtering,
) -> Var | None:
    """A positive factor passes through a rectifier. Half floats may need it where it is."""
    if x.dtype.name not in ("float32", "float64") or not 2**-10 <= factor <= 2**10:
        return None
    scaled = weights * (1 / factor if isinstance(step, c.EltwiseDiv) else factor)
    rectified = b.call(type(kink), x, **_attributes(kink))
    return b.call(type(layer), rectified, b.asarray(scaled), bias, **_attributes(layer))


def _padded(b: PatternBuilder, x: Var, before: Var, after: Var, filler: Var, *rest: Var) -> Var:
    return b.like(c.Conv, b.like(c.Pad, x, before, after, filler, mode="constant"), *rest).named(
        "layer"
    )


@matches(
    lambda b, x, before, after, filler, weights, bias: _padded(
        b, x, before, after, filler, weights, bias
    )
)
def absorb_pad(
    b: Builder,
    x: Var,
    before: Array,
    after: Array,
    filler: float | None,
    weights: Var,
    bias: Var | None,
    layer: c.Conv,
) -> Var | None:
    amounts = np.stack([before, after], axis=1)
    if filler or layer.is_same or amounts[:2].any() or amounts.min() < 0:
        return None
    if not all(b.proves(dim >= 1) for dim in x.shape[2:]):
        return None  # runtimes convolve the padding of nothing, but not nothing
    total = amounts[2:] + (0 if isinstance(layer.pad, str) else np.array(layer.pad))
    options = _attributes(layer) | {"pad": tuple(map(tuple, total.tolist()))}
    return b.call(c.Conv, x, weights, bias, **options)


PATTERNS: list[Pattern] = [absorb_bias, absorb_scale, absorb_earlier_factor, absorb_pad]
