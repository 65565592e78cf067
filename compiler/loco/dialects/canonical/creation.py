"""Ops that make a tensor from nothing but sizes and scalars."""

from typing import TYPE_CHECKING

import attrs
import numpy as np

from loco import kernels, shapes
from loco.dialects.canonical.base import (
    CANONICAL,
    REAL,
    FamilyRule,
    check_scalar,
    dtype_of,
    sizes_in,
)
from loco.errors import ShapeError
from loco.inference import Context, Results
from loco.ir import Evaluation, Literal, Location, Node, Op, Value, op
from loco.types import Array, DType, Tensor, TensorType
from loco.types.dtypes import int32, int64


def _as_tensor(data: object) -> Tensor:
    return data if isinstance(data, Tensor) else Tensor(data)


@op(CANONICAL)
class ConstGen(Literal):
    """A constant. An array, a number or nested lists become a `Tensor`."""

    tensor: Tensor = attrs.field(converter=_as_tensor)

    if TYPE_CHECKING:  # type checkers do not see what the converter takes

        def __init__(
            self, tensor: object, *, name: str | None = None, location: Location | None = None
        ) -> None: ...


@op(CANONICAL)
class Shape(Op):
    """The dims of `input`, as a vector of int32 or int64."""

    keeps_encoding = False
    input: Value
    dtype: DType = int64

    def compute(self, run: Evaluation) -> Array:
        return kernels.array_of_dims(run.tensor(self.input).dims, self.dtype)


@op(CANONICAL)
class Fill(Op):
    """A tensor of the dims in the vector `shape`, with the scalar `value` everywhere."""

    shape: Value
    value: Value

    def compute(self, run: Evaluation) -> Array:
        return np.full(run.shape(), run[self.value])


@op(CANONICAL)
class Range(Op):
    """The numbers from `start` up to but not including `stop`, `step` apart. All are scalars."""

    start: Value
    stop: Value
    step: Value

    def compute(self, run: Evaluation) -> Array:
        return kernels.arange(run[self.start], run[self.step], *run.shape())


class CreationRules(FamilyRule):
    def visit_Shape(self, node: Shape, context: Context) -> Results:
        if node.dtype not in (int32, int64):
            raise ShapeError(f"a shape is int32 or int64, not {node.dtype}")
        dims = context.tensor(node.input).known_dims
        return TensorType(node.dtype, [context.fresh() if dims is None else len(dims)])

    def visit_Fill(self, node: Fill, context: Context) -> Results:
        check_scalar(context, node.value)
        dims = shapes.non_negative(context, sizes_in(context, node.shape))
        return TensorType(context.dtype(node.value), dims)

    def visit_Range(self, node: Range, context: Context) -> Results:
        dtype = dtype_of(context, REAL, *node.operands)
        for operand in node.operands:
            check_scalar(context, operand)
        if dtype is None or any(context.tensor(x).known_dims is None for x in node.operands):
            length = context.fresh()
        elif dtype.is_integer:
            return shapes.integer_range(context, dtype, *map(context.value, node.operands))
        else:
            start, stop, step = (context.items(operand)[0] for operand in node.operands)
            length = kernels.length_of_float_range(context, dtype, start, stop, step)
        return TensorType(dtype, [length])

    def declined(self, node: Node, context: Context) -> Results:
        if isinstance(node, Fill):
            return TensorType(context.dtype(node.value), None)
        return super().declined(node, context)
