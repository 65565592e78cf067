"""Complex numbers, and the pairs of floats that they are made of."""

import numpy as np

from loco import kernels
from loco.dialects.canonical.base import CANONICAL, FamilyRule, dims_of, dtype_of
from loco.errors import ShapeError
from loco.inference import Context, Results
from loco.ir import Evaluation, Op, Value, op
from loco.symbolic import equal
from loco.types import Array, TensorType
from loco.types.dtypes import complex64, complex128, float32, float64

PART_DTYPES = {complex64: float32, complex128: float64}
_WHOLE_DTYPES = {part: whole for whole, part in PART_DTYPES.items()}


@op(CANONICAL)
class AsReal(Op):
    """The real and the imaginary part of each complex number, along a new last axis."""

    input: Value

    def compute(self, run: Evaluation) -> Array:
        numbers = kernels.concrete(run[self.input])
        return np.stack([numbers.real, numbers.imag], axis=-1)


@op(CANONICAL)
class AsComplex(Op):
    """The complex numbers whose real and imaginary parts lie along the last axis."""

    input: Value

    def compute(self, run: Evaluation) -> Array:
        pairs = np.array(kernels.concrete(run[self.input]), order="C")
        return pairs.view(np.promote_types(pairs.dtype, np.complex64))[..., 0]


class ComplexRules(FamilyRule):
    def visit_AsReal(self, node: AsReal, context: Context) -> Results:
        dtype = dtype_of(context, ("complex",), node.input)
        dims = context.tensor(node.input).known_dims
        dims = None if dims is None else (*dims_of(context, node.input), 2)
        return TensorType(dtype and PART_DTYPES[dtype], dims)

    def visit_AsComplex(self, node: AsComplex, context: Context) -> Results:
        dtype = context.dtype(node.input)
        if dtype is not None and dtype not in _WHOLE_DTYPES:
            raise ShapeError(f"no complex dtype has parts of {dtype}")
        dims = None
        if context.tensor(node.input).known_dims is not None:
            dims = dims_of(context, node.input)
            context.require(bool(dims) and equal(dims[-1], 2), "the last axis holds two parts")
        return TensorType(dtype and _WHOLE_DTYPES[dtype], dims and dims[:-1])
