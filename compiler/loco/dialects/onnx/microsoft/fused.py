"""What onnxruntime's optimiser fuses norms, activations, convolutions and products into."""

from loco import Context, Results, ShapeInferenceRule, TensorType, Value, float32, int32, op, shapes
from loco.dialects.onnx.microsoft.base import MICROSOFT
from loco.dialects.onnx.ops.base import OnnxNode, OnnxOp
from loco.dialects.onnx.ops.products import Gemm, matmul_dims
from loco.dialects.onnx.ops.unary import Unary
from loco.dialects.onnx.ops.windows import Conv, Pool, convolved, pooled
from loco.shapes import Dims


@op(MICROSOFT)
class Gelu(Unary):
    pass


@op(MICROSOFT)
class QuickGelu(Unary):
    passes_through = "alpha"


@op(MICROSOFT)
class FastGelu(Unary):
    bias: Value | None = None


@op(MICROSOFT)
class BiasGelu(Unary):
    bias: Value


@op(MICROSOFT)
class BiasSoftmax(Unary):
    passes_through = "axis is_inner_broadcast"
    bias: Value


@op(MICROSOFT)
class BiasAdd(Unary):
    bias: Value
    skip: Value


@op(MICROSOFT)
class GroupNorm(Unary):
    passes_through = "activation channels_last epsilon groups"
    gamma: Value
    beta: Value


@op(MICROSOFT)
class BiasSplitGelu(OnnxOp):
    x: Value
    bias: Value


@op(MICROSOFT)
class SkipGroupNorm(OnnxNode):
    passes_through = GroupNorm.passes_through
    x: Value
    gamma: Value
    beta: Value
    skip: Value
    bias: Value | None = None


@op(MICROSOFT, family=True)
class SkipNormalization(OnnxNode):
    passes_through = "epsilon"
    x: Value
    skip: Value
    gamma: Value


@op(MICROSOFT)
class SkipLayerNormalization(SkipNormalization):
    beta: Value | None = None
    bias: Value | None = None


@op(MICROSOFT)
class SkipSimplifiedLayerNormalization(SkipNormalization):
    bias: Value | None = None


@op(MICROSOFT, family=True)
class Embedding(OnnxNode):
    passes_through = "epsilon mask_index_type"
    input_ids: Value
    segment_ids: Value | None
    word_embedding: Value
    position_embedding: Value
    segment_embedding: Value | None
    gamma: Value
    beta: Value
    mask: Value | None


@op(MICROSOFT)
class EmbedLayerNormalization(Embedding):
    position_ids: Value | None = None


@op(MICROSOFT)
class QEmbedLayerNormalization(Embedding):
    word_embedding_scale: Value
    position_embedding_scale: Value
    segment_embedding_scale: Value | None
    gamma_scale: Value
    beta_scale: Value
    word_embedding_zero_point: Value
    position_embedding_zero_point: Value
    segment_embedding_zero_point: Value | None
    gamma_zero_point: Value
    beta_zero_point: Value


@op(MICROSOFT)
class FusedConv(Conv):
    passes_through = "activation activation_params"
    addend: Value | None = None


@op(MICROSOFT)
class NhwcConv(Conv):
    pass


@op(MICROSOFT)
class NhwcFusedConv(FusedConv):
    pass


@op(MICROSOFT)
class NhwcMaxPool(Pool):
    pass


@op(MICROSOFT)
class FusedGemm(Gemm):
    passes_through = "activation activation_alpha activation_beta activation_gamma"


@op(MICROSOFT)
class FusedMatMul(OnnxOp):
    passes_through = "alpha"
    a: Value
    b: Value
    transA: int = 0
    transB: int = 0
    transBatchA: int = 0
    transBatchB: int = 0


@op(MICROSOFT)
class GemmFastGelu(OnnxOp):
    a: Value
    b: Value
    bias: Value | None = None


def channels_first(dims: Dims | None) -> Dims | None:
    """The dims of a channels-last image, in ONNX's order."""
    return dims and (dims[0], *dims[1:][-1:], *dims[1:-1])


def channels_last(dims: Dims) -> Dims:
    """The inverse of `channels_first`."""
    return dims[0], *dims[2:], dims[1]


def _transposed(dims: Dims, batch: int, matrix: int) -> Dims:
    if batch:
        dims = (*dims[1:-1], *dims[:1], *dims[1:][-1:])
    return shapes.swap_last_axes(dims, matrix)


class FusedRules(ShapeInferenceRule, dialect=MICROSOFT):
    def visit_BiasSplitGelu(self, node: BiasSplitGelu, context: Context) -> Results:
        batch, steps, width = context.dims(node.x, rank=3)
        return context.tensor(node.x).with_dims(
            (batch, steps, shapes.divide_evenly(context, width, 2))
        )

    def visit_SkipGroupNorm(self, node: SkipGroupNorm, context: Context) -> Results:
        return [context.tensor(node.x)] * 2

    def visit_SkipNormalization(self, node: SkipNormalization, context: Context) -> Results:
        x, statistics = context.tensor(node.x), None
        if x.known_dims is not None:
            statistics = shapes.with_dim(x.dims, -1, 1)
            context.unify(
                x.dims[-1],
                context.dims(node.gamma, rank=1)[0],
                "the hidden sizes of data and gamma",
            )
        return x, TensorType(float32, statistics), TensorType(float32, statistics), x

    def visit_Embedding(self, node: Embedding, context: Context) -> Results:
        ids = context.dims(node.input_ids, rank=2)
        for other in filter(None, (node.segment_ids, node.mask)):
            ids = shapes.same(
                context, ids, context.dims(other, rank=2), "the ids and their mask or segments"
            )
        positions, width = context.dims(node.position_embedding, rank=2)
        if getattr(node, "position_ids", None) is None:
            context.require_of(
                ids[1] <= positions, ids[1], positions, "the sequence outgrows the position table"
            )
        dtype = (
            float32
            if isinstance(node, QEmbedLayerNormalization)
            else context.dtype(node.word_embedding)
        )
        output = TensorType(dtype, (*ids, width))
        return output, TensorType(int32, ids[:1]), output

    def visit_NhwcConv(self, node: Conv, context: Context) -> Results:
        x, w = context.tensor(node.x), context.tensor(node.w).known_dims
        # The fused op keeps its weights as Conv does.
        w = w if isinstance(node, NhwcFusedConv) else channels_first(w)
        return x.with_dims(
            channels_last(convolved(context, node, channels_first(x.known_dims), w, node.bias))
        )

    visit_NhwcFusedConv = visit_NhwcConv

    def visit_NhwcMaxPool(self, node: NhwcMaxPool, context: Context) -> Results:
        x = context.tensor(node.x)
        return x.with_dims(channels_last(pooled(context, node, channels_first(x.known_dims))))

    def visit_FusedMatMul(self, node: FusedMatMul, context: Context) -> Results:
        a, b = context.tensor(node.a), context.tensor(node.b)
        if a.known_dims is None or b.known_dims is None:
            return a.with_dims(None)
        left = _transposed(a.dims, node.transBatchA, node.transA)
        return a.with_dims(
            shapes.matmul(context, left, _transposed(b.dims, node.transBatchB, node.transB))
        )

    def visit_GemmFastGelu(self, node: GemmFastGelu, context: Context) -> Results:
        return TensorType(context.dtype(node.a, node.b), matmul_dims(context, node.a, node.b))
