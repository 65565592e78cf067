"""Makes a Gemm of a MatMul and its bias."""

from loco import Value, float16, float32, float64
from loco.dialects.onnx.ops.broadcasting import Add
from loco.dialects.onnx.ops.products import Gemm, MatMul
from loco.dialects.onnx.ops.reshaping import Reshape
from loco.dialects.onnx.simplifier.views import integers, reshaped
from loco.ir.interfaces import ViewOp
from loco.rewrite import Replacement, Rewriter


def _layer(value: Value, rewriter: Rewriter) -> tuple[MatMul, Value] | None:
    """The product with a matrix and the bias along its columns that a value is the sum of."""
    node = value.node
    for product, bias in (node.operands, node.operands[::-1]) if isinstance(node, Add) else ():
        if isinstance(product, MatMul) and rewriter.is_private(product):
            weights = rewriter.tensor(product.b)
            dims = weights.static_dims or ()
            is_matrix = len(dims) == 2 and min(dims) > 0 and len(rewriter.dims(product.a)) > 1
            is_bias = is_matrix and rewriter.tensor(bias).static_dims in (dims[1:], (1, dims[1]))
            if is_bias and weights.dtype in (float16, float32, float64):
                return product, bias
    return None


def gemm(node: Add, rewriter: Rewriter, opset: int) -> Replacement:
    product, bias = _layer(node, rewriter) or (None, None)
    if product is None or len(rewriter.dims(product)) != 2:
        return None
    return rewriter.if_it_fits(node, rewriter.add(Gemm(product.a, product.b, bias, opset=opset)))


def gemm_between_views(node: Reshape, rewriter: Rewriter, opset: int) -> Replacement:
    """Gemm takes only rows, which are free after a view, or if other layers share them."""
    product, bias = _layer(node.x, rewriter) or (None, None)
    if product is None or not rewriter.is_private(node.x.node):
        return None
    x = product.a
    readers = [user for user in rewriter.graph.users(x) if isinstance(user, MatMul | Reshape)]
    if len(readers) < 2 and not (isinstance(x.node, ViewOp) and rewriter.is_private(x.node)):
        return None
    depth = rewriter.dims(product.b)[0]
    assert isinstance(depth, int)
    rows = rewriter.add(Reshape(x, integers([-1, depth], rewriter)))
    result = rewriter.add(Gemm(rows, product.b, bias, opset=opset))
    if node.ignores_source_shape(rewriter.analysis):
        return rewriter.if_it_fits(node, rewriter.add_edited(node, x=result))
    return reshaped(result, node, rewriter)
