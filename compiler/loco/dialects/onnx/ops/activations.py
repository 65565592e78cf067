"""Activations, clipping and dropout."""

import numpy as np

from loco import (
    Array,
    Builder,
    Context,
    Declined,
    Evaluation,
    Expanded,
    Results,
    TensorType,
    Value,
    Var,
    bool_,
    float32,
    float64,
    kernels,
    op,
)
from loco.dialects.onnx.ops.base import ONNX, OnnxNode, OnnxOp, OnnxRule, choice
from loco.dialects.onnx.ops.broadcasting import broadcast_dims
from loco.dialects.onnx.ops.unary import Map, Unary
from loco.inference import Analysis
from loco.ir.interfaces import ElementwiseOp, IdentityOp


@op(ONNX)
class HardSwish(Map):
    function = "hard_swish"


@op(ONNX)
class Mish(Map):
    function = "mish"


@op(ONNX)
class Softplus(Map):
    function = "softplus"


@op(ONNX)
class Softsign(Map):
    function = "softsign"


@op(ONNX)
class Celu(Unary, ElementwiseOp):
    alpha: float = 1.0

    def expand(self, b: Builder) -> Var:
        x = b[self.x]
        wide = b.widened(x)
        return b.where(wide < 0, b.expm1(wide / self.alpha) * self.alpha, wide).astype(x.dtype)


@op(ONNX)
class Elu(Unary, ElementwiseOp):
    alpha: float = 1.0

    def expand(self, b: Builder) -> Var:
        return b.elu(b[self.x], self.alpha)


@op(ONNX)
class Gelu(Unary, ElementwiseOp):
    approximate: str = "none"

    def expand(self, b: Builder) -> Var:
        kind = choice(self.approximate, ("none", "tanh"), "approximate")
        return b.gelu(b[self.x], approximate=kind == "tanh")


@op(ONNX)
class HardSigmoid(Unary, ElementwiseOp):
    alpha: float = 0.2
    beta: float = 0.5

    def expand(self, b: Builder) -> Var:
        return b.hard_sigmoid(b[self.x], self.alpha, self.beta)


@op(ONNX)
class LeakyRelu(Unary, ElementwiseOp):
    alpha: float = 0.01

    def expand(self, b: Builder) -> Var:
        return b.leaky_relu(b[self.x], self.alpha)


@op(ONNX)
class Selu(Unary, ElementwiseOp):
    alpha: float = 1.6732631921768188
    gamma: float = 1.0507010221481323

    def expand(self, b: Builder) -> Var:
        return b.selu(b[self.x], self.alpha, self.gamma)


@op(ONNX)
class Shrink(Unary, ElementwiseOp):
    bias: float = 0.0
    lambd: float = 0.5

    def expand(self, b: Builder) -> Var:
        x = b[self.x]
        wide = b.widened(x) if x.dtype.is_float else x.astype(float64)
        above = b.where(wide > self.lambd, wide - self.bias, 0)
        return b.where(wide < -self.lambd, wide + self.bias, above).astype(x.dtype)


@op(ONNX)
class Swish(Unary, ElementwiseOp):
    alpha: float = 1.0

    def expand(self, b: Builder) -> Var:
        return b.silu(b[self.x], alpha=self.alpha)


@op(ONNX)
class ThresholdedRelu(Unary, ElementwiseOp):
    alpha: float = 1.0

    def expand(self, b: Builder) -> Var:
        x = b[self.x]
        return b.where(x > self.alpha, x, 0)


@op(ONNX)
class PRelu(OnnxOp, ElementwiseOp):
    x: Value
    slope: Value

    def expand(self, b: Builder) -> Var:
        x = b[self.x]
        return b.where(x < 0, x * b[self.slope], x)


def _holds(array: Array, test: np.ufunc) -> bool:
    """Whether a known float in the array passes the test."""
    if array.dtype.kind == "O":
        array = np.array([item for item in array.flat if isinstance(item, float)])
    return bool(test(array).any())


