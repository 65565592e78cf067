"""Ops on sequences and optionals."""

from collections.abc import Sequence

from loco import (
    UNKNOWN,
    Context,
    Declined,
    Dim,
    Results,
    ShapeError,
    TensorType,
    Type,
    Value,
    bool_,
    int64,
    op,
    shapes,
)
from loco.dialects.canonical.builder import Builder, Var
from loco.dialects.canonical.sequences import PackOptional, Unpack
from loco.dialects.onnx.dtypes import from_onnx
from loco.dialects.onnx.ops.base import ONNX, OnnxOp, OnnxRule
from loco.dialects.onnx.ops.joining import concatenated, joined, stacked
from loco.symbolic import ceil_div, equal, product
from loco.types import OptionalType, SequenceType, sequence_of, shared_dims

_MAX_LISTED = 1024  # the longest sequence whose tensors are followed one by one


@op(ONNX)
class SequenceEmpty(OnnxOp):
    dtype: int = 1

    def expand(self, b: Builder) -> Var:
        return b.pack([], dtype=from_onnx(self.dtype))


@op(ONNX)
class SequenceConstruct(OnnxOp):
    inputs: Sequence[Value]

    def expand(self, b: Builder) -> Var:
        return b.pack([b[x] for x in self.inputs])


@op(ONNX)
class SequenceInsert(OnnxOp):
    sequence: Value
    tensor: Value
    at: Value | None = None

    def expand(self, b: Builder) -> Var:
        tensors = b.unpack(b[self.sequence])
        at = _known_position(b, self.at, len(tensors), len(tensors), spare=1)
        return b.pack([*tensors[:at], b[self.tensor], *tensors[at:]])


@op(ONNX)
class SequenceErase(OnnxOp):
    sequence: Value
    at: Value | None = None

    def expand(self, b: Builder) -> Var:
        tensors = b.unpack(b[self.sequence])
        erased = tensors.pop(_known_position(b, self.at, -1, len(tensors)))
        return b.pack(tensors, dtype=erased.tensor.dtype)


@op(ONNX)
class SequenceAt(OnnxOp):
    sequence: Value
    at: Value

    def expand(self, b: Builder) -> Var:
        tensors = b.unpack(b[self.sequence])
        at = _position(b.reasoner, self.at, 0, len(tensors))
        if at is not None:
            return tensors[at]
        index = b.reshape(b[self.at], ())
        if len({tensor.shape for tensor in tensors}) == 1:
            return b.take(b.stack(tensors), index, axis=0)
        return _chosen(b, tensors, b.where(index < 0, index + len(tensors), index))


@op(ONNX)
class SequenceLength(OnnxOp):
    sequence: Value

    def expand(self, b: Builder) -> Var:
        return b.asarray(len(b.unpack(b[self.sequence])), int64)


@op(ONNX)
class SplitToSequence(OnnxOp):
    x: Value
    split: Value | None = None
    axis: int = 0
    keepdims: int = 1

    def expand(self, b: Builder) -> Var:
        x, split = b[self.x], b[self.split]
        size = x.shape[shapes.normalize_axis(self.axis, x.ndim)]
        if split is not None and split.ndim and split.size != 0:
            return b.pack(b.split(x, split, axis=self.axis))
        piece = 1 if split is None or split.ndim else b.sizes(split)[0]
        sizes = _pieces(b.reasoner, size, piece)
        if sizes is None:
            raise Declined("the length of the sequence is not known")
        pieces = b.split(x, sizes, axis=self.axis) if sizes else []
        if not self.keepdims:
            pieces = [b.squeeze(part, self.axis) for part in pieces]
        return b.pack(pieces, dtype=x.tensor.dtype)


@op(ONNX)
class ConcatFromSequence(OnnxOp):
    sequence: Value
    axis: int
    new_axis: int = 0

    def expand(self, b: Builder) -> Var:
        tensors = b.unpack(b[self.sequence])
        if not tensors:
            raise ShapeError("there is nothing to join")
        return b.stack(tensors, axis=self.axis) if self.new_axis else joined(b, tensors, self.axis)


@op(ONNX)
class Optional(OnnxOp):
    x: Value | None = None
    type: Type = UNKNOWN

    def expand(self, b: Builder) -> Var:
        if self.x is None:
            raise Declined("an empty optional has no canonical form")
        return b.call(PackOptional, [b[self.x]])


@op(ONNX)
class OptionalHasElement(OnnxOp):
    x: Value | None = None

    def expand(self, b: Builder) -> Var:
        is_present = _is_present(b.reasoner, self.x)
        if is_present is None:
            raise Declined("only a run can tell whether the optional is empty")
        return b.asarray(is_present)


