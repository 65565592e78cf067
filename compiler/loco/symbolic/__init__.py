"""Symbolic integers: expressions, conditions, and a prover over them."""

from loco.symbolic import conditions, division, printing  # noqa: F401
from loco.symbolic.conditions import Claim, Condition, all_of, any_of, equal, negate, unequal
from loco.symbolic.division import ceil_div
from loco.symbolic.expr import (
    Dim,
    Expr,
    ExpressionTooLargeError,
    Symbol,
    evaluate,
    maximum,
    minimum,
    product,
    substitute,
    symbols_of,
    total,
)
from loco.symbolic.facts import Facts
from loco.symbolic.logic import indicator, select
from loco.symbolic.naming import DimLike, DimNamer, identifier
from loco.symbolic.parsing import parse_condition, parse_dim
from loco.symbolic.reasoner import Reasoner

__all__ = [
    "Claim",
    "Condition",
    "Dim",
    "DimLike",
    "DimNamer",
    "Expr",
    "ExpressionTooLargeError",
    "Facts",
    "Reasoner",
    "Symbol",
    "all_of",
    "any_of",
    "ceil_div",
    "equal",
    "evaluate",
    "identifier",
    "indicator",
    "maximum",
    "minimum",
    "negate",
    "parse_condition",
    "parse_dim",
    "product",
    "select",
    "substitute",
    "symbols_of",
    "total",
    "unequal",
]
