"""Losses, which a model computes when it is exported with its labels."""

import enum

import loco
from loco import Builder, ShapeError, Var, shapes
from loco.dialects.torch.base import torch_op
from loco.dialects.torch.ops.reductions import mean, require_inexact, sum_
from loco.dialects.torch.promotion import promoted


class _Reduction(enum.IntEnum):
    NONE = 0
    MEAN = 1
    SUM = 2


def _reduced(b: Builder, losses: Var, reduction: int) -> Var:
    if reduction not in set(_Reduction):
        raise ShapeError(f"the reduction must be 0, 1 or 2, not {reduction}")
    if reduction == _Reduction.NONE:
        return losses
    return (mean if reduction == _Reduction.MEAN else sum_)(b, losses)


@torch_op("mse_loss")
def mse_loss(b: Builder, input: Var, target: Var, reduction: int = 1) -> Var:
    error = b.subtract(*promoted(b, input, target))
    require_inexact(error)
    return _reduced(b, error * error, reduction)


@torch_op("l1_loss")
def l1_loss(b: Builder, input: Var, target: Var, reduction: int = 1) -> Var:
    return _reduced(b, b.abs(b.subtract(*promoted(b, input, target))), reduction)


@torch_op("nll_loss_nd", "nll_loss", "nll_loss2d")
def nll_loss(
    b: Builder,
    input: Var,
    target: Var,
    weight: Var | None = None,
    reduction: int = 1,
    ignore_index: int = -100,
) -> Var:
    return _of_labels(b, input, target, weight, reduction, ignore_index, smoothing=0.0)


@torch_op("cross_entropy_loss")
def cross_entropy_loss(
    b: Builder,
    input: Var,
    target: Var,
    weight: Var | None = None,
    reduction: int = 1,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
) -> Var:
    axis = _class_axis(input)
    logs = b.log_softmax(input, axis=axis)
    if not target.dtype.is_float:
        return _of_labels(b, logs, target, weight, reduction, ignore_index, label_smoothing)
    shapes.same(b.reasoner, input.shape, target.shape, "the scores and the probabilities")
    if label_smoothing > 0:
        classes = b.astype(input.shape[axis], target.dtype)
        target = target * (1 - label_smoothing) + label_smoothing / classes
    terms = b.multiply(*promoted(b, _weighted(b, logs, weight), target))
    return _reduced(b, -b.sum(terms, axis=axis), reduction)


def _class_axis(scores: Var) -> int:
    require_inexact(scores)
    if not scores.ndim:
        raise ShapeError("the scores need an axis of classes")
    return min(scores.ndim - 1, 1)


def _weighted(b: Builder, scores: Var, weight: Var | None) -> Var:
    if weight is None:
        return scores
    axis = _class_axis(scores)
    shapes.same(b.reasoner, weight.shape, (scores.shape[axis],), "the weights and the classes")
    return scores * b.reshape(weight, (*weight.shape, *[1] * (scores.ndim - axis - 1)))


def _of_labels(
    b: Builder,
    logs: Var,
    labels: Var,
    weight: Var | None,
    reduction: int,
    ignored: int,
    smoothing: float,
) -> Var:
    """The loss of logarithms of probabilities. Its mean is over the weights of what counts."""
    axis = _class_axis(logs)
    if not labels.dtype.is_integer:
        raise ShapeError(f"the labels must be integers, not {labels.dtype}")
    if logs.ndim == labels.ndim == 1:  # one sample may have its label in a vector
        labels = b.reshape(labels, ())
    samples = (*logs.shape[:axis], *logs.shape[axis + 1 :])
    shapes.same(b.reasoner, samples, labels.shape, "the samples and the labels")
    labels = labels.astype(loco.int64)
    counts = b.not_equal(labels, ignored)
    classes, logs = b.where(counts, labels, 0), _weighted(b, logs, weight)
    losses = -b.squeeze(b.take_along_axis(logs, b.expand_dims(classes, axis), axis=axis), axis)
    if smoothing > 0:
        losses = losses * (1 - smoothing) - mean(b, logs, axis) * smoothing
    losses = b.where(counts, losses, 0)
    if reduction != _Reduction.MEAN:
        return _reduced(b, losses, reduction)
    shares = counts.astype(logs.dtype)
    if weight is not None:
        shares = b.where(counts, b.take(weight, classes, axis=0), 0)
    return sum_(b, losses) / sum_(b, shares)