@op(ONNX)
class Clip(OnnxOp):
    x: Value
    min: Value | None = None
    max: Value | None = None
    min_attribute: float | None = None
    max_attribute: float | None = None

    def compute(self, run: Evaluation) -> Array:
        if self.min_attribute is not None or self.max_attribute is not None:
            raise Declined("the limits are attributes")
        result = run[self.x]
        limits = [run[limit] for limit in (self.min, self.max) if limit is not None]
        if any(_holds(limit, np.isnan) for limit in limits):
            raise Declined("runtimes differ on a limit that is not a number")
        if len(limits) < 2 and _holds(result, np.isinf):
            raise Declined("a missing limit is the largest finite number, or none at all")
        for limit, kernel in ((self.min, kernels.maximum), (self.max, kernels.minimum)):
            if limit is not None:
                result = kernel(run.reasoner, result, run[limit].reshape(()))
        return result

    def expand(self, b: Builder) -> Var:
        x = b[self.x]
        if not x.dtype.is_float:
            return b.clip(
                x, *[None if v is None else b.reshape(b[v], ()) for v in (self.min, self.max)]
            )
        largest = float(b.finfo(x.dtype).max)
        low = _float_limit(b, b[self.min], self.min_attribute, -largest)
        high = _float_limit(b, b[self.max], self.max_attribute, largest)
        if isinstance(low, float) and isinstance(high, float):
            return b.hard_tanh(x, low, high)
        return b.clip(x, low, high)


def _float_limit(
    b: Builder, limit: Var | None, attribute: float | None, default: float
) -> Var | float:
    """A limit of Clip. onnxruntime ignores one that is not a number."""
    if limit is None:
        return default if attribute is None else float(attribute)
    limit = b.reshape(limit, ())
    try:
        number = float(b.constant_of(limit))
    except Declined:
        return b.where(b.isnan(limit), default * np.inf, limit)
    return default * np.inf if np.isnan(number) else number


@op(ONNX)
class Dropout(OnnxNode, IdentityOp):
    is_random = True
    x: Value
    ratio: Value | None = None
    training_mode: Value | None = None
    opset: int = 22
    ratio_attribute: float = 0.5
    seed: int | None = None

    def is_plain(self, analysis: Analysis) -> bool:
        return self.training_mode is None or not analysis.constant(self.training_mode).any()

    def expand(self, b: Builder) -> Expanded:
        x, is_training = b[self.x], b[self.training_mode]
        if is_training is None or _is_zero(b, is_training) or _is_zero(b, b[self.ratio]):
            # Before opset 12 onnxruntime's mask marks what was dropped, not what was kept.
            dtype = bool_ if self.opset >= 10 else x.dtype
            return x, b.full_like(x, self.opset >= 12, dtype=dtype) if self.outputs > 1 else None
        given = b.asarray(self.ratio_attribute if self.ratio is None else b[self.ratio], float32)
        ratio = b.where(b.reshape(is_training, ()), b.reshape(given, ()), 0)
        kept = b.random_uniform(x.shape, dtype=float32, seed=self.seed) >= ratio
        return b.where(kept, b.widened(x) / (1 - ratio), 0).astype(x.dtype), kept


def _is_zero(b: Builder, x: Var | None) -> bool:
    array = None if x is None else b.reasoner.constant(x.value)
    return array is not None and not array.any()


class ActivationRules(OnnxRule):
    def visit_Clip(self, node: Clip, context: Context) -> Results:
        for limit in filter(None, (node.min, node.max)):
            for dim in context.tensor(limit).known_dims or ():
                context.unify(dim, 1, "a limit must be a scalar, but the sizes")
        return context.tensor(node.x).with_dtype(context.dtype(node.x, node.min, node.max))

    def visit_Dropout(self, node: Dropout, context: Context) -> Results:
        x = context.tensor(node.x)
        return x, x.with_dtype(bool_) if node.opset >= 10 else x

    def visit_PRelu(self, node: PRelu, context: Context) -> Results:
        # The spec lets only the slope grow, and onnxruntime broadcasts both ways.
        return TensorType(context.dtype(node.x, node.slope), broadcast_dims(context, node.operands))
