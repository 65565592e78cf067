"""The determinant."""

from __future__ import annotations

from typing import TYPE_CHECKING

from loco.dialects.canonical.base import CANONICAL
from loco.errors import ShapeError
from loco.ir import Op, Value, op

if TYPE_CHECKING:
    from loco.dialects.canonical.builder import Builder, Var


@op(CANONICAL)
class Det(Op):
    """The determinant of each square matrix in the last two axes."""

    input: Value

    def expand(self, b: Builder) -> Var:
        x = b[self.input]
        if x.ndim < 2:
            raise ShapeError(f"the input must have rank 2 or more, not {x.ndim}")
        if not x.dtype.is_float:
            raise ShapeError(f"the input must hold floats, not {x.dtype}")
        size = b.reasoner.unify(x.shape[-2], x.shape[-1], "the sides of a square matrix")
        if size == 0:
            return b.ones(x.shape[:-2], dtype=x.dtype)
        positions, wide = b.arange(size), b.widened(x)

        def eliminate(state: tuple[Var, Var], k: Var) -> tuple[tuple[Var, Var], None]:
            """Swap the best pivot into row `k`, and clear column `k` beneath it."""
            rows, total = state
            candidates = b.where(positions >= k, abs(b.take(rows, k, axis=-1)), -1)
            best = b.argmax(candidates, axis=-1, keepdims=True)
            order = b.where(positions == k, best, b.where(positions == best, k, positions))
            rows = b.take_along_axis(rows, order[..., None], axis=-2)
            row, column = b.take(rows, k, axis=-2), b.take(rows, k, axis=-1)
            pivot = b.take(row, k, axis=-1)[..., None]
            factors = b.where(positions > k, column / b.where(pivot == 0, 1, pivot), 0)
            total = total * b.where(best == k, pivot, -pivot)[..., 0]
            return (rows - factors[..., None] * row[..., None, :], total), None

        start = wide, b.ones(x.shape[:-2], dtype=wide.dtype)
        (_, total), _ = b.scan(eliminate, start, positions)
        return b.astype(total, x.dtype)