@op(ONNX)
class OptionalGetElement(OnnxOp):
    x: Value

    def expand(self, b: Builder) -> Var:
        if not _is_present(b.reasoner, self.x):
            raise Declined("the optional may be empty")
        x = b[self.x]
        return b.call_all(Unpack, x, 1)[0] if isinstance(x.type, OptionalType) else x


def sequence_type(context: Context, operand: Value) -> SequenceType:
    """The type of an operand that must be a sequence."""
    type_ = context.type(operand)
    if type_ is UNKNOWN:
        return SequenceType(None)
    if not isinstance(type_, SequenceType):
        if isinstance(type_, TensorType):
            raise ShapeError(f"{operand.label} must be a sequence, not {type_}")
        raise Declined(f"nothing is known of what {type_} holds")
    return type_


def any_tensor(context: Context, sequence: SequenceType) -> TensorType:
    """The type of one tensor from a sequence, whichever it is."""
    if sequence.dims is None:
        return TensorType(sequence.dtype, None)
    return TensorType(sequence.dtype, [context.fresh() if d is None else d for d in sequence.dims])


def _position(
    context: Context, operand: Value | None, default: int, length: int, *, spare: int = 0
) -> int | None:
    position = default if operand is None else context.value(operand)
    if not isinstance(position, int):
        return None
    if not -length <= position < length + spare:
        raise ShapeError(f"position {position} is out of range for {length} tensors")
    return position


def _known_position(
    b: Builder, operand: Value | None, default: int, length: int, *, spare: int = 0
) -> int:
    position = _position(b.reasoner, operand, default, length, spare=spare)
    if position is None:
        raise Declined("the position is not a constant")
    return position


def _chosen(b: Builder, tensors: Sequence[Var], index: Var, first: int = 0) -> Var:
    """One of tensors whose shapes differ, by bisection. They are numbered from `first`."""
    if not tensors:
        raise ShapeError("the sequence is empty")
    if len(tensors) == 1:
        return tensors[0]
    half = len(tensors) // 2
    return b.cond(
        index < first + half,
        lambda: _chosen(b, tensors[:half], index, first),
        lambda: _chosen(b, tensors[half:], index, first + half),
    )


def _pieces(context: Context, size: Dim, piece: Dim) -> list[Dim] | None:
    """The sizes into which an axis is cut, if they can be listed. The last may be short."""
    context.require(piece >= 1, "a piece must not be empty")
    count = context.simplify(ceil_div(size, piece))
    if not isinstance(count, int) or count > _MAX_LISTED:
        return None
    return [*[piece] * (count - 1), size - piece * (count - 1)] if count else []


def _is_present(context: Context, operand: Value | None) -> bool | None:
    """Whether an optional holds a value, if that is known. Any other value is its own content."""
    if operand is None:
        return False
    type_ = context.type(operand)
    if isinstance(type_, OptionalType):
        return type_.present
    return None if type_ is UNKNOWN else True


def _with_items(context: Context, operand: Value) -> TensorType:
    """Scripted exports build a shape as a list of sizes, so a sequence keeps small values."""
    whole = context.type_with_items(operand)
    return whole if isinstance(whole, TensorType) else context.tensor(operand)


def _with_joined_items(tensors: Sequence[TensorType], result: TensorType) -> TensorType:
    """Give the result of joining scalars or vectors their elements."""
    if not result.is_small or result.rank > 1 or any(tensor.items is None for tensor in tensors):
        return result
    items = tuple(item for tensor in tensors for item in tensor.items or ())
    return result.with_items(items) if len(items) == product(result.dims) else result


