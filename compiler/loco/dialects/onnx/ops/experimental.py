"""Ops that ONNX withdrew from its default domain, and that onnxruntime runs before opset 10."""

from loco import Context, Results, ShapeError, Value, op, shapes
from loco.dialects.onnx.ops.base import ONNX, Ints, OnnxOp, OnnxRule
from loco.dialects.onnx.ops.indexing import Slice
from loco.dialects.onnx.ops.unary import Unary

WITHDRAWN_IN = 10


class Experimental:
    """Marks an op whose name is free for other uses from opset `WITHDRAWN_IN` on."""

    __slots__ = ()


@op(ONNX)
class Affine(Experimental, Unary):
    passes_through = "alpha beta"


@op(ONNX)
class ImageScaler(Experimental, Unary):
    passes_through = "bias scale"


@op(ONNX)
class ParametricSoftplus(Experimental, Unary):
    passes_through = "alpha beta"


@op(ONNX)
class Scale(Experimental, Unary):
    passes_through = "scale"


@op(ONNX)
class ScaledTanh(Experimental, Unary):
    passes_through = "alpha beta"


@op(ONNX)
class DynamicSlice(Experimental, Slice):
    pass


@op(ONNX)
class Crop(Experimental, OnnxOp):
    """`border` is left, top, right and bottom. `scale` is the result's height and width."""

    x: Value
    border: Ints = ()
    scale: Ints = ()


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
