"""Losses."""

from loco import Builder, Context, Expanded, Results, TensorType, Value, Var, op, shapes
from loco.dialects.onnx.ops.base import ONNX, OnnxNode, OnnxOp, OnnxRule


@op(ONNX)
class NegativeLogLikelihoodLoss(OnnxOp):
    x: Value
    target: Value
    weight: Value | None = None
    reduction: str = "mean"
    ignore_index: int | None = None

    def expand(self, b: Builder) -> Var:
        x = b[self.x]
        return _negative_likelihood(b, self, b.widened(x)).astype(x.dtype)


@op(ONNX)
class SoftmaxCrossEntropyLoss(OnnxNode):
    x: Value
    target: Value
    weight: Value | None = None
    reduction: str = "mean"
    ignore_index: int | None = None

    def expand(self, b: Builder) -> Expanded:
        x = b[self.x]
        scores = b.log_softmax(b.widened(x), axis=1)
        return _negative_likelihood(b, self, scores).astype(x.dtype), scores.astype(x.dtype)


def _negative_likelihood(
    b: Builder, node: NegativeLogLikelihoodLoss | SoftmaxCrossEntropyLoss, scores: Var
) -> Var:
    labels = b[node.target].astype(b.int64)
    counts = (
        b.ones_like(labels, dtype=b.bool)
        if node.ignore_index is None
        else labels != node.ignore_index
    )
    labels = b.where(counts, labels, 0)
    picks = b.expand_dims(labels, 1)
    for axis, size in enumerate(picks.shape):  # there may be fewer labels than scores
        if axis != 1 and size != scores.shape[axis]:
            b.require(size <= scores.shape[axis], "there are more labels than scores")
            scores = b.slice_along(scores, axis, 0, size)
    losses = b.where(counts, -b.squeeze(b.take_along_axis(scores, picks, axis=1), 1), 0)
    weights = counts.astype(scores.dtype)
    if node.weight is not None:
        weights = weights * b.take(b[node.weight], labels, axis=0)
        losses = losses * weights
    if node.reduction == "none":
        return losses
    return b.sum(losses) / b.sum(weights) if node.reduction == "mean" else b.sum(losses)


def _loss(
    node: NegativeLogLikelihoodLoss | SoftmaxCrossEntropyLoss, context: Context
) -> TensorType:
    x = context.tensor(node.x)
    rank = None if x.known_dims is None else len(shapes.reduce(x.dims, [1], keep_dims=False))
    if rank is None:
        dims = context.tensor(node.target).known_dims
    else:  # onnxruntime gathers by the labels, which may be fewer than the scores
        dims = context.dims(node.target, rank=rank)
    return x.with_dims(dims if node.reduction == "none" else ())


class LossRules(OnnxRule):
    def visit_NegativeLogLikelihoodLoss(
        self, node: NegativeLogLikelihoodLoss, context: Context
    ) -> Results:
        return _loss(node, context)

    def visit_SoftmaxCrossEntropyLoss(
        self, node: SoftmaxCrossEntropyLoss, context: Context
    ) -> Results:
        return _loss(node, context), context.tensor(node.x)
