"""Holds inferred types against a real run."""

from collections.abc import Mapping

import numpy as np

from loco.inference import conditions, type_of
from loco.ir import Graph, Value
from loco.symbolic import Dim, Expr, Symbol, substitute
from loco.types import Array, DType, TensorType


def assert_sound(graph: Graph, sizes: Mapping[str, int], arrays: Mapping[Value, Array]) -> None:
    """Assert that what was inferred of a graph is true of one valid run.

    The run must meet every requirement. If it also meets the assumptions, each dtype, rank, dim
    and known integer element must be right, and each new symbol must keep one value, in bounds.

    Args:
        sizes: The size of each named input dim in the run.
        arrays: What some of the graph's values were.
    """
    constraints = conditions(graph)
    broken = [c for c in constraints if c.condition.substitute(sizes) is False]
    if any(constraint.kind == "assumes" for constraint in broken):
        return
    if broken:
        raise AssertionError(f"the run with {dict(sizes)} is valid, but the graph {broken[0]}")
    known = dict(sizes)
    for node in graph.nodes:
        for value in filter(arrays.__contains__, node.results):
            array, type_ = np.asarray(arrays[value]), type_of(value)
            if isinstance(type_, TensorType) and (fault := _fault(type_, array, known)):
                real = TensorType(DType.of(array.dtype), array.shape)
                raise AssertionError(
                    f"{value.label} was inferred as {type_}, but with {dict(sizes)} it is {real}: "
                    f"{fault}"
                )


def _fault(type_: TensorType, array: Array, known: dict[str, int]) -> str:
    if type_.dtype not in (None, DType.of(array.dtype)):
        return "the dtype is wrong"
    if type_.known_dims is None:
        return ""
    if type_.rank != array.ndim:
        return "the rank is wrong"
    for axis, (dim, size) in enumerate(zip(type_.dims, array.shape, strict=True)):
        if not _agrees(dim, size, known):
            return f"axis {axis} is wrong"
    for index, (item, real) in enumerate(zip(type_.items or (), array.flat, strict=False)):
        if isinstance(item, int | Expr) and not _agrees(item, int(real), known):
            return f"element {index} is {real}, not {item}"
    return ""


def _agrees(formula: Dim, real: int, known: dict[str, int]) -> bool:
    """Whether a formula can be `real`. The first sight of a new symbol fixes its value."""
    if isinstance(formula, Symbol) and formula.name not in known:
        known[formula.name] = real
        high = real if formula.high is None else substitute(formula.high, known)
        is_above = formula.low is None or real >= formula.low
        return is_above and (isinstance(high, Expr) or real <= high)
    value = substitute(formula, known)
    return isinstance(value, Expr) or value == real
