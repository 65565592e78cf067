"""Removes the outer values that subgraphs no longer read."""

from loco import Graph, Node
from loco.ir import walk
from loco.rewrite import Pass, Rewriter


class RemoveUnusedCaptures(Pass):
    """Stops passing a node's subgraphs the outer values that none of them reads."""

    keeps_values = True

    def rewrite(self, rewriter: Rewriter) -> bool:
        owners = [node for node in walk(rewriter.root) if node.schema.region_names]
        return any([_release(node) for node in reversed(owners)])  # noqa: C419 - all must run


def _release(node: Node) -> bool:
    captured = getattr(node, "captured", ())
    if not captured or node.graph is None:
        return False
    pulls: dict[Graph, tuple[Node, ...]] = {r: r.inputs[-len(captured) :] for r in node.regions}
    needed = [any(r.users(pulls[r][index]) for r in pulls) for index in range(len(captured))]
    if all(needed):
        return False
    for region, inputs in pulls.items():
        region.remove(
            *[pull for pull, is_needed in zip(inputs, needed, strict=True) if not is_needed]
        )
    kept = [value for value, is_needed in zip(captured, needed, strict=True) if is_needed]
    node.graph.update(node, captured=kept)
    return True
