"""A small frontend: it turns a plain Python function of tensors into a typed loco graph."""

from collections.abc import Callable, Sequence

import loco
from loco import Var
from loco.symbolic import DimLike


def trace(function: Callable[..., dict[str, Var]], **shapes: Sequence[DimLike]) -> loco.Graph:
    """The typed graph of a function of a builder and float32 tensors, given the shape of each.

    Raises:
        loco.ShapeError: If the shapes do not fit, with the line of `function` at fault.
    """
    b = loco.Builder(loco.Graph(function.__name__))
    inputs = {name: b.input(name, loco.float32, dims) for name, dims in shapes.items()}
    for name, result in function(b, **inputs).items():
        b.output(name, result)
    loco.apply(*loco.provided_rules()).to(b.graph)
    return b.graph
