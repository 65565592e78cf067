"""Gathers and scatters."""

import numpy as np

import loco
from loco import (
    Array,
    Context,
    Declined,
    Dim,
    DType,
    Evaluation,
    Results,
    TensorType,
    Value,
    kernels,
    op,
    shapes,
)
from loco.dialects.tflite.ops.base import (
    TFLITE,
    TFLiteNode,
    TFLiteOp,
    dims_of_rank_from,
    result,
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

    def compute_plain(self, run: Evaluation) -> Array:
        if self.batch_dims:
            raise Declined("a batched gather has no kernel")
        if not run[self.x].size:  # its indices may be anything
            return np.zeros(run.shape(), run.dtype().numpy)
        return kernels.take(run[self.x], run[self.indices], self.axis)


@op(TFLITE)
class GatherND(TFLiteOp):
    x: Value
    indices: Value


@op(TFLITE)
class EmbeddingLookup(TFLiteOp):
    """Rows of the table `x`, dequantised if `dtype` is a float and the table is not."""

    ids: Value
    x: Value
    dtype: DType | None = None


@op(TFLITE, results=2)
class HashtableLookup(TFLiteNode):
    """The rows of `x` whose `keys` match, and whether each was found."""

    lookups: Value
    keys: Value
    x: Value


@op(TFLITE)
class ScatterND(TFLiteOp):
    indices: Value
    x: Value
    shape: Value


@op(TFLITE)
class SparseToDense(TFLiteOp):
    indices: Value
    shape: Value
    x: Value
    default_value: Value
    validate_indices: bool = False


@op(TFLITE)
class OneHot(TFLiteOp):
    """`x` is the value at each index, and `off_value` the value everywhere else."""

    indices: Value
    depth: Value
    x: Value
    off_value: Value
    axis: int = 0


class IndexingRules(loco.ShapeInferenceRule, dialect=TFLITE):
    def visit_Gather(self, node: Gather, context: Context) -> Results:
        dims, indices = context.dims(node.x), context.dims(node.indices)
        batch_dims = node.batch_dims + len(indices) * (node.batch_dims < 0)
        gathered = shapes.gather(context, dims, indices, node.axis, batch_dims)
        if all(context.proves(dim >= 1) for dim in shapes.with_dim(dims, node.axis, 1)):
            _check_indices(context, node.indices, dims[node.axis])  # LiteRT skips empty slices
        return TensorType(context.dtype(node.x) or node.dtype, gathered)

    def visit_GatherND(self, node: GatherND, context: Context) -> Results:
        dims = shapes.gather_nd(context, context.dims(node.x), context.dims(node.indices))
        return result(node, context, dims)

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
