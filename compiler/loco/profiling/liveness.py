"""Which values share a buffer, when each buffer is alive, and orders that keep few alive."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import attrs

from loco.ir import Graph, Literal, Node, Pull, Push, Value, has_effects, postorder
from loco.symbolic import Dim

_TRIFLE = 64  # bytes, as of a shape


class Reuse(NamedTuple):
    """The operand of which a node's first result is a view, and those that it may overwrite."""

    viewed: Value | None = None
    overwritten: tuple[Value, ...] = ()


@attrs.define(eq=False)
class Lifetime:
    """A buffer, from the step that first writes it to the last one that reads it."""

    values: list[Value]
    size: Dim
    first: int
    last: int


class Activations:
    """The values that need room, and how they may share it.

    Attributes:
        sizes: The bytes of each.
        nodes: The nodes that run, in the graph's order.
    """

    def __init__(
        self, graph: Graph, sizes: Mapping[Value, Dim], reuses: Mapping[Node, Reuse]
    ) -> None:
        self.graph, self.sizes, self._reuses = graph, sizes, reuses
        self.nodes = [n for n in graph.nodes if not isinstance(n, (Literal, Pull, Push))]
        self._owners: dict[Value, Value] = {pull: pull for pull in graph.inputs if pull in sizes}
        for node in self.nodes:
            self._owners.update((value, value) for value in node.results if value in sizes)
            if (viewed := reuses.get(node, _NO_REUSE).viewed) is not None:
                self._owners[node.results[0]] = self._owners[viewed]
        self._reads = {
            node: list(dict.fromkeys(self._owners[x] for x in node.operands if x in sizes))
            for node in (*self.nodes, *graph.outputs)
        }

    def lifetimes(self, order: Sequence[Node]) -> list[Lifetime]:
        """The buffers, if the nodes run in this order. Outputs live past the last step."""
        ends = {owner: step for step, node in enumerate(order) for owner in self._reads[node]}
        ends |= {owner: len(order) for push in self.graph.outputs for owner in self._reads[push]}
        by_owner: dict[Value, Lifetime] = {
            pull: Lifetime([pull], self.sizes[pull], 0, ends.get(pull, 0))
            for pull in self.graph.inputs
            if pull in self.sizes
        }
        found = list(by_owner.values())
        for step, node in enumerate(order):
            dying = (self._owners[x] for x in self._reuses.get(node, _NO_REUSE).overwritten)
            taken = next((by_owner[owner] for owner in dying if ends[owner] == step), None)
            for value in filter(self.sizes.__contains__, node.results):
                owner = self._owners[value]
                if owner is not value:
                    buffer = by_owner[owner]
                elif taken is not None and not value.index:
                    buffer = taken
                else:
                    found.append(buffer := Lifetime([], self.sizes[value], step, step))
                by_owner[owner], buffer.last = buffer, max(buffer.last, ends.get(owner, step))
                buffer.values.append(value)
        return found

    def orders(self, bytes_: Mapping[Value, int]) -> Iterator[list[Node]]:
        """Some orders in which the nodes can run, the graph's own first."""
        yield self.nodes
        effects, running = list(filter(has_effects, self.nodes)), set(self.nodes)
        on_demand = postorder([*effects, *self.graph.outputs, *self.nodes])
        for order in (self.nodes, [node for node in on_demand if node in running]):
            yield self._freeing_early(order, bytes_)

    def _freeing_early(self, order: Sequence[Node], bytes_: Mapping[Value, int]) -> list[Node]:
        """Follow an order, but run a node at once when it frees as much as it takes."""
        readers: defaultdict[Value, dict[Node, None]] = defaultdict(dict)
        for node, owners in self._reads.items():
            for owner in owners:
                readers[owner][node] = None
        users: defaultdict[Node, list[Node]] = defaultdict(list)
        waiting, running = Counter[Node](), set(order)
        for node in order:
            for source in running.intersection(value.node for value in node.operands):
                users[source].append(node)
                waiting[node] += 1

        def is_gain(node: Node) -> bool:
            if node not in running or waiting[node] or has_effects(node):
                return False
            freed = sum(bytes_[owner] for owner in self._reads[node] if len(readers[owner]) == 1)
            taken = sum(bytes_[x] for x in node.results if self._owners.get(x) is x)
            return bool(self._reads[node]) and taken <= freed + _TRIFLE

        result: list[Node] = []
        for first in order:
            pending = [first]
            while pending:
                if (node := pending.pop()) not in running:
                    continue
                running.remove(node)
                result.append(node)
                waiting.subtract(users[node])
                last = [readers[owner] for owner in self._reads[node]]
                for others in last:
                    del others[node]
                alone = itertools.chain.from_iterable(x for x in last if len(x) == 1)
                pending += filter(is_gain, [*users[node][::-1], *alone])
        return result


_NO_REUSE = Reuse()


def changes(buffers: Sequence[Lifetime], steps: int) -> list[tuple[list[int], list[int]]]:
    """For each step, the numbers of the buffers that begin at it and of those that end with it."""
    events: list[tuple[list[int], list[int]]] = [([], []) for _ in range(steps + 1)]
    for number, buffer in enumerate(buffers):
        events[buffer.first][0].append(number)
        events[buffer.last][1].append(number)
    return events
