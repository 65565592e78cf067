"""What the ops on images share: arguments given once for all axes, and optional batches."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from loco import Builder, Declined, Dim, ShapeError, Var
from loco.shapes import Window

PerAxis: TypeAlias = Dim | Sequence[Dim]
"""A value for each spatial axis, or one for all."""


def each_axis(value: PerAxis, rank: int, what: str) -> tuple[Dim, ...]:
    """A value for each of `rank` axes."""
    values = tuple(value) if isinstance(value, Sequence) else (value,)
    if len(values) not in (1, rank):
        raise ShapeError(f"{what} needs {rank} values or one, not {len(values)}")
    return values * (rank // len(values))


def numbers(value: PerAxis, rank: int, what: str) -> tuple[int, ...]:
    """Like `each_axis`, for what cannot be a formula."""
    values = tuple(n for n in each_axis(value, rank, what) if isinstance(n, int))
    if len(values) != rank:
        raise Declined(f"{what} is not a constant")
    return values


def windows_of(
    b: Builder, rank: int, sizes: PerAxis, stride: PerAxis, padding: PerAxis, dilation: PerAxis
) -> list[Window]:
    """The window along each axis."""
    amounts = each_axis(padding, rank, "padding")
    for amount in amounts:
        b.require(amount >= 0, "padding cannot be negative")
    steps = numbers(stride, rank, "stride"), numbers(dilation, rank, "dilation")
    return list(map(Window, each_axis(sizes, rank, "kernel_size"), *steps, amounts, amounts))


def batched(b: Builder, x: Var, rank: int) -> tuple[Var, Callable[[Var], Var]]:
    """`x` with a batch axis, and a function that takes it off a result if `x` had none."""
    if x.ndim == rank + 2:
        return x, lambda y: y
    if x.ndim != rank + 1:
        raise ShapeError(f"the input must have rank {rank + 1} or {rank + 2}, not {x.ndim}")
    return b.expand_dims(x, 0), lambda y: b.squeeze(y, 0)
