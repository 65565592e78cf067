"""What inference knows about one graph, and how that follows the graph's edits."""

import bisect
import heapq
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

from loco.inference.engine import FAILED, Engine
from loco.inference.fixpoint import settle
from loco.inference.rule import ShapeInferenceRule
from loco.ir import Graph, Node, Pull, Value, enclosing_graphs
from loco.symbolic import Symbol
from loco.types import UNKNOWN, Type, expressions_in


class Inference:
    """The result of a run. It observes the graph, so that nothing stale can be read from it.

    Each node is inferred under the facts stated before it. After an edit, a rerun under those
    same facts gives what a run from scratch would, as long as the node states what it did before.
    """

    def __init__(self, graph: Graph, rules: Sequence[ShapeInferenceRule], assume: bool) -> None:
        self.graph = graph
        self.engine = Engine(rules, assume=assume)
        self._settings = _settings(rules, assume)
        self._edited: dict[Node | None, None] = {}
        self._stale: set[Node] = set()
        self._unexplored: list[Node | None] = []
        self._is_all_stale = False
        context = self.engine.context
        context.facts.order = _input_symbols(graph)
        context.declare(graph.declared)
        self._declared_time = context.facts.time
        self.engine.sweep(graph.nodes)
        self._positions = {node: node.position for node in self.engine.statements}
        self._is_resumable = not settle(self.engine, graph)

    def __call__(self, node: Node | None) -> None:
        self._edited[node] = None
        self._unexplored.append(node)

    def type_of(self, value: Value) -> Type:
        """The value's type, or `UNKNOWN` if an edit may have changed it."""
        if self._edited and self.is_stale(value.node):
            return UNKNOWN
        return self.readable(self.engine.types.get(value))

    def readable(self, stored: Type | None) -> Type:
        """A type of the engine's as users see it."""
        return UNKNOWN if stored is None or stored is FAILED else self.engine.context.refine(stored)

    def is_stale(self, node: Node) -> bool:
        """Whether an edit may have changed what is known of a node."""
        while node.graph is not self.graph and node.graph and node.graph.owner:
            node = node.graph.owner
        while self._unexplored and not self._is_all_stale:
            reached = self._unexplored.pop()
            if reached is None or reached in self.engine.statements:
                self._is_all_stale = True  # a fact is in doubt, and any type may rest on it
            elif reached not in self._stale:
                self._stale.add(reached)
                if reached.graph is self.graph:
                    self._unexplored += self.graph.users(reached)
        return self._is_all_stale or node in self._stale

    @property
    def is_current(self) -> bool:
        """Whether the graph is unedited since the last run."""
        return not self._edited

    def update(self, rules: Sequence[ShapeInferenceRule], assume: bool) -> bool | None:
        """Catch up with the edits, and say whether a type changed. None asks for a full run."""
        if _settings(rules, assume) != self._settings:
            return None
        if not self._edited:
            return False
        edited = [node for node in self._edited if node is not None]
        if len(edited) < len(self._edited) or not self._keeps_facts(edited):
            return None
        # If this raises or gives up halfway, what is left must not be read or resumed.
        self._is_resumable, self._is_all_stale = False, True
        changed = self._rerun(edited)
        if changed is not None:
            self._is_resumable = not settle(self.engine, self.graph)
            self._edited, self._stale, self._unexplored, self._is_all_stale = {}, set(), [], False
        return changed

    def _keeps_facts(self, edited: list[Node]) -> bool:
        for node in edited:
            position = self._positions.get(node)
            if position is not None and (node.graph is not self.graph or node.position != position):
                return False
        if any(isinstance(node, Pull) for node in edited):
            facts, order = self.engine.context.facts, _input_symbols(self.graph)
            new = order.keys() - facts.order.keys()
            kept = [symbol for symbol in facts.order if symbol in order]
            if list(order)[: len(kept)] != kept or any(s.name.startswith("unk") for s in new):
                return False
            facts.order = order
        return self._is_resumable

    def _rerun(self, edited: list[Node]) -> bool | None:
        engine, graph, facts = self.engine, self.graph, self.engine.context.facts
        staters, end = list(self._positions), facts.time
        times = [self._declared_time, *[engine.times[node] for node in staters]]
        tiebreak = itertools.count()
        queue = [(node.position, next(tiebreak), node) for node in edited if node.graph is graph]
        heapq.heapify(queue)
        queued = set(edited)
        changed = False
        self._drop(node for node in edited if node.graph is not graph)
        while queue:
            node = heapq.heappop(queue)[2]
            time = times[bisect.bisect_left(staters, node.position, key=lambda n: n.position)]
            before = [engine.types.get(result) for result in node.results]
            facts.seek(time)
            if not self._states_the_same(node, time):
                return None
            if before != [engine.types[result] for result in node.results]:
                changed = True
                for user in graph.users(node):
                    if user not in queued:
                        queued.add(user)
                        heapq.heappush(queue, (user.position, next(tiebreak), user))
        facts.seek(end)
        return changed

    def _states_the_same(self, node: Node, time: int) -> bool:
        """Rerun a node, leaving the facts as they are."""
        engine = self.engine
        statements, end = engine.statements.pop(node, None), engine.times.get(node)
        engine.errors.pop(node, None)
        visited = len(engine.visits)
        with engine.context.facts.scope():
            engine.sweep([node])
        engine.visits[visited:] = [visit._replace(time=time) for visit in engine.visits[visited:]]
        if end is not None:
            engine.times[node] = end
        return engine.statements.get(node) == statements

    def _drop(self, removed: Iterable[Node]) -> None:
        engine = self.engine
        for node in removed:
            engine.errors.pop(node, None)
            engine.context.forget(node)
            engine.forget_regions(node)
            for result in node.results:
                engine.types.pop(result, None)


def inference_of(graph: Graph | None) -> Inference | None:
    """The last run on a graph, or on the graph that holds it as a region."""
    if graph is None:
        return None
    if graph.owner is not None:
        *_, graph = enclosing_graphs(graph)
    return graph.annotation(Inference)


def _settings(rules: Sequence[ShapeInferenceRule], assume: bool) -> Any:
    return [(type(rule), dict(vars(rule))) for rule in rules], assume


def _input_symbols(graph: Graph) -> dict[Symbol, int]:
    exprs = [expr for pull in graph.inputs for expr in expressions_in(pull.type)]
    symbols = dict.fromkeys(symbol for expr in exprs for symbol in expr.symbols)
    return {symbol: index for index, symbol in enumerate(symbols)}
