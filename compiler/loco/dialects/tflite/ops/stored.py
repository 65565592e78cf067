"""Ops whose shapes only the file can tell: state, resources, and ops that have no rule."""

from collections.abc import Sequence
from typing import ClassVar

import attrs

import loco
from loco import (
    Builder,
    Context,
    Declined,
    DType,
    Results,
    TensorType,
    Type,
    Value,
    Var,
    op,
    shapes,
)
from loco.dialects.tflite.ops.base import TFLITE, TFLiteNode, TFLiteOp, result


@attrs.frozen
class StoredType:
    """What a file says of a tensor. A dim of -1 may be any size, and None is any shape."""

    dtype: DType | None
    dims: tuple[int, ...] | None = None

    def covers(self, type_: Type) -> bool:
        """Whether every tensor of an inferred type has a shape that this one allows."""
        if self.dims is None:
            return True
        dims = type_.known_dims if isinstance(type_, TensorType) else None
        if dims is None or len(dims) != len(self.dims):
            return False
        return all(stored in (-1, dim) for stored, dim in zip(self.dims, dims, strict=True))

    def instantiate(self, context: Context) -> TensorType:
        """The type, with a new symbol for each -1."""
        dims = self.dims and [context.fresh() if dim == -1 else dim for dim in self.dims]
        return TensorType(self.dtype, dims)

    def assumed_of(self, result: Value, context: Context) -> TensorType:
        """Like `instantiate`, for a result whose stored sizes no rule bears out."""
        sizes = [None if dim == -1 else dim for dim in self.dims or ()]
        return TensorType(self.dtype, self.dims and context.stored(result, sizes))


@op(TFLITE)
class Custom(TFLiteNode):
    """A custom op, or a builtin one that has no rule.

    Its results have their stored shapes while its operands have theirs, and otherwise only dtypes.

    Attributes:
        op_type: The custom code, or the builtin operator's name in the schema.
        options: A custom op's options, as stored.
    """

    is_opaque = True
    has_effects = True  # nothing says that it has none
    inputs: Sequence[Value | None]
    op_type: str
    stored_inputs: tuple[StoredType, ...] = ()
    stored_results: tuple[StoredType, ...] = ()
    options: bytes = b""

    @property
    def result_count(self) -> int:
        return len(self.stored_results)


@op(TFLITE, family=True, kw_only=True)
class Stateful(TFLiteOp):
    """An op whose result is kept between runs, in a tensor whose shape the file sets."""

    has_effects = True
    stored: StoredType


@op(TFLITE)
class State(Stateful):
    """A tensor that a recurrent layer updates in place. It lowers to its first value, zero."""

    def expand(self, b: Builder) -> Var:
        dtype, dims, scaling = self.stored.dtype, self.stored.dims, self.result_scaling()
        if dtype is None or dims is None or -1 in dims:
            raise Declined("the file does not say how large the state is")
        # LiteRT heeds the zero point of no other dtype.
        points = scaling.zero_point if scaling and dtype is loco.int8 else ()
        return b.full(dims, points[0] if points else 0, dtype=dtype)


@op(TFLITE)
class VarHandle(Stateful):
    container: str = ""
    shared_name: str = ""


@op(TFLITE)
class ReadVariable(Stateful):
    handle: Value


@op(TFLITE, results=0)
class AssignVariable(TFLiteNode):
    has_effects = True
    handle: Value
    value: Value


@op(TFLITE)
class Hashtable(TFLiteOp):
    dtype: ClassVar[DType] = loco.resource
    table_id: int = 0
    key_dtype: DType | None = None
    value_dtype: DType | None = None


@op(TFLITE)
class HashtableSize(TFLiteOp):
    has_effects = True
    dtype: ClassVar[DType] = loco.int64
    table: Value


@op(TFLITE)
class HashtableFind(TFLiteOp):
    """`x` is the value for keys that are not in the table."""

    has_effects = True
    table: Value
    keys: Value
    x: Value


@op(TFLITE, results=0)
class HashtableImport(TFLiteNode):
    has_effects = True
    table: Value
    keys: Value
    values: Value


class StoredRules(loco.ShapeInferenceRule, dialect=TFLITE):
    def visit_Custom(self, node: Custom, context: Context) -> Results:
        operands = map(context.type, node.operands)
        if all(map(StoredType.covers, node.stored_inputs, operands)):
            pairs = zip(node.results, node.stored_results, strict=True)
            return [stored.assumed_of(result, context) for result, stored in pairs]
        return [TensorType(stored.dtype, None) for stored in node.stored_results]

    def visit_Stateful(self, node: Stateful, context: Context) -> Results:
        return node.stored.instantiate(context)

    def visit_AssignVariable(self, node: AssignVariable, context: Context) -> Results:
        return []

    def visit_Hashtable(self, node: Hashtable, context: Context) -> Results:
        return result(node, context, [1])

    def visit_HashtableSize(self, node: HashtableSize, context: Context) -> Results:
        return result(node, context, [1])

    def visit_HashtableFind(self, node: HashtableFind, context: Context) -> Results:
        return result(node, context, context.dims(node.keys))

    def visit_HashtableImport(self, node: HashtableImport, context: Context) -> Results:
        shapes.same(context, context.dims(node.keys), context.dims(node.values))
        return []
