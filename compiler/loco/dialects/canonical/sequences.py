"""Sequences of a known length, which exist so that other dialects' can be taken apart."""

from collections.abc import Sequence

from loco.dialects.canonical.base import CANONICAL, FamilyRule
from loco.errors import ShapeError
from loco.inference import Context, Results
from loco.ir import Node, Op, Value, op
from loco.types import SequenceType, TensorType, sequence_of


@op(CANONICAL)
class Pack(Op):
    """A sequence of the given tensors."""

    inputs: Sequence[Value]


@op(CANONICAL)
class Unpack(Node):
    """Each of the `count` tensors of a sequence."""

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
        return sequence_of(tensors)

    def visit_Unpack(self, node: Unpack, context: Context) -> Results:
        type_ = context.type_with_items(node.input)
        if not isinstance(type_, SequenceType):
            raise ShapeError(f"{node.input.label} must be a sequence, not {type_}")
        if type_.length is not None:
            context.unify(type_.length, node.count, "the sequence's length and the count")
        return type_.tensors or [TensorType(type_.dtype, None)] * node.count
