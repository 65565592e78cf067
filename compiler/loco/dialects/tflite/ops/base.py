"""The dialect, and what its ops share.

A class is named after its operator in the schema (`CONV_2D` is `Conv2D`), its operands are in the
operator's order, and its attributes are named after the operator's options. The reader needs
nothing else. A result has the dtype in the op's `dtype`, or failing that the dtype of its `x`.
Some kernels neither check nor set their result's dtype. Their ops have a `stored_dtype`, which the
reader fills where the file's differs from that of `x`.

An expansion that does arithmetic reads its operands through `real` and ends in `finish`, which
serves float, integer, quantised and hybrid nodes alike:

    def expand(self, b: Builder) -> Var:
        y = self.real(b, self.x) @ self.real(b, self.weights).T
        if self.bias is not None:
            y = y + self.real_bias(b, self.bias, self.x, self.weights)
        return self.finish(b, y)

One that only moves or picks elements reads `b[self.x]`, and so stays in integers.
"""

import enum
from collections.abc import Iterable, Sequence
from typing import Any, overload

import loco
from loco import (
    Array,
    Builder,
    Context,
    Declined,
    Dialect,
    Dim,
    DType,
    Evaluation,
    Node,
    Op,
    ShapeError,
    TensorType,
    Value,
    Var,
    op,
    shapes,
)
from loco.dialects.tflite.quantization import PerResult, Quantization, quantization_of
from loco.symbolic import product

TFLITE = Dialect("tflite")


class Activation(enum.Enum):
    """A function that is fused into an op's result."""

    NONE = 0
    RELU = 1
    RELU_N1_TO_1 = 2
    RELU6 = 3
    TANH = 4
    SIGN_BIT = 5

    def apply(self, b: Builder, x: Var) -> Var:
        """The function itself, as a recurrent cell applies it."""
        if self is Activation.SIGN_BIT:
            return b.signbit(x).astype(x.dtype)
        return b.tanh(x) if self is Activation.TANH else self.clamp(b, x)

    def clamp(self, b: Builder, x: Var) -> Var:
        """What it does when fused. LiteRT only narrows the range, so it skips TANH and SIGN_BIT."""
        if self is Activation.RELU:
            return b.relu(x)
        if self is Activation.RELU6:
            return b.clip(x, 0, 6)
        return b.clip(x, -1, 1) if self is Activation.RELU_N1_TO_1 else x


@op(TFLITE, family=True, kw_only=True)
class TFLiteNode(Node):
    """An operator with any number of results.

    Its quantisation is an attribute, because it decides what the operator computes.

    Attributes:
        operand_quantization: That of each operand that is present, or nothing if none has any.
    """

    quantization: PerResult = ()
    operand_quantization: PerResult = ()

    def upgrade(self) -> None:
        """Take the operands' quantisation from their producers, unless the node has it already."""
        found = tuple(map(quantization_of, self.operands))
        if any(found) and not self.operand_quantization:
            self.operand_quantization = found

    def scaling(self, operand: Value) -> Quantization | None:
        """An operand's quantisation, if it has a scale."""
        pairs = zip(self.operands, self.operand_quantization, strict=False)
        return next((each for x, each in pairs if x is operand and each and each.is_scaled), None)

    def result_scaling(self, index: int = 0) -> Quantization | None:
        """A result's quantisation, if it has a scale."""
        found = self.quantization[index] if self.quantization else None
        return found if found and found.is_scaled else None

    @overload
    def real(self, b: Builder, operand: Value) -> Var: ...
    @overload
    def real(self, b: Builder, operand: None) -> None: ...
    def real(self, b: Builder, operand: Value | None) -> Var | None:
        """The numbers that an operand stands for. Kernels ignore the scale of an int32 or int64."""
        if operand is None:
            return None
        x, scaling = b[operand], self.scaling(operand)
        if scaling is None or not x.dtype.is_integer or (x.dtype.bits or 0) >= 32:
            return x
        return scaling.dequantize(b, x)

    def real_bias(self, b: Builder, bias: Value, x: Value, weights: Value) -> Var:
        """A bias, flat. An integer one has the scale of the products, whatever the file says."""
        flat = b.reshape(b[bias], (b[bias].size,))
        first, second = self.scaling(x), self.scaling(weights)
        if not flat.dtype.is_integer or first is None or second is None:
            return flat
        return flat.astype(loco.float32) * (first.scales * second.scales)

    def finish(self, b: Builder, y: Var, index: int = 0, dtype: DType | None = None) -> Var:
        """Real numbers as the result at `index`: after any fused activation, and quantised.

        Args:
            dtype: The result's, if it is neither the op's `dtype` nor that of its `x`.
        """
        y = getattr(self, "fused_activation_function", Activation.NONE).clamp(b, y)
        return self.encode(b, y, index, dtype)

    def encode(self, b: Builder, y: Var, index: int = 0, dtype: DType | None = None) -> Var:
        """`finish` without the activation, for an op that applies it elsewhere."""
        dtype = dtype or self.result_dtype(b)
        if not (y.dtype.is_float and dtype.is_integer):
            return y.astype(dtype)
        if (scaling := self.result_scaling(index)) is None:
            raise Declined(f"the {dtype} result has no scale")
        return scaling.quantize(b, y, dtype)

    def result_dtype(self, b: Builder) -> DType:
        """The op's `dtype`, or failing that the dtype of its `x`."""
        if getattr(self, "stored_dtype", None):
            raise Declined("LiteRT leaves the bytes of one dtype in a tensor of another")
        return getattr(self, "dtype", None) or b[getattr(self, "x", self.operands[0])].dtype

    def compute(self, run: Evaluation) -> Array | Sequence[Array]:
        if any(each and (each.scale or each.blocks) for each in self.quantization):
            raise Declined("elements alone would lose their quantisation")
        if getattr(self, "stored_dtype", None):
            raise Declined("LiteRT leaves the bytes of one dtype in a tensor of another")
        return self.compute_plain(run)

    def compute_plain(self, run: Evaluation) -> Array | Sequence[Array]:
        """The kernel, for results that are not quantised."""
        return super().compute(run)


