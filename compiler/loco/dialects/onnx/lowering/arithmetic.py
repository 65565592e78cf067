"""Lowerings of elementwise ops, reductions and products."""

from collections.abc import Callable

from loco import Value
from loco.dialects import canonical
from loco.dialects.onnx.lowering.emitting import converted, dtype_of, integers, scalar, scaled
from loco.dialects.onnx.ops import broadcasting, products, reductions, unary
from loco.rewrite import Pattern, Rewriter

_UNARY: dict[type, Callable[[Value], canonical.Unary]] = {
    unary.Abs: canonical.EltwiseAbs,
    unary.Ceil: canonical.EltwiseCeil,
    unary.Cos: canonical.EltwiseCos,
    unary.Erf: canonical.EltwiseErf,
    unary.Exp: canonical.EltwiseExp,
    unary.Floor: canonical.EltwiseFloor,
    unary.Log: canonical.EltwiseLog,
    unary.Neg: canonical.EltwiseNeg,
    unary.Not: canonical.LogicalNot,
    unary.Relu: canonical.ReLU,
    unary.Sigmoid: canonical.Sigmoid,
    unary.Sin: canonical.EltwiseSin,
    unary.Sqrt: canonical.EltwiseSqrt,
    unary.Tanh: canonical.Tanh,
}
_BINARY: dict[type, Callable[[Value, Value], canonical.Binary]] = {
    broadcasting.Add: canonical.EltwiseAdd,
    broadcasting.And: canonical.LogicalAnd,
    broadcasting.Div: canonical.EltwiseDiv,
    broadcasting.Equal: canonical.Equal,
    broadcasting.Greater: canonical.Greater,
    broadcasting.GreaterOrEqual: canonical.GreaterEqual,
    broadcasting.Less: canonical.Less,
    broadcasting.LessOrEqual: canonical.LessEqual,
    broadcasting.Max: canonical.EltwiseMax,
    broadcasting.Min: canonical.EltwiseMin,
    broadcasting.Mul: canonical.EltwiseMul,
    broadcasting.Or: canonical.LogicalOr,
    broadcasting.Sub: canonical.EltwiseSub,
    broadcasting.Sum: canonical.EltwiseAdd,
    broadcasting.Xor: canonical.NotEqual,
}
_REDUCTIONS: dict[type, canonical.ReduceFunc] = {
    reductions.ReduceMax: "max",
    reductions.ReduceMean: "mean",
    reductions.ReduceMin: "min",
    reductions.ReduceProd: "prod",
    reductions.ReduceSum: "sum",
}


def lower_unary(node: unary.Unary, rewriter: Rewriter) -> Value | None:
    twin = _UNARY.get(type(node))
    return None if twin is None else rewriter.add(twin(node.x))


def lower_broadcasting(node: broadcasting.Broadcasting, rewriter: Rewriter) -> Value | None:
    twin = _BINARY.get(type(node))
    if twin is None:
        return None
    result, *others = node.operands
    for other in others:
        result = rewriter.add(twin(result, other))
    return result


def lower_pow(node: broadcasting.Pow, rewriter: Rewriter) -> Value:
    dtype = dtype_of(rewriter, node.a)
    exponent = converted(rewriter, node.b, dtype) if dtype.is_float else node.b
    return rewriter.add(canonical.EltwisePow(node.a, exponent))


def lower_where(node: broadcasting.Where, rewriter: Rewriter) -> Value:
    return rewriter.add(canonical.Select(node.condition, node.x, node.y))


def lower_clip(node: unary.Clip, rewriter: Rewriter) -> Value:
    result = node.x
    for limit, attribute, twin in (
        (node.min, node.min_attribute, canonical.EltwiseMax),
        (node.max, node.max_attribute, canonical.EltwiseMin),
    ):
        if attribute is not None:
            limit = scalar(rewriter, attribute, node.x)
        if limit is not None:
            result = rewriter.add(twin(result, limit))
    return result


def lower_cast(node: unary.Conversion, rewriter: Rewriter) -> Value | None:
    dtype = dtype_of(rewriter, node)
    if (dtype.bits or 0) < (16 if dtype.is_float else 8):
        return None  # ONNX saturates and rounds narrow types in ways of its own
    return rewriter.add(canonical.Cast(node.x, dtype))


def lower_reduction(node: reductions.Reduction, rewriter: Rewriter) -> Value | None:
    func = _REDUCTIONS.get(type(node))
    if func is None:
        return None
    axes = integers(rewriter, node.axes, node.axes_attribute)
    if not axes and node.noop_with_empty_axes == 1:
        return node.x
    return rewriter.add(canonical.TensorReduce(node.x, axes or None, func, node.keepdims == 1))


def lower_softmax(node: reductions.Softmax, rewriter: Rewriter) -> Value:
    add = rewriter.add
    if node.opset >= 13:
        return add(canonical.TensorSoftmax(node.x, -1 if node.axis is None else node.axis))
    # Older opsets normalise over the axis and all that follow it, together.
    axes = tuple(range(len(rewriter.dims(node.x))))[1 if node.axis is None else node.axis :]
    if len(axes) == 1:
        return add(canonical.TensorSoftmax(node.x, -1))
    peak = add(canonical.TensorReduce(node.x, axes, "max"))
    weights = add(canonical.EltwiseExp(add(canonical.EltwiseSub(node.x, peak))))
    return add(canonical.EltwiseDiv(weights, add(canonical.TensorReduce(weights, axes, "sum"))))


def lower_matmul(node: products.MatMul, rewriter: Rewriter) -> Value:
    return rewriter.add(canonical.BatchMatMul(node.a, node.b))


def lower_gemm(node: products.Gemm, rewriter: Rewriter) -> Value:
    add = rewriter.add
    left = add(canonical.MatrixEncode(node.a, "WH" if node.transA else "HW"))
    right = add(canonical.MatrixEncode(node.b, "WH" if node.transB else "HW"))
    product = add(canonical.MatrixDecode(add(canonical.MatMul(left, right))))
    result = scaled(rewriter, product, node.alpha)
    if node.c is None or node.beta == 0:
        return result
    return add(canonical.EltwiseAdd(result, scaled(rewriter, node.c, node.beta)))


PATTERNS: list[Pattern] = [
    lower_unary,
    lower_broadcasting,
    lower_pow,
    lower_where,
    lower_clip,
    lower_cast,
    lower_reduction,
    lower_softmax,
    lower_matmul,
    lower_gemm,
]
