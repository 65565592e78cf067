"""The builder, put together from its families of functions."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

from loco.dialects.canonical.builder.attention import AttentionFunctions
from loco.dialects.canonical.builder.complex_numbers import ComplexFunctions
from loco.dialects.canonical.builder.control import ControlFunctions
from loco.dialects.canonical.builder.layers import LayerFunctions
from loco.dialects.canonical.builder.reductions import ReductionFunctions
from loco.dialects.canonical.builder.scope import Scope
from loco.dialects.canonical.builder.signals import SignalFunctions
from loco.dialects.canonical.builder.taps import TapFunctions
from loco.dialects.canonical.builder.var import Var
from loco.errors import RuleError
from loco.inference import ShapeInferenceRule
from loco.inference.engine import Engine
from loco.inference.expansion import Expansion
from loco.inference.rule import PROVIDED
from loco.inference.state import Inference
from loco.ir import Graph, Node, Op, Value
from loco.ir.graph import Sketch
from loco.types import UNKNOWN, Type

Expanded: TypeAlias = Var | Sequence[Var | None]
"""What an op's `expand` returns: its result, or each of its results."""


class Builder(
    AttentionFunctions,
    LayerFunctions,
    ComplexFunctions,
    SignalFunctions,
    TapFunctions,
    ControlFunctions,
    ReductionFunctions,
):
    """Makes canonical nodes from array code, and types each as it is added.

    It follows the Python array API standard, so a function that takes its namespace as an argument
    runs on numpy and on a builder alike. A dim is usable wherever a size or a number is.

    Args:
        graph: The graph to add to; by default a new one.
        rules: Shape rules, which take precedence over those that the dialects provide.
    """

    def __init__(self, graph: Graph | None = None, *rules: ShapeInferenceRule) -> None:
        graph = Graph() if graph is None else graph
        engine = Inference(graph, [*rules, PROVIDED], assume=False).handed_over()
        self._start(engine, Scope(graph))
        self._scope.values += [value for node in graph.nodes for value in node.results]

    @classmethod
    def attached(
        cls, engine: Engine, graph: Graph, nearby: Sequence[Value], type_of: Callable[[Value], Type]
    ) -> "Builder":
        """For the rewriter: a builder that finds sizes only in `nearby` and in what it is shown."""
        self = cls.__new__(cls)
        self._start(engine, Scope(graph), type_of)
        self._scope.values += nearby
        return self

    @classmethod
    def expansion_of(
        cls, engine: Engine, node: Node, stand_ins: Mapping[Value, Value] | None
    ) -> Expansion:
        """For the engine: run a node's `expand` on the side, and leave no trace of its nodes."""
        self, context, sketch = cls.__new__(cls), engine.context, Sketch()
        scope = Scope(sketch, first_own_symbol=len(context.minted))
        self._start(engine, scope)
        self._stand_ins = stand_ins or {}
        scope.outer = tuple(stand_ins.values()) if stand_ins else node.operands
        scope.values += scope.outer
        try:
            results = self.expand(node)
            types = [UNKNOWN if x is None else context.type_with_items(x) for x in results]
            return Expansion(sketch, results, types)
        finally:
            engine.forget_region(sketch)

    def expand(self, node: Node) -> Sequence[Value | None]:
        """For drivers: add what a node stands for, and return a value for each of its results."""
        answer = node.expand(self)
        if isinstance(answer, Var) and isinstance(node, Op):
            return [self._value(answer)]
        results = [answer] if isinstance(answer, Var) else answer
        if not isinstance(results, list | tuple) or not all(map(_is_result, results)):
            raise RuleError(f"{node}: its expansion returned {answer!r}, not the builder's values")
        values = [None if x is None else self._value(x) for x in results[: len(node.results)]]
        return values + [None] * (len(node.results) - len(values))


def _is_result(answer: object) -> bool:
    return answer is None or isinstance(answer, Var)
