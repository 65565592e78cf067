"""The op that moves a tensor from one layout to another."""

import attrs

from loco import shapes
from loco.dialects.canonical.base import CANONICAL, FamilyRule, sizes_in
from loco.errors import ShapeError
from loco.inference import Context, Results
from loco.ir import Evaluation, Node, Op, Value, op
from loco.kernels import concrete
from loco.layout import Layout, transfer, transfer_shape
from loco.types import Array, Domain, TensorType


def _as_name(layout: Layout | str) -> str:
    return str(Layout.of(layout))


@op(CANONICAL)
class LayoutTransfer(Op):
    """`loco.layout.transfer`. The result's type carries the layout `target`.

    Attributes:
        source: A layout or its name, which may have options, as in `FRACTAL_Z(groups=2)`.
        target: Likewise. Both are kept as names.
        shape: A vector that holds the plain shape, which a blocked source needs.
    """

    input: Value
    source: str | Layout = attrs.field(converter=_as_name)
    target: str | Layout = attrs.field(converter=_as_name)
    shape: Value | None = None

    @property
    def layouts(self) -> tuple[Layout, Layout]:
        """The source and the target."""
        return Layout.of(self.source), Layout.of(self.target)

    def compute(self, run: Evaluation) -> Array:
        array = run[self.input]
        if any(layout.is_blocked for layout in self.layouts):
            array = concrete(array)
        shape = None if self.shape is None else run.ints(self.shape)
        return transfer(array, *self.layouts, shape=shape)


class TransferRules(FamilyRule):
    def visit_LayoutTransfer(self, node: LayoutTransfer, context: Context) -> Results:
        type_, (source, target) = context.tensor(node.input), node.layouts
        _check_operand(node.input.label, type_, source, target)
        wanted = None
        if node.shape is not None:
            wanted = shapes.non_negative(context, sizes_in(context, node.shape))
        dims = context.dims(node.input, source.rank)
        result = transfer_shape(
            dims, source, target, dtype=type_.dtype, shape=wanted, reasoner=context
        )
        return TensorType(type_.dtype, result, layout=target)

    def declined(self, node: Node, context: Context) -> Results:
        if isinstance(node, LayoutTransfer):
            target = Layout.of(node.target)
            dims = None if target.rank is None else context.fresh_dims(target.rank)
            return TensorType(context.dtype(node.input), dims, layout=target)
        return super().declined(node, context)


def _check_operand(label: str, type_: TensorType, source: Layout, target: Layout) -> None:
    if type_.domain is not Domain.TENSOR:
        raise ShapeError(f"{label} must be a tensor, not a {type_.domain.value}; decode it first")
    dtype, stated = type_.dtype, type_.layout
    if dtype is not None and dtype.bits is None and (source.is_blocked or target.is_blocked):
        raise ShapeError(f"a blocked layout needs elements of a fixed size, not {dtype}")
    if stated is None or stated == source:
        return
    if not stated.for_dtype(dtype).is_like(source.for_dtype(dtype)):
        raise ShapeError(f"{label} is laid out as {stated}, not as {source}")
