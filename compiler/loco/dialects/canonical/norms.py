"""Normalisation. All are composites, which work on narrow floats in float32."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from loco import shapes
from loco.dialects.canonical.base import CANONICAL, FLOAT, FamilyRule, dtype_of, in_domain
from loco.dialects.canonical.formulas import FloatFormula
from loco.errors import ShapeError
from loco.inference import Context, Results
from loco.ir import Value, op
from loco.ir.interfaces import NormalizingOp
from loco.symbolic import product
from loco.types import TensorType

if TYPE_CHECKING:
    from loco.dialects.canonical.builder import Builder, Var


@op(CANONICAL, family=True)
class Norm(FloatFormula):
    """The result has the type of `input`. The other operands may be floats of any width."""


@op(CANONICAL)
class LayerNorm(Norm, NormalizingOp):
    """Mean 0 and variance 1 over the axes from `axis` on. `scale` and `bias` broadcast."""

    scale: Value | None = None
    bias: Value | None = None
    axis: int = -1
    epsilon: float = 1e-5

    def formula(self, b: Builder, x: Var) -> Var:
        normal = _standardized(b, x, axes_from(self.axis, x.ndim), self.epsilon)
        return _affine(normal, b[self.scale], b[self.bias])


@op(CANONICAL)
class RMSNorm(Norm, NormalizingOp):
    """A root mean square of 1 over the axes from `axis` on. `scale` broadcasts."""

    scale: Value | None = None
    axis: int = -1
    epsilon: float = 1e-5

    def formula(self, b: Builder, x: Var) -> Var:
        normal = x * inverse_rms(b, x, axes_from(self.axis, x.ndim), self.epsilon)
        return _affine(normal, b[self.scale], None)


@op(CANONICAL)
class GroupNorm(Norm, NormalizingOp):
    """Mean 0 and variance 1 in each group of channels (axis 1) of each sample.

    With None for `groups` each channel is a group. `scale` and `bias` have an element per channel.
    """

    scale: Value | None = None
    bias: Value | None = None
    groups: int | None = None
    epsilon: float = 1e-5

    def formula(self, b: Builder, x: Var) -> Var:
        if self.groups is None:
            normal = _standardized(b, x, range(2, x.ndim), self.epsilon)
        else:
            batch, channels, *sizes = x.shape
            width = shapes.divide_evenly(b.reasoner, channels, self.groups, "the channel count")
            grouped = b.reshape(x, (batch, self.groups, width * product(sizes)))
            normal = b.reshape(_standardized(b, grouped, [2], self.epsilon), x.shape)
        scale, bias = (
            None if vector is None else _along(b, b[vector], 1, x.ndim)
            for vector in (self.scale, self.bias)
        )
        return _affine(normal, scale, bias)


@op(CANONICAL)
class BatchNorm(Norm):
    """Normalises by given statistics. Each further operand is a vector along `axis`."""

    mean: Value
    variance: Value
    scale: Value | None = None
    bias: Value | None = None
    axis: int = 1
    epsilon: float = 1e-5

    def formula(self, b: Builder, x: Var) -> Var:
        mean, variance = (b[vector].astype(x.dtype) for vector in (self.mean, self.variance))
        factor = _affine(b.rsqrt(variance + self.epsilon), b[self.scale], None)
        offset = _affine(-mean, factor, b[self.bias])
        return x * _along(b, factor, self.axis, x.ndim) + _along(b, offset, self.axis, x.ndim)


@op(CANONICAL)
class LocalResponseNorm(Norm):
    """`x / (bias + alpha * m) ** beta`, where `m` is the mean square of `size` neighbours.

    They lie along `axis`, with zeros past its ends. An even window reaches further forwards.
    """

    size: int
    alpha: float = 1e-4
    beta: float = 0.75
    bias: float = 1.0
    axis: int = 1

    def formula(self, b: Builder, x: Var) -> Var:
        axis, widths = self.axis, [(0, 0)] * x.ndim
        widths[axis] = (self.size - 1) // 2, self.size // 2
        squares = b.pad(x * x, widths)
        first, *others = (
            b.slice_along(squares, axis, start, start + x.shape[axis]) for start in range(self.size)
        )
        return x / (sum(others, first) * (self.alpha / self.size) + self.bias) ** self.beta


def axes_from(axis: int, rank: int) -> range:
    """An axis and all that follow it."""
    return range(shapes.normalize_axis(axis, rank), rank)


def inverse_rms(b: Builder, x: Var, axes: Sequence[int], epsilon: float) -> Var:
    """`1 / sqrt(mean(x * x) + epsilon)` over axes, which stay with size 1."""
    return b.rsqrt(b.mean(x * x, axis=axes, keepdims=True) + epsilon)


def _standardized(b: Builder, x: Var, axes: Sequence[int], epsilon: float) -> Var:
    centred = x - b.mean(x, axis=axes, keepdims=True)
    return centred * inverse_rms(b, centred, axes, epsilon)


def _affine(x: Var, scale: Var | None, bias: Var | None) -> Var:
    x = x if scale is None else x * scale.astype(x.dtype)
    return x if bias is None else x + bias.astype(x.dtype)


def _along(b: Builder, vector: Var, axis: int, rank: int) -> Var:
    return b.expand_dims(vector, range(1, len(axes_from(axis, rank))))


def _source(node: Norm, context: Context, axis: int) -> TensorType:
    for operand in node.operands:
        dtype_of(context, FLOAT, operand)
        in_domain(context, operand)
    source = context.tensor(node.input)
    shapes.normalize_axis(axis, source.rank)
    return source


def _per_channel(node: Norm, context: Context, axis: int) -> TensorType:
    source = _source(node, context, axis)
    for vector in node.operands[1:]:
        [length] = context.dims(vector, rank=1)
        context.unify(source.dims[axis], length, f"the channels and {vector.label}")
    return source


class NormsRules(FamilyRule):
    def visit_LayerNorm(self, node: LayerNorm | RMSNorm, context: Context) -> Results:
        source = _source(node, context, node.axis)
        for operand in node.operands[1:]:
            if (dims := context.tensor(operand).known_dims) is not None:
                shapes.broadcast_to(context, dims, source.dims)
        return source

    visit_RMSNorm = visit_LayerNorm

    def visit_GroupNorm(self, node: GroupNorm, context: Context) -> Results:
        source = _per_channel(node, context, 1)
        if node.groups is not None:
            shapes.divide_evenly(context, source.dims[1], node.groups, "the channel count")
        return source

    def visit_BatchNorm(self, node: BatchNorm, context: Context) -> Results:
        return _per_channel(node, context, node.axis)

    def visit_LocalResponseNorm(self, node: LocalResponseNorm, context: Context) -> Results:
        if node.size < 1:
            raise ShapeError(f"size must be positive, not {node.size}")
        return _source(node, context, node.axis)
