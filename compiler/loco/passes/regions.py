"""Moving the nodes of a region out of it."""

from collections.abc import Sequence

from loco.errors import Declined
from loco.ir import Graph, Node, Pull, Push, Value, copy_node
from loco.rewrite import Rewriter


def branch_taken(condition: Value, branches: tuple[Graph, Graph], rewriter: Rewriter) -> Graph:
    """The one branch that every valid run takes. It declines if there is none."""
    reached = list(filter(rewriter.analysis.is_reached, branches))
    if len(reached) == 1 and reached[0].outputs:
        return reached[0]
    flag = rewriter.constant(condition)
    if flag.size != 1:
        raise Declined("a condition has one element")
    return branches[0] if flag.item() else branches[1]


def inline(
    owner: Node, region: Graph, arguments: Sequence[Value], rewriter: Rewriter
) -> tuple[list[Value], list[Node]]:
    """Copy a region beside its owner, and return the values of its outputs and the new nodes.

    It declines if the owner's result types cannot be proved of the copy.
    """
    outer: dict[Value, Value] = dict(zip(region.inputs, arguments, strict=True))
    copies = []
    for node in region.active_nodes():
        if not isinstance(node, Pull | Push):
            copies.append(rewriter.add(copy_node(node, outer.__getitem__)))
            if node in rewriter.frozen:
                rewriter.frozen.add(copies[-1])
            outer.update(zip(node.results, copies[-1].results, strict=True))
    outputs = [outer[push.value] for push in region.outputs[: len(owner.results)]]
    if not all(map(rewriter.can_replace, owner.results, outputs)):
        raise Declined("the region's types rest on facts that only hold inside it")
    return outputs, copies
