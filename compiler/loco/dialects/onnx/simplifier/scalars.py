"""Computes sizes as vectors of one element, which is how shapes take them."""

import networkx as nx

from loco import Literal, Node, Value
from loco.dialects.onnx.ops.base import OnnxOp
from loco.dialects.onnx.ops.broadcasting import Broadcasting, Where
from loco.dialects.onnx.ops.indexing import Gather
from loco.dialects.onnx.ops.reshaping import Reshape, View
from loco.dialects.onnx.ops.unary import Cast, Ceil, Floor, Neg, Predicate, Reciprocal, Round, Sqrt
from loco.dialects.onnx.simplifier.views import integers
from loco.ir import by_position, copy_node
from loco.rewrite import Pass, Rewriter

_ANY_RANK = (Broadcasting, Cast, Predicate, Where, Ceil, Floor, Neg, Reciprocal, Round, Sqrt)


class LiftScalars(Pass):
    """Gives an axis to each connected group of scalars, if fewer nodes then change a rank."""

    keeps_values = True

    def rewrite(self, rewriter: Rewriter) -> bool:
        scalars: dict[OnnxOp, None] = {}
        for node in rewriter.sweep(rewriter.root):
            if isinstance(node, OnnxOp) and _has_dims(node, (), rewriter):
                is_computed = isinstance(node, _ANY_RANK) and not scalars.keys().isdisjoint(
                    node.operands
                )
                if is_computed or _is_picked(node, rewriter):
                    scalars[node] = None
        groups = list(nx.weakly_connected_components(rewriter.root.dag.subgraph(scalars)))
        ordered = sorted([sorted(x, key=by_position) for x in groups], key=lambda x: x[0].position)
        return any([_lift(group, rewriter) for group in ordered])  # noqa: C419 - all must run


def _has_dims(value: Value, dims: tuple[int, ...], rewriter: Rewriter) -> bool:
    return getattr(rewriter.type_of(value), "known_dims", None) == dims


def _is_picked(node: Node, rewriter: Rewriter) -> bool:
    """Whether a scalar is taken from a vector."""
    if isinstance(node, Gather):
        return isinstance(node.indices, Literal)
    return isinstance(node, View) and _has_dims(node.x, (1,), rewriter)


def _lift(group: list[Node], rewriter: Rewriter) -> bool:
    members = [node for node in group if isinstance(node, OnnxOp)]
    inside, views, read = set(group), dict[Value, Value](), dict[Value, None]()
    for node in members:
        for user in rewriter.graph.users(node):
            is_view = isinstance(user, View) and user.x is node and user not in rewriter.frozen
            if is_view and isinstance(user, View) and _has_dims(user, (1,), rewriter):
                views[user] = node
            elif user not in inside:
                read[node] = None
    if len(views) + sum(isinstance(node, View) for node in members) <= len(read):
        return False
    lifted: dict[Value, Value] = {}
    for node in members:
        lifted[node] = _as_vector(node, lifted, rewriter)
    new = {view: lifted[scalar] for view, scalar in views.items()}
    for scalar in read:
        if not isinstance(scalar, Gather | View):  # those serve as they are
            new[scalar] = rewriter.add(Reshape(lifted[scalar], integers([], rewriter)))
    rewriter.replace_values(new)
    rewriter.rewiring(rewriter.graph).discard([value.node for value in lifted.values()])
    return True


def _as_vector(node: OnnxOp, lifted: dict[Value, Value], rewriter: Rewriter) -> Value:
    if isinstance(node, View):
        return node.x
    if isinstance(node, Gather):
        index = integers([int(rewriter.constant(node.indices))], rewriter)
        return rewriter.add_edited(node, indices=index, name=None)
    copy = copy_node(node, lambda value: lifted.get(value, value))
    copy.name = None
    return rewriter.add(copy)
