"""torch's arguments, which may be numbers in one program and values in the next."""

from typing import Any, Literal, NamedTuple, TypeAlias

import attrs

from loco import Dim, Value, Var

Kind: TypeAlias = Literal["tensor", "int", "float", "bool"]
Operand: TypeAlias = Var | Dim | complex
"""A tensor, or a Python number. One that the program computes is a dim, or else a `Number`."""


class Number(Var):
    """A Python float or bool that the program computes. It promotes as a number does."""

    __slots__ = ()


class Computed(NamedTuple):
    """In the arguments for a new node, a scalar value that stands for a Python number."""

    value: Value
    kind: Kind


@attrs.frozen
class Ref:
    """In an attribute, the place of an argument among the node's `others`."""

    index: int
    kind: Kind = "tensor"


@attrs.frozen
class Scalar:
    """A number whose type matters: 1, 1.0 and True are equal in Python, and promote differently."""

    value: Any = attrs.field(eq=repr)


def as_scalar(argument: Any) -> Any:
    """An attribute's value with any bare number in a `Scalar`."""
    return Scalar(argument) if isinstance(argument, int | float | complex) else argument
