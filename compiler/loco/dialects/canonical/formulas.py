"""The base of composites that work on narrow floats in float32."""

from __future__ import annotations

from typing import TYPE_CHECKING

from loco.dialects.canonical.base import CANONICAL
from loco.ir import Op, Value, op

if TYPE_CHECKING:
    from loco.dialects.canonical.builder import Builder, Var


@op(CANONICAL, family=True)
class FloatFormula(Op):
    """A function of `input` that is rounded to its dtype only at the end."""

    input: Value

    def formula(self, b: Builder, x: Var) -> Var:
        """The result, for an input of 32 bits or more."""
        raise NotImplementedError

    def expand(self, b: Builder) -> Var:
        x = b[self.input]
        return self.formula(b, b.widened(x)).astype(x.dtype)
