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
import functools
from collections.abc import Iterable
from typing import Any, ClassVar, overload

import numpy as np

import loco
from loco import (
    Analysis,
    Builder,
    Context,
    Declined,
    Dialect,
    Dim,
    DType,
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
from loco.ir.interfaces import ViewOp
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

    reads_exactly: ClassVar[bool] = False
    """Whether LiteRT gives just what the expansion does, even for quantised operands."""

    quantization: PerResult = ()
    operand_quantization: PerResult = ()

    @property
    def is_approximate(self) -> bool:
        """LiteRT's integer kernels round in ways of their own."""
        inexact = self.quantization + (() if self.reads_exactly else self.operand_quantization)
        return any(each and each.is_scaled for each in inexact)

    def is_plain(self, analysis: Analysis) -> bool:
        activation = getattr(self, "fused_activation_function", Activation.NONE)
        is_quantized = any(self.quantization) or any(self.operand_quantization)
        is_retyped = getattr(self, "stored_dtype", None) is not None
        return activation is Activation.NONE and not is_quantized and not is_retyped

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
        return scaling.dequantize(b, x) if scaling and _is_narrow(x.dtype) else x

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
        scaling = self.result_scaling(index)
        if y.dtype.is_float and dtype.is_float:
            return y.astype(dtype)
        if y.dtype is dtype and not (scaling and _is_narrow(dtype)):
            return y
        if scaling is None or not y.dtype.is_float:
            raise Declined(f"no scales say how {y.dtype} becomes {dtype}")
        return scaling.quantize(b, y, dtype)

    def result_dtype(self, b: Builder) -> DType:
        """The op's `dtype`, or failing that the dtype of its `x`."""
        self.decline_if_retyped()
        return getattr(self, "dtype", None) or b[getattr(self, "x", self.operands[0])].dtype

    def decline_if_retyped(self) -> None:
        """For an expansion that does not end in `finish`."""
        if getattr(self, "stored_dtype", None):
            raise Declined("LiteRT leaves the bytes of one dtype in a tensor of another")


def _is_narrow(dtype: DType) -> bool:
    return dtype.is_integer and (dtype.bits or 0) < 32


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
class View(TFLiteOp, ViewOp):
    """An op that gives the elements of `x`, in the same order, another shape."""

    x: Value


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


def scalar(b: Builder, operand: Value) -> Var:
    """An operand that has one element, under any shape."""
    return b.reshape(b[operand], ())


def reinterpreted(b: Builder, x: Var, dtype: DType) -> Var:
    """The same bytes as another dtype. The parts of the wider lie along a last axis, low first."""
    have, want = x.dtype.bits, dtype.bits
    if have is None or want is None or min(have, want) < 8 or max(have, want) > 64:
        raise Declined(f"{x.dtype} cannot be read as {dtype}")
    if have == want:
        return b.bitcast(x, dtype)
    bits, whole = b.bitcast(x, f"uint{have}"), f"uint{max(have, want)}"
    shifts = np.arange(0, max(have, want), min(have, want), dtype=whole)
    if have > want:
        return b.bitcast((bits[..., None] >> shifts).astype(f"uint{want}"), dtype)
    parts = b.unstack(bits.astype(whole) << shifts, axis=-1)
    return b.bitcast(functools.reduce(b.bitwise_or, parts), dtype)
