"""Moving users from one value to another, at a cost that does not grow with the graph."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from loco.ir import Graph, Node, Pull, Push, Value, has_effects
from loco.ir.dag import Dag

_MAX_PROMPT_OPERANDS = 32


class Rewiring:
    """The edits to one graph, and the worklist that they feed.

    Changing an operand costs as much as the node has operands. So during a sweep, a very wide
    node goes on reading the old values, which are as good, and gets all new ones on its turn.
    """

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._dag: Dag = graph.dag
        self._worklist: dict[Node, None] | None = None  # a stack without repeats
        self._successors: dict[Value, Value] = {}
        self._awaited: set[Node] = set()
        self._lagging: dict[Node, None] = {}

    def sweep(self, wants: Callable[[type[Node]], bool] | None) -> Iterator[Node]:
        """Every inner node, operands first, and any that `revisit` names, unless it is removed."""
        nodes = self._graph.nodes
        kinds = set(filter(wants, set(map(type, nodes))))
        self._worklist = worklist = {node: None for node in reversed(nodes) if type(node) in kinds}
        try:
            while worklist:
                node, _ = worklist.popitem()
                if node in self._lagging:
                    self._catch_up(node)
                if self._is_removable(node) and not self._is_superseded(node):
                    yield node
        finally:
            for node in list(self._lagging):
                self._catch_up(node)
            awaited, self._awaited = self._awaited, set()
            self._worklist, self._successors = None, {}
            self.discard(awaited)

    def revisit(self, nodes: Sequence[Node]) -> None:
        """Have the sweep yield these nodes next, except any that it has yet to reach."""
        if self._worklist is not None:
            self._worklist.update(dict.fromkeys(reversed(nodes)))

    def redirect(self, old: Value, new: Value) -> None:
        """Make the users of one value read another."""
        new, wide = self._latest(new), []
        if self._worklist is not None and new is not old:
            wide = [u for u in self._graph.users(old) if len(u.operands) > _MAX_PROMPT_OPERANDS]
            if wide or old.node in self._awaited:
                self._successors[old] = new
                self._awaited.add(new.node)
                self._lagging.update(dict.fromkeys(wide))
        self._graph.replace(old, new, keep=wide)

    def is_used(self, node: Node) -> bool:
        """Whether any node reads a result of this one, or is about to."""
        if node not in self._dag:  # it was loaded, and is not linked yet
            self._dag = self._graph.dag
        return node in self._awaited or next(self._dag.successors(node), None) is not None

    def has_one_user(self, node: Node) -> bool:
        """Whether just one node reads this one, found without listing its users."""
        return self.is_used(node) and self._dag.out_degree(node) == 1

    def discard(self, nodes: Iterable[Node]) -> None:
        """Remove those of the nodes that are unused, and whatever only they used."""
        pending = list(nodes)
        while pending:
            node = pending.pop()
            if self._is_removable(node) and not self.is_used(node) and not has_effects(node):
                self._graph.remove(node)
                pending += [operand.node for operand in node.operands]

    def _is_removable(self, node: Node) -> bool:
        return node.graph is self._graph and not isinstance(node, (Pull, Push))

    def _is_superseded(self, node: Node) -> bool:
        return bool(self._successors) and any(r in self._successors for r in node.results)

    def _latest(self, value: Value) -> Value:
        while value in self._successors:
            value = self._successors[value]
        return value

    def _catch_up(self, node: Node) -> None:
        del self._lagging[node]
        if node.graph is self._graph:
            former = [operand.node for operand in node.operands]
            self._graph.update(node, **node.schema.with_operands(node, self._latest))
            self.discard(former)
