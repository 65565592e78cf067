"""Reruns rules in the light of facts that were stated after they ran, until nothing changes."""

import functools
from collections import Counter
from collections.abc import Hashable, Sequence

from loco.errors import RuleError, ShapeError
from loco.inference.engine import FAILED, Engine, Visit
from loco.ir import Graph, Node, Value
from loco.symbolic import Dim, Expr, Symbol, symbols_of
from loco.types import TensorType, Type, meet

MAX_RERUNS = 32


def settle(engine: Engine, graph: Graph) -> set[Node]:
    """Run to the fixpoint, and return the nodes that learnt something on the way.

    A formula needs no rerun to profit from a later fact, since types are refined as they are
    read. A rerun can still find a rank, a value, a condition or an error.
    """
    reruns: Counter[Node] = Counter()
    informed: set[Node] = set()
    waiting: list[Visit] = []
    while True:
        visits, engine.visits = waiting + engine.visits, []
        outdated = [visit.node for visit in visits if _is_outdated(engine, visit)]
        gainers = dict.fromkeys(node for node in outdated if _would_gain(engine, node))
        if not gainers:
            return informed
        waiting = [_brought_up_to_date(engine, v) for v in visits if v.node not in gainers]
        reruns.update(gainers.keys())
        node, count = reruns.most_common(1)[0]
        if count > MAX_RERUNS:
            rule = type(engine.rule_for(node)).__name__
            raise RuleError(f"{node}: {rule} never settles: it still changes after {count} runs")
        keys = {_hashable_key(engine, node) for node in gainers}
        twins = {node for node in graph.nodes if _hashable_key(engine, node) in keys}
        informed |= twins | _spread(engine, graph, twins)


def _is_outdated(engine: Engine, visit: Visit) -> bool:
    node, context = visit.node, engine.context
    if visit.time == context.facts.time or node in engine.errors:
        return False
    if tuple(map(context.refine, visit.operands)) != visit.operands:
        return True
    return any(map(_is_unranked, map(engine.types.__getitem__, node.results)))


def _brought_up_to_date(engine: Engine, visit: Visit) -> Visit:
    context = engine.context
    if visit.time == context.facts.time:
        return visit
    return Visit(visit.node, tuple(map(context.refine, visit.operands)), context.facts.time)


def _is_unranked(type_: Type) -> bool:
    return isinstance(type_, TensorType) and type_.known_dims is None


def _would_gain(engine: Engine, node: Node) -> bool:
    """Try a rerun, and keep nothing of it."""
    context = engine.context
    context.mint_for(node, anew=True)
    old = [context.type_with_items(result) for result in node.results]
    with context.facts.scope():
        try:
            gains = _combined(engine, old, engine.infer(node)) != old
        except ShapeError:
            gains = True
        statements, context.statements = context.statements, []
    minted = set(context.minted)
    return gains or any(minted.isdisjoint(condition.symbols) for _, condition in statements)


def _spread(engine: Engine, graph: Graph, gainers: set[Node]) -> set[Node]:
    """Rerun the gainers and whatever that reaches, and return the nodes whose types changed."""
    context, types = engine.context, engine.types
    changed: set[Value] = set()
    for node in graph.nodes:
        if node in engine.errors or (changed.isdisjoint(node.operands) and node not in gainers):
            continue
        context.mint_for(node, anew=True)
        old = [context.type_with_items(result) for result in node.results]
        new = engine.visit(node, functools.partial(_combined, engine, old))
        for result, before, after in zip(node.results, old, new, strict=True):
            if after != before and before is not FAILED:
                types[result] = after
                changed.add(result)
    return {value.node for value in changed}


def _hashable_key(engine: Engine, node: Node) -> Hashable:
    key = engine.key(node)
    try:
        hash(key)
    except TypeError:
        return node
    return key


def _combined(engine: Engine, old: Sequence[Type], new: Sequence[Type]) -> list[Type]:
    """The old types, plus what the new ones add. A symbol that now has a formula is given it."""
    if FAILED in (*old, *new):
        return list(new)
    context = engine.context
    minted = set(context.minted)

    def keep(before: Dim, after: Dim) -> Dim:
        if _can_be_solved(before) and minted.isdisjoint(symbols_of(after)):
            context.unify(before, after)
        return before

    for before, after in zip(old, new, strict=True):
        if isinstance(before, TensorType) and isinstance(after, TensorType):
            for x, y in zip(before.items or (), after.items or (), strict=False):
                if isinstance(x, Symbol) and isinstance(y, int | Expr):
                    keep(x, y)
    return [meet(before, after, keep) for before, after in zip(old, new, strict=True)]


def _can_be_solved(dim: Dim) -> bool:
    """Whether a formula for the dim would be one for a minted symbol in it, as in `unk0 + 4`."""
    is_linear = isinstance(dim, Expr) and dim.is_linear
    return is_linear and any(symbol.serial is not None for symbol in symbols_of(dim))
