"""Expanding nodes until a target can take them."""

from collections.abc import Callable

from loco.dialects.canonical.builder.lowering import Lowering
from loco.errors import GraphError, ShapeError
from loco.garbage import collector_paused
from loco.inference import Analysis, ShapeInferenceRule, provided_rules
from loco.inference.engine import Engine
from loco.ir import Graph, Node
from loco.rewrite import Pass, Rewriter


@collector_paused()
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
    if graph.owner is not None:
        raise GraphError("a region is lowered with the graph that holds it")
    lowering = Lowering(
        Engine.for_graph(graph, [*rules, *provided_rules()], assume=False), supported
    )
    try:
        lowering.rebuild(graph)
    except ShapeError:
        Analysis(graph, *rules)  # raises it again, with the origins of its dims
        raise
    return lowering.has_changed


class Lower(Pass):
    """`lower` as a pass."""

    def __init__(self, supported: Callable[[Node], bool] | None = None) -> None:
        self.supported = supported

    def rewrite(self, rewriter: Rewriter) -> bool:
        return lower(rewriter.root, self.supported, *rewriter.rules)
