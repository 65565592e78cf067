"""Splitting a graph into the parts that a target takes, and moving parts into functions."""

from collections.abc import Callable, Iterable, Sequence

from loco.dialects.canonical import Call
from loco.errors import GraphError
from loco.garbage import collector_paused
from loco.inference import Analysis, ShapeInferenceRule
from loco.inference.queries import answered_by
from loco.ir import Function, Graph, Literal, Node, Pull, Push, Value, by_position, copy_node
from loco.ir.traversal import has_effects
from loco.passes.lowering import Lower
from loco.symbolic import Symbol, substitute, symbols_of
from loco.symbolic.reasoner import Assume
from loco.types import Type, expressions_in, map_dims

_HOST_FIRST = -1


@collector_paused
def partition(
    graph: Graph, supported: Callable[[Node], bool], *rules: ShapeInferenceRule
) -> list[list[Node]]:
    """The supported nodes, in as few convex parts as can be, in an order in which they can run.

    A part need not be connected. Constants, inputs and outputs are in none. The graph stays as it
    is, and `supported` may ask `loco.type_of`.
    """
    analyses: list[Analysis] = []

    def type_of(value: Value) -> Type:
        analyses[:] = analyses or [Analysis(graph, *rules)]
        return analyses[0].type_of(value)

    with answered_by(graph, type_of):
        inner = [node for node in graph.nodes if not isinstance(node, (Literal, Pull, Push))]
        taken = set(filter(supported, inner))
    stages = _stages(graph, inner, taken)
    parts: list[list[Node]] = [[] for _ in range(max([0, *stages.values()]) // 2 + 1)]
    for node in filter(taken.__contains__, inner):
        parts[stages[node] // 2].append(node)
    return [part for part in parts if part]


def _stages(graph: Graph, inner: Sequence[Node], taken: set[Node]) -> dict[Node, int]:
    """The target and the host take turns, and a node gets the first turn after its operands'.

    Even turns are the target's. What depends on no input waits for its first user instead, so that
    a weight is prepared where it is needed.
    """
    stages: dict[Node, int] = dict.fromkeys(graph.inputs, _HOST_FIRST)
    fixed, last_effect = [], _HOST_FIRST
    for node in inner:
        earlier = [stages[value.node] for value in node.operands if value.node in stages]
        earlier += [last_effect] * has_effects(node)
        if not earlier and node in taken:
            fixed.append(node)
            continue
        if any(value.node in taken and value.node not in stages for value in node.operands):
            earlier.append(0)
        stage = max(earlier, default=_HOST_FIRST)
        stages[node] = stage = stage + (stage % 2 == (node in taken))
        last_effect = stage if has_effects(node) else last_effect
    for node in reversed(fixed):
        users = (stages[user] for user in graph.users(node) if user in stages)
        stages[node] = min(users, default=0) // 2 * 2
    return stages


def extract(
    graph: Graph, nodes: Iterable[Node], *rules: ShapeInferenceRule, assume: Assume = False
) -> Graph:
    """A copy of a convex set of nodes as a graph, with its constants and with what is known.

    Its inputs are the values that it reads, and its outputs those that other nodes read. It
    declares the facts on its inputs' dims, so that it has the same formulas alone.

    Args:
        assume: As for `apply`. Whatever is assumed of the whole, the part declares.

    Raises:
        GraphError: If a path leaves the set and comes back.
    """
    part = _Part(graph, nodes)
    _in_order(graph, [part])
    return part.extracted(Analysis(graph, *rules, assume=assume))


@collector_paused
def outline(
    graph: Graph, parts: Iterable[Iterable[Node]], *rules: ShapeInferenceRule, name: str = "part"
) -> list[Call]:
    """Replace each of some disjoint sets of nodes by a call of a function, and return the calls.

    Each function is what `extract` gives, and is called `name` and a number.

    Raises:
        GraphError: If the sets, taken as single nodes, would close a cycle. Nothing has changed.
    """
    found = [_Part(graph, nodes) for nodes in parts]
    order, analysis = _in_order(graph, found), Analysis(graph, *rules)
    functions = {p: Function(p.extracted(analysis), f"{name}_{i}") for i, p in enumerate(found)}
    interface, copied = [*graph.inputs, *graph.outputs], {x for p in found for x in p.constants}
    calls: dict[_Part, Call] = {}
    results: dict[Value, Value] = {}
    graph.release()
    for item in order:
        if isinstance(item, _Part):
            arguments = tuple(results.get(value, value) for value in item.inputs)
            call = Call(arguments, functions[item], location=item.nodes[0].location)
            calls[item] = graph.load(call)
            for old, new in zip(item.outputs, call.results, strict=True):
                results[old], new.name = new, old.name
        else:
            item.schema.rewire(item, lambda value: results.get(value, value))
            graph.load(item)
    graph.reorder(interface)
    graph.remove(*[constant for constant in copied if not graph.users(constant)])
    return [calls[part] for part in found]


class InlineCalls(Lower):
    """Replaces each call by the nodes of its function."""

    def __init__(self) -> None:
        super().__init__(lambda node: not isinstance(node, Call))


class _Part:
    """Some nodes of a graph, and the values that cross their border."""

    def __init__(self, graph: Graph, nodes: Iterable[Node]) -> None:
        members = {node for node in nodes if not isinstance(node, Literal)}
        for node in members:
            if node not in graph or isinstance(node, Pull | Push):
                raise GraphError(f"{node} is not among the graph's inner nodes")
        if not members:
            raise GraphError("a part needs a node other than a constant")
        self.nodes = sorted(members, key=by_position)
        read = dict.fromkeys(
            x for node in self.nodes for x in node.operands if x.node not in members
        )
        self.constants = [value for value in read if isinstance(value, Literal)]
        self.inputs = [value for value in read if not isinstance(value, Literal)]
        self.outputs = [
            value
            for node in self.nodes
            for value in node.results
            if not members.issuperset(graph.users(value))
        ]

    def extracted(self, analysis: Analysis) -> Graph:
        types = [analysis.type_of(value) for value in self.inputs]
        symbols = {s for type_ in types for x in expressions_in(type_) for s in x.symbols}
        facts = analysis.facts_about(symbols)
        symbols.update(symbol for fact in facts for symbol in fact.symbols)
        symbols.update(s for symbol in list(symbols) for s in symbols_of(symbol.high))
        names = _as_inputs(symbols)
        graph, copies = Graph(), dict[Value, Value]()
        for value, type_ in zip(self.inputs, types, strict=True):
            pull = Pull(map_dims(type_, lambda x: substitute(x, names)) if names else type_)
            pull.name, pull.location = value.name, value.node.location
            copies[value] = graph.load(pull)
        for node in (*self.constants, *self.nodes):
            copy = graph.load(copy_node(node, copies.__getitem__))
            copies.update(zip(node.results, copy.results, strict=True))
        for value in self.outputs:
            graph.load(Push(copies[value], name=value.name))
        graph.dim_namer.reserve(names.get(symbol, symbol) for symbol in symbols)
        for fact in facts:
            graph.declare(fact.substitute(names))
        for old, new in names.items():
            graph.declare(old.high is None or new <= substitute(old.high, names))
        return graph


def _as_inputs(symbols: Iterable[Symbol]) -> dict[Symbol, Symbol]:
    """A size that depends on data is, to a part that is given it, a dim like any other."""
    return {
        symbol: Symbol(symbol.name, symbol.low) for symbol in symbols if symbol.serial is not None
    }


def _in_order(graph: Graph, parts: Sequence[_Part]) -> list[Node | _Part]:
    """The parts and the other nodes, each after what it reads, and effects as they were."""
    import networkx as nx  # which takes longer to load than most passes to run

    owners: dict[Node, Node | _Part] = {node: node for node in graph.nodes}
    for part in parts:
        for node in part.nodes:
            if owners[node] is not node:
                raise GraphError(f"{node} is in two parts")
            owners[node] = part
    effects = [node for node in graph.nodes if has_effects(node)]
    edges = [(x.node, node) for node in graph.nodes for x in node.operands]
    quotient: nx.DiGraph[Node | _Part] = nx.DiGraph()
    quotient.add_nodes_from(owners.values())
    pairs = [(owners[a], owners[b]) for a, b in (*edges, *nx.utils.pairwise(effects))]
    quotient.add_edges_from([(a, b) for a, b in pairs if a is not b])
    places = {item: index for index, item in enumerate(quotient)}
    try:
        return list(nx.lexicographical_topological_sort(quotient, places.__getitem__))
    except nx.NetworkXUnfeasible:
        ring = [item for item, _ in nx.find_cycle(quotient)]
        outside = next((x for x in ring if isinstance(x, Node)), "another part")
        raise GraphError(
            f"the nodes are not convex: a path leaves them through {outside}"
        ) from None
