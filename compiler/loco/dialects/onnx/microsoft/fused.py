"""What onnxruntime's optimiser fuses activations, convolutions and products into."""

from typing import Any

from loco import Builder, Context, Declined, Results, TensorType, Value, Var, op, shapes
from loco.dialects.onnx.attributes import binding_for
from loco.dialects.onnx.microsoft.base import MICROSOFT
from loco.dialects.onnx.microsoft.fused_norms import FusedNormRules
from loco.dialects.onnx.ops.activations import Clip
from loco.dialects.onnx.ops.base import ONNX, Floats, OnnxOp
from loco.dialects.onnx.ops.pools import MaxPool, Pool, pooled
from loco.dialects.onnx.ops.products import Gemm, matmul_dims
from loco.dialects.onnx.ops.reductions import flattened_from
from loco.dialects.onnx.ops.unary import Unary
from loco.dialects.onnx.ops.windows import Conv, convolved
from loco.ir import Node
from loco.ir.interfaces import ElementwiseOp
from loco.shapes import Dims
from loco.symbolic import maximum, product


@op(MICROSOFT)
class Gelu(Unary, ElementwiseOp):
    def expand(self, b: Builder) -> Var:
        return b.gelu(b[self.x])


@op(MICROSOFT)
class QuickGelu(Unary, ElementwiseOp):
    alpha: float = 1.702

    def expand(self, b: Builder) -> Var:
        return b.silu(b[self.x], alpha=self.alpha)


@op(MICROSOFT)
class FastGelu(Unary, ElementwiseOp):
    bias: Value | None = None

    def expand(self, b: Builder) -> Var:
        return b.gelu(_plus(b[self.x], b[self.bias]), approximate=True)


@op(MICROSOFT)
class BiasGelu(Unary, ElementwiseOp):
    bias: Value

    def expand(self, b: Builder) -> Var:
        return b.gelu(b[self.x] + b[self.bias])


