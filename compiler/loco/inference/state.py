"""What inference knows about one graph, and how that follows the graph's edits."""

import bisect
import heapq
from collections.abc import Iterable, Sequence
from typing import Any

from loco.garbage import collector_paused
from loco.inference.contract import Constraint, Stated, contract, input_symbols
from loco.inference.engine import FAILED, Engine
from loco.inference.fixpoint import settle
from loco.inference.rule import ShapeInferenceRule
from loco.ir import Graph, Node, Pull, Value, by_position, enclosing_graphs, walk
from loco.symbolic import Symbol
from loco.symbolic.reasoner import Assume
from loco.types import UNKNOWN, Type, expressions_in


class Inference:
    """The result of a run. It observes the graph, so that nothing stale can be read from it.

    Each node is inferred under the facts stated before it. After an edit, a rerun under those
    same facts gives what a run from scratch would, as long as the node states what it did before,
    and owes nothing to a fact that was stated after it.
    """

    @collector_paused
    def __init__(self, graph: Graph, rules: Sequence[ShapeInferenceRule], assume: Assume) -> None:
        self.graph = graph
        self.engine = Engine.for_graph(graph, rules, assume=assume)
        self._settings = _settings(rules, assume)
        self._edited: dict[Node | None, None] = {}
        self._stale: set[Node] = set()
        self._unexplored: list[Node | None] = []
        self._is_all_stale = False
        declared_time = self.engine.context.facts.time
        self.engine.sweep(graph.nodes)
        self._positions = {node: node.position for node in self.engine.statements}
        self._staters = list(self._positions)
        self._times = [declared_time, *[self.engine.times[node] for node in self._staters]]
        self._early = {node: len(made) for node, made in self.engine.statements.items()}
        self._informed_late = settle(self.engine, graph)
        self._minted_late: set[Symbol] = set()
        self._is_resumable = not self.engine.has_economised

    @staticmethod
    def of(graph: Graph, rules: Sequence[ShapeInferenceRule], assume: Assume) -> "Inference":
        """A run from scratch, in which no error rests on a doubtful assumption."""
        inference = Inference(graph, rules, assume)
        cautious = inference
        weaker: tuple[Assume, ...] = ("bounds", False) if assume is True else (False,)
        for level in weaker:
            if cautious._has_doubtful_errors():
                cautious = Inference(graph, rules, level)
        if cautious is inference or cautious.engine.errors:
            return inference
        cautious._settings, cautious._is_resumable = inference._settings, False
        return cautious

    def handed_over(self) -> Engine:
        """The engine, for a builder that goes on from here. Raises the graph's first error."""
        for error in self.engine.errors.values():
            raise error
        self.engine.context.stop_crediting()
        return self.engine

    def _has_doubtful_errors(self) -> bool:
        return bool(self.engine.errors) and self.engine.context.has_doubts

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

    def contract(self) -> list[Constraint]:
        """The conditions on the inputs, as of the last run."""
        engine, graph = self.engine, self.graph
        return contract(
            self._stated(),
            graph.declared,
            engine.context.facts.order,
            lambda: Inference(graph, engine.rules, assume=False)._stated(),
        )

    def _stated(self) -> list[Stated]:
        """The statements of the sweep, and then those of reruns, which knew all the others."""
        early, late = [], []
        for node in sorted(self.engine.statements, key=by_position):
            made = [(kind, condition, node) for kind, condition in self.engine.statements[node]]
            count = self._early.get(node, 0)
            early += made[:count]
            late += made[count:]
        return early + sorted(late, key=lambda statement: statement[0] == "requires")

    @property
    def is_current(self) -> bool:
        """Whether the graph is unedited since the last run."""
        return not self._edited

    def update(self, rules: Sequence[ShapeInferenceRule], assume: Assume) -> bool | None:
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
        if changed is None:
            return None
        time, errors = self.engine.context.facts.time, len(self.engine.errors)
        informed = settle(self.engine, self.graph)
        if (time, errors) != (self.engine.context.facts.time, len(self.engine.errors)):
            return None  # what later facts bring to light depends on the order of finding it
        if self.engine.has_economised or self._has_doubtful_errors():
            return None
        self._informed_late |= informed
        self._edited, self._stale, self._unexplored = {}, set(), []
        self._is_resumable, self._is_all_stale = True, False
        return changed

    def _keeps_facts(self, edited: list[Node]) -> bool:
        for node in edited:
            is_in_place = node.graph is self.graph and node.position == self._positions.get(node)
            if node in self._informed_late or (node in self.engine.statements and not is_in_place):
                return False
        if any(isinstance(node, Pull) for node in edited):
            facts, order = self.engine.context.facts, input_symbols(self.graph)
            new = order.keys() - facts.order.keys()
            kept = [symbol for symbol in facts.order if symbol in order]
            if list(order)[: len(kept)] != kept or any(s.name.startswith("unk") for s in new):
                return False
            facts.order = order
        return self._is_resumable

    def _rerun(self, edited: list[Node]) -> bool | None:
        engine, graph, facts = self.engine, self.graph, self.engine.context.facts
        end, changed = facts.time, False
        queue: list[tuple[float, int, Node]] = []
        queued: set[Node] = set()

        def enqueue(nodes: Iterable[Node]) -> None:
            for node in nodes:
                if node.graph is graph and node not in queued:
                    queued.add(node)
                    heapq.heappush(queue, (node.position, len(queued), node))

        for node in edited:
            enqueue([node, *engine.context.dependents.pop(node, ())])
        self._drop(node for node in edited if node.graph is not graph)
        while queue:
            node = heapq.heappop(queue)[2]
            time = self._times[bisect.bisect_left(self._staters, node.position, key=by_position)]
            before = self._types_in(node)
            facts.seek(time)
            engine.context.minted = []
            if self._needs_full_run(node) or not self._states_the_same(node, time):
                return None
            if engine.context.minted:
                self._minted_late |= set(engine.context.minted) - _symbols_in(before)
            if before != self._types_in(node):
                changed = True
                enqueue(graph.users(node))
        facts.seek(end)
        return changed

    def _needs_full_run(self, node: Node) -> bool:
        """Whether rerunning the node alone might give other formulas than a run from scratch."""
        if not self._informed_late.isdisjoint([node, *[value.node for value in node.operands]]):
            return True
        # An equation in a region keeps the older of two symbols, and these only look young.
        types = map(self.engine.types.get, node.operands)
        return bool(node.regions) and not self._minted_late.isdisjoint(_symbols_in(types))

    def _types_in(self, node: Node) -> list[Type | None]:
        nodes = [node, *[inner for region in node.regions for inner in walk(region)]]
        return [self.engine.types.get(result) for each in nodes for result in each.results]

    def _states_the_same(self, node: Node, time: int) -> bool:
        """Rerun a node, leaving the facts as they are."""
        engine = self.engine
        statements, end = engine.statements.pop(node, None), engine.times.get(node)
        engine.errors.pop(node, None)
        engine.forget_regions(node)  # they are not entered if an operand has failed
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


def _settings(rules: Sequence[ShapeInferenceRule], assume: Assume) -> Any:
    return [(type(rule), dict(vars(rule))) for rule in rules], assume


def _symbols_in(types: Iterable[Type | None]) -> set[Symbol]:
    return {s for type_ in filter(None, types) for x in expressions_in(type_) for s in x.symbols}
