"""Reductions, running totals, sorting and products."""

from __future__ import annotations

import string
from collections.abc import Sequence
from typing import Any

from loco import shapes
from loco.dialects.canonical.builder.indexing import IndexingFunctions
from loco.dialects.canonical.builder.manipulation import Axes, axes_of
from loco.dialects.canonical.builder.var import Operand, Size, Var
from loco.dialects.canonical.linear import BatchMatMul, Einsum
from loco.dialects.canonical.reductions import Accumulate, ReduceFunc, TensorReduce, TensorSoftmax
from loco.dialects.canonical.searching import ArgReduce, Argsort, TopK
from loco.symbolic import maximum, product
from loco.types.dtypes import bool_, float64, int64, uint64


class ReductionFunctions(IndexingFunctions):
    """With `axis=None` a reduction takes in every axis. Sums of narrow integers are 64-bit."""

    def sum(
        self, x: Var, *, axis: Axes | None = None, dtype: Any = None, keepdims: bool = False
    ) -> Var:
        """The sum."""
        return self._reduced(self._summand(x, dtype), "sum", axis, keepdims)

    def prod(
        self, x: Var, *, axis: Axes | None = None, dtype: Any = None, keepdims: bool = False
    ) -> Var:
        """The product."""
        return self._reduced(self._summand(x, dtype), "prod", axis, keepdims)

    def mean(self, x: Var, *, axis: Axes | None = None, keepdims: bool = False) -> Var:
        """The mean. That of integers is float64."""
        return self._reduced(self._inexact(x), "mean", axis, keepdims)

    def var(
        self, x: Var, *, axis: Axes | None = None, correction: int = 0, keepdims: bool = False
    ) -> Var:
        """The variance, with `correction` taken from the count."""
        x = self._inexact(x)
        squares = self.square(x - self.mean(x, axis=axis, keepdims=True))
        if not correction:
            return self.mean(squares, axis=axis, keepdims=keepdims)
        count = product(x.shape[at] for at in axes_of(axis, x.ndim))
        return self.sum(squares, axis=axis, keepdims=keepdims) / maximum(count - correction, 0)

    def std(
        self, x: Var, *, axis: Axes | None = None, correction: int = 0, keepdims: bool = False
    ) -> Var:
        """The standard deviation."""
        return self.sqrt(self.var(x, axis=axis, correction=correction, keepdims=keepdims))

    def max(self, x: Var, *, axis: Axes | None = None, keepdims: bool = False) -> Var:
        """The greatest element. That of none is the least of the dtype."""
        return self._reduced(x, "any" if x.tensor.dtype is bool_ else "max", axis, keepdims)

    def min(self, x: Var, *, axis: Axes | None = None, keepdims: bool = False) -> Var:
        """The least element. That of none is the greatest of the dtype."""
        return self._reduced(x, "all" if x.tensor.dtype is bool_ else "min", axis, keepdims)

    def any(self, x: Var, *, axis: Axes | None = None, keepdims: bool = False) -> Var:
        """Whether any element is true."""
        return self._reduced(x.astype(bool_), "any", axis, keepdims)

    def all(self, x: Var, *, axis: Axes | None = None, keepdims: bool = False) -> Var:
        """Whether every element is true."""
        return self._reduced(x.astype(bool_), "all", axis, keepdims)

    def count_nonzero(self, x: Var, *, axis: Axes | None = None, keepdims: bool = False) -> Var:
        """How many elements are not zero."""
        return self.sum(x.astype(bool_), axis=axis, keepdims=keepdims)

    def softmax(self, x: Var, *, axis: int = -1) -> Var:
        """`exp(x)`, scaled to sum to 1 along an axis."""
        return self.call(TensorSoftmax, x, axis)

    def argmax(self, x: Var, *, axis: int | None = None, keepdims: bool = False) -> Var:
        """The position of the first greatest element; with None, in the flattened tensor."""
        return self._position(x, "max", axis, keepdims)

    def argmin(self, x: Var, *, axis: int | None = None, keepdims: bool = False) -> Var:
        """The position of the first least element; with None, in the flattened tensor."""
        return self._position(x, "min", axis, keepdims)

    def cumulative_sum(
        self, x: Var, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
    ) -> Var:
        """The running sum along an axis, which with `include_initial` starts at 0."""
        return self._accumulated(self._summand(x, dtype), "sum", axis or 0, include_initial)

    def cumulative_prod(
        self, x: Var, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
    ) -> Var:
        """The running product along an axis, which with `include_initial` starts at 1."""
        return self._accumulated(self._summand(x, dtype), "prod", axis or 0, include_initial)

    def diff(self, x: Var, *, axis: int = -1, n: int = 1) -> Var:
        """The differences of neighbours along an axis, taken `n` times."""
        for _ in range(n):
            x = self.slice_along(x, axis, 1) - self.slice_along(x, axis, None, -1)
        return x

    def argsort(
        self, x: Var, *, axis: int = -1, descending: bool = False, stable: bool = True
    ) -> Var:
        """The positions that sort an axis. Equal elements always keep their order."""
        return self.call(Argsort, x, axis, descending)

    def sort(self, x: Var, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Var:
        """The elements along an axis, in order."""
        return self.take_along_axis(x, self.argsort(x, axis=axis, descending=descending), axis=axis)

    def top_k(self, x: Var, k: Size, *, axis: int = -1, largest: bool = True) -> tuple[Var, Var]:
        """The `k` greatest or least elements along an axis, in order, and their positions."""
        values, positions = self.call_all(TopK, x, self._scalar(self._size(k)), axis, largest)
        return values, positions

    def matmul(self, x1: Operand, x2: Operand) -> Var:
        """The matrix product. Leading axes broadcast, and either side may be a vector."""
        return self.call(BatchMatMul, *self.promote(x1, x2))

    def einsum(self, equation: str, *operands: Operand) -> Var:
        """A sum of products, in Einstein's notation."""
        return self.call(Einsum, self.promote(*operands), equation)

    def vecdot(self, x1: Var, x2: Var, *, axis: int = -1) -> Var:
        """The dot product along an axis. The others broadcast."""
        return self.einsum("...i,...i->...", *[self.moveaxis(x, axis, -1) for x in (x1, x2)])

    def tensordot(
        self, x1: Var, x2: Var, *, axes: int | tuple[Sequence[int], Sequence[int]] = 2
    ) -> Var:
        """The sum of products over pairs of axes; a number pairs the last with the first."""
        ours, theirs = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
        left = string.ascii_letters[: x1.ndim]
        right = list(string.ascii_letters[x1.ndim :][: x2.ndim])
        for a, b in zip(axes_of(ours, x1.ndim), axes_of(theirs, x2.ndim), strict=True):
            self.reasoner.unify(x1.shape[a], x2.shape[b], "the contracted dims")
            right[b] = left[a]
        free = [label for label in (*left, *right) if (label in left) != (label in right)]
        return self.einsum(f"{left},{''.join(right)}->{''.join(free)}", x1, x2)

    def _summand(self, x: Var, dtype: Any) -> Var:
        kind = x.tensor.dtype and x.tensor.dtype.kind
        dtype = dtype or {"bool": int64, "int": int64, "uint": uint64}.get(kind or "")
        return x if dtype is None else x.astype(dtype)

    def _inexact(self, x: Var) -> Var:
        return x.astype(float64) if x.dtype.is_integer or x.dtype is bool_ else x

    def _reduced(self, x: Var, func: ReduceFunc, axis: Axes | None, keepdims: bool) -> Var:
        return self.call(
            TensorReduce, x, tuple(axis) if isinstance(axis, Sequence) else axis, func, keepdims
        )

    def _position(self, x: Var, func: str, axis: int | None, keepdims: bool) -> Var:
        if axis is None:
            position = self.call(ArgReduce, self.reshape(x, (x.size,)), 0, func)
            return self.reshape(position, (1,) * x.ndim) if keepdims else position
        position = self.call(ArgReduce, x, axis, func)
        return self.expand_dims(position, axis) if keepdims else position

    def _accumulated(self, x: Var, func: str, axis: int, include_initial: bool) -> Var:
        totals = self.call(Accumulate, x, axis, func)
        if not include_initial:
            return totals
        first = self.full(shapes.with_dim(x.shape, axis, 1), int(func == "prod"), dtype=x.dtype)
        return self.concat([first, totals], axis=axis)
