"""Ops that combine the elements of several operands, with numpy's broadcasting."""

from typing import ClassVar

from loco import kernels, shapes
from loco.dialects.canonical.base import (
    ANY,
    BOOL,
    CANONICAL,
    NUMBER,
    REAL,
    FamilyRule,
    Kinds,
    dtype_of,
    in_domain,
    shared_layout,
    unblocked,
)
from loco.inference import Context, Results
from loco.ir import Evaluation, Op, Value, op
from loco.types import Array, Domain, DType, TensorType
from loco.types.dtypes import bool_


@op(CANONICAL, family=True)
class Binary(Op):
    """Combines two operands of one dtype and one domain. A scalar goes with any domain."""

    kernel: ClassVar[kernels.Elementwise]
    kinds: ClassVar[Kinds] = REAL
    """The kinds of dtype that it takes."""

    lhs: Value
    rhs: Value

    def compute(self, run: Evaluation) -> Array:
        return self.kernel(run.reasoner, run[self.lhs], run[self.rhs])


@op(CANONICAL)
class EltwiseAdd(Binary):
    """`lhs + rhs`."""

    kernel = kernels.add
    kinds = NUMBER


@op(CANONICAL)
class EltwiseSub(Binary):
    """`lhs - rhs`."""

    kernel = kernels.subtract
    kinds = NUMBER


@op(CANONICAL)
class EltwiseMul(Binary):
    """`lhs * rhs`."""

    kernel = kernels.multiply
    kinds = NUMBER


@op(CANONICAL)
class EltwiseDiv(Binary):
    """`lhs / rhs`. Integers truncate towards zero."""

    kernel = kernels.divide
    kinds = NUMBER


@op(CANONICAL)
class EltwiseFloorDiv(Binary):
    """`lhs // rhs`, as in Python."""

    kernel = kernels.floor_divide


@op(CANONICAL)
class EltwiseFloorMod(Binary):
    """`lhs % rhs`, as in Python."""

    kernel = kernels.floor_mod


@op(CANONICAL)
class EltwisePow(Binary):
    """`lhs ** rhs`."""

    kernel = kernels.power


@op(CANONICAL)
class EltwiseMax(Binary):
    """The greater of the two."""

    kernel = kernels.maximum


@op(CANONICAL)
class EltwiseMin(Binary):
    """The lesser of the two."""

    kernel = kernels.minimum


@op(CANONICAL)
class LogicalAnd(Binary):
    """`lhs and rhs`."""

    kernel = kernels.logical_and
    kinds = BOOL


@op(CANONICAL)
class LogicalOr(Binary):
    """`lhs or rhs`."""

    kernel = kernels.logical_or
    kinds = BOOL


@op(CANONICAL, family=True)
class Comparison(Binary):
    """A binary op whose result is bool."""


@op(CANONICAL)
class Equal(Comparison):
    """`lhs == rhs`."""

    kernel = kernels.equal
    kinds = ANY


@op(CANONICAL)
class NotEqual(Comparison):
    """`lhs != rhs`."""

    kernel = kernels.not_equal
    kinds = ANY


@op(CANONICAL)
class Less(Comparison):
    """`lhs < rhs`."""

    kernel = kernels.less


@op(CANONICAL)
class LessEqual(Comparison):
    """`lhs <= rhs`."""

    kernel = kernels.less_equal


@op(CANONICAL)
class Greater(Comparison):
    """`lhs > rhs`."""

    kernel = kernels.greater


@op(CANONICAL)
class GreaterEqual(Comparison):
    """`lhs >= rhs`."""

    kernel = kernels.greater_equal


@op(CANONICAL)
class Select(Op):
    """`if_true` where `condition` holds, and `if_false` elsewhere."""

    condition: Value
    if_true: Value
    if_false: Value

    def compute(self, run: Evaluation) -> Array:
        return kernels.select(run[self.condition], run[self.if_true], run[self.if_false])


class BroadcastingRules(FamilyRule):
    def visit_Binary(self, node: Binary, context: Context) -> Results:
        dtype = dtype_of(context, node.kinds, node.lhs, node.rhs)
        return _broadcast(context, node, bool_ if isinstance(node, Comparison) else dtype)

    def visit_Select(self, node: Select, context: Context) -> Results:
        dtype_of(context, BOOL, node.condition)
        return _broadcast(context, node, context.dtype(node.if_true, node.if_false))


def _broadcast(context: Context, node: Op, dtype: DType | None) -> TensorType:
    types = [unblocked(context, operand) for operand in node.operands]
    domain = next((t.domain for t in types if t.domain is not Domain.TENSOR), Domain.TENSOR)
    if domain is not Domain.TENSOR:
        for operand, type_ in zip(node.operands, types, strict=True):
            if type_.known_dims != ():
                in_domain(context, operand, domain)
    layout = shared_layout(*types)
    if any(type_.known_dims is None for type_ in types):
        return TensorType(dtype, None, domain=domain)
    dims = shapes.broadcast(context, *[type_.dims for type_ in types])
    keeps_axes = any(type_.layout is not None and type_.rank == len(dims) for type_ in types)
    return TensorType(dtype, dims, domain=domain, layout=layout if keeps_axes else None)
