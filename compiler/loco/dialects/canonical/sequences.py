"""Sequences of a known length, which exist so that other dialects' can be taken apart."""

from collections.abc import Sequence

from loco.dialects.canonical.base import CANONICAL, FamilyRule
from loco.errors import ShapeError
from loco.inference import Context, Results
from loco.ir import Node, Op, Value, op
from loco.types import DType, OptionalType, SequenceType, TensorType, sequence_of


@op(CANONICAL)
class Pack(Op):
    """A sequence of the given tensors. `dtype` is needed only if there are none."""

    inputs: Sequence[Value]
    dtype: DType | None = None


@op(CANONICAL)
class PackOptional(Pack):
    """An optional that holds its one input."""


@op(CANONICAL)
class Unpack(Node):
    """Each of the `count` tensors of a sequence, or the content of an optional."""

    input: Value
    count: int

    @property
    def result_count(self) -> int:
        return self.count


class SequenceRules(FamilyRule):
    def visit_Pack(self, node: Pack, context: Context) -> Results:
        types = map(context.type_with_items, node.inputs)
        tensors = [type_ for type_ in types if isinstance(type_, TensorType)]
        if len(tensors) < len(node.inputs):
            raise ShapeError("a sequence holds only tensors")
        return sequence_of(tensors) if tensors else SequenceType(node.dtype, None, 0, ())

    def visit_PackOptional(self, node: PackOptional, context: Context) -> Results:
        if len(node.inputs) != 1:
            raise ShapeError(f"an optional holds one value, not {len(node.inputs)}")
        return OptionalType(context.type(node.inputs[0]), True)

    def visit_Unpack(self, node: Unpack, context: Context) -> Results:
        type_ = context.type_with_items(node.input)
        if isinstance(type_, OptionalType) and type_.present is not False and node.count == 1:
            return [type_.element]
        if not isinstance(type_, SequenceType):
            raise ShapeError(f"{node.input.label} must be a sequence, not {type_}")
        if type_.length is not None:
            context.unify(type_.length, node.count, "the sequence's length and the count")
        return type_.tensors or [TensorType(type_.dtype, None)] * node.count
