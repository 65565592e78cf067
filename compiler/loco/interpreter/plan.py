"""What is worked out once for all the runs of a graph."""

from collections.abc import Sequence
from typing import NamedTuple

from loco.errors import GraphError
from loco.inference import Analysis, ShapeInferenceRule
from loco.ir import Graph, Node, Value, has_effects, postorder


class Step(NamedTuple):
    """A node to run, and the values that nothing needs after it."""

    node: Node
    expired: list[Value]


class Plan:
    """A graph's types and conditions. It observes the graph, and an edit makes it stale.

    The inference is its own, because a run must not rest on assumptions, nor replace what the
    user has inferred.
    """

    def __init__(self, graph: Graph, given: Sequence[ShapeInferenceRule]) -> None:
        self.given = tuple(given)
        self.analysis = Analysis(graph, *given)
        self.constraints = self.analysis.conditions()
        self.is_stale = False
        self._schedules: dict[Graph, tuple[tuple[Value, ...], list[Step]]] = {}

    def __call__(self, node: Node | None) -> None:
        self.is_stale = True

    @staticmethod
    def of(graph: Graph, given: Sequence[ShapeInferenceRule]) -> "Plan":
        """The graph's plan, which is made anew after an edit or for other rules."""
        if graph.owner is not None:
            raise GraphError("a region is run with the graph that holds it")
        old = graph.annotation(Plan)
        if old is not None and not old.is_stale and old.given == tuple(given):
            return old
        plan = Plan(graph, given)
        if old is not None:
            graph.observers.remove(old)
        graph.annotate(plan)
        graph.observers.append(plan)
        return plan

    def schedule(self, graph: Graph, wanted: tuple[Value, ...]) -> list[Step]:
        """The steps that compute some values of the graph or of one of its regions."""
        known = self._schedules.get(graph)
        if known is None or known[0] != wanted:
            known = self._schedules[graph] = wanted, steps_for(graph, wanted)
        return known[1]


def steps_for(graph: Graph, wanted: Sequence[Value]) -> list[Step]:
    """The steps that compute some values of a graph."""
    # Depth first, so that a weight is made just before its use and not at the start.
    effects = [node for node in graph.nodes if has_effects(node)]
    return steps_in(postorder([*effects, *wanted]), wanted)


def steps_in(order: Sequence[Node], wanted: Sequence[Value]) -> list[Step]:
    """The steps that run some nodes in their order."""
    steps = [Step(node, []) for node in order]
    seen = set(wanted)
    for node, expired in reversed(steps):
        for value in (*node.results, *node.operands):
            if value not in seen:
                seen.add(value)
                expired.append(value)
    return steps
