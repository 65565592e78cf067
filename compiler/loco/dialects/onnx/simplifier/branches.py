"""Removes branches that cannot run, and outer values that subgraphs no longer read."""

from onnx import NodeProto

from loco import Graph, Node
from loco.dialects.onnx.ops.base import readable
from loco.dialects.onnx.ops.control import Custom, If
from loco.ir import walk
from loco.passes import branch_taken, inline
from loco.rewrite import Pass, Replacement, Rewriter


def inline_branch(node: If, rewriter: Rewriter) -> Replacement:
    """Replace an If whose condition is known by the branch that runs."""
    branch = branch_taken(node.condition, (node.then_branch, node.else_branch), rewriter)
    if any(isinstance(inner, Custom) and inner.captured for inner in walk(branch)):
        return None  # its subgraphs need the names that they have
    outputs, copies = inline(node, branch, node.captured, rewriter)
    for copy in copies:
        _move_names(copy, f"{node.title}/")
    return outputs


def _move_names(node: Node, prefix: str) -> None:
    """A subgraph's names need not differ from those of the graph around it."""
    for result in node.results:
        result.name = result.name and prefix + result.name
    source = getattr(node, "source", None)
    if isinstance(source, NodeProto) and source.name and node.graph is not None:
        renamed = NodeProto()
        renamed.CopyFrom(source)
        renamed.name = prefix + readable(source.name)
        node.graph.update(node, source=renamed)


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
