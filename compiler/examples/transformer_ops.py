"""The frontend's own dialect: what a transformer needs beyond the canonical ops."""

import numpy as np

import loco
from loco import Array, Context, Evaluation, Op, Results, Value, kernels, op, shapes

TRANSFORMER = loco.Dialect("transformer")


@op(TRANSFORMER)
class Rotary(Op):
    """Turns the features of `[..., position, feature]` by position, counting from `offset`."""

    x: Value
    offset: Value
    base: float = 10_000.0

    def compute(self, run: Evaluation) -> Array:
        x, [offset] = kernels.concrete(run[self.x]), run.ints(self.offset)
        first, second = np.split(x, 2, axis=-1)
        speeds = self.base ** -np.linspace(0, 1, first.shape[-1], endpoint=False)
        angles = np.outer(offset + np.arange(x.shape[-2]), speeds)
        cos, sin = np.cos(angles), np.sin(angles)
        return np.concatenate([first * cos - second * sin, first * sin + second * cos], axis=-1)


@op(TRANSFORMER)
class CausalSoftmax(Op):
    """A softmax over `[..., query, key]` scores in which no query sees a later key."""

    scores: Value

    def compute(self, run: Evaluation) -> Array:
        scores = kernels.concrete(run[self.scores])
        queries, keys = scores.shape[-2:]
        is_seen = np.tri(queries, keys, keys - queries, dtype=bool)
        return kernels.softmax(np.where(is_seen, scores, -np.inf), -1)


class TransformerRules(loco.ShapeInferenceRule, dialect=TRANSFORMER):
    def visit_Rotary(self, node: Rotary, context: Context) -> Results:
        _, features = _last_two(context, node.x)
        shapes.divide_evenly(context, features, 2, "the number of features")
        context.dims(node.offset, rank=0)
        return context.tensor(node.x)

    def visit_CausalSoftmax(self, node: CausalSoftmax, context: Context) -> Results:
        queries, keys = _last_two(context, node.scores)
        context.require_of(queries <= keys, queries, keys, "there are more queries than keys")
        return context.tensor(node.scores)


def _last_two(context: Context, operand: Value) -> shapes.Dims:
    dims = context.dims(operand)
    if len(dims) < 2:
        raise loco.ShapeError(f"{operand.label} needs two axes or more")
    return dims[-2:]


TRANSFORMER.provide(loco.ShapeInferenceRule, TransformerRules())
