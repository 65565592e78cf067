"""Running a whole graph, or a single node."""

from collections.abc import Sequence

import numpy as np

from loco.errors import Declined, GraphError
from loco.inference import ShapeInferenceRule
from loco.interpreter.errors import RunError
from loco.interpreter.interface import Inputs, check_conditions, check_type, input_arrays
from loco.interpreter.machine import Machine, place_of
from loco.interpreter.plan import Plan, Step
from loco.ir import Graph, Node, Pull, Push, Value, enclosing_graphs
from loco.types import UNKNOWN, Array, TensorType, Type


def run(
    graph: Graph,
    inputs: Inputs = (),
    outputs: Sequence[Value] | None = None,
    *,
    rules: Sequence[ShapeInferenceRule] = (),
) -> list[Array]:
    """Run a graph, and return one array for each output.

    A result that is a view of an input or a constant is read-only.

    Args:
        inputs: Arrays by name or by `Pull` node, or a list of all of them in order.
        outputs: Any values of the graph to compute instead of its outputs. Only the nodes that
            they depend on run.
        rules: Shape rules, which take precedence over those that the dialects provide.

    Raises:
        RunError: If the inputs do not fit the graph, or a node cannot be computed.
        ShapeError: If the graph is inconsistent, or the data makes a node invalid.
    """
    wanted = graph.outputs if outputs is None else _checked_outputs(graph, outputs)
    plan = Plan.of(graph, rules)
    return execute(GraphMachine(graph, plan), plan.schedule(graph, wanted), inputs, wanted)


def execute(
    machine: "GraphMachine", steps: Sequence[Step], inputs: Inputs, wanted: Sequence[Value]
) -> list[Array]:
    """Check the inputs, and perform some steps on them."""
    graph, plan, facts = machine.graph, machine.plan, machine.context.facts
    arrays = input_arrays(graph, inputs)
    if missing := [n.label for n, _ in steps if isinstance(n, Pull) and n not in arrays]:
        raise RunError(f"these inputs are missing: {', '.join(missing)}")
    for pull, array in arrays.items():
        check_type(facts, pull, array)
    check_conditions(facts, graph.declared, plan.constraints)
    for pull, array in arrays.items():
        machine.store(pull, array, pull.type)
    with np.errstate(all="ignore"):
        results = machine.perform(steps, wanted)
    for value, array in zip(wanted, results, strict=True):
        if isinstance(value, Push):
            check_type(facts, value, array)
    return results


def evaluate(
    node: Node,
    operands: Sequence[Array],
    *,
    rules: Sequence[ShapeInferenceRule] = (),
    types: Sequence[Type] | None = None,
) -> list[Array]:
    """The results of one node of a graph, given an array for each of `node.operands`.

    Args:
        rules: Shape rules, which take precedence over those that the dialects provide.
        types: The operands' inferred types, which say what domain and layout each array is in.

    Raises:
        Declined: If the kernel cannot answer, or the node is random or has effects or regions.
        ShapeError: If the node is invalid for these operands.
    """
    if node.is_random or node.has_effects or node.regions:
        raise Declined(f"{node} is not a plain function of its operands")
    if len(operands) != len(node.operands):
        raise RunError(f"{node} has {len(node.operands)} operands, not {len(operands)}")
    machine = Machine(rules)
    likes = types or [UNKNOWN] * len(operands)
    for value, array, like in zip(node.operands, operands, likes, strict=True):
        machine.store(value, np.asarray(array), like)
    with np.errstate(all="ignore"):
        machine.compute(node)
    return [machine.arrays[value] for value in node.results]


def _checked_outputs(graph: Graph, outputs: Sequence[Value]) -> tuple[Value, ...]:
    if isinstance(outputs, Value | Node | str):
        raise GraphError("outputs must be a list of values")
    wanted = tuple(outputs)
    for value in wanted:
        if not isinstance(value, Value) or value.node.graph is not graph:
            raise GraphError(f"{value!r} is not a value of this graph")
    return wanted


class GraphMachine(Machine):
    """Runs one graph, whose nodes it names in errors."""

    def __init__(self, graph: Graph, plan: Plan) -> None:
        super().__init__(plan.given)
        self.graph, self.plan = graph, plan

    def compute(self, node: Node) -> None:
        try:
            super().compute(node)
        except (Declined, MemoryError) as error:
            if not self._holds(node.graph):
                raise  # it is part of an expansion, whose node is named instead
            raise RunError(f"{place_of(node)} cannot be computed: {error}") from None

    def schedule(self, region: Graph) -> list[Step]:
        is_lasting = self._holds(region)
        return (
            self.plan.schedule(region, region.outputs) if is_lasting else super().schedule(region)
        )

    def labels_of(self, value: Value) -> Type:
        type_ = self.plan.analysis.type_of(value) if self._holds(value.node.graph) else UNKNOWN
        if not isinstance(type_, TensorType):
            return UNKNOWN
        return TensorType(None, None, domain=type_.domain, layout=type_.layout)

    def _holds(self, graph: Graph | None) -> bool:
        return graph is not None and self.graph in enclosing_graphs(graph)
