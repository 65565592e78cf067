"""The conditions that a graph puts on its inputs."""

from collections.abc import Callable, Iterable, Sequence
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
    maximum,
    negate,
    substitute,
    unequal,
)
from loco.symbolic.conditions import Relation, parts_of
from loco.symbolic.periodic import Remainders, remainders
from loco.symbolic.reasoner import ASSUMPTIONS, Kind
from loco.symbolic.solving import as_claim
from loco.types import Type, expressions_in, map_dims

_MAX_COMPARED = 16
_EFFORT = 2000  # of the prover, on each condition

Stated = tuple[Kind, Condition, Node]


@attrs.frozen
class Constraint:
    """A condition on the input dims, and the node that needs it.

    Attributes:
        kind: No valid run breaks what a graph "requires". Its formulas are exact in the runs that
            meet what it "assumes".
        claim: What the node needs.
        given: The assumptions under which a requirement was found, if it may rest on any.
    """

    kind: Literal["requires", "assumes"]
    claim: Condition
    node: Node
    given: Claim = True

    @property
    def condition(self) -> Condition:
        """The claim, or that an assumption which it rests on is broken."""
        either = _broken(self.given, self.claim) | self.claim  # in this order, it guards a divisor
        return either if isinstance(either, Condition) else self.claim

    def __str__(self) -> str:
        return f"{self.kind} {self.condition} ({self.node})"

    def as_json(self) -> dict[str, str]:
        """The form in which the command prints it and an annotated model stores it."""
        return {"kind": self.kind, "expr": str(self.condition), "node": self.node.title}


def upper_bound(condition: Claim) -> tuple[Symbol, int] | None:
    """`(n, limit)` if a condition reads `n <= limit`."""
    if not isinstance(condition, Relation) or condition.operator != ">=":
        return None
    rest = condition.expr.constant - condition.expr
    return (rest, condition.expr.constant) if isinstance(rest, Symbol) else None


def _broken(given: Claim, claim: Condition) -> Claim:
    """Something short that holds wherever an assumption is broken and the claim does not hold."""
    parts = parts_of(given, "and") if isinstance(given, Condition) else ()
    bounds = {part: bound for part in parts if (bound := upper_bound(part))}
    if len(bounds) < 2:
        return negate(given)
    needed = [b for part, b in bounds.items() if not _knowing([negate(part)]).decide(claim)]
    others = negate(all_of(part for part in parts if part not in bounds))
    if not needed:
        return others
    return others | (maximum(*[symbol for symbol, _ in needed]) > min(n for _, n in needed))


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
    stated: Sequence[Stated],
    declared: Sequence[Condition],
    order: Iterable[Symbol],
    without_assumptions: Callable[[], Sequence[Stated]],
) -> list[Constraint]:
    """The statements that concern users, without those that the others imply.

    Args:
        stated: In the order in which they were made.
        without_assumptions: Gives the statements of a run that assumes nothing.
    """
    order = list(order)
    sure, doubtful, premises = _sorted_out(stated, declared, without_assumptions)
    sure = _essential(sure, declared, order)
    known = [*declared, *[constraint.claim for constraint in sure]]
    assumed = [Constraint("assumes", c, n) for k, c, n in stated if k in ("assumes", "bounds")]
    assumed = _essential(assumed, known, order)
    guards = [constraint.claim for constraint in _essential(premises, known, order)]
    doubtful = _essential(doubtful, [*known, *guards], order)
    if any(map(_is_about_data, guards)):  # no condition on the inputs can say when they hold
        doubtful = [attrs.evolve(constraint, kind="assumes") for constraint in doubtful]
    else:
        given = all_of(guards)
        doubtful = [attrs.evolve(constraint, given=given) for constraint in doubtful]
    trusted = [Constraint("assumes", c, n) for k, c, n in stated if k == "trusts"]
    found = [
        *_with_remainders_merged(sure),
        *_joined(_with_remainders_merged(doubtful)),
        *assumed,
        *trusted,
    ]
    return sorted(found, key=lambda constraint: constraint.kind != "requires")


