"""Counting the n-grams of a text."""

import numpy as np

from loco import Context, Declined, Results, ShapeError, TensorType, Value, float32, int64, op
from loco.dialects.canonical.builder import Builder, Var
from loco.dialects.onnx.ops.base import ONNX, Floats, Ints, OnnxOp, OnnxRule, choice
from loco.symbolic import maximum
from loco.types import Array


@op(ONNX)
class TfIdfVectorizer(OnnxOp):
    passes_through = "pool_strings"
    x: Value
    ngram_indexes: Ints
    max_gram_length: int | None = None
    max_skip_count: int | None = None
    min_gram_length: int | None = None
    mode: str | None = None
    ngram_counts: Ints = ()
    pool_int64s: Ints = ()
    weights: Floats = ()

    @property
    def width(self) -> int:
        """The length of the result's last axis."""
        return max(self.ngram_indexes, default=-1) + 1

    def expand(self, b: Builder) -> Var:
        x, mode = b[self.x], choice(self.mode or "", ("TF", "IDF", "TFIDF"), "mode")
        if not x.dtype.is_integer:
            raise Declined("strings have no canonical form")
        tokens, pools = x.astype(int64), self._pools()
        found = b.concat([self._occurrences(b, tokens, pool) for pool in pools], axis=-1)
        if mode == "IDF":
            if len(set(self.ngram_indexes)) < len(self.ngram_indexes):
                raise Declined("n-grams that share a place have no one weight")
            found = b.minimum(found, 1)
        if mode != "TF" and self.weights:
            found *= np.array(self.weights, np.float32)
        places = b.broadcast_to(b.asarray(np.array(self.ngram_indexes)), found.shape)
        none = b.zeros((*x.shape[:-1], self.width), dtype=float32)
        return b.put_along_axis(none, places, found, axis=-1, combine="add")

    def _pools(self) -> list[Array]:
        """For each length from 1, a matrix with an n-gram in each row."""
        parts = np.split(np.array(self.pool_int64s, np.int64), self.ngram_counts)[1:]
        sizes = [divmod(len(part), length) for length, part in enumerate(parts, 1)]
        count = sum(rows for rows, _ in sizes)
        if not count or count != len(self.ngram_indexes) or any(rest for _, rest in sizes):
            raise ShapeError("ngram_counts must cut the pool into an n-gram for each index")
        return [part.reshape(-1, length) for length, part in enumerate(parts, 1)]

    def _occurrences(self, b: Builder, tokens: Var, pool: Array) -> Var:
        """How often each n-gram of one length is in each row, at any of the strides."""
        count, length = pool.shape
        total = b.zeros((*tokens.shape[:-1], count), dtype=float32)
        if not count or not (self.min_gram_length or 1) <= length <= (self.max_gram_length or 1):
            return total
        for stride in range(1, 2 + (self.max_skip_count or 0) * (length > 1)):
            starts = b.arange(maximum(tokens.shape[-1] - (length - 1) * stride, 0))
            grams = b.take(tokens, starts[:, None, None] + np.arange(length) * stride, axis=-1)
            total += b.sum(b.all(grams == pool, axis=-1), axis=-2, dtype=float32)
        return total


class NgramRules(OnnxRule):
    def visit_TfIdfVectorizer(self, node: TfIdfVectorizer, context: Context) -> Results:
        return TensorType(float32, (*context.dims(node.x)[:-1], node.width))
