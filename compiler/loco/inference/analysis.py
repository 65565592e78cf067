"""Types, facts and proofs about a graph, for passes and for users."""

import functools
from collections.abc import Hashable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from loco.errors import Declined, GraphError, ShapeError
from loco.inference.contract import Constraint
from loco.inference.engine import FAILED
from loco.inference.expansion import Expansion, builder_class
from loco.inference.origins import Tracer
from loco.inference.rule import PROVIDED, ShapeInferenceRule
from loco.inference.state import Inference
from loco.ir import Graph, Literal, Node, Pull, Value, by_position
from loco.symbolic import Claim, Condition, Dim, Symbol, equal, symbols_of
from loco.symbolic.reasoner import Assume
from loco.types import UNKNOWN, Array, TensorType, Type
from loco.types.tensor import array_of

if TYPE_CHECKING:
    from loco.dialects.canonical.builder import Builder

_MAX_USERS_CHECKED = 64  # keeps a long chain from being walked once for each link


class Analysis:
    """One run of inference on a graph, which takes in new nodes as they appear.

    It leaves the graph as it is. What it has found stays true through any rewrite that keeps every
    value the same in the original's valid runs, even after the node that required a fact has gone.

    Args:
        rules: Shape rules, which take precedence over those that the dialects provide.
        assume: As for `apply`. A rewrite must also be right for empty inputs, so it is off.

    Raises:
        ShapeError: If the graph is inconsistent.
    """

    def __init__(self, graph: Graph, *rules: ShapeInferenceRule, assume: Assume = False) -> None:
        if graph.owner is not None:
            raise GraphError("a region is inferred with the graph that holds it")
        self._inference = Inference.of(graph, [*rules, PROVIDED], assume)
        self._engine = engine = self._inference.engine
        self._context = engine.context
        self._statements = dict(engine.statements)
        for node in sorted(engine.errors, key=by_position)[:1]:
            error = engine.errors[node]
            error.origins = Tracer(engine).clash(error)
            raise error.with_traceback(None)

    def type_of(self, value: Value) -> Type:
        """All that is known of a value, old or new."""
        type_ = self._raw_type(value)
        return UNKNOWN if type_ is FAILED else self._context.refine(type_)

    def tensor(self, value: Value) -> TensorType:
        """The type of a tensor. Declines for anything else."""
        type_ = self.type_of(value)
        if not isinstance(type_, TensorType):
            raise Declined(f"the value is {type_}, not a tensor")
        return type_

    def dims(self, value: Value) -> tuple[Dim, ...]:
        """The dims of a tensor. Declines if its rank is unknown."""
        return self.tensor(value).dims

    def constant(self, value: Value) -> Array:
        """The elements of a literal, or of a small tensor. Declines unless all are numbers."""
        if isinstance(value, Literal):
            return value.tensor.array
        array = array_of(self.tensor(value))
        if array.dtype.kind == "O":
            raise Declined("the value is not a constant")
        return array

    def decide(self, claim: Claim) -> bool | None:
        """True or False if every valid run agrees on a claim about dims, otherwise None."""
        return self._context.decide(claim)

    def proves(self, claim: Claim) -> bool:
        """Whether a claim about dims is known to hold in every valid run."""
        return self._context.proves(claim)

    def bounds(self, dim: Dim) -> tuple[int | None, int | None]:
        """Numbers that a dim stays between, inclusive; None where it has no known bound."""
        return self._context.facts.bounds(dim)

    def same_dims(self, first: Value, second: Value) -> bool:
        """Whether two tensors provably have one shape."""
        a, b = self.tensor(first).known_dims, self.tensor(second).known_dims
        if a is None or b is None:
            return False
        return a == b or (len(a) == len(b) and all(map(self.proves, map(equal, a, b))))

    def conditions(self) -> list[Constraint]:
        """What the graph, as it was at the start, requires and assumes of its inputs."""
        return self._inference.contract()

    def facts_about(self, symbols: Iterable[Symbol]) -> list[Condition]:
        """What is declared and stated of some symbols, and of those that they depend on."""
        by_symbol, found = self._facts_by_symbol, dict[Condition, int]()
        pending = list(seen := set(symbols))
        while pending:
            symbol = pending.pop()
            related = symbols_of(symbol.high)
            for index, fact in by_symbol.get(symbol, ()):
                found[fact] = index
                related += fact.symbols
            pending += set(related) - seen
            seen.update(related)
        return sorted(found, key=found.__getitem__)

    @functools.cached_property
    def _facts_by_symbol(self) -> dict[Symbol, list[tuple[int, Condition]]]:
        """A fact on sizes that depend on data is filed under the youngest of them."""
        stated = [c for made in self._statements.values() for kind, c in made if kind != "trusts"]
        filed: dict[Symbol, list[tuple[int, Condition]]] = {}
        for entry in enumerate([*self._inference.graph.declared, *stated]):
            symbols = entry[1].symbols
            minted = sorted(
                (s for s in symbols if s.serial is not None), key=lambda s: s.serial or 0
            )
            for symbol in minted[-1:] or symbols:
                filed.setdefault(symbol, []).append(entry)
        return filed

    def _raw_type(self, value: Value) -> Type:
        types = self._engine.types
        pending = [value]
        while value not in types:
            node = pending[-1].node
            if untyped := [operand for operand in node.operands if operand not in types]:
                pending += untyped
            elif pending.pop() not in types:
                self._infer(node)
        return types[value]

    def _infer(self, node: Node) -> None:
        if isinstance(node, Pull) and node.graph and node.graph.owner:
            self._engine.types[node] = UNKNOWN  # only its owner can say what it is passed
            return
        with self._context.facts.scope():  # it may lie in a branch, whose needs must not escape
            self._engine.sweep([node])


