"""Activation functions. All are composites, which work on narrow floats in float32."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from loco import shapes
from loco.dialects.canonical.base import CANONICAL, FLOAT, FamilyRule, dims_of, dtype_of, unblocked
from loco.dialects.canonical.formulas import FloatFormula
from loco.dialects.canonical.labels import AsLayout
from loco.inference import Context, Results
from loco.ir import Op, Value, op
from loco.ir.interfaces import ElementwiseOp, NormalizingOp

if TYPE_CHECKING:
    from loco.dialects.canonical.builder import Builder, Var

SELU_ALPHA = 1.6732632423543772
SELU_GAMMA = 1.0507009873554805
_GELU_CUBIC = 0.044715


@op(CANONICAL, family=True)
class Activation(FloatFormula, ElementwiseOp):
    """Maps each float, and keeps the dtype, domain and layout."""

    @property
    def keeps_zero(self) -> bool:
        """Whether 0 maps to 0, so that the padding of a blocked layout stays as it must be."""
        return True

    def expand(self, b: Builder) -> Var:
        x = b[self.input]
        if x.tensor.layout is None or not x.tensor.layout.is_blocked:
            return super().expand(b)
        cells = b.call(AsLayout, x)
        return b.call(AsLayout, self.formula(b, b.widened(cells)).astype(x.dtype), x.tensor.layout)


@op(CANONICAL)
class Gelu(Activation):
    """`x` times the normal distribution function of `x`, which `approximate` takes from tanh."""

    approximate: bool = False

    def formula(self, b: Builder, x: Var) -> Var:
        if self.approximate:
            odd = b.tanh(x * (1 + _GELU_CUBIC * (x * x)) * math.sqrt(2 / math.pi))
        else:
            odd = b.erf(x * math.sqrt(0.5))
        return x * 0.5 * (1 + odd)


@op(CANONICAL)
class Silu(Activation):
    """`x * sigmoid(alpha * x)`, also called swish."""

    alpha: float = 1.0

    def formula(self, b: Builder, x: Var) -> Var:
        return x * b.sigmoid(x if self.alpha == 1 else x * self.alpha)


@op(CANONICAL)
class LeakyRelu(Activation):
    """`alpha * x` below 0, and `x` elsewhere."""

    alpha: float = 0.01

    def formula(self, b: Builder, x: Var) -> Var:
        return b.where(x < 0, x * self.alpha, x)


@op(CANONICAL)
class Elu(Activation):
    """`alpha * (exp(x) - 1)` below 0, and `x` elsewhere."""

    alpha: float = 1.0

    def formula(self, b: Builder, x: Var) -> Var:
        return b.where(x < 0, b.expm1(x) * self.alpha, x)


@op(CANONICAL)
class Selu(Activation):
    """`gamma * elu(x, alpha)`."""

    alpha: float = SELU_ALPHA
    gamma: float = SELU_GAMMA

    def formula(self, b: Builder, x: Var) -> Var:
        return b.elu(x, alpha=self.alpha) * self.gamma


@op(CANONICAL)
class Softplus(Activation):
    """`log(1 + exp(x))`, without overflow."""

    keeps_zero = False

    def formula(self, b: Builder, x: Var) -> Var:
        return b.relu(x) + b.log1p(b.exp(-abs(x)))


@op(CANONICAL)
class Mish(Activation):
    """`x * tanh(softplus(x))`."""

    def formula(self, b: Builder, x: Var) -> Var:
        return x * b.tanh(b.softplus(x))


@op(CANONICAL)
class HardTanh(Activation):
    """`x`, moved between two fixed limits. If they cross, `max` wins."""

    min: float = -1.0
    max: float = 1.0

    @property
    def keeps_zero(self) -> bool:
        return self.min <= 0 <= self.max

    def formula(self, b: Builder, x: Var) -> Var:
        return b.clip(x, self.min, self.max)


@op(CANONICAL)
class HardSigmoid(Activation):
    """`alpha * x + beta`, moved between 0 and 1."""

    alpha: float = 1 / 6
    beta: float = 0.5

    @property
    def keeps_zero(self) -> bool:
        return self.beta <= 0

    def formula(self, b: Builder, x: Var) -> Var:
        return b.hard_tanh(x * self.alpha + self.beta, min=0, max=1)


@op(CANONICAL)
class HardSwish(Activation):
    """`x * clip(x / 6 + 1 / 2, 0, 1)`."""

    def formula(self, b: Builder, x: Var) -> Var:
        return x * b.hard_sigmoid(x)


@op(CANONICAL)
class LogSoftmax(Op, NormalizingOp):
    """The logarithm of the softmax along `axis`, without underflow."""

    input: Value
    axis: int = -1

    def expand(self, b: Builder) -> Var:
        x = b.widened(b[self.input])
        shifted = x - b.max(x, axis=self.axis, keepdims=True)
        total = b.sum(b.exp(shifted), axis=self.axis, keepdims=True)
        return (shifted - b.log(total)).astype(b[self.input].dtype)


class ActivationsRules(FamilyRule):
    def visit_Activation(self, node: Activation, context: Context) -> Results:
        dtype_of(context, FLOAT, node.input)
        return context.tensor(node.input) if node.keeps_zero else unblocked(context, node.input)

    def visit_LogSoftmax(self, node: LogSoftmax, context: Context) -> Results:
        dtype_of(context, FLOAT, node.input)
        shapes.normalize_axis(node.axis, len(dims_of(context, node.input)))
        return context.tensor(node.input)
