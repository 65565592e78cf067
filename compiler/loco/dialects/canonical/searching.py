"""Ops that find and order elements."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np

from loco import kernels, shapes
from loco.dialects.canonical.base import BOOL, CANONICAL, REAL, FamilyRule, dims_of, dtype_of
from loco.dialects.canonical.creation import Fill
from loco.inference import Context, Results
from loco.ir import Evaluation, Node, Op, Value, op
from loco.ir.interfaces import BroadcastOp, CastOp, IdentityOp, TransposeOp, ViewOp
from loco.symbolic import Dim, equal, product
from loco.types import Array, TensorType
from loco.types.dtypes import int64

if TYPE_CHECKING:
    from loco.dialects.canonical.builder import Builder, Expanded


@op(CANONICAL)
class ArgReduce(Op):
    """The position on `axis`, which goes, of the first greatest or least element, or of a NaN."""

    input: Value
    axis: int = -1
    func: Literal["max", "min"] = "max"

    def compute(self, run: Evaluation) -> Array:
        data = kernels.widened(kernels.concrete(run[self.input]))
        if not data.size:
            return np.zeros(run.shape(), np.int64)
        return np.asarray((np.argmax if self.func == "max" else np.argmin)(data, self.axis))


@op(CANONICAL)
class Argsort(Op):
    """The positions that sort `axis`. Equal elements keep their order, and NaN is the greatest."""

    input: Value
    axis: int = -1
    descending: bool = False

    def compute(self, run: Evaluation) -> Array:
        data = kernels.widened(kernels.concrete(run[self.input]))
        if not self.descending:
            return np.argsort(data, self.axis, stable=True)
        from_end = np.argsort(np.flip(data, self.axis), self.axis, stable=True)
        return np.asarray(data.shape[self.axis] - 1 - np.flip(from_end, self.axis))


@op(CANONICAL, results=2)
class TopK(Node):
    """The `k` greatest or least elements along `axis`, in order, and their positions."""

    input: Value
    k: Value
    axis: int = -1
    largest: bool = True

    def expand(self, b: Builder) -> Expanded:
        x, [k] = b[self.input], b.sizes(b[self.k])
        order = b.argsort(x, axis=self.axis, descending=self.largest)
        size = x.shape[self.axis]
        b.require(k >= 0, f"k cannot be {k}")
        b.reasoner.require_of(k <= size, k, size, "k is more than the size of the axis")
        positions = b.slice_along(order, self.axis, 0, k)
        return b.take_along_axis(x, positions, axis=self.axis), positions


@op(CANONICAL)
class NonZero(Op):
    """The coordinates of each element that is not zero, as the rows of a matrix."""

    input: Value

    def compute(self, run: Evaluation) -> Array:
        return np.argwhere(kernels.concrete(run[self.input]))


class SearchingRules(FamilyRule):
    def visit_ArgReduce(self, node: ArgReduce, context: Context) -> Results:
        dtype_of(context, (*BOOL, *REAL), node.input)
        dims = dims_of(context, node.input)
        rest = shapes.reduce(dims, [node.axis], keep_dims=False)
        context.require(
            (dims[node.axis] >= 1) | equal(product(rest), 0), "an empty axis has no extreme"
        )
        return TensorType(int64, rest)

    def visit_Argsort(self, node: Argsort, context: Context) -> Results:
        dtype_of(context, (*BOOL, *REAL), node.input)
        dims = dims_of(context, node.input)
        shapes.normalize_axis(node.axis, len(dims))
        return TensorType(int64, dims)

    def visit_NonZero(self, node: NonZero, context: Context) -> Results:
        dims = context.tensor(node.input).known_dims
        rank = context.fresh() if dims is None else len(dims)
        count = count_nonzero(context, node.input)
        return TensorType(int64, [count, rank], span=filled_span(dims, count))

    def declined(self, node: Node, context: Context) -> Results:
        if isinstance(node, ArgReduce | Argsort):
            return TensorType(int64, None)
        if isinstance(node, TopK):
            return TensorType(context.dtype(node.input), None), TensorType(int64, None)
        return super().declined(node, context)


def same_elements(context: Context, value: Value) -> Value:
    """The earliest value with the same elements. Exporters wrap one mask anew for each use."""
    kinds = (IdentityOp, ViewOp, TransposeOp, BroadcastOp, CastOp)
    while isinstance(node := context.producer(value), kinds) and len(node.results) == 1:
        source = node.operands[0]
        is_no_op = context.type(source) is context.type(value)
        if isinstance(node, BroadcastOp | CastOp) and not is_no_op:
            break
        if context.dtype(source) is not context.dtype(value):
            break
        value = source
    return node if isinstance(node, Op) else value


def count_nonzero(context: Context, value: Value) -> Dim:
    """How many elements are not zero. Every op that asks of the same elements gets one symbol."""
    data = context.constant(value)
    if data is not None:
        return int(np.count_nonzero(data))
    dims, source = context.tensor(value).known_dims, same_elements(context, value)
    filler = context.constant(source.value) if isinstance(source, Fill) else None
    if filler is not None and dims is not None:
        return product(dims) * int(np.count_nonzero(filler))
    return context.fresh_for(source, "nonzero", None if dims is None else product(dims))


def filled_span(dims: shapes.Dims | None, count: Dim) -> tuple[Dim, Dim] | None:
    """The first and last coordinate in a vector, if all its elements are among the `count`."""
    return (0, count - 1) if dims == (count,) else None
