"""The builder, put together from its families of functions."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeAlias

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
from loco.ir import Graph, Node, Op, Pull, Value
from loco.types import Type

if TYPE_CHECKING:
    from loco.dialects.canonical.builder.lowering import Lowering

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
        for node in graph.nodes:
            self._scope.note(node.results, engine.types)

    @classmethod
    def attached(
        cls, engine: Engine, graph: Graph, nearby: Sequence[Value], type_of: Callable[[Value], Type]
    ) -> "Builder":
        """For the rewriter: a builder that finds sizes only in `nearby` and in what it is shown."""
        self = cls.__new__(cls)
        self._start(engine, Scope(graph), type_of)
        for value in nearby:
            _ = self[value]
        return self

    @classmethod
    def expansion_of(cls, engine: Engine, node: Node, lower: "Lowering | None" = None) -> Expansion:
        """For the engine: run a node's `expand` on stand-ins for its operands."""
        self, context, graph = cls.__new__(cls), engine.context, Graph()
        scope = Scope(graph, first_own_symbol=len(context.minted))
        self._start(engine, scope, lower=lower)
        pulls = []
        for operand in node.operands:
            pulls.append(pull := graph.load(Pull()))
            engine.types[pull], context.aliases[pull] = context.type_with_items(operand), operand
            self._stand_ins.setdefault(operand, pull)
        scope.note(pulls, engine.types)
        try:
            answer = node.expand(self)
            results = [None if var is None else self._value(var) for var in _each(node, answer)]
            types = {v: context.type_with_items(v) for n in graph.nodes for v in n.results}
            return Expansion(graph, pulls, scope.size_inputs, results, types)
        finally:
            engine.forget_region(graph)


def _each(node: Node, answer: object) -> Sequence[Var | None]:
    if isinstance(answer, Var) and isinstance(node, Op):
        return [answer]
    results = [answer] if isinstance(answer, Var) else answer
    if not isinstance(results, list | tuple) or not all(isinstance(x, Var | None) for x in results):
        raise RuleError(f"{node}: its expansion returned {answer!r}, not the builder's values")
    return [*results, *[None] * len(node.results)][: len(node.results)]
