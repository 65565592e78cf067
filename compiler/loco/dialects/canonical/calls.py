"""Calls of functions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from loco.dialects.canonical.base import CANONICAL
from loco.errors import ShapeError
from loco.ir import Function, Node, Value, op
from loco.symbolic import Dim, Symbol, substitute, symbols_of
from loco.types import TensorType, meet

if TYPE_CHECKING:
    from loco.dialects.canonical.builder import Builder, Expanded, Var


@op(CANONICAL)
class Call(Node):
    """The outputs of `function` for `arguments`. It is inferred anew for each call's types.

    The names of dims in the function's inputs are its own, and stand for the caller's sizes.
    """

    arguments: Sequence[Value]
    function: Function

    @property
    def result_count(self) -> int:
        return len(self.function.body.outputs)

    @property
    def is_random(self) -> bool:  # type: ignore[override]
        return self.function.is_random

    @property
    def has_effects(self) -> bool:  # type: ignore[override]
        return self.function.has_effects

    def expand(self, b: Builder) -> Expanded:
        arguments = [b[value] for value in self.arguments]
        _check_arguments(b, self.function, arguments)
        return b.inline(self.function.body, arguments)


def _check_arguments(b: Builder, function: Function, arguments: Sequence[Var]) -> None:
    """Hold them to the function's input types, and to what it declares of their dims."""
    formal = function.body.inputs
    if len(formal) != len(arguments):
        name = function.name or "the function"
        raise ShapeError(f"{name} takes {len(formal)} arguments, not {len(arguments)}")
    pairs: list[tuple[Dim, Dim]] = []

    def note(wanted: Dim, given: Dim) -> Dim:
        pairs.append((wanted, given))
        return given

    for pull, argument in zip(formal, arguments, strict=True):
        if isinstance(pull.type, TensorType):
            meet(pull.type.plain, argument.type, note)
    sizes = {wanted: given for wanted, given in pairs[::-1] if isinstance(wanted, Symbol)}
    for wanted, given in pairs:
        if sizes.keys() >= set(symbols_of(wanted)):
            b.reasoner.unify(substitute(wanted, sizes), given, "a declared dim and the argument's")
    for condition in function.body.declared:
        if sizes.keys() >= set(condition.symbols):
            b.require(condition.substitute(sizes), f"the function declares {condition}")
