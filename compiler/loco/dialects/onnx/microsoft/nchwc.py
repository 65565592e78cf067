"""The ops with which onnxruntime's optimiser works on blocks of channels.

Their tensors have the dims (batch, channels, height, width), with the channels rounded up to whole
blocks. The size of a block depends on the processor, so these ops have rules and no meaning.
"""

from loco import Context, Dialect, Results, ShapeInferenceRule, Value, op, shapes
from loco.dialects.onnx.ops.base import Floats, Ints, OnnxOp
from loco.dialects.onnx.ops.pools import GlobalPool, Pool, pooled
from loco.dialects.onnx.ops.windows import Convolution, convolved

NCHWC = Dialect("com.microsoft.nchwc")
_LARGEST_BLOCK = 16


@op(NCHWC)
class ReorderInput(OnnxOp):
    x: Value
    channels_last: int = 0


@op(NCHWC)
class ReorderOutput(OnnxOp):
    x: Value
    channels: int = 0
    channels_last: int = 0


@op(NCHWC)
class Conv(Convolution):
    x: Value
    w: Value
    bias: Value | None = None
    addend: Value | None = None
    activation: str | None = None
    activation_params: Floats | None = None


@op(NCHWC)
class MaxPool(Pool):
    storage_order: int = 0


@op(NCHWC)
class AveragePool(Pool):
    count_include_pad: int = 0


@op(NCHWC)
class GlobalMaxPool(GlobalPool):
    pass


@op(NCHWC)
class GlobalAveragePool(GlobalPool):
    pass


@op(NCHWC)
class Upsample(OnnxOp):
    x: Value
    scales: Ints = ()
    coordinate_transformation_mode: str = "asymmetric"
    mode: str = "nearest"


class NchwcShapeInferenceRule(ShapeInferenceRule, dialect=NCHWC):
    """The rules for `com.microsoft.nchwc` ops."""

    def visit_ReorderInput(self, node: ReorderInput, context: Context) -> Results:
        batch, *rest = context.dims(node.x, 4)
        channels = rest.pop(-1 if node.channels_last else 0)
        is_whole = isinstance(channels, int) and channels % _LARGEST_BLOCK == 0
        padded = channels if is_whole else context.fresh(0, channels + _LARGEST_BLOCK - 1)
        return context.tensor(node.x).with_dims((batch, padded, *rest))

    def visit_ReorderOutput(self, node: ReorderOutput, context: Context) -> Results:
        batch, _, *lengths = context.dims(node.x, 4)
        rest = (*lengths, node.channels) if node.channels_last else (node.channels, *lengths)
        return context.tensor(node.x).with_dims((batch, *rest))

    def visit_Conv(self, node: Conv, context: Context) -> Results:
        x, w = context.dims(node.x, 4), context.dims(node.w, 4)
        return context.tensor(node.x).with_dims(convolved(context, node, x, w, node.bias))

    def visit_MaxPool(self, node: Pool, context: Context) -> Results:
        return context.tensor(node.x).with_dims(pooled(context, node, context.dims(node.x, 4)))

    def visit_GlobalMaxPool(self, node: GlobalPool, context: Context) -> Results:
        return context.tensor(node.x).with_dims((*context.dims(node.x, 4)[:2], 1, 1))

    visit_AveragePool, visit_GlobalAveragePool = visit_MaxPool, visit_GlobalMaxPool

    def visit_Upsample(self, node: Upsample, context: Context) -> Results:
        dims, scales = context.dims(node.x, 4), shapes.per_axis(node.scales, 4, "scales")
        return context.tensor(node.x).with_dims(shapes.tile(context, dims, scales))


NCHWC.provide(ShapeInferenceRule, NchwcShapeInferenceRule())
