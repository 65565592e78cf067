"""Ops that change what a type says of its data, and not the data."""

from collections.abc import Hashable

from loco.dialects.canonical.base import CANONICAL, FamilyRule, in_domain
from loco.inference import Context, Results
from loco.ir import Evaluation, Op, Value, op
from loco.layout import Layout, check_stored
from loco.types import Array, Encoding, TensorType


@op(CANONICAL, family=True)
class Relabelling(Op):
    """The same stored elements."""

    input: Value

    def compute(self, run: Evaluation) -> Array:
        return run[self.input]


@op(CANONICAL)
class AsEncoding(Relabelling):
    """Its input under `encoding`, or with None under none. A back end may move it to do that."""

    keeps_encoding = False
    encoding: Encoding | Hashable = None


@op(CANONICAL)
class AsLayout(Relabelling):
    """Its input's stored elements, said to lie in `layout`, or with None in no particular one."""

    layout: Layout | None = None


class LabelRules(FamilyRule):
    def visit_AsEncoding(self, node: AsEncoding, context: Context) -> Results:
        return context.tensor(node.input).with_encoding(node.encoding)

    def visit_AsLayout(self, node: AsLayout, context: Context) -> Results:
        source = (
            context.tensor(node.input) if node.layout is None else in_domain(context, node.input)
        )
        if node.layout is not None and source.static_dims is not None and source.dtype:
            check_stored(node.layout, source.static_dims, source.dtype)
        return TensorType(source.dtype, source.known_dims, layout=node.layout)
