"""Removing what no output depends on."""

from loco.ir import Graph, Pull
from loco.rewrite import Pass, Rewriter


class RemoveDeadNodes(Pass):
    """Removes every node that no output or effect depends on, in regions too. Inputs stay."""

    keeps_values = True

    def rewrite(self, rewriter: Rewriter) -> bool:
        return _remove_dead(rewriter.root)


def _remove_dead(graph: Graph) -> bool:
    active = graph.active_nodes()
    changed = False
    for node in active:
        for region in node.regions:
            changed |= _remove_dead(region)
    kept = set(active)
    dead = [node for node in graph.nodes if node not in kept and not isinstance(node, Pull)]
    if dead:
        graph.remove(*dead)
    return changed or bool(dead)
