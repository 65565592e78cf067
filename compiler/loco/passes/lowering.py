"""Expanding nodes until a target can take them."""

from collections import Counter
from collections.abc import Callable, Sequence

from loco.dialects.canonical import CANONICAL
from loco.dialects.canonical.builder.lowering import Lowering
from loco.errors import FormatError, GraphError, ShapeError
from loco.garbage import collector_paused
from loco.inference import Analysis, ShapeInferenceRule, provided_rules
from loco.inference.engine import Engine
from loco.ir import BUILTIN, Graph, Node, walk
from loco.ir.node import op_name
from loco.rewrite import Pass, Rewriter


def lower(
    graph: Graph, supported: Callable[[Node], bool] | None = None, *rules: ShapeInferenceRule
) -> bool:
    """Expand nodes, in place and in regions too, and say whether any was.

    Inputs and outputs keep their names, order and types. A node whose expansion declines stays.

    Args:
        supported: Whether a node may stay; it may ask `loco.type_of`. By default a canonical one
            may, so a composite such as LayerNorm stays whole.
        rules: Shape rules, which take precedence over those that the dialects provide.

    Raises:
        ShapeError: If the graph is inconsistent. It is then lowered up to the fault.
    """
    return _lower(graph, supported, rules).has_changed


def lower_fully(graph: Graph, supported: Callable[[Node], bool] | None = None) -> None:
    """Like `lower`, but raise a `FormatError` that names each op that is still not canonical."""
    refusals = _lower(graph, supported, ()).refusals
    left = [node for node in walk(graph) if node.dialect not in (CANONICAL, BUILTIN)]
    # A node inside one that stays may never have been tried.
    left = [x for x in left if type(x) in refusals or not x.schema.has_expansion] or left
    counts = Counter((op_name(x), refusals.get(type(x), "it has no expansion")) for x in left)
    if counts:
        lines = [f"\n  {name} ({count}): {why}" for (name, why), count in sorted(counts.items())]
        raise FormatError(f"these ops cannot be lowered to the canonical dialect:{''.join(lines)}")


@collector_paused
def _lower(
    graph: Graph, supported: Callable[[Node], bool] | None, rules: Sequence[ShapeInferenceRule]
) -> Lowering:
    if graph.owner is not None:
        raise GraphError("a region is lowered with the graph that holds it")
    engine = Engine.for_graph(graph, [*rules, *provided_rules()], assume=False)
    lowering = Lowering(engine, supported)
    try:
        lowering.rebuild(graph)
    except ShapeError:
        Analysis(graph, *rules)  # raises it again, with the origins of its dims
        raise
    return lowering


class Lower(Pass):
    """`lower` as a pass."""

    def __init__(self, supported: Callable[[Node], bool] | None = None) -> None:
        self.supported = supported

    def rewrite(self, rewriter: Rewriter) -> bool:
        return lower(rewriter.root, self.supported, *rewriter.rules)
