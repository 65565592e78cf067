"""Computing each symbolic value once."""

from loco.ir import Graph, Literal, Op, Value
from loco.rewrite import Pass, Rewriter
from loco.symbolic import Expr
from loco.types import TensorType, Type


class MergeSizes(Pass):
    """Keeps the first of each set of small tensors whose elements have the same formulas.

    Unlike `MergeDuplicates`, it does not matter how they are computed: the batch size is the same
    whichever tensor it is read from.
    """

    keeps_values = True

    def rewrite(self, rewriter: Rewriter) -> bool:
        return _merge(rewriter.root, rewriter)


def _merge(graph: Graph, rewriter: Rewriter) -> bool:
    first: dict[Type | None, Value] = {_formulas(pull, rewriter): pull for pull in graph.inputs}
    changed = False
    for node in rewriter.sweep(graph, lambda cls: not issubclass(cls, Literal)):
        for region in node.regions:
            changed |= _merge(region, rewriter)
        for result in node.results:
            if (key := _formulas(result, rewriter)) is None:
                continue
            if key not in first or first[key].node.graph is None:
                first[key] = result
            elif isinstance(node, Op) and not (
                node.regions or node.has_effects or node.annotations
            ):
                rewriter.replace(node, [first[key]])
                changed = True
    return changed


def _formulas(value: Value, rewriter: Rewriter) -> Type | None:
    """The value's type, if that holds a formula for each element and not all are numbers."""
    type_ = rewriter.type_of(value)
    if not isinstance(type_, TensorType) or not type_.items:
        return None
    if not all(isinstance(item, int | Expr) for item in type_.items):
        return None
    is_symbolic = any(isinstance(item, Expr) for item in type_.items)
    return type_.with_items(type_.items) if is_symbolic else None