@op(MICROSOFT)
class BiasSoftmax(Unary):
    """The rows of `bias` repeat: each in turn with `is_inner_broadcast`, else all together."""

    bias: Value
    axis: int = 1
    is_inner_broadcast: int | None = None

    def expand(self, b: Builder) -> Var:
        x, bias = b[self.x], b[self.bias]
        axis = shapes.normalize_axis(self.axis, x.ndim)
        rows = flattened_from(b, x, axis)
        count, width = product(x.shape[:axis]), rows.shape[-1]
        given = maximum(bias.size // maximum(width, 1), 1)
        places = b.arange(count)
        picks = places // maximum(count // given, 1) if self.is_inner_broadcast else places % given
        added = b.take(b.reshape(bias, (-1, width)), picks, axis=0)
        return b.reshape(b.softmax(rows + b.reshape(added, rows.shape)), x.shape)


@op(MICROSOFT)
class BiasAdd(Unary, ElementwiseOp):
    bias: Value
    skip: Value

    def expand(self, b: Builder) -> Var:
        return b[self.x] + b[self.bias] + b[self.skip]


@op(MICROSOFT)
class BiasSplitGelu(OnnxOp):
    x: Value
    bias: Value

    def expand(self, b: Builder) -> Var:
        data, gate = b.split(b[self.x] + b[self.bias], 2, axis=-1)
        return data * b.gelu(gate)


@op(MICROSOFT)
class FusedConv(Conv):
    addend: Value | None = None
    activation: str | None = None
    activation_params: Floats = ()

    def expand(self, b: Builder) -> Var:
        return self._finished(b, _like(b, self, Conv, b[self.x], b[self.w], b[self.bias]))

    def _finished(self, b: Builder, y: Var) -> Var:
        return _activated(b, _plus(y, b[self.addend]), self.activation, self.activation_params)


@op(MICROSOFT)
class NhwcConv(Conv):
    def expand(self, b: Builder) -> Var:
        x, w = (b.moveaxis(b[value], -1, 1) for value in (self.x, self.w))
        return b.moveaxis(_like(b, self, Conv, x, w, b[self.bias]), 1, -1)


@op(MICROSOFT)
class NhwcFusedConv(FusedConv):
    def expand(self, b: Builder) -> Var:
        y = _like(b, self, Conv, b.moveaxis(b[self.x], -1, 1), b[self.w], b[self.bias])
        return self._finished(b, b.moveaxis(y, 1, -1))


@op(MICROSOFT)
class NhwcMaxPool(Pool):
    def expand(self, b: Builder) -> Var:
        return b.moveaxis(_like(b, self, MaxPool, b.moveaxis(b[self.x], -1, 1)), 1, -1)


@op(MICROSOFT)
class FusedGemm(Gemm):
    activation: str | None = None
    activation_alpha: float | None = None
    activation_beta: float | None = None
    activation_gamma: float | None = None

    def expand(self, b: Builder) -> Var:
        y = _like(b, self, Gemm, b[self.a], b[self.b], b[self.c])
        given = self.activation_alpha, self.activation_beta, self.activation_gamma
        return _activated(b, y, self.activation, tuple(x for x in given if x is not None))


@op(MICROSOFT)
class FusedMatMul(OnnxOp):
    a: Value
    b: Value
    transA: int = 0
    transB: int = 0
    transBatchA: int = 0
    transBatchB: int = 0
    alpha: float = 1.0

    def expand(self, b: Builder) -> Var:
        def arranged(x: Var, batch: int, matrix: int) -> Var:
            order: Any = _transposed(tuple(range(x.ndim)), batch, matrix)
            return b.permute_dims(x, order)

        left = arranged(b[self.a], self.transBatchA, self.transA)
        y = left @ arranged(b[self.b], self.transBatchB, self.transB)
        return y if self.alpha == 1 else y * self.alpha


@op(MICROSOFT)
class GemmFastGelu(OnnxOp):
    a: Value
    b: Value
    bias: Value | None = None

    def expand(self, b: Builder) -> Var:
        return b.gelu(_plus(b[self.a] @ b[self.b], b[self.bias]), approximate=True)


def _plus(x: Var, addend: Var | None) -> Var:
    return x if addend is None else x + addend


def _like(b: Builder, node: Node, plain: type[Node], *operands: Var | None) -> Var:
    """The result of a plain op that has the attributes of a fused one."""
    shared = set(binding_for(plain).fields) | {"opset"}
    names = shared.intersection(node.schema.field_names, plain.schema.field_names)
    return b.call_all(plain, *operands, **{name: getattr(node, name) for name in names})[0]


def _activated(b: Builder, x: Var, name: str | None, parameters: Floats) -> Var:
    """Apply the ONNX op of a name. `parameters` are its attributes, in order."""
    if not name:
        return x
    cls = ONNX.ops.get(name)
    if cls is None or not (cls is Clip or issubclass(cls, Unary)):
        raise Declined(f"{name!r} is not a known activation")
    names = [field.name for field in binding_for(cls).fields.values()]
    return b.call_all(cls, x, **dict(zip(names, parameters, strict=False)))[0]


def channels_first(dims: Dims | None) -> Dims | None:
    """The dims of a channels-last image, in ONNX's order."""
    return dims and (dims[0], *dims[1:][-1:], *dims[1:-1])


def channels_last(dims: Dims) -> Dims:
    """The inverse of `channels_first`."""
    return dims[0], *dims[2:], dims[1]


def _transposed(dims: Dims, batch: int, matrix: int) -> Dims:
    if batch:
        dims = (*dims[1:-1], *dims[:1], *dims[1:][-1:])
    return shapes.swap_last_axes(dims, matrix)


class FusedRules(FusedNormRules):
    def visit_BiasSplitGelu(self, node: BiasSplitGelu, context: Context) -> Results:
        batch, steps, width = context.dims(node.x, rank=3)
        return context.tensor(node.x).with_dims(
            (batch, steps, shapes.divide_evenly(context, width, 2))
        )

    def visit_NhwcConv(self, node: Conv, context: Context) -> Results:
        x, w = context.tensor(node.x), context.tensor(node.w).known_dims
        # The fused op keeps its weights as Conv does.
        w = w if isinstance(node, NhwcFusedConv) else channels_first(w)
        return x.with_dims(
            channels_last(convolved(context, node, channels_first(x.known_dims), w, node.bias))
        )

    visit_NhwcFusedConv = visit_NhwcConv

    def visit_NhwcMaxPool(self, node: NhwcMaxPool, context: Context) -> Results:
        x = context.tensor(node.x)
        return x.with_dims(channels_last(pooled(context, node, channels_first(x.known_dims))))

    def visit_FusedMatMul(self, node: FusedMatMul, context: Context) -> Results:
        a, b = context.tensor(node.a), context.tensor(node.b)
        if a.known_dims is None or b.known_dims is None:
            return a.with_dims(None)
        left = _transposed(a.dims, node.transBatchA, node.transA)
        return a.with_dims(
            shapes.matmul(context, left, _transposed(b.dims, node.transBatchB, node.transB))
        )

    def visit_GemmFastGelu(self, node: GemmFastGelu, context: Context) -> Results:
        return TensorType(context.dtype(node.a, node.b), matmul_dims(context, node.a, node.b))