@op(TFLITE, family=True)
class TFLiteOp(TFLiteNode, Op):
    """An operator with one result."""


@op(TFLITE, family=True)
class Unary(TFLiteOp):
    """An op whose result has the shape of `x`, unless it has a rule of its own."""

    x: Value


@op(TFLITE, family=True, kw_only=True)
class Fused(TFLiteOp):
    """An op that may apply an activation to its result."""

    fused_activation_function: Activation = Activation.NONE


@op(TFLITE, family=True)
class View(TFLiteOp):
    """An op that gives the elements of `x`, in the same order, another shape."""

    x: Value

    def compute_plain(self, run: Evaluation) -> Array:
        return run[self.x].reshape(run.shape())


def result(node: Any, context: Context, dims: Iterable[Dim] | None) -> TensorType:
    """A result of `node` that has these dims."""
    dtype: DType | None = getattr(node, "dtype", None) or getattr(node, "stored_dtype", None)
    if dtype is None and hasattr(node, "x"):
        dtype = context.dtype(node.x)
    return TensorType(dtype, dims)


def sizes(context: Context, operand: Value, count: int | None = None) -> shapes.Dims:
    """The elements of an operand that lists sizes, of which there must be `count` if given."""
    values = context.values(operand)
    if count not in (None, len(values)):
        raise ShapeError(f"{operand.label} must have {count} elements, not {len(values)}")
    return shapes.non_negative(context, values)


def is_misread(context: Context, *operands: Value) -> bool:
    """For a kernel that takes these operands for int32 without looking: whether one is not."""
    return any(context.dtype(operand) not in (None, loco.int32) for operand in operands)


def assume_equal(context: Context, first: Dim, second: Dim) -> bool:
    """Assume that two sizes are equal, as they must be for LiteRT's back ends to agree."""
    return all(context.assume_at_most(gap, 0) for gap in (first - second, second - first))


def size_or_rest(context: Context, size: Dim, rest: Dim) -> Dim:
    """What a size means where -1 stands for `rest`."""
    if context.assume(size >= 0):
        return size
    context.require(size >= -1, f"{size} is not a size")
    return rest if context.proves(size < 0) else context.fresh()


def axis_in(context: Context, operand: Value, rank: int) -> int:
    """The position of the axis that an operand names."""
    axes = context.ints(operand)
    if len(axes) != 1:
        raise ShapeError(f"{operand.label} must name one axis, not {len(axes)}")
    return shapes.normalize_axis(axes[0], rank)


def dims_of_rank_from(context: Context, operand: Value, least: int) -> shapes.Dims:
    """The dims of an operand that needs `least` axes or more."""
    dims = context.dims(operand)
    if len(dims) < least:
        raise ShapeError(f"{operand.label} must have rank {least} or more, not {len(dims)}")
    return dims


def leading_dims(context: Context, operand: Value, count: int) -> shapes.Dims:
    """The first `count` dims of an operand on which LiteRT ignores any others."""
    if context.tensor(operand).known_dims is None:
        return context.fresh_dims(count)
    return dims_of_rank_from(context, operand, count)[:count]


def check_count(context: Context, operand: Value | None, count: Dim, what: str) -> None:
    """Require an operand of any shape, such as a bias, to have `count` elements."""
    if operand is not None and (dims := context.tensor(operand).known_dims) is not None:
        context.unify(product(dims), count, f"the size of {operand.label} and {what}")


def unscaled(run: Evaluation, operand: Value) -> Array:
    """The operand's elements, if they are sure to mean what they say and not to be quantised."""
    dtype = run.tensor(operand).dtype
    if dtype is None or (dtype.is_integer and (dtype.bits or 0) < 32):
        raise Declined("the elements may be quantised")
    return run[operand]