def _sorted_out(
    stated: Sequence[Stated],
    declared: Sequence[Condition],
    without_assumptions: Callable[[], Sequence[Stated]],
) -> tuple[list[Constraint], list[Constraint], list[Constraint]]:
    """The requirements that hold in every run, those that may rest on assumptions, and these."""
    sure: list[Constraint] = []
    doubtful: list[Constraint] = []
    assumed: list[Constraint] = []
    premises: list[Constraint] = []
    is_worth_a_run = False  # sizes past a bound on the inputs are too rare to pay for one
    certain: Facts | None = None
    for kind, condition, node in stated:
        if kind in ASSUMPTIONS:
            assumed.append(Constraint("assumes", condition, node))
            is_worth_a_run |= kind != "bounds" or _is_about_data(condition)
        elif kind == "requires" and not _is_about_data(condition):
            if is_worth_a_run and certain is None:
                required = [c for k, c, _ in without_assumptions() if k == "requires"]
                certain = _knowing([*declared, *required])
            if not assumed or (certain is not None and _follows(certain, condition)):
                sure.append(Constraint("requires", condition, node))
            else:
                doubtful.append(Constraint("requires", condition, node))
                premises += assumed[len(premises) :]
    return sure, doubtful, premises


def _follows(facts: Facts, condition: Condition) -> bool:
    facts.effort = _EFFORT
    is_defined = all_of(unequal(divisor, 0) for divisor in condition.divisors)
    return bool(facts.decide(is_defined) and facts.decide(condition))


def _essential(
    constraints: list[Constraint], given: Sequence[Condition], order: list[Symbol]
) -> list[Constraint]:
    """Simplify each constraint by the later ones, and then by the earlier ones."""
    for step in (-1, 1)[: len(constraints)]:
        facts, kept = _knowing(given, order), list[Constraint]()
        for constraint in constraints[::step]:
            facts.effort = _EFFORT
            plain = facts.tidy(constraint.claim)
            if isinstance(plain, Condition) and _is_subsumed(plain, kept):
                continue
            if isinstance(plain, Condition) and facts.learn(plain):
                parts = parts_of(plain, "and")[::step]
                kept += [Constraint(constraint.kind, part, constraint.node) for part in parts]
        constraints = kept[::step]
    return constraints


def _is_subsumed(claim: Condition, known: list[Constraint]) -> bool:
    """Whether `a or empty` follows from some `b or empty`, because `a` follows from `b`."""
    choices, symbols = parts_of(claim, "or"), set(claim.symbols)
    recent = [other.claim for other in known[-_MAX_COMPARED:] if len(choices) > 1]
    for theirs in [parts_of(other, "or") for other in recent if symbols.issuperset(other.symbols)]:
        own = [part for part in theirs if part not in choices]
        if len(own) < len(theirs) and all(_knowing([part]).decide(claim) for part in own):
            return True
    return False


def _with_remainders_merged(constraints: list[Constraint]) -> list[Constraint]:
    """Say `h % 32 <= 3` once, where each stage of a network has its own way to say a part of it."""
    merged: dict[object, Constraint] = {}
    known: dict[Symbol, Remainders] = {}
    for constraint in constraints:
        own = remainders(constraint.claim)
        both = own and own.meet(known.get(own.symbol, own))
        plain = None if both is None else as_claim(both)
        if both is not None and isinstance(plain, Condition):
            known[both.symbol] = both
            merged[both.symbol] = attrs.evolve(constraint, claim=plain)
        else:
            merged[constraint] = constraint
    return list(merged.values())


def _joined(constraints: list[Constraint]) -> list[Constraint]:
    """One for each node, so that the assumptions which they rest on are spelt out only once."""
    joined: dict[Node, Constraint] = {}
    for each in constraints:
        claim = joined.setdefault(each.node, each).claim & each.claim
        joined[each.node] = (
            attrs.evolve(each, claim=claim) if isinstance(claim, Condition) else each
        )
    return list(joined.values())


def _knowing(claims: Iterable[Claim], order: Iterable[Symbol] = ()) -> Facts:
    facts = Facts(order)
    for claim in claims:
        facts.effort = _EFFORT
        facts.learn(claim)
    return facts


def _is_about_data(condition: Condition) -> bool:
    return any(symbol.serial is not None for symbol in condition.symbols)