class ContainerRules(OnnxRule):
    def visit_SequenceEmpty(self, node: SequenceEmpty, context: Context) -> Results:
        return SequenceType(from_onnx(node.dtype), None, 0, ())

    def visit_SequenceConstruct(self, node: SequenceConstruct, context: Context) -> Results:
        return sequence_of(_with_items(context, x) for x in node.inputs)

    def visit_SequenceInsert(self, node: SequenceInsert, context: Context) -> Results:
        old, new = sequence_type(context, node.sequence), _with_items(context, node.tensor)
        if old.dtype and new.dtype and old.dtype is not new.dtype:
            raise ShapeError(f"dtypes differ: {old.dtype} and {new.dtype}")
        if old.tensors is not None and (count := len(old.tensors)) < _MAX_LISTED:
            at = _position(context, node.at, count, count, spare=1)
            if at is not None:
                return sequence_of((*old.tensors[:at], new, *old.tensors[at:]))
        dims = new.known_dims if old.length == 0 else shared_dims([old.dims, new.known_dims])
        return SequenceType(
            old.dtype or new.dtype, dims, None if old.length is None else old.length + 1
        )

    def visit_SequenceErase(self, node: SequenceErase, context: Context) -> Results:
        old = sequence_type(context, node.sequence)
        if old.tensors is not None:
            tensors, at = list(old.tensors), _position(context, node.at, -1, len(old.tensors))
            if at is not None and len(tensors) > 1:
                del tensors[at]
                return sequence_of(tensors)
        if old.length is not None:
            context.require(old.length >= 1, "the sequence is empty")
        return SequenceType(old.dtype, old.dims, None if old.length is None else old.length - 1)

    def visit_SequenceAt(self, node: SequenceAt, context: Context) -> Results:
        sequence = sequence_type(context, node.sequence)
        if sequence.tensors is not None:
            at = _position(context, node.at, 0, len(sequence.tensors))
            if at is not None:
                return sequence.tensors[at]
        return any_tensor(context, sequence)

    def visit_SequenceLength(self, node: SequenceLength, context: Context) -> Results:
        length = sequence_type(context, node.sequence).length
        return TensorType(int64, (), items=(context.fresh() if length is None else length,))

    def visit_SplitToSequence(self, node: SplitToSequence, context: Context) -> Results:
        x = context.tensor(node.x)
        split = None if node.split is None else context.tensor(node.split)
        if x.known_dims is None:
            return SequenceType(x.dtype)
        axis = shapes.normalize_axis(node.axis, x.rank)
        size, before, after = x.dims[axis], x.dims[:axis], x.dims[axis + 1 :]
        if node.split is None or split is None or split.known_dims == (0,):
            return SequenceType(x.dtype, (*before, *[1] * bool(node.keepdims), *after), size)
        if split.static_dims is None:
            may_drop = not node.keepdims and not (
                split.known_dims and context.assume(product(split.dims) >= 1)
            )
            return SequenceType(x.dtype, None if may_drop else (*before, None, *after))
        if split.rank:
            pieces = shapes.split(context, x.dims, axis, context.values(node.split))
            return sequence_of(map(x.with_dims, pieces))
        piece = context.value(node.split)
        sizes = _pieces(context, size, piece)
        count = context.simplify(ceil_div(size, piece))
        if not node.keepdims:  # the spec ignores it here, but onnxruntime drops the axis
            return SequenceType(x.dtype, (*before, *after), count)
        if sizes:
            return sequence_of(x.with_dims((*before, n, *after)) for n in sizes)
        is_even = context.proves(equal(size % piece, 0))
        return SequenceType(x.dtype, (*before, piece if is_even else None, *after), count)

    def visit_ConcatFromSequence(self, node: ConcatFromSequence, context: Context) -> Results:
        sequence = sequence_type(context, node.sequence)
        if sequence.tensors and not node.new_axis:
            dims = concatenated(context, sequence.tensors, node.axis)
            return _with_joined_items(sequence.tensors, TensorType(sequence.dtype, dims))
        if sequence.tensors and all(tensor.known_dims is not None for tensor in sequence.tensors):
            dims = stacked(context, [tensor.dims for tensor in sequence.tensors], node.axis)
            return _with_joined_items(sequence.tensors, TensorType(sequence.dtype, dims))
        one = any_tensor(context, sequence)
        if sequence.dims is None:
            return one
        length = context.fresh() if sequence.length is None else sequence.length
        dims = shapes.unsqueeze(one.dims, [node.axis]) if node.new_axis else one.dims
        axis = shapes.normalize_axis(node.axis, len(dims))
        is_ragged = not node.new_axis and sequence.dims[axis] is None
        return one.with_dims(
            dims if is_ragged else shapes.with_dim(dims, axis, dims[axis] * length)
        )

    def visit_Optional(self, node: Optional, context: Context) -> Results:
        return (
            OptionalType(node.type, False)
            if node.x is None
            else OptionalType(context.type(node.x), True)
        )

    def visit_OptionalHasElement(self, node: OptionalHasElement, context: Context) -> Results:
        is_present = _is_present(context, node.x)
        return TensorType(bool_, (), items=None if is_present is None else (int(is_present),))

    def visit_OptionalGetElement(self, node: OptionalGetElement, context: Context) -> Results:
        type_ = context.type(node.x)
        if isinstance(type_, OptionalType) and type_.present is False:
            raise ShapeError("the optional is always empty")
        return type_.element if isinstance(type_, OptionalType) else type_
