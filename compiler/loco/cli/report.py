"""What inference found, as the command shows it."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from loco import (
    Condition,
    Constraint,
    Dim,
    Expr,
    Graph,
    Literal,
    Node,
    Pull,
    Push,
    Symbol,
    TensorType,
    Type,
    Value,
    equal,
    type_of,
)
from loco.inference import input_symbols, input_type, provided_rules, rule_for, types_of
from loco.ir import walk
from loco.symbolic import Facts, all_of
from loco.symbolic.conditions import Relation
from loco.types import OptionalType, SequenceType, expressions_in

_MAX_SYMBOLS = 12
_MAX_BOUNDS = 4
_VAST = 2**20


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
    found = [condition.as_json() for condition in conditions]
    return {"tensors": tensors, "conditions": found, "symbols": symbols_as_json(graph, type_of)}


def _entry(type_: Type) -> dict[str, Any]:
    if not isinstance(type_, TensorType):
        dtype = type_.dtype if isinstance(type_, SequenceType) else None
        return {"dtype": dtype and dtype.name, "shape": None, "type": str(type_)}
    dims = type_.known_dims
    shape = None if dims is None else list(map(_spelt, dims))
    return {"dtype": type_.dtype and type_.dtype.name, "shape": shape}


def condition_rows(found: Sequence[Constraint]) -> list[tuple[str, str, str]]:
    """A table of conditions, in which the very large upper bounds share one line."""
    rows: list[tuple[str, str, str]] = []
    vast = []
    for each in found:
        if each.kind == "assumes" and _is_vast(each.claim):
            vast.append(str(each.claim))
        else:
            proviso = ", given the assumptions" * (each.given is not True)
            rows.append((each.kind, str(each.claim), f"{each.node}{proviso}"))
    shown = (
        vast
        if len(vast) <= _MAX_BOUNDS
        else [*vast[: _MAX_BOUNDS - 1], f"{len(vast) - _MAX_BOUNDS + 1} more"]
    )
    return rows + [("assumes", ", ".join(shown), "so that sizes fit their dtypes")] * bool(vast)


def _is_vast(claim: Condition) -> bool:
    return isinstance(claim, Relation) and claim.operator == ">=" and claim.expr.constant >= _VAST


def excessive_ranges(graph: Graph, found: Sequence[Constraint]) -> list[str]:
    """A line for each end of a declared range at which the graph takes no inputs but empty ones."""
    symbols, facts, lines = input_symbols(graph), Facts(), []
    facts.learn(all_of(graph.declared))
    required = [each for each in found if each.kind == "requires"]
    for symbol in dict.fromkeys(s for condition in graph.declared for s in condition.symbols):
        for end in filter(None, facts.bounds(symbol)):
            with facts.scope():
                for other in (symbol, *symbols):
                    with facts.scope():
                        claim = equal(symbol, end) if other is symbol else other >= 1
                        is_possible = facts.learn(claim)
                    facts.learn(claim if is_possible else True)
                broken = [each for each in required if facts.decide(each.claim) is False]
            lines += [
                f"{symbol} is declared to reach {end}, but {each.node} requires {each.claim}"
                for each in broken[:1]
            ]
    return lines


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
    return Counter(op_name(node) for node in nodes if type(node) in unruled)


def op_name(node: Node) -> str:
    """What its format calls a node's op."""
    parts = getattr(node, "domain", ""), getattr(node, "op_type", type(node).__name__)
    return ".".join(part for part in parts if part and isinstance(part, str))


def minted_symbols(graph: Graph, types: Callable[[Value], Type]) -> dict[Symbol, Node]:
    """Each symbol in the dims that depends on data, and the first node that has it."""
    first: dict[Symbol, Node] = {}
    seen: set[Type] = set()
    shown: set[Symbol] = set()
    for node in graph.nodes:
        for type_ in map(types, node.results):
            if type_ not in seen:
                seen.add(type_)
                for expr in expressions_in(type_):
                    first.update((s, node) for s in expr.symbols if s not in first)
                for expr in expressions_in(getattr(type_, "plain", type_)):
                    shown.update(expr.symbols)
    return {s: node for s, node in first.items() if s in shown and s.serial is not None}


def symbols_as_json(graph: Graph, types: Callable[[Value], Type]) -> dict[str, Any]:
    """The bounds and the node of each size that depends on data."""
    return {
        symbol.name: {"low": symbol.low, "high": _spelt(symbol.high), "node": node.title}
        for symbol, node in minted_symbols(graph, types).items()
    }


def symbol_rows(graph: Graph, types: Callable[[Value], Type]) -> list[tuple[str, str]]:
    """The same, as a table."""
    rows = [
        (" <= ".join(str(x) for x in (s.low, s, s.high) if x is not None), str(node))
        for s, node in minted_symbols(graph, types).items()
    ]
    if len(rows) > _MAX_SYMBOLS:
        rows[_MAX_SYMBOLS - 1 :] = [(f"{len(rows) - _MAX_SYMBOLS + 1} more", "which --json has")]
    return rows


def _spelt(dim: Dim | None) -> int | str | None:
    return str(dim) if isinstance(dim, Expr) else dim