class EditableAnalysis(Analysis):
    """An analysis with what a rewriter needs to keep it up to date."""

    def is_faulty(self, node: Node) -> bool:
        """Whether the node cannot run, as may be so in a branch that is never taken."""
        return any(self._raw_type(result) is FAILED for result in node.results)

    def error_in(self, nodes: Iterable[Node]) -> ShapeError | None:
        """The first inconsistency among some new nodes."""
        errors = self._engine.errors
        return next(
            (errors[node] for node in nodes if self.is_faulty(node) and node in errors), None
        )

    def requires_more(self, node: Node) -> bool:
        """Whether a new node needs something of the sizes that is not known to hold."""
        return self.is_faulty(node) or node in self._engine.statements

    def key(self, node: Node) -> Hashable:
        """Equal for nodes with the same op, attributes and operand types."""
        return node.schema.signature(node), *map(self._raw_type, node.operands)

    def expansion(self, node: Node) -> tuple[Expansion, bool]:
        """What a node stands for, and whether that serves all nodes of its key. It may decline."""
        engine = self._engine
        self._context.stop_crediting()
        with self._context.supposing():
            return engine.attempt(node, builder_class().expansion_of, engine, node, None)

    def trips(self, node: Node) -> tuple[Symbol, Dim] | None:
        """For a loop, the symbol that counts the trips in its regions, and their number."""
        for value in node.results:
            self._raw_type(value)
        return self._engine.loops.get(node)

    def is_reached(self, region: Graph) -> bool:
        """Whether some valid run may get through a region."""
        return all(push in self._engine.types for push in region.outputs)

    def record(self, value: Value, type_: Type) -> None:
        """Give a type to a value that takes the place of another."""
        self._engine.types[value] = type_

    def declare(self, condition: Condition) -> None:
        """Take a condition on the inputs as a fact."""
        self._context.declare([condition])

    def orphaned_conditions(self) -> list[Condition]:
        """What nodes that have since been removed or rewired required of the input dims."""
        return [
            condition
            for node, statements in self._statements.items()
            if node.graph is None or node.regions
            for kind, condition in statements
            if kind == "requires" and all(symbol.serial is None for symbol in condition.symbols)
        ]

    def check_users(self, value: Value, type_: Type) -> None:
        """Raise the `ShapeError` that giving a value another layout would cause further on."""
        graph, engine = value.node.graph, self._engine
        assert graph is not None
        changed, pending = {value: self._raw_type(value)}, graph.users(value)
        engine.types[value] = type_
        try:
            while pending and len(changed) < _MAX_USERS_CHECKED:
                user = min(pending, key=by_position)
                pending.remove(user)
                known = list(map(self._raw_type, user.results))
                with self._context.supposing():
                    types = engine.infer(user)
                for result, was, now in zip(user.results, known, types, strict=True):
                    if getattr(was, "layout", None) != getattr(now, "layout", None):
                        changed.setdefault(result, was)
                        engine.types[result] = now
                        pending += [x for x in graph.users(result) if x not in pending]
        finally:
            engine.types.update(changed)

    def tentatively(self) -> AbstractContextManager[object]:
        """A block in which what a builder's nodes require does not become a fact."""
        return self._context.supposing()

    def builder(self, graph: Graph, nearby: Sequence[Value]) -> "Builder":
        """A builder that adds to a graph or region, and finds sizes in the `nearby` values."""
        self._context.stop_crediting()
        return builder_class().attached(self._engine, graph, nearby, self._raw_type)
