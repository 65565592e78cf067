"""Ops that combine the elements along axes."""

from typing import Literal, TypeAlias

from loco import kernels, shapes
from loco.dialects.canonical.base import (
    BOOL,
    CANONICAL,
    FLOAT,
    NUMBER,
    REAL,
    FamilyRule,
    as_tuple,
    dims_of,
    dtype_of,
    in_domain,
)
from loco.inference import Context, Results
from loco.ir import Evaluation, Op, Value, op
from loco.ir.interfaces import NormalizingOp
from loco.types import Array, TensorType

ReduceFunc: TypeAlias = Literal["mean", "sum", "prod", "max", "min", "any", "all"]

_REDUCTIONS = {
    "mean": (kernels.reduce_mean, NUMBER),
    "sum": (kernels.add.reduce, NUMBER),
    "prod": (kernels.multiply.reduce, NUMBER),
    "max": (kernels.reduce_max, REAL),
    "min": (kernels.reduce_min, REAL),
    "any": (kernels.logical_or.reduce, BOOL),
    "all": (kernels.logical_and.reduce, BOOL),
}


@op(CANONICAL)
class TensorReduce(Op):
    """Reduces over `axes`, or over all of them. They stay, with size 1, if `keep_dims`."""

    input: Value
    axes: int | tuple[int, ...] | None = None
    func: ReduceFunc = "mean"
    keep_dims: bool = True

    def positions(self, rank: int) -> tuple[int, ...]:
        """The reduced axes of an input of `rank`."""
        axes = range(rank) if self.axes is None else as_tuple(self.axes)
        return shapes.normalize_axes(axes, rank)

    def compute(self, run: Evaluation) -> Array:
        data, (kernel, _) = kernels.widened(run[self.input]), _REDUCTIONS[self.func]
        return kernel(run.reasoner, data, self.positions(data.ndim)).reshape(run.shape())


@op(CANONICAL)
class TensorSoftmax(Op, NormalizingOp):
    """`exp(x)`, scaled to sum to 1 along `axis`."""

    input: Value
    axis: int = -1

    def compute(self, run: Evaluation) -> Array:
        return kernels.softmax(run[self.input], self.axis)


@op(CANONICAL)
class Accumulate(Op):
    """The running sum or product along `axis`."""

    input: Value
    axis: int = -1
    func: Literal["sum", "prod"] = "sum"

    def compute(self, run: Evaluation) -> Array:
        data, kernel = run[self.input], kernels.add if self.func == "sum" else kernels.multiply
        return kernel.accumulate(
            run.reasoner, data if kernels.is_symbolic(data) else kernels.widened(data), self.axis
        )


class ReductionRules(FamilyRule):
    def visit_TensorReduce(self, node: TensorReduce, context: Context) -> Results:
        dtype = dtype_of(context, _REDUCTIONS[node.func][1], node.input)
        source = in_domain(context, node.input)
        if node.axes is None and not node.keep_dims:
            return TensorType(dtype, ())
        dims = shapes.reduce(source.dims, node.positions(source.rank), node.keep_dims)
        return TensorType(dtype, dims, layout=source.layout if node.keep_dims else None)

    def visit_Accumulate(self, node: Accumulate, context: Context) -> Results:
        dtype_of(context, NUMBER, node.input)
        shapes.normalize_axis(node.axis, len(dims_of(context, node.input)))
        return context.tensor(node.input)

    def visit_TensorSoftmax(self, node: TensorSoftmax, context: Context) -> Results:
        dtype_of(context, FLOAT, node.input)
        shapes.normalize_axis(node.axis, len(dims_of(context, node.input)))
        return context.tensor(node.input)
