"""The conditions that a graph puts on its inputs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal

import attrs

from loco.ir import Graph, Node, Pull
from loco.symbolic import (
    Claim,
    Condition,
    Dim,
    Expr,
    Facts,
    Symbol,
    all_of,
    negate,
    substitute,
    unequal,
)
from loco.symbolic.conditions import parts_of
from loco.symbolic.periodic import Remainders, remainders
from loco.symbolic.reasoner import Kind, Statement
from loco.types import Type, expressions_in, map_dims

Statements = Mapping[Node, Sequence[Statement]]
_Stated = tuple[Kind, Condition, Node]


@attrs.frozen
class Constraint:
    """A condition on the input dims, and the node that needs it.

    Attributes:
        kind: No valid run breaks what a graph "requires". Its formulas are exact in the runs that
            meet what it "assumes".
    """

    kind: Literal["requires", "assumes"]
    condition: Condition
    node: Node

    def __str__(self) -> str:
        return f"{self.kind} {self.condition} ({self.node})"

    def as_json(self) -> dict[str, str]:
        """The form in which the command prints it and an annotated model stores it."""
        name = getattr(self.node, "node_name", self.node.label)
        return {"kind": self.kind, "expr": str(self.condition), "node": name}


def input_symbols(graph: Graph) -> dict[Symbol, int]:
    """The symbols in the inputs' types, numbered in the order in which they appear."""
    exprs = [expr for pull in graph.inputs for expr in expressions_in(pull.type)]
    symbols = dict.fromkeys(symbol for expr in exprs for symbol in expr.symbols)
    return {symbol: index for index, symbol in enumerate(symbols)}


def input_type(pull: Pull) -> Type:
    """An input's type with any declared sizes filled in.

    Unlike `type_of`, it keeps a name that a requirement made redundant, since conditions use it.
    """
    facts = _knowing(pull.graph.declared if pull.graph else ())

    def pinned(expr: Expr) -> Dim:
        sizes = {symbol: facts.simplify(symbol) for symbol in expr.symbols}
        return substitute(expr, {s: size for s, size in sizes.items() if isinstance(size, int)})

    return map_dims(pull.type, pinned) if facts.time else pull.type


def contract(
    statements: Statements,
    declared: Sequence[Condition],
    order: Iterable[Symbol],
    without_assumptions: Callable[[], Statements],
) -> list[Constraint]:
    """The statements that concern users, without those that the others imply.

    Args:
        without_assumptions: Gives the statements of a run that assumes nothing.
    """
    stated = _unconditional(_in_order(statements), declared, without_assumptions)
    order = list(order)
    requires = [
        Constraint("requires", c, n)
        for k, c, n in stated
        if k == "requires" and not _is_about_data(c)
    ]
    assumes = [Constraint("assumes", c, n) for k, c, n in stated if k == "assumes"]
    requires = _essential(requires, declared, order)
    given = [*declared, *[constraint.condition for constraint in requires]]
    return _with_remainders_merged(requires) + _essential(assumes, given, order)


def _essential(
    constraints: list[Constraint], given: Sequence[Condition], order: list[Symbol]
) -> list[Constraint]:
    """Simplify each constraint by the later ones, and then by the earlier ones."""
    for step in (-1, 1)[: len(constraints)]:
        facts, kept = _knowing(given, order), []
        for constraint in constraints[::step]:
            plain = facts.tidy(constraint.condition)
            if isinstance(plain, Condition) and facts.learn(plain):
                parts = parts_of(plain, "and")[::step]
                kept += [Constraint(constraint.kind, part, constraint.node) for part in parts]
        constraints = kept[::step]
    return constraints


def _with_remainders_merged(constraints: list[Constraint]) -> list[Constraint]:
    """Say `h % 32 <= 3` once, where each stage of a network has its own way to say a part of it."""
    merged: dict[object, Constraint] = {}
    known: dict[Symbol, Remainders] = {}
    for constraint in constraints:
        own = remainders(constraint.condition)
        both = own and own.meet(known.get(own.symbol, own))
        plain = None if both is None else both.as_range()
        if both is not None and isinstance(plain, Condition):
            known[both.symbol] = both
            merged[both.symbol] = attrs.evolve(constraint, condition=plain)
        else:
            merged[constraint] = constraint
    return list(merged.values())


def _in_order(statements: Statements) -> list[_Stated]:
    nodes = sorted(statements, key=lambda node: node.position)
    return [(kind, condition, node) for node in nodes for kind, condition in statements[node]]


def _unconditional(
    stated: list[_Stated],
    declared: Sequence[Condition],
    without_assumptions: Callable[[], Statements],
) -> list[_Stated]:
    """A requirement may rest on an input being assumed non-empty. Make each hold in every run."""
    result: list[_Stated] = []
    assumed: list[Claim] = []
    certain: Facts | None = None
    for kind, condition, node in stated:
        if kind == "assumes" and not _is_a_cap(condition):
            assumed.append(condition)
        elif kind == "requires" and assumed and not _is_about_data(condition):
            if certain is None:
                required = [c for k, c, _ in _in_order(without_assumptions()) if k == "requires"]
                certain = _knowing([*declared, *required])
            is_defined = all_of(unequal(divisor, 0) for divisor in condition.divisors)
            if not (certain.decide(is_defined) and certain.decide(condition)):
                weaker = negate(all_of(assumed)) | condition  # in this order, it guards a divisor
                condition = weaker if isinstance(weaker, Condition) else condition
        result.append((kind, condition, node))
    return result


def _is_a_cap(assumption: Condition) -> bool:
    """Whether it keeps a size small enough for floats, rather than an input from being empty."""
    if _knowing(symbol >= 1 for symbol in assumption.symbols).decide(assumption):
        return False
    return bool(_knowing(symbol <= 0 for symbol in assumption.symbols).decide(assumption))


def _knowing(claims: Iterable[Claim], order: Iterable[Symbol] = ()) -> Facts:
    facts = Facts(order)
    for claim in claims:
        facts.learn(claim)
    return facts


def _is_about_data(condition: Condition) -> bool:
    return any(symbol.serial is not None for symbol in condition.symbols)
