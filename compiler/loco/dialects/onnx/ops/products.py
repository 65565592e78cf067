"""Matrix products."""

from collections.abc import Sequence

from loco import Context, Results, TensorType, Value, float32, int32, int64, op, shapes
from loco.dialects.canonical.builder import Builder, Var
from loco.dialects.onnx.ops.base import ONNX, OnnxOp, OnnxRule


@op(ONNX)
class MatMul(OnnxOp):
    a: Value
    b: Value

    def expand(self, b: Builder) -> Var:
        return b[self.a] @ b[self.b]


@op(ONNX)
class MatMulInteger(OnnxOp):
    a: Value
    b: Value
    a_zero_point: Value | None = None
    b_zero_point: Value | None = None

    def expand(self, b: Builder) -> Var:
        return centred_product(b, b[self.a], b[self.a_zero_point], b[self.b], b[self.b_zero_point])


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

    def expand(self, b: Builder) -> Var:
        total = centred_product(b, b[self.a], b[self.a_zero_point], b[self.b], b[self.b_zero_point])
        scale = product_scale(b, b[self.a_scale], b[self.b_scale])
        return requantized(b, total, scale, b[self.y_scale], b[self.y_zero_point])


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

    @property
    def needs_matrix(self) -> bool:
        """Whether `a` is a matrix, or a vector that stands for one row."""
        return self.opset < 29 or self.dialect is not ONNX

    def expand(self, b: Builder) -> Var:
        a, c = b[self.a], b[self.c]
        left = as_rows(b, a) if self.needs_matrix else a
        left = left.mT if self.transA and left.ndim > 1 else left
        result = _scaled(left @ (b[self.b].mT if self.transB else b[self.b]), self.alpha)
        if c is not None and self.beta:
            # Stating it first keeps the sum from broadcasting the product.
            shapes.broadcast_to(b.reasoner, c.tensor.known_dims or (), result.shape)
            result = result + _scaled(c, self.beta)
        return result.astype(a.dtype)


@op(ONNX)
class GroupedMatMul(OnnxOp):
    x: Value
    weights: Value
    group_indices: Value
    bias: Value | None = None
    transB: int = 0

    def expand(self, b: Builder) -> Var:
        x, weights, groups, bias = b[self.x], b[self.weights], b[self.group_indices], b[self.bias]
        weights = weights.mT if self.transB else weights
        every = b.einsum("mk,gkn->mgn", x, weights)  # smaller than a matrix for each pick
        every = every if bias is None else every + bias
        return b.gather_nd(every, groups.astype(int64)[..., None], batch_dims=1)


@op(ONNX)
class Einsum(OnnxOp):
    inputs: Sequence[Value]
    equation: str

    def expand(self, b: Builder) -> Var:
        return b.einsum(self.equation, *[b[x] for x in self.inputs])


@op(ONNX)
class Det(OnnxOp):
    x: Value

    def expand(self, b: Builder) -> Var:
        return b.det(b[self.x])


def _scaled(x: Var, factor: float) -> Var:
    if factor == 1:
        return x
    return x * (int(factor) if x.dtype.is_integer and factor % 1 == 0 else factor)


def as_rows(b: Builder, a: Var) -> Var:
    """A Gemm's first operand as a matrix."""
    return b.reshape(a, as_matrix(b.reasoner, a.value))


def _per_line(b: Builder, parameter: Var, *, of_rows: bool) -> Var:
    """A scale or a zero point, of which a vector has an element for each row or each column."""
    if parameter.size == 1:
        return b.reshape(parameter, ())
    return parameter[:, None] if of_rows and parameter.ndim == 1 else parameter


def centred_product(
    b: Builder, left: Var, left_zero: Var | None, right: Var, right_zero: Var | None
) -> Var:
    """The product of two matrices of codes, each less its zero point. Integers give int32."""
    dtype = int32 if left.dtype.is_integer and right.dtype.is_integer else float32

    def centred(x: Var, zero: Var | None, of_rows: bool) -> Var:
        x = x.astype(dtype)
        return x if zero is None else x - _per_line(b, zero.astype(dtype), of_rows=of_rows)

    return centred(left, left_zero, True) @ centred(right, right_zero, False)


def product_scale(b: Builder, left: Var, right: Var) -> Var:
    """The scale of a `centred_product`, from those of its sides."""
    left, right = b.widened(left), b.widened(right)
    return _per_line(b, left, of_rows=True) * _per_line(b, right, of_rows=False)


def requantized(b: Builder, total: Var, scale: Var, new_scale: Var, zero_point: Var) -> Var:
    """Codes of another scale. As in onnxruntime, the scales are combined first."""
    factor = scale / _per_line(b, b.widened(new_scale), of_rows=True)
    return b.quantize(total.astype(factor.dtype) * factor, 1.0, zero_point, axis=-2)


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
        a = as_matrix(context, node.a) if node.needs_matrix else context.dims(node.a)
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
