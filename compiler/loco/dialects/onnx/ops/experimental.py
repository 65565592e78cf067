"""Ops that ONNX withdrew from its default domain, and that onnxruntime runs before opset 10."""

from loco import Builder, Context, Declined, Results, ShapeError, Value, Var, op, shapes
from loco.dialects.onnx.ops.base import ONNX, Floats, Ints, OnnxOp, OnnxRule
from loco.dialects.onnx.ops.indexing import Slice
from loco.dialects.onnx.ops.unary import Unary
from loco.ir.interfaces import ElementwiseOp

WITHDRAWN_IN = 10


class Experimental:
    """Marks an op whose name is free for other uses from opset `WITHDRAWN_IN` on."""

    __slots__ = ()


@op(ONNX)
class Affine(Experimental, Unary, ElementwiseOp):
    alpha: float = 1.0
    beta: float = 0.0

    def expand(self, b: Builder) -> Var:
        return b[self.x] * self.alpha + self.beta


@op(ONNX)
class ImageScaler(Experimental, OnnxOp):
    x: Value
    bias: Floats = ()
    scale: float = 1.0

    def expand(self, b: Builder) -> Var:
        x = b[self.x]
        if x.ndim != 4:
            raise Declined("onnxruntime reads only some of the elements")
        y = x * self.scale
        return y + b.asarray(self.bias, x.dtype)[:, None, None] if self.bias else y


@op(ONNX)
class ParametricSoftplus(Experimental, Unary, ElementwiseOp):
    alpha: float | None = None
    beta: float | None = None

    def expand(self, b: Builder) -> Var:
        alpha, beta = _required(self.alpha, self.beta)
        return alpha * b.softplus(beta * b[self.x])


@op(ONNX)
class Scale(Experimental, Unary, ElementwiseOp):
    scale: float = 1.0

    def expand(self, b: Builder) -> Var:
        return b[self.x] * self.scale


@op(ONNX)
class ScaledTanh(Experimental, Unary, ElementwiseOp):
    alpha: float | None = None
    beta: float | None = None

    def expand(self, b: Builder) -> Var:
        alpha, beta = _required(self.alpha, self.beta)
        return alpha * b.tanh(beta * b[self.x])


@op(ONNX)
class DynamicSlice(Experimental, Slice):
    pass


@op(ONNX)
class Crop(Experimental, OnnxOp):
    """`border` is left, top, right and bottom. `scale` is the result's height and width."""

    x: Value
    border: Ints = ()
    scale: Ints = ()

    def expand(self, b: Builder) -> Var:
        left, top = self.border[:2]
        height, width = b.results_of(self)[0].dims[2:]
        return b[self.x][:, :, top : top + height, left : left + width]


def _required(alpha: float | None, beta: float | None) -> tuple[float, float]:
    if alpha is None or beta is None:
        raise Declined("alpha and beta have no defaults")
    return alpha, beta


class ExperimentalRules(OnnxRule):
    def visit_ImageScaler(self, node: ImageScaler, context: Context) -> Results:
        x = context.tensor(node.x)
        return x.with_dims(x.dims[:4])  # onnxruntime drops any further axes

    def visit_Crop(self, node: Crop, context: Context) -> Results:
        batch, channels, height, width = context.dims(node.x, rank=4)
        left, top, right, bottom = shapes.per_axis(node.border, 4, "border")
        if len(node.scale) == 1:
            raise ShapeError("scale needs a height and a width")
        sizes = node.scale[:2] or (height - top - bottom, width - left - right)
        shapes.non_negative(context, sizes, "a cropped axis")
        return context.tensor(node.x).with_dims((batch, channels, *sizes))
