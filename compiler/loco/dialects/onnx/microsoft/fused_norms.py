"""What onnxruntime's optimiser fuses norms into."""

from collections.abc import Callable

from loco import (
    Builder,
    Context,
    Expanded,
    Results,
    ShapeError,
    ShapeInferenceRule,
    TensorType,
    Value,
    Var,
    float32,
    int32,
    op,
    shapes,
)
from loco.dialects.onnx.microsoft.base import MICROSOFT
from loco.dialects.onnx.ops.base import OnnxNode
from loco.dialects.onnx.ops.normalization import row_statistics
from loco.dialects.onnx.ops.unary import Unary


@op(MICROSOFT)
class GroupNorm(Unary):
    gamma: Value
    beta: Value
    activation: int | None = None
    channels_last: int = 1
    epsilon: float = 1e-5
    groups: int | None = None

    def expand(self, b: Builder) -> Var:
        return _group_normalized(b, self, b[self.x])


@op(MICROSOFT)
class SkipGroupNorm(OnnxNode):
    x: Value
    gamma: Value
    beta: Value
    skip: Value
    bias: Value | None = None
    activation: int | None = None
    channels_last: int = 1
    epsilon: float = 1e-5
    groups: int | None = None

    def expand(self, b: Builder) -> Expanded:
        x, skip = b[self.x], b[self.skip]
        spatial = (-3, -2) if self.channels_last else (-2, -1)
        total = x + (b.expand_dims(skip, spatial) if skip.ndim == 2 else skip)
        if self.bias is not None:
            total = total + b.expand_dims(b[self.bias], spatial)
        return _group_normalized(b, self, total), total


def _group_normalized(b: Builder, node: GroupNorm | SkipGroupNorm, x: Var) -> Var:
    if node.groups is None:
        raise ShapeError("groups must be given")
    axis, weights = -1 if node.channels_last else 1, (b[node.gamma], b[node.beta])
    y = b.group_norm(b.moveaxis(x, axis, 1), *weights, groups=node.groups, epsilon=node.epsilon)
    return b.moveaxis(b.silu(y) if node.activation else y, 1, axis)


@op(MICROSOFT, family=True)
class SkipNormalization(OnnxNode):
    x: Value
    skip: Value
    gamma: Value


@op(MICROSOFT)
class SkipLayerNormalization(SkipNormalization):
    beta: Value | None = None
    bias: Value | None = None
    epsilon: float = 1e-12

    def expand(self, b: Builder) -> Expanded:
        total = _sum(b, self)
        y = b.layer_norm(total, b[self.gamma], b[self.beta], epsilon=self.epsilon)
        return [y, *_statistics(b, self, total), total]


@op(MICROSOFT)
class SkipSimplifiedLayerNormalization(SkipNormalization):
    bias: Value | None = None
    epsilon: float = 1e-12

    def expand(self, b: Builder) -> Expanded:
        total = _sum(b, self)
        y = b.rms_norm(total, b[self.gamma], epsilon=self.epsilon)
        return [y, *_statistics(b, self, total), total]


def _sum(b: Builder, node: SkipLayerNormalization | SkipSimplifiedLayerNormalization) -> Var:
    x = b[node.x]
    total = b.reshape(x + b[node.skip], x.shape)
    return total if node.bias is None else total + b[node.bias]


def _statistics(
    b: Builder, node: SkipLayerNormalization | SkipSimplifiedLayerNormalization, total: Var
) -> list[Var | None]:
    if node.outputs < 2:
        return [None, None]
    centre = isinstance(node, SkipLayerNormalization)
    return [v.astype(float32) for v in row_statistics(b, total, -1, node.epsilon, centre=centre)]


@op(MICROSOFT, family=True)
class Embedding(OnnxNode):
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
    epsilon: float = 1e-12
    mask_index_type: int | None = None

    def expand(self, b: Builder) -> Expanded:
        return _embedded(b, self, lambda name: b[getattr(self, name)], b[self.position_ids])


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
    epsilon: float = 1e-12

    def expand(self, b: Builder) -> Expanded:
        def weights(name: str) -> Var:
            parts: list[Value] = [getattr(self, name + x) for x in ("", "_scale", "_zero_point")]
            stored, scale, zero = (b[part] for part in parts)
            return (stored.astype(float32) - zero.astype(float32)) * scale

        return _embedded(b, self, weights, None)


def _embedded(
    b: Builder,
    node: EmbedLayerNormalization | QEmbedLayerNormalization,
    weights: Callable[[str], Var],
    positions: Var | None,
) -> Expanded:
    """The normalised sum of the embeddings, the length of each mask, and the plain sum."""
    ids = b[node.input_ids]
    positions = b.arange(ids.shape[1]) if positions is None else positions
    total = b.take(weights("word_embedding"), ids, axis=0)
    total = total + b.take(weights("position_embedding"), positions, axis=0)
    if node.segment_ids is not None and node.segment_embedding is not None:
        total = total + b.take(weights("segment_embedding"), b[node.segment_ids], axis=0)
    if node.mask is None:
        lengths = b.zeros(ids.shape[:1], dtype=int32)
    else:
        lengths = b.sum(b[node.mask] == 1, axis=1, dtype=int32)
    y = b.layer_norm(total, weights("gamma"), weights("beta"), epsilon=node.epsilon)
    return y, lengths, total


class FusedNormRules(ShapeInferenceRule, dialect=MICROSOFT):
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
