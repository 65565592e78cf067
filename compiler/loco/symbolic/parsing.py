"""Formulas and conditions from Python source, which is read with `ast` and never run."""

import ast
import operator
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

from loco.errors import FormatError, LocoError
from loco.symbolic.conditions import Claim, all_of, any_of, equal, unequal
from loco.symbolic.expr import Dim, Symbol, linear_combination, maximum, minimum

T = TypeVar("T")

_MAX_LENGTH = 1_000_000
_PRODUCTS: dict[type, Callable[[Any, Any], Dim]] = {
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
_COMPARISONS: dict[type, Callable[[Any, Any], Claim]] = {
    ast.Eq: equal,
    ast.NotEq: unequal,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def parse_dim(text: str) -> Dim:
    """Read a formula of integers, names, `+ - * // %`, `min` and `max`."""
    return _parse(text, dim_from_ast, "formula")


def parse_condition(text: str) -> Claim:
    """Read comparisons of formulas, joined by `and` and `or`."""
    return _parse(text, condition_from_ast, "condition")


def _parse(text: str, convert: Callable[[ast.expr], T], what: str) -> T:
    shown = repr(text if len(text) <= 60 else text[:57] + "...")
    if len(text) > _MAX_LENGTH or "#" in text:
        raise FormatError(f"{shown} is not a {what}")
    try:
        with warnings.catch_warnings(action="ignore"):  # the compiler's, about odd literals
            tree = ast.parse(text.strip(), mode="eval").body
        return convert(tree)
    except (RecursionError, MemoryError):
        raise FormatError(f"{shown} nests too deeply to be read as a {what}") from None
    except (SyntaxError, ValueError):
        raise FormatError(f"{shown} is not a {what}") from None
    except LocoError as error:
        raise FormatError(f"{shown} is not a {what}: {error}") from None


def dim_from_ast(tree: ast.expr) -> Dim:
    """The formula that a parsed Python expression spells."""
    summands = []
    while isinstance(tree, ast.BinOp) and isinstance(tree.op, ast.Add | ast.Sub):
        summands.append((dim_from_ast(tree.right), 1 if isinstance(tree.op, ast.Add) else -1))
        tree = tree.left
    return linear_combination([(_summand(tree), 1), *summands])


def _summand(tree: ast.expr) -> Dim:
    match tree:
        case ast.Constant(value=int(number)) if not isinstance(number, bool):
            return number
        case ast.Name(id=name) if name not in ("min", "max"):
            return Symbol(name)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -dim_from_ast(operand)
        case ast.UnaryOp(op=ast.UAdd(), operand=operand):
            return dim_from_ast(operand)
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _PRODUCTS:
            first, second = dim_from_ast(left), dim_from_ast(right)
            if second == 0 and not isinstance(op, ast.Mult):
                raise FormatError("it divides by zero")
            return _PRODUCTS[type(op)](first, second)
        case ast.Call(
            func=ast.Name(id="min" | "max" as name), args=[_, _, *_] as args, keywords=[]
        ):
            return (minimum if name == "min" else maximum)(*map(dim_from_ast, args))
    raise FormatError("a formula has only integers, names, + - * // %, min and max")


def condition_from_ast(tree: ast.expr) -> Claim:
    """The condition that a parsed Python expression spells."""
    match tree:
        case ast.BoolOp(op=op, values=parts):
            join = all_of if isinstance(op, ast.And) else any_of
            return join([condition_from_ast(part) for part in parts])
        case ast.Compare(left=left, ops=ops, comparators=others) if all(
            type(op) in _COMPARISONS for op in ops
        ):
            sides = [dim_from_ast(side) for side in (left, *others)]
            return all_of(
                _COMPARISONS[type(op)](*sides[index : index + 2]) for index, op in enumerate(ops)
            )
    raise FormatError("a condition compares formulas with == != < <= > >=")
