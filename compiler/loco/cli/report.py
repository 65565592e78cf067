"""What inference found, as the command shows it."""

from collections import Counter
from typing import Any

from loco import Constraint, Graph, Literal, Pull, Push, TensorType, Type, Value, type_of
from loco.inference import input_type, provided_rules, rule_for, types_of
from loco.ir import walk
from loco.types import OptionalType, SequenceType, expressions_in


def tensor_types(graph: Graph) -> dict[str, Type]:
    """The type of each named value, those of subgraphs too. An outer name hides an inner one."""
    types = {pull.label: input_type(pull) for pull in graph.inputs}
    graphs = [graph]
    for current in graphs:
        for node in current.nodes:
            for value in node.results:
                if value.name is not None and value.name not in types:
                    types[value.name] = type_of(value)
            # Each call of a function has types of its own under the same names.
            graphs += () if hasattr(node, "overload") else node.regions
    return types


def as_json(graph: Graph, conditions: list[Constraint]) -> dict[str, Any]:
    """The document that `--json` prints."""
    tensors = {name: _entry(type_) for name, type_ in tensor_types(graph).items()}
    return {"tensors": tensors, "conditions": [c.as_json() for c in conditions]}


def _entry(type_: Type) -> dict[str, Any]:
    if not isinstance(type_, TensorType):
        dtype = type_.dtype if isinstance(type_, SequenceType) else None
        return {"dtype": dtype and dtype.name, "shape": None, "type": str(type_)}
    dims = type_.known_dims
    shape = None if dims is None else [dim if isinstance(dim, int) else str(dim) for dim in dims]
    return {"dtype": type_.dtype and type_.dtype.name, "shape": shape}


def computed_values(graph: Graph) -> list[Value]:
    """The results of the top graph's operations: no inputs, weights or left-out outputs."""
    return [
        value
        for node in graph.nodes
        if not isinstance(node, Pull | Push | Literal) or hasattr(node, "passes_through")
        for value in node.results
        if value.name is not None or not hasattr(node, "passes_through")
    ]


def precision(type_: Type) -> str:
    """Whether a type is "exact", "open" (it has a minted symbol) or "unknown"."""
    if isinstance(type_, OptionalType):
        return precision(type_.element)
    if isinstance(type_, TensorType):
        if type_.dtype is None or type_.known_dims is None:
            return "unknown"
        type_ = type_.plain
    minted = (s.serial is not None for expr in expressions_in(type_) for s in expr.symbols)
    return "open" if any(minted) else "exact"


def tally(graph: Graph) -> Counter[str]:
    """How many computed values have each precision."""
    counts: Counter[str] = Counter()
    for type_, count in Counter(map(types_of(graph).__getitem__, computed_values(graph))).items():
        counts[precision(type_)] += count
    return counts


def ops_without_rules(graph: Graph) -> Counter[str]:
    """How often each op occurs that no rule knows."""
    rules, nodes = provided_rules(), list(walk(graph))
    unruled = {
        cls
        for cls in {type(node) for node in nodes}
        if cls.is_opaque
        or not (
            issubclass(cls, Pull | Push | Literal)
            or cls.schema.has_expansion
            or rule_for(cls, rules)
        )
    }
    names = (
        [getattr(node, "domain", ""), getattr(node, "op_type", type(node).__name__)]
        for node in nodes
        if type(node) in unruled
    )
    return Counter(".".join(filter(None, parts)) for parts in names)
