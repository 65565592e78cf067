"""The conditions that a graph puts on its inputs."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

import attrs

from loco.ir import Node, Pull
from loco.symbolic import Condition, Dim, Expr, Facts, Symbol, substitute
from loco.symbolic.conditions import parts_of
from loco.symbolic.reasoner import Statement
from loco.types import Type, map_dims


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


def input_type(pull: Pull) -> Type:
    """An input's type with any declared sizes filled in.

    Unlike `type_of`, it keeps a name that a requirement made redundant, since conditions use it.
    """
    facts = Facts()
    for condition in pull.graph.declared if pull.graph else ():
        facts.learn(condition)

    def pinned(expr: Expr) -> Dim:
        sizes = {symbol: facts.simplify(symbol) for symbol in expr.symbols}
        return substitute(expr, {s: size for s, size in sizes.items() if isinstance(size, int)})

    return map_dims(pull.type, pinned) if facts.time else pull.type


def contract(
    statements: Mapping[Node, Sequence[Statement]],
    declared: Iterable[Condition],
    order: Iterable[Symbol],
) -> list[Constraint]:
    """The statements that concern users, without those that the others imply."""
    stated = [
        (kind, condition, node)
        for node in sorted(statements, key=lambda node: node.position)
        for kind, condition in statements[node]
    ]
    facts = Facts(order)
    for condition in declared:
        facts.learn(condition)
    report: list[Constraint] = []
    kinds: tuple[Literal["requires", "assumes"], ...] = ("requires", "assumes")
    for wanted in kinds:
        # Nothing stated follows from what came before it, so one backward pass finds the rest.
        kept: list[Constraint] = []
        for kind, condition, node in reversed(stated):
            if kind != wanted or (kind == "requires" and _is_about_data(condition)):
                continue
            plain = facts.tidy(condition)
            if isinstance(plain, Condition) and facts.learn(plain):
                kept += [Constraint(wanted, part, node) for part in parts_of(plain, "and")[::-1]]
        report += reversed(kept)
    return report


def _is_about_data(condition: Condition) -> bool:
    return any(symbol.serial is not None for symbol in condition.symbols)
