"""Matrix products and biases."""

from collections.abc import Sequence

import numpy as np

from loco import kernels, shapes
from loco.dialects.canonical.base import CANONICAL, NUMBER, FamilyRule, dims_of, dtype_of
from loco.errors import ShapeError
from loco.inference import Context, Results
from loco.ir import Evaluation, Op, Value, op
from loco.types import Array, Domain, TensorType


@op(CANONICAL, family=True)
class Product(Op):
    """A matrix product."""

    lhs: Value
    rhs: Value

    def compute(self, run: Evaluation) -> Array:
        return kernels.matmul(run[self.lhs], run[self.rhs])


@op(CANONICAL)
class MatMul(Product):
    """The product of two values of the matrix domain."""


@op(CANONICAL)
class BatchMatMul(Product):
    """numpy's `matmul` on tensors: leading axes broadcast, and either side may be a vector."""


@op(CANONICAL)
class Einsum(Op):
    """numpy's `einsum`."""

    inputs: Sequence[Value]
    equation: str

    def compute(self, run: Evaluation) -> Array:
        arrays = [kernels.widened(kernels.concrete(run[value])) for value in self.inputs]
        terms, arrow, output = self.equation.replace(" ", "").partition("->")
        is_summed = arrow and "..." in terms and "..." not in output  # numpy wants it kept
        result = np.einsum(
            f"{terms}->...{output}" if is_summed else self.equation, *arrays, optimize=True
        )
        return np.asarray(np.sum(result, tuple(range(np.ndim(result) - len(run.shape())))))


@op(CANONICAL, family=True)
class BiasAdd(Op):
    """Adds a value of the bias domain along one axis."""

    value: Value
    bias: Value

    def _add_along(self, run: Evaluation, axis: int) -> Array:
        value = run[self.value]
        trailing = tuple(range(1, value.ndim - axis % value.ndim))
        return kernels.add(run.reasoner, value, np.expand_dims(run[self.bias], trailing))


@op(CANONICAL)
class TensorBiasAdd(BiasAdd):
    """Adds a bias along `axis` of a tensor."""

    axis: int = -1

    def compute(self, run: Evaluation) -> Array:
        return self._add_along(run, self.axis)


@op(CANONICAL)
class FeatureBiasAdd(BiasAdd):
    """Adds a bias along the depth of a feature map."""

    def compute(self, run: Evaluation) -> Array:
        return self._add_along(run, _DEPTH)


_DEPTH = Domain.FEATURE.axes.index("depth")


class LinearRules(FamilyRule):
    def visit_MatMul(self, node: MatMul, context: Context) -> Results:
        return _product(context, node, Domain.MATRIX)

    def visit_BatchMatMul(self, node: BatchMatMul, context: Context) -> Results:
        return _product(context, node, Domain.TENSOR)

    def visit_Einsum(self, node: Einsum, context: Context) -> Results:
        if not node.inputs:
            raise ShapeError("there is nothing to multiply")
        dims = shapes.einsum(context, node.equation, [dims_of(context, x) for x in node.inputs])
        return TensorType(dtype_of(context, NUMBER, *node.inputs), dims)

    def visit_TensorBiasAdd(self, node: TensorBiasAdd, context: Context) -> Results:
        return _biased(context, node, Domain.TENSOR, node.axis)

    def visit_FeatureBiasAdd(self, node: FeatureBiasAdd, context: Context) -> Results:
        return _biased(context, node, Domain.FEATURE, _DEPTH)


def _product(context: Context, node: Product, domain: Domain) -> TensorType:
    dtype = dtype_of(context, NUMBER, node.lhs, node.rhs)
    dims = shapes.matmul(context, *[dims_of(context, side, domain) for side in node.operands])
    return TensorType(dtype, dims, domain=domain)


def _biased(context: Context, node: BiasAdd, domain: Domain, axis: int) -> TensorType:
    dtype = dtype_of(context, NUMBER, node.value, node.bias)
    [length] = dims_of(context, node.bias, Domain.BIAS)
    dims = dims_of(context, node.value, domain)
    size = dims[shapes.normalize_axis(axis, len(dims))]
    size = context.unify(size, length, f"the sizes of axis {axis} and the bias")
    layout = context.tensor(node.value).layout
    return TensorType(dtype, shapes.with_dim(dims, axis, size), domain=domain, layout=layout)
