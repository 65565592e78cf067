"""Matrix products."""

from collections.abc import Sequence

from loco import Context, Results, ShapeError, TensorType, Value, int32, op, shapes
from loco.dialects.onnx.ops.base import ONNX, OnnxOp, OnnxRule


@op(ONNX)
class MatMul(OnnxOp):
    a: Value
    b: Value


@op(ONNX)
class MatMulInteger(OnnxOp):
    a: Value
    b: Value
    a_zero_point: Value | None = None
    b_zero_point: Value | None = None


@op(ONNX)
class QLinearMatMul(OnnxOp):
    a: Value
    a_scale: Value
    a_zero_point: Value
    b: Value
    b_scale: Value
    b_zero_point: Value
    y_scale: Value
    y_zero_point: Value


@op(ONNX)
class Gemm(OnnxOp):
    a: Value
    b: Value
    c: Value | None = None
    alpha: float = 1.0
    beta: float = 1.0
    transA: int = 0
    transB: int = 0
    opset: int = 13


@op(ONNX)
class GroupedMatMul(OnnxOp):
    x: Value
    weights: Value
    group_indices: Value
    bias: Value | None = None
    transB: int = 0


@op(ONNX)
class Einsum(OnnxOp):
    inputs: Sequence[Value]
    equation: str


@op(ONNX)
class Det(OnnxOp):
    x: Value


def matmul_dims(context: Context, a: Value, b: Value) -> shapes.Dims | None:
    """The dims of `a @ b`, if both ranks are known."""
    left, right = context.tensor(a).known_dims, context.tensor(b).known_dims
    return None if left is None or right is None else shapes.matmul(context, left, right)


def as_matrix(context: Context, a: Value) -> shapes.Dims:
    """The dims of a Gemm's first operand. onnxruntime takes a vector for one row."""
    dims = context.tensor(a).known_dims or ()
    return (1, *dims) if len(dims) == 1 else context.dims(a, rank=2)


def gemm_dims(
    context: Context, a: shapes.Dims, b: Value, c: Value | None, swaps: tuple[int, int]
) -> shapes.Dims:
    """The dims of `a @ b + c`, where `swaps` says which of `a` and `b` are transposed."""
    left = shapes.swap_last_axes(a, swaps[0])
    right = shapes.swap_last_axes(context.dims(b, rank=2), swaps[1])
    result = shapes.matmul(context, left, right)
    addend = None if c is None else context.tensor(c).known_dims
    return shapes.broadcast_to(context, addend or (), result)


class ProductRules(OnnxRule):
    def visit_MatMul(self, node: MatMul, context: Context) -> Results:
        return TensorType(context.dtype(node.a, node.b), matmul_dims(context, node.a, node.b))

    def visit_MatMulInteger(self, node: MatMulInteger, context: Context) -> Results:
        return TensorType(int32, matmul_dims(context, node.a, node.b))

    def visit_QLinearMatMul(self, node: QLinearMatMul, context: Context) -> Results:
        return TensorType(context.dtype(node.y_zero_point), matmul_dims(context, node.a, node.b))

    def visit_Gemm(self, node: Gemm, context: Context) -> Results:
        is_matrix = node.opset < 29 or node.dialect is not ONNX
        a = as_matrix(context, node.a) if is_matrix else context.dims(node.a)
        dims = gemm_dims(context, a, node.b, node.c, (node.transA, node.transB))
        return TensorType(context.dtype(*node.operands), dims)

    def visit_GroupedMatMul(self, node: GroupedMatMul, context: Context) -> Results:
        weights = shapes.swap_last_axes(context.dims(node.weights, rank=3), node.transB)
        rows, columns = shapes.matmul(context, context.dims(node.x, rank=2), weights[1:])
        tokens, picks = context.dims(node.group_indices, rank=2)
        return context.tensor(node.x).with_dims(
            (context.unify(rows, tokens, "token counts"), picks, columns)
        )

    def visit_Einsum(self, node: Einsum, context: Context) -> Results:
        dims = shapes.einsum(context, node.equation, [context.dims(x) for x in node.inputs])
        return TensorType(context.dtype(*node.inputs), dims)

    def visit_Det(self, node: Det, context: Context) -> Results:
        x = context.tensor(node.x)
        if x.rank < 2:
            raise ShapeError(f"the input must have rank 2 or more, not {x.rank}")
        context.unify(x.dims[-2], x.dims[-1], "the sides of a square matrix")
        return x.with_dims(x.dims[:-2])
