"""Gathers and scatters."""

import loco
from loco import (
    Builder,
    Context,
    Declined,
    Dim,
    DType,
    Expanded,
    Results,
    TensorType,
    Value,
    Var,
    op,
    shapes,
)
from loco.dialects.tflite.ops.base import (
    TFLITE,
    TFLiteNode,
    TFLiteOp,
    dims_of_rank_from,
    result,
    scalar,
    sizes,
)


@op(TFLITE)
class Gather(TFLiteOp):
    """`dtype` counts only if `x` has none, as in Circle's block formats."""

    x: Value
    indices: Value
    axis: int = 0
    batch_dims: int = 0
    dtype: DType | None = None

    def expand(self, b: Builder) -> Var:
        [type_], x, indices = b.results_of(self), b[self.x], b[self.indices]
        if 0 in x.shape:  # the indices may be anything
            return b.zeros(type_.dims, dtype=x.dtype)
        batch = self.batch_dims + indices.ndim * (self.batch_dims < 0)
        axis = shapes.normalize_axis(self.axis, x.ndim)
        if not batch:
            return b.take(x, indices, axis=axis)
        picked = b.gather_nd(b.moveaxis(x, axis, batch), indices[..., None], batch_dims=batch)
        own = range(batch, indices.ndim)
        return b.moveaxis(picked, own, [at + axis - batch for at in own])


@op(TFLITE)
class GatherND(TFLiteOp):
    x: Value
    indices: Value

    def expand(self, b: Builder) -> Var:
        return b.gather_nd(b[self.x], b[self.indices])


@op(TFLITE)
class EmbeddingLookup(TFLiteOp):
    """Rows of the table `x`, dequantised if `dtype` is a float and the table is not."""

    ids: Value
    x: Value
    dtype: DType | None = None

    def expand(self, b: Builder) -> Var:
        is_decoded = self.result_dtype(b) is not b[self.x].dtype
        rows = b.take(self.real(b, self.x) if is_decoded else b[self.x], b[self.ids], axis=0)
        return self.finish(b, rows) if is_decoded else rows


@op(TFLITE, results=2)
class HashtableLookup(TFLiteNode):
    """The rows of `x` whose `keys` match, and whether each was found."""

    lookups: Value
    keys: Value
    x: Value

    def expand(self, b: Builder) -> Expanded:
        x, matches = b[self.x], b[self.lookups][:, None] == b[self.keys]
        is_found, rows = b.any(matches, axis=1), b.take(x, b.argmax(matches, axis=1), axis=0)
        is_kept = b.expand_dims(is_found, range(1, x.ndim))
        return b.where(is_kept, rows, b.asarray(0, x.dtype)), is_found.astype(loco.uint8)


@op(TFLITE)
class ScatterND(TFLiteOp):
    indices: Value
    x: Value
    shape: Value

    def expand(self, b: Builder) -> Var:
        x = b[self.x]
        zeros = b.zeros(b[self.shape], dtype=x.dtype)
        return b.scatter_nd(
            zeros, b[self.indices], x, combine="max" if x.dtype is loco.bool_ else "add"
        )


@op(TFLITE)
class SparseToDense(TFLiteOp):
    indices: Value
    shape: Value
    x: Value
    default_value: Value
    validate_indices: bool = False

    def expand(self, b: Builder) -> Var:
        indices = b[self.indices]
        indices = indices if indices.ndim == 2 else b.reshape(indices, (indices.size, 1))
        dense = b.full(b[self.shape], scalar(b, self.default_value))
        return b.scatter_nd(dense, indices, b.broadcast_to(b[self.x], indices.shape[:1]))


@op(TFLITE)
class OneHot(TFLiteOp):
    """`x` is the value at each index, and `off_value` the value everywhere else."""

    indices: Value
    depth: Value
    x: Value
    off_value: Value
    axis: int = 0

    def expand(self, b: Builder) -> Var:
        indices, depth = b[self.indices], b[self.depth]
        if depth.dtype.is_float:
            raise Declined("LiteRT takes a float's bytes for an integer's")
        axis = shapes.normalize_axis(self.axis, indices.ndim + 1)
        classes = b.expand_dims(b.arange(*b.sizes(depth)), range(1, indices.ndim + 1 - axis))
        is_hot = b.expand_dims(indices, axis) == classes
        return b.where(is_hot, scalar(b, self.x), scalar(b, self.off_value))


class IndexingRules(loco.ShapeInferenceRule, dialect=TFLITE):
    def visit_Gather(self, node: Gather, context: Context) -> Results:
        dims, indices = context.dims(node.x), context.dims(node.indices)
        batch_dims = node.batch_dims + len(indices) * (node.batch_dims < 0)
        gathered = shapes.gather(context, dims, indices, node.axis, batch_dims)
        if all(context.proves(dim >= 1) for dim in shapes.with_dim(dims, node.axis, 1)):
            _check_indices(context, node.indices, dims[node.axis])  # LiteRT skips empty slices
        return TensorType(context.dtype(node.x) or node.dtype, gathered)

    def visit_EmbeddingLookup(self, node: EmbeddingLookup, context: Context) -> Results:
        rows, *rest = dims_of_rank_from(context, node.x, 2)
        _check_indices(context, node.ids, rows)
        return result(node, context, [*context.dims(node.ids, 1), *rest])

    def visit_HashtableLookup(self, node: HashtableLookup, context: Context) -> Results:
        count, dims = context.dims(node.lookups, 1), context.tensor(node.x).known_dims
        found = None if dims is None else shapes.gather(context, dims, count, 0)
        return [result(node, context, found), TensorType(loco.uint8, count)]

    def visit_ScatterND(self, node: ScatterND, context: Context) -> Results:
        return result(node, context, sizes(context, node.shape))

    def visit_SparseToDense(self, node: SparseToDense, context: Context) -> Results:
        return result(node, context, sizes(context, node.shape))

    def visit_OneHot(self, node: OneHot, context: Context) -> Results:
        dims = shapes.unsqueeze(context.dims(node.indices), [node.axis])
        dtype = context.dtype(node.depth)  # LiteRT takes a float's bytes for an integer's
        [depth] = [context.fresh()] if dtype and dtype.is_float else sizes(context, node.depth, 1)
        return result(node, context, shapes.with_dim(dims, node.axis, depth))


def _check_indices(context: Context, indices: Value, size: Dim) -> None:
    if isinstance(type_ := context.type_with_items(indices), TensorType):
        shapes.check_indices(context, type_, size, negative=False)
