"""Settles a branch whose sides differ in rank by the nodes that follow it.

torch exports `x.squeeze(1)` of a dynamic axis as an If, and the next layer takes only one rank.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from loco.errors import ShapeError
from loco.inference.branches import flag_of
from loco.ir import Graph, Literal, Node, Pull, Value
from loco.ir.interfaces import BranchOp
from loco.symbolic import Claim, equal
from loco.types import TensorType, Type

if TYPE_CHECKING:
    from loco.inference.engine import Engine

_MAX_NODES_TRIED = 48


def settled_by_users(engine: Engine, node: BranchOp, results: Sequence[Type]) -> Sequence[Type]:
    """The results of the one side after which the graph can go on, or else `results`."""
    context, sides = engine.context, []
    if not any(isinstance(t, TensorType) and t.known_dims is None for t in results):
        return results
    for region in node.regions:
        if not all(push in engine.types for push in region.outputs):
            return results
        sides.append([engine.types[push] for push in region.outputs[: len(results)]])
    following, flag = _following(node), flag_of(context.type_with_items(node.operands[0]))
    taken = [flag is None or equal(flag, truth) for truth in (1, 0)]
    viable = [i for i in (0, 1) if _goes_on(engine, node, sides[i], taken[i], following)]
    if len(viable) != 1:
        return results
    for later in following:  # an edit there has to bring inference back here
        context.depend_on(later)
    context.require(taken[viable[0]], "the nodes after the other branch cannot run")
    region = node.regions[viable[0]]
    engine.forget_regions(node)
    arguments = list(map(context.type_with_items, node.arguments_for(region)))
    return context.call(region, arguments)[: len(results)]


def _following(node: Node) -> list[Node]:
    graph: Graph | None = node.graph
    if graph is None or node not in graph:
        return []
    found, count, nodes = [], 0, graph.nodes
    for index in range(graph.index(node) + 1, len(nodes)):
        later = nodes[index]
        if not later.schema.region_names and not isinstance(later, Pull):
            found.append(later)
            if (count := count + (not isinstance(later, Literal))) == _MAX_NODES_TRIED:
                break
    return found


def _goes_on(
    engine: Engine, node: Node, side: Sequence[Type], taken: Claim, following: Sequence[Node]
) -> bool:
    types, context = engine.types, engine.context
    values = [value for each in (node, *following) for value in each.results]
    saved = {value: types.pop(value) for value in values if value in types}
    types.update(zip(node.results, side, strict=True))
    tried: set[Value] = set(node.results)
    try:
        with context.supposing(taken), context.assuming_nothing():
            for later in following:
                is_known = (
                    x in tried or (x in types and x.node.position < node.position)
                    for x in later.operands
                )
                if all(is_known):
                    engine.extend(later)
                    tried.update(later.results)
    except ShapeError:
        return False
    finally:
        for value in values:
            types.pop(value, None)
        types.update(saved)
    return True
